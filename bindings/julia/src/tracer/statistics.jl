# Covariances, counts and the slopes of samples.

export bincount, finite_difference, histogram

"Of the columns of `x`, or with `dims = 2` of its rows."
@eager function covariance_of(x::FritMatrix, corrected::Bool, dims::Int)
    dims in 1:2 || throw(ArgumentError("dims must be 1 or 2, not $dims"))
    data = as_floats(dims == 1 ? x : permutedims(x))
    transposed = @op frit_cov(data::Value, nothing::Value, nothing::Value, corrected::Cdouble)
    return as_array(conjugated(transposed))
end

"How often each label in `1:classes` occurs, or the sum of its `weights`."
@eager bincount(labels::AbstractArray, classes::Integer; weights = nothing) =
    as_array(@op frit_bincount(label_values(labels)::Value, weights::Value, classes::Int64))

"""
    Frit.histogram(x, edges; weights = nothing)

How many elements, or how much weight, each bin between the ascending `edges` has. A bin includes
its lower edge, and the last includes both.
"""
@eager function histogram(x::AbstractArray, edges::AbstractVector; weights = nothing)
    a, b = common_values((x, edges))
    return as_array(@op frit_histogram(a::Value, b::Value, weights::Value, false::Bool))
end

"""
    Frit.finite_difference(y, spacing = 1; dims = 1, edge_order = 1)

The slope of the samples `y` at each of them, to second order inside. `spacing` is a number, or a
vector of their places.
"""
@eager function finite_difference(y::AbstractArray, spacing::Operand = 1;
                                  dims::Integer = 1, edge_order::Integer = 1)
    dims in 1:ndims(y) || throw(ArgumentError("dims must be in 1:$(ndims(y)), not $dims"))
    return as_array(@op frit_finite_difference(as_floats(y)::Value, spacing::Value, (-dims)::Cint,
                                               edge_order::Cint))
end
