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
    return Tracer.mean_of(abs2, x .- y, :) + sum(x[:, end] .* 2) / 3 + maximum(vcat(x', y'))
end

function sample_step!(layers, state, total, x, y, rate)
    value, (grad,) = withgradient(layers -> sample_loss(layers, x, y), layers)
    update!(state, layers, grad)
    total .+= rate .* value
    return value, (; y = ifelse.(y .> 0, exp.(y), y .^ 2))
end

function sample_workload()
    x, layer = ones(Float32, 2, 3), SampleLayer(ones(Float32, 2, 2), ones(Float32, 2), relu)
    layers = to_device([layer])
    arguments = (layers, setup(Adam(), layers), zeros(Float32, 1), to_device(x), x, 1f0)
    step! = @compile sample_step!(arguments...)
    step!(arguments...)
    Array(step!(arguments...)[2].y)
    Array(@jit ones(2, 2) * ones(2))
end

if ccall(:jl_generating_output, Cint, ()) == 1
    # Keeps the methods of Base that the tracer reaches, too.
    VERSION >= v"1.12" && ccall(:jl_tag_newly_inferred_enable, Cvoid, ())
    try
        set_cache_enabled(false)
        sample_workload()
    catch error
        # A missing library or a bad setting is reported when the package is used.
        error isa FritError || rethrow()
    end
    VERSION >= v"1.12" && ccall(:jl_tag_newly_inferred_disable, Cvoid, ())
end
