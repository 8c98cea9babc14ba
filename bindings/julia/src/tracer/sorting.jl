# Sorts, order statistics and running totals.

export associative_scan, logcumsumexp, nonzero, random_choice, random_permutation, top_k,
    unique_counts

"Julia puts -0.0 before 0.0, so floats are sorted by their bits, with one place for every NaN."
function sort_keys(x::FritArray{T}) where {T<:AbstractFloat}
    I = sizeof(T) == 2 ? Int16 : sizeof(T) == 4 ? Int32 : Int64
    bits = as_array(@op frit_bitcast(x::Value, I::DType))
    return ifelse.(isnan.(x), typemax(I), ifelse.(bits .< 0, xor.(bits, typemax(I)), bits))
end
sort_keys(x::FritArray) = x

@eager function sorting_order(x::FritArray, dims::Integer, by, rev::Bool)
    keys = sort_keys(by === identity ? x : by.(x))
    return as_array(@op frit_argsort(keys::Value, (-dims)::Cint, rev::Bool))
end

@eager function sorted(x::FritArray, dims::Integer, by, rev::Bool)
    if by === identity && eltype(x) <: Integer
        return as_array(@op frit_sort(x::Value, (-dims)::Cint, rev::Bool))
    end
    order = sorting_order(x, dims, by, rev)
    return as_array(@op frit_take_along_axis(x::Value, order::Value, (-dims)::Cint))
end

Base.sort(x::FritVector; by = identity, rev::Bool = false) = sorted(x, 1, by, rev)
Base.sort(x::FritArray; dims::Integer, by = identity, rev::Bool = false) = sorted(x, dims, by, rev)
Base.sortperm(x::FritVector; by = identity, rev::Bool = false) = sorting_order(x, 1, by, rev) .+ 1

"""
    Frit.top_k(x, k; dims = 1)

The `k` greatest elements along a dimension, in descending order, and their indices along it.
"""
@eager function top_k(x::AbstractArray, k::Integer; dims::Integer = 1)
    positions = Ref(NO_VALUE)
    values = @op frit_top_k(x::Value, k::Int64, (-dims)::Cint, positions::Ptr{Value})
    return as_array(values), as_array(positions[]) .+ 1
end

"""
    Frit.nonzero(x, count)

The linear indices of the first `count` elements that are not zero, and then zeros.
"""
@eager function nonzero(x::AbstractArray, count::Integer)
    places = @op frit_nonzero(reshaped(Value(x), [length(x)])::Value, count::Int64, (-1)::Int64)
    return as_array(reshaped(places, Int[count])) .+ 1
end

# As frit_unique_parts.
struct UniqueParts
    values::Value
    indices::Value
    inverse::Value
    counts::Value
end

"""
    Frit.unique_counts(x, count)

The least `count` distinct elements, and how often each occurs. Any left over have a count of 0.
"""
@eager function unique_counts(x::AbstractArray, count::Integer)
    parts = @op frit_unique(x::Value, count::Int64)::UniqueParts
    return as_array(parts.values), as_array(parts.counts)
end

@eager function median_of(x::FritArray, dims)
    value = @op frit_median(as_floats(x)::Value, dims_of(x, dims)::Axes, true::Bool)
    return reduction_result(value, dims)
end

@eager function quantile_of(x::FritVector, p)
    value = @op frit_quantile(as_floats(x)::Value, p::Value, [1]::Axes, false::Bool, 0::Cint)
    value = as_type(float(promote_type(eltype(x), p isa Number ? element_type(p) : eltype(p))), value)
    return p isa Number ? as_number(value) : as_array(value)
end

"""
    Frit.logcumsumexp(x; dims = 1)

`log.(cumsum(exp.(x); dims))`, with no overflow.
"""
@eager logcumsumexp(x::AbstractArray; dims::Integer = 1) =
    as_array(@op frit_logcumsumexp(as_floats(x)::Value, (-dims)::Cint))

for (op, name) in ((:max, :frit_cummax), (:min, :frit_cummin))
    @eval @eager function Base.accumulate(op::typeof($op), x::FritArray; dims::Integer = ndims(x) == 1 ? 1 : 0)
        isempty(dims_of(x, dims)) && return copy(x)
        return as_array(@op $name(x::Value, (-dims)::Cint))
    end
end

function trace_operator(earlier::Ptr{Value}, later::Ptr{Value}, count::Cint, user::Ptr{Cvoid})
    guarded(user) do operator
        a, b = unsafe_wrap(Array, earlier, count), unsafe_wrap(Array, later, count)
        copyto!(b, operator(copy(a), copy(b)))
    end
end

"""
    Frit.associative_scan(f, xs; dims = 1, reverse = false)

The running combination of a tree of arrays along a dimension. `f(earlier, later)` must be
associative, and is given two such trees with many entries each, as in `(a, b) -> a .+ b`.
"""
function associative_scan(f, xs; dims::Integer = 1, reverse::Bool = false)
    active_trace() === nothing && return jit(associative_scan, f, xs; dims, reverse)
    totals = Bundle(xs)
    tree(values) = unbundle(Bundle(totals.flat, values))
    callback = Callback((a, b) -> Bundle(f(tree(a), tree(b))).values, nothing)
    calling_back(() -> scan_in_place!(totals.values, callback, dims, reverse), [callback])
    return unbundle(totals)
end

function scan_in_place!(values, callback, dims, reverse)
    operator = @cfunction(trace_operator, Cvoid, (Ptr{Value}, Ptr{Value}, Cint, Ptr{Cvoid}))
    @op frit_associative_scan(operator::Ptr{Cvoid}, callback::Any, values::Ptr{Value},
                              length(values)::Cint, (-dims)::Cint, reverse::Bool)::Cvoid
end

"""
    Frit.random_permutation(key, n)
    Frit.random_permutation(key, x; dims = ndims(x))

The numbers `1:n`, or the slices of `x` along a dimension, in a random order.
"""
@eager random_permutation(key::AbstractVector, x::AbstractArray; dims::Integer = ndims(x)) =
    as_array(@op frit_random_permutation(key::Value, x::Value, (-dims)::Cint, false::Bool))
random_permutation(key::AbstractVector, n::Integer) = random_choice(key, n, n; replace = false)

"""
    Frit.random_choice(key, n, size...; replace = true, weights = nothing)

Indices in `1:n`, which differ unless `replace`, with chances in proportion to the weights.
"""
@eager function random_choice(key::AbstractVector, n::Integer, size::Integer...;
                              replace::Bool = true, weights = nothing)
    positions = @op frit_random_choice(key::Value, n::Int64, size::Shape, replace::Bool, weights::Value)
    return as_array(elementwise(:add, Value[positions, 1]))
end
