# Products and norms. `A * B` is the library's `B @ A` on the same memory.

export batched_mul, batched_transpose

using LinearAlgebra: Adjoint, Diagonal, Transpose, UniformScaling

const PlainRow = Union{Adjoint{<:Any,<:AbstractVector},Transpose{<:Any,<:AbstractVector}}

identity_mask(n::Int) = Matrix{Bool}(LinearAlgebra.I, n, n)

Value(x::Diagonal{<:Any,<:FritVector}) =
    Value(ifelse.(identity_mask(size(x, 1)), x.diag, zero(eltype(x))))

function matmul(a, b)
    T = arithmetic_type(common_type(a, b))
    return @op frit_matmul(as_type(T, b)::Value, as_type(T, a)::Value)
end

@eager function product(a::AbstractVecOrMat, b::AbstractVecOrMat)
    size(a, 2) == size(b, 1) && (ndims(a) == 2 || ndims(b) == 2) || throw(DimensionMismatch(
        "arrays of sizes $(size(a)) and $(size(b)) cannot be multiplied"))
    if is_row(a)
        return (ndims(b) == 1 ? as_number : as_array)(matmul(vec(a), b))
    end
    return as_array(matmul(ndims(a) == 1 ? reshape(a, :, 1) : a, b))
end

"A transposed vector times a matrix is a transposed vector."
function times(a, b)
    result = product(a, b)
    return is_row(a) && ndims(b) == 2 ? transpose(result) : result
end

for Frit in (FritVector, FritMatrix)
    @eval Base.:*(a::FritVector, b::$Frit) = times(a, b)
    @eval Base.:*(a::FritMatrix, b::$Frit) = times(a, b)
    # LinearAlgebra has methods for each of these beside any array.
    for Plain in (AbstractVector, AbstractMatrix, PlainRow, Adjoint{<:Any,<:AbstractVector},
                  Adjoint{<:Number,<:AbstractVector}, Transpose{<:Any,<:AbstractVector},
                  Adjoint{<:Any,<:AbstractMatrix}, Transpose{<:Any,<:AbstractMatrix}, Diagonal,
                  LinearAlgebra.AbstractTriangular)
        @eval Base.:*(a::$Frit, b::$Plain) = times(a, b)
        @eval Base.:*(a::$Plain, b::$Frit) = times(a, b)
    end
end
Base.:*(a::Transpose{T,<:AbstractVector}, b::FritVector{T}) where {T<:Real} = times(a, b)

@eager function matrix_power(a::FritMatrix, power::Integer)
    LinearAlgebra.checksquare(a)
    value = as_type(arithmetic_type(element_type(a)), a)
    return as_array(@op frit_matrix_power(value::Value, power::Int64))
end
Base.:^(a::FritMatrix, power::Integer) = matrix_power(a, power)
Base.:^(a::FritMatrix{T}, power::Integer) where {T<:Integer} = matrix_power(a, power)

# Sums and multiples of transposed vectors are transposed vectors.
function rowwise(f, operands...)
    all(x -> x isa Number || is_row(x), operands) || return f.(operands...)
    return transpose(f.(map(transpose, operands)...))
end
Base.:*(a::Number, b::FritMatrix) = rowwise(*, a, b)
Base.:*(a::FritMatrix, b::Number) = rowwise(*, a, b)
Base.:/(a::FritMatrix, b::Number) = rowwise(/, a, b)
Base.:-(a::FritMatrix) = rowwise(-, a)
for f in (:+, :-)
    @eval Base.$f(a::FritMatrix, b::FritMatrix) = (promote_shape(a, b); rowwise($f, a, b))
end

function scaled_identity(x::FritMatrix, scaling::UniformScaling)
    return ifelse.(identity_mask(LinearAlgebra.checksquare(x)), scaling.λ, zero(scaling.λ))
end
Base.:+(x::FritMatrix, scaling::UniformScaling) = x .+ scaled_identity(x, scaling)
Base.:-(scaling::UniformScaling, x::FritMatrix) = scaled_identity(x, scaling) .- x

LinearAlgebra.mul!(c::FritVector, a::AbstractVecOrMat, b::AbstractVector, α::Number, β::Number) =
    multiply_into!(c, a, b, α, β)
LinearAlgebra.mul!(c::FritMatrix, a::AbstractVecOrMat, b::AbstractVecOrMat, α::Number, β::Number) =
    multiply_into!(c, a, b, α, β)

function multiply_into!(c, a, b, α, β)
    result = product(a, b)
    size(result) == size(c) ||
        throw(DimensionMismatch("a product of size $(size(result)) cannot go in size $(size(c))"))
    α === true || (result = α .* result)
    return β isa TracedScalar || !iszero(β) ? c .= result .+ β .* c : c .= result
end

for (A, B) in ((FritArray, AbstractArray), (AbstractArray, FritArray), (FritArray, FritArray))
    @eval function LinearAlgebra.dot(a::$A, b::$B)
        length(a) == length(b) ||
            throw(DimensionMismatch("dot has arrays of lengths $(length(a)) and $(length(b))"))
        return sum(conj(vec(a)) .* vec(b))
    end
end

@eager function LinearAlgebra.norm(x::FritArray, p::Real = 2)
    isempty(x) && return zero(real(float_type(x)))
    return as_number(@op frit_vector_norm(as_floats(x)::Value, dims_of(x, :)::Axes, false::Bool,
                                          p::Cdouble))
end

LinearAlgebra.normalize(x::FritArray, p::Real = 2) = x ./ LinearAlgebra.norm(x, p)
LinearAlgebra.tr(x::FritMatrix) = (LinearAlgebra.checksquare(x); sum(LinearAlgebra.diag(x)))

for f in (:tril, :triu)
    @eval @eager function LinearAlgebra.$f(x::FritMatrix, k::Integer = 0)
        # The library sees the transpose.
        return as_array(@op $(f === :tril ? :frit_triu : :frit_tril)(x::Value, (-k)::Int64))
    end
    @eval LinearAlgebra.$(Symbol(f, :!))(x::FritMatrix, k::Integer = 0) = x .= LinearAlgebra.$f(x, k)
end

"""
    Frit.batched_mul(A, B)

`A[:, :, k] * B[:, :, k]` for each `k`. Dimensions after the second are broadcast.
"""
@eager function batched_mul(a::AbstractArray, b::AbstractArray)
    ndims(a) >= 2 && ndims(b) >= 2 && size(a, 2) == size(b, 1) || throw(DimensionMismatch(
        "arrays of sizes $(size(a)) and $(size(b)) cannot be multiplied"))
    return as_array(matmul(a, b))
end

"Exchanges the first two dimensions."
batched_transpose(x::AbstractArray) = permutedims(x, [2; 1; 3:ndims(x)])
