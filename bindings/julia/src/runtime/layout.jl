# The layout of a tree, and building trees from it.

export ELEMENTS, ENTRIES, FIELDS, Kind, Layout, LEAF, STATIC, fits, unflatten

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
    rebuilt_type::DataType # what it was last rebuilt as, which is the first guess next time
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
function type_to_hold end

function rebuild_struct(layout::Layout, parts::Vector{Any})
    type = layout.rebuilt_type
    fits(type, parts) || (type = layout.rebuilt_type = type_to_hold(layout.type, parts)::DataType)
    return new_struct(type, parts)
end
