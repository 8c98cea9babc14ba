# The types of the C API, and the macros that call it.

export @c, @long, @op, Axes, Buffer, Device, DType, Element, ELEMENT_TYPES, Inexact, NO_VALUE, Shape,
    Value, integers, size_of, take_text

# Its arithmetic on the host comes from BFloat16s.jl.
@static if isdefined(Core, :BFloat16)
    const BFloat16 = Core.BFloat16
else
    primitive type BFloat16 <: AbstractFloat 16 end
end

"The element types, in the order of `frit_dtype`."
const ELEMENT_TYPES =
    DataType[Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64,
             Float16, BFloat16, ComplexF32, ComplexF64]
const Element = Union{ELEMENT_TYPES...}
const Inexact = Union{AbstractFloat,ComplexF32,ComplexF64}
const MAX_RANK = 8

"A `frit_value`, which dies with its graph."
struct Value
    pointer::Ptr{Cvoid}
end
const NO_VALUE = Value(C_NULL)

const Buffer = Ptr{Cvoid}

"A device, as the address of its full name, which the library never frees."
const Device = Ptr{UInt8}

struct DType
    code::Cint
end

function Base.convert(::Type{DType}, T::Type)
    for (position, known) in enumerate(ELEMENT_TYPES)
        known === T && return DType(position - 1)
    end
    throw(ArgumentError("Frit has Bool, integers of 8 to 64 bits, floats of 16 to 64, " *
                        "ComplexF32 and ComplexF64, not $T"))
end

Base.eltype(dtype::DType) = ELEMENT_TYPES[dtype.code + 1]

function padded(items::Vector{Int})
    length(items) <= MAX_RANK ||
        throw(ArgumentError("Frit's arrays have at most $MAX_RANK dimensions"))
    return ntuple(i -> get(items, i, 0), Val(MAX_RANK))
end

"A `frit_shape`. It is converted from a Julia size, whose order it reverses."
struct Shape
    rank::Cint
    extents::NTuple{MAX_RANK,Int64}
end
Base.convert(::Type{Shape}, size::Vector{Int}) = Shape(length(size), padded(reverse(size)))
Base.convert(::Type{Shape}, size::Tuple) = convert(Shape, integers(size))
size_of(shape::Shape) = Int[shape.extents[i] for i in shape.rank:-1:1]

"A `frit_axes`. It is converted from Julia's dimensions: dimension `d` is axis `-d` at any rank."
struct Axes
    count::Cint
    axes::NTuple{MAX_RANK,Cint}
end
Base.convert(::Type{Axes}, dims::Vector{Int}) = Axes(length(dims), padded(-dims))

function integers(items)
    result = Int[]
    for item in items
        push!(result, item::Integer)
    end
    return result
end

"`list::Values` stands for two arguments: a vector of values, and its length."
function c_arguments(argument::Expr)
    list, type = argument.args
    return type === :Values ? [:($list::Ptr{Value}), :(Base.length($list)::Cint)] : [argument]
end

function c_call(call::Expr, options...)
    (name, arguments...), result = call.args[1].args, call.args[2]
    signature = :(library().$name($(Iterators.flatmap(c_arguments, arguments)...))::$result)
    return Expr(:macrocall, Symbol("@ccall"), nothing, options..., signature)
end

"`@ccall` into libfrit."
macro c(call)
    return esc(c_call(call))
end

"`@c` for a call that may be long, during which other threads can collect garbage."
macro long(call)
    return esc(VERSION >= v"1.12" ? c_call(call, :(gc_safe = true)) : c_call(call))
end

"`@c` for a call that adds to the current graph, which gives a `Value` unless it says otherwise."
macro op(call)
    typed = Meta.isexpr(call, :(::)) ? call : :($call::Value)
    return esc(:(checked_op($(c_call(typed)))))
end

"Text that the library has allocated."
function take_text(text::Ptr{UInt8})
    string = unsafe_string(checked(text))
    @c frit_text_free(text::Ptr{UInt8})::Cvoid
    return string
end
