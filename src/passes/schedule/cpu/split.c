#include "passes/schedule/cpu/split.h"

#include "base/integer.h"

/* A band's weights may fill the second-level cache this many times. Streaming them from the third
 * for each tile costs less than writing a whole batch's activations out. */
enum { MOST_RESIDENT_CACHES = 8 };

Step split_along(const Target *target, Step step, int axis) {
    step.axis = axis;
    if (axis_in(step.kernel->reduced | step.kernel->ordered, axis)) {
        step.phase = PHASE_ACCUMULATE;
        step.cycles = step_cycles(target, &step);
    }
    return step;
}

/* Whether an array is consecutive along the axis although it is not the last, as in a
 * transposition. */
static bool is_crossed(const Kernel *kernel, int axis) {
    VEC_EACH (access, kernel->accesses) {
        int64_t stride = 0;
        const Inst *varying = access->is_store ? access->index : access->value;
        if (kernel_stride(kernel, access->index, axis, &stride) && stride == 1 &&
            kernel->varies[varying->id] >> axis > 1)
            return true;
    }
    return false;
}

int64_t least_granule(const Target *target, const Step *step) {
    const Kernel *kernel = step->kernel;
    int64_t lanes = step_lanes(target, step);
    if (!is_product(step))
        return step_axes(step) >> step->axis == 1 || is_crossed(kernel, step->axis) ? lanes : 1;
    if (step->axis == column_axis(kernel))
        return min64(2 * lanes, LARGEST_GRANULE);
    return step->axis < row_axis(kernel) ? 1 : 8;
}

double balance(int64_t rows, int64_t granule, int threads) {
    int64_t most = min64(rows, ceil_div(ceil_div(rows, granule), threads) * granule);
    return (double)rows / (double)(most * threads);
}

static bool is_too_deep(const Step *step) {
    return is_product(step) && step->kernel->extents[depth_axis(step->kernel)] >
                                   (int64_t)LONGEST_RUN * LONGEST_DEPTH_BLOCK;
}

/* A scatter's tasks can each add into a copy of its array, if they have many more updates. */
static bool can_split(const Schedule *schedule, const Step *step) {
    enum { UPDATES_PER_ELEMENT = 2 };
    const Kernel *kernel = step->kernel;
    if (!axis_in(kernel->ordered, step->axis))
        return kernel->kind != KERNEL_MULTIPASS || !axis_in(kernel->reduced, step->axis);
    return kernel->scatter.adds &&
           shape_elements(&kernel->scatter.array->type.shape) * UPDATES_PER_ELEMENT <=
               kernel_points(kernel, all_axes(kernel->rank)) / schedule->threads;
}

/* Whether tiles would cut arrays that are not in cache into stretches too short to stream. */
static bool is_shredded(const Target *target, const Step *step) {
    enum { SHORTEST_STRETCH = 512 };
    return step->phase != PHASE_ACCUMULATE && !is_product(step) &&
           streamed_bytes(step) > (double)target->l2_bytes &&
           count_seams(step) * SHORTEST_STRETCH > (double)tile_room(target);
}

/* Whether a split step can take its rows a tile at a time. What it needs for every tile must fit
 * in cache, and a task's partial results must be smaller than the operands they save rereading. */
static bool tiles_well(const Schedule *schedule, const Step *step) {
    const Kernel *kernel = step->kernel;
    int64_t cache = schedule->target->l2_bytes;
    if (!can_split(schedule, step) || is_shredded(schedule->target, step))
        return false;
    if (is_too_deep(step))
        return step->phase == PHASE_ACCUMULATE;
    if (is_product(step) && step->axis == column_axis(kernel))
        return kernel->extents[row_axis(kernel)] * kernel->extents[depth_axis(kernel)] <=
               schedule->target->l1_bytes / 8;
    /* With very many rows, keeping them in cache is worth more than keeping the weights there. */
    bool is_long = kernel->extents[step->axis] / schedule->threads >= (int64_t)16 * ROWS_OF_REUSE;
    int share = step->phase == PHASE_ACCUMULATE ? 4 : 2;
    if (resident_bytes(step) > (is_long && is_product(step) ? cache : cache / share))
        return false;
    if (step->phase != PHASE_ACCUMULATE || !is_product(step))
        return true;
    int64_t rows = kernel->extents[row_axis(kernel)];
    int64_t columns = kernel->extents[column_axis(kernel)];
    return rows * columns <= kernel->extents[step->axis] / schedule->threads * (rows + columns);
}

