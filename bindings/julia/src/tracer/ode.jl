# Ordinary differential equations, solved inside the compiled program.

export ode_solve

function trace_field(u::Ptr{Value}, t::Value, rates::Ptr{Value}, count::Cint, user::Ptr{Cvoid})
    guarded(user) do field
        copyto!(unsafe_wrap(Array, rates, count), field(copy(unsafe_wrap(Array, u, count)), t))
    end
end

"""
    Frit.ode_solve(f, u0, ts, p = nothing; rtol = 1e-5, atol = 1e-7, max_steps = 4096)
    Frit.ode_solve(f, u0, ts, p = nothing; method = :rk4, substeps = 1)

Solves `du/dt = f(u, p, t)` from `u0` at `ts[1]`, and gives the states at `ts` along a new last
dimension. The state is a tree of floats. The default method, `:tsit5`, adapts its steps. Gradients
reach `u0`, `ts`, `p` and whatever `f` captures.
"""
function ode_solve(f, u0, ts, p = nothing; method::Symbol = :tsit5, options...)
    active_trace() === nothing && return jit(ode_solve, f, u0, ts, p; method, options...)
    method in (:tsit5, :rk4) || throw(ArgumentError("the method is :tsit5 or :rk4, not :$method"))
    state = Bundle(u0)
    function field(u::Vector{Value}, t::Value)
        rate = f(unbundle(Bundle(state.flat, u)), p, as_number(t))
        return values_like(state.flat, rate, "the rate of a state")
    end
    callback = Callback(field, nothing)
    solution = Bundle(state.flat, similar(state.values))
    calling_back([callback]) do
        solve! = method === :tsit5 ? tsit5! : rk4!
        solve!(solution.values, callback, state.values, Value(ts); options...)
    end
    return unbundle_stacked(solution)
end

field_pointer() = @cfunction(trace_field, Cvoid, (Ptr{Value}, Value, Ptr{Value}, Cint, Ptr{Cvoid}))

function tsit5!(solution, callback, u0, ts; rtol = nothing, atol = nothing, max_steps = 4096)
    @op frit_ode_tsit5(field_pointer()::Ptr{Cvoid}, callback::Any, u0::Values,
                       ts::Value, as_weak(rtol)::Value, as_weak(atol)::Value, max_steps::Int64,
                       solution::Ptr{Value})::Cvoid
end

function rk4!(solution, callback, u0, ts; substeps::Integer = 1)
    @op frit_ode_rk4(field_pointer()::Ptr{Cvoid}, callback::Any, u0::Values,
                     ts::Value, substeps::Int64, solution::Ptr{Value})::Cvoid
end
