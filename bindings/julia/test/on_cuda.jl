# Needs a CUDA device, or the stand-in for its driver.

using Frit, Statistics, Test

include("support.jl")

function step!(model, state, total, x, weight)
    value, (grad,) = Frit.withgradient(model -> weight * mean(abs2, model(x)), model)
    Frit.update!(state, model, grad)
    total .+= value
    return value, model(x)
end

plain, x = Dense(3 => 2, tanh), randn(Float32, 3, 5)
on_cpu, on_gpu = map(("cpu", "cuda")) do device
    model, total = Frit.to_device(plain, device), zeros(Float32, 1)
    state, g = Frit.setup(Frit.Adam(0.1), model), Frit.compile(step!)
    g(model, state, total, x, 2f0)
    (; model, total, result = g(model, state, total, x, 3f0))
end
@test agrees(on_gpu, Frit.to_host(on_cpu)) && !agrees(on_gpu.model, plain)

y = on_gpu.result[2]
@test Frit.device(y) == Frit.device(y .+ 1) == Frit.device(similar(y)) == "cuda:0"
@test y[2, 3] == Array(y)[2, 3] && Frit.memory_stats("cuda").in_use > 0
@test_throws "move them to one device" y .+ on_cpu.result[2]
println("passed")
