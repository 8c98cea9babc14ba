# Trains a Lux network to tell three spirals apart. The training step and the validation step are
# each one program, and add to running totals that stay on the device.
#
#     julia examples/lux_training.jl [cuda]    # with Frit, Lux, MLUtils, OneHotArrays and Optimisers

using Frit, Lux, MLUtils, OneHotArrays, Optimisers, Printf, Random

const CLASSES, BATCH, EPOCHS = 3, 100, 30
const LOSS = CrossEntropyLoss(; logits = true)

function spirals(rng::AbstractRNG, count::Int)
    labels, radii = rand(rng, 1:CLASSES, count), 0.2f0 .+ rand(rng, Float32, count)
    angles = 5radii .+ labels .* (2f0π / CLASSES) .+ 0.2f0 .* randn(rng, Float32, count)
    return permutedims(radii .* [cos.(angles) sin.(angles)]), onehotbatch(labels, 1:CLASSES)
end

function train!(state::Training.TrainState, total::AbstractArray, batch::Tuple)
    _, loss, _, state = Training.single_train_step!(AutoFrit(), LOSS, batch, state)
    total .+= loss
    return state
end

function validate!(state::Training.TrainState, totals::NamedTuple, (x, y)::Tuple)
    scores, _ = state.model(x, state.parameters, Lux.testmode(state.states))
    totals.loss .+= LOSS(scores, y)
    totals.correct .+= count(onecold(scores) .== onecold(y))
    return nothing
end

function main(name::String = "cpu")
    rng, device = Xoshiro(0), frit_device(name)
    training = DataLoader(spirals(rng, 5000); batchsize = BATCH, shuffle = true, rng) |> device
    validation = DataLoader(spirals(rng, 1000); batchsize = BATCH) |> device
    model = Chain(Dense(2 => 64), BatchNorm(64, relu), Dense(64 => 64, relu), Dropout(0.1f0),
                  Dense(64 => CLASSES))
    ps, st = Lux.setup(rng, model) |> device
    state = Training.TrainState(model, ps, st, Adam(0.003f0))
    train_step!, validation_step! = Frit.compile(train!), Frit.compile(validate!)

    accuracy = 0.0
    for epoch in 1:EPOCHS
        total, totals = (zeros(Float32), (loss = zeros(Float32), correct = zeros(Int))) |> device
        for batch in training
            state = train_step!(state, total, batch)
        end
        foreach(batch -> validation_step!(state, totals, batch), validation)
        accuracy = Array(totals.correct)[] / (BATCH * length(validation))
        epoch % 5 == 0 && @printf("epoch %2d: training loss %.3f, validation loss %.3f\n", epoch,
                                  Array(total)[] / length(training), Array(totals.loss)[] / length(validation))
    end
    compiles = Frit.stats(train_step!).compiles + Frit.stats(validation_step!).compiles
    @printf("final error %.3f, with %d compiles\n", 1 - accuracy, compiles)
end

main(ARGS...)
