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

function tsit5_options(stops; rtol = nothing, atol = nothing, max_step = nothing, max_steps = 4096)
    return OdeOptions(0, stops, as_weak(rtol), as_weak(atol), as_weak(max_step), max_steps, 0)
end

function rk4_options(stops; substeps::Integer = 1)
    return OdeOptions(1, stops, NO_VALUE, NO_VALUE, NO_VALUE, 0, substeps)
end

"""
    Frit.ode_solve(f, u0, ts, p = nothing; rtol = 1e-5, atol = 1e-7, max_steps = 4096, max_step, stops)
    Frit.ode_solve(f, u0, ts, p = nothing; method = :rk4, substeps = 1, stops)

Solves `du/dt = f(u, p, t)` from `u0` at `ts[1]`, and gives the states at `ts` along a new last
dimension. The state is a tree of floats. The default method, `:tsit5`, adapts its steps to the states
and to their derivatives, and takes none longer than `max_step`. Steps end wherever `f` switches with
`t`, and at `stops`. Gradients reach `u0`, `ts`, `p` and whatever `f` captures.
"""
function ode_solve(f, u0, ts, p = nothing; method::Symbol = :tsit5, stops = nothing, options...)
    active_trace() === nothing && return jit(ode_solve, f, u0, ts, p; method, stops, options...)
    method in (:tsit5, :rk4) || throw(ArgumentError("the method is :tsit5 or :rk4, not :$method"))
    state = Bundle(u0)
    function field(u::Vector{Value}, t::Value)
        rate = f(unbundle(Bundle(state.flat, u)), p, as_number(t))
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
