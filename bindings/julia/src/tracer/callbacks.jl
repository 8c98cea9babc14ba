# Julia functions that the library calls while it traces: an ODE's field.

"The user's function as the library's callback sees it. No exception may pass through the library."
mutable struct Callback
    const f::Any
    failure::Any
end

"Calls `action` on the function of the `Callback` at `address`, and fails the graph if it throws."
function guarded(action, address::Ptr{Cvoid})
    callback = unsafe_pointer_to_objref(address)::Callback
    trace = current_trace()
    outer, trace.region = trace.region, address # the library may call from a loop of its own
    try
        without_draws(() -> action(callback.f))
    catch error
        callback.failure = something(callback.failure, Some(explained(error)))
        @c frit_graph_fail(trace.graph::Ptr{Cvoid}, status_code(:value)::Cint,
                           "a callback failed"::Cstring)::Cvoid
    end
    trace.region = outer
    return nothing
end

"Makes calls into the library that may call back, and throws what a callback threw."
function calling_back(action, callbacks::Vector{Callback})
    try
        return GC.@preserve callbacks action()
    catch
        for callback in callbacks
            callback.failure === nothing || throw(callback.failure)
        end
        rethrow()
    end
end
