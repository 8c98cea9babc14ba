# Trees: arrays and numbers, nested in tuples, vectors, dictionaries and structs.

export fmap, leaves

function Layout(kind::Kind, x; data = nothing, size = Int[], children = Layout[])
    device = x isa FritArray ? contents(x).device : C_NULL
    is_mutable = kind != STATIC && kind != LEAF && ismutable(x)
    places = kind == FIELDS ? places_of(typeof(x)) : Tuple{Int,Bool}[]
    return Layout(kind, typeof(x), is_mutable, data, size, device, children, places, typeof(x),
                  kind == STATIC ? data : nothing)
end

"A tree taken apart. `objects` has the leaves and the mutable containers, parents first."
struct Flat
    layout::Layout
    leaves::Vector{Any}
    objects::Vector{Any}
end

const MAX_DEPTH = 200

"The structs of Julia's own that are containers. Others, such as ranges and files, are static."
const BaseContainer = Union{
    Tuple,NamedTuple,Pair,Some,Base.RefValue,Base.Fix1,Base.Fix2,ComposedFunction,Returns,Core.Box,
    Slices{<:FritArray},
}

is_opaque(x) = Base.moduleroot(parentmodule(typeof(x))) in (Base, Core) || is_closure(x)
is_opaque(::AbstractRNG) = true

function kind_of(x, numbers::Type)
    x isa TracedScalar && return LEAF
    x isa Number && return x isa numbers && x isa Element ? LEAF : STATIC
    x isa AbstractRange && return STATIC
    x isa AbstractArray && eltype(x) <: Number && return LEAF
    x isa Array && return ELEMENTS
    x isa Dict && return ENTRIES
    x isa BaseContainer || !is_opaque(x) || return STATIC
    for i in 1:nfields(x)
        isdefined(x, i) || return STATIC
    end
    return nfields(x) > 0 ? FIELDS : STATIC
end

function children(kind::Kind, x)
    kind == ELEMENTS && return Any[x[i] for i in 1:length(x)::Int]
    kind == ENTRIES && return collect(Any, values(x))
    return Any[field(x, i) for i in 1:nfields(x)]
end

field(x, key) = getfield(x, key)

"The field types as they were declared, in terms of the struct's parameters."
declared_types(type::DataType) = Base.unwrap_unionall(type.name.wrapper).types

mentions(type, variable::TypeVar) = !(UnionAll(variable, type) === type)

"Whether the numbers in a field could be replaced with traced ones."
function is_open(type::DataType, field::Int, fieldvalue)
    type <: Union{Tuple,NamedTuple} && return true
    declared = declared_types(type)[field]
    if declared isa TypeVar
        parameters = Base.unwrap_unionall(type.name.wrapper).parameters
        uses = Any[declared_types(type)..., (parameter.ub for parameter in parameters)...]
        any(use -> use !== declared && mentions(use, declared), uses) && return false
        declared = declared.ub
    end
    Base.has_free_typevars(declared) && return false
    fieldvalue isa Complex && return TracedComplex <: declared
    fieldvalue isa Number && return TracedNumber <: declared
    body = Base.unwrap_unionall(declared)
    return body isa DataType && declared === body.name.wrapper && !isconcretetype(declared)
end

"""
What a field is to the plain numbers in it, from the most to the least ready to be traced:

- `COUNTER`: of numbers that change at each call, and so are never constants.
- `ITEM`: of a tuple, or of another of Julia's containers.
- `OPEN`: of a struct, and able to hold a traced number.
- `CONCRETE`: unable to.
- `SETTING`: a number that its layer branches on.
"""
@enum Role COUNTER ITEM OPEN CONCRETE SETTING

role_of(type::Type, field::Int, value) =
    !is_open(type, field, value) ? CONCRETE : type <: BaseContainer ? ITEM : OPEN

"""
Takes a tree apart. Plain numbers of the type `numbers` are leaves in fields with a role up to
`reach`. Other numbers are static. An object that is in `whole` is a leaf.
"""
function flatten(tree, numbers::Type; whole = (), reach::Role = OPEN)
    leaves, objects = Any[], Any[]
    function layout_of(x, numbers::Type, depth::Int)
        depth < MAX_DEPTH || throw(ArgumentError(
            "a $(typeof(x)) contains itself, or is nested over $MAX_DEPTH deep"))
        kind = x in whole ? LEAF : kind_of(x, numbers)
        kind == STATIC && return Layout(kind, x; data = x)
        (kind == LEAF || ismutable(x)) && push!(objects, x)
        size = x isa AbstractArray ? size_of(x) : Int[]
        kind == LEAF && return (push!(leaves, x); Layout(kind, x; data = is_row(x), size))
        layouts = Layout[]
        for (i, child) in enumerate(children(kind, x))
            role = kind == FIELDS ? role_of(typeof(x), i, child) : ITEM
            wanted = role > reach ? Union{} :
                     role == COUNTER && numbers !== Union{} ? Union{numbers,Signed} : numbers
            push!(layouts, layout_of(child, wanted, depth + 1))
        end
        data = kind == ENTRIES ? collect(Any, keys(x)) : nothing
        return Layout(kind, x; data, size, children = layouts)
    end
    return Flat(layout_of(tree, numbers, 0), leaves, objects)
