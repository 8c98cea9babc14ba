/* Splitting a reduction into two kernels, so that several workers can share its terms.
 *
 * The first kernel accumulates. It has the whole kernel's domain and inner part, and stores its
 * totals as partial results. A target runs it once for each share of the terms, and points it at
 * that share's row of the buffers of partial results. The second kernel finishes: it reduces over
 * the shares, and has the whole kernel's outer part. Halide calls this rewrite `rfactor`.
 *
 * A scatter that adds is split in the same way. Each share's updates go into a row that the target
 * has filled with scatter_blank, and the second kernel adds the rows to the real array. */
#ifndef FRIT_PASSES_SCHEDULE_SPLIT_REDUCTION_H
#define FRIT_PASSES_SCHEDULE_SPLIT_REDUCTION_H

#include "ir/kernel/kernel.h"

typedef struct ShareLayout {
    int64_t count;
    int alignment;     /* in bytes, of each share's row */
    bool come_in_runs; /* a share takes several runs of the kernel, each adding to those before */
} ShareLayout;

typedef struct SplitReduction {
    Kernel *accumulate;
    Kernel *finish; /* its axes are the kept ones, and then the shares; a map, if there is one */
    BufferVec partials; /* new temporaries of the list: one for each reduction, or a scatter's */
} SplitReduction;

/* `whole` is a reduction of one pass, a dot, or a scatter that adds. */
SplitReduction split_reduction(KernelList *list, const Kernel *whole, ShareLayout shares);

/* A kernel whose outer part is that of the scatter's finishing kernel, for a scheduler to weigh
 * before the shares are known. A reduction serves as its own. */
Kernel *scatter_finish_outline(Arena *arena, const Kernel *scatter);

/* For floats this is -0, the only number that changes no sum, not even a sum of -0. */
static inline Scalar scatter_blank(frit_dtype dtype) {
    return scalar_from_double(dtype, -0.0);
}

/* The parts of a kernel that a phase would have, if the kernel were split. */
static inline Part phase_parts(Phase phase) {
    if (phase == PHASE_WHOLE)
        return PART_BOTH;
    return phase == PHASE_ACCUMULATE ? PART_INNER : PART_OUTER;
}

/* Whether it would make the access. */
static inline bool phase_makes(Phase phase, const Kernel *kernel, const Access *access) {
    bool goes_to_partials = phase == PHASE_ACCUMULATE && kernel->kind == KERNEL_SCATTER &&
                            access->buffer == kernel->scatter.array;
    return (access->parts & phase_parts(phase)) && !goes_to_partials;
}

#endif
