"The library, its memory, and all that runs on every call. It knows nothing of tracing."
module Runtime

using Base: moduleroot
using Libdl: Libdl
using LinearAlgebra: Adjoint, Transpose
using Random: AbstractRNG

# Code made for each of the user's types could not be precompiled.
@nospecialize
Base.Experimental.@max_methods 1

include("library.jl")
include("capi.jl")
include("errors.jl")
include("types.jl")
include("resources.jl")
include("cache.jl")
include("lookup.jl")
include("buffers.jl")
include("layout.jl")
include("ties.jl")
include("watch.jl")
include("plan.jl")
include("interrupt.jl")
include("matching.jl")
include("call.jl")
include("dispatch.jl")
include("closures.jl")
include("activations.jl")

# Forgets what the workload of precompilation left.
function __init__()
    LIBRARY[] = ""
    CANCEL_TOKEN[] = C_NULL
    UNCHECKED_BYTES[] = 0
    empty!(LIVE_BYTES)
end

end
