# Statistics is versioned apart from Julia, so depending on it would take a registry to install.
module FritStatisticsExt

using Frit: FritArray
using Frit.Tracer: covariance_of, mean_of, median_of, quantile_of, variance_of
using Statistics: Statistics

@nospecialize
Base.Experimental.@compiler_options compile = min optimize = 0 infer = false

Statistics.mean(f, x::FritArray; dims = :) = mean_of(f, x, dims)
Statistics.mean(x::FritArray; dims = :) = mean_of(identity, x, dims)
Statistics.var(x::FritArray; corrected::Bool = true, mean = nothing, dims = :) =
    variance_of(x, corrected, mean, dims)
Statistics.std(x::FritArray; options...) = sqrt.(Statistics.var(x; options...))
Statistics.median(x::FritArray; dims = :) = median_of(x, dims)
Statistics.quantile(x::FritArray{<:Any,1}, p::Union{Number,AbstractVector}) = quantile_of(x, p)
Statistics.cov(x::FritArray{<:Any,2}; corrected::Bool = true, dims::Int = 1) =
    covariance_of(x, corrected, dims)

end
