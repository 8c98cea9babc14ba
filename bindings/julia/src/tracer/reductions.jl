# Reductions. Base's `sum`, `prod`, `maximum`, `minimum` and `reduce` all come through `mapreduce`.

"A number for `dims = :`, and otherwise an array that has kept its dimensions."
reduction_result(value::Value, dims) =
    dims isa Colon ? as_number(reshaped(value, Int[])) : as_array(value)

for name in (:sum, :prod, :max, :min, :all, :any, :mean)
    @eval $(Symbol(:reduce_, name))(x::Value, dims::Vector{Int}) =
        @op $(Symbol(:frit_, name))(x::Value, dims::Axes, true::Bool)
end

"The library's reduction for `op` on elements of type `T`, or `nothing`."
function primitive_reduction(op, T::Type)
    (op === (+) || op === Base.add_sum) && return reduce_sum
    (op === (*) || op === Base.mul_prod) && return reduce_prod
    op === max && return reduce_max
    op === min && return reduce_min
    T === Bool && op === (&) && return reduce_all
    T === Bool && op === (|) && return reduce_any
    return nothing
end

"Any associative `op`, on neighbours in pairs, so that it need not commute."
function reduce_pairwise(op, x::FritArray, dim::Int)
    while (count = size(x, dim)) > 1
        pairs = op.(selectdim(x, dim, 1:2:count-1), selectdim(x, dim, 2:2:count))
        x = isodd(count) ? cat(pairs, selectdim(x, dim, count:count); dims = dim) : pairs
    end
    return x
end

struct NoInit end

@eager function reduced(f, op, x::FritArray, dims, init)
    terms = f === identity ? x : ndims(x) == 0 ? as_array(Value(f(x[]))) : f.(x)
    list, T = dims_of(x, dims), eltype(terms)
    primitive = primitive_reduction(op, T)
    has_identity = primitive in (reduce_sum, reduce_prod) && init isa NoInit
    if any(d -> size(x, d) == 0, list) && !has_identity
        init isa NoInit && (init = Base.reduce_empty(op, T))
        kept = Int[d in list ? 1 : size(x, d) for d in 1:ndims(x)]
        return reduction_result(filled(init, kept), dims)
    end
    value = if primitive === nothing
        Value(foldl((y, d) -> reduce_pairwise(op, y, d), list; init = terms))
    else
        as_type(typeof(op(one(T), one(T))), primitive(Value(terms), list))
    end
    result = reduction_result(value, dims)
    init isa NoInit && return result
    return dims isa Colon ? op(init, result) : converted(element_type(init), op.(init, result))
end

Base.mapreduce(f, op, x::FritArray; dims = :, init = NoInit()) = reduced(f, op, x, dims, init)
Base.mapreduce(f, op, x::FritArray, others::AbstractArray...; options...) =
    reduce(op, map(f, x, others...); options...)

# What Base's `sum` and `prod` do to small integers.
for (f, op) in ((:add_sum, :+), (:mul_prod, :*))
    @eval Base.$f(a::TracedNumber{<:Integer}, b::TracedNumber{<:Integer}) =
        (T = typeof(Base.$f(one(element_type(a)), one(element_type(b)))); $op(a % T, b % T))
end

function truths(f, x::FritArray)
    result = f === identity ? x : f.(x)
    return eltype(result) === Bool ? result : throw(TypeError(:any, Bool, zero(eltype(result))))
end

Base.any(f::Function, x::FritArray; dims = :) = reduce(|, truths(f, x); dims)
Base.all(f::Function, x::FritArray; dims = :) = reduce(&, truths(f, x); dims)
Base.count(f, x::FritArray; dims = :, init = 0) = sum(truths(f, x); dims, init)
for f in (:any, :all, :count)
    @eval Base.$f(x::FritArray; options...) = $f(identity, x; options...)
end

Base.extrema(f, x::FritArray) = minimum(f, x), maximum(f, x)
Base.extrema(x::FritArray) = extrema(identity, x)
Base.in(item, x::FritArray) = any(x .== item)

for (A, B) in ((FritArray, AbstractArray), (AbstractArray, FritArray), (FritArray, FritArray))
    @eval Base.:(==)(a::$A, b::$B) = size(a) == size(b) && all(a .== b)
end

const CARTESIAN_ADVICE = "there are no traced Cartesian indices; write `argmax(vec(x))`, or " *
                         "`Frit.onecold(x)` for each column"

for (f, find, best) in ((:argmax, :findmax, :maximum), (:argmin, :findmin, :minimum))
    @eval begin
        @eager function Base.$f(x::FritVector)
            return as_number(@op $(Symbol(:frit_, f))(x::Value, [1]::Axes, false::Bool)) + 1
        end
        Base.$find(x::FritVector) = $best(x), $f(x)
        Base.$f(::FritArray; dims = :) = throw(TraceError(CARTESIAN_ADVICE))
    end
end

@eager function mean_of(f, x::FritArray, dims)
    terms = f === identity ? x : f.(x)
    return reduction_result(reduce_mean(as_floats(terms), dims_of(x, dims)), dims)
end

@eager function variance_of(x::FritArray, corrected::Bool, mean, dims)
    list = dims_of(x, dims)
    if mean !== nothing
        return sum(abs2, x .- mean; dims) / (prod(size_of(x)[list]) - corrected)
    end
    value = @op frit_var(as_floats(x)::Value, list::Axes, true::Bool, corrected::Cdouble)
    return reduction_result(value, dims)
end

for (f, name) in ((:cumsum, :frit_cumulative_sum), (:cumprod, :frit_cumulative_prod))
    @eval @eager function Base.$f(x::FritArray; dims::Integer = ndims(x) == 1 ? 1 : 0)
        isempty(dims_of(x, dims)) && return copy(x)
        return as_array(@op $name(x::Value, (-dims)::Cint, false::Bool))
    end
    @eval Base.$f(x::FritVector) = $f(x; dims = 1)
end
