# QR, eigenvalues, singular values and least squares. The library sees each matrix's transpose.

using LinearAlgebra: Hermitian, Symmetric

flipped(x::Value) = @op frit_matrix_transpose(x::Value)
matrix_value(x::AbstractMatrix) = flipped(as_floats(x))
as_matrix(x::Value) = as_array(flipped(x))

# As frit_qr_factors and frit_eigenpairs, frit_svd_factors, and frit_least_squares.
struct Members{N}
    values::NTuple{N,Value}
end

"What `qr` gives. `Q` is a plain matrix, with no more columns than `R` has rows."
struct ThinQR{M<:AbstractMatrix}
    Q::M
    R::M
end

Base.iterate(F::ThinQR, state::Int = 1) = iterate((F.Q, F.R), state)
Base.:\(F::ThinQR, b::AbstractVecOrMat) = F.R \ (F.Q' * b)

@eager function qr_factors(x::FritMatrix)
    return map(as_matrix, (@op frit_qr(matrix_value(x)::Value, 0::Cint)::Members{2}).values)
end
LinearAlgebra.qr(x::FritMatrix) = ThinQR(qr_factors(x)...)

@eager function svd_factors(x::FritMatrix, full::Bool)
    U, S, Vt = (@op frit_svd(matrix_value(x)::Value, full::Bool)::Members{3}).values
    return as_matrix(U), as_array(S), as_matrix(Vt)
end
LinearAlgebra.svd(x::FritMatrix; full::Bool = false) = LinearAlgebra.SVD(svd_factors(x, full)...)

@eager LinearAlgebra.svdvals(x::FritMatrix) = as_array(@op frit_svdvals(as_floats(x)::Value))

lower_triangle(x::FritMatrix, uplo::Char) = matrix_value(uplo == 'L' ? x : x')

@eager function eigenpairs(x::FritMatrix, uplo::Char)
    values, vectors = (@op frit_eigh(lower_triangle(x, uplo)::Value)::Members{2}).values
    return as_array(values), as_matrix(vectors)
end
@eager eigenvalues(x::FritMatrix, uplo::Char) =
    as_array(@op frit_eigvalsh(lower_triangle(x, uplo)::Value))

for Wrapper in (Symmetric{<:Real,<:FritMatrix}, Hermitian{<:Real,<:FritMatrix},
                Hermitian{Complex{T},<:FritMatrix} where {T<:Real})
    @eval LinearAlgebra.eigen(x::$Wrapper) = LinearAlgebra.Eigen(eigenpairs(parent(x), x.uplo)...)
    @eval LinearAlgebra.eigvals(x::$Wrapper) = eigenvalues(parent(x), x.uplo)
end

"Julia's default tolerance."
least_ratio(x::AbstractMatrix) = minimum(size(x)) * eps(real(float_type(x)))

@eager LinearAlgebra.pinv(x::FritMatrix; rtol::Real = least_ratio(x)) =
    as_array(@op frit_pinv(as_floats(x)::Value, as_weak(rtol)::Value))

@eager function LinearAlgebra.rank(x::FritMatrix; atol::Real = 0, rtol::Real = atol > 0 ? 0 : least_ratio(x))
    return as_number(@op frit_matrix_rank(as_floats(x)::Value, as_weak(rtol)::Value, as_weak(atol)::Value))
end

"The frit_norm of an operator norm of the transpose."
function transposed_norm(p::Real)
    p in (1, 2, Inf) || throw(ArgumentError("the norm's order must be 1, 2 or Inf, not $p"))
    return p == 2 ? 5 : p == 1 ? 3 : 1
end

@eager LinearAlgebra.opnorm(x::FritMatrix, p::Real = 2) =
    as_number(@op frit_matrix_norm(as_floats(x)::Value, transposed_norm(p)::Cint))
@eager LinearAlgebra.cond(x::FritMatrix, p::Real = 2) =
    as_number(@op frit_cond_number(as_floats(x)::Value, transposed_norm(p)::Cint))

"`a \\ b` for a matrix that is not square."
@eager function least_squares(a::AbstractMatrix, b::AbstractVecOrMat)
    size(a, 1) == size(b, 1) || throw(DimensionMismatch(
        "a matrix of size $(size(a)) cannot divide an array of size $(size(b))"))
    T = float(common_type(a, b))
    sides = ndims(b) == 1 ? as_type(T, b) : flipped(as_type(T, b))
    fit = @op frit_lstsq(flipped(as_type(T, a))::Value, sides::Value, NO_VALUE::Value)::Members{4}
    return (ndims(b) == 1 ? as_array : as_matrix)(fit.values[1])
end

for (A, B) in ((FritVector, AbstractVector), (AbstractVector, FritVector), (FritVector, FritVector))
    @eval LinearAlgebra.cross(a::$A, b::$B) = cross_product(a, b)
end
@eager function cross_product(a::AbstractVector, b::AbstractVector)
    T = arithmetic_type(common_type(a, b))
    return as_array(@op frit_cross(as_type(T, a)::Value, as_type(T, b)::Value, 0::Cint))
end
