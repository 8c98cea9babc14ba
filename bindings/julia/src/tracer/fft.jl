# Fourier transforms, with the names and meanings of AbstractFFTs.jl.

export bfft, brfft, fft, fftfreq, fftshift, ifft, ifftshift, irfft, rfft, rfftfreq

const DIVIDES_INVERSE, DIVIDES_FORWARD = 0, 2 # frit_fft_norm

"C halves the last of its axes, and Julia the first of its dimensions."
function fourier_dims(x::AbstractArray, dims)
    issubset(dims, 1:ndims(x)) || throw(ArgumentError("dims must be in 1:$(ndims(x)), not $dims"))
    return reverse(integers(dims))
end

"The points along `dims` of the signal that has half a spectrum `x`, and `n` along the first."
function signal_size(x::AbstractArray, n::Integer, dims)
    sizes = Int[size(x, d) for d in integers(dims)]
    isempty(sizes) && throw(ArgumentError("a transform of real numbers needs a dimension"))
    sizes[1] == n ÷ 2 + 1 ||
        throw(DimensionMismatch("$n real numbers have $(n ÷ 2 + 1) frequencies, not $(sizes[1])"))
    sizes[1] = n
    return sizes
end

for (f, op, norm, meaning) in (
    (:fft, :frit_fft, DIVIDES_INVERSE, "The discrete Fourier transform along each of `dims`."),
    (:ifft, :frit_ifft, DIVIDES_INVERSE, "The inverse of `fft`."),
    (:bfft, :frit_ifft, DIVIDES_FORWARD, "`ifft`, not divided by the number of points."),
    (:rfft, :frit_rfft, DIVIDES_INVERSE, "`fft` of real numbers, halved along the first of `dims`."),
)
    @eval @doc $("    Frit.$f(x, dims = 1:ndims(x))\n\n$meaning") @eager $f(
        x::AbstractArray, dims = 1:ndims(x)) =
        as_array(@op $op(as_floats(x)::Value, ()::Shape, fourier_dims(x, dims)::Axes, $norm::Cint))
end

for (f, norm, meaning) in (
    (:irfft, DIVIDES_INVERSE, "The inverse of `rfft`, with `n` points along the first of `dims`."),
    (:brfft, DIVIDES_FORWARD, "`irfft`, not divided by the number of points."),
)
    @eval @doc $("    Frit.$f(x, n, dims = 1:ndims(x))\n\n$meaning") @eager $f(
        x::AbstractArray, n::Integer, dims = 1:ndims(x)) =
        as_array(@op frit_irfft(as_floats(x)::Value, signal_size(x, n, dims)::Shape,
                                fourier_dims(x, dims)::Axes, $norm::Cint))
end

"Rolls frequency 0 to the middle of each of `dims`."
@eager fftshift(x::AbstractArray, dims = 1:ndims(x)) =
    as_array(@op frit_fftshift(x::Value, fourier_dims(x, dims)::Axes))

"The inverse of `fftshift`."
@eager ifftshift(x::AbstractArray, dims = 1:ndims(x)) =
    as_array(@op frit_ifftshift(x::Value, fourier_dims(x, dims)::Axes))

"The frequencies that `fft` gives for `n` samples at this rate."
fftfreq(n::Integer, rate::Real = 1) = [0:(n - 1) ÷ 2; -(n ÷ 2):-1] .* (rate / n)

"The frequencies that `rfft` gives for `n` samples at this rate."
rfftfreq(n::Integer, rate::Real = 1) = collect(0:n ÷ 2) .* (rate / n)
