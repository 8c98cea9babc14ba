# Activations, layers and losses, named as in NNlib and Flux. Features come first, the batch last.

export batchnorm, batchnorm!, dot_product_attention, embedding, huber_loss, layernorm,
    logitbinarycrossentropy, logitcrossentropy, logsoftmax, logsumexp, mse, onecold, onehot,
    rmsnorm, softmax

# Activations are functions of a number, to be broadcast.
import ..Runtime: elu, gelu, leakyrelu, logsigmoid, relu, sigmoid, softplus, swish

for (f, name) in (:sigmoid => :frit_sigmoid, :logsigmoid => :frit_log_sigmoid,
                  :softplus => :frit_softplus, :swish => :frit_silu)
    @eval $f(x::TracedNumber) = as_number(@op $name(as_floats(x)::Value))
end
relu(x::TracedNumber) = as_number(@op frit_relu(x::Value))
gelu(x::TracedNumber) = as_number(@op frit_gelu(as_floats(x)::Value, true::Bool))
leakyrelu(x::TracedNumber, slope::Real = 0.01) =
    as_number(@op frit_leaky_relu(as_floats(x)::Value, as_weak(slope)::Value))
elu(x::TracedNumber, α::Real = 1) = as_number(@op frit_elu(as_floats(x)::Value, as_weak(α)::Value))

"`exp.(x)`, scaled to sum to 1 along `dims`."
@eager softmax(x::AbstractArray; dims = 1) =
    as_array(@op frit_softmax(as_floats(x)::Value, dims_of(x, dims)::Axes))

"`log.(softmax(x; dims))`, without underflow."
@eager logsoftmax(x::AbstractArray; dims = 1) =
    as_array(@op frit_log_softmax(as_floats(x)::Value, dims_of(x, dims)::Axes))

"`log.(sum(exp, x; dims))`, without overflow."
@eager function logsumexp(x::AbstractArray; dims = :)
    value = @op frit_logsumexp(as_floats(x)::Value, dims_of(x, dims)::Axes, true::Bool)
    return reduction_result(value, dims)
end

"Labels count from 1, so 0 becomes the negative label that the library refuses."
function label_values(labels)
    element_type(labels) <: Integer ||
        throw(ArgumentError("labels must be integers, not $(element_type(labels))"))
    return elementwise(:subtract, [as_type(Int, labels), Value(1)])
end

"A new first dimension of `classes` floats, with a 1 at each label. Labels are in `1:classes`."
@eager onehot(labels::Operand, classes::Integer, T::Type = Float32) =
    as_array(@op frit_one_hot(label_values(labels)::Value, classes::Int64, T::DType))

"The position of the greatest element along the first dimension."
@eager function onecold(x::AbstractArray)
    position = elementwise(:add, [@op(frit_argmax(x::Value, [1]::Axes, false::Bool)), Value(1)])
    return ndims(x) == 1 ? as_number(position) : as_array(position)
end

"`table[:, indices]`, for a table of features by words."
@eager embedding(table::AbstractMatrix, indices::Operand) =
    as_array(@op frit_embedding(table::Value, label_values(indices)::Value))

"A `frit_loss_options`."
struct LossOptions
    mask::Value
    reduction::Cint
end

function loss_options(mask, reduction::Symbol)
    number = findfirst(==(reduction), (:mean, :sum, :none))
    number === nothing && throw(ArgumentError("reduction is :mean, :sum or :none, not :$reduction"))
    return LossOptions(mask, number - 1)
end

as_loss(value::Value) = isempty(size_of(value)) ? as_number(value) : as_array(value)

"""
    Frit.mse(ŷ, y; mask = nothing, reduction = :mean)

The mean squared error. Every loss takes these options. Where the `Bool`s of `mask` are false, the
arrays may hold anything, and the mean leaves them out. `reduction` may be `:sum`, or `:none` for
the array of terms.
"""
@eager function mse(ŷ::AbstractArray, y::Operand; mask = nothing, reduction::Symbol = :mean)
    a, b = float_pair(ŷ, y)
    return as_loss(@op frit_mean_squared_error_with(
        a::Value, b::Value, loss_options(mask, reduction)::Ref{LossOptions}))
end

"The mean of half the squared error, continued linearly beyond an error of `delta`."
@eager function huber_loss(ŷ::AbstractArray, y::Operand;
                           delta::Real = 1, mask = nothing, reduction::Symbol = :mean)
    a, b = float_pair(ŷ, y)
    return as_loss(@op frit_huber_loss_with(
        a::Value, b::Value, delta::Cdouble, loss_options(mask, reduction)::Ref{LossOptions}))
end

"The mean cross-entropy of `sigmoid.(logits)` and the probabilities `y`."
@eager function logitbinarycrossentropy(logits::AbstractArray, y::Operand;
                                        mask = nothing, reduction::Symbol = :mean)
    a, b = float_pair(logits, y)
    return as_loss(@op frit_binary_cross_entropy_with(
        a::Value, b::Value, loss_options(mask, reduction)::Ref{LossOptions}))
end

"""
    Frit.logitcrossentropy(logits, y; mask = nothing, reduction = :mean)

The mean cross-entropy of `softmax(logits)`. `y` has the size of `logits` and weighs each class, or
lacks its first dimension and holds labels from 1. The mask and the terms lack that dimension.
"""
@eager function logitcrossentropy(logits::AbstractArray, y::Operand;
                                  mask = nothing, reduction::Symbol = :mean)
    a, b = ndims(y) == ndims(logits) ? float_pair(logits, y) : (as_floats(logits), label_values(y))
    return as_loss(@op frit_cross_entropy_with(
        a::Value, b::Value, loss_options(mask, reduction)::Ref{LossOptions}))
end

