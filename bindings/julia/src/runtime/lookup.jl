# The library's cache of programs, as frit/program_cache.h has it.

export data_in

"The values of `frit_lookup_step`."
@enum LookupStep::Cint FAILED FOUND CONTINUE WAIT COMPILE

"""
A `frit_cache_key`. A call is compared with the plan of each program and is never flattened, so the
library is given none of it, and a function compiles one signature at a time.
"""
mutable struct CacheKey
    const unused::NTuple{5,UInt}
    const is_partial::Bool
    const hash::UInt64
    const family::UInt64
    task::Ptr{Cvoid}
    CacheKey() = new((0, 0, 0, 0, 0), true, 0, 0, C_NULL)
end

"A `frit_lookup`. A new one is like one that has ended."
mutable struct Lookup
    program::Ptr{Cvoid}
    data::Ptr{Cvoid}
    threads::Cint
    debug_nans::Cint
    internal::NTuple{10,UInt}
    Lookup() = new(C_NULL, C_NULL, 0, 0, (0, 0, 0, 0, 0, 0, 0, 0, 0, 0))
end

"The task that is compiling may need this thread, so this blocks it only briefly."
function wait_for_compile(lookup::Lookup)
    check(@long frit_lookup_wait(pointer_from_objref(lookup)::Ptr{Cvoid}, 1::Cint)::Cint)
    return yield()
end

"The objects that a cache has been given as data, and still uses."
function data_in(cache::Ptr{Cvoid})
    objects, cursor = Any[], Ref(C_NULL)
    while true
        data = @c frit_program_cache_next_data(
            cache::Ptr{Cvoid}, cursor::Ptr{Ptr{Cvoid}})::Ptr{Cvoid}
        data == C_NULL ? (return objects) : push!(objects, unsafe_pointer_to_objref(data))
    end
end
