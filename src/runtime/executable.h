/* Compiled code, with what a device needs in order to run it. A JIT program holds one, and an
 * exported library holds one for each function, as the static data that export/glue.c prints. */
#ifndef FRIT_RUNTIME_EXECUTABLE_H
#define FRIT_RUNTIME_EXECUTABLE_H

#include "base/cuda_plan.h"
#include "runtime/cpu/entry.h"
#include "runtime/two_phase_commit.h"

#include <inttypes.h>

typedef struct ProgramConstant {
    const void *data;
    size_t bytes;
} ProgramConstant;

typedef struct ProgramCheck {
    frit_status status;
    const char *message;
} ProgramCheck;

typedef struct Executable {
    int array_count; /* the arguments and outputs, which precede the constants in a call's table */
    VEC(ProgramConstant) constants;
    VEC(ProgramCheck) checks;
    VEC(Exchange) exchanges;
    bool has_collectives, has_callbacks; /* among those */
    size_t workspace_bytes;
    Launch launch;        /* its entry is NULL if the code is for another processor */
    const CudaPlan *cuda; /* in place of `launch`, if the target is a GPU */
    _Atomic(struct CudaLoad *) cuda_loads; /* one for each GPU that it has run on */
} Executable;

/* The number of pointers in a call's table, which cpu/entry.h describes. */
static inline int table_length(const Executable *executable) {
    return executable->array_count + executable->constants.count;
}

static inline void bind_constants(const Executable *executable, void **table) {
    for (int i = 0; i < executable->constants.count; i++)
        table[executable->array_count + i] = (void *)executable->constants.items[i].data;
}

/* What the entry means by `result`. */
static inline frit_status entry_status(const Executable *executable, int64_t result) {
    if (result == ENTRY_DONE)
        return FRIT_OK;
    if (result == ENTRY_CANCELLED)
        return fail_cancelled();
    if (result < 0 || result > executable->checks.count)
        return fail(FRIT_ERROR_INTERNAL, "compiled code returned %" PRId64, result);
    const ProgramCheck *check = &executable->checks.items[result - 1];
    return fail(check->status, "%s", check->message);
}

/* Frees what it holds on GPUs. */
void cuda_unload(Executable *executable);

#endif
