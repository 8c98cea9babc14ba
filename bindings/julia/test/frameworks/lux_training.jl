using Lux: AutoZygote, BatchNorm, Chain, Dense, MSELoss

function both_states(model, rule = Adam(0.01))
    ps, st = Lux.f64(Lux.setup(Xoshiro(0), model))
    return Training.TrainState(model, deepcopy(ps), st, rule), Training.TrainState(model, on_frit(ps), on_frit(st), rule)
end

network = Chain(Dense(3 => 8, tanh), BatchNorm(8), Dense(8 => 2))
batches = [(randn(3, 16), randn(2, 16)) for _ in 1:4]

@testset "a step inside a compiled function, with a running total" begin
    function train!(state, total, batch)
        _, loss, _, state = Training.single_train_step!(AutoFrit(), MSELoss(), batch, state)
        total .+= loss * state.step
        return state
    end
    plain, state = both_states(network)
    total, expected = on_frit(zeros()), 0.0
    step! = @compile train!(state, total, on_frit(batches[1]))
    for batch in batches
        _, loss, _, plain = Training.single_train_step!(AutoZygote(), MSELoss(), batch, plain)
        expected += loss * plain.step
        state = step!(state, total, on_frit(batch))
        plain, state = Optimisers.adjust!(plain, 0.1 / plain.step), Optimisers.adjust!(state, 0.1 / state.step)
    end
    @test state isa Training.TrainState && state.step === 4 && Frit.stats(step!).compiles == 1
    @test total[] ≈ expected && close_to((state.parameters, state.states), (plain.parameters, plain.states))

    validate(state, (x, y)) = MSELoss()(first(state.model(x, state.parameters, Lux.testmode(state.states))), y)
    @test Frit.compile(validate)(state, batches[1]) ≈ validate(plain, batches[1])
end

@testset "the other ways to step" begin
    function in_two(ad, state, batch)
        gradient, _, _, state = Training.compute_gradients(ad, MSELoss(), batch, state)
        return Training.apply_gradients!(state, gradient)
    end
    copying(ad, state, batch) = last(Training.single_train_step(ad, MSELoss(), batch, state))
    for step in (in_two, copying), wrap in (identity, Frit.compile)
        plain, state = both_states(network)
        first_parameters, before = state.parameters, on_host(state.parameters)
        for batch in batches
            plain, state = step(AutoZygote(), plain, batch), wrap(step)(AutoFrit(), state, batch)
        end
        @test close_to((state.parameters, state.states, state.step), (plain.parameters, plain.states, 4))
        step === copying && @test close_to(first_parameters, before)
    end
    _, state = both_states(network)
    @test Training.single_train_step!(AutoFrit(), MSELoss(), batches[1], state; return_gradients = Val(false))[1] === nothing
    @test_throws "frit_device()" Training.single_train_step!(AutoFrit(), MSELoss(), batches[1], both_states(network)[1])
end

@testset "a DataLoader moves with the model, and a closure's variables are inputs" begin
    plain, state = both_states(Chain(Dense(3 => 5, relu), Dense(5 => 2)))
    loader = Flux.DataLoader((randn(3, 40), randn(2, 40)); batchsize = 8)
    for (i, (batch, moved)) in enumerate(zip(loader, on_frit(loader)))
        weight = 1 / i
        objective(model, ps, st, (x, y)) = weight * mean(abs2, first(model(x, ps, st)) .- y), st, (;)
        plain = last(Training.single_train_step!(AutoZygote(), objective, batch, plain))
        @test moved[1] isa FritArray
        state = compiling_once(() -> last(Training.single_train_step!(AutoFrit(), objective, moved, state)))
    end
    @test close_to(state.parameters, plain.parameters)
end

@testset "the loss $(nameof(typeof(loss)))" for loss in (
    Lux.MAELoss(), Lux.HuberLoss(delta = 0.2), Lux.MSLELoss(), Lux.PoissonLoss(),
    Lux.CrossEntropyLoss(logits = true, label_smoothing = 0.1), Lux.CrossEntropyLoss(), Lux.BinaryCrossEntropyLoss(logits = true),
    Lux.FocalLoss(), Lux.DiceCoeffLoss(),
)
    ŷ, y = softmax(randn(5, 70)), onehotbatch(rand(1:5, 70), 1:5)
    actual = Frit.compile((ŷ, y) -> Frit.withgradient(ŷ -> loss(ŷ, y), ŷ))(on_frit(ŷ), on_frit(y))
    @test close_to(actual, Zygote.withgradient(ŷ -> loss(ŷ, Float64.(y)), ŷ))
end

@testset "a layer as the field of an ODE" begin
    layer, u0 = Dense(2 => 2; use_bias = false), [1.0, 2.0]
    ps, st = Lux.f64(Lux.setup(Xoshiro(0), layer))
    for field in (layer, Lux.StatefulLuxLayer(layer, nothing, st))
        final(ps) = Frit.ode_solve(field, u0, (0.0, 1.0), ps; reltol = 1e-10, abstol = 1e-10)[:, end]
        expected = Zygote.withgradient(ps -> score(exp(ps.weight) * u0), ps)
        @test close_to(Frit.withgradient(score ∘ final, on_frit(ps)), expected)
    end
    @test_throws "StatefulLuxLayer" Frit.ode_solve(BatchNorm(2), ones(2, 3), (0, 1), Lux.setup(Xoshiro(0), BatchNorm(2))[1])
end
