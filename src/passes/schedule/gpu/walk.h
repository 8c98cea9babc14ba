/* The order in which threads take a kernel's points, chosen for coalescing: neighbours in a warp
 * should touch neighbours in memory. */
#ifndef FRIT_PASSES_SCHEDULE_GPU_WALK_H
#define FRIT_PASSES_SCHEDULE_GPU_WALK_H

#include "ir/kernel/kernel.h"

/* Adjacent axes that the body cannot tell apart make one level: the last of them stands for all,
 * and the others stay at 0. */
typedef struct WalkLevel {
    int axis;
    int64_t extent;
    int64_t stride; /* along the axis */
} WalkLevel;

/* An order on the points of a set of axes. A point's number is a mixed-radix index of the levels,
 * the fastest last. */
typedef struct Walk {
    WalkLevel levels[MAX_AXES + 2];
    int count;
    int64_t points;
} Walk;

/* In row-major order. */
Walk walk_in_order(const Kernel *kernel, AxisSet axes);
/* In the order that makes the most accesses consecutive. */
Walk walk_coalesced(const Kernel *kernel, AxisSet axes);
/* The bytes of the inner part that are accessed consecutively along the fastest level. */
double walk_coalesced_bytes(const Kernel *kernel, const Walk *walk);
/* The lanes that a thread should take along that level, for accesses of VECTOR_BYTES. */
int walk_lanes(const Kernel *kernel, const Walk *walk);
/* Sets `position` to the `unit`th run of `lanes` points. */
void walk_to(Function *f, const Walk *walk, Inst *unit, int lanes, Inst **position);

#endif
