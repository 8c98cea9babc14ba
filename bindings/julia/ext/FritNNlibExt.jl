# NNlib's functions as ops of the library. Those that are left out are written on whole arrays.
module FritNNlibExt

using Frit: Frit, FritArray, TracedNumber
using Frit.Tracer: gathered, is_differentiating, planar_conv, planar_pool, resized, scattered,
    transposed_at
using NNlib: NNlib, ConvDims, DepthwiseConvDims, PoolDims
using NNlib.Statistics: mean

@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

NNlib.within_gradient(::Union{FritArray,TracedNumber}) = is_differentiating()

# NNlib's formulas for these branch, or have derivatives that only its own rules get right.
for (name, own) in (:relu => :relu, :σ => :sigmoid, :sigmoid_fast => :sigmoid, :logσ => :logsigmoid,
                    :softplus => :softplus, :swish => :swish, :gelu_tanh => :gelu)
    @eval NNlib.$name(x::TracedNumber) = Frit.$own(x)
end
NNlib.relu6(x::TracedNumber) = ifelse(x >= 6, oftype(x, 6), Frit.relu(x))
NNlib.elu(x::TracedNumber, α = 1) = Frit.elu(x, α)
NNlib.celu(x::TracedNumber, α = 1) = (a = oftype(float(x), α); a * Frit.elu(x / a))
NNlib.selu(x::TracedNumber) = oftype(float(x), NNlib.selu_λ) * Frit.elu(x, NNlib.selu_α)
NNlib.gelu_erf(x::TracedNumber) = x * (1 + Frit.erf(x / oftype(float(x), √2))) / 2

"In NNlib's softmax, infinite scores share all the weight."
finite(x::FritArray) = (T = float(eltype(x)); ifelse.(x .== Inf32, floatmax(T), x))

for f in (:softmax, :logsoftmax)
    @eval NNlib.$f(x::FritArray; dims = 1) = Frit.$f(finite(x); dims)
    @eval NNlib.$(Symbol(f, :!))(y::FritArray, x::AbstractArray; dims = 1) = y .= NNlib.$f(x; dims)
end
NNlib.logsumexp(x::FritArray; dims = :) = Frit.logsumexp(x; dims)

# Images

geometry(dims::ConvDims) =
    (; stride = NNlib.stride(dims), pad = NNlib.padding(dims), dilation = NNlib.dilation(dims))

convolved(x, w, dims::ConvDims; groups = NNlib.groupcount(dims)) =
    planar_conv(x, w; geometry(dims)..., is_correlation = NNlib.flipkernel(dims), groups)

# Either of two arrays may be a plain one.
const PAIRS = ((FritArray, AbstractArray), (AbstractArray, FritArray), (FritArray, FritArray))

for (A, B) in PAIRS
    @eval begin
        NNlib.conv(x::$A{S,N}, w::$B{T,N}, dims::ConvDims) where {S,T,N} = convolved(x, w, dims)

        NNlib.depthwiseconv(x::$A{S,N}, w::$B{T,N}, dims::DepthwiseConvDims) where {S,T,N} =
            convolved(x, reshape(w, size(w)[1:N-2]..., 1, :), dims; groups = size(w, N))

        function NNlib.∇conv_data(y::$A{S,N}, w::$B{T,N}, dims::ConvDims) where {S,T,N}
            image = (NNlib.input_size(dims)..., NNlib.channels_in(dims), size(y, N))
            return transposed_at(x -> convolved(x, conj(w), dims), image, y)
        end

        function NNlib.∇conv_filter(x::$A{S,N}, y::$B{T,N}, dims::ConvDims) where {S,T,N}
            channels = NNlib.channels_in(dims) ÷ NNlib.groupcount(dims), NNlib.channels_out(dims)
            filter = (NNlib.kernel_size(dims)..., channels...)
            return transposed_at(w -> convolved(conj(x), w, dims), filter, y)
        end

        NNlib.batched_mul(a::$A{S,3}, b::$B{T,3}) where {S,T} = Frit.batched_mul(a, b)
        NNlib.gather(x::$A, indices::$B) = gathered(x, indices)
    end
end

NNlib.maxpool(x::FritArray, dims::PoolDims) =
    planar_pool(Frit.maxpool, x, NNlib.kernel_size(dims); geometry(dims)...)
NNlib.meanpool(x::FritArray{<:Real}, dims::PoolDims; options...) =
    planar_pool(Frit.meanpool, x, NNlib.kernel_size(dims); geometry(dims)..., options...)
NNlib.lpnormpool(x::FritArray, dims::PoolDims; p) =
    (NNlib.meanpool(x .^ p, dims) .* prod(NNlib.kernel_size(dims))) .^ inv(float(eltype(x))(p))

NNlib.upsample_linear_kernel!(y::FritArray{T,N}, x::AbstractArray{T,N};
                              align_corners::Bool = true) where {T,N} =
    y .= resized(x, size(y)[1:N-2], align_corners)

# Products and indices

NNlib.batched_transpose(x::FritArray{<:Any,3}) = PermutedDimsArray(x, (2, 1, 3))
NNlib.batched_adjoint(x::FritArray{<:Any,3}) = conj(NNlib.batched_transpose(x))

const Positions = AbstractVector{<:Integer}

NNlib.gather(x::FritArray, i::Positions, j::Positions, others::Positions...) =
    gathered(x, i, j, others...)
NNlib.gather!(y::FritArray, x::AbstractArray, indices::AbstractArray) = y .= gathered(x, indices)

function scatter_into!(op, y::FritArray, x::AbstractArray, indices::AbstractArray)
    NNlib.scatter_dims(y, x, indices)
    op === (-) && return y .= scattered(+, y, -x, indices)
    op === (/) && return y .= scattered(*, y, inv.(x), indices)
    op === mean || return y .= scattered(op, y, x, indices)
    total(x) = scattered(+, zero(y), x, indices)
    return y .+= total(x) ./ max.(total(one.(x)), 1)
end

for Op in (Any, typeof(mean))
    @eval NNlib.scatter!(op::$Op, y::FritArray, x::AbstractArray, indices::AbstractArray) =
        scatter_into!(op, y, x, indices)
end

end
