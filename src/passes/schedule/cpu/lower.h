/* What the lowerings of a step share. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_LOWER_H
#define FRIT_PASSES_SCHEDULE_CPU_LOWER_H

#include "passes/schedule/cpu/split.h"
#include "passes/schedule/point.h"
#include "passes/schedule/span.h"

typedef struct Lowering {
    const Target *target;
    Step *step;
    const Kernel *kernel;
    Function *f;
    Inst *position[MAX_AXES]; /* where the loops are */
    bool polls;               /* one call of the function is long, and may be cancelled */
    bool is_cold;             /* as schedule.h says */
    Inst **held; /* in a sub-kernel: pointers to what the sub-kernels leave for each other */
    /* The row of the band that is in hand, if they are taken one at a time. Positions and spans on
     * the step's axis then count from its start. */
    Inst *row;
} Lowering;

/* The function's parameter for an argument that the driver passes, added on first use. */
Inst *step_argument(Lowering *l, ArgKind kind, const Buffer *buffer);

/* The part of an axis that one call of the function covers. */
Span axis_span(Lowering *l, int axis);

/* The greatest divisor of `size` that the axis's span can be cut into. */
int64_t axis_cut(Lowering *l, int axis, int64_t size);

/* Whether this is the first work of the step in its task. */
Inst *is_first_visit(Lowering *l);

/* The current position among the points of the axes that are kept. */
Inst *result_offset(Lowering *l);

/* The body at the current position. */
Point point_here(Lowering *l);

/* The outer part at the current position, given a total for each reduction. */
void finish_here(Lowering *l, Inst *const *totals);

/* Prefetches the address at which the body loads or stores `value`, unless it is likely to be in
 * this core's cache already. The current position must have no lanes. */
void prefetch_here(Lowering *l, const Inst *value);

/* In a long step, returns from the function if the call is cancelled. `points` is the work from
 * here to the next time that the code is here; too little is not worth a poll. */
void poll_here(Lowering *l, int64_t points);

void lower_nest(Lowering *l);
void lower_dot(Lowering *l);
void lower_call(Lowering *l);

#endif
