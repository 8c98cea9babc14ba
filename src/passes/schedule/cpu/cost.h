/* The cost model: the cycles and the bytes of a step, on one core and shared among several.
 *
 * It counts vector instructions and bytes moved, at the target's rates, and adds the two times. The
 * estimates only rank choices, and need be no better than that. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_COST_H
#define FRIT_PASSES_SCHEDULE_CPU_COST_H

#include "base/integer.h"
#include "passes/schedule/cpu/schedule.h"

static inline bool is_product(const Step *step) {
    return step->kernel->kind == KERNEL_DOT && step->phase != PHASE_FINISH;
}

/* The axes that the step loops over. */
static inline AxisSet step_axes(const Step *step) {
    AxisSet axes = all_axes(step->kernel->rank);
    return step->phase == PHASE_FINISH ? axes & ~step->kernel->reduced : axes;
}

/* Those along which its points are independent. */
static inline AxisSet kept_axes(const Step *step) {
    return all_axes(step->kernel->rank) & ~(step->kernel->reduced | step->kernel->ordered);
}

/* The elements that one of the target's vectors holds in this step. */
int step_lanes(const Target *target, const Step *step);

/* About how long the step takes on one core, or a loop on those that it is planned for. */
double step_cycles(const Target *target, const Step *step);

/* The bytes that a step reads and writes. Of a split step's, the resident ones are needed by every
 * tile, as a layer's weights or partial results are. The streamed ones belong to one tile each. */
double bytes_touched(const Step *step);
int64_t resident_bytes(const Step *step);
double streamed_bytes(const Step *step);

/* A range of any axis of an array but its first is many stretches of memory, with a seam between
 * each and the next: half the columns of a matrix of 100 rows have 99. These count the seams of a
 * split step, and what threads lose to false sharing at them. */
double count_seams(const Step *step);
double seam_cycles(const Target *target, const Step *step);

/* The fewest positions of a split step's axis that fill its vectors or its register tiles. A
 * large team's vectors fill cache lines too, or a bias of 128 would have two writers on each. */
int64_t least_granule(const Schedule *schedule, const Step *step);

/* The rows of the busiest thread, if they are dealt out in whole granules. */
static inline int64_t busiest_rows(int64_t rows, int64_t granule, int threads) {
    return min64(rows, ceil_div(ceil_div(rows, granule), threads) * granule);
}

/* The threads that share the rows of each piece of a step. */
static inline int row_threads(const Schedule *schedule, const Step *step) {
    return schedule->threads / step_pieces(step);
}

static inline bool is_large_team(const Schedule *schedule) {
    return schedule->threads >= LARGE_TEAM;
}

/* The step as if it were split along its cross axis. */
static inline Step turned(Step step) {
    step.axis = step.cross_axis;
    return step;
}

/* The part of a split step's axis that its busiest thread has. */
double row_share(const Schedule *schedule, const Step *step);

/* What a finishing step spends on fetching the partial results of `shares` tasks. */
double combining_cycles(const Target *target, const Kernel *kernel, int64_t shares);

/* The cycles that a whole step would lose at the seams of its axis, and of its cross axis. */
typedef struct Seams {
    double down, across;
} Seams;

Seams find_seams(const Target *target, const Step *step);

/* How long the busiest thread of a large team takes over a split step, if it has `down` of the
 * rows: its share of the arithmetic and the seams, and fetching its share of each array. */
double task_cycles(const Schedule *schedule, const Step *step, double down, Seams seams);

/* How long the busiest thread takes over a split step, in a band of this kind and seams apart.
 * `whole_cycles` are those of the step unsplit, so that they include any finishing step. */
double split_cycles(const Schedule *schedule, const Step *step, BandKind kind, double whole_cycles);

#endif
