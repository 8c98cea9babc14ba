# A workload, so that what a first call needs is compiled when the package is.

struct SampleLayer{W,B,F}
    weight::W
    bias::B
    activation::F
end
(layer::SampleLayer)(x) = layer.activation.(layer.weight * x .+ layer.bias)

function sample_loss(layers, x, y)
    for layer in layers
        x = layer(x)
    end
    return Statistics.mean(abs2, x .- y) + sum(x[:, end] .* 2) / 3 + maximum(vcat(x', y'))
end

function sample_step!(layers, state, total, x, y, rate)
    value, (grad,) = withgradient(layers -> sample_loss(layers, x, y), layers)
    update!(state, layers, grad)
    total .+= rate .* value
    return value, (; y = ifelse.(y .> 0, exp.(y), y .^ 2))
end

function sample_workload()
    for T in (Float32, Float64)
        x, total = ones(T, 2, 3), zeros(T, 1)
        plain = [SampleLayer(ones(T, 2, 2), ones(T, 2), f) for f in (relu, tanh)]
        layers = to_device(plain)
        arguments = (layers, setup(Adam(), layers), total, to_device(x), x, one(T))
        step! = @compile sample_step!(arguments...)
        step!(arguments...)
        Array(step!(arguments...)[2].y)
        @jit sample_loss(Tuple(plain), x, x)
    end
end

function has_library()
    try
        return isfile(library())
    catch
        return false
    end
end

if ccall(:jl_generating_output, Cint, ()) == 1 && has_library()
    set_cache_enabled(false)
    set_debug_nans(false)
    sample_workload()
    Runtime.LIBRARY[] = "" # each process finds its own
end
