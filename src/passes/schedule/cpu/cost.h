/* The cost model: the cycles and the bytes of a step. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_COST_H
#define FRIT_PASSES_SCHEDULE_CPU_COST_H

#include "passes/schedule/cpu/schedule.h"

/* About the most cycles of work between one poll for cancellation and the next. */
enum { POLL_CYCLES = 1 << 23 };

/* Of combining a vector's lanes, in the units of the op table. */
enum { FOLD_COST = 8 };

static inline bool is_product(const Step *step) {
    return step->kernel->kind == KERNEL_DOT && step->phase != PHASE_FINISH;
}

/* The axes that the step loops over. */
static inline AxisSet step_axes(const Step *step) {
    AxisSet axes = all_axes(step->kernel->rank);
    return step->phase == PHASE_FINISH ? axes & ~step->kernel->reduced : axes;
}

/* The elements that one of the target's vectors holds in this step. */
int step_lanes(const Target *target, const Step *step);

/* About how long the step takes on one core, or a loop on those that it is planned for. */
double step_cycles(const Target *target, const Step *step);

/* About all the bytes that the step reads and writes; its share of its band's resident ones; and
 * the others. */
double bytes_touched(const Step *step);
int64_t resident_bytes(const Step *step);
double streamed_bytes(const Step *step);

/* A range of any axis of an array but its first is many stretches of memory, with a seam between
 * each and the next. These count the seams of a split step, and what threads lose to them. */
double count_seams(const Step *step);
double seam_cycles(const Target *target, const Step *step);

#endif
