# Times the `mlp` step as Lux and Flux models, in turns with the same step from C and under Zygote;
# a neural ODE's; and the time from `using` to a first step. `bench/run-julia frameworks` runs it.

using Frit, Printf, Random, Statistics

const WIDTHS, BATCH = (4, 100, 100, 100, 1), 1000

layers(Dense, relu) = (Dense(WIDTHS[i] => WIDTHS[i+1], i < 4 ? relu : identity) for i in 1:4)
batch() = 2 .* rand(Float32, WIDTHS[1], BATCH) .- 1, 2 .* rand(Float32, WIDTHS[end], BATCH) .- 1

"A function that takes the next step."
function stepper(step, state)
    kept = Ref{Any}(state)
    return () -> (kept[] = step(kept[]); nothing)
end

function lux_state(model, device)
    return Lux.Training.TrainState(model, device(Lux.setup(Xoshiro(0), model))..., Optimisers.Adam(1f-3))
end

function lux_step(ad, device)
    data = device(batch())
    return stepper(lux_state(Lux.Chain(layers(Lux.Dense, Lux.relu)...), device)) do state
        last(Lux.Training.single_train_step!(ad, Lux.MSELoss(), data, state))
    end
end

function lux_compiled(with_total::Bool)
    device = frit_device()
    data, total = device(batch()), device(zeros(Float32))
    step! = Frit.compile() do state, total, data
        _, loss, _, state = Lux.Training.single_train_step!(AutoFrit(), Lux.MSELoss(), data, state)
        with_total && (total .+= loss)
        state
    end
    model = Lux.Chain(layers(Lux.Dense, Lux.relu)...)
    return stepper(state -> step!(state, total, data), lux_state(model, device))
end

function flux_step(device; by_hand::Bool = false)
    model, (x, y) = device(Flux.Chain(layers(Flux.Dense, Flux.relu)...)), device(batch())
    state, loss = Flux.setup(Flux.Adam(1f-3), model), (model, x, y) -> Flux.mse(model(x), y)
    by_hand || return () -> Flux.train!(loss, model, ((x, y),), state)
    return () -> Flux.update!(state, model, Flux.withgradient(m -> loss(m, x, y), model).grad[1])
end

function ode_step()
    data = frit_device()((Float32[2, 0], rand(Float32, 2, 8)))
    function objective(field, ps, st, (u0, observed))
        solved = Frit.ode_solve(field, u0, range(0f0, 1f0, 8), ps; rtol = 1e-6, atol = 1e-8, max_steps = 64)
        return mean(abs2, solved .- observed), st, (;)
    end
    return stepper(lux_state(Lux.Dense(2 => 2), frit_device())) do state
        last(Lux.Training.single_train_step!(AutoFrit(), objective, data, state))
    end
end

"Of runs of 20 steps, so that the collector's work counts."
function median_step(step, seconds::Float64)
    samples, stop = Float64[], time() + seconds
    while time() < stop
        push!(samples, @elapsed(foreach(_ -> step(), 1:20)) / 20)
    end
    return median(samples)
end

function seconds_in_c(frit_bench::String, seconds::Float64)
    line = read(`$frit_bench mlp --json --seconds $seconds`, String)
    return parse(Float64, match(r"\"step\": *([^,}]+)", line)[1])
end

function main(frit_bench::String; rounds::Int = 7, seconds::Float64 = 0.3)
    steps = [
        "Lux" => lux_step(AutoFrit(), frit_device()),
        "Lux inside @compile" => lux_compiled(false),
        "the same with a total" => lux_compiled(true),
        "Flux, train!" => flux_step(frit_device()),
        "Flux, withgradient and update!" => flux_step(frit_device(); by_hand = true),
        "Lux under Zygote" => lux_step(Lux.AutoZygote(), identity),
        "Flux under Zygote" => flux_step(identity),
        "Lux, the neural ODE" => ode_step(),
    ]
    foreach(((_, step),) -> (step(); step()), steps)
    times = [[seconds_in_c(frit_bench, seconds); [median_step(step, seconds) for (_, step) in steps]]
             for _ in 1:rounds]
    c, medians... = vec(median(stack(times); dims = 2))
    @printf("%-32s %8.1f µs\n", "C", 1e6c)
    for ((name, step), seconds) in zip(steps, medians)
        @printf("%-32s %8.1f µs, %5.2f of C's, %8d bytes\n", name, 1e6seconds, seconds / c, @allocated step())
    end
    for package in ("Lux", "Flux"), ad in ("Frit", "Zygote")
        command = `$(Base.julia_cmd()) --project=$(Base.active_project()) $(@__FILE__) $package $ad`
        @printf("from starting Julia to a first step of %s on %s: %.1f s\n", package, ad,
                @elapsed run(addenv(command, "FRIT_CACHE" => "0")))
    end
end

ARGS[1] == "Flux" || import Lux, Optimisers
ARGS[1] == "Lux" || import Flux
ARGS[end] == "Frit" || import Zygote

if length(ARGS) == 1
    main(ARGS[1])
else
    is_frit = ARGS[2] == "Frit"
    device = is_frit ? frit_device() : identity
    ARGS[1] == "Flux" ? flux_step(device)() : lux_step(is_frit ? AutoFrit() : Lux.AutoZygote(), device)()
end
