# Fits v1^2 + 2 v2 - v3 v4 on 10,000 uniform points with a 4-100-100-100-1 network.
#
#     julia --project=bindings/julia examples/regression.jl

using Frit, Printf, Random, Statistics

const POINTS, VALIDATION_POINTS, BATCH, EPOCHS = 10_000, 2_000, 1_000, 100

struct Dense{W,B,F}
    weight::W
    bias::B
    activation::F
end

Dense((in, out)::Pair, activation = identity) =
    Dense(randn(Float32, out, in) * sqrt(2f0 / in), zeros(Float32, out), activation)

(layer::Dense)(x) = layer.activation.(layer.weight * x .+ layer.bias)

predict(layers, x) = foldl((x, layer) -> layer(x), layers; init = x)
loss(layers, data, columns) = mean(abs2, predict(layers, data.x[:, columns]) .- data.y[:, columns])

function train!(layers, state, total, data, columns)
    value, (grad,) = Frit.withgradient(layers -> loss(layers, data, columns), layers)
    Frit.update!(state, layers, grad)
    total .+= value
    return nothing
end

validate(layers, total, data, columns) = total + loss(layers, data, columns)

function make_data(count)
    x = rand(Float32, 4, count)
    y = [v[1]^2 + 2v[2] - v[3] * v[4] for v in eachcol(x)]
    return Frit.to_device((; x, y = y'))
end

batches(order) = map(collect, Iterators.partition(order, BATCH))

function main()
    Random.seed!(0)
    training, validation = make_data(POINTS), make_data(VALIDATION_POINTS)
    layers = Frit.to_device((
        Dense(4 => 100, Frit.relu), Dense(100 => 100, Frit.relu), Dense(100 => 100, Frit.relu),
        Dense(100 => 1),
    ))
    state, total = Frit.setup(Frit.Adam(1e-3), layers), zeros(Float32)
    checks = batches(1:VALIDATION_POINTS)
    train_step! = @compile train!(layers, state, total, training, checks[1])
    validation_step = @compile validate(layers, 0f0, validation, checks[1])

    score = NaN32
    seconds = @elapsed for epoch in 1:EPOCHS
        total[], score = 0, 0f0
        for columns in batches(randperm(POINTS))
            train_step!(layers, state, total, training, columns)
        end
        for columns in checks
            score = validation_step(layers, score, validation, columns)
        end
        score /= length(checks)
        epoch % 10 == 0 && @printf("epoch %3d: training loss %.2e, validation loss %.2e\n",
                                   epoch, total[] / (POINTS ÷ BATCH), score)
    end
    compiles = Frit.stats(train_step!).compiles + Frit.stats(validation_step).compiles
    @printf("final loss %.2e in %.2f s, with %d compiles\n", score, seconds, compiles)
end

main()
