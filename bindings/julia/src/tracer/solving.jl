# Linear systems, determinants and the exponential. The library sees each matrix's transpose, which
# has the same determinant, and the transpose of its inverse and of its exponential.

using LinearAlgebra: Cholesky, LowerTriangular, UnitLowerTriangular, UnitUpperTriangular,
    UpperTriangular

const TRIANGLES = (LowerTriangular, UpperTriangular, UnitLowerTriangular, UnitUpperTriangular)
const FritTriangular = Union{(Triangle{<:Any,<:FritMatrix} for Triangle in TRIANGLES)...}
const FritSymmetric = Union{Symmetric{<:Any,<:FritMatrix},Hermitian{<:Any,<:FritMatrix}}
const FritCholesky = Cholesky{<:Any,<:FritMatrix}

is_lower(x) = x isa Union{LowerTriangular,UnitLowerTriangular}
has_unit_diagonal(x) = x isa Union{UnitLowerTriangular,UnitUpperTriangular}

function dense(x::FritTriangular)
    part = is_lower(x) ? LinearAlgebra.tril(parent(x)) : LinearAlgebra.triu(parent(x))
    return has_unit_diagonal(x) ? ifelse.(identity_mask(size(x, 1)), one(eltype(x)), part) : part
end

function dense(x::FritSymmetric)
    a, n = parent(x), size(x, 1)
    is_given = x.uplo == 'U' ? (1:n) .<= (1:n)' : (1:n) .>= (1:n)'
    x isa Symmetric && return ifelse.(is_given, a, transpose(a))
    return ifelse.(identity_mask(n), real.(a), ifelse.(is_given, a, a'))
end

Value(x::Union{FritTriangular,FritSymmetric}) = Value(dense(x))
Base.:*(a::FritTriangular, b::FritTriangular) = dense(a) * dense(b)

function square_value(x::AbstractMatrix)
    LinearAlgebra.checksquare(x)
    return as_floats(x)
end

"Calls `solve` with the values of a square matrix and of a right side, as the library reads them."
function solution(solve, a::AbstractMatrix, b::AbstractVecOrMat)
    LinearAlgebra.checksquare(a) == size(b, 1) || throw(DimensionMismatch(
        "a matrix of size $(size(a)) cannot divide an array of size $(size(b))"))
    T = float(common_type(a, b))
    ndims(b) == 1 && return as_array(solve(flipped(as_type(T, a)), as_type(T, b)))
    return as_matrix(solve(flipped(as_type(T, a)), flipped(as_type(T, b))))
end

@eager function left_divide(a::AbstractMatrix, b::AbstractVecOrMat)
    size(a, 1) == size(b, 1) != size(a, 2) && return least_squares(a, b)
    return solution((a, b) -> @op(frit_solve(a::Value, b::Value)), a, b)
end

@eager function substitute(a::LinearAlgebra.AbstractTriangular, b::AbstractVecOrMat)
    return solution(parent(a), b) do t, b
        @op frit_solve_triangular(t::Value, b::Value, 0::Cint, is_lower(a)::Bool, has_unit_diagonal(a)::Bool)
    end
end

for B in (AbstractVector, AbstractMatrix, FritVector, FritMatrix)
    @eval Base.:\(a::FritMatrix, b::$B) = left_divide(a, b)
    @eval Base.:\(a::FritSymmetric, b::$B) = left_divide(dense(a), b)
    @eval Base.:\(F::FritCholesky, b::$B) = cholesky_solve(F.factors, F.uplo == 'L', b)
    for Triangle in TRIANGLES
        @eval Base.:\(a::$Triangle{<:Any,<:FritMatrix}, b::$B) = substitute(a, b)
        B <: FritArray && @eval Base.:\(a::$Triangle, b::$B) = substitute(a, b)
    end
    B <: FritArray && @eval Base.:\(a::Matrix, b::$B) = left_divide(a, b)
    B <: FritArray && @eval Base.:\(F::Cholesky, b::$B) = cholesky_solve(F.factors, F.uplo == 'L', b)
end
for Divisor in (FritMatrix, FritCholesky, (Triangle{<:Any,<:FritMatrix} for Triangle in TRIANGLES)...)
    @eval Base.:/(b::FritMatrix, a::$Divisor) = (a' \ b')'
end

@eager Base.inv(x::FritMatrix) = as_array(@op frit_inv(square_value(x)::Value))
@eager Base.exp(x::FritMatrix) = as_array(@op frit_expm(square_value(x)::Value))
@eager LinearAlgebra.det(x::FritMatrix) = as_number(@op frit_det(square_value(x)::Value))

@eager function LinearAlgebra.logabsdet(x::FritMatrix)
    return reverse(map(as_number, (@op frit_slogdet(square_value(x)::Value)::Members{2}).values))
end

"NaN if the determinant is real and negative."
@eager function LinearAlgebra.logdet(x::FritMatrix)
    magnitude, sign = LinearAlgebra.logabsdet(x)
    return magnitude + log(sign)
end

for f in (:(Base.inv), :(Base.exp), :(LinearAlgebra.det), :(LinearAlgebra.logdet)),
    Wrapper in (Symmetric, Hermitian)

    @eval $f(x::$Wrapper{<:Real,<:FritMatrix}) = $f(dense(x))
end

# Cholesky

@eager cholesky_factor(x::FritMatrix, is_lower::Bool) =
    as_array(@op frit_cholesky(square_value(x)::Value, is_lower::Bool))

@eager function cholesky_solve(factor::AbstractMatrix, is_lower::Bool, b::AbstractVecOrMat)
    return solution((c, b) -> @op(frit_cho_solve(c::Value, is_lower::Bool, b::Value)), factor, b)
end

# A matrix that is not positive definite has a factor of NaN, whatever `check` says.
function LinearAlgebra.cholesky(x::Union{FritMatrix,FritSymmetric},
                                ::LinearAlgebra.NoPivot = LinearAlgebra.NoPivot(); check::Bool = true)
    a, uplo = x isa FritMatrix ? (x, 'U') : (parent(x), x.uplo)
    return Cholesky(cholesky_factor(a, uplo == 'L'), uplo, 0)
end

LinearAlgebra.issuccess(F::FritCholesky) = !any(isnan, F.factors)
LinearAlgebra.logdet(F::FritCholesky) = 2 * sum(log ∘ real, LinearAlgebra.diag(F.factors))
LinearAlgebra.det(F::FritCholesky) = prod(abs2, LinearAlgebra.diag(F.factors))
Base.inv(F::FritCholesky) = F \ identity_mask(size(F, 1))

# LU

"What `lu` gives: `L * U` is `A[p, :]`."
struct PivotedLU{M<:AbstractMatrix,V<:AbstractVector}
    L::M
    U::M
    p::V
end

@eager function lu_factors(x::FritMatrix)
    both, _, sources = (@op frit_lu_factor(flipped(square_value(x))::Value)::Members{3}).values
    factors = as_matrix(both)
    return dense(UnitLowerTriangular(factors)), dense(UpperTriangular(factors)), as_array(sources) .+ 1
end
LinearAlgebra.lu(x::FritMatrix; check::Bool = true) = PivotedLU(lu_factors(x)...)

Base.iterate(F::PivotedLU, state::Int = 1) = iterate((F.L, F.U, F.p), state)
function Base.:\(F::PivotedLU, b::AbstractVecOrMat)
    rows = b isa FritArray ? b : FritArray(b)
    return UpperTriangular(F.U) \ (UnitLowerTriangular(F.L) \ (ndims(b) == 1 ? rows[F.p] : rows[F.p, :]))
end
Base.inv(F::PivotedLU) = F \ identity_mask(length(F.p))
LinearAlgebra.issuccess(F::PivotedLU) = all(!iszero, LinearAlgebra.diag(F.U))

"The sign of the permutation is that of the pairs that it puts out of order."
function LinearAlgebra.logabsdet(F::PivotedLU)
    pivots, places = LinearAlgebra.diag(F.U), eachindex(F.p)
    inversions = count((F.p .> F.p') .& (places .< places'))
    return sum(log ∘ abs, pivots), prod(sign, pivots) * (1 - 2 * (inversions % 2))
end
LinearAlgebra.det(F::PivotedLU) = LinearAlgebra.logabsdet(F)[2] * prod(abs, LinearAlgebra.diag(F.U))
LinearAlgebra.logdet(F::PivotedLU) = ((magnitude, sign) = LinearAlgebra.logabsdet(F); magnitude + log(sign))
