# Reading and writing parts of arrays.

export scatter

"A `frit_range`."
struct Span
    start::Int64
    stop::Int64
    step::Int64
end

function Span(range::AbstractRange)
    isempty(range) && return Span(0, 0, 1)
    stop = last(range) - 1 + sign(step(range))
    return Span(first(range) - 1, stop < 0 ? typemin(Int64) : stop, step(range))
end

"What a list of indices picks."
struct Selection
    whole::Vector{Int}   # the array's size, with one dimension for each index
    indices::Vector{Any} # ranges, and other numbers or arrays
    size::Vector{Int}    # of the result
end

const MASK_ADVICE = "a traced mask would give an array whose size depends on the data; write " *
                    "`ifelse.(mask, x, 0)` or `mask .* x`"

is_traced_index(index) = index isa Union{TracedNumber,FritArray,AbstractArray{<:TracedNumber}}

"Colons and Cartesian indices spelt out, and masks as lists."
function plain_indices(x::FritArray, indices::Tuple)
    list = Any[]
    for index in indices
        if index isa Union{FritArray{Bool},TracedNumber{Bool}}
            active_trace() === nothing || throw(TraceError(MASK_ADVICE))
            index = Array(index)
        end
        if index isa AbstractArray{Bool}
            length(indices) == 1 ? checkbounds(LinearIndices(x), index) :
                checkbounds(axes(x, length(list) + 1), index)
            push!(list, findall(vec(index)))
        elseif index isa CartesianIndex
            append!(list, Tuple(index))
        elseif index isa CartesianIndices
            append!(list, index.indices)
        elseif index isa AbstractArray{<:CartesianIndex} && length(indices) == 1
            push!(list, LinearIndices(x)[index])
        else
            push!(list, index)
        end
    end
    return list
end

function Selection(x::FritArray, given::Tuple)
    indices = plain_indices(x, given)
    count = length(indices)
    whole = count == 1 ? [length(x)] : extended(size_of(x), count)
    all(==(1), whole[count+1:end]) || throw(BoundsError(x, given))
    size = Int[]
    for (d, index) in enumerate(indices)
        index isa Colon && (index = 1:whole[d])
        index isa Operand && element_type(index) <: Integer && !(index isa Bool) ||
            throw(ArgumentError("invalid index of type $(typeof(index))"))
        is_traced_index(index) || checkindex(Bool, 1:whole[d], index) ||
            throw(BoundsError(x, given))
        append!(size, size_of(index))
        indices[d] = index isa Integer ? (index:index) : index isa Array ? copy(index) : index
    end
    return Selection(whole[1:count], indices, size)
end

function spans(selection::Selection)
    span(index, extent) = Span(index isa AbstractRange ? index : 1:extent)
    return reverse!(Span[span(index, n) for (index, n) in zip(selection.indices, selection.whole)])
end

"An index as a vector of positions from 0."
function positions(index, extent::Int)
    vector = reshaped(as_type(Int, index isa Number ? index : Value(index)), [length(index)])
    if is_traced_index(index)
        inside = elementwise(:logical_and, [elementwise(:greater, Value[vector, 0]),
                                            elementwise(:less_equal, Value[vector, extent])])
        require(inside, :index, "BoundsError: a traced index is not within 1:$extent")
    end
    return elementwise(:subtract, Value[vector, 1])
end

function read_part(value::Value, selection::Selection)
    ranges = spans(selection)
    value = reshaped(value, selection.whole)
    value = @op frit_slice(value::Value, ranges::Ptr{Span}, length(ranges)::Cint)
    for (d, index) in enumerate(selection.indices)
        index isa AbstractRange && continue
        value = @op frit_take(value::Value, positions(index, selection.whole[d])::Value, (-d)::Cint)
    end
    return reshaped(value, selection.size)
end

function write_part(value::Value, selection::Selection, part::Value)
    (; whole, indices) = selection
    target, part = reshaped(value, whole), reshaped(part, Int[length(index) for index in indices])
    if all(index -> index isa AbstractRange, indices)
        target = @op frit_slice_set(
            target::Value, spans(selection)::Ptr{Span}, length(whole)::Cint, part::Value)
    else
        # Dimensions that are taken whole, from the first on, need no indices.
        is_part(d) = is_traced_index(indices[d]) || indices[d] != 1:whole[d]
        start = something(findfirst(is_part, eachindex(whole)), 1)
        along(d) = [fill(1, d - start); length(indices[d])]
        grid = Value[reshaped(positions(indices[d], whole[d]), along(d))
                     for d in length(whole):-1:start]
        target = @op frit_scatter_set(target::Value, grid::Values, part::Value)
    end
    return reshaped(target, size_of(value))
end

@eager function part_of(x::FritArray, selection::Selection, is_element::Bool)
    value = read_part(Value(x), selection)
    return is_element ? as_number(value) : as_array(value)
end

