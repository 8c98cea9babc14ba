# Differential equations, solved inside the compiled program.

export OdeEvent, ode_integrate, ode_solve, sde_solve

# A Callback here holds two functions: a field or a condition, and a diffusion or an affect.

function trace_either(which::Int, u::Ptr{Value}, t::Value, results::Ptr{Value}, count::Cint, user::Ptr{Cvoid})
    guarded(user) do functions
        copyto!(unsafe_wrap(Array, results, count), functions[which](copy(unsafe_wrap(Array, u, count)), t))
    end
end

trace_first(u::Ptr{Value}, t::Value, results::Ptr{Value}, count::Cint, user::Ptr{Cvoid}) =
    trace_either(1, u, t, results, count, user)
trace_second(u::Ptr{Value}, t::Value, results::Ptr{Value}, count::Cint, user::Ptr{Cvoid}) =
    trace_either(2, u, t, results, count, user)

function trace_condition(u::Ptr{Value}, t::Value, count::Cint, user::Ptr{Cvoid})
    value = Ref(NO_VALUE)
    guarded(functions -> value[] = functions[1](copy(unsafe_wrap(Array, u, count)), t), user)
    return value[]
end

first_callback() = @cfunction(trace_first, Cvoid, (Ptr{Value}, Value, Ptr{Value}, Cint, Ptr{Cvoid}))
second_callback() = @cfunction(trace_second, Cvoid, (Ptr{Value}, Value, Ptr{Value}, Cint, Ptr{Cvoid}))
condition_callback() = @cfunction(trace_condition, Value, (Ptr{Value}, Value, Cint, Ptr{Cvoid}))

"`f(u, t)` as a function of the values of a state and of the time."
on_values(f, state::Bundle) = (u::Vector{Value}, t::Value) -> f(unbundle(Bundle(state.flat, u)), as_number(t))

field_of(f, p, state::Bundle) =
    on_values((u, t) -> values_like(state.flat, rate_of(f, u, p, t), "the rate of a state"), state)

"""
    Frit.OdeEvent(condition, affect = nothing; direction = 0)

What happens when the number `condition(u, p, t)` reaches zero. `affect(u, p, t)` gives the new state,
or changes `u` and gives `nothing`. Without one, the solve ends. A `direction` of 1 takes only zeros that
the condition rises to, and -1 only those that it falls to.
"""
struct OdeEvent{C,A}
    condition::C
    affect::A
    direction::Int
end

OdeEvent(condition, affect = nothing; direction::Integer = 0) = OdeEvent(condition, affect, Int(direction))

function callback_of(event::OdeEvent, p, state::Bundle)
    affect(u, t) = values_like(state.flat, something(event.affect(u, p, t), u), "a state after an event")
    return Callback((on_values((u, t) -> Value(event.condition(u, p, t)), state), on_values(affect, state)), nothing)
end

# As frit_ode_event, frit_ode_options, frit_ode_report and frit_sde.

struct EventCallbacks
    condition::Ptr{Cvoid}
    affect::Ptr{Cvoid}
    direction::Cint
    user::Ptr{Cvoid}
end

struct OdeOptions
    method::Cint
    stops::Value
    rtol::Value
    atol::Value
    max_step::Value
    max_steps::Int64
    substeps::Int64
    events::Ptr{EventCallbacks}
    event_count::Cint
    max_events::Int64
    mass_matrix::Value
end

struct OdeReport
    success::Value
    status::Value
    t_final::Value
    steps::Value
end

struct SdeCallbacks
    drift::Ptr{Cvoid}
    diffusion::Ptr{Cvoid}
    user::Ptr{Cvoid}
end

function method_number(method::Symbol, methods::Tuple)
    method in methods || throw(ArgumentError("the method is $(join(repr.(methods), " or ")), not :$method"))
    return findfirst(==(method), methods) - 1
end

function adaptive_options(method::Int, stops::Value, events::Vector{EventCallbacks}; reltol = nothing,
                          abstol = nothing, rtol = reltol, atol = abstol, max_step = nothing,
                          max_steps = 4096, max_events = 1024, mass_matrix = nothing)
    max_events > 0 || throw(ArgumentError("max_events must be positive"))
    # The library reads a matrix by rows.
    mass = mass_matrix === nothing ? NO_VALUE : Value(permutedims(FritArray(mass_matrix)))
    return OdeOptions(method, stops, as_weak(rtol), as_weak(atol), as_weak(max_step), max_steps, 0,
                      pointer(events), length(events), max_events, mass)
end

function fixed_options(method::Int, stops::Value, events::Vector{EventCallbacks}; substeps::Integer = 1)
    return OdeOptions(method, stops, NO_VALUE, NO_VALUE, NO_VALUE, 0, substeps, pointer(events),
                      length(events), 0, NO_VALUE)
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

is_span(ts, saveat) = ts isa Tuple && !(saveat isa AbstractVector)

