# Whether the arguments of a call are those that a program was compiled for.

"Whether `x` has this layout. If so, its objects are added to the list."
function matches!(objects::Vector{Any}, layout::Layout, x)
    kind, children = layout.kind, layout.children
    kind == STATIC && return x === layout.data
    typeof(x) === layout.type || return false
    (kind == LEAF || layout.is_mutable) && push!(objects, x)
    if kind == LEAF
        x isa FritArray || return x isa Number || has_size(x, layout.size)::Bool
        contents(x).device == layout.device || return false
        layout.device == C_NULL && is_row(x) !== layout.data && return false
        return same_size(contents(x).size, layout.size)
    elseif kind == FIELDS
        isempty(layout.places) ||
            return GC.@preserve x fields_match!(objects, layout, address_of(x))
        for i in eachindex(children)
            layout.is_mutable && !isdefined(x, i) && return false
            matches!(objects, children[i], getfield(x, i)) || return false
        end
        return true
    end
    return items_match!(objects, layout, x)::Bool
end

address_of(x) = @ccall jl_value_ptr(x::Any)::Ptr{UInt8}

"""
The same for a struct of the right type, read where it lies. A model's structs and numbers are
mostly stored inside one another, and `getfield` would allocate a copy of each.
"""
function fields_match!(objects::Vector{Any}, layout::Layout, start::Ptr{UInt8})
    for (child, (offset, is_inline)) in zip(layout.children, layout.places)
        if !is_inline
            pointer = unsafe_load(Ptr{Ptr{Cvoid}}(start + offset))
            pointer != C_NULL && matches!(objects, child, unsafe_pointer_to_objref(pointer))
        elseif isempty(child.places)
            matches!(objects, child, boxed(child, start + offset))
        else
            fields_match!(objects, child, start + offset)
        end || return false
    end
    return true
end

"The value at an address. Most have the bits that they had at the last call, and need no new box."
function boxed(layout::Layout, address::Ptr{UInt8})
    (; latest, type) = layout
    is_same = typeof(latest) === type && 0 == GC.@preserve latest @ccall memcmp(
        address_of(latest)::Ptr{UInt8}, address::Ptr{UInt8}, Core.sizeof(type)::Csize_t)::Cint
    is_same && return latest
    value = @ccall jl_new_bits(type::Any, address::Ptr{UInt8})::Any
    value isa Number && (layout.latest = value)
    return value
end

function same_size(a::Vector{Int}, b::Vector{Int})
    length(a) == length(b) || return false
    for i in eachindex(a)
        a[i] == b[i] || return false
    end
    return true
end

# Inlined where the type is unknown, these would be slower than a dispatch.
@specialize

@noinline has_size(x::AbstractArray, wanted::Vector{Int}) =
    all(d -> size(x, d) == wanted[d], 1:ndims(x))

function items_match!(objects::Vector{Any}, layout::Layout, x::Array)
    has_size(x, layout.size) || return false
    for i in eachindex(layout.children)
        matches!(objects, layout.children[i], x[i]) || return false
    end
    return true
end

function items_match!(objects::Vector{Any}, layout::Layout, x::Dict)
    labels = layout.data::Vector{Any}
    length(x) == length(labels) || return false
    return all(eachindex(labels)) do i
        haskey(x, labels[i]) && matches!(objects, layout.children[i], x[labels[i]])
    end
end

@nospecialize
