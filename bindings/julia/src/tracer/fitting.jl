# Minima and roots, found inside the compiled program.

export minimize, root

function trace_objective(x::Ptr{Value}, count::Cint, user::Ptr{Cvoid})
    value = Ref(NO_VALUE)
    guarded(f -> value[] = f(copy(unsafe_wrap(Array, x, count))), user)
    return value[]
end

objective_callback() = @cfunction(trace_objective, Value, (Ptr{Value}, Cint, Ptr{Cvoid}))

# As frit_fit_options and frit_fit_report.

struct FitOptions
    tol::Value
    max_steps::Int64
end

struct FitReport
    success::Value
    steps::Value
end

minimize!(x, user, options) = @op frit_optim_minimize(
    objective_callback()::Ptr{Cvoid}, user::Any, x::Values, options::Ptr{FitOptions})::FitReport
find_root!(x, user, options) = @op frit_optim_root(
    objective_callback()::Ptr{Cvoid}, user::Any, x::Values, options::Ptr{FitOptions})::FitReport

"The elements of a tree, as one value."
function joined(tree)
    values = Bundle(tree).values
    length(values) == 1 && return values[1]
    return Value(reduce(vcat, Any[vec(as_array(value)) for value in values]))
end

function run_search(search!, f, x0, p; tol = nothing, max_steps::Integer = 1024)
    max_steps > 0 || throw(ArgumentError("max_steps must be positive"))
    unknowns = Bundle(x0)
    function objective(values::Vector{Value})
        x = unbundle(Bundle(unknowns.flat, values))
        return joined(p === nothing ? f(x) : f(x, p))
    end
    user = Callback(objective, nothing)
    options = Ref(FitOptions(as_weak(tol), max_steps))
    report = calling_back(() -> search!(unknowns.values, user, options), [user])
    return (; x = unbundle(unknowns), success = as_number(report.success), steps = as_number(report.steps))
end

"""
    Frit.minimize(f, x0, p = nothing; tol = 1e-8, max_steps = 1024) -> (; x, success, steps)

A local minimum of `f(x)`, or of `f(x, p)`, by L-BFGS from a tree of floats. It backs away from points
where `f` is not finite or a solve in it fails. `steps` counts the evaluations of `f`. First and second
derivatives of `x` reach `p` and whatever `f` captures.
"""
function minimize(f, x0, p = nothing; options...)
    active_trace() === nothing && return jit(minimize, f, x0, p; options...)
    return run_search(minimize!, f, x0, p; options...)
end

"""
    Frit.root(f, x0, p = nothing; tol = 1e-8, max_steps = 1024) -> (; x, success, steps)

A zero of a function that gives as many elements as `x0` has, by a damped Newton's method. The rest is
as in `minimize`.
"""
function root(f, x0, p = nothing; options...)
    active_trace() === nothing && return jit(root, f, x0, p; options...)
    return run_search(find_root!, f, x0, p; options...)
end
