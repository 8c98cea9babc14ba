# Optimisers, used as those of Optimisers.jl are: `setup`, then `update!`.

export Adam, AdamW, ClipGlobalNorm, Descent, Momentum, Nesterov, OptimiserChain, RMSProp,
    WeightDecay, adjust!, cosine_schedule, exponential_schedule, linear_schedule, setup, update,
    update!, warmup_cosine_schedule

"""
A rule for changing parameters. Its `eta` is a number, which is an input of the compiled program, or
a function of the number of steps taken. Its other settings are constants.
"""
abstract type AbstractRule end

"`Descent(eta = 0.1)`"
struct Descent{E} <: AbstractRule
    eta::E
end
Descent() = Descent(0.1)

"`Momentum(eta = 0.01, rho = 0.9)`"
struct Momentum{E} <: AbstractRule
    eta::E
    rho::Float64
    Momentum(eta = 0.01, rho = 0.9) = new{typeof(eta)}(eta, rho)
end

"`Nesterov(eta = 0.001, rho = 0.9)`"
struct Nesterov{E} <: AbstractRule
    eta::E
    rho::Float64
    Nesterov(eta = 0.001, rho = 0.9) = new{typeof(eta)}(eta, rho)
end

"`RMSProp(eta = 0.001, rho = 0.9, epsilon = 1e-8)`, with `epsilon` under the root."
struct RMSProp{E} <: AbstractRule
    eta::E
    rho::Float64
    epsilon::Float64
    RMSProp(eta = 0.001, rho = 0.9, epsilon = 1e-8) = new{typeof(eta)}(eta, rho, epsilon)
end

"`Adam(eta = 0.001, beta = (0.9, 0.999), epsilon = 1e-8)`"
struct Adam{E} <: AbstractRule
    eta::E
    beta::NTuple{2,Float64}
    epsilon::Float64
    Adam(eta = 0.001, beta = (0.9, 0.999), epsilon = 1e-8) = new{typeof(eta)}(eta, beta, epsilon)
end

"""
`AdamW(eta = 0.001, beta = (0.9, 0.999), lambda = 0, epsilon = 1e-8)`, which takes `eta * lambda`
of each parameter away at each step.
"""
struct AdamW{E} <: AbstractRule
    eta::E
    beta::NTuple{2,Float64}
    lambda::Float64
    epsilon::Float64
    AdamW(eta = 0.001, beta = (0.9, 0.999), lambda = 0, epsilon = 1e-8) =
        new{typeof(eta)}(eta, beta, lambda, epsilon)
end

"`ClipGlobalNorm(limit)` scales all gradients so that the norm of them together is at most `limit`."
struct ClipGlobalNorm <: AbstractRule
    limit::Float64
end

"`WeightDecay(lambda)` adds `lambda` times each parameter to its gradient."
struct WeightDecay <: AbstractRule
    lambda::Float64
end

"`OptimiserChain(rules...)`, in which each takes the updates of the one before as its gradients."
struct OptimiserChain{R<:Tuple} <: AbstractRule
    rules::R
    OptimiserChain(rules::AbstractRule...) = new{typeof(rules)}(rules)
end

const Optimizer = Ptr{Cvoid}

optimizer(::Descent, eta) = @op frit_sgd(eta::Value, NO_VALUE::Value)::Optimizer
optimizer(rule::Momentum, eta) = @op frit_sgd(eta::Value, as_weak(rule.rho)::Value)::Optimizer
optimizer(rule::Nesterov, eta) = @op frit_nesterov(eta::Value, as_weak(rule.rho)::Value)::Optimizer
optimizer(rule::RMSProp, eta) = @op frit_rmsprop(
    eta::Value, as_weak(rule.rho)::Value, as_weak(rule.epsilon)::Value, NO_VALUE::Value)::Optimizer
optimizer(rule::Adam, eta) = @op frit_adam(eta::Value, as_weak(rule.beta[1])::Value,
    as_weak(rule.beta[2])::Value, as_weak(rule.epsilon)::Value)::Optimizer
optimizer(rule::AdamW, eta) = @op frit_adamw(eta::Value, as_weak(rule.beta[1])::Value,
    as_weak(rule.beta[2])::Value, as_weak(rule.epsilon)::Value,
    as_weak(rule.lambda)::Value)::Optimizer

function trace_schedule(step::Value, user::Ptr{Cvoid})
    rate = Ref(NO_VALUE)
    guarded(schedule -> rate[] = as_weak(schedule(as_number(as_type(Int, step)))), user)
    return rate[]
end

