/* A compiled program: all that is needed to run it, and nothing of how it was made. */
#ifndef FRIT_RUNTIME_PROGRAM_H
#define FRIT_RUNTIME_PROGRAM_H

#include "base/arena.h"
#include "base/blob.h"
#include "base/shape.h"
#include "runtime/cpu/entry.h"
#include "runtime/device.h"
#include "runtime/meeting.h"

#include <frit/diagnostics.h>
#include <inttypes.h>

typedef enum ArgumentUse {
    ARGUMENT_READ,
    ARGUMENT_DONATED, /* the caller's buffer is spent, whether or not an output takes its memory */
    ARGUMENT_UPDATED, /* the caller's buffer holds the output that replaces it */
} ArgumentUse;

typedef struct ProgramArgument {
    Type type;
    ArgumentUse use;
} ProgramArgument;

typedef struct ProgramOutput {
    Type type;
    int replaces; /* the argument whose memory it takes, or -1 */
    bool is_weak;
} ProgramOutput;

typedef struct ProgramCheck {
    frit_status status;
    const char *message;
} ProgramCheck;

typedef struct frit_program {
    Arena arena; /* owns every array and string below */
    atomic_int references;

    VEC(ProgramArgument) arguments;
    VEC(ProgramOutput) outputs; /* the results, then the new contents of updated arguments */
    int result_count;
    VEC(void *) constants;
    VEC(size_t) constant_bytes;
    VEC(ProgramCheck) checks;
    VEC(Exchange) exchanges;
    size_t workspace_bytes;

    Launch launch; /* the entry is NULL if the code is for another processor */
    const char *target;
    void *code;
    void (*free_code)(void *code);
    VEC(Blob) objects; /* in place of the entry and `code`, if it was compiled ahead of time */
    const char *entry_symbol;
    const struct CudaPlan *cuda; /* in place of `launch` and `code`, if the target is a GPU */
    _Atomic(struct CudaLoad *) cuda_loads; /* one for each GPU that it has run on */

    VEC(frit_kernel_info) kernels;
    size_t peak_bytes;
    const char *largest_arrays; /* a line for each, for when memory runs out; or NULL */
    bool has_dynamic_work;
    bool is_from_disk;
    const char *report;
    const char *source; /* NULL unless it was asked for */
} Program;

/* An empty program with one reference, or NULL. frit_program_free drops a reference. */
Program *program_new(void);
Program *program_retain(Program *program);

/* What the program's entry means by `result`. */
static inline frit_status entry_status(const Program *program, int64_t result) {
    if (result == ENTRY_DONE)
        return FRIT_OK;
    if (result == ENTRY_CANCELLED)
        return fail_cancelled();
    if (result < 0 || result > program->checks.count)
        return fail(FRIT_ERROR_INTERNAL, "compiled code returned %" PRId64, result);
    const ProgramCheck *check = &program->checks.items[result - 1];
    return fail(check->status, "%s", check->message);
}

/* Frees what the program holds on GPUs. */
void cuda_unload(Program *program);

/* frit_program_run, for a caller that knows the arguments to be live and of the program's types.
 * `device` is what buffers_validate gave for them. */
frit_status program_run(const Program *program, Device *device, frit_buffer *const *arguments,
                        frit_buffer **results, int result_count);

/* Ends a call that failed: sets the results, if there are any, to NULL, and returns the status. */
frit_status call_failed(frit_buffer **results, int result_count);

#endif
