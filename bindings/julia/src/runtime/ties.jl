# Ties: one array at several places in a tree, as it is or transposed, like a shared weight; or one
# mutable container.

export Tie, holds, is_row, is_transpose, tie!, ties_among

"The item at `place` in a list is the one at `source`, or its transpose."
struct Tie
    place::Int
    source::Int
    is_transposed::Bool
end

const PlainTranspose = Union{Adjoint,Transpose,PermutedDimsArray{<:Any,2,(2, 1)}}

function is_transpose(x)
    x isa FritArray || return x isa PlainTranspose
    source = contents(x).source
    return source isa View && source.is_transpose
end

untransposed(x) = !is_transpose(x) ? x : x isa FritArray ? contents(x).source.parent : parent(x)

"Whether `x` is a transposed vector, which multiplies differently from a matrix of one row."
is_row(x) = is_transpose(x) && untransposed(x) isa AbstractVector

"The ties within each range of `items`. A source is not a transpose, unless all of its ties are."
function ties_among(items::Vector{Any}, ranges::Vector{UnitRange{Int}} = [1:length(items)])
    ties, sources = Tie[], IdDict{Any,Int}()
    for range in ranges
        empty!(sources)
        for transposes in (false, true), place in range
            x = items[place]
            has_identity = x isa AbstractArray ? !isbits(x) : ismutable(x)
            has_identity && is_transpose(x) == transposes || continue
            x isa Adjoint{<:Complex} && continue # whose elements are not those of its parent
            source = get!(sources, untransposed(x), place)
            source == place ||
                push!(ties, Tie(place, source, transposes != is_transpose(items[source])))
        end
    end
    return ties
end

function holds(tie::Tie, items::Vector{Any})
    a, b = items[tie.place], items[tie.source]
    a isa AbstractArray || return a === b
    return untransposed(a) === untransposed(b) &&
           (is_transpose(a) != is_transpose(b)) == tie.is_transposed
end

"Fills the places of the ties from their sources."
function tie!(items::Vector{Any}, ties::Vector{Tie})
    for (; place, source, is_transposed) in ties
        x = items[source]
        items[place] = !is_transposed ? x : eltype(x) <: Real ? adjoint(x) : transpose(x)
    end
    return items
end
