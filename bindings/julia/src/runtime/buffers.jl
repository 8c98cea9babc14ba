# Buffers: who owns them, and filling and reading them.

export address, allocated, device_named, download!, free, is_cpu, owning, upload

free(buffer::Buffer) = @c frit_buffer_free(buffer::Buffer)::Cvoid

function release(contents::Contents)
    free(contents.buffer)
    contents.buffer = C_NULL
    return
end

device_named(name::AbstractString) = checked(@c frit_device_name(name::Cstring)::Device)

"An array that takes over a buffer."
function owning(type::DataType, size::Vector{Int}, buffer::Buffer, device::Device)
    contents = Contents(size, buffer, device, nothing)
    finalizer(release, contents)
    return new_array(type, contents)
end

function owning(buffer::Buffer)
    size = size_of(@c frit_buffer_shape(buffer::Buffer)::Shape)
    type = array_type(eltype(@c frit_buffer_dtype(buffer::Buffer)::DType), size)
    bytes = Int(@c frit_buffer_bytes(buffer::Buffer)::Csize_t)
    device = @c frit_buffer_device(buffer::Buffer)::Device
    note_allocation(device, bytes)
    return owning(type, size, buffer, device)
end

"The buffer that `allocate` gives, at the second try if the first ran out of memory."
function allocated(allocate)
    buffer = allocate()::Buffer
    return checked(buffer == C_NULL && made_room() ? allocate()::Buffer : buffer)
end

function upload(x::AbstractArray, device::Device)
    data = x isa Array ? x : collect(x)
    T, size = eltype(data), size_of(data)
    return GC.@preserve data allocated() do
        @c frit_buffer_new_on(
            device::Device, T::DType, size::Shape, address(data)::Ptr{Cvoid})::Buffer
    end
end

function download!(host::Array, buffer::Buffer)
    GC.@preserve host check(@c frit_buffer_read(
        buffer::Buffer, address(host)::Ptr{Cvoid}, sizeof(host)::Csize_t)::Cint)
    return host
end

function download_number(T::DataType, buffer::Buffer)
    bits = Ref(UInt128(0))
    check(@c frit_buffer_read(buffer::Buffer, bits::Ptr{Cvoid}, Core.sizeof(T)::Csize_t)::Cint)
    return @ccall jl_new_bits(T::Any, bits::Ptr{Cvoid})::Any
end

is_cpu(device::Device) = @ccall(strcmp(device::Device, "cpu"::Cstring)::Cint) == 0

address(data::Array) = Ptr{Cvoid}(pointer(data))
address(data::Base.RefValue) = pointer_from_objref(data)
