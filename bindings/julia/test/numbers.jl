@testset "functions of floats" begin
    x = Float32[-2.5, -1, -0.0, 0, 0.3, 1.5, 2.5, 7]
    for f in (exp, expm1, exp2, exp10, sin, cos, tan, atan, sinh, cosh, tanh, asinh, abs, abs2, -, inv, sign,
              floor, ceil, trunc, round, cbrt, iszero, isinteger, signbit, deg2rad, one, float)
        @test matches_julia(map, f, x)
    end
    for f in (sqrt, log, log1p, log2, log10, asin, acos, atanh)
        @test matches_julia(map, f, [0.1, 0.5, 0.99])
    end
    @cases (x = Float32[NaN, Inf, -Inf, 1, -0.0, 0],) begin
        (isnan.(x), isinf.(x), isfinite.(x), max.(x, 0.5f0), min.(x, 0.5f0), sign.(x), clamp.(x, -1, 0.5f0))
        (isless.(x, x'), isequal.(x, x'), x .< x', x .>= x', x .!= x')
        (false .* x, (x .> 2) .* x)
    end
end

@testset "operators follow Julia" begin
    operators(a, b) = (a .+ b, a .- b, a .* b, a ./ b, a .% b, mod.(a, b), a .÷ b, fld.(a, b), cld.(a, b),
                       max.(a, b), a .< b, a .== b)
    @test matches_julia(operators, Int32[-7, -1, 0, 6, 7], Int32[-3 2 7])
    @test matches_julia(operators, Float32[-7.5, -1, 0, 6, 7.25], [-3 2 7])
    @test matches_julia(operators, UInt8[0, 7, 200], Int8[3 100])
    @test matches_julia(operators, [true, false], [1.5 -2.0])
    @cases (x = Float32[0.5, 2, 3], n = Int32[-9, 0, 5], b = [true, false, true]) begin
        (x .* 0.1, x .* 2, x .+ π, x ./ (3 // 2), 2 .^ x, ℯ .^ x, x .^ 2, x .^ -3, x .^ 0.3f0, x .^ n, n .^ 3)
        (b .+ b, b .* b, .-b, .!b, b .& (x .> 1), b .| false, xor.(b, true), b ./ 2)
        (n .<< 2, n .>> 1, n .>>> 1, n .<< n, n .>> -1, .~n, n .& 3, n .% UInt8, isodd.(n), mod1.(n, 3))
        (atan.(x, n), hypot.(x, 2), copysign.(x, n), flipsign.(n, -x), muladd.(x, x, 1), log.(2, x))
        (Float64.(x), Float32.(n), Int.(b), round.(Int, x), floor.(Int32, x), float.(n), reinterpret.(Int32, x))
    end
    @cases (x = Float32[0.1, 16777216], n = [16777217, -1]) begin
        (x .== 0.1, x .== 0.1f0, x .< 16777217, x .== n, n .< typemax(UInt64))
    end
end

@testset "an inexact conversion fails the call" begin
    for (T, x) in ((Int, [1.5]), (Int, [NaN]), (Int, [2.0^63]), (Int32, Float32[2^31]), (UInt8, [-1]), (Bool, [2]))
        @test_throws "InexactError" @jit broadcast(T, x)
    end
end

@testset "integer division fails where Julia's does" begin
    for f in (div, rem, mod, fld, cld, mod1, (a, b) -> div(a, b, RoundUp))
        @test_throws DivideError @jit broadcast(f, Int32[7, 7], Int32[1, 0])
        @test_throws DivideError @jit (x -> f.(x, 0x0))(UInt8[7])
    end
    for f in (div, fld, cld)
        @test_throws DivideError @jit broadcast(f, Int8[-128], Int8[-1])
        @test matches_julia(broadcast, f, Int8[-128], [-1])
    end
    @cases (a = Int8[-128, 7], b = Int8[-1, -2], z = [0, 2]) begin
        (rem.(a, b), mod.(a, b), div.(a, 2, RoundUp), divrem(a[2], b[2]), 1.0 .÷ z, rem.(1.0, z))
        ((a, z) -> Frit.cond(z == 0, () -> -1, () -> a ÷ z)).(a, z)
    end
    @test_throws "negative integer power" @jit broadcast(^, [2], [-1])
    @test_throws "InexactError" @jit broadcast(max, [-1], UInt[1])
    @test_throws "InexactError" @jit vcat([-1], UInt[1])
    @test_throws "InexactError" @jit broadcast(ifelse, [true], [-1], UInt[1])
end

@testset "no bits are lost on the way" begin
    @cases (n = [2^53 + 1, typemax(Int), typemin(Int), 3], x = [2.0^53, 2.0^63, -2.0^63, NaN], z = [0.0, -0.0]) begin
        (n .== x', n .< x', x .< n', n .<= x', x .<= n', n .== 2.0^53, x .< 2^53 + 1)
        (signbit.(max.(z, z')), signbit.(min.(z, z')), signbit.(max.(0, z)), signbit.(min.(z, 0)))
    end
    @test matches_julia((x, n) -> x .^ n, [-1f0], 2^24 + 1)
    @test matches_julia(x -> (x .^ -1, x .^ -3, x .^ 0, x .^ 2, x .^ 6), [2, -3])
    bases = Float32.(range(1, 2, 100))
    @test all(abs.(Array(@jit (x -> x .^ -100)(bases)) ./ Float64.(bases) .^ -100 .- 1) .<= eps(Float32))
    @test (@jit *(5.97e24, 1.99e30)) == 5.97e24 * 1.99e30
    @test (@jit (t -> t .- mean(t))([1700000001, 1700000031, 1700000061])) == [-30, 0, 30]
end

@testset "subnormals are kept unless they are flushed" begin
    a, b = [2f0^-100], [2f0^-40]
    times(a, b) = a .* b
    flushing = @compile flush_subnormals = true times(a, b)
    @test Frit.compile(times)(a, b)[1] == 2f0^-140 == Frit.compile(flushing; flush_subnormals = false)(a, b)[1]
    @test flushing(a, b)[1] == 0 == deepcopy(flushing)(a, b)[1]
end

@testset "broadcasting" begin
    huber(d, δ) = ifelse(abs(d) < δ, d^2 / 2, δ * (abs(d) - δ / 2))
    typed(x::Real) = oftype(x, 0.5) * x + one(x)
    @cases (x = randn(Float32, 3, 4), v = randn(Float32, 3), w = randn(Float32, 1, 1, 2), s = 0.5f0) begin
        huber.(x .- v, s)
        typed.(x) .+ w
        @. 2x * tanh(x + v) - s
        x .+ (1:3) .* Float32[1 2 3 4] .+ (1, 2, 3)
        (s .* Float32[1, 2], s .+ 1, fill(s, 2) .+ v[1:2], (1, 2) .* s)
        (a -> sum(v .* a) + v[2]).(x)
        ((a, pair) -> a * pair.scale).(x, Ref((scale = 3,)))
        (map(+, x, x), map(abs, v), (a -> 1).(x), x + x, 2x, -v, x / s)
        zeros(Float32, 0, 4) .+ x[1:1, :]
        [v, 2v] .* s
        (@.(x > 0 && v < 0), (x .> 0) .|| [true, false, true])
    end
    @test_throws DimensionMismatch @jit broadcast(+, ones(2), ones(3))
    @test_throws "must return a number" @jit broadcast(sincos, ones(2))
end

@testset "a branch on a traced value says what to write" begin
    branchy(x) = x > 0 ? x : 0
    line = @__LINE__() - 1
    @test_throws r"numbers.jl:" * string(line) * r".*ifelse.*Frit.cond" @jit broadcast(branchy, ones(2))
    @test_throws "Frit.while_loop" @jit (x -> (while x[1] < 2 end; x))(ones(2))
    @test_throws "similar(x)" @jit (x -> zeros(2)[1] = x[1])(ones(2))
    @test_throws "similar(x)" @jit (x -> zeros(2) .= x)(ones(2))
    @test_throws "FritArray(a)[i]" @jit (i -> [1, 2][i[1]])([1])
    @test_throws r"in Julia's `schur`: Frit has no traced form.*outside the compiled" @jit schur(ones(2, 2))
    for f in (sqrt, x -> kron(x, x), x -> sinpi.(x))
        @test_throws "Frit has no traced form" @jit f(ones(2, 2))
    end
    @test_throws "Frit.onecold" @jit argmax(ones(2, 2); dims = 1)
    @test_throws "no contents" @jit Array(ones(2))
end

@testset "special functions" begin
    x = [0.1, 0.4, 0.8]
    traced(f) = Array(@jit (x -> f.(x))(x))
    @test traced(x -> Frit.gammaln(x + 1) - Frit.gammaln(x)) ≈ log.(x)
    @test traced(x -> Frit.digamma(x + 1) - Frit.polygamma(0, x)) ≈ 1 ./ x
    @test traced(x -> Frit.betaln(x, 1)) ≈ -log.(x)
    @test traced(x -> Frit.erfc(Frit.erfinv(x))) ≈ 1 .- x
    @test traced(x -> Frit.log_ndtr(Frit.ndtri(x))) ≈ log.(x)
    @test traced(x -> Frit.gammaincc(1, x)) ≈ exp.(-x)
    @test traced(x -> Frit.betainc(3, 1, x)) ≈ x .^ 3
    @test traced(x -> Frit.xlogy(1, x) - Frit.xlog1py(1, -x)) ≈ traced(Frit.logit)
    @test Frit.gammaln(5) ≈ log(24) && Frit.i0e(0f0) == 1
    @test eltype(Frit.ndtr.(FritArray(Float32.(x)))) == Float32
end

@testset "floats of 16 bits" begin
    x = Float16[-2.5, -0.0, 0, 0.1, 6e-8, 1000, 7]
    rounded(x) = (x .* x .+ Float16(0.1), x ./ 3, Float32.(x), Float16.(Float64.(x) ./ 7), sort(x), x .< 0.1)
    @test isequal(map(Array, @jit rounded(x)), rounded(x))
    @test matches_julia(x -> (x * x', tanh.(x), x .+ 1f0, maximum(x), norm(x)), x[1:4]; rtol = 1e-2)
    @test (@jit sum(ones(Float16, 8192))) === Float16(8192)

    w = Frit.to_device(Float16[1, 1])
    Frit.update!(Frit.setup(Frit.Adam(0.25), w), w, Float16[1e-4, 0])
    @test Array(w) == Float16[0.75, 1] && eltype(w) === Float16

    # Base has the type, but none of its methods.
    B, path = Frit.Runtime.BFloat16, tempname()
    Frit.save(path, (; w = collect(reinterpret(B, [0x3f80, 0xc020]))))
    w = Frit.load(path)["w"]
    @test eltype(w) === B && Array(Float32.(w .* w)) == [1, 6.25]
    @test Frit.load(path, (; w = zeros(Float32, 2))).w == [1, -2.5]
end
