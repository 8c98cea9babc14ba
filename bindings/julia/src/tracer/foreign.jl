# Array types that mean more than their elements, which are all that a FritArray holds.

const Wrapper = Union{SubArray,Base.ReshapedArray,Base.ReinterpretArray,PermutedDimsArray,
                      LinearAlgebra.Adjoint,LinearAlgebra.Transpose}

unwrapped(x::AbstractArray) = x isa Wrapper ? unwrapped(parent(x)) : x

"The package that defines the type of an array, or of what it is a view of."
home_of(x::AbstractArray) = nameof(Base.moduleroot(parentmodule(typeof(unwrapped(x)))))

function refuse_offsets(x::AbstractArray)
    all(axis -> first(axis) == 1, axes(x)) || throw(ArgumentError(
        "Frit's arrays count from 1, but a $(nameof(typeof(x))) has axes $(axes(x)); pass the " *
        "array that it wraps"))
end

function refuse_foreign(x::AbstractArray)
    x isa FritArray && return
    refuse_offsets(x)
    home_of(x) in (:Core, :Base) || unwrapped(x) isa FritArray || throw(ArgumentError(
        "a $(nameof(typeof(unwrapped(x)))) would lose its structure and its own methods in Frit, " *
        "which has dense arrays only; if its elements are all that matter, pass `Array(x)`"))
end

"The structured and sparse matrices of Julia compute as dense ones do, so they may be read."
refuse_foreign_argument(x::AbstractArray) =
    x isa FritArray || home_of(x) in (:LinearAlgebra, :SparseArrays) || refuse_foreign(x)
