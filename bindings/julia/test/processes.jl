# What needs a Julia of its own.

const PACKAGE = pkgdir(Frit)

julia(arguments...; project = PACKAGE) =
    `$(joinpath(Sys.BINDIR, "julia")) --startup-file=no --project=$project $arguments`

"Whether the command succeeded, and all that it printed."
function outcome(command)
    output = IOBuffer()
    succeeded = success(pipeline(command; stdout = output, stderr = output))
    return succeeded, String(take!(output))
end

function output_of(command)
    succeeded, output = outcome(command)
    return succeeded ? output : error("$(join(command, ' ')) failed:\n$output")
end

@testset "the example $name" for (name, bound) in ("regression" => 1e-3, "neural_ode" => 1e-6)
    output = output_of(julia("-O0", joinpath(PACKAGE, "..", "..", "examples", "$name.jl")))
    @test parse(Float64, match(r"final loss (\S+)", output)[1]) < bound
end

@testset "a fresh environment outside the checkout" begin
    project, depot = mktempdir(), mktempdir()
    # With a registry of its own, however empty, Pkg downloads none.
    registry = mkpath(joinpath(depot, "registries", "Empty"))
    write(joinpath(registry, "Registry.toml"),
          "name = \"Empty\"\nuuid = \"00000000-0000-4000-8000-000000000001\"\n[packages]\n")
    settings = ("JULIA_DEPOT_PATH" => join([depot; DEPOT_PATH], ':'), "JULIA_PKG_OFFLINE" => "true")
    output_of(addenv(julia("-e", "using Pkg; Pkg.develop(path = ARGS[1])", PACKAGE; project), settings...))
    code = "using Frit, Statistics; print(@jit mean(abs2, [3, 4]))"
    @test endswith(output_of(setenv(julia("-e", code; project); dir = project)), "12.5")
end

@testset "finding the library" begin
    succeeded, output = outcome(addenv(julia("--compile=min", "-e", "using Frit; @jit sum([1])"),
                                       "FRIT_LIBRARY" => "/absent/libfrit.so"))
    @test !succeeded && occursin("/absent/libfrit.so", output) && occursin("cmake --build", output)

    prefix = mktempdir()
    symlink(realpath(Frit.library()), joinpath(prefix, "libfrit.so.0"))
    code = "using Frit; print(Frit.Runtime.open_library(first(Frit.Runtime.installed_copies())))"
    @test startswith(output_of(addenv(julia("--compile=min", "-e", code), "LD_LIBRARY_PATH" => prefix)), prefix)
end

script(name) = julia("--compile=min", "-O0", joinpath(@__DIR__, name))

@testset "Ctrl-C ends an endless loop" begin
    process = open(pipeline(script("on_interrupt.jl"); stderr))
    @test readline(process) == "spinning"
    sleep(1)
    kill(process, Base.SIGINT)
    timedwait(() -> process_exited(process), 120) === :ok || kill(process, Base.SIGKILL)
    @test success(process)
end

@testset "two ranks" begin
    # They talk through shared memory, and yield while they wait.
    settings = ("OMPI_ALLOW_RUN_AS_ROOT" => "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM" => "1",
                "OMPI_MCA_pml" => "ob1", "OMPI_MCA_btl" => "self,vader", "OMPI_MCA_plm" => "isolated",
                "OMPI_MCA_btl_vader_single_copy_mechanism" => "none", "OMPI_MCA_oob_tcp_if_include" => "lo",
                "OMPI_MCA_mpi_yield_when_idle" => "1")
    job = `timeout 300 mpirun --oversubscribe --bind-to none -n 2 $(script("on_ranks.jl"))`
    output = output_of(addenv(job, settings...))
    @test occursin("rank 0 passed", output) && occursin("rank 1 passed", output)
end

# The stand-in for the CUDA driver is built where the toolkit is installed.
if haskey(ENV, "FRIT_TEST_STANDIN")
    @testset "a CUDA device" begin
        output = output_of(addenv(script("on_cuda.jl"), "LD_LIBRARY_PATH" => ENV["FRIT_TEST_STANDIN"]))
        @test endswith(output, "passed\n") && !occursin("stand-in fault", output)
    end
end
