# The caches of compiled code. `nothing` restores a default, which a FRIT_* variable can set.

export POLICIES, cache_stats, clear_cache, set_cache_directory, set_cache_enabled,
    set_cache_limit, set_cache_programs, set_cache_recompile

"Whether compiles use the disk cache."
set_cache_enabled(enabled::Bool) = @c frit_cache_set_enabled(enabled::Bool)::Cvoid

"Moves the disk cache. `nothing` restores the default."
set_cache_directory(path::Union{AbstractString,Nothing}) =
    check(@c frit_cache_set_directory(something(path, C_NULL)::Cstring)::Cint)

"Bounds the bytes of the disk cache. `nothing` restores the default."
set_cache_limit(bytes::Union{Integer,Nothing}) =
    @c frit_cache_set_limit(positive_or_default(bytes, "the cache's limit")::Csize_t)::Cvoid

"How many programs each compiled function keeps in memory. `nothing` restores the default."
set_cache_programs(count::Union{Integer,Nothing}) =
    check(@c frit_cache_set_programs(positive_or_default(count, "the count")::Cint)::Cint)

"The values of `frit_recompile`."
const POLICIES = (nothing, :allow, :warn, :error)

"What a function does about compiling again: `:allow`, `:warn`, `:error`, or by default `nothing`."
function set_cache_recompile(policy::Union{Symbol,Nothing})
    code = findfirst(==(policy), POLICIES)
    code === nothing && throw(ArgumentError("the policy is :allow, :warn or :error, not :$policy"))
    return check(@c frit_cache_set_recompile((code - 1)::Cint)::Cint)
end

"A `frit_cache_usage`."
mutable struct CacheUsage
    enabled::Bool
    entries::Int64
    bytes::Csize_t
    limit::Csize_t
    directory::NTuple{4096,UInt8}
    CacheUsage() = new()
end

"""
    Frit.cache_stats() -> (; enabled, directory, entries, bytes, limit)

Describes the disk cache. `directory` is `nothing` if the environment gives none.
"""
function cache_stats()
    usage = CacheUsage()
    check(@c frit_cache_stats(usage::Any)::Cint)
    path = GC.@preserve usage unsafe_string(
        Ptr{UInt8}(pointer_from_objref(usage)) + fieldoffset(CacheUsage, fieldcount(CacheUsage)))
    return (; usage.enabled, directory = isempty(path) ? nothing : path, usage.entries,
            bytes = Int(usage.bytes), limit = Int(usage.limit))
end

"Empties the disk cache."
clear_cache() = check(@c frit_cache_clear()::Cint)
