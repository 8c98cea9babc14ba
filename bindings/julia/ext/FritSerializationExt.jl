# Serialization writes every pointer as NULL, which would lose an array's contents without a word.
module FritSerializationExt

using Frit: Compiled, FritArray, compile, device, to_device
using Serialization: Serialization, AbstractSerializer, deserialize, serialize

@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

recipe(x::FritArray) = (Array(x), device(x))
recipe(g::Compiled) = (g.f,)

function Serialization.serialize(stream::AbstractSerializer, x::Union{FritArray,Compiled})
    Serialization.serialize_cycle_header(stream, x) || serialize(stream, recipe(x))
    return nothing
end

function Serialization.deserialize(stream::AbstractSerializer, T::Type{<:Union{FritArray,Compiled}})
    x = (T === Compiled ? compile : to_device)(deserialize(stream)...)
    Serialization.deserialize_cycle(stream, x)
    return x
end

end
