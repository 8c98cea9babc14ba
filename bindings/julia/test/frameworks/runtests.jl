# Lux and Flux on Frit, against the same under Zygote on plain arrays. It runs the named files of
# this folder, or else all: julia --project=bindings/julia/test/frameworks runtests.jl [nnlib ...]

const SKIPPED = 77

if Base.find_package("Lux") === nothing
    import Pkg
    try
        Pkg.instantiate()
    catch error
        println("Skipped, since Lux and Flux could not be installed: ", sprint(showerror, error))
        exit(SKIPPED)
    end
end

include("support.jl")

const TOPICS = ["nnlib", "optimisers", "lux_layers", "lux_training", "flux_layers", "flux_training",
                "programs"]

@testset "Frit with Lux and Flux" verbose = true begin
    @testset "$topic" for topic in (isempty(ARGS) ? TOPICS : ARGS)
        Random.seed!(1)
        include("$topic.jl")
    end
end
