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
