# Fits a neural ODE, whose field is Lux's Dense(2 => 2), to a damped rotation. The adaptive solve,
# its gradient and Adam are one program.
#
#     julia examples/lux_neural_ode.jl [cuda]    # with Frit, Lux and Optimisers

using Frit, Lux, Optimisers, Printf, Random

const STEPS, SPAN, EVERY = 1000, (0f0, 1f0), 0.125f0

function objective(field::Dense, ps::NamedTuple, st::NamedTuple, (u0, observed)::Tuple)
    predicted = Frit.ode_solve(field, u0, SPAN, ps; saveat = EVERY, reltol = 1e-6, abstol = 1e-8)
    return sum(abs2, predicted .- observed), st, (;)
end

function main(name::String = "cpu")
    device = frit_device(name)
    u0 = Float32[2 0 -1; 0 1 -1] # three trajectories
    observed = stack(exp(-0.1f0 * t) * [cos(2t) sin(2t); -sin(2t) cos(2t)] * u0
                     for t in SPAN[1]:EVERY:SPAN[2])
    field, data = Dense(2 => 2; init_weight = zeros32), device((u0, observed))
    state = Training.TrainState(field, device(Lux.setup(Xoshiro(0), field))..., Adam(0.1f0))

    loss = NaN32
    seconds = @elapsed for step in 1:STEPS
        state = Optimisers.adjust!(state, 0.1f0 * (1 - (step - 1f0) / STEPS))
        _, loss, _, state = Training.single_train_step!(AutoFrit(), objective, data, state)
        step % 200 == 0 && @printf("step %4d: loss %.2e\n", step, loss)
    end
    weight = round.(Array(state.parameters.weight); digits = 2)
    println("weight $weight, and truly [-0.1 2.0; -2.0 -0.1]")
    @printf("final error %.2e in %.2f s\n", loss, seconds)
end

main(ARGS...)
