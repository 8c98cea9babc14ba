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

state_count(optimizer::Optimizer, count::Int) =
    Int(@c frit_optimizer_state_count(optimizer::Optimizer, count::Cint)::Cint)

"""
The library's chain for a rule and `count` parameters. A scheduled rate is taken at the count of
steps in `arrays`. Without those, the chain serves only to make or describe a state.
"""
function chained(rule::AbstractRule, count::Int, arrays = nothing)
    parts = Optimizer[]
    for link in links(rule)
        rate = has_rate(link) && arrays !== nothing ? link.eta : 0
        if is_scheduled(link)
            push!(parts, @op frit_count_steps(graph()::Ptr{Cvoid})::Optimizer)
            entry = sum(part -> state_count(part, count), parts)
            arrays === nothing || (rate = rate(arrays[entry][]))
        end
        push!(parts, optimizer(link, rate))
    end
    isempty(parts) && push!(parts, optimizer(Descent(), 1))
    return @op frit_chain(parts::Ptr{Optimizer}, length(parts)::Cint)::Optimizer
end

"For each array of the library's state, the parameter that it belongs to, or 0 for a count of steps."
owners(chain::Optimizer, count::Int) = Int[
    1 + @c frit_optimizer_state_parameter(chain::Optimizer, count::Cint, entry::Cint)::Cint
    for entry in 0:state_count(chain, count)-1]

"The places of a model's float arrays, of which tied ones count once."
function parameter_places(flat::Flat, ties::Vector{Tie})
    places = Int[i for (i, x) in enumerate(flat.leaves) if x isa AbstractArray && is_inexact(x)]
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
    chain = chained(rule, length(parameters))
    initial = fill(NO_VALUE, state_count(chain, length(parameters)))
    models = Value[filled(zero(element_type(x)), size_of(x)) for x in parameters]
    @op frit_optimizer_init(chain::Optimizer, models::Values, initial::Values)::Cvoid
    arrays = FritArray[as_array(value) for value in initial]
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

"Turns gradients into `steps`, in place, for those of the `count` parameters that `active` lists."
function take_step!(state::OptimiserState, steps::Vector{Value}, parameters::Vector{Value},
                    active::Vector{Int}, count::Int)
    (; rule, arrays), missed = state, state.arrays[end]
    chain = chained(rule, count, arrays)
    owner = owners(chain, count)
    entries = findall(in(Set([0; active])), owner)
    # Each parameter goes by the number of steps that it has taken itself.
    own() = isempty(missed) ? 0 : length(active) == count ? missed : missed[active]
    kept = Value[owner[j] == 0 ? elementwise(:subtract, Value[arrays[j], own()]) : arrays[j]
                 for j in entries]
    @op frit_optimizer_update(chain::Optimizer, steps::Ptr{Value}, parameters::Values,
                              steps::Ptr{Value}, kept::Values)::Cvoid
    for (j, new) in zip(entries, kept)
        store!(arrays[j], owner[j] == 0 ? elementwise(:add, Value[arrays[j], 1]) : new)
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
    take_step!(state, steps, parameters, active, length(places))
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
    arrays, sign, used = FritArray[map(copy, arrays); [zero_array(Int, [count])]], 1, 0
    for link in links(rule)
        owner = owners(chained(link, count), count)
        factor = link isa RMSProp ? 1 : sign
        if link isa Union{Momentum,Nesterov}
            factor *= is_scheduled(link) ? link.eta(max(arrays[used+1][] - 1, 0)) : link.eta
        end
        for entry in first(findall(>(0), owner), count)
            arrays[used+entry] .*= factor
        end
        has_rate(link) && (sign = -sign)
        used += length(owner)
    end
    return arrays
end

"Brings a state to today's format. If it keeps no moments, it cannot tell its count of parameters."
function upgrade!(state::OptimiserState)
    (; rule, arrays) = state
    !isempty(arrays) && arrays[end] isa FritVector{Int} && return state
    kept(count) = state_count(chained(rule, count), count)
    shared, with_one = run_once(() -> (kept(0), kept(1)), (), Union{})
    count = (length(arrays) - shared) ÷ max(with_one - shared, 1)
    copy!(arrays, upgraded(rule, arrays, count))
    return state
end
