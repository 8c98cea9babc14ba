# Convolution and pooling. An image is channels by width by height by depth by batch, with the
# first one, two or three of those extents. A filter is output channels by input channels by taps.
# These are the library's layouts, reversed.

export conv, conv_transpose, maxpool, meanpool

"A `frit_window`."
struct Window
    stride::NTuple{2,Int64}
    dilation::NTuple{2,Int64}
    padding::Cint
    before::NTuple{2,Int64}
    after::NTuple{2,Int64}
    depth::NTuple{4,Int64}
end

"A setting for each spatial dimension of `x`, in the library's order."
function spatial(x, name::String, setting, least::Int)
    count = ndims(x) - 2
    count in 1:3 || throw(DimensionMismatch("an image has 3 to 5 dimensions, not size $(size(x))"))
    list = setting isa Integer ? fill(Int(setting), count) : reverse(integers(setting))
    length(list) == count && all(>=(least), list) ||
        throw(ArgumentError("$name must be 1 or $count integers of at least $least, not $setting"))
    return Vector{Int64}(list)
end

function Window(x, stride, pad, dilation)
    is_uneven = pad isa Union{Tuple,AbstractVector} && length(pad) == 2 * (ndims(x) - 2)
    margin(side) = spatial(x, "pad", pad === :same ? 0 : is_uneven ? pad[side:2:end] : pad, 0)
    lists = spatial(x, "stride", stride, 1), spatial(x, "dilation", dilation, 1), margin(1), margin(2)
    depth = map(list -> length(list) == 3 ? list[1] : 0, lists)
    strides, dilations, before, after = map(list -> (list[max(end - 1, 1)], list[end]), lists)
    return Window(strides, dilations, pad === :same, before, after, depth)
end

"""
    Frit.conv(x, w; stride = 1, pad = 0, dilation = 1, groups = 1)

Slides the filter `w`, of size `(out, in ÷ groups, taps...)`, over `x`, of size
`(in, extents..., batch)`, without flipping it. `pad` is a width for all ends, one for each dimension,
one for each end in turn, or `:same`.
"""
@eager function conv(x::AbstractArray, w::AbstractArray;
                     stride = 1, pad = 0, dilation = 1, groups::Integer = 1)
    size(x, 1) == size(w, 2) * groups || throw(DimensionMismatch(
        "an image of size $(size(x)) and a filter of size $(size(w)) differ in their channels, " *
        "which unlike NNlib's are the image's first dimension and the filter's second"))
    a, b = common_values((x, w))
    window = Window(x, stride, pad, dilation)
    return as_array(@op frit_conv(a::Value, b::Value, window::Ref{Window}, groups::Int64))
end

"The gradient of [`conv`](@ref) by its image, where `x` has the size of that convolution's result."
@eager function conv_transpose(x::AbstractArray, w::AbstractArray; stride = 1, pad = 0,
                               dilation = 1, groups::Integer = 1, outpad = 0)
    a, b = common_values((x, w))
    return as_array(@op frit_conv_transpose(
        a::Value, b::Value, Window(x, stride, pad, dilation)::Ref{Window}, groups::Int64,
        spatial(x, "outpad", outpad, 0)::Ptr{Int64}))
end

"The greatest element of each window of an image."
@eager function maxpool(x::AbstractArray, window; stride = window, pad = 0, dilation = 1)
    size = spatial(x, "the window", window, 1)
    return as_array(@op frit_max_pool(x::Value, size::Ptr{Int64},
                                      Window(x, stride, pad, dilation)::Ref{Window}))
end

"The mean of each window of an image. Padding counts as zeros, or without `count_include_pad` not at all."
@eager function meanpool(x::AbstractArray, window; stride = window, pad = 0, dilation = 1,
                         count_include_pad::Bool = true)
    size = spatial(x, "the window", window, 1)
    return as_array(@op frit_avg_pool(as_floats(x)::Value, size::Ptr{Int64},
        Window(x, stride, pad, dilation)::Ref{Window}, count_include_pad::Bool))
end
