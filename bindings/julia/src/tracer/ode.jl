# Ordinary differential equations, solved inside the compiled program.

export ode_solve

function trace_field(u::Ptr{Value}, t::Value, rates::Ptr{Value}, count::Cint, user::Ptr{Cvoid})
    guarded(user) do field
        copyto!(unsafe_wrap(Array, rates, count), field(copy(unsafe_wrap(Array, u, count)), t))
    end
end

# As frit_ode_options.
struct OdeOptions
    method::Cint
    stops::Value
    rtol::Value
    atol::Value
    max_step::Value
    max_steps::Int64
    substeps::Int64
end

function tsit5_options(stops; reltol = nothing, abstol = nothing, rtol = reltol, atol = abstol,
                       max_step = nothing, max_steps = 4096)
    return OdeOptions(0, stops, as_weak(rtol), as_weak(atol), as_weak(max_step), max_steps, 0)
end

function rk4_options(stops; substeps::Integer = 1)
    return OdeOptions(1, stops, NO_VALUE, NO_VALUE, NO_VALUE, 0, substeps)
end

"Both ends of a span, and the times between them that are whole steps from its start."
function times_in(span::Tuple, step::Union{Nothing,Real})
    span isa Tuple{Real,Real} || throw(ArgumentError("a span is (start, stop), not a $(typeof(span))"))
    start, stop = promote(float.(span)...)
    step === nothing && return [start, stop]
    step > 0 || throw(ArgumentError("saveat must be a positive step, not $step"))
    between = range(start, stop; step = flipsign(oftype(start, step), stop - start))
    return [filter(t -> abs(stop - t) > step / 1000, between); stop]
end

"What a field gives, or stores in its first argument."
function rate_of(f, u, p, t)
    g = f isa Compiled ? f.f : f
    !applicable(g, u, p, t) && applicable(g, u, u, p, t) || return f(u, p, t)
    rate = fmap(zero, u)
    f(rate, u, p, t)
    return rate
end

"""
    Frit.ode_solve(f, u0, ts, p = nothing; rtol = 1e-5, atol = 1e-7, max_steps = 4096, max_step, stops)
    Frit.ode_solve(f, u0, ts, p = nothing; method = :rk4, substeps = 1, stops)

Solves `du/dt = f(u, p, t)` from `u0` at `ts[1]`, and gives the states at `ts` along a new last
dimension. The state is a tree of floats. The default method, `:tsit5`, adapts its steps to the states
and to their derivatives, and takes none longer than `max_step`. Steps end wherever `f` switches with
`t`, and at `stops`. Gradients reach `u0`, `ts`, `p` and whatever `f` captures.

As in SciML, the field may be `f!(du, u, p, t)`, the tolerances `reltol` and `abstol`, and `ts` a
span `(start, stop)`. The states are then at both ends, or at `saveat`, which is a step or times.
"""
function ode_solve(f, u0, ts, p = nothing; method::Symbol = :tsit5, stops = nothing,
                   saveat = nothing, options...)
    ts isa Tuple && !(saveat isa AbstractVector) && ((ts, saveat) = (times_in(ts, saveat), nothing))
    active_trace() === nothing &&
        return jit(ode_solve, f, u0, ts, p; method, stops, saveat, options...)
    if saveat !== nothing
        ts isa Tuple{Real,Real} || throw(ArgumentError("saveat goes with a span, (start, stop)"))
        low, high = minmax(ts...)
        require(low .<= FritArray(saveat) .<= high, :value, "saveat has a time outside the span")
        states = ode_solve(f, u0, vcat(ts[1], FritArray(saveat)), p; method, stops, options...)
        return fmap(x -> copy(selectdim(x, ndims(x), 2:size(x, ndims(x)))), states)
    end
    method in (:tsit5, :rk4) || throw(ArgumentError("the method is :tsit5 or :rk4, not :$method"))
    state = Bundle(u0)
    function field(u::Vector{Value}, t::Value)
        rate = rate_of(f, unbundle(Bundle(state.flat, u)), p, as_number(t))
        return values_like(state.flat, rate, "the rate of a state")
    end
    callback = Callback(field, nothing)
    solution = Bundle(state.flat, similar(state.values))
    make_options = method === :tsit5 ? tsit5_options : rk4_options
    settings = Ref(make_options(stops === nothing ? NO_VALUE : Value(stops); options...))
    calling_back([callback]) do
        solve!(solution.values, callback, state.values, Value(ts), settings)
    end
    return unbundle_stacked(solution)
end

function solve!(solution, callback, u0, ts, options)
    field = @cfunction(trace_field, Cvoid, (Ptr{Value}, Value, Ptr{Value}, Cint, Ptr{Cvoid}))
    @op frit_ode_solve(field::Ptr{Cvoid}, callback::Any, u0::Values, ts::Value,
                       options::Ptr{OdeOptions}, solution::Ptr{Value})::Cvoid
end
