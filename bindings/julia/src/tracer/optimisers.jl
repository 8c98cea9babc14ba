# Training, as with Optimisers.jl: `setup`, then `update!`.

export adjust!, setup, update, update!

"""
What [`setup`](@ref) gives: a rule, and the arrays that it keeps from step to step. Those of each
link of a chain come in turn. The last counts the steps that each parameter has had no gradient in.
"""
mutable struct OptimiserState{R<:AbstractRule}
    rule::R
    const arrays::Vector{FritArray}
end

"A link of a chain, and where its arrays are in the state."
struct Link
    rule::AbstractRule
    schedule::UnitRange{Int} # the count of steps for a schedule, if it has one
    counts::UnitRange{Int}   # the count that the rule itself keeps, if any
    slots::Matrix{Int}       # parameters by kinds of moment
end

"The links of a rule for `count` parameters, and how many arrays they keep."
function lay_out(rule::AbstractRule, count::Int)
    found, used = Link[], 0
    next(length) = used+1:(used += length)
    for link in links(rule)
        handle = optimizer(link, 0)
        kept(count) = Int(@c frit_optimizer_state_count(handle::Optimizer, count::Cint)::Cint)
        kinds = kept(1) - kept(0)
        schedule, counts = next(is_scheduled(link)), next(kept(0))
        slots = reshape(collect(next(count * kinds)), count, kinds)
        push!(found, Link(link, schedule, counts, slots))
    end
    return found, used
end

"The places of a model's float arrays, of which tied ones count once."
function parameter_places(flat::Flat, ties::Vector{Tie})
    places = Int[i for (i, x) in enumerate(flat.leaves) if x isa AbstractArray && is_float(x)]
    return setdiff(places, Int[tie.place for tie in ties])
end

zero_array(T::Type, size::Vector{Int}) = as_array(filled(zero(T), size))

"""
    state = Frit.setup(rule, model)

The state of an optimiser for the float arrays in `model`, on their device. An array that is at
several places, as it is or transposed, is one parameter.
"""
function setup(rule::AbstractRule, model)
    active_trace() === nothing && return run_once(model -> setup(rule, model), (model,), Union{})
    flat = flatten(model, Union{})
    parameters = flat.leaves[parameter_places(flat, ties_among(flat.leaves))]
    isempty(parameters) && throw(ArgumentError("a $(typeof(model)) has no float arrays to train"))
    chain, total = lay_out(rule, length(parameters))
    arrays = FritArray[zero_array(Int, Int[]) for _ in 1:total]
    for link in chain, (i, parameter) in enumerate(parameters), entry in link.slots[i, :]
        arrays[entry] = zero_array(element_type(parameter), size_of(parameter))
    end
    return OptimiserState(rule, push!(arrays, zero_array(Int, [length(parameters)])))
end

"The gradient of each leaf, or `nothing`. That of a tie's source is the sum over all its places."
function summed_gradients(flat::Flat, ties::Vector{Tie}, grad)
    parts = Any[part === nothing ? nothing : as_array(value) for (part, value) in
                zip(aligned(flat.layout, grad), values_like(flat, grad, "a gradient"))]
    for (; place, source, is_transposed) in ties
        parts[place] === nothing && continue
        part = is_transposed ? reshape(parts[place]', size(flat.leaves[source])) : parts[place]
        parts[source] = parts[source] === nothing ? part : parts[source] .+ part
    end
    return parts
end

"Passes `steps`, of the parameters that `active` lists, through a link."
function apply_link!(link::Link, arrays::Vector{FritArray}, steps::Vector{Value},
                     parameters::Vector{Value}, active::Vector{Int})
    rule, missed = link.rule, arrays[end]
    rate = is_scheduled(rule) ? rule.eta(arrays[only(link.schedule)][]) :
           has_rate(rule) ? rule.eta : 0
    moments = FritArray[arrays[link.slots[i, kind]] for kind in axes(link.slots, 2) for i in active]
    # Each parameter goes by the number of steps that it has taken itself.
    kept = Value[]
    for j in link.counts
        own = length(active) == length(missed) ? missed : missed[active]
        push!(kept, elementwise(:subtract, Value[arrays[j], own]))
    end
    append!(kept, Value[moment for moment in moments])
    @op frit_optimizer_update(optimizer(rule, rate)::Optimizer, steps::Ptr{Value},
                              parameters::Values, steps::Ptr{Value}, kept::Values)::Cvoid
    foreach(store!, moments, last(kept, length(moments)))
    for j in [link.schedule; link.counts]
        store!(arrays[j], elementwise(:add, Value[arrays[j], 1]))
    end
end

"""
    Frit.update!(state, model, grad) -> (state, model)

Takes one step, in place. `grad` has the structure of `model`, as [`gradient`](@ref) gives it. Where
it has `nothing`, the parameter and its state stay as they are.
"""
function update!(state::OptimiserState, model, grad)
    active_trace() === nothing && return (jit(update!, state, model, grad); (state, model))
    flat, missed = flatten(model, Union{}), state.arrays[end]
    ties = ties_among(flat.leaves)
    places = parameter_places(flat, ties)
    length(missed) in (0, length(places)) || throw(ArgumentError(
        "the state was set up for $(length(missed)) arrays, and the model has $(length(places)). " *
        "Tied arrays count once, but come apart in the state of a loop and in the arguments of " *
        "a saved function"))
    gradients = summed_gradients(flat, ties, grad)[places]
    is_idle = Bool[gradient === nothing for gradient in gradients]
    active = findall(!, is_idle)
    arrays = flat.leaves[places[active]]
    steps, parameters = Value[gradients[i] for i in active], Value[x for x in arrays]
    for link in first(lay_out(state.rule, length(places)))
        apply_link!(link, state.arrays, steps, parameters, active)
    end
    any(is_idle) && !isempty(missed) && (missed .+= is_idle)
    for (array, step) in zip(arrays, steps)
        store!(array, elementwise(:subtract, Value[array, step]))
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
    Frit.adjust!(state; eta)

Changes the learning rate, which compiles nothing.
"""
adjust!(state::OptimiserState, eta::Real) = (state.rule = with_rate(state.rule, eta); state)
adjust!(state::OptimiserState; eta::Real) = adjust!(state, eta)

# Saved states come in a second format, the library's own. It lacks the last array, a velocity is
# without its rate, and each link that has a rate negates what the later ones see.

"The arrays of a state for `count` parameters, from those in the library's format."
@eager function upgraded(rule::AbstractRule, arrays::Vector{FritArray}, count::Int)
    chain = first(lay_out(rule, count))
    arrays, sign = FritArray[map(copy, arrays); [zero_array(Int, [count])]], 1
    for link in chain
        factor = link.rule isa RMSProp ? 1 : sign
        if link.rule isa Union{Momentum,Nesterov}
            eta = link.rule.eta
            factor *= eta isa Number ? eta : eta(max(arrays[only(link.schedule)][] - 1, 0))
        end
        for entry in first(vec(link.slots), count)
            arrays[entry] .*= factor
        end
        has_rate(link.rule) && (sign = -sign)
    end
    return arrays
end

"Brings a state to today's format. If it keeps no moments, it cannot tell its count of parameters."
function upgrade!(state::OptimiserState)
    (; rule, arrays) = state
    !isempty(arrays) && arrays[end] isa FritVector{Int} && return state
    shared, with_one = run_once(() -> (last(lay_out(rule, 0)), last(lay_out(rule, 1))), (), Union{})
    count = (length(arrays) - shared) ÷ max(with_one - shared, 1)
    copy!(arrays, upgraded(rule, arrays, count))
    return state
end
