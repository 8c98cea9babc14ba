# Derivatives that the user gives, or withholds.

export custom_jvp, custom_vjp, stop_gradient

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

"""
    Frit.custom_vjp(rule, args...)

The result of `result, pullback = rule(args...)`. Its gradient is `pullback(cotangent)`, which gives
a tuple with the gradient by each argument, or `nothing` for zeros.
"""
function custom_vjp(rule, arguments...)
    active_trace() === nothing && return jit(custom_vjp, rule, arguments...)
    flat = flatten(arguments, Inexact)
    xs = Value[flat.leaves...]
    region = @op frit_custom_vjp_begin(graph()::Ptr{Cvoid}, xs::Values)::Ptr{Cvoid}
    outputs, ys, gradients = inside(region) do
        pair = rule(unflatten(flat.layout, Any[map(like, flat.leaves, xs)...])...)
        pair isa Tuple{Any,Any} ||
            throw(ArgumentError("a rule returns (result, pullback), not a $(typeof(pair))"))
        result = flatten(pair[1], Inexact)
        values = Value[result.leaves...]
        cotangents = similar(values)
        @op frit_custom_vjp_backward(region::Ptr{Cvoid}, values::Values,
                                     cotangents::Ptr{Value})::Cvoid
        reversed = reverse!(Any[map(like, result.leaves, cotangents)...])
        pulled = pair[2](gradient_tree!(result.layout, reversed))
        pulled isa Tuple || throw(ArgumentError("a pullback returns a tuple, not a $(typeof(pulled))"))
        result, values, values_like(flat, pulled, "a gradient")
    end
    @op frit_custom_vjp_end(region::Ptr{Cvoid}, gradients::Ptr{Value}, ys::Ptr{Value})::Cvoid
    return unflatten(outputs.layout, Any[map(like, outputs.leaves, ys)...])
end

"`x`, which derivatives take as a constant."
function stop_gradient(x)
    active_trace() === nothing && return x
    return fmap(leaf -> like(leaf, @op frit_stop_gradient(leaf::Value)), x)
end

"Stops derivatives at the result of some code, and at its changes to arrays after the first `count`."
function without_derivatives(result, count::Int)
    trace = current_trace()
    for (target, _) in trace.stores[count+1:end]
        target.region == trace.region && (target.value = @op frit_stop_gradient(target.value::Value))
    end
    is_live(leaf) = leaf isa Union{TracedScalar,FritArray}
    flat = flatten(result, Union{})
    any(is_live, flat.leaves) || return result
    return unflatten(flat.layout, Any[is_live(x) ? stop_gradient(x) : x for x in flat.leaves])
end
