@testset "factors" begin
    @cases (A = randn(4, 3), W = randn(Float32, 9, 11), Z = randn(ComplexF64, 2, 2), v = randn(4)) begin
        (qr(A).R, qr(A).Q * v[1:3], qr(A) \ v)
        (svdvals(A), abs.(svd(A).U), svd(W).S, size(svd(A; full = true).U)[2] * v)
        let F = svd(Z); F.U * Diagonal(F.S) * F.Vt end
        let (values, vectors) = eigen(Symmetric(A[1:3, :])); (values, abs.(vectors)) end
        (eigvals(Symmetric(A[1:3, :], :L)), abs.(eigen(Hermitian(Z * Z')).vectors))
        (A \ v, A' \ A', W \ ones(Float32, 9), pinv(A), pinv(Z), rank(A * A'))
        (opnorm(A), opnorm(A, 1), opnorm(A, Inf), cond(A), cond(Z, 1), cross(A[1, :], v[1:3]))
    end
    A, v = randn(4, 3), randn(4)
    @test agrees(svdvals(Frit.to_device(A)), svdvals(A))
    @test gradient_is_right((A, v) -> sum(A \ v) + sum(sqrt, eigvals(Symmetric(A' * A))) + sum(qr(A).R), A, v)
    @test_throws DimensionMismatch Frit.to_device(A) \ v[1:3]
end
