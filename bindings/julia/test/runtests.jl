# Runs the named files of this folder, or else all of them: julia runtests.jl [numbers ...]

using Frit, LinearAlgebra, Random, Serialization, Statistics, Test
using SparseArrays # whose methods for joining arrays must not tie with Frit's

include("support.jl")

const TOPICS = ["numbers", "complex", "arrays", "solving", "spectral", "calls", "state", "autodiff", "control", "callbacks", "ode",
                "fft", "nn", "training", "frameworks", "resources", "files", "names", "manual"]

@testset "Frit" verbose = true begin
    @testset "$topic" for topic in (isempty(ARGS) ? TOPICS : ARGS)
        Random.seed!(1)
        include("$topic.jl")
    end
end
