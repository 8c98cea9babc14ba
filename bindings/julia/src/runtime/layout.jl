# The layout of a tree, and building trees from it.

export ELEMENTS, ENTRIES, FIELDS, Kind, Layout, LEAF, STATIC, fits, places_of, unflatten

@enum Kind STATIC LEAF FIELDS ELEMENTS ENTRIES

"A tree without its leaves."
mutable struct Layout
    const kind::Kind
    const type::DataType
    const is_mutable::Bool # of a container
    const data::Any        # a static value; a dictionary's keys; whether a leaf is a row
    const size::Vector{Int}
    const device::Device   # of a leaf that has a buffer
    const children::Vector{Layout}
    const places::Vector{Tuple{Int,Bool}} # see `places_of`
    rebuilt_type::DataType # what it was last rebuilt as, which is the first guess next time
    latest::Any            # the value that a call last had here, if it is static or a number
end

"The offset of each field, and whether its value is stored there; or none if any is of another kind."
function places_of(type::DataType)
    places = Tuple{Int,Bool}[]
    for i in 1:fieldcount(type)
        is_inline = Base.allocatedinline(fieldtype(type, i))
        (is_inline && fieldtype(type, i) isa Union || Base.isfieldatomic(type, i)) &&
            return empty!(places)
        push!(places, (fieldoffset(type, i), is_inline))
    end
    return places
end

"Puts a tree together again, with other leaves. Mutable containers are always new ones."
unflatten(layout::Layout, leaves::Vector{Any}) = unflatten!(layout, reverse(leaves))

function unflatten!(layout::Layout, reversed::Vector{Any})
    layout.kind == STATIC && return layout.data
    layout.kind == LEAF && return pop!(reversed)
    parts = Vector{Any}(undef, length(layout.children))
    for i in eachindex(parts)
        parts[i] = unflatten!(layout.children[i], reversed)
    end
    return rebuild(layout, parts)
end

function rebuild(layout::Layout, parts::Vector{Any})
    layout.kind == FIELDS && return rebuild_struct(layout, parts)
    layout.kind == ELEMENTS && return rebuild_array(layout, parts)
    V = fitting_type(valtype(layout.type), parts)
    return Dict{keytype(layout.type),V}(zip(layout.data, parts))
end

function fitting_type(old::Type, parts::Vector{Any})
    return all_are(old, parts) ? old : mapreduce(typeof, typejoin, parts)
end

function all_are(type, parts::Vector{Any})
    for part in parts
        part isa type || return false
    end
    return true
end

function rebuild_array(layout::Layout, parts::Vector{Any})
    type = layout.rebuilt_type
    if !all_are(type.parameters[1], parts)
        T = fitting_type(eltype(layout.type), parts)
        type = layout.rebuilt_type = Array{T,length(layout.size)}
    end
    return array_of(type, layout.size, parts)
end

@specialize
@noinline array_of(::Type{Array{T,N}}, size::Vector{Int}, parts::Vector{Any}) where {T,N} =
    copyto!(Array{T,N}(undef, ntuple(d -> size[d], Val(N))), parts)
@nospecialize

function fits(type::DataType, parts::Vector{Any})
    for i in eachindex(parts)
        parts[i] isa fieldtype(type, i) || return false
    end
    return true
end

"Defined with the tracer, since a call seldom needs it."
function struct_holding end

function rebuild_struct(layout::Layout, parts::Vector{Any})
    fits(layout.rebuilt_type, parts) && return new_struct(layout.rebuilt_type, parts)
    rebuilt = struct_holding(layout.type, parts)
    layout.rebuilt_type = typeof(rebuilt)
    return rebuilt
end
