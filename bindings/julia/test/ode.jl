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
