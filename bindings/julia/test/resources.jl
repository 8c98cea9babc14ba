@testset "threads" begin
    g, x = Frit.compile(sum), ones(1000)
    for threads in (1, 2)
        Frit.set_threads(threads)
        @test Frit.get_threads() == threads && g(x) == 1000 && Frit.stats(g).compiles == threads
    end
    Frit.set_threads(0)
    @test_throws Frit.FritError Frit.set_threads(-1)
    @test_throws Frit.FritError Frit.to_device(x, "tpu")
end

@testset "memory" begin
    megabyte = 1 << 20
    g, x = Frit.compile(x -> x .+ 0x1), Frit.to_device(zeros(UInt8, 4megabyte))
    most = maximum(_ -> (g(x); Frit.memory_stats().in_use), 1:200)
    @test most < 150megabyte

    Frit.release_memory()
    @test Frit.memory_stats().reserved < 10megabyte
    Frit.set_memory_limit(24megabyte)
    try
        @test all(_ -> g(x)[end] == 1, 1:8)
        failure = try Frit.to_device(zeros(UInt8, 30megabyte)) catch error; error end
        @test failure isa Frit.FritError && failure.status == :memory
        @test g(x)[1] == 1
    finally
        Frit.set_memory_limit(nothing)
    end
end

@testset "caches" begin
    g, folder = Frit.compile(x -> x .+ 1), mktempdir()
    Frit.set_cache_directory(folder)
    Frit.set_cache_limit(1 << 20)
    Frit.set_cache_programs(1)
    @test Frit.cache_stats()[(:directory, :entries, :limit)] == (directory = folder, entries = 0, limit = 1 << 20)
    @test [g(x) for x in ([1], [1.0], [1])] == [[2], [2], [2]] && Frit.stats(g).compiles == 3
    Frit.set_cache_recompile(:error)
    @test_throws "would compile again" g([1.0])
    @test_throws ArgumentError Frit.set_cache_recompile(:never)
    @test_throws "must be positive" Frit.set_cache_limit(0)
    for set in (Frit.set_cache_directory, Frit.set_cache_limit, Frit.set_cache_programs, Frit.set_cache_recompile)
        set(nothing)
    end
    @test g([1.0]) == [2]
end

@testset "explain and profile" begin
    f!(x, w) = (x .= tanh.(w * x); sum(x))
    line = "resources.jl:$(@__LINE__() - 1)"
    x, w = ones(Float32, 8, 30), ones(Float32, 8, 8)
    explanation = Frit.explain(f!, x, w)
    @test any(contains("dot"), explanation.kernels) && explanation.peak_bytes >= sizeof(x) + sizeof(w)
    @test occursin(line, repr(explanation)) && occursin("define", explanation.source)
    profile = Frit.profile(Frit.compile(f!), x, w; calls = 2)
    @test length(profile.kernels) == length(explanation.kernels) && profile.seconds > 0
    @test sum(kernel -> kernel.flops, profile.kernels) >= 2 * 8 * 8 * 30 && all(isone, x)
end

@testset "hunting NaNs" begin
    g = Frit.compile(x -> sqrt.(x))
    line = "resources.jl:$(@__LINE__() - 1)"
    @test isnan(g([-1.0])[1])
    Frit.set_debug_nans(true)
    @test_throws line g([-1.0])
    Frit.set_debug_nans(false)
end
