# Each task's current trace, and the ways between Julia's objects and the values of its graph.

const STALE = "a traced value was used after its trace had ended, or by another task; " *
              "return it from the compiled function instead"

current_trace() = @something active_trace() throw(TraceError(STALE))

function Trace(; cites_lines::Bool = false, freezes::Bool = false)
    graph = checked(@c frit_graph_new()::Ptr{Cvoid})
    return Trace(graph, cites_lines, freezes, C_NULL, Any[], IdDict{Any,Binding}(), Value[],
                 Pair{Binding,Value}[], Any[], 0, nothing, IdDict{Any,Any}())
end

function Base.close(trace::Trace)
    @c frit_graph_free(trace.graph::Ptr{Cvoid})::Cvoid
    trace.graph = C_NULL
    return nothing
end

"Calls `f` with `trace` as the task's trace."
function tracing(f, trace::Trace)
    storage = task_local_storage()
    outer = active_trace()
    storage[TRACE_KEY] = trace
    try
        return f()
    catch error
        rethrow(explained(error))
    finally
        storage[TRACE_KEY] = outer
    end
end

"The current graph, told of the user's line if the trace wants that."
function graph(trace::Trace = current_trace())
    frames = trace.cites_lines ? frames_to_user(backtrace()) : ()
    if !isempty(frames)
        (; file, line) = frames[end]
        @c frit_graph_set_location(trace.graph::Ptr{Cvoid}, file::Cstring, line::Cint)::Cvoid
    end
    return trace.graph
end

function checked_op(result)
    check(@c frit_graph_take_error(current_trace().graph::Ptr{Cvoid})::Cint)
    return result
end

"""
Makes a function of arrays work outside a trace too, by tracing the call and running it at once.
The arguments must all have names.
"""
macro eager(definition)
    signature, body = definition.args
    call = Meta.isexpr(signature, :where) ? signature.args[1] : signature
    name(x::Symbol) = x
    name(x::Expr) = x.head === :... ? :($(name(x.args[1]))...) : name(x.args[1])
    forward(x) = Meta.isexpr(x, :parameters) ? Expr(:parameters, map(name, x.args)...) : name(x)
    again = Expr(:call, call.args[1], map(forward, call.args[2:end])...)
    prologue = :(active_trace() === nothing && return run_once(() -> $again, (), Union{}))
    return esc(:(Base.@__doc__ $(Expr(:function, signature, Expr(:block, prologue, body)))))
end

"Calls `f` inside a region that has begun, and abandons the region if `f` throws."
function inside(f, region::Ptr{Cvoid})
    trace = current_trace()
    outer, trace.region = trace.region, region
    try
        return without_draws(f)
    catch
        @c frit_region_abandon(region::Ptr{Cvoid})::Cvoid
        rethrow()
    finally
        trace.region = outer
    end
end

# From objects to values

Base.convert(::Type{Value}, x::Operand) = Value(x)
Base.convert(::Type{Value}, ::Nothing) = NO_VALUE

function owned(trace::Trace)
    trace === active_trace() || throw(TraceError(STALE))
    graph(trace)
    return trace
end

Value(x::TracedNumber) = (owned(x.trace); x.value)
Value(x::Number) = constant(x isa Element ? x : float(x))

function Value(x::FritArray)
    source = contents(x).source
    source isa View && return source.read(Value(source.parent))::Value
    own = binding(x)
    own.is_read = true
    return own.value
end

function Value(x::AbstractArray)
    eltype(x) <: Element && return constant(x)
    all(element -> element isa Number, x) ||
        throw(ArgumentError("expected an array of numbers, not a $(typeof(x))"))
    T = mapreduce(element_type, promote_type, x; init = isempty(x) ? element_type(x) : Bool)
    isempty(x) && return filled(zero(T), size_of(x))
    elements = Value[as_type(T, element) for element in vec(x)]
    flat = @op frit_stack(elements::Values, 0::Cint)
    return reshaped(flat, size_of(x))
end

"A device array becomes an input when it is first met, so the program sees it change."
function binding(x::FritArray)
    source = contents(x).source
    source isa Traced && return (owned(source.trace); source.binding)
    trace = owned(current_trace())
    trace.freezes && return frozen(x)
    return get!(trace.bindings, x) do
        value = input(eltype(x), size_of(x))
        push!(trace.captured, x)
        Binding(value, C_NULL)
    end
