module FritMLDataDevicesExt

using Adapt: Adapt
using Frit: Frit, FritArray, Generator, active_trace, device_named, is_transpose, owning, upload
using Frit.Tracer: DeviceNumber, refuse_foreign
using MLDataDevices: MLDataDevices, CPUDevice, Internal
using Random: Random, AbstractRNG

"What `frit_device` gives. Traced arrays are on one with no name."
struct FritDevice <: MLDataDevices.AbstractAcceleratorDevice
    name::String
end

Frit.frit_device(name::AbstractString = "cpu") = FritDevice(unsafe_string(device_named(name)))

Base.show(io::IO, device::FritDevice) = print(io, "frit_device(", repr(device.name), ")")
Base.show(io::IO, ::MIME"text/plain", device::FritDevice) = show(io, device)

MLDataDevices.loaded(::Union{FritDevice,Type{FritDevice}}) = true
MLDataDevices.functional(::Union{FritDevice,Type{FritDevice}}) = true
MLDataDevices.default_device_rng(device::FritDevice) = Generator(rand(Int), device.name)
MLDataDevices.isleaf(x::FritArray) = !is_transpose(x)
MLDataDevices.isleaf(::DeviceNumber) = true

Internal.get_device(x::FritArray) = FritDevice(active_trace() === nothing ? Frit.device(x) : "")
Internal.get_device(x::DeviceNumber) = Internal.get_device(x.array)
Internal.get_device_type(::Union{FritArray,DeviceNumber}) = FritDevice

# A plain array may go beside a FritArray.
Internal.combine_devices(device::FritDevice, ::CPUDevice) = device
Internal.combine_devices(::CPUDevice, device::FritDevice) = device
Internal.combine_devices(::Type{FritDevice}, ::Type{CPUDevice}) = FritDevice
Internal.combine_devices(::Type{CPUDevice}, ::Type{FritDevice}) = FritDevice

function Adapt.adapt_storage(to::FritDevice, x::AbstractArray{<:Number})
    x isa FritArray && Internal.get_device(x) == to && return x
    x isa Array || refuse_foreign(x)
    return active_trace() === nothing ? owning(upload(x, device_named(to.name))) : FritArray(x)
end

Adapt.adapt_storage(to::FritDevice, rng::AbstractRNG) = Generator(rand(rng, Int), to.name)
Adapt.adapt_storage(to::FritDevice, ::Random.TaskLocalRNG) = MLDataDevices.default_device_rng(to)
Adapt.adapt_storage(to::FritDevice, rng::Generator) = Generator(to(rng.key))
Adapt.adapt_storage(::CPUDevice, rng::Generator) =
    Random.Xoshiro(only(reinterpret(UInt64, Array(rng.key))))

Adapt.adapt_structure(to::FritDevice, x::DeviceNumber) = DeviceNumber(to(x.array))
Adapt.adapt_structure(::MLDataDevices.AbstractDevice, x::DeviceNumber) = Array(x.array)[]

end
