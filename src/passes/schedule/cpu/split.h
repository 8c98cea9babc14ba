/* Which axis of a kernel to deal out to tasks, and in what portions. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_SPLIT_H
#define FRIT_PASSES_SCHEDULE_CPU_SPLIT_H

#include "passes/schedule/cpu/cost.h"

enum {
    LONGEST_DEPTH_BLOCK = 1024, /* no dot adds up more products before it starts a new sum */
    LONGEST_RUN = 256,          /* of tiles or blocks added in a row, which bounds rounding error */
    ROWS_OF_REUSE = 64,         /* a dot wants this many rows to repay reading its other operand */
    LARGEST_GRANULE = 64,
};

/* The step split along `axis`: a reduced or ordered axis leaves it only accumulating. */
Step split_along(const Target *target, Step step, int axis);

/* The split that suits the step on its own, and the kind of band for it. */
Step choose_split(const Schedule *schedule, Step step, BandKind *kind);

/* Whether a split step would do well as one more step of a tiled band, cut into `rows` rows. */
bool suits_band(const Schedule *schedule, const Step *step, const Band *band, int64_t rows);

/* Portions smaller than this would leave vector lanes or registers idle. */
int64_t least_granule(const Target *target, const Step *step);

/* The share of the threads' time that is not spent waiting for the task with the most rows. */
double balance(int64_t rows, int64_t granule, int threads);

/* The bytes that a tile should have, in all of its band's arrays. */
static inline int64_t tile_room(const Target *target) {
    return target->l2_bytes / 4;
}

/* Sets the granule, tile and tasks of a complete band. `seen` is scratch, by buffer id. */
void size_band(const Schedule *schedule, Band *band, const Band **seen);

#endif
