@testset "scan" begin
    function plain_rnn(W, h, xs)
        states = [h = tanh.(W * h .+ x) for x in eachcol(xs)]
        return h, stack(states)
    end
    rnn(W, h, xs) = Frit.scan((h, x) -> (h = tanh.(W * h .+ x); (h, h)), h, xs)
    W, h, xs = randn(3, 3), randn(3), randn(3, 6)
    @test agrees(Frit.compile(rnn)(W, h, xs), plain_rnn(W, h, xs))
    loss(f) = (arguments...) -> sum(abs2, f(arguments...)[2])
    @test gradient_is_right(loss(rnn), W, h, xs; reference = loss(plain_rnn))
    @test Frit.scan((total, x) -> (total + x, total), 0, 1:4; reverse = true) == (10, [9, 7, 4, 0])
    @test Frit.scan(((a, b), _) -> ((b, a + b), (; a)), (0, 1); length = 5) == ((5, 8), (a = [0, 1, 1, 2, 3],))

    captured = Frit.to_device([2.0])
    @test Frit.scan((x, _) -> (x .* captured, nothing), [1.0]; length = 3)[1] == [8]
    @test_throws "lengths 2 and 3" Frit.scan((s, x) -> (s, x), 0, (ones(2), ones(3)))
    @test_throws "Int64 of size (), the other Float64" Frit.scan((s, x) -> (s + x, nothing), 0, ones(2))
    @test_throws "from outside it" @jit (y -> Frit.scan((s, _) -> (y .+= 1; (s, nothing)), 0; length = 2))([1])
end

@testset "loops and branches" begin
    collatz(n) = Frit.while_loop(s -> s.n != 1, s -> (n = ifelse(iseven(s.n), s.n ÷ 2, 3s.n + 1), steps = s.steps + 1),
                                 (; n, steps = 0)).steps
    @test collatz(27) == 111
    @test (@jit broadcast(collatz, [1, 6, 27])) == [0, 8, 111]
    grow(x; max_steps = 9) = Frit.while_loop(<(10), y -> y * x, x; max_steps)
    @test Frit.gradient(grow, 2.0) == (4 * 2.0^3,)
    @test_throws Frit.FritError grow(1.01)

    triangle = Frit.compile(n -> Frit.for_loop(+, 1, n, 0))
    @test triangle.([0, 4, 100]) == [0, 10, 5050] && Frit.stats(triangle).compiles == 1
    guarded = Frit.compile((x, i) -> Frit.cond(i <= length(x), () -> x[i], () -> -1.0))
    @test guarded([5.0], 1) == 5 && guarded([5.0], 2) == -1
    @test_throws "two branches" @jit (x -> Frit.cond(x > 0, () -> x, () -> (x, x)))(1.0)

    x = randn(3, 4)
    @test agrees(Frit.vmap(v -> v * v', x), stack(v * v' for v in eachcol(x)))
    @test gradient_is_right(x -> sum(Frit.checkpoint(x -> sin.(x' * x), x)), x)
end

@testset "differential equations" begin
    A, u0, ts = [-0.1 1; -1 -0.2], [1.0, 0], range(0, 2, 5)
    exact(A, u0) = stack(exp(A * t) * u0 for t in ts)
    solved(A, u0) = Frit.ode_solve((u, A, t) -> A * u, u0, ts, A; rtol = 1e-10, atol = 1e-12)
    @test Array(solved(A, u0)) ≈ exact(A, u0)
    loss(f) = (A, u0) -> sum(abs2, f(A, u0))
    @test gradient_is_right(loss(solved), A, u0; reference = loss(exact))
    circle = Frit.ode_solve((u, _, t) -> [u[2], -u[1]], u0, ts; method = :rk4, substeps = 50)
    @test Array(circle) ≈ [cos.(ts)'; -sin.(ts)']
    @test Array(Frit.ode_solve((u, _, t) -> (x = 2t,), (x = 0f0,), ts).x) ≈ ts .^ 2
    @test_throws "Frit.cond" Frit.ode_solve((u, _, t) -> t > 1 ? u : -u, u0, ts)
    @test_throws DimensionMismatch Frit.ode_solve((u, _, t) -> u[1:1], u0, ts)
    @test_throws Frit.FritError Frit.ode_solve((u, _, t) -> u, u0, [0, 50.0]; max_steps = 2)
end
