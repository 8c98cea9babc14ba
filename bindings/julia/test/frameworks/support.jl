using Frit, NNlib, OneHotArrays, Optimisers, Random, Statistics, Test
import Flux, Lux, Zygote
using Lux: Training, cpu_device

const on_frit, on_host = frit_device(), cpu_device()

@nospecialize

"Whether the float arrays and numbers of two trees agree. A gradient of `nothing` is one of zeros."
function close_to(actual, expected; rtol = 1e-6)
    Numeric = Union{Number,AbstractArray{<:Number}}
    if expected isa Numeric && actual isa Numeric
        a, e = Frit.to_host(actual), expected
        size(a) == size(e) && isapprox(a, e; rtol, atol = rtol * 1e-2) && return true
        println(stderr, "expected ", e, "\nbut got  ", a)
        return false
    end
    if expected === nothing || actual === nothing
        return all(x -> iszero(Frit.to_host(x)), Frit.leaves((actual, expected)))
    end
    expected isa Union{AbstractRNG,Function} && nfields(expected) == 0 && return true
    expected isa AbstractRNG && return true
    parts(x) = x isa AbstractArray ? collect(x) : [getfield(x, i) for i in 1:nfields(x)]
    a, e = parts(actual), parts(expected)
    return length(a) == length(e) && all(i -> close_to(a[i], e[i]; rtol), eachindex(e))
end

"A number that weighs each element of a result differently."
score(y) = y isa Tuple ? sum(score, y) : !(eltype(y) <: Number) ? score(stack(y)) :
           sum(sin.(y) .* reshape(cos.(1:length(y)), size(y)))

graph_lines(f, arguments...) = count('\n', Frit.code(:graph, f, arguments...))

"Whether a function has Zygote's value and gradient, with a graph of at most so many lines."
function matches_zygote(f, arguments...; lines = 150)
    g(arguments...) = score(f(arguments...))
    expected = Zygote.withgradient(g, arguments...)
    actual = Frit.compile(Frit.withgradient)(g, on_frit(arguments)...)
    size = graph_lines(g, on_frit(arguments)...)
    size <= lines || println(stderr, "the graph has $size lines")
    return close_to(actual, expected) && close_to(f(on_frit(arguments)...), f(arguments...)) &&
           size <= lines
end

"Runs `f`, in which no compiled function may compile twice."
function compiling_once(f)
    Frit.set_cache_recompile(:error)
    try
        return f()
    finally
        Frit.set_cache_recompile(nothing)
    end
end

@specialize
