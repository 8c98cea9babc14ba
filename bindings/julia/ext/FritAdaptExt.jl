module FritAdaptExt

using Adapt: Adapt
using Frit: FritArray

Adapt.adapt_storage(::Type{FritArray}, x::AbstractArray{<:Number}) =
    x isa FritArray ? x : FritArray(x)

end