function float_pair(a, b)
    T = float(common_type(a, b))
    return as_type(T, a), as_type(T, b)
end

"Normalises over `dims`, then multiplies by `scale` and adds `bias`, which are broadcast."
@eager function layernorm(x::AbstractArray, scale = nothing, bias = nothing;
                          dims = 1, eps::Real = 1e-5)
    return as_array(@op frit_layer_norm(
        as_floats(x)::Value, scale::Value, bias::Value, dims_of(x, dims)::Axes, eps::Cdouble))
end

"Divides by the root mean square over `dims`, then multiplies by `scale`."
@eager rmsnorm(x::AbstractArray, scale = nothing; dims = 1, eps::Real = 1e-5) = as_array(
    @op frit_rms_norm(as_floats(x)::Value, scale::Value, dims_of(x, dims)::Axes, eps::Cdouble))

"""
    Frit.batchnorm(x, scale, bias, mean, variance; dim = 1, eps = 1e-5)

Normalises each channel, along `dim`, by the running `mean` and `variance`.
"""
@eager function batchnorm(x::AbstractArray, scale, bias, mean, variance;
                          dim::Integer = 1, eps::Real = 1e-5)
    return as_array(@op frit_batch_norm(as_floats(x)::Value, scale::Value, bias::Value, mean::Value,
                                        variance::Value, axis_of(x, dim)::Cint, eps::Cdouble))
end

"""
    Frit.batchnorm!(x, scale, bias, mean, variance; dim = 1, eps = 1e-5, momentum = 0.1)

For training: normalises by the batch's own statistics, and moves `mean` and `variance` the part
`momentum` of the way to them. `x` does not change.
"""
@eager function batchnorm!(x::AbstractArray, scale, bias, mean, variance;
                           dim::Integer = 1, eps::Real = 1e-5, momentum::Real = 0.1)
    means, variances = Value[mean], Value[variance]
    value = @op frit_batch_norm_train(
        as_floats(x)::Value, scale::Value, bias::Value, means::Ptr{Value}, variances::Ptr{Value},
        axis_of(x, dim)::Cint, eps::Cdouble, (1 - momentum)::Cdouble)
    store!(mean, as_type(eltype(mean), means[1]))
    store!(variance, as_type(eltype(variance), variances[1]))
    return as_array(value)
end

axis_of(x, dim::Integer) =
    dim in 1:ndims(x) ? -dim : throw(ArgumentError("a $(summary(x)) has no dimension $dim"))

"A `frit_attention_options`."
struct AttentionOptions
    scale::Value
    bias::Value
    mask::Value
    query_lengths::Value
    key_lengths::Value
    is_causal::Bool
    is_local::Bool
    before::Int64
    after::Int64
end

"""
    y, weights = Frit.dot_product_attention(q, k, v, bias; nheads = 1, mask, fdrop, is_causal, scale)

Attention over arrays of features by positions by batch, whose features are cut into `nheads` heads.
The weights are keys by queries by heads by batch, and so are `mask` and `bias` once broadcast.
`fdrop` is applied to the weights. A query that sees no key gives zeros.

A compiled function that has no `fdrop` and does not use the weights never stores them.
"""
@eager function dot_product_attention(q::AbstractArray, k::AbstractArray, v::AbstractArray,
                                      shift = nothing; nheads::Integer = 1, mask = nothing,
                                      fdrop = identity, is_causal::Bool = false, bias = shift,
                                      scale = nothing)
    batch = size_of(q)[3:end]
    batch == size_of(k)[3:end] == size_of(v)[3:end] || throw(DimensionMismatch(
        "arrays of sizes $(size(q)), $(size(k)) and $(size(v)) differ in their batch dimensions"))
    function heads(x)
        ndims(x) >= 2 && nheads > 0 && size(x, 1) % nheads == 0 || throw(DimensionMismatch(
            "the features of an array of size $(size(x)) cannot be cut into $nheads heads"))
        cut = [size(x, 1) ÷ nheads, nheads, size(x, 2), prod(batch)]
        return as_array(reshaped(as_floats(x), cut))
    end
    parts = map(heads, (q, k, v))
    options = AttentionOptions(as_weak(scale), bias, mask, nothing, nothing, is_causal, false, 0, 0)
    y = @op frit_dot_product_attention(
        parts[1]::Value, parts[2]::Value, parts[3]::Value, options::Ref{AttentionOptions})
    weights = fdrop(attention_weights(parts[1], parts[2], scale, bias, mask, is_causal))
    if fdrop !== identity
        y = Value(swap_middle(batched_mul(swap_middle(parts[3]), weights)))
    end
    return as_array(reshaped(y, [size(v, 1); size_of(q)[2:end]])),
           as_array(reshaped(Value(weights), [size_of(weights)[1:3]; batch]))
end

swap_middle(x::FritArray) = permutedims(x, (1, 3, 2, 4))

"`q` and `k` are depth by heads by positions by batch."
function attention_weights(q::FritArray, k::FritArray, scale, bias, mask, is_causal::Bool)
    scores = batched_mul(batched_transpose(swap_middle(k)), swap_middle(q))
    T = eltype(scores)
    scores = scores .* T(something(scale, 1 / sqrt(size(q, 1))))
    bias === nothing || (scores = scores .+ bias)
    mask === nothing || (scores = ifelse.(mask, scores, T(-Inf)))
    if is_causal
        keys, queries = FritArray(1:size(scores, 1)), FritArray(1:size(scores, 2))
        scores = ifelse.(keys .<= queries', scores, T(-Inf))
    end
    is_blind = all(scores .== T(-Inf); dims = 1)
    return ifelse.(is_blind, zero(T), softmax(ifelse.(is_blind, zero(T), scores)))
end
