/* What the lowerings of a step share. */
#ifndef FRIT_PASSES_CPU_LOWER_H
#define FRIT_PASSES_CPU_LOWER_H

#include "passes/cpu/split.h"
#include "passes/point.h"
#include "passes/span.h"

typedef struct Lowering {
    const Target *target;
    Step *step;
    const Kernel *kernel;
    Function *f;
    Inst *position[MAX_AXES]; /* where the loops are */
    bool polls;               /* one call of the function is long, and may be cancelled */
    Inst **held;              /* pointers to what one leg of cpu/legs.h leaves for another */
} Lowering;

/* The function's parameter for something that the driver supplies, added on first use. */
Inst *supplied(Lowering *l, SupplyKind kind, const Buffer *buffer);

/* The part of an axis that one call of the function covers. */
Span axis_span(Lowering *l, int axis);

/* The body at the current position. */
Point point_here(Lowering *l);

/* Asks for what a load of the body will want at the current position, which has no lanes, unless
 * its array is small enough to be in cache already. */
void prefetch_here(Lowering *l, const Inst *load);

/* In a long step, returns from the function if the call is cancelled. `points` is the work from
 * here to the next time that the code is here; too little is not worth a poll. */
void poll_here(Lowering *l, int64_t points);

/* Hands on one total for each reduction at the current position: to the outer part, or when
 * accumulating, to the task's partial results. */
void deliver_totals(Lowering *l, Inst *const *totals);

/* For a finishing step: the totals at the current position, over all tasks. */
void combine_partials(Lowering *l, Inst **totals);

/* The bytes of one task's partial results. */
int64_t partials_stride(const Kernel *kernel);

void lower_nest(Lowering *l);
void lower_dot(Lowering *l);

#endif
