# What the tests share. Expected values are Julia's own, on plain arrays.

# The helpers are not worth compiling for each function that they are given.
@nospecialize

"The same containers, element types and sizes, and the same values up to rounding."
function agrees(actual, expected; rtol = 1e-4)
    if expected isa Union{Number,AbstractArray{<:Number}}
        (actual isa Number) == (expected isa Number) || return false
        size(actual) == size(expected) && eltype(actual) == eltype(expected) || return false
        a, e = (x isa Number ? Any[x] : collect(Any, vec(Array(x))) for x in (actual, expected))
        return all(i -> is_close(a[i], e[i], rtol), eachindex(e))
    end
    expected isa AbstractDict && return agrees([actual[key] for key in keys(expected)], collect(values(expected)); rtol)
    parts(x) = x isa AbstractArray ? collect(Any, x) : Any[getfield(x, i) for i in 1:nfields(x)]
    nameof(typeof(actual)) == nameof(typeof(expected)) || return false
    a, e = parts(actual), parts(expected)
    return length(a) == length(e) && all(i -> agrees(a[i], e[i]; rtol), eachindex(e))
end

function is_close(a, e, rtol)
    e isa Union{AbstractFloat,Complex} && isfinite(e) || return isequal(a, e)
    tolerance = real(e) isa Float64 ? rtol^2 : rtol
    return abs(a - e) <= tolerance * (abs(e) + 0.01)
end

"Whether compiled `f` returns what plain `f` does, and leaves its arguments as that does."
function matches_julia(f, arguments...; rtol = 1e-4)
    plain, device = deepcopy(arguments), Frit.to_device(arguments)
    expected = (f(plain...), plain)
    actual = (Frit.compile(f)(device...), device)
    agrees(actual, expected; rtol) && return true
    println(stderr, "expected ", expected, "\nbut got  ", actual)
    return false
end

"""
`@cases (x = ..., y = ...) begin ... end` compares each line, as a function of those arguments, with
Julia's own result.
"""
macro cases(arguments, block)
    names = Expr(:tuple, (argument.args[1] for argument in arguments.args)...)
    tests, line = Expr(:block, :(given = $arguments)), __source__
    for case in block.args
        case isa LineNumberNode && (line = case; continue)
        push!(tests.args, Expr(:macrocall, Symbol("@test"), line, :(matches_julia($names -> $case, given...))))
    end
    return esc(Expr(:let, Expr(:block), tests))
end

"The gradient of plain `f` by each array of Float64 in its arguments, by central differences."
function finite_differences(f, arguments...; step = 1e-6)
    return map(Frit.leaves(arguments)) do x
        slopes = zero(x)
        for i in eachindex(x)
            centre = x[i]
            x[i] = centre + step
            above = f(arguments...)
            x[i] = centre - step
            below = f(arguments...)
            x[i] = centre
            slopes[i] = (above - below) / 2step
        end
        slopes
    end
end

"Whether the compiled gradient of `f` is the finite difference of `reference`."
function gradient_is_right(f, arguments...; reference = f, rtol = 3e-3)
    actual = Frit.leaves(Frit.compile(Frit.gradient)(f, arguments...))
    return agrees(actual, finite_differences(reference, arguments...); rtol)
end

@specialize

struct Dense{W,B,F}
    weight::W
    bias::B
    activation::F
end

Dense((in, out)::Pair, activation = identity; T = Float32) =
    Dense(randn(T, out, in) ./ T(sqrt(in)), randn(T, out) ./ 10, activation)

(layer::Dense)(x) = layer.activation.(layer.weight * x .+ layer.bias)

struct Chain{L<:Tuple}
    layers::L
end

(chain::Chain)(x) = foldl((x, layer) -> layer(x), chain.layers; init = x)
