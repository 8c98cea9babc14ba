# Fits the field of a neural ODE, one Dense(2, 2), to a damped rotation that is seen at 8 times.
# The adaptive solve, its gradient and Adam are one program.
#
#     julia --project=bindings/julia examples/neural_ode.jl

using Frit, Printf, Random

const STEPS = 1000
const TIMES = range(0f0, 1f0, 8)

struct Dense{W,B}
    weight::W
    bias::B
end

Dense(in::Int, out::Int) = Dense(0.1f0 * randn(Float32, out, in), zeros(Float32, out))

(layer::Dense)(x) = layer.weight * x .+ layer.bias

predict(layer, u0) = Frit.ode_solve((u, layer, t) -> layer(u), u0, TIMES, layer;
                                    method = :tsit5, rtol = 1e-6, atol = 1e-8)

function train!(layer, state, u0, observed)
    loss, (grad,) = Frit.withgradient(layer -> sum(abs2, predict(layer, u0) .- observed), layer)
    Frit.update!(state, layer, grad)
    return loss
end

function main()
    Random.seed!(0)
    u0 = Float32[2 0 -1; 0 1 -1] # three trajectories
    observed = stack(exp(-0.1f0 * t) * [cos(2t) sin(2t); -sin(2t) cos(2t)] * u0 for t in TIMES)
    layer = Frit.to_device(Dense(2, 2))
    state = Frit.setup(Frit.Adam(step -> Frit.cosine_schedule(step, 0.1, 0.001, STEPS)), layer)
    step! = @compile train!(layer, state, u0, observed)

    loss = NaN32
    seconds = @elapsed for step in 1:STEPS
        loss = step!(layer, state, u0, observed)
        step % 200 == 0 && @printf("step %4d: loss %.2e\n", step, loss)
    end
    println("weight ", round.(Array(layer.weight); digits = 2), ", and truly [-0.1 2.0; -2.0 -0.1]")
    @printf("final loss %.2e in %.2f s\n", loss, seconds)
end

main()
