# A recurrent layer as a scan.

"""
`scan` along the last dimension of `xs`, for a cell that was written for a Julia loop. Its first
step stands apart, since that often makes the state or gives it a batch. A cell that cannot be in a
loop, such as one that changes its own arrays, is unrolled with a warning.
"""
@eager function recur(cell, state, xs::FritArray)
    time, count = ndims(xs), size(xs, ndims(xs))
    count > 0 || throw(ArgumentError("a sequence has no steps"))
    state, y = cell(state, copy(selectdim(xs, time, 1)))
    ys = Any[y]
    try
        count > 1 && return after_first_step(y, scan(cell, state, selectdim(xs, time, 2:count))...)
    catch error
        error isa TraceError || rethrow()
        @warn "A recurrent layer has code for each of its $count steps, since $(error.message)"
    end
    for i in 2:count
        state, y = cell(state, copy(selectdim(xs, time, i)))
        push!(ys, y)
    end
    return state, stacked(ys, :)
end

after_first_step(y, state, ys) = state, cat(reshape(y, size(y)..., 1), ys; dims = ndims(ys))

# The steps of a sequence, as `eachslice` gives them, stack without being taken apart.
function Base.stack(steps::Slices{<:FritArray,<:Any,<:Any,<:Any,1}; dims = :)
    x, from = parent(steps), findfirst(!=(:), steps.slicemap)
    order = insert!(setdiff(1:ndims(x), from), dims isa Colon ? ndims(x) : dims, from)
    return permutedims(x, order)
end
