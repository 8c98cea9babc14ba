/* What the JIT makes: an executable, its signature for calls on buffers, and its reports. */
#ifndef FRIT_RUNTIME_PROGRAM_H
#define FRIT_RUNTIME_PROGRAM_H

#include "base/blob.h"
#include "base/shape.h"
#include "runtime/device.h"
#include "runtime/executable.h"

#include <frit/diagnostics.h>

typedef enum ArgumentUse {
    ARGUMENT_READ,
    ARGUMENT_DONATED, /* the caller's buffer is consumed, whether or not an output takes its memory
                       */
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

typedef struct frit_program {
    Arena arena; /* owns every array and string below */
    atomic_int references;

    VEC(ProgramArgument) arguments;
    VEC(ProgramOutput) outputs; /* the results, then the new contents of updated arguments */
    int result_count;
    const char *target;

    Executable executable;
    struct CpuCode *code; /* what the entry is in, if it was loaded into this process */
    void (*free_code)(struct CpuCode *code);
    VEC(Blob) objects; /* in place of the entry and `code`, if it was compiled ahead of time */
    const char *entry_symbol;
    VEC(const char *) natives; /* the names of the native functions that the code calls */
    bool calls_lapack;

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

/* frit_program_run, for a caller that knows the arguments to be live and of the program's types.
 * `device` is what buffers_validate gave for them. */
frit_status program_run(const Program *program, Device *device, frit_buffer *const *arguments,
                        frit_buffer **results, int result_count);

/* Ends a call that failed: sets the results, if there are any, to NULL, and returns the status. */
frit_status call_failed(frit_buffer **results, int result_count);

#endif
