/* Loop fission of a multipass kernel, into plain kernels that a block of rows goes through while it
 * is in the first-level cache.
 *
 * Each pass is a sub-kernel, and so is the work on totals that follows it. So combining one row's
 * lanes need not wait for another's, and each sub-kernel is vectorised in the way that suits it.
 * Totals, and values that cost too much to work out again, such as softmax's exponentials, are held
 * from one sub-kernel to the next in scratch memory that has room for one block. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_SUBKERNELS_H
#define FRIT_PASSES_SCHEDULE_CPU_SUBKERNELS_H

#include "passes/schedule/cpu/lower.h"

/* A value that is held. The sub-kernels index it as if it had all the rows, and not just a block's.
 */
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
