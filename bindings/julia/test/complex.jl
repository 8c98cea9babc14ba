@testset "numbers" begin
    @cases (z = randn(ComplexF32, 5), w = randn(ComplexF64, 5), x = randn(Float32, 5), s = 0.5 - 2im) begin
        z .* w .+ x .- s, z ./ w, x ./ z, z ./ x, 2im .* x, inv.(z), z .+ im, cis.(x), complex.(x, 1)
        map(f -> f.(z), (sqrt, exp, log, log1p, tan, asin, acosh, sign, abs, abs2, angle, conj, round))
        z .^ 2, z .^ -3, z .^ w, z .^ x, 2 .^ z, s^2, sqrt(s), ComplexF32(s), ComplexF64.(x, x)
        z .== x, z .== z, isequal.(z, w), isnan.(z), ifelse.(x .> 0, z, 1f0im), real(z), imag(w)
    end
end

@testset "arrays" begin
    @cases (A = randn(ComplexF64, 3, 4), v = randn(ComplexF64, 3), B = randn(4, 2)) begin
        A' * v, transpose(A) * v, v' * A, v' * v, v'', A * B, dot(v, 2im * v), [1.0im, 2, 3]' * v
        sum(A; dims = 2), prod(v), cumsum(v), mean(A), var(v), cov(A), cov(A; dims = 2), norm(A), norm(v, 1)
        (A[2, 3] = v[1]; A'[1, :] .= v; B[1] = v[1] * v[1]'; [A v])
    end
    z = randn(ComplexF64, 2, 2)
    @test Frit.compile(*)(z, z') ≈ z * z' && Frit.compile(*)(z, transpose(z)) ≈ z * transpose(z)
    @test_throws "InexactError" Frit.to_device(zeros(2, 2)) .= z
    @test_throws "ComplexF64" sort(Frit.to_device(vec(z)))
end

@testset "derivatives and loops" begin
    z = randn(ComplexF64, 3)
    @test agrees(Frit.gradient((z, s) -> sum(abs2, z) + imag(s), z, 1.0 + 2im), (2conj(z), 0.0 - im))
    @test agrees(Frit.jvp(sin, (1.0im,), z[1]).tangent, im * cos(z[1]))
    @test agrees(Frit.jacobian(z -> z .^ 2, z; holomorphic = true)[1], diagm(2z))
    @test_throws "holomorphic" Frit.jacobian(x -> cis.(x), real(z))
    @test Frit.for_loop((_, s) -> s * z[1], 1, 3, 1.0im) ≈ im * z[1]^3
    @test Array(Frit.ode_solve((u, _, _) -> im * u, z, [0.0, 1.0]))[:, 2] ≈ z * cis(1) rtol = 1e-4
end
