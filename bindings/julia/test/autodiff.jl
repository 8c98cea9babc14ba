@testset "gradients are finite differences" begin
    A, v = randn(3, 4), randn(4)
    @test gradient_is_right((A, v) -> sum(abs2, tanh.(A * v)) + mean(A .* v' ./ (1 .+ v' .^ 2)), A, v)
    @test gradient_is_right((A, v) -> sum(maximum(A; dims = 1) * v) + norm(v) * std(A) + prod(v), A, v)
    @test gradient_is_right((A, v) -> sum(sin, [A[[1, 1, 3], end:-1:1]; v'] .* A[2, 3]) + v[1]^3, A, v)
    @test gradient_is_right(v -> sum(ifelse.(v .> 0, exp.(v), v .% 0.3) .* (v .< 1) .* cumsum(v)), v)
    @test gradient_is_right(v -> (w = 2v; w[2] = v[1]^2; w[3:4] .*= v[1:2]; sum(abs2, w)), v)
    model = Chain((Dense(4 => 3, tanh; T = Float64), Dense(3 => 1; T = Float64)))
    @test gradient_is_right((model, x) -> mean(abs2, model(x)), model, randn(4, 5))
end

@testset "a gradient has Zygote's structure" begin
    layer, x = Dense([1.0 2], [3.0], identity), [4.0, 5]
    result = Frit.withgradient((layer, rest) -> (sum(layer(rest[1])) * rest[2], :extra), layer, (x, 2.0, [1], "a"))
    @test result.val == (34, :extra)
    @test result.grad == ((weight = [8 10], bias = [2], activation = nothing), ([2, 4], 17, nothing, nothing))
    @test Frit.gradient(list -> sum(list[2]), [[1.0], [2.0]]) == ([[0], [1]],)
    @test Frit.gradient((a, b) -> sum(a .* Frit.stop_gradient(a) .+ b), x, x) == ([4, 5], [1, 1])
    @test Frit.gradient(row -> row * x, x') == (x',)
    @test_throws "real number" Frit.gradient(identity, x)
end

struct Affine
    a::Float32
    b::Float64
    n::Int
end
(m::Affine)(x; power = 1) = (m.a .* x .+ m.b) .^ power ./ m.n

mutable struct Linked{T<:AbstractFloat,W<:AbstractArray{T}}
    gain::T
    w::W
    inner::Vector{Affine}
end

struct Gate{W}
    w::W
    threshold::Float32
end

@testset "floats in fields of concrete types have gradients" begin
    m, x = Affine(2, 3, 4), [1.0, 2]
    slopes = (a = 0.75f0, b = 0.5, n = nothing)
    total(m::Affine) = sum(m(x))
    total(_) = 0.0
    triple(a::Float32) = 3a
    triple(_) = 0.0
    for f in (m -> (triple(m.a) + 2m.b) / 4, m -> sum(m(x)), total,
              m -> sum(map(total, [m, 1])), m -> sum(y -> m(y), x))
        @test Frit.gradient(f, m)[1] === slopes
    end
    @test Frit.compile(Frit.gradient)(m -> sum(m(x; power = 2)), m)[1].a == 2 * (5 + 14) / 4
    @test Frit.gradient(c -> sum(c(x)), Chain((m, m)))[1].layers ==
          ((a = 0.375f0, b = 0.25, n = nothing), (a = 0.75f0, b = 0.5, n = nothing))
    function linked(l::Linked{T}) where {T}
        y = zero(T)
        for layer in l.inner
            y += sum(layer(l.w))
        end
        return l.gain * y
    end
    @test Frit.gradient(linked, Linked(2.0, x, [m]))[1] ==
          (gain = 3, w = [1, 1], inner = [(a = 1.5, b = 1, n = nothing)])
    @test Frit.jvp(total, ((a = 1, b = 1, n = nothing),), m).tangent == 1.25

    # A setting that is branched on leaves the other gradients, and the effects, as they would be.
    calls = Frit.to_device([0])
    (grad,) = Frit.gradient(g -> (calls .+= 1; g.threshold > 0 ? sum(abs2, g.w) : 0.0), Gate(x, 1f0))
    @test grad.w == [2, 4] && calls == [1]
    @test_throws r"no gradient by this field.*branch" 0.1 * grad.threshold
    @test Frit.gradient(x -> max(norm(x), 1e-6), zeros(2)) == ([0, 0],)
end

@testset "derivatives nest" begin
    slope(f) = x -> Frit.gradient(f, x)[1]
    @test slope(slope(sin))(0.5) ≈ -sin(0.5)
    @test slope(x -> x * slope(y -> x + y)(x))(3.0) == 1
    @test Array(@jit broadcast(slope(tanh), [0.1, 2])) ≈ sech.([0.1, 2]) .^ 2
    A, v, w = randn(2, 3), randn(3), randn(2)
    @test Array(Frit.vjp(v -> A * v, w, v).grad[1]) ≈ A' * w
    @test Array(Frit.jvp((A, v) -> A * v, (nothing, 2v), A, v).tangent) ≈ 2A * v
end

@testset "what the function changes stays changed" begin
    seen, x = [0.0], [1.0, 2]
    grad = Frit.gradient((seen, x) -> (seen .= sum(x); sum(abs2, x)), seen, x)
    @test seen == [3] && grad[2] == [2, 4]
end

@testset "Jacobians and rules of one's own" begin
    A, v = randn(3, 4), randn(4)
    for mode in (:forward, :reverse)
        @test agrees(Frit.jacobian(*, A, v; mode), (kron(v', Matrix(1.0I, 3, 3)), A))
    end
    @test Frit.jacobian((x, n) -> n * x^2, 3.0, 2) == ([12;;], nothing)
    @test agrees(Frit.hessian(v -> sum(abs2, A * v), v), 2A' * A)
    rounded(x) = Frit.custom_jvp(((x,), (t,)) -> (round.(x), t .* x), x)
    @test rounded(v) == round.(v)
    @test agrees(Frit.gradient(sum ∘ rounded, v)[1], v)
    @test agrees(Frit.jvp(rounded, (2v,), v).tangent, 2v .* v)
end

@testset "custom_vjp" begin
    clipped(x, limit) = Frit.custom_vjp((x, limit) -> (x .^ 2, dy -> (clamp.(2x .* dy, -limit, limit), nothing)), x, limit)
    value, (by_x, by_limit) = Frit.withgradient((x, limit) -> 3sum(clipped(x, limit)), [0.1, -5.0], 1.0)
    @test value ≈ 3 * 25.01 && Array(by_x) ≈ [0.6, -1] && by_limit == 0
    # The pullback may use the result, and trees go in and out.
    pair(p) = Frit.custom_vjp(p -> (y = exp.(p.a); ((; y, n = sum(p.a)), d -> ((a = d.y .* y .+ d.n,),))), p)
    @test gradient_is_right(p -> (r = pair(p); sum(sin, r.y) * r.n), (a = randn(3),);
                            reference = p -> sum(sin, exp.(p.a)) * sum(p.a))
    @test_throws "(result, pullback)" Frit.custom_vjp(identity, [1.0])
    @test_throws DimensionMismatch Frit.custom_vjp(x -> (x, dy -> (vcat(dy, dy),)), [1.0])
end

@testset "a differentiated function changes an array that is at two places" begin
    function accumulate!(p)
        p.a .+= p.w
        p.b .*= 2
        return sum(p.c .* p.w')
    end
    shared, w = [1.0, 2.0], [10.0, 20.0]
    value, (grad,) = Frit.withgradient(accumulate!, (a = shared, b = shared, c = shared', w))
    @test shared == [22, 44] && value == 22 * 10 + 44 * 20 && Array(grad.w) == [42, 84]
    @test Array(grad.a) .+ Array(grad.b) .+ vec(Array(grad.c)) == 2w
end
