# Making, copying, reshaping and joining arrays. What aliases its argument in Julia does so here.

const FritVector{T} = FritArray{T,1}
const FritMatrix{T} = FritArray{T,2}
const FritVecOrMat{T} = Union{FritVector{T},FritMatrix{T}}

@eager Base.copy(x::FritArray) = as_array(Value(x))

"An array on the device of `x`."
@eager filled_beside(x::FritArray, filler::Number, size::Vector{Int}) =
    (Value(x); as_array(filled(filler, size)))

Base.similar(x::FritArray, T::Type, size::Dims) =
    filled_beside(x, zero(plain_type(T)), integers(size))
Base.zero(x::FritArray) = similar(x)

"`Array{T}(x)`, on the device."
@eager converted(T::Type, x::FritArray) = as_array(exactly(T, x))
Base.AbstractArray{T,N}(x::FritArray{<:Any,N}) where {T,N} = converted(T, x)

@eager function copy_into!(destination::FritArray, source::AbstractArray)
    count = length(source)
    count <= length(destination) || throw(BoundsError(destination, 1:count))
    vec(destination)[1:count] = source
    return destination
end

Base.copyto!(destination::FritArray, source::AbstractArray) = copy_into!(destination, source)
Base.copyto!(destination::FritArray, source::FritArray) = copy_into!(destination, source)
Base.copyto!(destination::Array, source::FritArray) = copyto!(destination, Array(source))

function Base.reshape(x::FritArray, size::Dims)
    new, old = integers(size), size_of(x)
    all(>=(0), new) && prod(new) == prod(old) ||
        throw(DimensionMismatch("an array of size $(Tuple(old)) cannot be reshaped to $size"))
    view = View(x, value -> reshaped(value, new), (_, value) -> reshaped(value, old), false)
    return as_view(view, new)
end

function permuted(value::Value, order::Vector{Int})
    return @op frit_permute_dims(value::Value, reverse(order)::Axes)
end

function Base.PermutedDimsArray(x::FritArray, permutation)
    order = integers(permutation)
    length(order) == ndims(x) && isperm(order) ||
        throw(ArgumentError("$permutation is no permutation of $(ndims(x)) dimensions"))
    write(_, value) = permuted(value, invperm(order))
    view = View(x, value -> permuted(value, order), write, order == [2, 1])
    return as_view(view, size_of(x)[order])
end

Base.permutedims(x::FritArray, permutation) = copy(PermutedDimsArray(x, permutation))
Base.permutedims(x::FritMatrix) = permutedims(x, (2, 1))

function Base.transpose(x::FritVector)
    size = size_of(x)
    view = View(x, value -> reshaped(value, [1; size]), (_, value) -> reshaped(value, size), true)
    return as_view(view, [1; size])
end

Base.transpose(x::FritMatrix) =
    is_transpose(x) ? contents(x).source.parent : PermutedDimsArray(x, (2, 1))

function conjugate_view(x::FritArray)
    is_complex(x) || return x
    return as_view(View(x, conjugated, (_, value) -> conjugated(value), false), size_of(x))
end

Base.adjoint(x::FritVecOrMat) =
    is_row(x) ? conjugate_view(transpose(x)) : transpose(conjugate_view(x))

"The dimensions that `dims` names, leaving out those past the last."
function dims_of(x, dims)
    dims isa Colon && return collect(1:ndims(x))
    list = integers(dims)
    all(>=(1), list) || throw(ArgumentError("dims must be at least 1, and is $dims"))
    return sort!(unique!(filter!(<=(ndims(x)), list)))
end

"`size`, with ones after it up to `rank`."
extended(size::Vector{Int}, rank::Int) = Int[get(size, d, 1) for d in 1:max(rank, length(size))]
extended(value::Value, rank::Int) = reshaped(value, extended(size_of(value), rank))

@eager flipped(x::FritArray, dims) = as_array(@op frit_flip(x::Value, dims_of(x, dims)::Axes))
Base.reverse(x::FritArray; dims = :) = flipped(x, dims)
Base.reverse(x::FritVector; dims = :) = flipped(x, dims)

@eager function rolled(x::FritArray, shifts::Vector{Int})
    dims = collect(1:min(length(shifts), ndims(x)))
    return as_array(@op frit_roll(x::Value, shifts::Ptr{Int64}, dims::Axes))
end
Base.circshift(x::FritArray, shift::Real) = rolled(x, integers(shift))
Base.circshift(x::FritArray, shifts::Base.DimsInteger) = rolled(x, integers(shifts))

