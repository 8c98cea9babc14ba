# Whole programs, each in a Julia of its own.

root = pkgdir(Frit, "..", "..")
julia(arguments...) = `$(Base.julia_cmd()) --project=$(Base.active_project()) $arguments`

@testset "the example $name" for (name, bound) in ("lux_training" => 0.02, "flux_regression" => 1e-3, "lux_neural_ode" => 1e-6)
    output = read(addenv(julia(joinpath(root, "examples", "$name.jl")), "FRIT_RECOMPILE" => "warn"), String)
    @test parse(Float64, match(r"final error ([^\s,]+)", output)[1]) < bound
    name == "lux_training" && @test occursin("with 2 compiles", output)
end

@testset "the code of the manual runs" begin
    for found in eachmatch(r"^```julia\n(.*?)^```$"ms, read(joinpath(root, "docs", "lux-and-flux.md"), String))
        @test success(pipeline(julia("-e", found[1]); stderr))
    end
end

# The stand-in for the CUDA driver is built where the toolkit is installed.
if haskey(ENV, "FRIT_TEST_STANDIN")
    @testset "a CUDA device" begin
        command = addenv(julia(joinpath(@__DIR__, "on_cuda.jl")), "LD_LIBRARY_PATH" => ENV["FRIT_TEST_STANDIN"])
        @test success(pipeline(command; stdout, stderr))
    end
end
