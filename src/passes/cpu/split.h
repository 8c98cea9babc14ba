/* The cost model: which axis of a kernel to deal out to tasks, and in what portions. */
#ifndef FRIT_PASSES_CPU_SPLIT_H
#define FRIT_PASSES_CPU_SPLIT_H

#include "passes/schedule.h"

/* No dot adds up more products than this before it starts a new sum. */
enum { LONGEST_DEPTH_BLOCK = 1024 };

/* About the most cycles of work between one poll for cancellation and the next. */
enum { POLL_CYCLES = 1 << 23 };

/* Of combining a vector's lanes, in the units of the op table. */
enum { FOLD_COST = 8 };

/* The axes of a dot's domain. */
static inline int row_axis(const Kernel *dot) {
    return dot->rank - 3;
}

static inline int column_axis(const Kernel *dot) {
    return dot->rank - 2;
}

static inline int depth_axis(const Kernel *dot) {
    return dot->rank - 1;
}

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

/* The step split along `axis`: a reduced axis leaves it only accumulating. */
Step split_along(Step step, int axis);

/* The split that suits the step on its own, and the kind of band for it. */
Step choose_split(const Schedule *schedule, Step step, BandKind *kind);

/* Whether a split step would do well as one more step of a tiled band, cut into `rows` rows. */
bool suits_band(const Schedule *schedule, const Step *step, const Band *band, int64_t rows);

/* The step's share of its band's resident bytes, and about how many others it touches. */
int64_t resident_bytes(const Step *step);
double streamed_bytes(const Step *step);

/* Sets the granule, tile and tasks of a complete band. `seen` is scratch, by buffer id. */
void size_band(const Schedule *schedule, Band *band, const Band **seen);

#endif
