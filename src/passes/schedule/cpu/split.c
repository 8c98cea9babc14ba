/* Chooses the axis of a step that is parallelised and tiled: a search of all its axes for the one
 * with the fewest cycles, among those that are legal.
 *
 * It needs a step with its cycles. It leaves the step's axis and phase, and the kind of its band.
 * Only `is_legal` bears on results. All else here is a matter of speed. */
#include "passes/schedule/cpu/split.h"

#include <math.h>

Step split_along(const Target *target, Step step, int axis) {
    step.axis = axis;
    if (axis_in(step.kernel->reduced | step.kernel->ordered, axis)) {
        step.phase = PHASE_ACCUMULATE;
        step.cycles = step_cycles(target, &step);
    }
    return step;
}

/* A dot adds its blocks of depth one after another. If there are too many for the bound on rounding
 * error, it must be split along its depth, so that tasks give the sum another level. */
static bool must_split_depth(const Step *step) {
    return is_product(step) && step->kernel->extents[depth_axis(step->kernel)] >
                                   (int64_t)LONGEST_RUN * LONGEST_DEPTH_BLOCK;
}

/* Updates to one place can be shared out only if they add, and a row that takes several passes
 * needs all of its total before the next. A task clears all of its copy of a scatter's array. */
static bool is_legal(const Step *step) {
    const Kernel *kernel = step->kernel;
    if (axis_in(kernel->ordered, step->axis))
        return kernel->scatter.adds && !step->piece;
    if (axis_in(kernel->reduced, step->axis))
        return kernel->kind != KERNEL_MULTIPASS;
    return !must_split_depth(step);
}

/* Whether each task has enough terms to repay partial results of its own. A dot's must be smaller
 * than the operands that they save rereading. In a layer of 251 x 7 with a batch of 7 they are
 * not, and the gradient of its weights is better split by its rows, after a barrier. */
static bool repays_partials(const Schedule *schedule, const Step *step) {
    const Kernel *kernel = step->kernel;
    if (axis_in(kernel->ordered, step->axis))
        return shape_elements(&kernel->scatter.array->type.shape) * LEAST_UPDATES_PER_ELEMENT <=
               kernel_points(kernel, all_axes(kernel->rank)) / schedule->threads;
    if (!is_product(step))
        return true;
    int64_t rows = piece_extent(step, row_axis(kernel));
    int64_t columns = piece_extent(step, column_axis(kernel));
    return rows * columns <=
           kernel->extents[step->axis] / row_threads(schedule, step) * (rows + columns);
}

/* Whether what every tile needs stays in cache. By columns, that is a dot's left operand, which has
 * to fit the first level even as float64: it does in 3 x 3 @ 3 x 50000. */
static bool residents_fit(const Schedule *schedule, const Step *step) {
    const Kernel *kernel = step->kernel;
    const Target *target = schedule->target;
    if (is_product(step) && step->axis == column_axis(kernel))
        return kernel->extents[row_axis(kernel)] * kernel->extents[depth_axis(kernel)] <=
               target->l1_bytes / (int64_t)sizeof(double);
    if (is_product(step) && kernel->extents[step->axis] / schedule->threads >= LONG_BATCH_ROWS)
        return resident_bytes(step) <= target->l2_bytes;
    double share = step->phase == PHASE_ACCUMULATE ? PARTIALS_L2_SHARE : RESIDENT_L2_SHARE;
    return resident_bytes(step) <= share_of(target->l2_bytes, share);
}

/* Whether a tile has long stretches of each array, or else the arrays are in cache anyway. */
static bool streams_well(const Schedule *schedule, const Step *step) {
    const Target *target = schedule->target;
    if (is_product(step) && !(is_cold(schedule) && step->axis >= column_axis(step->kernel)))
        return true;
    return streamed_bytes(step) <= (double)target->l2_bytes ||
           count_seams(step) * SHORTEST_STRETCH_BYTES <=
               (double)share_of(target->l2_bytes, TILE_L2_SHARE);
}

