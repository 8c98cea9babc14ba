# The threads and memory of the whole process.

export devices, get_debug_nans, get_threads, memory_stats, release_memory, set_debug_nans,
    set_memory_limit, set_threads, synchronize

"""
    Frit.set_threads(n)

Sets the threads of later calls, apart from Julia's own. 0 restores the default.
"""
set_threads(n::Integer) = check(@c frit_set_threads(n::Cint)::Cint)

"The threads that calls use."
function get_threads()
    threads = @c frit_get_threads()::Cint
    return threads == 0 ? throw(last_error()) : Int(threads)
end

"Makes a call that would give a NaN fail, and name the line that made it."
set_debug_nans(on::Bool) = @c frit_set_debug_nans(on::Bool)::Cvoid

"Whether calls that would give a NaN fail."
function get_debug_nans()
    setting = @c frit_get_debug_nans()::Cint
    return setting < 0 ? throw(last_error()) : setting == 1
end

"""
    Frit.synchronize(device = "cuda")

Waits for the work that is queued on a device, and throws its earliest failure.
"""
synchronize(device::AbstractString = "cuda") = check(@c frit_synchronize(device::Cstring)::Cint)

"The names of the devices that can be used."
devices() = ["cpu"; ["cuda:$i" for i in 0:(@c frit_cuda_device_count()::Cint) - 1]]

"""
    Frit.memory_stats(device = "cpu") -> (; in_use, reserved, peak)

The bytes that are in use, in use or kept for reuse, and the most that have been in use.
"""
function memory_stats(device::AbstractString = "cpu")
    usage = Ref{NTuple{3,Int}}()
    check(@c frit_memory_stats(device::Cstring, usage::Ptr{Cvoid})::Cint)
    return NamedTuple{(:in_use, :reserved, :peak)}(usage[])
end

"""
    Frit.set_memory_limit(limit, device = "cpu")

Bounds the bytes that are reserved on a device. The limit is a number of bytes, a part of the
device's memory such as `0.5`, or `nothing` for the default.
"""
function set_memory_limit(limit::Union{Integer,AbstractFloat,Nothing},
                          device::AbstractString = "cpu")
    if limit isa AbstractFloat
        return check(@c frit_memory_set_fraction(device::Cstring, limit::Cdouble)::Cint)
    end
    bytes = positive_or_default(limit, "the memory limit")
    return check(@c frit_memory_set_limit(device::Cstring, bytes::Csize_t)::Cint)
end

"The library takes 0 for a setting's default."
function positive_or_default(setting::Union{Integer,Nothing}, what::String)
    setting === nothing && return 0
    return setting > 0 ? setting : throw(ArgumentError("$what must be positive, not $setting"))
end

"Collects the arrays that are out of reach, and returns a device's idle memory to the system."
function release_memory(device::AbstractString = "cpu")
    GC.gc()
    return check(@c frit_memory_release(device::Cstring)::Cint)
end

# Julia's collector sees only the small objects that own buffers, and so would let those pile up.

const SLACK_BYTES = 64 << 20
const UNCHECKED_BYTES = Threads.Atomic{Int}(0)
const LIVE_BYTES = Dict{String,Int}() # after the last full collection
const LIVE_BYTES_LOCK = ReentrantLock()

"""
Counts buffers that are about to be made, and now and then looks at whether it is time to collect.
Afterwards would be worse: they would survive, and then only a full collection would free them.
"""
function note_allocation(device::Device, bytes::Int)
    Threads.atomic_add!(UNCHECKED_BYTES, bytes) + bytes < SLACK_BYTES ÷ 8 && return
    UNCHECKED_BYTES[] = 0
    slack = clamp(8bytes, SLACK_BYTES, 8SLACK_BYTES)
    @lock LIVE_BYTES_LOCK collect_over_ceiling(unsafe_string(device), slack)
    return
end

"The ceiling stays a fixed factor above what is live, so the cost of collecting is amortised."
function collect_over_ceiling(device::String, slack::Int)
    in_use() = memory_stats(device).in_use
    live = min(get(LIVE_BYTES, device, 0), in_use())
    room = slack + live ÷ 2
    if in_use() > live + room
        GC.gc(false)
        if in_use() > live + room ÷ 2
            GC.gc(true)
            live = in_use()
        end
    end
    LIVE_BYTES[device] = live
    return
end

"After a failure, whether it was for lack of memory that a collection may have freed."
function made_room()
    @c(frit_last_status()::Cint) == status_code(:memory) || return false
    GC.gc()
    return true
end
