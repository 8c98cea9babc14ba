# Schedules, of the number of steps already taken.

export cosine_schedule, exponential_schedule, linear_schedule, warmup_cosine_schedule

"A schedule's result, at full precision."
scheduled(value::Value) = as_number(as_type(Float64, value))

"From `first` to `last` over the `steps` that follow `after`."
@eager function linear_schedule(step::Number, first::Real, last::Real, steps::Integer;
                                after::Integer = 0)
    return scheduled(@op frit_linear_schedule(
        as_weak(step)::Value, first::Cdouble, last::Cdouble, steps::Int64, after::Int64))
end

"`first`, times `rate` for every `steps` that follow `after`: smoothly, unless `staircase`."
@eager function exponential_schedule(step::Number, first::Real, rate::Real, steps::Integer;
                                     after::Integer = 0, staircase::Bool = false)
    return scheduled(@op frit_exponential_schedule(
        as_weak(step)::Value, first::Cdouble, rate::Cdouble, steps::Int64, after::Int64,
        staircase::Bool))
end

"From `first` to `last` over `steps`, along half a period of a cosine."
@eager cosine_schedule(step::Number, first::Real, last::Real, steps::Integer) = scheduled(
    @op frit_cosine_schedule(as_weak(step)::Value, first::Cdouble, last::Cdouble, steps::Int64))

"Linear from `first` to `peak` over `warmup` steps, then a cosine that reaches `last` at `steps`."
@eager function warmup_cosine_schedule(step::Number, first::Real, peak::Real, last::Real,
                                       warmup::Integer, steps::Integer)
    return scheduled(@op frit_warmup_cosine_schedule(
        as_weak(step)::Value, first::Cdouble, peak::Cdouble, last::Cdouble, warmup::Int64,
        steps::Int64))
end
