# What the extensions for Lux, Flux and Optimisers.jl are made of. None of it needs those packages.

export AutoFrit, frit_device

"""
    AutoFrit()

Makes Lux's `Training` functions, or Flux's `gradient`, `withgradient` and `train!`, differentiate
with Frit and run as one compiled program.
"""
struct AutoFrit end

"""
    frit_device(name = "cpu")

The device of MLDataDevices.jl whose arrays are Frit's, as in `model |> frit_device("cuda")`. Lux
and Flux load that package.
"""
frit_device(::Any...) = throw(ArgumentError(
    "frit_device takes a name such as \"cuda\", and needs Lux, Flux or MLDataDevices to be loaded"))

"""
`withgradient` with Zygote's conventions, which optimisers rely on. An array that was not used has
`nothing`, so that it does not decay; and a complex gradient points uphill.
"""
function withgradient_as_zygote(f, arguments...)
    call = differentiate(f, arguments)
    is_used = Bool[!(x isa FritArray) || binding(underlying(x)).is_read for x in call.given]
    leaves = Any[!used ? nothing : gradient isa Operand && is_complex(gradient) ? conj(gradient) :
                 gradient for (gradient, used) in zip(leaf_gradients(call), is_used)]
    return (; val = call.result, grad = gradient_tree!(call.flat.layout, reverse!(leaves)))
end

"""
Throws if a call can reach a function for which the user's script has given a method of `rule`,
such as `rrule`. Tracing goes through the function's own code, and could give another gradient.
"""
function refuse_rules(rule::Function, call::Tuple)
    is_scripted(method) = Base.moduleroot(method.module) === Main
    rules = filter(is_scripted, collect(methods(rule)))
    isempty(rules) && return
    reached = Watch(static_parts!(Any[], flatten(call, Element).layout)).definitions
    signature(method) = Base.unwrap_unionall(method.sig).parameters
    for method in rules, callable in signature(method)[2:min(end, 3)]
        callable isa DataType && !isabstracttype(callable) || continue
        own = Method[m for m in reached if m isa Method && signature(m)[1] === callable]
        isempty(own) || any(m -> occursin(r"FritArray|TracedNumber", string(m.sig)), own) ||
            throw(TraceError(
                "Frit cannot follow the `$(nameof(rule))` of `$(own[1].name)` at " *
                "$(method.file):$(method.line). Give `$(own[1].name)` a method for a `FritArray` " *
                "or a `Frit.TracedNumber`, with `Frit.custom_vjp` if its own code will not do"))
    end
end

"Whether the first array of numbers in a model is a `FritArray`; `nothing` if it has none."
function is_on_device(x, depth::Int = 0)
    x isa FritArray && return true
    x isa AbstractArray{<:Number} && return parent(x) !== x && is_on_device(parent(x))
    kind = kind_of(x, Union{})
    (kind in (STATIC, LEAF) || depth == MAX_DEPTH) && return nothing
    for child in children(kind, x)
        answer = is_on_device(child, depth + 1)
        answer === nothing || return answer
    end
end

# States that are updated in place, so that a step has no results to allocate or to wait for

"A number that stays on a device from step to step, such as a count of them."
struct DeviceNumber{A}
    array::A # of no dimensions
end

Base.show(io::IO, x::DeviceNumber) = show(io, x.array[])

map_tuples(f, x) = x isa Union{Tuple,NamedTuple} ? map(item -> map_tuples(f, item), x) : f(x)

"A traced state with a `DeviceNumber` for each number in its tuples, but for a `Bool`."
numbers_on_device(state) = map_tuples(state) do x
    x isa Union{Element,TracedScalar} && !(x isa Bool) ? DeviceNumber(as_array(Value(x))) : x
end

"The inverse of that."
numbers_at_hand(state) = map_tuples(x -> x isa DeviceNumber ? x.array[] : x, state)

"""
The tree `new`, in the arrays of `old` if those are alike and apart. Otherwise it is a copy, since
the next step will write over it.
"""
function overwrite!(old, new)
    targets, sources = flatten(old, Union{}), flatten(new, Union{})
    values = Value[Value(x) for x in sources.leaves]
    suits(x, value) =
        x isa FritArray && eltype(x) == element_type(value) && size_of(x) == size_of(value)
    same_structure(targets.layout, sources.layout) && all(map(suits, targets.leaves, values)) &&
        isempty(ties_among(targets.leaves)) ||
        return unflatten(sources.layout, Any[map(like, sources.leaves, values)...])
    for (target, source, value) in zip(targets.leaves, sources.leaves, values)
        target === source || store!(target, value)
    end
    return old
end

"An array of zeros for each place in a model, with no ties."
function room_for_gradient(model)
    active_trace() === nothing && return run_once(room_for_gradient, (model,), Union{})
    flat = flatten(model, Union{})
    return unflatten(flat.layout, Any[zero(x) for x in flat.leaves])
end

function store_gradient!(room, gradient)
    flat = flatten(room, Union{})
    for (target, part) in zip(flat.leaves, aligned(flat.layout, gradient))
        target .= something(part, false)
    end
end