"The states, and a report if one is wanted."
function run_solver(reports::Bool, f, u0, ts, p; method::Symbol = :tsit5, stops = nothing, events = (),
                    saveat = nothing, options...)
    if saveat !== nothing
        ts isa Tuple{Real,Real} || throw(ArgumentError("saveat goes with a span, (start, stop)"))
        low, high = minmax(ts...)
        require(low .<= FritArray(saveat) .<= high, :value, "saveat has a time outside the span")
        times = vcat(ts[1], FritArray(saveat), ts[2])
        states, report = run_solver(reports, f, u0, times, p; method, stops, events, options...)
        return fmap(x -> copy(selectdim(x, ndims(x), 2:size(x, ndims(x))-1)), states), report
    end
    number = method_number(method, (:tsit5, :rk4, :rosenbrock))
    state = Bundle(u0)
    events = events isa Union{Tuple,AbstractVector} ? events : (events,)
    all(event -> event isa OdeEvent, events) || throw(ArgumentError("an event is a Frit.OdeEvent"))
    field = Callback((field_of(f, p, state),), nothing)
    users = Callback[callback_of(event, p, state) for event in events]
    listed = EventCallbacks[EventCallbacks(condition_callback(), event.affect === nothing ? C_NULL : second_callback(),
                                           event.direction, pointer_from_objref(user))
                            for (event, user) in zip(events, users)]
    make_options = method === :rk4 ? fixed_options : adaptive_options
    settings = Ref(make_options(number, stops === nothing ? NO_VALUE : Value(stops), listed; options...))
    solution = Bundle(state.flat, similar(state.values))
    report = calling_back([field; users]) do
        GC.@preserve listed (reports ? integrate! : solve!)(solution.values, field, state.values, Value(ts), settings)
    end
    return unbundle_stacked(solution), report
end

function solve!(solution, field, u0, ts, options)
    @op frit_ode_solve(first_callback()::Ptr{Cvoid}, field::Any, u0::Values, ts::Value,
                       options::Ptr{OdeOptions}, solution::Ptr{Value})::Cvoid
end

function integrate!(solution, field, u0, ts, options)
    return @op frit_ode_integrate(first_callback()::Ptr{Cvoid}, field::Any, u0::Values, ts::Value,
                                  options::Ptr{OdeOptions}, solution::Ptr{Value})::OdeReport
end

"""
    Frit.ode_solve(f, u0, ts, p = nothing; rtol = 1e-5, atol = 1e-7, max_steps = 4096, max_step, stops,
                   events, max_events = 1024)
    Frit.ode_solve(f, u0, ts, p = nothing; method = :rosenbrock, mass_matrix, ...)
    Frit.ode_solve(f, u0, ts, p = nothing; method = :rk4, substeps = 1, stops)

Solves `du/dt = f(u, p, t)` from `u0` at `ts[1]`, and gives the states at `ts` along a new last
dimension. The state is a tree of floats. The default method, `:tsit5`, and `:rosenbrock`, for stiff
problems, adapt their steps to the states and to their derivatives, and take none longer than `max_step`.
Steps end wherever `f` switches with `t`, at `stops`, and at each `Frit.OdeEvent`. Gradients reach `u0`,
`ts`, `p` and whatever `f` captures.

As in SciML, the field may be `f!(du, u, p, t)`, the tolerances `reltol` and `abstol`, and `ts` a
span `(start, stop)`. The states are then at both ends, or at `saveat`, which is a step or times.
"""
function ode_solve(f, u0, ts, p = nothing; saveat = nothing, options...)
    is_span(ts, saveat) && ((ts, saveat) = (times_in(ts, saveat), nothing))
    active_trace() === nothing && return jit(ode_solve, f, u0, ts, p; saveat, options...)
    return run_solver(false, f, u0, ts, p; saveat, options...)[1]
end

"""
    Frit.ode_integrate(f, u0, ts, p = nothing; options...) -> (; states, success, status, t_final, steps)

As `ode_solve`, but a failure is a value. The states are then NaN at the times that were not reached,
and their derivatives are zero. `status` is a number, as in C's `frit_ode_status`.
"""
function ode_integrate(f, u0, ts, p = nothing; saveat = nothing, options...)
    is_span(ts, saveat) && ((ts, saveat) = (times_in(ts, saveat), nothing))
    active_trace() === nothing && return jit(ode_integrate, f, u0, ts, p; saveat, options...)
    states, report = run_solver(true, f, u0, ts, p; saveat, options...)
    return (; states, success = as_number(report.success), status = as_number(report.status),
            t_final = as_number(report.t_final), steps = as_number(report.steps))
end

"Noises are Julia's last dimension and the library's last axis, which is Julia's first."
function diffusion_value(leaf, g)
    g === nothing && return Value(zero(element_type(leaf)))
    return Value(ndims(g) == ndims(leaf) + 1 ? permutedims(FritArray(g), (ndims(g), (1:ndims(leaf))...)) : g)
end

"""
    Frit.sde_solve(f, g, u0, ts, key, p = nothing; method = :euler, substeps = 1)

Solves `du = f(u, p, t) dt + g(u, p, t) dW` in `substeps` equal steps from each time to the next.
`:euler` gives Itô's solution, and `:heun` Stratonovich's. `g` gives a number or an array of the
state's size, for a noise in each element; or one with a further last dimension, for noises that all
elements share. The same key gives the same path of `W` when every step is halved.
"""
function sde_solve(f, g, u0, ts, key, p = nothing; method::Symbol = :euler, substeps::Integer = 1)
    ts isa Tuple && (ts = times_in(ts, nothing))
    active_trace() === nothing && return jit(sde_solve, f, g, u0, ts, key, p; method, substeps)
    number = method_number(method, (:euler, :heun))
    state = Bundle(u0)
    diffusion(u, t) = Value[map(diffusion_value, state.flat.leaves, aligned(state.flat.layout, rate_of(g, u, p, t)))...]
    user = Callback((field_of(f, p, state), on_values(diffusion, state)), nothing)
    equation = Ref(SdeCallbacks(first_callback(), second_callback(), pointer_from_objref(user)))
    solution = Bundle(state.flat, similar(state.values))
    calling_back([user]) do
        solve_with_noise!(solution.values, equation, state.values, Value(ts), Value(key), number, substeps)
    end
    return unbundle_stacked(solution)
end

function solve_with_noise!(solution, equation, u0, ts, key, method, substeps)
    @op frit_sde_solve(equation::Ptr{SdeCallbacks}, u0::Values, ts::Value, key::Value, method::Cint,
                       substeps::Int64, solution::Ptr{Value})::Cvoid
end
