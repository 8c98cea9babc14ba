@testset "linear systems" begin
    n = 10
    X = randn(n, n)
    @cases (A = X + n * I, S = X * X' + I, b = randn(n), B = randn(n, 2)) begin
        (A \ b, A \ B, B' / A, Matrix(2.0I, n, n) \ b, inv(A), A^-2, exp(A ./ n), det(A), logdet(S), logabsdet(-A))
        (UpperTriangular(A) \ b, LowerTriangular(A)' \ B, UnitLowerTriangular(A) \ b, Symmetric(A, :L) \ b)
        (F = cholesky(Symmetric(S, :L)); (F.L * b, F.L * F.U, F \ B, F.U \ b, B' / F, inv(F), det(F), logdet(F)))
        (F = lu(A[end:-1:1, :]); (F.L, F.U, F.p, F \ b, F \ B, inv(F), det(F), logabsdet(F), issuccess(F)))
    end
    Z = randn(ComplexF64, n, n)
    system(A, b) = (A \ b, cholesky(Hermitian(A * A' + I)) \ b, LowerTriangular(A + n * I)' \ b, b' / A)
    @test all(map((a, e) -> Array(a) ≈ e, @jit(system(Z, Z[:, 1:2] .+ 1)), system(Z, Z[:, 1:2] .+ 1)))
end

@testset "gradients, failures and draws" begin
    likelihood(X, y) = (F = cholesky(X * X' + I); dot(y, F \ y) + logdet(F) + sum((X + 9I) \ y))
    @test gradient_is_right(likelihood, randn(3, 3), randn(3))
    singular = Frit.to_device([1.0 2; 2 4])
    @test all(isnan, Array(singular \ [1, 2])) && !issuccess(cholesky(singular)) && det(singular) == 0
    @test_throws DimensionMismatch singular \ [1, 2, 3]
    draws = Array(Frit.random_multivariate_normal(Frit.random_key(0), [1.0, 2], [2.0 1; 1 3], 20000))
    @test isapprox(cov(draws; dims = 2), [2 1; 1 3]; rtol = 0.05)
end