function Base.getindex(x::FritArray, indices...)
    selection = Selection(x, indices)
    is_element = all(index -> index isa Union{Number,CartesianIndex}, indices)
    source = contents(x)
    if is_element && source.buffer != C_NULL && is_cpu(source.device) && active_trace() === nothing
        data = checked(@c frit_buffer_data(source.buffer::Buffer)::Ptr{Cvoid})
        return GC.@preserve x unsafe_load(Ptr{eltype(x)}(data), LinearIndices(x)[indices...])
    end
    is_element && note_visit(x, indices)
    return part_of(x, selection, is_element)
end

@eager function set_part!(x::FritArray, selection::Selection, part)
    return store!(x, write_part(Value(x), selection, exactly(eltype(x), part)))
end

function Base.setindex!(x::FritArray, part, indices...)
    selection = Selection(x, indices)
    part isa Number && !isempty(selection.size) &&
        throw(ArgumentError("to set several elements to one number, write `x[...] .= number`"))
    is_flat = ndims(part) == 1 || length(selection.size) == 1
    length(part) == prod(selection.size) &&
        (is_flat || filter(!=(1), size_of(part)) == filter(!=(1), selection.size)) ||
        throw(DimensionMismatch("an array of size $(size(part)) cannot be assigned to a part of " *
                                "size $(Tuple(selection.size))"))
    isempty(selection.size) && note_visit(x, indices)
    return set_part!(x, selection, part)
end

function Base.view(x::FritArray, indices...)
    selection = Selection(x, indices)
    map!(index -> index isa FritArray ? copy(index) : index, selection.indices, selection.indices)
    view = View(x, value -> read_part(value, selection),
                (value, part) -> write_part(value, selection, part), false)
    return as_view(view, selection.size)
end

"The left of `x[mask] .= number`, which needs no array of the elements that the mask picks."
struct Masked
    array::FritArray
    mask::FritArray
end

function Base.dotview(x::FritArray, mask::FritArray{Bool})
    size(mask) == size(x) || throw(BoundsError(x, (mask,)))
    return Masked(x, mask)
end

@eager function Broadcast.materialize!(target::Masked, source::Broadcasted)
    filler = evaluated(source)
    filler isa Number || throw(TraceError(MASK_ADVICE))
    (; array, mask) = target
    return store!(array, elementwise(:where, Value[mask, exactly(eltype(array), filler), array]))
end

# A device array is read once, rather than an element at a time.
function Base.iterate(x::FritArray, (elements, i) = (is_traced(x) ? x : Array(x), 1))
    return i > length(x) ? nothing : (elements[i], (elements, i + 1))
end

# A `frit_subscript` that is an array.
struct ArraySubscript
    kind::Cint
    position::Int64
    range::Span
    array::Value
end

"""
    Frit.scatter(op, x, values, indices)

A copy of `x` in which, for each `i` in turn, `x[.., indices[i]]` has been combined with
`values[.., i]` by `+`, `*`, `min` or `max`. It is NNlib's `scatter!`, but leaves `x` as it is.
"""
@eager function scatter(op, x::AbstractArray, values, indices::AbstractVector)
    change = findfirst(==(op), (+, *, min, max)) # as frit_change
    change === nothing && throw(ArgumentError("a scatter combines by +, *, min or max, not $op"))
    places = positions(as_array(Value(indices)), size(x, ndims(x)))
    key = [ArraySubscript(2, 0, Span(0, 0, 1), places)]
    return as_array(@op frit_index_change(x::Value, key::Ptr{ArraySubscript}, 1::Cint, change::Cint,
                                          values::Value))
end

"""
`x` with its last dimensions as one, and the places along that which `indices` name. They are arrays
of integers, one for each of those dimensions; or one plain array of tuples or Cartesian indices.
"""
function along_last(x::AbstractArray, indices::AbstractArray...)
    list = first(indices)
    eltype(list) <: Number ||
        return along_last(x, (getindex.(list, d) for d in 1:length(Tuple(first(list))))...)
    rank = ndims(x) - length(indices)
    extents = size_of(x)[rank+1:end]
    places = sum(zip(indices, extents, cumprod([1; extents]))) do (index, extent, stride)
        as_array(positions(as_array(Value(index)), extent)) .* stride
    end
    return reshape(FritArray(x), size(x)[1:rank]..., prod(extents)), places .+ 1
end

"The slices of `x` at the `indices` of [`along_last`](@ref), in the shape of those."
@eager function gathered(x::AbstractArray, indices::AbstractArray...)
    flat, places = along_last(x, indices...)
    picked = selectdim(flat, ndims(flat), places)
    return copy(reshape(picked, size(flat)[1:end-1]..., size(first(indices))...))
end

"`scatter` at such indices."
@eager function scattered(op, x::AbstractArray, values::AbstractArray, indices::AbstractArray)
    flat, places = along_last(x, indices)
    parts = reshape(converted(eltype(x), FritArray(values)), size(flat)[1:end-1]..., length(places))
    return reshape(scatter(op, flat, parts, places), size(x))
end
