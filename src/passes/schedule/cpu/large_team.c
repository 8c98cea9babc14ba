/* What a large team adds to the choice of a split. Above all, it may cut a step along a second
 * axis, so that its tasks form a grid: a search of every pair of axes, and of every way to share
 * the team between them, for the shortest task.
 *
 * One axis may be too short, as the 6 matrices of 6 x 256 x 256 @ 6 x 256 x 256 are for 64 threads.
 * And a thin slice of a product reads all of one operand, where a block of a grid reads a slice of
 * each. Nothing here bears on results. */
#include "passes/schedule/cpu/split.h"

#include <math.h>

/* A dot's rows take a multiple of its tallest register tiles, unless that leaves them uneven. */
static int64_t piece_length(const Schedule *schedule, const Step *step, int pieces) {
    Step across = turned(*step);
    int64_t extent = step->kernel->extents[across.axis];
    if (!is_product(step) || across.axis != row_axis(step->kernel))
        return busiest_rows(extent, least_granule(schedule, &across), pieces);
    int64_t tall = busiest_rows(extent, TALL_PIECE_ROWS, pieces);
    int64_t low = busiest_rows(extent, LOW_PIECE_ROWS, pieces);
    return CLEAR_GAIN * (double)tall <= (double)low ? tall : low;
}

/* Partial results must gain clearly, and then the steps after them wait for a stage more. Otherwise
 * 16 x 384 @ 384 x 384 would be split along its depth. */
static double cycles_alone(const Schedule *schedule, const Step *step, Seams seams) {
    double cycles = task_cycles(schedule, step, row_share(schedule, step), seams);
    if (step->phase != PHASE_ACCUMULATE)
        return cycles;
    return cycles * (1 + DEPTH_SPLIT_OVERHEAD) +
           barrier_cycles(schedule->target, schedule->threads);
}

typedef struct BestTasks {
    Step step;
    BandKind kind;
    double cycles; /* of the longest task */
} BestTasks;

/* Of all the numbers of pieces that leave the same threads for the rows, it tries the greatest. */
static void try_pieces(const Schedule *schedule, Step step, BestTasks *best) {
    Seams seams = find_seams(schedule->target, &step);
    for (int pieces = 2; pieces <= schedule->threads / 2; pieces++) {
        pieces = schedule->threads / (schedule->threads / pieces);
        step.piece = piece_length(schedule, &step, pieces);
        double cycles = cycles_alone(schedule, &step, seams);
        if (step_pieces(&step) == 1 || cycles >= best->cycles)
            continue;
        BandKind kind = kind_of_band(schedule, &step);
        if (kind != BAND_SERIAL)
            *best = (BestTasks){step, kind, cycles};
    }
}

/* Of two kept axes, the outer has the tiles. But only a piece can have a length that is no power of
 * two, and that suits a dot's rows. */
static bool suits_pieces(const Step *step, int axis) {
    if (!axis_in(kept_axes(step), axis) || axis == step->axis)
        return false;
    if (step->phase == PHASE_ACCUMULATE)
        return true;
    bool is_matrix = is_product(step) && min64(axis, step->axis) == row_axis(step->kernel);
    return is_matrix ? axis < step->axis : axis > step->axis;
}

static void try_grids(const Schedule *schedule, Step whole, BestTasks *best) {
    for (int axis = 0; axis < whole.kernel->rank; axis++) {
        if (!axis_in(step_axes(&whole), axis))
            continue;
        Step step = split_along(schedule->target, whole, axis);
        for (step.cross_axis = 0; step.cross_axis < whole.kernel->rank; step.cross_axis++)
            if (suits_pieces(&step, step.cross_axis))
                try_pieces(schedule, step, best);
    }
}

/* What a task of another split must beat, to be worth breaking a tiled band for. That costs a
 * barrier at each end, and fetching the bytes that a task would have had in its core's cache. */
static double cycles_to_leave(const Schedule *schedule, double cycles, double cached_bytes) {
    const Target *target = schedule->target;
    return CLEAR_GAIN * cycles - 2 * barrier_cycles(target, schedule->threads) -
           fmax(cached_bytes, 0) * target->team.moved_byte_cycles;
}

Step choose_tasks(const Schedule *schedule, Step whole, BandKind *kind) {
    Step split = choose_split(schedule, whole, kind);
    if (!is_large_team(schedule) || *kind == BAND_SERIAL)
        return split;
    BestTasks best = {split, *kind,
                      cycles_alone(schedule, &split, find_seams(schedule->target, &split))};
    if (*kind == BAND_TILED && split.phase != PHASE_ACCUMULATE) /* others may follow it */
        best.cycles =
            cycles_to_leave(schedule, best.cycles, streamed_bytes(&split) / schedule->threads);
    if (best.cycles > whole.cycles / schedule->threads)
        try_grids(schedule, whole, &best);
    *kind = best.kind;
    return best.step;
}

/* The gain must be clear for the band too, whose other tiles leave the cache. So a CNN's small
 * dense layer stays with its convolutions. */
bool is_faster_apart(const Schedule *schedule, Step whole, const Step *follower, const Band *band) {
    if (!is_large_team(schedule))
        return false;
    const Step *longest = follower->cycles > band->longest->cycles ? follower : band->longest;
    double down = row_share(schedule, longest);
    double cycles = task_cycles(schedule, follower, down, find_seams(schedule->target, follower));
    double cached = fmin(streamed_bytes(follower), band->widest_bytes);
    cycles = cycles_to_leave(schedule, cycles, cached * down / step_pieces(follower)) -
             (1 - CLEAR_GAIN) * band->cycles / schedule->threads;
    if (cycles <= whole.cycles / schedule->threads)
        return false;
    BandKind kind = BAND_SERIAL;
    Step apart = choose_tasks(schedule, whole, &kind);
    return kind != BAND_SERIAL &&
           cycles_alone(schedule, &apart, find_seams(schedule->target, &apart)) < cycles;
}

bool leaves_room(const Schedule *schedule, const Step *step) {
    if (!is_large_team(schedule))
        return false;
    double share = row_share(schedule, step) / step_pieces(step);
    return share * schedule->threads >= 2 &&
           share * step->cycles > barrier_cycles(schedule->target, schedule->threads);
}
