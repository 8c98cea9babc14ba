# The rules of Optimisers.jl are traced as they are written, but for those that branch on a value.
module FritOptimisersExt

using Frit: Frit, FritArray, TracedNumber, Tracer, call_compiled_once, is_transpose
using Frit.Tracer: numbers_at_hand, numbers_on_device, overwrite!, require, run_once
using LinearAlgebra: norm
using Optimisers: Optimisers, AccumGrad, ClipNorm, Leaf, OptimiserChain, RAdam, Rprop, apply!

Optimisers.maywrite(x::FritArray) = !is_transpose(x)
Optimisers._assert_positive_eta(_, is_negative::TracedNumber{Bool}) =
    require(!is_negative, :value, "the learning rate cannot be negative")
Optimisers._eps(::Type{Float16}, e::TracedNumber) =
    ifelse(e == 0, Float16(0), max(Float16(1e-7), Float16(e)))

function Optimisers._setup(rule, x::FritArray; cache)
    Optimisers.isnumeric(x) || return @invoke Optimisers._setup(rule, x::Any; cache)
    initial(x) = numbers_on_device(Optimisers.init(rule, x))
    return get!(cache, x) do
        Leaf(rule, Frit.active_trace() === nothing ? run_once(initial, (x,), Union{}) : initial(x))
    end
end

# The gradient at a transposed place is a plain array, which Functors would take for a leaf.
Optimisers._grads!(found::IdDict, tree::NamedTuple{(:parent,)}, x::FritArray, dx::AbstractArray) =
    Optimisers._grads!(found, tree.parent, transpose(x), reshape(transpose(dx), size(transpose(x))))

# A count is never a constant of a program, even one that is not on the device.
Tracer.role_of(::Type{<:Leaf}, field::Int, _) = (Tracer.OPEN, Tracer.COUNTER, Tracer.CONCRETE)[field]

"The arrays that have a leaf, and the gradient at each of their places."
struct Update
    order::Int
    arrays::Vector{Any}
    gradients::Vector{Any}
end

Optimisers._grads!(::IdDict, ::Leaf, ::FritArray, ::Optimisers.Zero...) = nothing

function Optimisers._grads!(found::IdDict, leaf::Leaf, x::FritArray, gradients...)
    update = get!(() -> Update(length(found), [], []), found, leaf)
    any(array -> array === x, update.arrays) || push!(update.arrays, x)
    push!(update.gradients, gradients)
    return
end

function step!(updates::Vector{Any})
    for (leaf, arrays, gradients) in updates, x in arrays
        is_on_device = numbers_at_hand(leaf.state) !== leaf.state
        state, change = apply!(leaf.rule, numbers_at_hand(leaf.state), x, map(+, gradients...)...)
        Optimisers.subtract!(x, change)
        leaf.state = overwrite!(leaf.state, is_on_device ? numbers_on_device(state) : state)
    end
end

# The first array to be reached takes the step of all, which outside a trace is one compiled call.
function Optimisers._update!(::Leaf, x::FritArray; grads, params)
    get!(params, grads) do
        found = Pair{Leaf,Update}[pair for pair in grads if pair[2] isa Update && !pair[1].frozen]
        sort!(found; by = pair -> pair[2].order)
        family = foldl((h, (leaf, update)) -> hash(typeof(leaf), hash(length(update.arrays[1]), h)),
                       found; init = UInt(0))
        updates = Any[(leaf, update.arrays, update.gradients) for (leaf, update) in found]
        call_compiled_once(step!, family, updates)
    end
    return x
end

# Rules without branches

"The norm is taken, and checked, when the program runs."
function Optimisers.apply!(rule::ClipNorm, state, x::FritArray{T}, dx) where {T}
    gradient = Broadcast.materialize(dx)
    size = norm(gradient, rule.p)
    rule.throw && require(isfinite(size), :value, "a gradient's norm is not finite")
    return state, gradient .* T(min(rule.omega / size, 1))
end

Tracer.role_of(::Type{<:ClipNorm}, field::Int, _) = field == 1 ? Tracer.OPEN : Tracer.SETTING

function Optimisers.apply!(rule::Rprop, (previous, rate), x::FritArray{T}, dx) where {T}
    (shrink, grow), (least, most) = T.(rule.ell), T.(rule.gamma)
    agreement = previous .* dx
    rate = @. ifelse(agreement > 0, min(rate * grow, most),
                     ifelse(agreement < 0, max(rate * shrink, least), rate))
    kept = @. ifelse(agreement < 0, zero(T), T(dx))
    return (kept, rate), rate .* sign.(kept)
end

"Adam's step once its variance is tractable, rectified; and until then, momentum's."
function Optimisers.apply!(rule::RAdam, (m, v, powers, t), x::FritArray{T}, dx) where {T}
    (m, v, next), adam = apply!(Optimisers.Adam(rule.eta, rule.beta, rule.epsilon), (m, v, powers), x, dx)
    limit = real(2 / (1 - T(rule.beta[2])) - 1)
    ρ = real(limit - 2t * powers[2] / (1 - powers[2]))
    rectifier = sqrt(ifelse(ρ > 4, (ρ - 4) * (ρ - 2) * limit / ((limit - 4) * (limit - 2) * ρ), 1))
    return (m, v, next, t + 1), ifelse.(ρ > 4, adam .* rectifier, m ./ (1 - powers[1]) .* T(rule.eta))
end

"A step that is taken only if it `is_due`, where Optimisers.jl would give one or `nothing`."
struct Pending{B,A}
    is_due::B
    change::A
end

Optimisers.subtract!(x::FritArray, step::Pending) = x .= ifelse.(step.is_due, x .- step.change, x)

function Optimisers.apply!(rule::AccumGrad, (total, count), x::FritArray, dx)
    total .= ifelse.(count == 1, zero(eltype(total)), total) .+ dx ./ rule.n
    is_due = count == rule.n
    return (total, ifelse(is_due, one(count), count + one(count))), Pending(is_due, total)
end

Optimisers.apply!(chain::OptimiserChain, states, x::FritArray, dx, others...) =
    apply_in_turn(chain.opts, states, x, dx, others...)

function apply_in_turn(rules::Tuple, states::Tuple, x, dx, others...)
    (isempty(rules) || dx isa Optimisers.Zero) && return states, dx
    if dx isa Pending
        function due()
            later, change = apply_in_turn(rules, deepcopy(states), x, dx.change, others...)
            step = change isa Pending ? change : Pending(true, change)
            return later, Pending(step.is_due, eltype(x).(step.change))
        end
        return Frit.cond(dx.is_due, due, () -> (states, Pending(false, zero(x))))
    end
    state, change = apply!(rules[1], states[1], x, dx, others...)
    later, change = apply_in_turn(Base.tail(rules), Base.tail(states), x, change, others...)
    return (state, later...), change
end

end
