/* Cuts a step along a second axis, so that its tasks form a grid: a search of every pair of kept
 * axes, and every way to share the team between them, for the shortest task.
 *
 * One axis is not enough for a large team. It may be too short, as the 6 matrices of
 * 6 x 256 x 256 @ 6 x 256 x 256 are for 64 threads. And a thin slice of a product reads all of one
 * operand, where a block of a grid reads a slice of each, as in SUMMA (van de Geijn and Watts).
 *
 * It needs the step's best split along one axis. It leaves a step that is split in one or two. */
#include "passes/schedule/cpu/split.h"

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

typedef struct BestCrosscut {
    Step step;
    double cycles;
} BestCrosscut;

/* Of all the numbers of pieces that leave the same threads for the rows, it tries the greatest. */
static void try_axes(const Schedule *schedule, Step step, int outer, int inner,
                     BestCrosscut *best) {
    /* Only a piece can have a length that is no power of two, which suits a dot's rows. */
    bool cuts_rows = is_product(&step) && outer == row_axis(step.kernel);
    step.axis = cuts_rows ? inner : outer;
    step.cross_axis = cuts_rows ? outer : inner;
    Seams seams = find_seams(schedule->target, &step);
    for (int pieces = 2; pieces <= schedule->threads / 2; pieces++) {
        pieces = schedule->threads / (schedule->threads / pieces);
        step.piece = piece_length(schedule, &step, pieces);
        double cycles = task_cycles(schedule, &step, row_share(schedule, &step), seams);
        if (step_pieces(&step) > 1 && cycles < best->cycles)
            *best = (BestCrosscut){step, cycles};
    }
}

Step choose_crosscut(const Schedule *schedule, Step whole, double cycles_to_beat) {
    BestCrosscut best = {whole, cycles_to_beat};
    if (cycles_to_beat <= whole.cycles / schedule->threads)
        return whole;
    AxisSet kept = kept_axes(&whole);
    for (int outer = 0; outer < whole.kernel->rank; outer++)
        for (int inner = outer + 1; inner < whole.kernel->rank; inner++)
            if (axis_in(kept, outer) && axis_in(kept, inner))
                try_axes(schedule, whole, outer, inner, &best);
    return best.step;
}
