module FritLuxExt

using ChainRulesCore: rrule
using Frit: Frit, AutoFrit, FritArray, Generator, TracedNumber, Tracer, active_trace,
    call_compiled_once, opened
using Frit.Tracer: is_differentiating, overwrite!, recur, refuse_rules, room_for_gradient,
    store_gradient!, withgradient_as_zygote
using Lux: Lux, AbstractLuxLayer, Recurrence, StatefulLuxLayer, Training, known, static
using Lux.Training: TrainState
using LuxLib: LuxLib
using NNlib: NNlib
using Optimisers: Optimisers, ConstructionBase
using Random: Xoshiro

# Layers

"A layer has only settings, which are constants of a program."
Tracer.is_opaque(::AbstractLuxLayer) = true

LuxLib.Utils.within_autodiff(::FritArray) = static(is_differentiating())

for (X, W) in ((FritArray, Any), (Any, FritArray), (FritArray, FritArray))
    @eval LuxLib.Impl.conv(x::$X, w::$W, dims::NNlib.ConvDims) = NNlib.conv(x, w, dims)
end

Lux.WeightInitializers.DeviceAgnostic.get_backend_array(rng::Generator, T::Type, size::Integer...) =
    similar(rng.key, T, size)

"A sequence is given back as slices of one array, which the next layer can scan."
function scanned(layer::Recurrence, steps::FritArray, ps, st::NamedTuple)
    (_, st, last), ys = recur((nothing, st, nothing), steps) do (carry, st, _), x
        step = () -> Lux.apply(layer.cell, carry === nothing ? x : (x, carry), ps, st)
        (y, carry), st = layer.checkpointing ? Frit.checkpoint(step) : step()
        (carry, st, y), y
    end
    return known(layer.return_sequence) ? eachslice(ys; dims = ndims(ys)) : last, st
end

for Kind in (Recurrence{Lux.True}, Recurrence{Lux.False})
    @eval function (layer::$Kind)(x::FritArray, ps, st::NamedTuple)
        n = ndims(x)
        is_time_last = n == 2 || layer.ordering isa Lux.TimeLastIndex
        return scanned(layer, is_time_last ? x : permutedims(x, [1:n-2; n; n - 1]), ps, st)
    end
    @eval (layer::$Kind)(xs::Union{AbstractVector{<:FritArray},Slices{<:FritArray,<:Any,<:Any,<:Any,1}},
                         ps, st::NamedTuple) = scanned(layer, stack(xs), ps, st)
end

Tracer.rate_of(layer::StatefulLuxLayer, u, p, _) = layer(u, something(p, layer.ps))

function Tracer.rate_of(layer::AbstractLuxLayer, u, p, _)
    st = Lux.initialstates(Xoshiro(0), layer)
    isempty(Lux.Functors.fleaves(st; exclude = x -> !(x isa NamedTuple))) || throw(ArgumentError(
        "this layer has states; make the field `StatefulLuxLayer(layer, nothing, st)`"))
    return first(Lux.apply(layer, u, p, st))
end

# A TrainState in a trace. Its field for the count of steps is an `Int`, so the traced count rides
# in the field `cache`.

struct Counting{C,S}
    cache::C
    step::S
end

const TracedState = TrainState{<:Counting}
const CACHE, STEP = Base.fieldindex(TrainState, :cache), Base.fieldindex(TrainState, :step)

Tracer.role_of(::Type{<:TrainState}, field::Int, _) = field == STEP ? Tracer.COUNTER : Tracer.ITEM

function Base.getproperty(ts::TracedState, name::Symbol)
    return getfield(name in (:cache, :step) ? getfield(ts, :cache) : ts, name)
end
Tracer.field(ts::TracedState, i::Int) = getproperty(ts, fieldname(TrainState, i))

function Tracer.struct_holding(::Type{<:TrainState}, parts::Vector{Any})
    parts[STEP] isa Int || ((parts[CACHE], parts[STEP]) = (Counting(parts[CACHE], parts[STEP]), -1))
    return TrainState(parts...)
end

function ConstructionBase.setproperties(ts::TracedState, changes::NamedTuple)
    parts = Any[get(changes, name, getproperty(ts, name)) for name in fieldnames(TrainState)]
    return Tracer.struct_holding(TrainState, parts)
end

changed(ts::TrainState; changes...) = ConstructionBase.setproperties(ts, values(changes))

# Training

function differentiated(objective, model, ps, st, data)
    refuse_rules(rrule, (objective, model))
    (loss, st, stats), (gradient,) = withgradient_as_zygote(ps -> objective(model, ps, st, data), ps)
    return gradient, loss, stats, st
end

"Gives the states only if they could not be written in place."
function step!(objective, model, ps, st, optimiser, data, room)
    gradient, loss, stats, new = differentiated(objective, model, ps, st, data)
    stats = deepcopy(stats) # which may hold a parameter or a state
    new = overwrite!(st, new)
    Optimisers.update!(optimiser, ps, gradient)
    room isa Gradients && store_gradient!(room.arrays, gradient)
    return room === true ? gradient : nothing, loss, stats, new === st ? nothing : new
end

"What `single_train_step!` keeps in a state's cache, and writes the gradients into."
struct Gradients{T}
    arrays::T
end

"The first step moves the states to the parameters, since a generator on the host would be a constant."
function prepared(ts::TrainState)
    ts.cache isa Gradients && return ts
    active_trace() === nothing || return ts
    device = Tracer.is_on_device(ts.parameters) === true ? Lux.get_device(ts.parameters) : throw(
        ArgumentError("AutoFrit needs its arrays: `Lux.setup(rng, model) |> frit_device()`"))
    return changed(ts; states = device(ts.states), cache = Gradients(room_for_gradient(ts.parameters)))
end

function call(f::F, objective::O, ts::TrainState, arguments...) where {F,O}
    return call_compiled_once(f, (O, objectid(ts.model)), opened(objective), ts.model, ts.parameters,
                              ts.states, arguments...)
end

function Training.compute_gradients(::AutoFrit, objective::F, data, ts::TrainState; _...) where {F}
    ts = prepared(ts)
    gradient, loss, stats, states = call(differentiated, objective, ts, data)
    return gradient, loss, stats, changed(ts; states)
end

function Training.single_train_step!(::AutoFrit, objective::F, data, ts::TrainState;
                                     return_gradients = Val(true), _...) where {F}
    ts, is_wanted = prepared(ts), known(static(return_gradients))
    room = is_wanted && active_trace() === nothing ? ts.cache : is_wanted
    gradient, loss, stats, states = call(step!, objective, ts, ts.optimizer_state, data, room)
    return room isa Gradients ? room.arrays : gradient, loss, stats,
           changed(ts; states = something(states, ts.states), step = ts.step + 1)
end

function step(objective, model, ps, st, optimiser, data)
    gradient, loss, stats, st = differentiated(objective, model, ps, st, data)
    return gradient, loss, stats, st, Optimisers.update(optimiser, ps, gradient)
end

function Training.single_train_step(::AutoFrit, objective::F, data, ts::TrainState; _...) where {F}
    ts = prepared(ts)
    gradient, loss, stats, states, (optimizer_state, parameters) =
        call(step, objective, ts, ts.optimizer_state, data)
    return gradient, loss, stats, changed(ts; states, optimizer_state, parameters, step = ts.step + 1)
end

end
