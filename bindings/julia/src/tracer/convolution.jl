# Convolution and pooling. As in NNlib, an image is width by height by channels by batch, or lacks
# the height, and a filter is taps by input channels by output channels. With `channels_first` they
# are channels by width by height by batch, and output by input channels by taps: the library's
# layouts, reversed.

export conv, conv_transpose, maxpool, meanpool

"A `frit_window`."
struct Window
    stride::NTuple{2,Int64}
    dilation::NTuple{2,Int64}
    padding::Cint
    before::NTuple{2,Int64}
    after::NTuple{2,Int64}
end

function spatial_count(x)
    ndims(x) in 3:4 && return ndims(x) - 2
    throw(DimensionMismatch("an image has 3 or 4 dimensions, not size $(size(x))"))
end

"A setting for each spatial dimension of `x`, in the library's order."
function spatial(x, name::String, setting, least::Int)
    count = spatial_count(x)
    list = setting isa Integer ? fill(Int(setting), count) : reverse(integers(setting))
    length(list) == count && all(>=(least), list) ||
        throw(ArgumentError("$name must be 1 or $count integers of at least $least, not $setting"))
    return (list[1], get(list, 2, 0))
end

function Window(x, stride, pad, dilation)
    has_ends = pad !== :same && length(pad) == 2spatial_count(x)
    before, after = pad === :same ? (0, 0) : has_ends ? (pad[1:2:end], pad[2:2:end]) : (pad, pad)
    return Window(spatial(x, "stride", stride, 1), spatial(x, "dilation", dilation, 1),
                  pad === :same, spatial(x, "pad", before, 0), spatial(x, "pad", after, 0))
end

"Calls `f` on an image in the library's layout, and gives the result in that of `x`."
function on_image(f, x, value::Value, channels_first::Bool)
    count = spatial_count(x)
    order = channels_first ? collect(1:count+2) : [count + 1; 1:count; count + 2]
    return as_array(permuted(f(permuted(value, order)), invperm(order)))
end

"The order of dimensions that puts the channels of a filter first."
filter_order(rank::Int) = [rank; rank - 1; 1:rank-2]

"Calls `f` on an image and a filter as the library takes them. It does not flip a filter."
function on_image_and_filter(f, x, w, flipped::Bool, channels_first::Bool)
    ndims(w) == spatial_count(x) + 2 || throw(DimensionMismatch(
        "an image of size $(size(x)) cannot take a filter of size $(size(w))"))
    image, filter = common_values((x, w))
    channels_first || (filter = permuted(filter, filter_order(ndims(w))))
    flipped || (filter = @op frit_flip(filter::Value, collect(3:ndims(w))::Axes))
    return on_image(image -> f(image, filter), x, image, channels_first)
end

"""
    Frit.conv(x, w; stride = 1, pad = 0, dilation = 1, groups = 1, flipped, channels_first = false)

Convolves `x`, of size `(extents..., in, batch)`, with `w`, of size `(taps..., in ÷ groups, out)`.
With `flipped`, `w` is slid over `x` as it is, which is a cross-correlation. `pad` is a width for
all ends, for each dimension or for each end, or `:same`.

With `channels_first`, which needs no transposition, the sizes are `(in, extents..., batch)` and
`(out, in ÷ groups, taps...)`, and `flipped` is the default.
"""
@eager function conv(x::AbstractArray, w::AbstractArray; stride = 1, pad = 0, dilation = 1,
                     groups::Integer = 1, channels_first::Bool = false,
                     flipped::Bool = channels_first)
    window, dim = Window(x, stride, pad, dilation), ndims(x) - 1
    channels_first || size(x, dim) == size(w, dim) * groups || throw(DimensionMismatch(
        "an image of size $(size(x)) and a filter of size $(size(w)) differ in their channels, " *
        "which are dimension $dim unless `channels_first = true`"))
    return on_image_and_filter(x, w, flipped, channels_first) do image, filter
        @op frit_conv(image::Value, filter::Value, window::Ref{Window}, groups::Int64)
    end
end

"The gradient of [`conv`](@ref) by its image, where `x` has the size of that convolution's result."
@eager function conv_transpose(x::AbstractArray, w::AbstractArray; stride = 1, pad = 0,
                               dilation = 1, groups::Integer = 1, outpad = 0,
                               channels_first::Bool = false, flipped::Bool = channels_first)
    window, extra = Window(x, stride, pad, dilation), spatial(x, "outpad", outpad, 0)
    return on_image_and_filter(x, w, flipped, channels_first) do image, filter
        @op frit_conv_transpose(image::Value, filter::Value, window::Ref{Window}, groups::Int64,
                                extra::Ref{NTuple{2,Int64}})
    end
end

"The greatest element of each window of an image, which is laid out as for [`conv`](@ref)."
@eager function maxpool(x::AbstractArray, window; stride = window, pad = 0,
                        channels_first::Bool = false)
    size, sliding = spatial(x, "the window", window, 1), Window(x, stride, pad, 1)
    return on_image(x, Value(x), channels_first) do image
        @op frit_max_pool(image::Value, size::Ref{NTuple{2,Int64}}, sliding::Ref{Window})
    end
end

"The mean of each window of an image. With `count_include_pad`, padding counts as zeros."
@eager function meanpool(x::AbstractArray, window; stride = window, pad = 0,
                         count_include_pad::Bool = true, channels_first::Bool = false)
    size, sliding = spatial(x, "the window", window, 1), Window(x, stride, pad, 1)
    return on_image(x, as_floats(x), channels_first) do image
        @op frit_avg_pool(image::Value, size::Ref{NTuple{2,Int64}}, sliding::Ref{Window},
                          count_include_pad::Bool)
    end
end
