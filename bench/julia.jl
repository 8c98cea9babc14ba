# Times the Julia package: the `mlp` step in turns with C's, the cost of a call, and the time from
# starting Julia to a first result. bench/run-julia builds what it needs and runs it.
#
#     julia --project=bindings/julia bench/julia.jl PATH_OF_FRIT_BENCH

using Frit, Printf, Statistics

struct Dense{W,B,F}
    weight::W
    bias::B
    activation::F
end

(layer::Dense)(x) = layer.activation.(layer.weight * x .+ layer.bias)

function train!(layers, state, total, x, y)
    value, (grad,) = Frit.withgradient(layers) do layers
        mean(abs2, foldl((x, layer) -> layer(x), layers; init = x) .- y)
    end
    Frit.update!(state, layers, grad)
    total .+= value
    return nothing
end

uniform(bound, size...) = Float32(2bound) .* (rand(Float32, size) .- 0.5f0)

"As frit_bench makes them."
function training_arguments(widths, batch)
    layers = ()
    for i in 2:length(widths)
        weight = uniform(sqrt(3 / widths[i-1]), widths[i], widths[i-1])
        activation = i < length(widths) ? Frit.relu : identity
        layers = (layers..., Frit.to_device(Dense(weight, uniform(0.1, widths[i]), activation)))
    end
    x, y = uniform(1, widths[1], batch), uniform(1, widths[end], batch)
    rest = Frit.to_device((zeros(Float32), x, y))
    return (layers, Frit.setup(Frit.Adam(1e-3), layers), rest...)
end

"The median seconds of a call, over runs of `calls` calls."
function median_call(g::G, arguments, calls, seconds) where {G}
    samples, stop = Float64[], time() + seconds
    while time() < stop
        elapsed = @elapsed for _ in 1:calls
            g(arguments...)
        end
        push!(samples, elapsed / calls)
    end
    return median(samples)
end

function seconds_in_c(frit_bench, options...)
    line = read(`$frit_bench mlp --json $options`, String)
    return parse(Float64, match(r"\"step\": *([^,}]+)", line)[1])
end

"Medians over rounds in which Julia and C take turns."
function beside_c(frit_bench, widths, batch, calls; rounds = 7, seconds = 0.5)
    arguments = training_arguments(widths, batch)
    step! = @compile train!(arguments...)
    options = ("--widths", join(widths, ','), "--batch", batch, "--seconds", seconds)
    times = [(median_call(step!, arguments, calls, seconds), seconds_in_c(frit_bench, options...))
             for _ in 1:rounds]
    return 1e6median(first.(times)), 1e6median(last.(times))
end

function first_result_seconds(script)
    julia = `$(Base.julia_cmd()) --startup-file=no --project=$(Base.active_project())`
    command = addenv(`$julia $script`, "FRIT_CACHE" => "0")
    return minimum(_ -> @elapsed(run(command)), 1:3)
end

function main(frit_bench)
    julia, c = beside_c(frit_bench, [4, 100, 100, 100, 1], 1000, 1)
    @printf("mlp step: %.1f µs from Julia, %.1f µs from C (%+.1f%%)\n",
            julia, c, 100 * (julia / c - 1))
    julia, c = beside_c(frit_bench, [1, 1, 1, 1, 1], 1, 100)
    @printf("its 28 arrays with one element each: %.2f µs from Julia, %.2f µs from C\n", julia, c)
    for x in (Frit.to_device(ones(Float32, 4)), ones(Float32, 4))
        seconds = median_call(Frit.compile(x -> x .+ 1), (x,), 100, 1)
        @printf("x .+ 1 on a small %s: %.2f µs\n", nameof(typeof(x)), 1e6seconds)
    end
    small = "using Frit; f(x) = sum(abs2, tanh.(x * x)); x = ones(8, 8); (@compile f(x))(x)"
    @printf("from starting Julia to a first result: %.2f s\n", first_result_seconds(["-e", small]))
    @printf("from starting Julia to a first mlp step: %.2f s\n",
            first_result_seconds([@__FILE__, "--one-step"]))
end

if only(ARGS) == "--one-step"
    arguments = training_arguments([4, 100, 100, 100, 1], 1000)
    (@compile train!(arguments...))(arguments...)
else
    main(only(ARGS))
end
