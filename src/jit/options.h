/* The choices that change a compiled program. */
#ifndef FRIT_JIT_OPTIONS_H
#define FRIT_JIT_OPTIONS_H

#include "ir/target.h"

#include <frit/cache.h>

typedef struct frit_options {
    int threads; /* 0 follows frit_get_threads */
    bool keep_subnormals;
    bool keep_source;
    frit_recompile recompile;
    char target_name[32];
    Target target;
    GpuTarget gpu; /* in place of `target`, unless it is zeroed */
    int ordinal;   /* of the GPU that was named, if one was */
} Options;

static inline bool targets_gpu(const Options *options) {
    return options->gpu.architecture != 0;
}

/* A copy of `options`, or the defaults if it is NULL. */
frit_status options_copy(const Options *options, Options *copy);

#endif
