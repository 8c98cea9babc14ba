/* Walks: the calls of one kernel that cover a box of any rank. Some of the box's axes are the
 * kernel's, and are cut into pieces. Each call takes one piece. */
#ifndef FRIT_JIT_EAGER_WALK_H
#define FRIT_JIT_EAGER_WALK_H

#include "jit/eager/expression.h"

typedef struct WalkAxis {
    int64_t extent;
    bool is_reduced;
    int64_t strides[MOST_STREAMS]; /* in bytes */
} WalkAxis;

typedef struct KernelWalk {
    Expression expression;
    ExpressionKernel kernel; /* NULL until it is needed */
    /* The kernel's axes, and how long a piece of each is. */
    int64_t extents[KERNEL_AXES], pieces[KERNEL_AXES];
    int64_t strides[KERNEL_AXES * MOST_STREAMS];
    int folded;            /* one of them; for a map, the depth */
    int64_t partial_bytes; /* between the results of one piece of a folded axis and the next */
    int64_t cost;          /* of a row's element, in the op table's units */
    int outer_count;
    const WalkAxis *outer;
    int64_t outer_points;
} KernelWalk;

/* Completes a walk that has only its expression's terms and `combine`, and FOLD_DEPTH if that is
 * wanted. `axes` are in the result's
 * order, with the strides of the streams that are read, and the walk keeps them. `sizes` are the
 * bytes of an element of each stream.
 *
 * A kernel folds only one piece of one axis. So the result is `partials` dense arrays, one after
 * another, which are yet to be combined if there are several. This returns that number. */
int64_t arrange_walk(KernelWalk *walk, WalkAxis *axes, int count, const int *sizes);

/* `columns` is the walk's number, or any other for a single row that is not folded. */
static inline int64_t walk_work(const KernelWalk *walk, int64_t columns) {
    return walk->outer_points * walk->extents[AXIS_ROWS] * columns * walk->cost;
}

/* `addresses` has MOST_STREAMS entries. It fails only if it is cancelled. Threads take whole calls,
 * so they change no bit. */
frit_status run_walk(const KernelWalk *walk, const int64_t *addresses, int64_t columns);

#endif
