# The rules of Optimisers.jl, as optimisers of the library.

export Adam, AdamW, ClipGlobalNorm, Descent, Momentum, Nesterov, OptimiserChain, RMSProp,
    WeightDecay

"""
A rule turns a gradient into a step, which is subtracted from the parameter. Its `eta` is a number,
which is an input of the compiled program, or a function of the number of steps taken. Its other
settings are constants. All may be given by name, as in `Adam(; eta = 0.01)`.
"""
abstract type AbstractRule end

valid_rate(eta) = eta isa Element && eta < 0 ?
    throw(DomainError(eta, "a learning rate must not be negative")) : eta

"`Descent(eta = 0.1)`"
struct Descent{E} <: AbstractRule
    eta::E
end
Descent(; eta = 0.1) = Descent(eta)

"`Momentum(eta = 0.01, rho = 0.9)`, whose step is its velocity, `v = rho * v + eta * gradient`."
struct Momentum{E} <: AbstractRule
    eta::E
    rho::Float64
    Momentum(eta, rho = 0.9) = new{typeof(eta)}(valid_rate(eta), rho)
end
Momentum(; eta = 0.01, rho = 0.9) = Momentum(eta, rho)

"`Nesterov(eta = 0.001, rho = 0.9)`"
struct Nesterov{E} <: AbstractRule
    eta::E
    rho::Float64
    Nesterov(eta, rho = 0.9) = new{typeof(eta)}(valid_rate(eta), rho)
end
Nesterov(; eta = 0.001, rho = 0.9) = Nesterov(eta, rho)

"`RMSProp(eta = 0.001, rho = 0.9, epsilon = 1e-8)`, with `epsilon` added to the root."
struct RMSProp{E} <: AbstractRule
    eta::E
    rho::Float64
    epsilon::Float64
    RMSProp(eta, rho = 0.9, epsilon = 1e-8) = new{typeof(eta)}(valid_rate(eta), rho, epsilon)
end
RMSProp(; eta = 0.001, rho = 0.9, epsilon = 1e-8) = RMSProp(eta, rho, epsilon)

"`Adam(eta = 0.001, beta = (0.9, 0.999), epsilon = 1e-8)`"
struct Adam{E} <: AbstractRule
    eta::E
    beta::NTuple{2,Float64}
    epsilon::Float64
    Adam(eta, beta = (0.9, 0.999), epsilon = 1e-8) =
        new{typeof(eta)}(valid_rate(eta), beta, epsilon)
end
Adam(; eta = 0.001, beta = (0.9, 0.999), epsilon = 1e-8) = Adam(eta, beta, epsilon)

"""
`AdamW(eta = 0.001, beta = (0.9, 0.999), lambda = 0, epsilon = 1e-8)`, which takes `eta * lambda`
of each parameter away at each step.
"""
struct AdamW{E} <: AbstractRule
    eta::E
    beta::NTuple{2,Float64}
    lambda::Float64
    epsilon::Float64
    AdamW(eta, beta = (0.9, 0.999), lambda = 0, epsilon = 1e-8) =
        new{typeof(eta)}(valid_rate(eta), beta, lambda, epsilon)
end
AdamW(; eta = 0.001, beta = (0.9, 0.999), lambda = 0, epsilon = 1e-8) =
    AdamW(eta, beta, lambda, epsilon)

"`ClipGlobalNorm(limit)` scales all gradients so that the norm of them together is at most `limit`."
struct ClipGlobalNorm <: AbstractRule
    limit::Float64
end

"`WeightDecay(lambda = 5e-4)` adds `lambda` times each parameter to what it is given."
struct WeightDecay <: AbstractRule
    lambda::Float64
end
WeightDecay(; lambda = 5e-4) = WeightDecay(lambda)

"`OptimiserChain(rules...)`, in which each takes the step of the one before as its gradient."
struct OptimiserChain{R<:Tuple} <: AbstractRule
    rules::R
    OptimiserChain(rules::AbstractRule...) = new{typeof(rules)}(rules)
end

"The rules of a chain, and of the chains in it, in order."
links(rule::AbstractRule) = Any[rule]
links(chain::OptimiserChain) = Any[link for rule in chain.rules for link in links(rule)]

has_rate(rule::AbstractRule) = hasfield(typeof(rule), :eta)
is_scheduled(rule::AbstractRule) = has_rate(rule) && !(rule.eta isa Number)

with_rate(chain::OptimiserChain, eta) =
    OptimiserChain(map(rule -> with_rate(rule, eta), chain.rules)...)

function with_rate(rule::AbstractRule, eta)
    has_rate(rule) || return rule
    is_scheduled(rule) && throw(ArgumentError("a rate that follows a schedule cannot be adjusted"))
    return new_struct(typeof(rule), Any[oftype(rule.eta, eta); children(FIELDS, rule)[2:end]])
end

const Optimizer = Ptr{Cvoid}

"""
The library's optimiser that gives a rule's step, at the rate `eta` if the rule has one. The
library's steps are to be added, so its rate is the negative.
"""
optimizer(rule::AbstractRule, eta::Number) = optimizer(rule, as_weak(-float(eta)))

optimizer(::Descent, rate::Value) = @op frit_sgd(rate::Value, NO_VALUE::Value)::Optimizer
optimizer(rule::RMSProp, rate::Value) = @op frit_rmsprop_epsilon_outside(
    rate::Value, as_weak(rule.rho)::Value, as_weak(rule.epsilon)::Value)::Optimizer
optimizer(rule::Adam, rate::Value) = @op frit_adam(rate::Value, as_weak(rule.beta[1])::Value,
    as_weak(rule.beta[2])::Value, as_weak(rule.epsilon)::Value)::Optimizer
optimizer(rule::AdamW, rate::Value) = @op frit_adamw(rate::Value, as_weak(rule.beta[1])::Value,
    as_weak(rule.beta[2])::Value, as_weak(rule.epsilon)::Value,
    as_weak(rule.lambda)::Value)::Optimizer
optimizer(rule::ClipGlobalNorm, ::Value) =
    @op frit_clip_by_global_norm(as_weak(rule.limit)::Value)::Optimizer
optimizer(rule::WeightDecay, ::Value) =
    @op frit_add_decayed_weights(as_weak(rule.lambda)::Value)::Optimizer

# The rate goes before the velocity, so a new rate leaves what has been gathered as it is.
for (Rule, name) in (Momentum => :frit_sgd, Nesterov => :frit_nesterov)
    @eval function optimizer(rule::$Rule, rate::Value)
        gathering = @op $name(as_weak(-1.0)::Value, as_weak(rule.rho)::Value)::Optimizer
        parts = Optimizer[optimizer(Descent(), rate), gathering]
        return @op frit_chain(parts::Ptr{Optimizer}, length(parts)::Cint)::Optimizer
    end
end
