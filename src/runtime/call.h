/* A call of a program, as run.c prepares it and a device executes it. */
#ifndef FRIT_RUNTIME_CALL_H
#define FRIT_RUNTIME_CALL_H

#include "runtime/buffer.h"
#include "runtime/executable.h"

#include <frit/program.h>

typedef struct Call {
    const Executable *executable;
    Device *device;
    CancelToken *token; /* or NULL */
    /* As entry.h has it. Constants, and host numbers that are only read, are in host memory. */
    void **table;
    frit_buffer *const *arguments; /* none in an exported library, whose arrays are not buffers */
    int argument_count;
    Storage **copies; /* for each argument, the copy that stands in for it, or NULL */
    Outcome *outcome; /* a reference, set by a device that cannot yet say if the call worked */

    /* Only run.c reads the rest. */
    const frit_program *program;
    frit_buffer **movable; /* the arguments, if the call is to take the donated handles; or NULL */
    frit_buffer **results;
    int result_count; /* that have been made */
    bool has_copies;
} Call;

#endif