"The library's optimiser for a rule. The callbacks of its schedules are added to the list."
function optimizer!(callbacks::Vector{Callback}, rule::AbstractRule)
    rule.eta isa Number && return optimizer(rule, as_weak(rule.eta))
    push!(callbacks, Callback(rule.eta, nothing))
    schedule = @cfunction(trace_schedule, Value, (Value, Ptr{Cvoid}))
    return @op frit_with_schedule(
        optimizer(rule, as_weak(1.0))::Optimizer, schedule::Ptr{Cvoid},
        callbacks[end]::Any)::Optimizer
end

optimizer!(::Vector{Callback}, rule::ClipGlobalNorm) =
    @op frit_clip_by_global_norm(as_weak(rule.limit)::Value)::Optimizer
optimizer!(::Vector{Callback}, rule::WeightDecay) =
    @op frit_add_decayed_weights(as_weak(rule.lambda)::Value)::Optimizer

function optimizer!(callbacks::Vector{Callback}, chain::OptimiserChain)
    parts = Optimizer[optimizer!(callbacks, rule) for rule in chain.rules]
    return @op frit_chain(parts::Ptr{Optimizer}, length(parts)::Cint)::Optimizer
end

"What [`setup`](@ref) gives: a rule, and the arrays that it keeps from step to step."
mutable struct OptimiserState{R<:AbstractRule}
    rule::R
    const arrays::Vector{FritArray}
end

is_parameter(leaf) = leaf isa AbstractArray && is_float(leaf)

"""
    state = Frit.setup(rule, model)

The state of an optimiser for the float arrays in `model`, on their device.
"""
function setup(rule::AbstractRule, model)
    active_trace() === nothing && return run_once(model -> setup(rule, model), (model,), Union{})
    parameters = Value[Value(leaf) for leaf in leaves(model) if is_parameter(leaf)]
    isempty(parameters) && throw(ArgumentError("a $(typeof(model)) has no float arrays to train"))
    handle, count = optimizer!(Callback[], rule), length(parameters)
    state_count = @c frit_optimizer_state_count(handle::Optimizer, count::Cint)::Cint
    state = Vector{Value}(undef, state_count)
    @op frit_optimizer_init(handle::Optimizer, parameters::Ptr{Value}, count::Cint,
                            state::Values)::Cvoid
    return OptimiserState(rule, FritArray[as_array(value) for value in state])
end

"""
    Frit.update!(state, model, grad) -> (state, model)

Takes one step, in place. `grad` has the structure of `model`, as [`gradient`](@ref) gives it.
"""
function update!(state::OptimiserState, model, grad)
    active_trace() === nothing && return (jit(update!, state, model, grad); (state, model))
    flat = flatten(model, Union{})
    chosen = Bool[is_parameter(leaf) for leaf in flat.leaves]
    updates, arrays = values_like(flat, grad, "a gradient")[chosen], flat.leaves[chosen]
    parameters, kept = Value[Value(x) for x in arrays], Value[Value(x) for x in state.arrays]
    callbacks = Callback[]
    calling_back(callbacks) do
        @op frit_optimizer_update(
            optimizer!(callbacks, state.rule)::Optimizer, updates::Ptr{Value}, parameters::Values,
            updates::Ptr{Value}, kept::Values)::Cvoid
    end
    foreach(store!, state.arrays, kept)
    for (array, update) in zip(arrays, updates)
        store!(array, elementwise(:add, Value[array, update]))
    end
    return state, model
end

"""
    Frit.update(state, model, grad) -> (state, model)

As [`update!`](@ref), on copies.
"""
function update(state::OptimiserState, model, grad)
    active_trace() === nothing && return jit(update, state, model, grad)
    copies(tree) = fmap(leaf -> like(leaf, Value(leaf)), tree)
    return update!(copies(state), copies(model), grad)
end

"""
    Frit.adjust!(state, eta)

Changes the learning rate, which compiles nothing.
"""
adjust!(state::OptimiserState, eta::Real) = (state.rule = with_rate(state.rule, eta); state)

with_rate(chain::OptimiserChain, eta) =
    OptimiserChain(map(rule -> with_rate(rule, eta), chain.rules)...)

function with_rate(rule::AbstractRule, eta)
    hasfield(typeof(rule), :eta) || return rule
    rule.eta isa Number || throw(ArgumentError("a rate that follows a schedule cannot be adjusted"))
    return new_struct(typeof(rule), Any[oftype(rule.eta, eta); children(FIELDS, rule)[2:end]])
end

# Schedules, of the number of steps already taken.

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
