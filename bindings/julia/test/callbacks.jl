drained(channel) = [take!(channel) for _ in 1:Base.n_avail(channel)]

@testset "callbacks come in order, in loops and branches" begin
    seen = Channel(Inf)
    note(xs...) = put!(seen, xs)
    g = Frit.compile() do x
        Frit.debug_callback(note, "first", x, (; row = x[:, 1]', total = sum(x)))
        return Frit.for_loop(1, 3, x) do i, y
            Frit.cond(i == 2, () -> Frit.debug_callback(note, y[1, 2]), () -> nothing)
            2y
        end
    end
    for x in ([1.0 2 3; 4 5 6], [0.0 9 0; 1 1 1])
        @test Array(g(x)) == 8x
        @test drained(seen) == [("first", x, (; row = x[:, 1]', total = sum(x))), (2x[1, 2],)]
    end
    @test Frit.stats(g).compiles == 1
end

@testset "debug_print is println" begin
    path = tempname()
    redirect_stdio(() -> @jit((x -> Frit.debug_print("x = ", x .+ 1))([1, 2])); stdout = path)
    @test read(path, String) == "x = [2, 3]\n"
end

@testset "a pure callback" begin
    f(x) = Frit.pure_callback(x -> (sortperm(x), maximum(x)), (zeros(Int, 3), 0f0), 2x)
    @test matches_julia(f, Float32[3, 1, 2])
    @test matches_julia(x -> (a -> Frit.pure_callback(gcd, 0, a, 12)).(x), [8, 9, 7])
    @test_throws DimensionMismatch @jit (x -> Frit.pure_callback(vcat, x, x, x))([1.0])
    @test_throws "no derivative" @jit Frit.gradient(x -> sum(Frit.pure_callback(copy, x, x)), [1.0])
end

@testset "an exception fails the call, which changes nothing" begin
    g = Frit.compile(x -> (Frit.debug_callback(sqrt, x[1]); x .+= 1; nothing))
    x = FritArray([-1.0, 2])
    @test_throws DomainError g(x)
    @test Array(x) == [-1, 2]
end

@testset "tasks may yield in a callback" begin
    g = Frit.compile((x, wait) -> x * x .+ Frit.pure_callback(t -> (sleep(t); t), wait, wait))
    x = ones(200, 200)
    g(x, 0.0)
    waits = [0.05, 0.2, 0.01]
    @test [Array(fetch(task))[1] for task in [@async g(x, t) for t in waits]] == 200 .+ waits
end
