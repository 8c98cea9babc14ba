# Broadcasting. The user's scalar function is traced once, on one element, inside a `vmap` for each
# dimension. So it may do anything that a traced function can, loops and indexing included.

using Base.Broadcast: AbstractArrayStyle, Broadcasted, DefaultArrayStyle

struct FritStyle{N} <: AbstractArrayStyle{N} end
FritStyle{M}(::Val{N}) where {M,N} = FritStyle{N}()

Base.BroadcastStyle(::Type{<:FritArray{T,N}}) where {T,N} = FritStyle{N}()
Base.BroadcastStyle(::Type{<:TracedScalar}) = FritStyle{0}()

# Sizes are worked out below, by code that need not be compiled for each expression.
Broadcast.instantiate(expression::Broadcasted{<:FritStyle}) = expression

"An operand of a broadcast that varies over its elements."
struct Varying
    value::Value
end

function broadcast_size(a::Vector{Int}, b::Vector{Int})
    extents = Tuple{Int,Int}[(get(a, d, 1), get(b, d, 1)) for d in 1:max(length(a), length(b))]
    all(((m, n),) -> m == n || m == 1 || n == 1, extents) || throw(DimensionMismatch(
        "arrays of sizes $(Tuple(a)) and $(Tuple(b)) could not be broadcast to a common size"))
    return Int[m == 1 ? n : m for (m, n) in extents]
end

"`f` on the elements of `operands`, whose dimensions are no more than those of `size`."
function over_elements(f, operands::Vector{Any}, size::Vector{Int})
    if isempty(size)
        result = f((x isa Varying ? as_number(x.value) : x for x in operands)...)
        result isa Number || throw(TraceError(
            "a function that is broadcast over a traced array must return a number, not a " *
            "$(typeof(result))"))
        return Value(result)
    end
    inner, mapped, lanes = copy(operands), Int[], Value[]
    for (i, x) in enumerate(operands)
        x isa Varying || continue
        own = size_of(x.value)
        length(own) == length(size) || continue
        if own[end] == size[end]
            push!(mapped, i), push!(lanes, x.value)
        else
            inner[i] = Varying(reshaped(x.value, own[1:end-1]))
        end
    end
    region = @op frit_vmap_begin(graph()::Ptr{Cvoid}, size[end]::Int64, lanes::Ptr{Value},
                                 C_NULL::Ptr{Cint}, length(lanes)::Cint)::Ptr{Cvoid}
    inner[mapped] = map(Varying, lanes)
    result = Value[inside(() -> over_elements(f, inner, size[1:end-1]), region)]
    @op frit_vmap_end(region::Ptr{Cvoid}, result::Ptr{Value}, C_NULL::Ptr{Cint}, 1::Cint)::Cvoid
    return result[1]
end

holds_numbers(x) = all(item -> item isa Number, x)
holds_numbers(x::AbstractArray) = eltype(x) <: Number || invoke(holds_numbers, Tuple{Any}, x)

"`f.(arguments...)`, which is a number if none of them has a dimension."
function broadcast_call(f, arguments::Vector{Any})
    operands, size = Any[], Int[]
    for x in arguments
        if x isa Union{AbstractArray,Tuple}
            # Such as a vector of arrays, beside a traced number.
            holds_numbers(x) || return copy(Broadcast.instantiate(
                Broadcasted{DefaultArrayStyle{Broadcast.ndims(x)}}(f, (arguments...,))))
            value = Value(x isa Tuple ? collect(x) : x)
            size = broadcast_size(size, size_of(value))
            push!(operands, Varying(value))
        else
            push!(operands, x isa Ref ? x[] : x)
        end
    end
    any(x -> x isa Varying, operands) || return f(operands...)
    # Stretched at once, a bias has one sum for its gradient, and not one along each dimension.
    map!(operands, operands) do x
        x isa Varying && prod(size_of(x.value)) > 1 ? Varying(stretched(x.value, size)) : x
    end
    value = without_draws(() -> over_elements(f, operands, size), Any[f; operands])
    return isempty(size) ? as_number(value) : as_array(value)
end

"Parts that have nothing traced in them are left to Julia."
function evaluated(x)
    x isa Broadcasted || return x
    x isa Broadcasted{<:FritStyle} ||
        return without_draws(() -> Broadcast.materialize(x), Any[x.f, x.args...])
    arguments = Any[]
    for i in 1:nfields(x.args)
        push!(arguments, evaluated(getfield(x.args, i)))
    end
    return broadcast_call(x.f, arguments)
end

@eager Base.copy(expression::Broadcasted{<:FritStyle}) = evaluated(expression)
@eager Base.copy(expression::Broadcasted{FritStyle{0}}) = evaluated(expression)

@eager Base.similar(expression::Broadcasted{<:FritStyle}, T::Type, axes) =
    as_array(filled(zero(plain_type(T)), integers(map(length, axes))))

"`destination .= source`"
@eager function fill_from!(destination::FritArray, source)
    value, size = exactly(eltype(destination), evaluated(source)), size_of(destination)
    own = size_of(value)
    all(d -> own[d] == 1 || own[d] == get(size, d, 1), eachindex(own)) || throw(DimensionMismatch(
        "an array of size $(Tuple(own)) could not be broadcast into one of size $(Tuple(size))"))
    return store!(destination, stretched(reshaped(value, first(own, length(size))), size))
end

function fill_from!(destination, source)
    eltype(destination) <: Element && active_trace() !== nothing && throw(TraceError(STORE_ADVICE))
    result = copy(source)
    result isa FritArray || return destination .= result
    active_trace() === nothing && return destination .= Array(result)
    return destination .= reshape([result[i] for i in eachindex(result)], size(result))
end

Broadcast.materialize!(::FritStyle, destination, source::Broadcasted) =
    fill_from!(destination, source)
Base.copyto!(destination::FritArray, source::Broadcasted{Nothing}) =
    fill_from!(destination, Broadcast.broadcasted(source.f, source.args...))
Base.fill!(x::FritArray, filler) = fill_from!(x, filler)

# Base would branch on the left side. Here both sides are computed.
for (Lazy, op) in ((Broadcast.AndAnd, &), (Broadcast.OrOr, |)), Right in (Any, Broadcasted)
    @eval Broadcast.broadcasted(::$Lazy, a::Union{FritArray,Broadcasted{<:FritStyle}}, b::$Right) =
        Broadcast.broadcasted($op, a, b)
end

function Base.map(f, x::FritArray, others::AbstractArray...)
    all(other -> size(other) == size(x), others) ||
        throw(DimensionMismatch("map has arrays of sizes $(map(size, (x, others...)))"))
    return Broadcast.broadcast_preserving_zero_d(f, x, others...)
end

Base.map!(f, destination::FritArray, sources::AbstractArray...) =
    copyto!(destination, map(f, sources...))
