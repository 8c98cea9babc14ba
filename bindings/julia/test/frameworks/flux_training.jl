using Flux.ChainRulesCore: ChainRulesCore, NoTangent, @ignore_derivatives, ignore_derivatives

struct Autoencoder{E,D,U,S}
    encoder::E
    decoder::D
    unused::U
    slope::S
end
(m::Autoencoder)(x) = (y = m.decoder(m.encoder(x)); m.slope > 0 ? leakyrelu.(y, m.slope) : y)

function autoencoder()
    encoder = Flux.f64(Flux.Dense(4 => 2, tanh))
    return Autoencoder(encoder, Flux.Dense(transpose(encoder.weight), zeros(4)), randn(3), 0.2)
end

reconstruction(model, x) = Flux.mse(model(x), x)

function by_hand!(model, state, x)
    gradient = Flux.gradient(model -> reconstruction(model, x), model)[1]
    Flux.update!(state, model, gradient)
    return
end

@testset "tied, frozen and unused weights, and a branch on a setting: $name" for (name, train!) in (
    "train!" => (model, state, data) -> Flux.train!(reconstruction, model, data, state),
    "AutoFrit" => (model, state, data) -> Flux.train!(reconstruction, AutoFrit(), model, data, state),
    "by hand" => (model, state, data) -> foreach(x -> by_hand!(model, state, x), data),
    "compiled" => (model, state, data) -> foreach(Base.Fix1((g, x) -> g(model, state, x), Frit.compile(by_hand!)), data),
)
    plain, loader = autoencoder(), Flux.DataLoader(randn(4, 40); batchsize = 10)
    models, before = (plain, on_frit(plain)), deepcopy(plain)
    states = map(model -> Flux.setup(AdamW(eta = 0.1, lambda = 0.1), model), models)
    foreach(state -> Flux.freeze!(state.decoder.bias), states)
    Flux.train!(reconstruction, plain, loader, states[1])
    compiling_once(() -> train!(models[2], states[2], on_frit(loader)))
    @test close_to(Frit.leaves(models[2]), Frit.leaves(plain)) && plain.encoder.weight != before.encoder.weight
    @test Array(models[2].unused) == before.unused && iszero(Array(models[2].decoder.bias))
end

@testset "a loss that is not finite stops training, and changes nothing" begin
    model = on_frit(Flux.Dense(2 => 2))
    before = on_host(model)
    @test_throws DomainError Flux.train!(reconstruction, model, [Float32[1, NaN]], Flux.setup(Adam(), model))
    @test Array(model.weight) == before.weight
end

@testset "plain arrays still go to Zygote" begin
    @test Flux.gradient(x -> sum(abs2, x), [1.0, 2.0]) == ([2.0, 4.0],)
    @test Flux.withgradient(x -> x > 0 ? 3x : x, 2.0) == (val = 6.0, grad = (3.0,))
    extension = Base.get_extension(Frit, :FritFluxExt)
    @test !any(pair -> any(method -> method.module === extension, pair), detect_ambiguities(Flux, Flux.Train, extension))
end

@testset "what Zygote ignores, and complex gradients" begin
    hidden(x) = sum(x .* ignore_derivatives(x) .+ sin.(x .+ @ignore_derivatives round.(x) .- x))
    x, z = randn(5), randn(ComplexF64, 3)
    @test close_to(Flux.withgradient(hidden, on_frit(x)), Zygote.withgradient(hidden, x))
    @test close_to(Flux.gradient(z -> sum(abs2, z .- im), on_frit(z)), Zygote.gradient(z -> sum(abs2, z .- im), z))
end

reversed(x) = x
ChainRulesCore.rrule(::typeof(reversed), x) = x, dy -> (NoTangent(), -dy)

@testset "a rule of the user's is not passed over" begin
    @test_throws "`rrule` of `reversed`" Flux.gradient(x -> sum(reversed(x)), on_frit(ones(2)))
    @eval reversed(x::FritArray) = Frit.custom_vjp(x -> (x, dy -> (-dy,)), x)
    @test Array(@invokelatest(Flux.gradient(x -> sum(reversed(x)), on_frit(ones(2))))[1]) == [-1, -1]
end

@testset "noise from the task's generator, and a variable that the loss sets" begin
    x, seen = on_frit(zeros(1000)), 0.0
    noisy(x) = (y = x .+ Flux.randn_like(x); seen = std(y); sum(abs2, y))
    draws = [Array(Flux.gradient(noisy, x)[1]) for _ in 1:3]
    @test allunique(draws) && seen ≈ std(draws[3] / 2) && abs(seen - 1) < 0.1
end

@testset "the loss $loss" for loss in (Flux.mae, Flux.huber_loss, Flux.crossentropy, Flux.logitcrossentropy, Flux.binarycrossentropy,
                                       Flux.logitbinarycrossentropy, Flux.focal_loss, Flux.kldivergence, Flux.tversky_loss)
    ŷ, y = softmax(randn(5, 70)), onehotbatch(rand(1:5, 70), 1:5)
    at(ŷ, y) = Flux.withgradient(ŷ -> loss(ŷ, y), ŷ)
    @test close_to(at(on_frit(ŷ), on_frit(y)), at(ŷ, y))
end
