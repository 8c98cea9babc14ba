module FritFluxExt

using ChainRulesCore: rrule
using Flux: Flux, AutoZygote
using Frit: AutoFrit, FritArray, FritError, Tracer, call_compiled_once, opened
using Frit.Tracer: is_on_device, recur, refuse_rules, require, withgradient_as_zygote
using Optimisers: Optimisers

Tracer.role_of(::Type{<:Union{Flux.Dropout,Flux.AlphaDropout}}, field::Int, value) =
    value isa Number || value isa Tuple ? Tracer.SETTING : Tracer.OPEN

function Flux.scan(cell, x::FritArray, state)
    n = ndims(x)
    steps = permutedims(x, [1; 3:n; 2])
    state, ys = recur((state, x) -> reverse(cell(x, state)), state, steps)
    return permutedims(ys, [1; ndims(ys); 2:ndims(ys)-1]), state
end

function differentiated(f, arguments...)
    foreach(rule -> refuse_rules(rule, (f, arguments)), (rrule, Flux.Zygote.ZygoteRules.adjoint))
    return withgradient_as_zygote(f, arguments...)
end

function Flux.withgradient(f::F, ::AutoFrit, arguments...) where {F}
    return call_compiled_once(differentiated, (F, typeof(arguments)), opened(f), arguments...)
end

Flux.gradient(f::F, ::AutoFrit, arguments...) where {F} =
    Flux.withgradient(f, AutoFrit(), arguments...).grad

const NOT_FINITE = "the loss is not finite"

function step!(loss, model, state, batch...)
    value, (gradient,) = differentiated(model -> loss(model, batch...), model)
    require(isfinite(value), :value, NOT_FINITE)
    Optimisers.update!(state, model, gradient)
    return
end

function Flux.train!(loss::F, ::AutoFrit, model, data, state; cb = nothing) where {F}
    cb === nothing || throw(ArgumentError("train! takes no callbacks; write a loop"))
    state isa Optimisers.AbstractRule && (state = Flux.setup(state, model))
    for (i, item) in enumerate(data)
        batch = item isa Tuple ? item : (item,)
        try
            call_compiled_once(step!, (F, typeof(model)), opened(loss), model, state, batch...)
        catch error
            error isa FritError && occursin(NOT_FINITE, error.message) || rethrow()
            throw(DomainError(i, "the loss is not finite on data item $i, so training has stopped"))
        end
    end
end

# Flux's default is Zygote, which would run a FritArray's ops one at a time. No signature says where
# a model's arrays are, so these methods take all models, and pass on those that are elsewhere.
# Where the type tells, Julia is spared seconds of inferring Zygote's code.

Base.@assume_effects :foldable mentions_frit(@nospecialize(T)) =
    T isa DataType && (T <: FritArray || any(mentions_frit, T.parameters))

is_frits(model) = mentions_frit(typeof(model)) || is_on_device(model) === true

const ForEnzyme = Union{Flux.EnzymeCore.Const,Flux.EnzymeCore.Duplicated}

for f in (:gradient, :withgradient)
    @eval function Flux.$f(loss::F, x, others...; options...) where {F}
        is_frits((x, others)) && return Base.inferencebarrier(Flux.$f)(loss, AutoFrit(), x, others...)
        return invoke(Flux.$f, Tuple{Any,Vararg{Any}}, loss, x, others...; options...)
    end
    @eval Flux.$f(loss::F, x::ForEnzyme, others::ForEnzyme...; options...) where {F} =
        invoke(Flux.$f, Tuple{Any,Vararg{ForEnzyme}}, loss, x, others...; options...)
end

function Flux.train!(loss, ad::AutoZygote, model, data, state; options...)
    is_frits(model) &&
        return Base.inferencebarrier(Flux.train!)(loss, AutoFrit(), model, data, state; options...)
    types = Tuple{Any,supertype(AutoZygote),Any,Any,Any}
    return invoke(Flux.train!, types, loss, ad, model, data, state; options...)
end

end
