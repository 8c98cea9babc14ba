# Images as NNlib has them: extents by channels by batch, under filters of taps by input channels by
# output channels. Each op changes to the library's layout and back, and the compiler cancels the
# changes between one layer and the next.

"`f` on the same image with its channels first."
function with_channels_first(f, x::AbstractArray)
    n = ndims(x)
    y = f(permutedims(FritArray(x), [n - 1; 1:n-2; n]))
    return permutedims(y, [2:n-1; 1; n])
end

"Unless `is_correlation`, the filter is flipped. `pad` has both ends of each dimension, and may cut."
@eager function planar_conv(x::AbstractArray, w::AbstractArray;
                            pad::Tuple, is_correlation::Bool, options...)
    n = ndims(w)
    taps = is_correlation ? FritArray(w) : reverse(FritArray(w); dims = 1:n-2)
    kept = (1-min(pad[2d-1], 0):size(x, d)+min(pad[2d], 0) for d in 1:n-2)
    return with_channels_first(x[kept..., :, :]) do image
        conv(image, permutedims(taps, [n; n - 1; 1:n-2]); pad = max.(pad, 0), options...)
    end
end

"The transpose of the linear function `f` of arrays of some size, at `y`."
@eager transposed_at(f, size::Tuple, y::AbstractArray) =
    vjp(f, y, zero_array(float_type(y), integers(size))).grad[1]

@eager planar_pool(pool, x::AbstractArray, window; options...) =
    with_channels_first(image -> pool(image, window; options...), x)

"""
Resizes the first dimensions by linear interpolation. With `align_corners` the outermost samples
keep their places, and otherwise the edges of the image do.
"""
@eager function resized(x::AbstractArray, extents::Tuple, align_corners::Bool)
    y = FritArray(x)
    for (d, new) in enumerate(extents)
        old = size(x, d)
        places = align_corners ? (0:new-1) .* ((old - 1) / max(new - 1, 1)) :
                                 max.(((0:new-1) .+ 0.5) .* (old / new) .- 0.5, 0)
        below = floor.(Int, places)
        weights = reshape(real(eltype(x)).(places .- below), ones(Int, d - 1)..., :)
        y = selectdim(y, d, below .+ 1) .* (1 .- weights) .+
            selectdim(y, d, min.(below .+ 2, old)) .* weights
    end
    return y
end