end

"The key or the name of a container's child."
function child_key(layout::Layout, i::Int)
    layout.kind == ENTRIES && return layout.data[i]
    return layout.kind == FIELDS ? fieldname(layout.type, i) : i
end

"""
The parts of `tree` that are where `layout` has its leaves. Its containers may be of other types, as
a gradient's are, and `nothing` stands for a whole subtree of `nothing`.
"""
function aligned(layout::Layout, tree, parts::Vector{Any} = Any[])
    layout.kind == LEAF && push!(parts, tree)
    isempty(layout.children) && return parts
    count = kind_of(tree, Union{}) != FIELDS && tree isa Union{AbstractArray,AbstractDict} ?
            length(tree) : nfields(tree)
    tree === nothing || count == length(layout.children) ||
        throw(ArgumentError("a $(typeof(tree)) does not have the structure of a $(layout.type)"))
    for (i, child) in enumerate(layout.children)
        key = child_key(layout, i)
        part = tree === nothing ? nothing : key isa Symbol && layout.kind == FIELDS ?
               getfield(tree, key) : tree[key]
        aligned(child, part, parts)
    end
    return parts
end

"""
    Frit.fmap(f, x, others...)

`x` with `f(a, bs...)` in place of each array `a`, where `bs` are at the same place in `others`.
Tied arrays stay tied. `f` is called once for them, unless `others` differ between their places, as
a gradient does; it must then change `a` in place, or give no array.
"""
function fmap(f, x, others...)
    flat = flatten(x, Union{})
    columns = Vector{Any}[flat.leaves, (aligned(flat.layout, other) for other in others)...]
    ties = Dict{Int,Tie}(tie.place => tie for tie in ties_among(flat.leaves))
    at(i) = f((column[i] for column in columns)...)
    leaves = Any[haskey(ties, i) ? nothing : at(i) for i in eachindex(flat.leaves)]
    for (i, tie) in ties
        is_array = leaves[tie.source] isa AbstractArray
        if all(column -> holds(tie, column), columns) && (is_array || !tie.is_transposed)
            tie!(leaves, [tie])
        else
            leaves[i] = at(i)
            !is_array || holds(tie, leaves) || throw(ArgumentError(
                "fmap would make two arrays of one that is at two places in a $(typeof(x)); " *
                "change it in place, or use `Frit.update!`, which adds up its gradients"))
        end
    end
    return unflatten(flat.layout, leaves)
end

"The array at each place in `x`, in order."
leaves(x) = flatten(x, Union{}).leaves

"A struct like a `type`, with fields that one of that very type could not hold."
struct_holding(type::Type, parts::Vector{Any}) = new_struct(type_to_hold(type, parts), parts)

"`type`, with its parameters changed so that it can have these fields."
function type_to_hold(type::DataType, parts::Vector{Any})
    type <: Tuple && return typeof((parts...,))
    type <: NamedTuple && return NamedTuple{fieldnames(type),typeof((parts...,))}
    variables = Base.unwrap_unionall(type.name.wrapper).parameters
    chosen = IdDict{Any,Any}(zip(variables, type.parameters))
    for i in misfits(type, parts)
        unify!(chosen, declared_types(type)[i], typeof(parts[i]))
    end
    changed = try
        Core.apply_type(type.name.wrapper, (chosen[variable] for variable in variables)...)
    catch error
        error isa TypeError ? type : rethrow()
    end
    fits(changed, parts) && return changed::DataType
    i = first(misfits(changed, parts))
    throw(TraceError(
        "the field `$(fieldname(type, i))::$(fieldtype(type, i))` of $(nameof(type)) cannot " *
        "hold a $(typeof(parts[i])); give it a type parameter, or an abstract type such as " *
        "AbstractArray"))
end

function misfits(type::DataType, parts::Vector{Any})
    fields = Int[]
    for i in eachindex(parts)
        parts[i] isa fieldtype(type, i) || push!(fields, i)
    end
    return fields
end

function unify!(chosen::IdDict{Any,Any}, declared, actual)
    if declared isa TypeVar
        chosen[declared] = actual
    elseif declared isa Union
        unify!(chosen, declared.a, actual)
        unify!(chosen, declared.b, actual)
    elseif declared isa Core.TypeofVararg
        unify!(chosen, declared.T, actual)
    elseif declared isa DataType && actual isa DataType && declared.name === actual.name
        foreach((d, a) -> unify!(chosen, d, a), declared.parameters, actual.parameters)
    end
    return
end
