# Derivatives. Gradients are shaped as Zygote's are: a struct's is a named tuple, and what has none
# is `nothing`.

export gradient, jvp, stop_gradient, vjp, withgradient

"The gradient of a tree, from those of its leaves in reverse order."
function gradient_tree!(layout::Layout, reversed::Vector{Any})
    layout.kind == STATIC && return nothing
    layout.kind == LEAF && return pop!(reversed)
    parts = Any[gradient_tree!(child, reversed) for child in layout.children]
    layout.kind == ENTRIES && return Dict(zip(layout.data, parts))
    if layout.kind == ELEMENTS
        T = mapreduce(typeof, typejoin, parts; init = Union{})
        return copyto!(Array{T}(undef, layout.size...), parts)
    end
    return layout.type <: Tuple ? (parts...,) : NamedTuple{fieldnames(layout.type)}((parts...,))
end

"A call whose float leaves have been made variables."
struct Differentiation
    flat::Flat
    variables::Vector{Value}
    result::Any
end

function differentiate(f, arguments::Tuple)
    flat = flatten(arguments, AbstractFloat)
    variables, leaves = Value[], copy(flat.leaves)
    for (i, leaf) in enumerate(flat.leaves)
        is_float(leaf) || continue
        push!(variables, @op frit_variable(leaf::Value))
        leaves[i] = like(leaf, variables[end])
    end
    inner = unflatten(flat.layout, leaves)
    objects = objects_of(flat.layout, inner)
    snapshots = Vector{Pair{Any,Any}}[snapshot(x) for x in objects]
    result = f(inner...)

    # What the function changes, such as running statistics, changes for the caller too.
    for (assignment, value) in assignments_since(snapshots, objects)
        assign!(flat.objects[assignment.object], assignment.key, value)
    end
    for (outer, leaf) in zip(flat.leaves, leaves)
        leaf isa FritArray && leaf !== outer && is_changed(binding(leaf)) &&
            store!(outer, Value(leaf))
    end
    return Differentiation(flat, variables, result)
end

function pull_back(call::Differentiation, ys::Vector{Value}, cotangents::Vector{Value})
    gradients = similar(call.variables)
    @op frit_vjp(ys::Ptr{Value}, cotangents::Values, call.variables::Values,
                 gradients::Ptr{Value})::Cvoid
    reversed = Any[is_float(leaf) ? like(leaf, pop!(gradients)) : nothing
                   for leaf in reverse(call.flat.leaves)]
    return gradient_tree!(call.flat.layout, reversed)
end

"""
    Frit.withgradient(f, args...) -> (; val, grad)

`f(args...)` and its [`gradient`](@ref). `f` returns a number, or a tuple or named tuple whose first
element is the number to differentiate.
"""
function withgradient(f, arguments...)
    active_trace() === nothing && return jit(withgradient, f, arguments...)
    call = differentiate(f, arguments)
    y = call.result isa Union{Tuple,NamedTuple} ? first(call.result) : call.result
    y isa Real || throw(ArgumentError("a gradient is of a real number, not of a $(typeof(y))"))
    grad = pull_back(call, Value[float(y)], Value[one(float_type(y))])
    return (; val = call.result, grad)
end

"""
    Frit.gradient(f, args...) -> Tuple

The gradient of the number `f(args...)` by each argument. That of a struct is a named tuple; what
is not made of floats has `nothing`. Gradients nest.
"""
gradient(f, arguments...) = withgradient(f, arguments...).grad

"Values for `tree`'s parts, which must be where `model` has its leaves, and of their sizes."
function values_like(model::Flat, tree, what::String)
    return map(model.leaves, aligned(model.layout, tree)) do leaf, part
        part === nothing && return filled(zero(element_type(leaf)), size_of(leaf))
        part isa Operand && size_of(part) == size_of(leaf) || throw(DimensionMismatch(
            "$what should have size $(size(leaf)), but is a $(summary(part))"))
        as_type(element_type(leaf), part)
    end |> Vector{Value}
end

"""
    Frit.vjp(f, cotangent, args...) -> (; val, grad)

`f(args...)`, and the gradient of its inner product with `cotangent`, which has the same structure.
"""
function vjp(f, cotangent, arguments...)
    active_trace() === nothing && return jit(vjp, f, cotangent, arguments...)
    call = differentiate(f, arguments)
    result = flatten(call.result, AbstractFloat)
    grad = pull_back(call, Value[result.leaves...], values_like(result, cotangent, "a cotangent"))
    return (; val = call.result, grad)
end

"""
    Frit.jvp(f, tangents::Tuple, args...) -> (; val, tangent)

`f(args...)`, and the rate at which it changes as the arguments move along `tangents`.
"""
function jvp(f, tangents::Tuple, arguments...)
    active_trace() === nothing && return jit(jvp, f, tangents, arguments...)
    call = differentiate(f, arguments)
    floats = Bool[is_float(leaf) for leaf in call.flat.leaves]
    directions = values_like(call.flat, tangents, "a tangent")[floats]
    result = flatten(call.result, AbstractFloat)
    ys = Value[result.leaves...]
    changes = similar(ys)
    @op frit_jvp(call.variables::Ptr{Value}, directions::Values,
                 ys::Values, changes::Ptr{Value})::Cvoid
    reversed = reverse!(Any[like(leaf, change) for (leaf, change) in zip(result.leaves, changes)])
    return (; val = call.result, tangent = gradient_tree!(result.layout, reversed))
end

"`x`, which derivatives take as a constant."
function stop_gradient(x)
    active_trace() === nothing && return x
    return fmap(leaf -> like(leaf, @op frit_stop_gradient(leaf::Value)), x)
end
