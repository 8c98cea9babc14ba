"Julia's array functions as ops of a graph, and graphs as programs."
module Tracer

using LinearAlgebra: LinearAlgebra
using Random: AbstractRNG, Random
using ..Runtime
import ..Runtime: FritArray, Layout, Output, Program, Trace, TracedNumber, Value, add_program!,
    free, run!, struct_holding, upload

# This runs once for each signature. Compiling it would cost far more than it saved, and so would
# inferring it whenever Julia compiles the user's code.
@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

include("advice.jl")
include("foreign.jl")
include("trace.jl")
include("device.jl")
include("tree.jl")
include("record.jl")
include("compile.jl")

include("numbers.jl")
include("complex.jl")
include("special.jl")
include("broadcast.jl")
include("shapes.jl")
include("indexing.jl")
include("unrolling.jl")
include("reductions.jl")
include("linalg.jl")
include("spectral.jl")
include("solving.jl")
include("fft.jl")
include("statistics.jl")

include("mimic.jl")
include("autodiff.jl")
include("custom_derivatives.jl")
include("control.jl")
include("callbacks.jl")
include("host_calls.jl")
include("ode.jl")
include("fitting.jl")
include("random.jl")
include("generators.jl")
include("sorting.jl")
include("nn.jl")
include("convolution.jl")
include("rules.jl")
include("optimisers.jl")
include("schedules.jl")

include("planar.jl")
include("recurrence.jl")
include("frameworks.jl")

include("diagnostics.jl")
include("files.jl")

end
