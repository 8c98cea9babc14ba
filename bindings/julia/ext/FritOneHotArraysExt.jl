# A batch of one-hot vectors stays a list of labels, and is spelt out only where it is used.
module FritOneHotArraysExt

using Frit: Frit, FIELDS, FritArray, Tracer
using OneHotArrays: OneHotArrays, OneHotArray, OneHotLike, OneHotVector

@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

const Labels = OneHotArray{<:Any,<:Any,<:Any,<:FritArray}
const LabelsLike = OneHotLike{<:Any,<:Any,<:Any,<:FritArray}

Tracer.kind_of(::OneHotArray{<:Any,<:Any,<:Any,<:AbstractArray}, ::Type) = FIELDS
Tracer.refuse_foreign(::OneHotVector) = nothing

dense(x::Labels) = Frit.onehot(x.indices, x.nlabels, Bool)
dense(x::Base.ReshapedArray) = reshape(dense(parent(x)), size(x))

Frit.Value(x::LabelsLike) = Frit.Value(dense(x))
Base.BroadcastStyle(T::Type{<:LabelsLike}) = Tracer.FritStyle{ndims(T)}()
Base.mapreduce(f, op, x::LabelsLike; options...) = mapreduce(f, op, dense(x); options...)
Base.Array(x::Labels) = Array(dense(x))
Base.collect(x::Labels) = collect(dense(x))
Base.copyto!(y::FritArray{T,N}, x::OneHotArray{<:Any,<:Any,N,<:AbstractArray}) where {T,N} =
    copyto!(y, x isa Labels ? dense(x) : Array(x))

for Matrices in (OneHotLike{<:Any,1,2}, OneHotLike{<:Any,<:Any,2}, OneHotVector)
    @eval function Base.:*(a::FritArray{<:Any,2}, b::$Matrices)
        OneHotArrays._isonehot(b) && size(a, 2) == size(b, 1) || return Tracer.times(a, b)
        return a[:, OneHotArrays._indices(b)]
    end
end

# A label that is out of range fails the call that uses it.
OneHotArrays.onehotbatch(x::FritArray{<:Integer}, labels::AbstractUnitRange{<:Integer}) =
    OneHotArray(UInt32.(x .- (first(labels) - 1)), length(labels))

for X in (FritArray, FritArray{<:Any,1}, Labels)
    @eval function OneHotArrays.onecold(y::$X, labels = 1:size(y, 1))
        length(labels) == size(y, 1) || throw(DimensionMismatch(
            "onecold has $(length(labels)) labels for $(size(y, 1)) classes"))
        best = y isa Labels ? Int.(y.indices) : Frit.onecold(y)
        labels isa AbstractRange{<:Integer} && return first(labels) .+ (best .- 1) .* step(labels)
        return Frit.active_trace() === nothing ? labels[Frit.to_host(best)] : FritArray(labels)[best]
    end
end

end
