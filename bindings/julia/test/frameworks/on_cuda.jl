# Needs a CUDA device, or the stand-in for its driver. The reference is the same on the CPU.

include("support.jl")

function trained(device)
    Random.seed!(0)
    loader = Flux.DataLoader((randn(Float32, 4, 4, 1, 8), onehotbatch(rand(1:2, 8), 1:2)); batchsize = 4) |> device
    lux = Lux.Chain(Lux.Conv((2, 2), 1 => 2), Lux.BatchNorm(2, relu), Lux.FlattenLayer(), Lux.Dropout(0.5f0), Lux.Dense(18 => 2))
    state = Training.TrainState(lux, device(Lux.setup(Xoshiro(0), lux))..., Momentum(0.1f0))
    for batch in loader
        state = last(Training.single_train_step!(AutoFrit(), Lux.CrossEntropyLoss(logits = true), batch, state))
    end
    flux = Flux.Chain(Flux.flatten, Flux.Dense(16 => 2), Flux.Dropout(0.5)) |> device
    rule = Flux.setup(Adam(0.1), flux)
    loss(model, x, y) = Flux.logitcrossentropy(model(x), y)
    Flux.train!(loss, flux, loader, rule)
    Flux.update!(rule, flux, Flux.gradient(model -> loss(model, first(loader)...), flux)[1])
    return Frit.leaves((state.parameters, state.states, flux))
end

arrays = trained(frit_device("cuda"))
@test all(x -> Frit.device(x) == "cuda:0", arrays)
@test close_to(arrays, Frit.to_host(trained(frit_device())); rtol = 1e-3)
