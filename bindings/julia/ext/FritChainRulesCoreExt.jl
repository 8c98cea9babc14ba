# What a program hides from Zygote is hidden from Frit's derivatives too.
module FritChainRulesCoreExt

using ChainRulesCore: ChainRulesCore
using Frit: FritArray, TracedNumber, active_trace, stop_gradient
using Frit.Tracer: without_derivatives

ChainRulesCore.ignore_derivatives(x::Union{FritArray,TracedNumber}) = stop_gradient(x)

# A closure's type does not say that it is traced, so the method for all functions is replaced.
# Julia allows that only outside precompilation. Where there is no trace it calls `f`, as before.
function __init__()
    ccall(:jl_generating_output, Cint, ()) == 1 && return
    Base.delete_method(which(ChainRulesCore.ignore_derivatives, (Function,)))
    @eval function ChainRulesCore.ignore_derivatives(f::F) where {F<:Function}
        trace = active_trace()
        stores = trace === nothing ? 0 : length(trace.stores)
        result = f()
        return trace === nothing ? result : without_derivatives(result, stores)::typeof(result)
    end
end

end
