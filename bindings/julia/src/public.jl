# The names that are written with `Frit.` before them. Julia's help calls all others internal.

# Tracer exports only what is for users. Most of Runtime's exports are for Tracer.
eval(Expr(:public, setdiff(names(Tracer), names(Frit), [:Tracer])...))

public Distributed, FritError, TraceError, library
public elu, gelu, leakyrelu, logsigmoid, relu, sigmoid, softplus, swish
public clear_cache, devices, get_debug_nans, get_threads, memory_stats, release_memory,
    set_cache_directory, set_cache_enabled, set_debug_nans, set_memory_limit, set_threads,
    synchronize

Core.eval(Distributed, Expr(:public, :abort, :all_reduce, :broadcast, :finalize, :init, :local_rank,
                            :local_size, :rank, :size))