end

"A device array as a constant, which belongs to no region and so cannot be changed."
function frozen(x::FritArray)
    value = constant(download!(Array{eltype(x)}(undef, size(x)), contents(x).buffer))
    return Binding(value, Ptr{Cvoid}(-1))
end

input(T::Type, size::Vector{Int}) =
    noted_input(@op frit_input(graph()::Ptr{Cvoid}, T::DType, size::Shape))
number_input(T::Type) = noted_input(@op frit_number_input(graph()::Ptr{Cvoid}, T::DType))
noted_input(value::Value) = (push!(current_trace().inputs, value); value)

function constant(x)
    x isa AbstractArray && refuse_offsets(x)
    data = x isa Number ? Ref(x) : x isa Array ? x : collect(x)
    T = eltype(data)
    convert(DType, T)
    return GC.@preserve data constant(T, size_of(x), address(data))
end

function constant(T::Type, size::Vector{Int}, data::Ptr{Cvoid})
    return @op frit_constant(graph()::Ptr{Cvoid}, T::DType, size::Shape, data::Ptr{Cvoid})
end

"`x` as a value of type `T`. Integers wrap."
as_type(T::Type, x::Value) = @op frit_astype(x::Value, T::DType)
as_type(T::Type, x::Union{TracedScalar,AbstractArray}) = as_type(T, Value(x))
as_type(T::Type, x::Number) = constant(T <: Integer && x isa Integer ? x % T : T(x))

"A setting such as a rate, which takes the type of the arrays that it meets."
as_weak(x::Number) = @op frit_as_number(x::Value)
as_weak(::Nothing) = NO_VALUE

reshaped(x::Value, size::Vector{Int}) = @op frit_reshape(x::Value, size::Shape)
stretched(x::Value, size::Vector{Int}) = @op frit_broadcast_to(x::Value, size::Shape)
filled(x::Number, size::Vector{Int}) = stretched(Value(x), size)

"Makes the call of the compiled program fail unless all of `condition` is true."
function require(condition, status::Symbol, message::String)
    @op frit_check(condition::Value, status_code(status)::Cint, message::Cstring)::Cvoid
end

# From values to objects

function as_array(value::Value)
    trace, size = current_trace(), size_of(value)
    source = Traced(trace, Binding(value, trace.region))
    return new_array(array_type(element_type(value), size), Contents(size, C_NULL, C_NULL, source))
end

function as_number(value::Value)
    is_complex(value) && return Complex(as_number(elementwise(:real, [value])),
                                        as_number(elementwise(:imag, [value])))
    return new_struct(TracedNumber{element_type(value)}, Any[value, current_trace()])
end

"A number or a transposed vector if `model` is one, and otherwise an array."
function like(model, value::Value)
    model isa Number && return as_number(value)
    return is_row(model) ? transpose(as_array(reshaped(value, [length(model)]))) : as_array(value)
end

function as_view(view::View, size::Vector{Int})
    return new_array(array_type(eltype(view.parent), size), Contents(size, C_NULL, C_NULL, view))
end

"Replaces all of `x` with a value of its type and size."
function store!(x::FritArray, value::Value)
    source = contents(x).source
    if source isa View
        store!(source.parent, source.write(Value(source.parent), value))
        return x
    end
    target = binding(x)
    target.region == current_trace().region || throw(TraceError(
        "a loop, a branch, a broadcast function or a saved function cannot change an array from " *
        "outside it; return the new array, or carry it from step to step"))
    push!(current_trace().stores, target => target.value)
    target.value = value
    return x
end

"Takes back all but the first `count` changes of arrays."
function undo_stores!(trace::Trace, count::Int)
    while length(trace.stores) > count
        target, value = pop!(trace.stores)
        target.value = value
    end
end

store!(::AbstractArray, ::Value) = throw(TraceError(STORE_ADVICE))

is_resident(x) = x isa FritArray && contents(underlying(x)).source === nothing

"Whether `x` has contents only when a program runs, as all that a trace meets do."
is_traced(x::FritArray) = active_trace() !== nothing || !is_resident(x)

is_changed(binding::Binding) = binding.value !== binding.initial
