# Derivatives. Gradients are shaped as Zygote's are: a struct's is a named tuple, and what has none
# is `nothing`.

export custom_jvp, gradient, hessian, jacobian, jvp, stop_gradient, vjp, withgradient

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
Takes the place of the gradient by a field of a concrete type, where the function could not be
traced with a variable there. Any use of it throws the reason.
"""
struct NoGradient <: Real
    reason::String
end

Base.show(io::IO, gradient::NoGradient) = print(io, "no gradient (", gradient.reason, ")")

function refuse(gradient::NoGradient)
    throw(TraceError("there is no gradient by this field of a concrete type, since with a traced " *
                     "number in such fields the function fails: $(gradient.reason)"))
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
    gaps::Vector{Any} # for each leaf, what stands for its gradient if it is no variable
end

is_variable(call::Differentiation) =
    Bool[is_inexact(leaf) && gap === nothing for (leaf, gap) in zip(call.flat.leaves, call.gaps)]

"""
Floats in fields of concrete types are variables too, by way of mimics. Such a field is often a
setting that the function branches on, so if that fails they are constants and have no gradient.
"""
function differentiate(f, arguments::Tuple)
    flat = flatten(arguments, Inexact; in_any_field = true)
    open, gaps = flatten(arguments, Inexact), Any[nothing for _ in flat.leaves]
    length(open.leaves) == length(gaps) && return differentiate(f, flat, gaps)
    trace = current_trace()
    stores = length(trace.stores)
    try
        return differentiate(Interpreted(f), flat, gaps)
    catch error
        error isa InterruptException && rethrow()
        undo_stores!(trace, stores)
        gap = NoGradient(first(split(sprint(showerror, explained(error)), '\n')))
        open_names = Set{String}(part_names(open.layout))
        gaps = Any[name in open_names ? nothing : gap for name in part_names(flat.layout)]
    end
    return differentiate(f, flat, gaps)
end

"Each place has a variable of its own, and so its own gradient, even where arrays are tied."
function differentiate(f, flat::Flat, gaps::Vector{Any})
    variables, leaves = Value[], copy(flat.leaves)
    for (i, leaf) in enumerate(flat.leaves)
        is_inexact(leaf) && gaps[i] === nothing || continue
        push!(variables, @op frit_variable(leaf::Value))
        leaves[i] = like(leaf, variables[end])
    end
    inner = (f isa Interpreted ? mimic! : Runtime.unflatten!)(flat.layout, reverse(leaves))
    objects = objects_of(flat.layout, inner)
    snapshots = Vector{Pair{Any,Any}}[snapshot(x) for x in objects]
    result = f(inner...)
    f isa Interpreted && holds_mimic(result) && throw(TraceError("it returns the struct"))

    # What the function changes, such as running statistics, changes for the caller too.
    changed = Int[i for (i, x) in enumerate(leaves)
                  if x isa FritArray && x !== flat.leaves[i] && is_changed(binding(root(x)))]
    for tie in (isempty(changed) ? Tie[] : ties_among(flat.leaves))
        (tie.place in changed || tie.source in changed) && throw(TraceError(
            "a function that is differentiated cannot change an array that is at two places in " *
            "its arguments; let it capture that array"))
    end
    for (assignment, value) in assignments_since(snapshots, objects)
        assign!(flat.objects[assignment.object], assignment.key, value)
    end
    for i in changed
        store!(flat.leaves[i], Value(leaves[i]))
    end
    return Differentiation(flat, variables, result, gaps)
end

function pull_back(call::Differentiation, ys::Vector{Value}, cotangents::Vector{Value})
    gradients = similar(call.variables)
    @op frit_vjp(ys::Ptr{Value}, cotangents::Values, call.variables::Values,
                 gradients::Ptr{Value})::Cvoid
    leaves = copy(call.gaps)
    for (i, gradient) in zip(findall(is_variable(call)), gradients)
        leaves[i] = like(call.flat.leaves[i], gradient)
    end
    return gradient_tree!(call.flat.layout, reverse!(leaves))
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

"""
    Frit.custom_jvp(rule, args...)

The result of `result, tangent = rule(args, tangents)`, with that tangent as its derivative in both
modes. The tangents are shaped as gradients are, and the rule is linear in them.
"""
function custom_jvp(rule, arguments...)
    active_trace() === nothing && return jit(custom_jvp, rule, arguments...)
    flat = flatten(arguments, Inexact)
    xs = Value[flat.leaves...]
    directions = similar(xs)
    region = @op frit_custom_jvp_begin(graph()::Ptr{Cvoid}, xs::Values,
                                       directions::Ptr{Value})::Ptr{Cvoid}
    outputs, ys, changes = inside(region) do
        tangents = gradient_tree!(flat.layout, reverse!(Any[map(like, flat.leaves, directions)...]))
        pair = rule(unflatten(flat.layout, Any[map(like, flat.leaves, xs)...]), tangents)
        pair isa Tuple{Any,Any} ||
            throw(ArgumentError("a rule returns (result, tangent), not a $(typeof(pair))"))
        result = flatten(pair[1], Inexact)
        result, Value[result.leaves...], values_like(result, pair[2], "a tangent")
    end
    @op frit_custom_jvp_end(region::Ptr{Cvoid}, ys::Ptr{Value}, changes::Values)::Cvoid
    return unflatten(outputs.layout, Any[map(like, outputs.leaves, ys)...])
end

"`x`, which derivatives take as a constant."
function stop_gradient(x)
    active_trace() === nothing && return x
    return fmap(leaf -> like(leaf, @op frit_stop_gradient(leaf::Value)), x)
end
