/* The choices that change a compiled program. */
#ifndef FRIT_JIT_OPTIONS_H
#define FRIT_JIT_OPTIONS_H

#include "ir/target.h"

#include <frit/cache.h>

/* An option that follows a setting of the process until it is set. */
typedef enum Toggle { TOGGLE_UNSET, TOGGLE_OFF, TOGGLE_ON } Toggle;

typedef struct frit_options {
    int threads; /* 0 follows frit_get_threads */
    bool flush_subnormals;
    bool keep_source;
    bool marks_steps;      /* for a profile, whose context alone can run the program */
    bool is_ahead_of_time; /* the program keeps its code for a library, and does not run here */
    Toggle debug_nans;
    frit_recompile recompile;
    char target_name[32];
    Target target;
    GpuTarget gpu; /* in place of `target`, unless it is zeroed */
    int ordinal;   /* of the GPU that was named, if one was */
} Options;

static inline bool targets_gpu(const Options *options) {
    return options->gpu.architecture != 0;
}

/* Whether the target is such as "cuda:sm_90", rather than a GPU of this machine or a CPU. */
bool targets_architecture(const Options *options);

/* Describes an architecture, as in "cuda:sm_90", or that of a device, as in "cuda:1". */
frit_status cuda_target(const char *name, GpuTarget *target, int *ordinal);

/* A copy of `options`, or the defaults if it is NULL. */
frit_status options_copy(const Options *options, Options *copy);

/* The option, or else the setting. Unset only after failing, if FRIT_DEBUG_NANS is bad. */
Toggle settle_debug_nans(const Options *options);

#endif
