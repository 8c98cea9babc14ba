# Loops and branches that run inside the compiled program. Each body is traced once.

export checkpoint, cond, for_loop, scan, vmap, while_loop

"A tree whose leaves, plain numbers included, are values."
struct Bundle
    flat::Flat
    values::Vector{Value}
end

function Bundle(tree)
    flat = flatten(tree, Element)
    return Bundle(flat, Value[Value(leaf) for leaf in flat.leaves])
end

"The tree with the values that the bundle has now."
function unbundle(bundle::Bundle)
    leaves = Any[like(leaf, value) for (leaf, value) in zip(bundle.flat.leaves, bundle.values)]
    return unflatten(bundle.flat.layout, leaves)
end

"The same with the ties that the tree had, which the new values must bear out."
function unbundle_tied(bundle::Bundle)
    leaves = Any[like(leaf, value) for (leaf, value) in zip(bundle.flat.leaves, bundle.values)]
    ties = ties_among(bundle.flat.leaves)
    tied = tie!(copy(leaves), ties)
    for (; place) in ties
        require(isequal.(leaves[place], tied[place]), :value,
                "an array that is at two places would get different values there; pass a copy")
    end
    return unflatten(bundle.flat.layout, tied)
end

"The same, once every leaf has gained a last dimension."
unbundle_stacked(bundle::Bundle) =
    unflatten(bundle.flat.layout, Any[as_array(value) for value in bundle.values])

function same_structure(a::Layout, b::Layout)
    a.kind == b.kind && length(a.children) == length(b.children) || return false
    a.kind == STATIC && return a.data === b.data
    return all(eachindex(a.children)) do i
        isequal(child_key(a, i), child_key(b, i)) && same_structure(a.children[i], b.children[i])
    end
end

"Replaces the bundle's values with those of `tree`, which must be like it."
function refill!(bundle::Bundle, tree, what::String)
    next = Bundle(tree)
    same_structure(bundle.flat.layout, next.flat.layout) || throw(TraceError(
        "$what differ in structure or in a static part: $(bundle.flat.layout.type) and " *
        "$(typeof(tree))"))
    describe(value) = "$(element_type(value)) of size $(Tuple(size_of(value)))"
    for (old, new) in zip(bundle.values, next.values)
        describe(old) == describe(new) ||
            throw(TraceError("$what differ: one has $(describe(old)), the other $(describe(new))"))
    end
    copyto!(bundle.values, next.values)
    return bundle
end

const STATES = "the states before and after a step"

function truth(condition)
    condition isa Number && element_type(condition) === Bool ||
        throw(ArgumentError("a condition must be a Bool, not a $(typeof(condition))"))
    return Value(condition)
end

"""
    Frit.scan(f, init, xs = nothing; length, reverse = false) -> (state, ys)

Runs `state, y = f(state, x)` for each slice `x` along the last dimension of `xs`, and stacks each
`y` along a new last dimension. All may be trees. Without `xs`, it takes `length` steps.
"""
function scan(f, init, xs = nothing; length = nothing, reverse::Bool = false)
    active_trace() === nothing && return jit(scan, f, init, xs; length, reverse)
    state, inputs = Bundle(init), flatten(xs isa AbstractRange ? collect(xs) : xs, Union{})
    counts = unique!(Int[size(x, max(ndims(x), 1)) for x in inputs.leaves])
    length === nothing || union!(counts, length::Integer)
    Base.length(counts) == 1 || throw(DimensionMismatch(isempty(counts) ?
        "scan needs `xs` or `length`" : "scan has inputs of lengths $(join(counts, " and "))"))
    arrays = Value[Value(x) for x in inputs.leaves]
    region = @op frit_scan_begin(graph()::Ptr{Cvoid}, counts[1]::Int64, reverse::Bool,
                                 state.values::Values)::Ptr{Cvoid}
    ys = inside(region) do
        slices = Value[@op frit_scan_element(region::Ptr{Cvoid}, array::Value) for array in arrays]
        result = f(unbundle(state), unflatten_slices(inputs.layout, slices))
        result isa Tuple{Any,Any} ||
            throw(ArgumentError("the body of a scan returns (state, y), not a $(typeof(result))"))
        refill!(state, result[1], STATES)
        Bundle(result[2])
    end
    @op frit_scan_end(region::Ptr{Cvoid}, state.values::Ptr{Value}, ys.values::Values)::Cvoid
    return unbundle(state), unbundle_stacked(ys)
