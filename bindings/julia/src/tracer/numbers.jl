# Arithmetic on traced numbers. Types follow Julia: operands are converted before the library sees
# them, so its own rules of promotion never apply.

export erf

function elementwise(name::Symbol, operands::Vector{Value})
    number = @c frit_elementwise_find(name::Cstring)::Cint
    return @op frit_elementwise_apply(number::Cint, operands::Values)
end

"The library's elementwise function on numbers, each converted to `T`."
function scalar_op(name::Symbol, T::Type, operands...)
    return as_number(elementwise(name, Value[as_type(T, x) for x in operands]))
end

common_type(a, b) = promote_type(element_type(a), element_type(b))
float_type(x) = float(element_type(x))
as_floats(x) = as_type(float_type(x), x)
arithmetic_type(T::Type) = T === Bool ? Int : T
is_float(x) = element_type(x) <: AbstractFloat
is_inexact(x) = element_type(x) <: Inexact

# Conversion

Base.promote_rule(::Type{TracedNumber{T}}, ::Type{S}) where {T,S<:Real} =
    TracedNumber{promote_type(T, plain_type(S))}
Base.promote_rule(::Type{Bool}, ::Type{TracedNumber{T}}) where {T} = TracedNumber{T}
Base.promote_rule(S::Type{<:AbstractIrrational}, ::Type{TracedNumber{T}}) where {T} =
    TracedNumber{promote_type(T, S)}

"As `T(x)`, which fails rather than drop an imaginary part, or round to an integer."
function exactly(T::Type, x::Union{TracedScalar,AbstractArray})
    value, S = Value(x), element_type(x)
    if S <: Complex && T <: Real
        require(iszero.(imag(x)), :overflow, "InexactError: a $S is not exactly a $T")
        return exactly(T, real(x))
    end
    result = as_type(T, value)
    T <: Integer && !(S <: Integer && typemin(T) <= typemin(S) && typemax(S) <= typemax(T)) ||
        return result
    fits = elementwise(:equal, [S <: Integer ? result : as_type(S, result), value])
    if S <: AbstractFloat # the conversion saturates, and the greatest integer may round up
        below = elementwise(:less, [value, constant(S(Float64(typemax(T)) + 1))])
        fits = elementwise(:logical_and, [fits, below])
    end
    require(fits, :overflow, "InexactError: a $S is not exactly a $T")
    return result
end
exactly(T::Type, x::Number) = constant(T(x))

TracedNumber{T}(x::Real) where {T} = as_number(exactly(T, x))
TracedNumber{T}(x::Rational) where {T} = as_number(exactly(T, x))
TracedNumber{T}(x::TracedNumber{T}) where {T} = x
for T in ELEMENT_TYPES, Scalar in (TracedNumber, TracedComplex)
    @eval (::Type{$T})(x::$Scalar) = as_number(exactly($T, x))
end
# Layers convert their settings to the type of their arrays. Storing the result is still an error.
Base.convert(::Type{T}, x::TracedNumber) where {T<:Union{Float16,Float32,Float64}} = T(x)
Base.float(x::TracedNumber) = as_number(as_type(float_type(x), x))
Base.float(::Type{TracedNumber{T}}) where {T} = TracedNumber{float(T)}
Base.rem(x::TracedNumber{<:Integer}, T::Type{<:Integer}) = as_number(as_type(T, x))
Base.unsafe_trunc(T::Type{<:Integer}, x::TracedNumber) = as_number(as_type(T, x))
Base.reinterpret(T::Type{<:Element}, x::TracedNumber) =
    as_number(@op frit_bitcast(x::Value, T::DType))

for f in (:zero, :one, :oneunit, :typemin, :typemax, :floatmin, :floatmax)
    @eval Base.$f(::Type{TracedNumber{T}}) where {T} = TracedNumber{T}($f(T))
    @eval Base.$f(x::TracedNumber) = $f(typeof(x))
end
Base.eps(::Type{TracedNumber{T}}) where {T} = eps(T)

function unknown_number(what::String)
    throw(TraceError("$what needs the value of a traced number, which is not known until the " *
                     "program runs"))
