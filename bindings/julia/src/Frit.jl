"""
    Frit

Traces plain Julia array code, and compiles it into one native program for each shape.

    g = @compile f(x, y)
    Array(g(x, y))

A column-major array of size `(m, n)` is the C library's row-major array of shape `[n, m]`. So
dimensions are reversed at the boundary, and data never is.
"""
module Frit

using LinearAlgebra: LinearAlgebra

export @compile, @jit, FritArray

include("runtime/Runtime.jl")
using .Runtime
import .Runtime: Layout, Output, Program, Trace, Value, TracedNumber, FritArray, add_program!, free, run!, type_to_hold, upload

# The rest traces, which happens once for each signature. Compiling it would cost far more than it
# saved, and so would inferring it whenever Julia compiles the user's code.
@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

include("advice.jl")
include("trace.jl")
include("device.jl")
include("tree.jl")
include("record.jl")
include("compile.jl")

include("numbers.jl")
include("broadcast.jl")
include("shapes.jl")
include("indexing.jl")
include("reductions.jl")
include("linalg.jl")

include("autodiff.jl")
include("control.jl")
include("ode.jl")
include("random.jl")
include("nn.jl")
include("convolution.jl")
include("optimisers.jl")

include("diagnostics.jl")
include("files.jl")
include("distributed.jl")

include("precompile.jl")

end
