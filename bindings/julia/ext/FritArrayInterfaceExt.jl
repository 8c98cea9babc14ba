# Libraries ask this before they write a loop over elements.
module FritArrayInterfaceExt

using ArrayInterface: ArrayInterface
using Frit: FritArray

ArrayInterface.fast_scalar_indexing(::Type{<:FritArray}) = false

end
