# Derivatives. Gradients are shaped as Zygote's are: a struct's is a named tuple, and what has none
# is `nothing`.

export gradient, hessian, jacobian, jvp, vjp, withgradient

"The gradient of a tree, from those of its leaves in reverse order."
function gradient_tree!(layout::Layout, reversed::Vector{Any})
    layout.kind == STATIC && return nothing
    layout.kind == LEAF && return pop!(reversed)
    parts = Any[gradient_tree!(child, reversed) for child in layout.children]
    layout.type <: Mimic && return only(parts)
    layout.kind == ENTRIES && return Dict(zip(layout.data, parts))
    if layout.kind == ELEMENTS
        T = mapreduce(typeof, typejoin, parts; init = Union{})
        return copyto!(Array{T}(undef, layout.size...), parts)
    end
    return layout.type <: Tuple ? (parts...,) : NamedTuple{fieldnames(layout.type)}((parts...,))
end

"""
Takes the place of the gradient by a float in a struct, where the function could not be traced with
a variable there. Any use of it throws the reason.
"""
struct NoGradient <: Real
    reason::String
end

Base.show(io::IO, gradient::NoGradient) = print(io, "no gradient (", gradient.reason, ")")

function refuse(gradient::NoGradient)
    throw(TraceError("there is no gradient by this field, since with a traced number in such " *
                     "fields the function fails: $(gradient.reason)"))
end

for Other in (Real, TracedNumber, AbstractIrrational, Bool)
    @eval Base.promote(gradient::NoGradient, ::$Other) = refuse(gradient)
    @eval Base.promote(::$Other, gradient::NoGradient) = refuse(gradient)
end
Base.AbstractFloat(gradient::NoGradient) = refuse(gradient)

"A call whose float leaves have been made variables."
struct Differentiation
    flat::Flat
    variables::Vector{Value}
    result::Any
    gaps::Vector{Any}  # for each leaf, what stands for its gradient if it is no variable
    given::Vector{Any} # for each leaf, what the function was given
end

is_variable(call::Differentiation) =
    Bool[is_inexact(leaf) && gap === nothing for (leaf, gap) in zip(call.flat.leaves, call.gaps)]

"""
Floats in structs are variables too, and in fields of concrete types by way of mimics. Such a field
is often a setting that the function branches on. So if that fails, those of concrete types are
constants and have no gradient, and then so are all.
"""
function differentiate(f, arguments::Tuple)
    trace = current_trace()
    flats = Flat[flatten(arguments, Inexact; reach) for reach in (CONCRETE, OPEN, ITEM)]
    counts, stores = Int[length(flat.leaves) for flat in flats], length(trace.stores)
    gaps = Any[nothing for _ in 1:counts[1]]
    for i in 1:2
        counts[i] > counts[i+1] || continue
        try
            return differentiate(i == 1 ? Interpreted(f) : f, flats[1], gaps)
        catch error
            cause = explained(error)
            (i == 1 ? !(error isa InterruptException) : cause isa TraceError) || rethrow()
            undo_stores!(trace, stores)
            gap = NoGradient(first(split(sprint(showerror, cause), '\n')))
            kept = Set{String}(part_names(flats[i+1].layout))
            gaps = Any[name in kept ? nothing : gap for name in part_names(flats[1].layout)]
        end
    end
    return differentiate(f, flats[1], gaps)
end

"`variable` until the array `source`, to which it is tied, is changed; and then that."
function tied_variable(variable::Value, source::FritArray)
    read(value) = is_changed(binding(underlying(source))) ? value : variable
    return as_view(View(source, read, (_, value) -> value, false), size_of(source))
end

"Each place has a variable of its own, and so its own gradient, even where arrays are tied."
function differentiate(f, flat::Flat, gaps::Vector{Any})
    variables, leaves = Value[], copy(flat.leaves)
    places = Int[i for (i, leaf) in enumerate(leaves) if is_inexact(leaf) && gaps[i] === nothing]
    for i in places
        push!(variables, @op frit_variable(leaves[i]::Value))
        leaves[i] = like(leaves[i], variables[end])
    end
    sources = copy(places)
    for (; place, source, is_transposed) in ties_among(flat.leaves)
        place in places || continue
        array = is_transposed ? transpose(leaves[source]) : leaves[source]
        leaves[place] = is_row(array) ?
            transpose(tied_variable(Value(vec(leaves[place])), transpose(array))) :
            tied_variable(Value(leaves[place]), array)
        setdiff!(sources, place)
    end
    inner = (f isa Interpreted ? mimic! : Runtime.unflatten!)(flat.layout, reverse(leaves))
    objects = objects_of(flat.layout, inner)
    snapshots = Vector{Pair{Any,Any}}[snapshot(x) for x in objects]
    trace = current_trace()
    trace.differentiations += 1
    result = try
        f(inner...)
    finally
        trace.differentiations -= 1
    end
    f isa Interpreted && holds_mimic(result) && throw(TraceError("it returns the struct"))

    # What the function changes, such as running statistics, changes for the caller too.
    for (assignment, value) in assignments_since(snapshots, objects)
        assign!(flat.objects[assignment.object], assignment.key, value)
    end
    for i in sources
        x = leaves[i]
        x isa FritArray && is_changed(binding(underlying(x))) && store!(flat.leaves[i], Value(x))
    end
    return Differentiation(flat, variables, result, gaps, leaves)
