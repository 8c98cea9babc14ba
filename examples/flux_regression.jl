# Fits v1^2 + 2 v2 - v3 v4 on 10,000 uniform points with Flux. Only the lines with `device` differ
# from the same program on plain arrays.
#
#     julia examples/flux_regression.jl [cuda]    # with Flux and Frit

using Flux, Frit, Printf, Random

const POINTS, BATCH, EPOCHS = 10_000, 1_000, 100

loss(model::Chain, x::AbstractMatrix, y::AbstractMatrix) = Flux.mse(model(x), y)

function main(name::String = "cpu")
    Random.seed!(0)
    device = frit_device(name)
    x = rand(Float32, 4, POINTS)
    y = permutedims([v[1]^2 + 2v[2] - v[3] * v[4] for v in eachcol(x)])
    loader = Flux.DataLoader((x, y); batchsize = BATCH, shuffle = true) |> device
    model = Chain(Dense(4 => 100, relu), Dense(100 => 100, relu), Dense(100 => 100, relu),
                  Dense(100 => 1)) |> device
    state = Flux.setup(Adam(1e-3), model)

    seconds = @elapsed for epoch in 1:EPOCHS
        Flux.train!(loss, model, loader, state)
        epoch % 10 == 0 && @printf("epoch %3d: loss %.2e\n", epoch, loss(model, device(x), device(y)))
    end
    @printf("final error %.2e in %.2f s\n", loss(model, device(x), device(y)), seconds)
end

main(ARGS...)
