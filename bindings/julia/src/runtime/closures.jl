# Calls that are compiled on the user's behalf. Such a call is often given a new closure each time,
# as `m -> loss(m, x, y)` is for each batch, so what that captures must be arguments too.

export Opened, call_compiled_once, is_closure, opened

is_closure(x) = x isa Function && startswith(String(nameof(typeof(x))), '#')

"A closure as a container of what it captures."
struct Opened{C<:Tuple} <: Function
    type::DataType
    captured::C
end

function opened(f)
    nfields(f) > 0 && is_closure(f) || return f
    return Opened(typeof(f), (Any[opened(getfield(f, i)) for i in 1:nfields(f)]...,))
end

(f::Opened)(arguments...; keywords...) =
    struct_holding(f.type, Any[f.captured...])(arguments...; keywords...)

const COMPILED = IdDict{Any,Compiled}()
const COMPILED_LOCK = ReentrantLock()

"""
`f(arguments...)`, compiled. Calls of one `family` share a cache of programs, so that each model has
the whole of its bound, and its own count of recompiles. An array may be in several of the arguments.
"""
function call_compiled_once(f, family, arguments...)
    g = @lock COMPILED_LOCK get!(COMPILED, (f, family)) do
        Compiled(Base.splat(f), false, ReentrantLock(), C_NULL, Any[], nothing)
    end
    return call_compiled(g, (arguments,), (;))
end
