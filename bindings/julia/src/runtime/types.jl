# Arrays, traced numbers, and the trace that they belong to.

export Binding, Contents, FritArray, Operand, Trace, Traced, TracedComplex, TracedNumber,
    TracedScalar, TRACE_KEY, View, active_trace, array_type, contents, element_type, new_array,
    new_struct, plain_type, underlying

"How an array that aliases another is read from its parent's value, and written into it."
struct View
    parent::Any # a FritArray
    read::Any   # parent's value -> this value
    write::Any  # (parent's value, this value) -> parent's value
    is_transpose::Bool
end

"What an array holds during a trace. Changing the array replaces the value."
mutable struct Binding
    value::Value
    const initial::Value
    const region::Ptr{Cvoid} # the loop or branch that it was made in
    is_read::Bool
    Binding(value::Value, region::Ptr{Cvoid}) = new(value, value, region, false)
end

mutable struct Trace
    graph::Ptr{Cvoid} # NULL once it has been freed
    const cites_lines::Bool
    const freezes::Bool # whether device arrays that it captures are constants
    region::Ptr{Cvoid}
    const captured::Vector{Any}            # device arrays that it has met, other than as arguments
    const bindings::IdDict{Any,Binding}    # of those
    const inputs::Vector{Value}
    const stores::Vector{Pair{Binding,Value}} # each change of an array, with the value before it
    const host_calls::Vector{Any}             # that its graph points to
    differentiations::Int                     # how many are in progress
    generator::Any                            # what stands for the task's own, once it is drawn from
    visits::Union{Nothing,IdDict{Any,Any}}    # by array, the elements that were taken one by one
end

struct Traced
    trace::Trace
    binding::Binding
end

"The part of an array that does not depend on its type. It has a buffer or a source, not both."
mutable struct Contents
    const size::Vector{Int} # shared, and so never changed
    buffer::Buffer
    const device::Device
    const source::Union{Nothing,Traced,View}
end

"""
    FritArray{T,N} <: AbstractArray{T,N}

An array on a device, as `Frit.to_device` and compiled functions return; or, while a function is
traced, the stand-in for one. `Array(x)` copies it to the host.
"""
mutable struct FritArray{T<:Number,N} <: AbstractArray{T,N}
    const contents::Contents
end

"""
    Frit.TracedNumber{T} <: Real

A number of type `T` that is not known until the compiled program runs.
"""
struct TracedNumber{T} <: Real
    value::Value
    trace::Trace
end

const TracedComplex = Complex{<:TracedNumber}
const TracedScalar = Union{TracedNumber,TracedComplex}

"Whatever can be an operand."
const Operand = Union{Number,AbstractArray}

contents(x::FritArray) = getfield(x, 1)::Contents

array_type(T::DataType, size::Vector{Int}) = FritArray{T,length(size)}

function new_array(type::DataType, contents::Contents)
    return @ccall jl_new_structv(type::Any, Ref{Any}(contents)::Ptr{Any}, 1::UInt32)::Any
end

"An instance with these fields, made without calling a constructor."
function new_struct(type::DataType, fields::Vector{Any})
    return @ccall jl_new_structv(type::Any, fields::Ptr{Any}, length(fields)::UInt32)::Any
end

size_of(x::FritArray) = contents(x).size
size_of(x::AbstractArray) = integers(size(x))
size_of(::Number) = Int[]
size_of(value::Value) = size_of(@c frit_value_shape(value::Value)::Shape)

"The plain type of a number, or of an array's elements."
element_type(x::AbstractArray) = plain_type(eltype(x))
element_type(x::Number) = plain_type(typeof(x))
element_type(value::Value) = eltype(@c frit_value_dtype(value::Value)::DType)

function plain_type(T::Type)
    T isa DataType && T <: TracedScalar || return T
    return T <: Complex ? Complex{plain_type(T.parameters[1])} : T.parameters[1]
end

@specialize
Base.size(x::FritArray{T,N}) where {T,N} = ntuple(d -> x.contents.size[d], Val(N))
Base.IndexStyle(::Type{<:FritArray}) = IndexLinear()
@nospecialize

const TRACE_KEY = :frit_trace

active_trace() = get(task_local_storage(), TRACE_KEY, nothing)::Union{Nothing,Trace}

"The array that `x` is a view of, or else `x`."
function underlying(x::FritArray)
    source = contents(x).source
    return source isa View ? underlying(source.parent) : x
end