end

"Whether a derivative is being taken, which is when a layer of Flux is in training mode."
is_differentiating() = active_trace() !== nothing && current_trace().differentiations > 0

"The gradient by each leaf."
function leaf_gradients(call::Differentiation, ys::Vector{Value}, cotangents::Vector{Value})
    gradients = similar(call.variables)
    @op frit_vjp(ys::Ptr{Value}, cotangents::Values, call.variables::Values,
                 gradients::Ptr{Value})::Cvoid
    leaves = copy(call.gaps)
    for (i, gradient) in zip(findall(is_variable(call)), gradients)
        leaves[i] = like(call.flat.leaves[i], gradient)
    end
    return leaves
end

"The same, of the number that the call gave, alone or at the start of a tuple."
function leaf_gradients(call::Differentiation)
    y = call.result isa Union{Tuple,NamedTuple} ? first(call.result) : call.result
    y isa Real || throw(ArgumentError("a gradient is of a real number, not of a $(typeof(y))"))
    return leaf_gradients(call, Value[float(y)], Value[one(float_type(y))])
end

"""
    Frit.withgradient(f, args...) -> (; val, grad)

`f(args...)` and its [`gradient`](@ref). `f` returns a number, or a tuple or named tuple whose first
element is the number to differentiate.
"""
function withgradient(f, arguments...)
    active_trace() === nothing && return jit(withgradient, f, arguments...)
    call = differentiate(f, arguments)
    grad = gradient_tree!(call.flat.layout, reverse!(leaf_gradients(call)))
    return (; val = call.result, grad)
end

"""
    Frit.gradient(f, args...) -> Tuple

The gradient of the number `f(args...)` by each argument. That of a struct is a named tuple; what
is not made of floats has `nothing`. A tied array has a part of its gradient at each of its places.
Gradients nest. That by `x + y * im` is `∂f/∂x - ∂f/∂y * im`, the conjugate of Zygote's.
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
    result = flatten(call.result, Inexact)
    cotangents = values_like(result, cotangent, "a cotangent")
    leaves = leaf_gradients(call, Value[result.leaves...], cotangents)
    return (; val = call.result, grad = gradient_tree!(call.flat.layout, reverse!(leaves)))
end

"""
    Frit.jvp(f, tangents::Tuple, args...) -> (; val, tangent)

`f(args...)`, and the rate at which it changes as the arguments move along `tangents`.
"""
function jvp(f, tangents::Tuple, arguments...)
    active_trace() === nothing && return jit(jvp, f, tangents, arguments...)
    call = differentiate(f, arguments)
    for (gap, tangent) in zip(call.gaps, aligned(call.flat.layout, tangents))
        gap === nothing || tangent === nothing || refuse(gap)
    end
    directions = values_like(call.flat, tangents, "a tangent")[is_variable(call)]
    result = flatten(call.result, Inexact)
    ys = Value[result.leaves...]
    changes = similar(ys)
    @op frit_jvp(call.variables::Ptr{Value}, directions::Values,
                 ys::Values, changes::Ptr{Value})::Cvoid
    reversed = reverse!(Any[like(leaf, change) for (leaf, change) in zip(result.leaves, changes)])
    return (; val = call.result, tangent = gradient_tree!(result.layout, reversed))
end

"""
    Frit.jacobian(f, args...; mode = :reverse, holomorphic = false) -> Tuple

For each argument, or each array `x` in it, the derivative of the array or number `y = f(args...)`
as a matrix of size `(length(y), length(x))`. `mode = :forward` suits a `y` that is the longer.
A complex `y` in reverse, or a complex `x` forward, needs the promise that `f` is `holomorphic`.
"""
function jacobian(f, arguments...; mode::Symbol = :reverse, holomorphic::Bool = false)
    mode in (:forward, :reverse) || throw(ArgumentError("mode is :forward or :reverse, not :$mode"))
    active_trace() === nothing && return jit(jacobian, f, arguments...; mode, holomorphic)
    call = differentiate(f, arguments)
    call.result isa Operand ||
        throw(ArgumentError("a Jacobian is of an array or a number, not a $(typeof(call.result))"))
    ys, xs, blocks = Value[as_floats(call.result)], call.variables, similar(call.variables)
    if holomorphic ? !all(is_complex, [xs; ys]) : any(is_complex, mode === :forward ? xs : ys)
        throw(ArgumentError("a Jacobian is forward from real arguments, in reverse from a real " *
                            "result, or with `holomorphic = true` between complex ones"))
    end
    if mode === :forward
        @op frit_jacfwd(ys::Values, xs::Values, blocks::Ptr{Value})::Cvoid
    else
        @op frit_jacrev(ys::Values, xs::Values, blocks::Ptr{Value})::Cvoid
    end
    leaves = copy(call.gaps)
    for (i, block) in zip(findall(is_variable(call)), blocks)
        extents = length(call.flat.leaves[i]), length(call.result)
        leaves[i] = permutedims(reshape(as_array(block), extents))
    end
    return gradient_tree!(call.flat.layout, reverse!(leaves))
end

"The matrix of second derivatives of the number `f(x)`, by the array or number `x`."
hessian(f, x::Operand) = jacobian(x -> gradient(f, x)[1], x; mode = :forward)[1]
