# Serialization writes every pointer as NULL, which would lose an array's contents without a word.
module FritSerializationExt

using Frit: Compiled, FritArray, compile, device, is_transpose, to_device
using Frit.Tracer: OptimiserState, upgrade!
using Serialization: Serialization, AbstractSerializer, deserialize, serialize

@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

recipe(x::FritArray) = is_transpose(x) ? (transpose(x),) : (Array(x), device(x))
recipe(g::Compiled) = (g.f, g.flush_subnormals)

revive(::Type{<:FritArray}, parent::FritArray) = transpose(parent)
revive(::Type{<:FritArray}, array::Array, device::String) = to_device(array, device)
revive(::Type{Compiled}, f, flush_subnormals::Bool = false) = compile(f; flush_subnormals)

function Serialization.serialize(stream::AbstractSerializer, x::Union{FritArray,Compiled})
    Serialization.serialize_cycle_header(stream, x) || serialize(stream, recipe(x))
    return nothing
end

function Serialization.deserialize(stream::AbstractSerializer, T::Type{<:Union{FritArray,Compiled}})
    x = revive(T, deserialize(stream)...)
    Serialization.deserialize_cycle(stream, x)
    return x
end

function Serialization.deserialize(stream::AbstractSerializer, T::Type{<:OptimiserState})
    return upgrade!(invoke(deserialize, Tuple{AbstractSerializer,DataType}, stream, T))
end

end
