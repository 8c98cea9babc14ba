# A transpose holds its parent, as an `Adjoint` does, so that `W` and `W'` are one parameter.
module FritFunctorsExt

using Frit: FritArray, is_transpose
using Functors: Functors

function Functors.functor(::Type{<:FritArray}, x::FritArray)
    is_transpose(x) || return (), Returns(x)
    return (parent = transpose(x),), transpose ∘ only
end

end
