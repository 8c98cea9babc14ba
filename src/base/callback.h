/* A host function that compiled code calls, as the graph and the runtime both know it. */
#ifndef FRIT_BASE_CALLBACK_H
#define FRIT_BASE_CALLBACK_H

#include "base/arena.h"
#include "base/shape.h"

#include <frit/callback.h>

typedef struct Callback {
    SharedBlock *block; /* that holds this, for every graph and program that calls it */
    frit_callback function;
    void *user;
    int argument_count, result_count;
    Type types[]; /* of the arguments and then the results, in one call */
} Callback;

static inline int callback_array_count(const Callback *callback) {
    return callback->argument_count + callback->result_count;
}

#endif