static bool rows_fit(const Schedule *schedule, int64_t rows, double bytes) {
    return bytes / (double)rows <= (double)schedule->target->l2_bytes;
}

/* Fewer rows than a step has must still share out evenly, and each must fit in cache. */
static bool can_coarsen(const Schedule *schedule, int64_t from, int64_t to, double bytes) {
    return to == from ||
           (balance(to, 1, schedule->threads) >= 0.9 * balance(from, 1, schedule->threads) &&
            rows_fit(schedule, to, bytes));
}

bool suits_band(const Schedule *schedule, const Step *step, const Band *band, int64_t rows) {
    return tiles_well(schedule, step) &&
           can_coarsen(schedule, step->kernel->extents[step->axis], rows, streamed_bytes(step)) &&
           can_coarsen(schedule, band->rows, rows, band->widest_bytes) &&
           band->resident_bytes + resident_bytes(step) <=
               MOST_RESIDENT_CACHES * schedule->target->l2_bytes;
}

static bool is_small(const Schedule *schedule, const Step *step) {
    const Target *target = schedule->target;
    if (is_too_deep(step))
        return false;
    if (schedule->threads == 1)
        return bytes_touched(step) <= (double)tile_room(target);
    return step->cycles < (double)schedule->least_split;
}

/* Whether the step would be faster on one thread. */
static bool loses_to_seams(const Schedule *schedule, const Step *step) {
    double cycles = step->cycles;
    return schedule->threads > 1 && !is_product(step) &&
           seam_cycles(schedule->target, step) > cycles - cycles / schedule->threads;
}

/* How good a split is, from 0 (impossible) to 1. */
static double merit(const Schedule *schedule, const Step *step) {
    const Kernel *kernel = step->kernel;
    if (!can_split(schedule, step) || loses_to_seams(schedule, step))
        return 0;
    int64_t rows = kernel->extents[step->axis];
    double shared = balance(rows, least_granule(schedule->target, step), schedule->threads);
    if (!is_product(step) && is_crossed(kernel, step->axis))
        rows = ceil_div(rows, least_granule(schedule->target, step));
    /* A few rows make partial results that are about as large as their terms, and large tiles. */
    if (step->phase == PHASE_ACCUMULATE || is_product(step) ||
        !rows_fit(schedule, rows, streamed_bytes(step)))
        shared *= (double)rows / (double)(rows + 2 * schedule->threads);
    if (is_product(step) && step->phase == PHASE_ACCUMULATE)
        shared *= 0.85;
    if (tiles_well(schedule, step))
        return shared;
    if (step->phase == PHASE_ACCUMULATE || is_too_deep(step))
        return 0;
    if (!is_product(step))
        return shared;
    /* Each task reads all of one operand. That should be the smaller, or else the left one. */
    bool by_columns = kernel->extents[column_axis(kernel)] >= kernel->extents[row_axis(kernel)];
    return shared * (by_columns == (step->axis == column_axis(kernel)) ? 0.95 : 0.8);
}

/* An outer axis usually has them, but a reduction's may be the last one of a transposed operand. */
static bool has_longer_runs(const Step *inner, const Step *outer) {
    return !is_product(outer) && outer->phase == PHASE_ACCUMULATE &&
           count_seams(inner) < count_seams(outer);
}

Step choose_split(const Schedule *schedule, Step step, BandKind *kind) {
    Step best = step;
    double best_merit = 0;
    AxisSet axes = is_small(schedule, &step) ? 0 : step_axes(&step);
    for (int axis = 0; axis < step.kernel->rank; axis++) {
        Step split = split_along(schedule->target, step, axis);
        double score = axis_in(axes, axis) ? merit(schedule, &split) : 0;
        /* The axis with the shorter runs of memory must be clearly better. */
        if (score > (has_longer_runs(&split, &best) ? 0.9 : 1.1) * best_merit) {
            best = split;
            best_merit = score;
        }
    }
    if (best.axis == NO_AXIS)
        *kind = BAND_SERIAL;
    else
        *kind = tiles_well(schedule, &best) ? BAND_TILED : BAND_ALONE;
    return best;
}
