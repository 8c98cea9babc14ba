# Counter-based random numbers. A draw depends on its key alone, so each needs a new key.

export dropout, glorot_normal, glorot_uniform, kaiming_normal, kaiming_uniform, random_bernoulli,
    random_beta, random_categorical, random_exponential, random_fold_in, random_gamma,
    random_gumbel, random_integers, random_key, random_multivariate_normal, random_normal,
    random_poisson, random_split, random_uniform

"The key, a vector of two `UInt32`, for an integer."
@eager random_key(seed::Number) = as_array(@op frit_random_key(seed::Value))

"A vector of `count` new keys."
@eager function random_split(key::AbstractVector, count::Integer = 2)
    keys = Vector{Value}(undef, count)
    @op frit_random_split(key::Value, count::Cint, keys::Ptr{Value})::Cvoid
    return map(as_array, keys)
end

"A new key for an integer, such as the number of the step."
@eager random_fold_in(key::AbstractVector, data::Number) =
    as_array(@op frit_random_fold_in(key::Value, data::Value))

"""
    Frit.random_uniform(key, T = Float32, size...; low = 0, high = 1)

Floats from `low` up to `high`.
"""
@eager function random_uniform(key::AbstractVector, T::Type, size::Integer...;
                               low = nothing, high = nothing)
    return as_array(@op frit_random_uniform(
        key::Value, T::DType, size::Shape, as_weak(low)::Value, as_weak(high)::Value))
end

"""
    Frit.random_normal(key, T = Float32, size...)

Floats of mean 0 and variance 1.
"""
@eager random_normal(key::AbstractVector, T::Type, size::Integer...) =
    as_array(@op frit_random_normal(key::Value, T::DType, size::Shape))

"""
    Frit.random_exponential(key, T = Float32, size...)

Floats from the exponential distribution of mean 1.
"""
@eager random_exponential(key::AbstractVector, T::Type, size::Integer...) =
    as_array(@op frit_random_exponential(key::Value, T::DType, size::Shape))

"""
    Frit.random_gumbel(key, T = Float32, size...)

Floats from the standard Gumbel distribution.
"""
@eager random_gumbel(key::AbstractVector, T::Type, size::Integer...) =
    as_array(@op frit_random_gumbel(key::Value, T::DType, size::Shape))

"""
    Frit.random_multivariate_normal(key, mean, covariance, size...)

Normal vectors along the first dimension, with `size` after it.
"""
@eager function random_multivariate_normal(key::AbstractVector, mean::AbstractVector,
                                           covariance::AbstractMatrix, size::Integer...)
    T = float(common_type(mean, covariance))
    return as_array(@op frit_random_multivariate_normal(
        key::Value, T::DType, size::Shape, mean::Value, covariance::Value))
end

"The size that was asked for, or else that of the parameters."
draw_size(given::Tuple, parameters...) =
    isempty(given) ? map(length, Broadcast.combine_axes(parameters...)) : given

"A draw is a number if it has no dimensions."
as_draw(value::Value, dims::Tuple) = isempty(dims) ? as_number(value) : as_array(value)

"""
    Frit.random_gamma(key, a, size...)

Floats from the gamma distribution of mean and variance `a`, by default of its size. They have its
float type, and a gradient by it.
"""
@eager function random_gamma(key::AbstractVector, a::Operand, size::Integer...)
    dims = draw_size(size, a)
    value = @op frit_random_gamma(key::Value, float_type(a)::DType, dims::Shape, a::Value)
    return as_draw(value, dims)
end

"""
    Frit.random_beta(key, a, b, size...)

Floats from the beta distribution, with the type, default size and gradients of `random_gamma`'s.
"""
@eager function random_beta(key::AbstractVector, a::Operand, b::Operand, size::Integer...)
    T, dims = float(common_type(a, b)), draw_size(size, a, b)
    return as_draw(@op(frit_random_beta(key::Value, T::DType, dims::Shape, a::Value, b::Value)), dims)
end

"Integers from the Poisson distribution, by default of the size of `mean`."
@eager function random_poisson(key::AbstractVector, mean::Operand, size::Integer...)
    dims = draw_size(size, mean)
    return as_draw(@op(frit_random_poisson(key::Value, Int::DType, dims::Shape, mean::Value)), dims)
end

"""
    Frit.random_categorical(key, logits, size...)

Labels from 1, with the probabilities `softmax(logits)`. The dimensions after the first are
broadcast to `size`, which by default is theirs.
"""
@eager function random_categorical(key::AbstractVector, logits::AbstractArray, size::Integer...)
    dims = isempty(size) ? Base.size(logits)[2:end] : size
    position = @op frit_random_categorical(key::Value, dims::Shape, logits::Value, (-1)::Cint)
    return as_draw(elementwise(:add, [position, Value(1)]), dims)
end

"Bools, true with the given probability."
@eager random_bernoulli(key::AbstractVector, probability::Number, size::Integer...) =
    as_array(@op frit_random_bernoulli(key::Value, size::Shape, as_weak(probability)::Value))

"Integers in a range, both ends included."
@eager function random_integers(key::AbstractVector, range::AbstractUnitRange, size::Integer...)
    isempty(range) && throw(ArgumentError("the range $range is empty"))
    # The end after `last(range)` may not fit the type, so the draw is a distance from the start.
    T = eltype(range)
    U = unsigned(T)
    start = first(range) % U
    count = last(range) % U - start + one(U) # 0 for all of the type
    distance = iszero(count) ? @op(frit_random_bits(key::Value, U::DType, size::Shape)) :
        @op(frit_random_randint(key::Value, U::DType, size::Shape, zero(U)::Value, count::Value))
    return as_array(as_type(T, elementwise(:add, Value[distance, start])))
end

"The values of `frit_fan` and `frit_distribution`."
const FANS, DISTRIBUTIONS = (:in, :out, :average), (:truncated_normal, :normal, :uniform)

"A weight is `(out, in)` or, as for `conv`, `(out, in, taps...)`: the library's default, reversed."
@eager function variance_scaling(key, T::Type, size::Tuple, scale, fan, distribution)
    code(name, names) = findfirst(==(name), names) - 1
    return as_array(@op frit_variance_scaling(
        key::Value, T::DType, size::Shape, scale::Cdouble, code(fan, FANS)::Cint,
        code(distribution, DISTRIBUTIONS)::Cint, C_NULL::Ptr{Cvoid}))
end

for (f, scale, fan) in ((:glorot, 1, :average), (:kaiming, 2, :in)),
    distribution in (:uniform, :normal)

    name = Symbol(f, :_, distribution)
    @eval begin
        """
            Frit.$($(QuoteNode(name)))(key, T = Float32, out, in, taps...)

        Initial weights of variance $($scale) / fan $($(QuoteNode(fan))).
        """
        $name(key::AbstractVector, T::Type, size::Integer...) =
            variance_scaling(key, T, size, $scale, $(QuoteNode(fan)), $(QuoteNode(distribution)))
    end
end

for f in (:random_uniform, :random_normal, :random_exponential, :random_gumbel, :glorot_uniform,
          :glorot_normal, :kaiming_uniform, :kaiming_normal)
    @eval $f(key::AbstractVector, size::Integer...; options...) =
        $f(key, Float32, size...; options...)
end

"Zeroes each element with probability `rate`, and divides the others by `1 - rate`."
@eager dropout(key::AbstractVector, x::AbstractArray, rate::Number) =
    as_array(@op frit_dropout(key::Value, as_floats(x)::Value, as_weak(rate)::Value))