/* Whether a legally split step should take its rows a tile at a time. */
static bool tiles_well(const Schedule *schedule, const Step *step) {
    if (step->phase != PHASE_ACCUMULATE)
        return residents_fit(schedule, step) && streams_well(schedule, step);
    return must_split_depth(step) ||
           (residents_fit(schedule, step) && streams_well(schedule, step) &&
            repays_partials(schedule, step));
}

/* Partial results are made only a tile at a time, which bounds their rounding error. */
BandKind kind_of_band(const Schedule *schedule, const Step *step) {
    if (!is_legal(step))
        return BAND_SERIAL;
    if (tiles_well(schedule, step))
        return BAND_TILED;
    return step->phase == PHASE_ACCUMULATE ? BAND_SERIAL : BAND_ALONE;
}

/* Whether `from` rows may be grouped into `to` larger ones, as pixels are into images. Those must
 * still share out evenly, and each must fit in cache, which an image of 127 x 127 x 8 and its
 * neighbours in a CNN do not. `bytes` are those of all the rows. */
static bool can_coarsen(const Schedule *schedule, const Step *step, int64_t from, int64_t to,
                        double bytes) {
    int threads = row_threads(schedule, step);
    double before = (double)busiest_rows(from, 1, threads) / (double)from;
    double after = (double)busiest_rows(to, 1, threads) / (double)to;
    return to == from || (CLEAR_GAIN * after <= before &&
                          bytes / (double)to <= (double)schedule->target->l2_bytes);
}

/* A whole band's weights need only fit the third level. For a transformer, reading them from there
 * for each tile costs less than writing out the activations of a whole batch. */
bool suits_band(const Schedule *schedule, const Step *step, const Band *band, int64_t rows) {
    return is_legal(step) && tiles_well(schedule, step) &&
           can_coarsen(schedule, step, step->kernel->extents[step->axis], rows,
                       streamed_bytes(step)) &&
           can_coarsen(schedule, step, band->rows, rows, band->widest_bytes) &&
           band->resident_bytes + resident_bytes(step) <= schedule->target->l3_bytes;
}

/* One thread splits a step only to tile it, which is no use if all of it fits in a tile. */
static bool is_worth_splitting(const Schedule *schedule, const Step *step) {
    if (schedule->threads == 1)
        return bytes_touched(step) > (double)share_of(schedule->target->l2_bytes, TILE_L2_SHARE);
    return step->cycles >= schedule->least_split;
}

/* Whether false sharing would cost more than the other threads save, as it would if they shared a
 * scatter of 1021 rows of 64 by its columns. */
static bool loses_to_seams(const Schedule *schedule, const Step *step) {
    return schedule->threads > 1 && !is_product(step) &&
           seam_cycles(schedule->target, step) > step->cycles - step->cycles / schedule->threads;
}

/* The cycles that a later axis must beat, if `best` takes `cycles`. They leave out that the axis
 * with longer stretches of memory streams better, so the other must be clearly faster. That is
 * nearly always the earlier axis. But reduced axes come last whatever their strides, so in
 * 1 x 1021 @ (1024 x 1021)^T it is the later. */
static double cycles_to_beat(const Step *later, const Step *best, double cycles) {
    bool streams_better = !is_product(best) && best->phase == PHASE_ACCUMULATE &&
                          count_seams(later) < count_seams(best);
    return streams_better ? cycles / CLEAR_GAIN : cycles * CLEAR_GAIN;
}

Step choose_split(const Schedule *schedule, Step step, BandKind *kind) {
    Step best = step;
    double least = INFINITY;
    *kind = BAND_SERIAL;
    if (!must_split_depth(&step) && !is_worth_splitting(schedule, &step))
        return step;
    for (int axis = 0; axis < step.kernel->rank; axis++) {
        if (!axis_in(step_axes(&step), axis))
            continue;
        Step split = split_along(schedule->target, step, axis);
        BandKind its_kind = kind_of_band(schedule, &split);
        if (its_kind == BAND_SERIAL || loses_to_seams(schedule, &split))
            continue;
        double cycles = split_cycles(schedule, &split, its_kind, step.cycles);
        if (cycles < cycles_to_beat(&split, &best, least)) {
            best = split;
            least = cycles;
            *kind = its_kind;
        }
    }
    return best;
}
