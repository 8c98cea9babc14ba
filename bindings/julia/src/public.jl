# The names that are written with `Frit.` before them. Julia's help calls all others internal.

# Tracer exports only what is for users. Most of Runtime's exports are for Tracer.
eval(Expr(:public, setdiff(names(Tracer), names(Frit), [:Tracer])...))

public Distributed, FritError, TraceError, library
public elu, gelu, leakyrelu, logsigmoid, relu, sigmoid, softplus, swish
public devices, get_debug_nans, get_threads, memory_stats, release_memory, set_debug_nans,
    set_memory_limit, set_threads, synchronize
public cache_stats, clear_cache, set_cache_directory, set_cache_enabled, set_cache_limit,
    set_cache_programs, set_cache_recompile

Core.eval(Distributed, Expr(:public, :abort, :all_reduce, :broadcast, :finalize, :init, :local_rank,
                            :local_size, :rank, :size))
