@testset "derivatives at an equilibrium, and by the time of a switch" begin
    relaxed(a) = Frit.ode_solve((u, a, t) -> a .- 5 .* u, [1f0], [0, 10], a)[1, end]
    @test Array(Frit.gradient(relaxed, Frit.to_device([5f0]))[1]) ≈ [0.2] rtol = 1e-4
    for options in ((;), (method = :rk4, substeps = 2))
        field(u, when, t) = ifelse.(t .< when, 2.0, 0.5)
        switched(when) = Frit.ode_solve(field, [0.0], [0.0, 3.0], when; options...)[1, end]
        @test Array(Frit.gradient(switched, Frit.to_device([1.0]))[1]) ≈ [1.5]
    end
end

@testset "time keeps its precision" begin
    u = Frit.ode_solve((u, _, t) -> -u, [1f0], 1.7e9 .+ [0, 1, 2])
    @test eltype(u) == Float32
    @test vec(Array(u)) ≈ exp.(-(0:2)) rtol = 1e-4
end

@testset "stops and max_step" begin
    # The pulse is on the state's own clock, where no switch can be seen.
    pulse(u, _, t) = (clock = 1.0, total = ifelse(abs(u.clock - 4) < 0.05, 1.0, 0.0))
    total(; options...) = Array(Frit.ode_solve(pulse, (clock = 0.0, total = 0.0), [0.0, 10]; options...).total)[end]
    @test total(stops = [4.0]) ≈ 0.1 rtol = 1e-3
    @test total(max_step = 0.05) ≈ 0.1 rtol = 1e-3
    @test_throws MethodError total(method = :rk4, max_step = 1)
end

@testset "SciML's forms" begin
    function rotate!(du, u, p, t)
        du[1], du[2] = p * u[2], -p * u[1]
        return nothing
    end
    exact(times) = stack([sin(2t), cos(2t)] for t in times)
    solved(span; options...) = Array(Frit.ode_solve(rotate!, [0.0, 1], span, 2.0; reltol = 1e-10, abstol = 1e-10, options...))
    @test solved((0, 1)) ≈ exact([0, 1])
    @test solved((0.0, 1.0); saveat = 0.1) ≈ exact(0:0.1:1)
    @test solved((0.0, -1.0); saveat = 0.4) ≈ exact([0, -0.4, -0.8, -1])
    @test solved((0.0, 1.0); saveat = [0.5, 0.75]) ≈ exact([0.5, 0.75])
    @test solved((0.0, 1.0); saveat = 0:0.5:1) ≈ exact(0:0.5:1)
    @test_throws "outside the span" solved((0.0, 1.0); saveat = [2.0])
    @test_throws "goes with a span" solved([0.0, 1.0]; saveat = 0.5)
    final(p) = Frit.ode_solve(rotate!, [0.0, 1], (0.0, 1.0), p; reltol = 1e-10, abstol = 1e-10)[1, end]
    @test Frit.gradient(final, 2.0)[1] ≈ cos(2)
end

@testset "stiff problems and mass matrices" begin
    M, A = [2.0 1; 0 1], [-1e4 0; 1 -3]
    solved(A) = Frit.ode_solve((u, A, t) -> A * u, [1.0, 1], (0.0, 1.0), A; method = :rosenbrock,
                               mass_matrix = M, rtol = 1e-9, atol = 1e-12)[:, end]
    @test Array(solved(A)) ≈ exp(M \ A) * [1, 1] rtol = 1e-6
    exact(h) = (exp(M \ (A + [0 0; 0 h])) * [1, 1])[2]
    @test Array(Frit.gradient(A -> solved(A)[2], A)[1])[2, 2] ≈ (exact(1e-4) - exact(-1e-4)) / 2e-4 rtol = 1e-5
    @test_throws "rosenbrock" Frit.ode_solve((u, _, t) -> A * u, [1.0, 1], (0.0, 100.0))
    @test_throws "needs the method rosenbrock" Frit.ode_solve((u, _, t) -> u, [1.0, 1], (0, 1); mass_matrix = M)
end

@testset "events, and failure as a value" begin
    fall(u, g, t) = [u[2], -g]
    height(u, g, t) = u[1]
    drop(g; options...) = Frit.ode_integrate(fall, [2.0, 0], (0.0, 3.0), g; options...)
    landed = drop(1.0; events = Frit.OdeEvent(height), saveat = [1.0])
    @test landed.success && landed.status == 1 && landed.t_final ≈ 2
    @test Frit.gradient(g -> drop(g; events = Frit.OdeEvent(height)).t_final, 1.0)[1] ≈ -1
    bounce!(u, g, t) = (u[2] *= -0.5; nothing)
    for affect in (bounce!, (u, g, t) -> [u[1], -u[2] / 2])
        @test Array(drop(1.0; events = [Frit.OdeEvent(height, affect; direction = -1)]).states)[1, end] ≈ 0.5
    end
    @test drop(100.0; events = Frit.OdeEvent(height, bounce!)).status == 5
    @test_throws "no affect" drop(1.0; events = Frit.OdeEvent(height, (u, g, t) -> error("no affect")))
    @test_throws "OdeEvent" drop(1.0; events = height)
    pole = Frit.ode_integrate((u, _, t) -> u .^ 2, [1.0], [0, 0.5, 2])
    @test !pole.success
    @test Array(pole.states) ≈ [1 2 NaN] rtol = 1e-4 nans = true
end

@testset "noise" begin
    key, G = Frit.random_key(0), [1.0 0 2; 0 3 0]
    path(g, u0; options...) = Array(Frit.sde_solve((u, _, t) -> zero(u), g, u0, [0.0, 1], key; options...))[:, end]
    w = path((u, _, t) -> 1.0, zeros(3))
    @test path((u, _, t) -> G, zeros(2); substeps = 4) ≈ G * w
    @test path((u, _, t) -> 0.3u, ones(3); method = :heun, substeps = 256) ≈ exp.(0.3w) rtol = 1e-3
    @test var(path((u, _, t) -> 2.0, zeros(20000))) ≈ 4 rtol = 0.05
end

@testset "minima and roots" begin
    found = Frit.minimize((x, p) -> (p - x[1])^2 + 100 * (x[2] - x[1]^2)^2, [-1.2, 1], 2.0)
    @test found.success
    @test Array(found.x) ≈ [2, 4] rtol = 1e-6
    both = Frit.root(x -> (x.a + x.b - 3, x.a^2 - 4), (a = 1.0, b = 0.0))
    @test both.success && both.x.a ≈ 2 && both.x.b ≈ 1
    @test Frit.gradient(a -> Frit.root(x -> x^3 - a, 1.0).x, 8.0)[1] ≈ 1 / 12
    @test !Frit.root(x -> x^2 + 1, 0.7).success
    @test_throws "not a scalar" Frit.minimize(identity, ones(2))
end
