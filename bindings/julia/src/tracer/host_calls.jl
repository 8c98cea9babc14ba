# Julia functions that compiled code calls, each time that it runs.

export debug_callback, debug_print, pure_callback

"A `frit_host_array`."
struct HostArray
    dtype::DType
    shape::Shape
    data::Ptr{Cvoid}
end

"A function, and how to give it arrays in host memory."
mutable struct HostCall
    const f::Any
    const layout::Layout
    const forms::Vector{Any} # for each leaf, what makes it from an `Array`
end

form_of(leaf) = leaf isa Number ? only : is_row(leaf) ? transpose ∘ vec : identity

"The `HostCall` that the current trace keeps for `f`, and the values to pass to it."
function host_call(f, arguments::Tuple)
    flat = flatten(arguments, Union{})
    call = HostCall(f, flat.layout, Any[form_of(leaf) for leaf in flat.leaves])
    push!(current_trace().host_calls, call)
    return call, Value[Value(leaf) for leaf in flat.leaves]
end

function as_julia(array::HostArray)
    data = Ptr{eltype(array.dtype)}(array.data)
    return unsafe_wrap(Array, data, (size_of(array.shape)...,))
end

function store_results!(results::Vector{HostArray}, tree)
    parts = flatten(tree, Element; reach = SETTING).leaves
    length(parts) == length(results) || throw(ArgumentError(
        "pure_callback: the function gave $(length(parts)) results, not $(length(results))"))
    for (part, result) in zip(parts, map(as_julia, results))
        size(part) == size(result) || throw(DimensionMismatch(
            "pure_callback: a result has the size $(size(part)), not $(size(result))"))
        result .= part
    end
end

const CALLING_BACK = Pair{Int,Task}[] # with its thread, each task that is in a callback
const CALLING_BACK_LOCK = Threads.SpinLock()

"""
Runs `action`, which may yield, under the library's frames. Those keep state in their thread, so the
task stays on it, and goes on only when any that has entered the library since has left it again.
"""
function holding_thread(action)
    task, thread = current_task(), Threads.threadid()
    was_sticky, task.sticky = task.sticky, true
    @lock CALLING_BACK_LOCK push!(CALLING_BACK, thread => task)
    function leaves()
        place = findlast(entry -> entry.first == thread, CALLING_BACK)
        is_innermost = CALLING_BACK[place].second === task
        is_innermost && deleteat!(CALLING_BACK, place)
        return is_innermost
    end
    try
        action()
    finally
        while !lock(leaves, CALLING_BACK_LOCK)
            yield()
        end
        task.sticky = was_sticky
    end
end

const HAS_THROWN = "it threw an exception"

function call_julia(arguments::Ptr{HostArray}, argument_count::Cint, results::Ptr{HostArray},
                    result_count::Cint, address::Ptr{Cvoid})
    call = unsafe_pointer_to_objref(address)::HostCall
    try
        arrays = Any[form(copy(as_julia(unsafe_load(arguments, i))))
                     for (i, form) in enumerate(call.forms)]
        holding_thread() do
            tree = task_local_storage(TRACE_KEY, nothing) do
                Base.invokelatest(call.f, unflatten(call.layout, arrays)...)
            end
            result_count > 0 &&
                store_results!(HostArray[unsafe_load(results, i) for i in 1:result_count], tree)
        end
        return Ptr{UInt8}(C_NULL)
    catch error
        task_local_storage(CALLBACK_FAILURE, error)
        return pointer(HAS_THROWN)
    end
end

julia_caller() = @cfunction(call_julia, Ptr{UInt8},
                            (Ptr{HostArray}, Cint, Ptr{HostArray}, Cint, Ptr{Cvoid}))

"""
    Frit.debug_callback(f, args...)

Calls `f(args...)` on plain arrays and numbers, each time that the compiled code gets here. What
`f` throws fails the call, which then changes nothing.
"""
function debug_callback(f, arguments...)
    active_trace() === nothing && return (f(to_host(arguments)...); nothing)
    call, values = host_call(f, arguments)
    return @op frit_debug_callback(graph()::Ptr{Cvoid}, julia_caller()::Ptr{Cvoid}, call::Any,
                                   values::Values)::Cvoid
end

"""
    Frit.debug_print(args...)

`println(args...)`, each time that the compiled code gets here.
"""
debug_print(arguments...) = debug_callback(println, arguments...)

"""
    Frit.pure_callback(f, like, args...)

`f(args...)`, computed by Julia on plain arrays and numbers when the compiled code runs. The result
has the structure, types and sizes of `like`, and no derivative.
"""
function pure_callback(f, models, arguments...)
    active_trace() === nothing && return f(to_host(arguments)...)
    call, values = host_call(f, arguments)
    flat = flatten(models, Element; reach = SETTING)
    types = HostArray[HostArray(element_type(leaf), size_of(leaf), C_NULL) for leaf in flat.leaves]
    results = fill(NO_VALUE, length(types))
    @op frit_pure_callback(graph()::Ptr{Cvoid}, julia_caller()::Ptr{Cvoid}, call::Any,
                           values::Values, types::Ptr{HostArray}, results::Values)::Cvoid
    return unbundle(Bundle(flat, results))
end
