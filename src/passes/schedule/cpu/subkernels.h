/* A kernel of several passes, as plain kernels that a block of rows goes through while it is in the
 * first-level cache.
 *
 * Each pass is a subkernel, and so is the work on totals that follows it. So one row's folds need
 * not wait for another's, and each subkernel is vectorised in the way that suits it. Totals, and
 * values too dear to work out again, are held from subkernel to subkernel in scratch memory that
 * has room for one block.
 */
#ifndef FRIT_PASSES_SCHEDULE_CPU_SUBKERNELS_H
#define FRIT_PASSES_SCHEDULE_CPU_SUBKERNELS_H

#include "passes/schedule/cpu/lower.h"

/* The subkernels index it as if it had all the rows. */
typedef struct Held {
    int64_t row_bytes;
    int64_t offset; /* in the scratch memory */
} Held;

typedef struct Subkernels {
    KernelVec kernels; /* their axes are the first of the whole kernel's */
    VEC(Held) held;    /* by the index of a buffer */
    int64_t rows;      /* in a block; a power of two */
    int64_t bytes;     /* of scratch memory */
} Subkernels;

/* `most_rows` is as many as a block could have. */
Subkernels plan_subkernels(const Lowering *l, int64_t most_rows);

static inline bool is_held(const Buffer *buffer) {
    return !buffer->node;
}

#endif
