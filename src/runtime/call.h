/* A call of a program, as run.c prepares it and a device executes it. */
#ifndef FRIT_RUNTIME_CALL_H
#define FRIT_RUNTIME_CALL_H

#include "runtime/buffer.h"
#include "runtime/program.h"

typedef struct Call {
    const Program *program;
    Device *device;
    CancelToken *token; /* or NULL */
    frit_buffer *const *arguments;
    frit_buffer **movable; /* the same, if the call is to take the donated handles; or else NULL */
    /* As entry.h has it. Constants, and host numbers that are only read, are in host memory. */
    void **table;
    Storage **copies; /* for each argument, the copy that stands in for it, or NULL */
    frit_buffer **results;
    int result_count; /* that have been made */
    bool has_copies;
    Outcome *outcome; /* a reference, set by a device that cannot yet say if the call worked */
} Call;

#endif
