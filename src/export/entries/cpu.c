/* Runs an exported function on the CPU. */
#include "base/integer.h"
#include "export/entries/entries.h"

#include <stdlib.h>

#ifdef _OPENMP
#include <omp.h>
#endif

static int team_size(const Launch *code, int wanted) {
#ifdef _OPENMP
    if (!wanted && code->threads > 1)
        wanted = omp_get_max_threads();
#endif
    return (int)clamp64(wanted, 1, code->threads);
}

static frit_status run_in(const Exported *function, void **table, char *memory, int threads) {
    const Executable *executable = &function->executable;
    bind_updates(function, table);
    bind_constants(executable, table);
    Launch code = executable->launch;
    code.threads = team_size(&code, threads);
    char *workspace = memory ? memory + (-(uintptr_t)memory % WORKSPACE_ALIGNMENT) : NULL;
    return entry_status(executable, launch(&code, table, workspace, NULL));
}

frit_status execute_exported(Exported *function, void **table, const frit_call *call) {
    static atomic_bool can_run; /* a library has one target */
    if (!can_run) {
        if (require_features(function->features, function->info.target))
            return FRIT_ERROR_UNSUPPORTED;
        can_run = true;
    }
    if (function->open_libraries && function->open_libraries())
        return frit_last_status();
    size_t bytes = function->info.workspace_bytes;
    if (call->workspace || !bytes)
        return run_in(function, table, call->workspace, call->threads);
    void *memory = atomic_exchange(&function->spare, NULL);
    if (!memory && !(memory = malloc(bytes)))
        return fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for a workspace", bytes);
    frit_status status = run_in(function, table, memory, call->threads);
    free(atomic_exchange(&function->spare, memory));
    return status;
}
