# Moving arrays between the host and devices.

export device, free!, to_device, to_host

"Calls `f` on a buffer with the contents of `x`, which lasts for the call."
function with_buffer(f, x::FritArray)
    is_traced(x) && throw(TraceError(active_trace() === nothing ? STALE :
        "a traced array has no contents until the program runs; return it from the function, " *
        "and then do what needs them, such as `Array`, `unique` or printing"))
    dense = contents(x).source === nothing ? x : run_once(() -> copy(x), (), Union{})
    contents(dense).buffer == C_NULL && throw(ArgumentError("the array has been freed"))
    return GC.@preserve dense f(contents(dense).buffer)
end

function upload(x::FritArray, device::Device)
    return with_buffer(x) do buffer
        allocated(() -> @c frit_buffer_to_device(buffer::Buffer, device::Device)::Buffer)
    end
end

"""
    Frit.to_device(x, device = "cpu")

A copy of `x` on a device, such as `"cpu"`, `"cuda"` or `"cuda:1"`. `x` is an array, or any nest of
containers and structs, whose arrays are copied. Tied arrays stay tied.
"""
function to_device(x, device::AbstractString = "cpu")
    target = device_named(device)
    return fmap(x isa AbstractRange ? collect(x) : x) do array
        refuse_foreign(array)
        owning(upload(array, target))
    end
end

"""
    Frit.to_host(x)

`x` with an `Array` in place of each of its arrays.
"""
to_host(x) = fmap(Array, x)

"The name of the device that an array is on."
function device(x::FritArray)
    is_resident(x) || throw(TraceError("a traced array is on no device"))
    return unsafe_string(contents(underlying(x)).device)
end

"""
    Frit.free!(x)

Frees the device arrays in `x` now, ahead of the collector. Using them afterwards is an error.
"""
function free!(x)
    for leaf in flatten(x, Union{}).leaves
        leaf isa FritArray && finalize(contents(leaf))
    end
end

function FritArray(x::AbstractArray)
    active_trace() === nothing || return as_array(Value(x))
    refuse_offsets(x)
    return owning(upload(x, device_named("cpu")))
end

Base.Array(x::FritArray) = with_buffer(b -> download!(Array{eltype(x)}(undef, size(x)), b), x)
Base.Array{T,N}(x::FritArray{<:Any,N}) where {T,N} = convert(Array{T,N}, Array(x))
Base.collect(x::FritArray) = active_trace() === nothing ? Array(x) : copy(x)
Base.deepcopy_internal(x::FritArray, copies::IdDict) = get!(copies, x) do
    is_transpose(x) ? transpose(Base.deepcopy_internal(transpose(x), copies)) : copy(x)
end
Base.deepcopy_internal(x::TracedNumber, ::IdDict) = x

function Base.show(io::IO, x::FritArray)
    is_traced(x) ? print(io, "traced ", summary(x)) : show(io, Array(x))
end

function Base.show(io::IO, ::MIME"text/plain", x::FritArray)
    is_traced(x) && return show(io, x)
    print(io, summary(x), " on ", device(x))
    isempty(x) && return
    println(io, ":")
    Base.print_array(IOContext(io, :typeinfo => eltype(x)), Array(x))
end

Base.show(io::IO, x::TracedScalar) = print(io, "traced ", element_type(x))
