"""
    Frit

Traces plain Julia array code, and compiles it into one native program for each shape.

    g = @compile f(x, y)
    Array(g(x, y))

A column-major array of size `(m, n)` is the C library's row-major array of shape `[n, m]`. So
dimensions are reversed at the boundary, and data never is.
"""
module Frit

export @compile, @jit, AutoFrit, FritArray, frit_device

include("runtime/Runtime.jl")
include("tracer/Tracer.jl")
using .Runtime, .Tracer

include("distributed.jl")
VERSION >= v"1.11" && include("public.jl") # where `public` became a keyword
include("precompile.jl")

end