end

"""
    Frit.for_loop(f, first, last, init)

Runs `state = f(i, state)` for each `i` in `first:last`. The bounds may be traced, unless a gradient
passes through the loop.
"""
function for_loop(f, first::Number, last::Number, init)
    active_trace() === nothing &&
        return run_once(init -> for_loop(f, first, last, init), (init,), Inexact)
    state = Bundle(init)
    region = @op frit_for_begin(first::Value, (last + 1)::Value, state.values::Values)::Ptr{Cvoid}
    inside(region) do
        i = as_number(@op frit_loop_position(region::Ptr{Cvoid}))
        refill!(state, f(i, unbundle(state)), STATES)
    end
    @op frit_for_end(region::Ptr{Cvoid}, state.values::Ptr{Value})::Cvoid
    return unbundle(state)
end

"""
    Frit.while_loop(condition, body, init; max_steps = nothing)

Runs `state = body(state)` while `condition(state)`. A call that needs more than `max_steps` fails.
A gradient needs that bound.
"""
function while_loop(condition, body, init; max_steps = nothing)
    active_trace() === nothing && return jit(while_loop, condition, body, init; max_steps)
    something(max_steps, 0)::Integer >= 0 || throw(ArgumentError("max_steps is $max_steps"))
    state = Bundle(init)
    starts = truth(condition(unbundle(state)))
    region = @op frit_while_begin(starts::Value, something(max_steps, -1)::Int64,
                                  state.values::Values)::Ptr{Cvoid}
    goes_on = inside(region) do
        truth(condition(unbundle(refill!(state, body(unbundle(state)), STATES))))
    end
    @op frit_while_end(region::Ptr{Cvoid}, goes_on::Value, state.values::Ptr{Value})::Cvoid
    return unbundle(state)
end

"""
    Frit.cond(condition, if_true, if_false, args...)

`condition ? if_true(args...) : if_false(args...)`. Only the branch that is taken does any work.
"""
function cond(condition, if_true, if_false, arguments...)
    condition isa Bool && return condition ? if_true(arguments...) : if_false(arguments...)
    region = @op frit_cond_begin(truth(condition)::Value)::Ptr{Cvoid}
    results = inside(region) do
        first = Bundle(if_true(arguments...))
        @op frit_cond_else(region::Ptr{Cvoid}, first.values::Values)::Cvoid
        refill!(first, if_false(arguments...), "the results of the two branches")
    end
    @op frit_cond_end(region::Ptr{Cvoid}, results.values::Values)::Cvoid
    return unbundle(results)
end

"""
    Frit.checkpoint(f, args...)

`f(args...)`, of which a gradient keeps no intermediate values, but works them out again.
"""
function checkpoint(f, arguments...)
    active_trace() === nothing && return f(arguments...)
    region = @op frit_checkpoint_begin(graph()::Ptr{Cvoid})::Ptr{Cvoid}
    results = inside(() -> Bundle(f(arguments...)), region)
    @op frit_checkpoint_end(region::Ptr{Cvoid}, results.values::Values)::Cvoid
    return unbundle(results)
end

"""
    Frit.vmap(f, xs...)

`f` on each slice along the last dimension of `xs`, with the results stacked likewise. It runs as
one batch, not as a loop.
"""
function vmap(f, xs...)
    active_trace() === nothing && return jit(vmap, f, xs...)
    inputs = flatten(xs, Union{})
    lanes = Value[Value(x) for x in inputs.leaves]
    region = @op frit_vmap_begin(graph()::Ptr{Cvoid}, (-1)::Int64, lanes::Ptr{Value},
                                 C_NULL::Ptr{Cint}, length(lanes)::Cint)::Ptr{Cvoid}
    results = inside(() -> Bundle(f(unflatten_slices(inputs.layout, lanes)...)), region)
    @op frit_vmap_end(region::Ptr{Cvoid}, results.values::Ptr{Value}, C_NULL::Ptr{Cint},
                      length(results.values)::Cint)::Cvoid
    return unbundle_stacked(results)
end

"A slice of a vector is a number."
function unflatten_slices(layout::Layout, slices::Vector{Value})
    return unflatten(layout, Any[isempty(size_of(s)) ? as_number(s) : as_array(s) for s in slices])
end