end
Base.hash(::TracedNumber, ::UInt) = unknown_number("hashing")
Base.to_index(::TracedNumber) = throw(TraceError(
    "a plain array cannot be indexed by a traced number; pass it as an argument, or write " *
    "`FritArray(a)[i]`"))

# Functions of one number

const FLOAT_FUNCTIONS = (:sqrt, :exp, :expm1, :log, :log1p, :log2, :log10, :sin, :cos, :tan, :asin,
                         :acos, :atan, :sinh, :cosh, :tanh, :asinh, :acosh, :atanh)

for f in FLOAT_FUNCTIONS
    @eval Base.$f(x::TracedNumber) = scalar_op($(QuoteNode(f)), float_type(x), x)
end
for f in (:abs, :floor, :ceil, :trunc, :isnan, :isinf, :isfinite, :signbit)
    @eval Base.$f(x::TracedNumber) = scalar_op($(QuoteNode(f)), element_type(x), x)
end

Base.:-(x::TracedNumber) = scalar_op(:negative, arithmetic_type(element_type(x)), x)
Base.:~(x::TracedNumber{<:Integer}) = scalar_op(:bitwise_invert, element_type(x), x)
Base.:!(x::TracedNumber{Bool}) = ~x
Base.inv(x::TracedNumber) = scalar_op(:reciprocal, float_type(x), x)
Base.sign(x::TracedNumber) = ifelse(iszero(x), x, scalar_op(:sign, element_type(x), x))
Base.sign(x::TracedNumber{Bool}) = x
Base.exp2(x::TracedNumber) = 2^float(x)
Base.exp10(x::TracedNumber) = 10^float(x)
Base.cbrt(x::TracedNumber) = copysign(abs(float(x))^(1 // 3), x)
Base.deg2rad(x::TracedNumber) = x * (float_type(x)(π) / 180)
Base.rad2deg(x::TracedNumber) = x * (180 / float_type(x)(π))
Base.sincos(x::TracedNumber) = sin(x), cos(x)
Base.iszero(x::TracedNumber) = x == 0
Base.isone(x::TracedNumber) = x == 1
Base.isinteger(x::TracedNumber) = isfinite(x) & (trunc(x) == x)
Base.isodd(x::TracedNumber) = mod(x, 2) == 1
Base.iseven(x::TracedNumber) = mod(x, 2) == 0

function Base.round(x::TracedNumber, mode::RoundingMode = RoundNearest)
    mode === RoundNearest && return scalar_op(:round, element_type(x), x)
    mode === RoundDown && return floor(x)
    mode === RoundUp && return ceil(x)
    mode === RoundToZero && return trunc(x)
    throw(ArgumentError("a traced number cannot be rounded by $mode"))
end
for f in (:round, :floor, :ceil, :trunc)
    @eval Base.$f(::Type{T}, x::TracedNumber) where {T<:Element} = T($f(x))
end

"The error function, of a traced number."
erf(x::TracedNumber) = scalar_op(:erf, float_type(x), x)

# Functions of two

add(a, b) = scalar_op(:add, arithmetic_type(common_type(a, b)), a, b)
subtract(a, b) = scalar_op(:subtract, arithmetic_type(common_type(a, b)), a, b)
on_floats(name::Symbol, a, b) = scalar_op(name, float(common_type(a, b)), a, b)
on_common(name::Symbol, a, b) = scalar_op(name, common_type(a, b), a, b)

"`false` is a strong zero, which even NaN does not survive."
function multiply(a, b)
    element_type(b) === Bool && is_float(a) && return multiply(b, a)
    element_type(a) === Bool && is_float(b) && return ifelse(a, b, copysign(zero(b), b))
    return on_common(:multiply, a, b)
end

function power(a, b)
    element_type(b) <: Integer && !(element_type(a) <: AbstractIrrational) ||
        return on_floats(:pow, a, b)
    T = element_type(a)
    wide = T <: Integer ? Int : fits_in(T, b) ? T : Float64
    return as_number(as_type(T, scalar_op(:pow, wide, a, b)))
end

# Base would raise the inverse to a power, which magnifies its rounding.
Base.literal_pow(::typeof(^), x::TracedNumber, ::Val{p}) where {p} = (p < 0 ? float(x) : x)^p

"As `require`, but a condition that is known to hold costs nothing."
require_of(condition, status::Symbol, message::String) =
    condition === true || require(condition, status, message)

"Whether the float type `T` is sure to hold `x` exactly."
fits_in(T::Type, x::TracedNumber) = is_float(x) || 8sizeof(element_type(x)) <= precision(T)
fits_in(T::Type, x::Number) = T(x) == x

"Comparisons are exact, so a float meets a number that it cannot hold in 64 bits."
function compare(name::Symbol, a, b)
    element_type(a) <: Integer && element_type(b) <: Integer &&
        return as_number(elementwise(name, Value[a, b]))
    T = float(common_type(a, b))
    fits_in(T, a) && fits_in(T, b) && return scalar_op(name, T, a, b)
    rounded, I = scalar_op(name, Float64, a, b), element_type(is_float(a) ? b : a)
    I <: Union{Int64,UInt64} || return rounded
    # An integer may round to the float that it meets. That one is whole, or else above them all.
    is_above = (is_float(a) ? a : b) >= Float64(typemax(I))
    above_result = name !== :equal && !is_float(a)
    whole(x) = is_float(x) ? as_number(as_type(I, Value(x))) : x
    exact = ifelse(is_above, above_result, compare(name, whole(a), whole(b)))
    return ifelse(scalar_op(:equal, Float64, a, b), exact, rounded)
end

"The library gives the second of two zeros, so the one that should win goes there."
function extreme(name::Symbol, a, b)
    T = common_type(a, b)
    T <: AbstractFloat || return as_number(elementwise(name, [exactly(T, a), exactly(T, b)]))
    a isa TracedNumber || return extreme(name, b, a)
    swaps = signbit(b) == (name === :maximum)
    return scalar_op(name, T, ifelse(swaps, b, a), ifelse(swaps, a, b))
end

is_less(a, b) = (a < b) | (!isnan(a) & (isnan(b) | ((a == b) & signbit(a) & !signbit(b))))
is_equal(a, b) = ((a == b) & (signbit(a) == signbit(b))) | (isnan(a) & isnan(b))

"The library divides toward minus infinity, and wraps. `f` gives the type of the result."
function division(f, name::Symbol, a, b)
    T = common_type(a, b)
    T <: Integer || return on_common(name, a, b)
    require_of(b != 0, :value, DIVIDE_ERROR)
    wide = T === UInt64 ? T : (element_type(a) <: Signed) == (element_type(b) <: Signed) ? T : Int64
    result = elementwise(name, [exactly(wide, a), exactly(wide, b)])
    return as_number(as_type(typeof(f(one(element_type(a)), one(element_type(b)))), result))
end

function floor_quotient(a, b)
    if element_type(a) <: Signed && element_type(b) <: Signed && (b != -1) !== true
        require_of((b != -1) | (a != typemin(common_type(a, b))), :value, DIVIDE_ERROR)
    end
    return division(fld, :floor_divide, a, b)
end

"Whether a quotient that is rounded down differs from one that is rounded toward zero."
is_rounded_away(a, b) = (mod(a, b) != 0) & ((a < 0) != (b < 0))

function remainder(a, b)
    common_type(a, b) <: Integer || return copysign(mod(abs(a), abs(b)), a)
    T = typeof(rem(one(element_type(a)), one(element_type(b))))
    return as_number(as_type(T, mod(a, b) - is_rounded_away(a, b) * b))
end

function quotient(a, b)
    common_type(a, b) <: Integer || return round((a - rem(a, b)) / b)
    return fld(a, b) + is_rounded_away(a, b)
end

function rounded_quotient(a, b, mode::RoundingMode)
    mode === RoundToZero && return div(a, b)
    mode === RoundDown && return fld(a, b)
    mode === RoundUp && return cld(a, b)
    throw(ArgumentError("a quotient of traced numbers cannot be rounded by $mode"))
end

"A negative count shifts the other way."
function shift(a, count, forward::Symbol, backward::Symbol)
    T = arithmetic_type(element_type(a))
    by(name, n) = scalar_op(name, T, a, min(n, 8 * sizeof(T)))
    count isa TracedNumber || return count >= 0 ? by(forward, count) : by(backward, -count)
    return ifelse(count >= 0, by(forward, count), by(backward, -count))
end

function logical_shift(a, count)
    T = arithmetic_type(element_type(a))
    return ((a % unsigned(T)) >> count) % T
end

function with_sign_of(a, b)
    is_float(a) && return scalar_op(:copysign, element_type(a), a, b)
    return ifelse(signbit(a) != signbit(b), -a, a)
end

const BINARY_FUNCTIONS = [
    :+ => :(add(a, b)),
    :- => :(subtract(a, b)),
    :* => :(multiply(a, b)),
    :/ => :(on_floats(:divide, a, b)),
    :^ => :(power(a, b)),
    :max => :(extreme(:maximum, a, b)),
    :min => :(extreme(:minimum, a, b)),
    :atan => :(on_floats(:atan2, float(a), float(b))),
    :hypot => :(on_floats(:hypot, a, b)),
    :copysign => :(with_sign_of(a, b)),
    :flipsign => :(ifelse(signbit(b), -a, a)),
    :fld => :(floor_quotient(a, b)),
    :mod => :(division(mod, :remainder, a, b)),
    :cld => :(fld(a, b) + (mod(a, b) != 0)),
    :div => :(quotient(a, b)),
    :rem => :(remainder(a, b)),
    :mod1 => :(ifelse(mod(a, b) == 0, b, mod(a, b))),
    :(==) => :(compare(:equal, a, b)),
    :< => :(compare(:less, a, b)),
    :<= => :(compare(:less_equal, a, b)),
    :isless => :(is_less(a, b)),
    :isequal => :(is_equal(a, b)),
    :& => :(on_common(:bitwise_and, a, b)),
    :| => :(on_common(:bitwise_or, a, b)),
    :xor => :(on_common(:bitwise_xor, a, b)),
    :<< => :(shift(a, b, :bitwise_left_shift, :bitwise_right_shift)),
    :>> => :(shift(a, b, :bitwise_right_shift, :bitwise_left_shift)),
    :>>> => :(logical_shift(a, b)),
    :(:) => :(unknown_number("a range")),
]

# Base has methods for a Real beside each of these, which one for Real alone would tie with.
const PLAIN_NUMBERS = (Real, AbstractFloat, Float16, Float32, Float64, Integer, Signed, Bool, Rational,
                       AbstractIrrational, Irrational{:ℯ})

for (f, body) in BINARY_FUNCTIONS
    @eval Base.$f(a::TracedNumber, b::TracedNumber) = $body
    for Plain in PLAIN_NUMBERS
        @eval Base.$f(a::TracedNumber, b::$Plain) = $body
        @eval Base.$f(a::$Plain, b::TracedNumber) = $body
    end
end

for (A, B) in ((TracedNumber, TracedNumber), (TracedNumber, Element), (Element, TracedNumber))
    @eval Base.div(a::$A, b::$B, mode::RoundingMode) = rounded_quotient(a, b, mode)
end

function Base.ifelse(condition::TracedNumber{Bool}, a::Number, b::Number)
    T = common_type(a, b)
    if T <: Unsigned && (element_type(a) <: Signed || element_type(b) <: Signed)
        require_of(ifelse(condition, a >= 0, b >= 0), :overflow,
                   "InexactError: `ifelse` gives a $T, which a negative number is not")
    end
    return as_number(elementwise(:where, Value[condition, as_type(T, a), as_type(T, b)]))
end

function Base.ifelse(condition::TracedNumber{Bool}, a::AbstractArray, b::AbstractArray)
    size_of(a) == size_of(b) ||
        throw(DimensionMismatch("ifelse on a traced condition has sizes $(size(a)) and $(size(b))"))
    return ifelse.(condition, a, b)
end

Base.ifelse(condition::TracedNumber{Bool}, a::Tuple, b::Tuple) =
    map((x, y) -> ifelse(condition, x, y), a, b)

Base.minmax(a::TracedNumber, b::TracedNumber) = min(a, b), max(a, b)

# As Base has it, but without a branch.
for (X, L, H) in Iterators.product(ntuple(_ -> (TracedNumber, Element), 3)...)
    TracedNumber in (X, L, H) || continue
    @eval Base.clamp(x::$X, low::$L, high::$H) = clamped(promote(x, low, high)...)
end
clamped(x, low, high) = ifelse(x > high, high, ifelse(x < low, low, x))