@eager function Base.repeat(x::FritArray; inner = (), outer = ())
    value = extended(Value(x), max(length(inner), length(outer)))
    for (d, count) in enumerate(integers(inner))
        value = @op frit_repeat(value::Value, count::Int64, (-d)::Cint)
    end
    return as_array(@op frit_tile(value::Value, integers(outer)::Shape))
end

@eager function Base.diff(x::FritArray; dims::Integer = ndims(x) == 1 ? 1 : 0)
    1 <= dims <= ndims(x) || throw(ArgumentError("diff needs dims from 1 to $(ndims(x))"))
    value = as_type(arithmetic_type(eltype(x)), x)
    return as_array(@op frit_diff(value::Value, (-dims)::Cint, 1::Cint))
end

# Joining

function common_values(pieces)
    T = mapreduce(element_type, promote_type, pieces)
    return Value[exactly(T, piece) for piece in pieces]
end

@eager function joined(pieces::Vector{Any}, dim::Integer)
    dim >= 1 || throw(ArgumentError("dims must be at least 1, and is $dim"))
    rank = max(dim, maximum(ndims, pieces))
    values = Value[extended(value, rank) for value in common_values(pieces)]
    allequal(deleteat!(size_of(value), dim) for value in values) || throw(DimensionMismatch(
        "arrays of sizes $(join(map(size, pieces), ", ")) cannot be joined along dimension $dim"))
    return as_array(@op frit_concat(values::Values, (-dim)::Cint))
end

@eager function stacked(pieces::Vector{Any}, dims)
    isempty(pieces) && throw(ArgumentError("there is nothing to stack"))
    allequal(size_of(piece) for piece in pieces) ||
        throw(DimensionMismatch("sizes $(join(map(size, pieces), ", ")) cannot be stacked"))
    values, axis = common_values(pieces), dims isa Colon ? 0 : -dims
    return as_array(@op frit_stack(values::Values, axis::Cint))
end

function blocks(rows::Tuple, pieces::Vector{Any})
    sum(rows) == length(pieces) ||
        throw(ArgumentError("rows of $rows blocks cannot hold $(length(pieces))"))
    ends = cumsum(integers(rows))
    return joined(Any[joined(pieces[stop-count+1:stop], 2) for (count, stop) in zip(rows, ends)], 1)
end

# A signature cannot say "one of these is a FritArray", so there is a method for each of the first
# few places. Base or SparseArrays has methods for each family, which a wider one would tie with.
const PlainArray = Union{Array,BitArray,SubArray,AbstractRange}
const FAMILIES = (
    AbstractVector{<:Number}, AbstractMatrix{<:Number}, AbstractVecOrMat{<:Number},
    Union{Number,AbstractVecOrMat{<:Number}}, Union{Number,AbstractArray{<:Number}},
)
for family in FAMILIES, place in 1:4
    plain, frit = typeintersect(Union{Number,PlainArray}, family), typeintersect(FritArray, family)
    names = [Symbol(:x, i) for i in 1:place]
    parameters = [:($name::$(name === names[end] ? frit : plain)) for name in names]
    push!(parameters, :(rest::$family...))
    pieces = :(Any[$(names...), rest...])
    @eval begin
        Base.vcat($(parameters...)) = joined($pieces, 1)
        Base.hcat($(parameters...)) = joined($pieces, 2)
        Base.hvcat(rows::Tuple{Vararg{Int}}, $(parameters...)) = blocks(rows, $pieces)
    end
    family === last(FAMILIES) && @eval Base.cat($(parameters...); dims) =
        joined($pieces, dims isa Val ? only(typeof(dims).parameters) : dims)
end

Base.vcat(a::FritArray, b::AbstractArray{<:Number}) = joined(Any[a, b], 1)
Base.hcat(a::FritArray, b::AbstractArray{<:Number}) = joined(Any[a, b], 2)

Base.reduce(::typeof(vcat), xs::AbstractVector{<:FritVecOrMat}) = joined(collect(Any, xs), 1)
Base.reduce(::typeof(hcat), xs::AbstractVector{<:FritVecOrMat}) = joined(collect(Any, xs), 2)
Base.stack(pieces::AbstractVector{<:FritArray}; dims = :) = stacked(collect(Any, pieces), dims)
Base.stack(pieces::Tuple{FritArray,Vararg{AbstractArray}}; dims = :) =
    stacked(collect(Any, pieces), dims)
