#include "passes/cpu/split.h"

#include "base/integer.h"
#include "ir/region.h"

#include <math.h>

enum {
    LARGEST_GRANULE = 64,
    ROWS_OF_REUSE = 64, /* a dot wants this many rows to repay reading its other operand */
    LONGEST_RUN = 256,  /* of tiles or blocks added in a row, which bounds rounding error */
    BYTES_PER_CYCLE = 32,
    /* A band's weights may fill the second-level cache this many times. Streaming them from the
     * third for each tile costs less than writing a whole batch's activations out. */
    MOST_RESIDENT_CACHES = 8,
    USUAL_STEPS = 32, /* of a loop that decides for itself when to stop */
};

int step_lanes(const Target *target, const Step *step) {
    /* Floats decide, if there are any: wider integers are mostly indices and labels. */
    const Kernel *kernel = step->kernel;
    int widest[2] = {1, 0};
    VEC_EACH (access, kernel->accesses) {
        const Inst *value = access->value;
        int *size = &widest[dtype_is(value->dtype, KIND_FLOAT)];
        if (kernel->varies[access->index->id])
            *size = (int)max64(*size, dtype_size(value->dtype));
    }
    VEC_EACH (inst, kernel->body->body.insts) {
        int *size = &widest[dtype_is((*inst)->dtype, KIND_FLOAT)];
        if ((*inst)->kind == INST_APPLY && kernel->varies[(*inst)->id])
            *size = (int)max64(*size, dtype_size((*inst)->dtype));
    }
    int size = widest[1] ? widest[1] : widest[0];
    if (is_product(step))
        size = dtype_size(kernel->reductions.items[0].result->dtype);
    return target->vector_bytes / size;
}

static double points_on(const Kernel *kernel, AxisSet axes) {
    return (double)kernel_points(kernel, axes);
}

static double bytes_touched(const Step *step) {
    const Kernel *kernel = step->kernel;
    double bytes = 0;
    VEC_EACH (access, kernel->accesses)
        if (access->parts & step_parts(step))
            bytes += fmin(points_on(kernel, kernel->varies[access->index->id]) *
                              dtype_size(access->value->dtype),
                          (double)type_bytes(&access->buffer->type));
    return bytes;
}

/* The elements that are picked one at a time, since no vector along the last axis holds them. */
static double picked_elements(const Step *step) {
    const Kernel *kernel = step->kernel;
    double elements = 0;
    VEC_EACH (access, kernel->accesses) {
        int64_t stride = 0;
        if (kernel->rank && (access->parts & step_parts(step)) &&
            !kernel_stride(kernel, access->index, kernel->rank - 1, &stride))
            elements += points_on(kernel, kernel->varies[access->index->id]);
    }
    return elements;
}

/* What does not stay in the second-level cache, beside other steps' arrays, comes half as fast. */
static double memory_cycles(const Target *target, const Step *step) {
    double bytes = bytes_touched(step);
    if (is_product(step))
        return bytes / BYTES_PER_CYCLE;
    bool spills = bytes > (double)target->l2_bytes / 2;
    return bytes / BYTES_PER_CYCLE * (spills ? 2 : 1) + picked_elements(step);
}

double step_cycles(const Target *target, const Step *step) {
    const Kernel *kernel = step->kernel;
    if (kernel->loop) {
        bool may_stop = kernel->loop->inputs[LOOP_COUNTER] || kernel->loop->inputs[LOOP_RUNNING];
        return step->body->cycles *
               (double)min64(kernel->loop->most_steps, may_stop ? USUAL_STEPS : INT64_MAX);
    }
    int rereads = kernel->sweeps - 1;
    double inner =
        (kernel_cost(kernel, PART_INNER) + kernel->reductions.count + rereads * LOAD_COST) *
        points_on(kernel, all_axes(kernel->rank));
    double outer =
        (kernel_cost(kernel, PART_OUTER) + rereads * FOLD_COST * step_lanes(target, step)) *
        points_on(kernel, ~kernel->reduced);
    double operations =
        (step->phase == PHASE_FINISH ? 0 : inner) + (step->phase == PHASE_ACCUMULATE ? 0 : outer);
    return operations / (2 * step_lanes(target, step)) + memory_cycles(target, step);
}

Step split_along(Step step, int axis) {
    step.axis = axis;
    if (axis_in(step.kernel->reduced, axis))
        step.phase = PHASE_ACCUMULATE;
    return step;
}

static int64_t result_bytes(const Kernel *kernel) {
    int64_t bytes = 0;
    VEC_EACH (reduction, kernel->reductions)
        bytes += kernel_points(kernel, ~kernel->reduced) * dtype_size(reduction->result->dtype);
    return bytes;
}

static int64_t right_operand_bytes(const Kernel *dot) {
    return dot->extents[column_axis(dot)] * dot->extents[depth_axis(dot)] *
           dtype_size(dot->reductions.items[0].factor->dtype);
}

int64_t resident_bytes(const Step *step) {
    if (step->phase == PHASE_ACCUMULATE)
        return result_bytes(step->kernel);
    bool shares_operand = is_product(step) && step->axis == row_axis(step->kernel);
    return shares_operand ? right_operand_bytes(step->kernel) : 0;
}

double streamed_bytes(const Step *step) {
    return bytes_touched(step) - (double)resident_bytes(step);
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

/* Portions smaller than this would leave vector lanes or registers idle. */
static int64_t least_granule(const Target *target, const Step *step) {
    const Kernel *kernel = step->kernel;
    int64_t lanes = step_lanes(target, step);
    if (!is_product(step))
        return step_axes(step) >> step->axis == 1 || is_crossed(kernel, step->axis) ? lanes : 1;
    if (step->axis == column_axis(kernel))
        return min64(2 * lanes, LARGEST_GRANULE);
    return step->axis < row_axis(kernel) ? 1 : 8;
}

/* The share of the threads' time that is not spent waiting for the task with the most rows. */
static double balance(int64_t rows, int64_t granule, int threads) {
    int64_t most = min64(rows, ceil_div(ceil_div(rows, granule), threads) * granule);
    return (double)rows / (double)(most * threads);
}

static bool is_too_deep(const Step *step) {
    return is_product(step) && step->kernel->extents[depth_axis(step->kernel)] >
                                   (int64_t)LONGEST_RUN * LONGEST_DEPTH_BLOCK;
}

/* Whether a split step can take its rows a tile at a time. What it needs for every tile must fit
 * in cache, and a task's partial results must be smaller than the operands they save rereading. */
static bool tiles_well(const Schedule *schedule, const Step *step) {
    const Kernel *kernel = step->kernel;
    int64_t cache = schedule->target->l2_bytes;
    if (axis_in(kernel->ordered | (kernel->sweeps > 1 ? kernel->reduced : 0), step->axis))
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
        return bytes_touched(step) <= (double)target->l2_bytes / 4;
    return step_cycles(target, step) < (double)schedule->least_split;
}

/* How good a split is, from 0 (impossible) to 1. */
static double merit(const Schedule *schedule, const Step *step) {
    const Kernel *kernel = step->kernel;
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
    if (!is_product(step) || step->phase == PHASE_ACCUMULATE || is_too_deep(step))
        return 0;
    /* Each task reads all of one operand. That should be the smaller, or else the left one. */
    bool by_columns = kernel->extents[column_axis(kernel)] >= kernel->extents[row_axis(kernel)];
    return shared * (by_columns == (step->axis == column_axis(kernel)) ? 0.95 : 0.8);
}

Step choose_split(const Schedule *schedule, Step step, BandKind *kind) {
    Step best = step;
    double best_merit = 0;
    AxisSet axes = is_small(schedule, &step) ? 0 : step_axes(&step);
    for (int axis = 0; axis < step.kernel->rank; axis++) {
        Step split = split_along(step, axis);
        double score = axis_in(axes, axis) ? merit(schedule, &split) : 0;
        /* An outer axis gives longer runs of memory, so an inner one must be clearly better. */
        if (score > 1.1 * best_merit) {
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

/* The bytes of one row in all the arrays that the band walks through. */
static int64_t bytes_per_row(const Band *band, const Band **seen) {
    int64_t bytes = 1;
    VEC_EACH (step, band->steps) {
        const Kernel *kernel = (*step)->kernel;
        VEC_EACH (access, kernel->accesses) {
            const Buffer *buffer = access->buffer;
            if (seen[buffer->id] == band || !(access->parts & step_parts(*step)) ||
                !axis_in(kernel->varies[access->index->id], (*step)->axis))
                continue;
            seen[buffer->id] = band;
            bytes += (int64_t)type_bytes(&buffer->type) / band->rows;
        }
    }
    return bytes;
}

/* The rows that the band's dots want in a tile, each with a say in proportion to its time. */
static int64_t rows_of_reuse(const Target *target, const Band *band) {
    double cycles = 0;
    double wanted = 0;
    VEC_EACH (step, band->steps) {
        if (is_product(*step) && (*step)->axis >= row_axis((*step)->kernel)) {
            cycles += step_cycles(target, *step);
            double rows = ROWS_OF_REUSE * (resident_bytes(*step) > target->l2_bytes / 2 ? 2 : 1);
            wanted += step_cycles(target, *step) * rows / (double)step_scale(*step);
        }
    }
    return cycles > 0 ? (int64_t)(wanted / cycles + 0.9) : 0;
}

static int64_t choose_tile(const Schedule *schedule, const Band *band, const Band **seen) {
    /* A scatter is split by columns, and narrow tiles would only shorten its runs of memory. */
    if (band->kind != BAND_TILED ||
        (band->steps.count == 1 && band->steps.items[0]->kernel->ordered))
        return band->rows;
    int64_t tile = schedule->target->l2_bytes / 4 / bytes_per_row(band, seen);
    VEC_EACH (step, band->steps)
        if (is_product(*step) && (*step)->phase == PHASE_ACCUMULATE)
            tile = min64(tile, LONGEST_DEPTH_BLOCK / step_scale(*step));
    return max64(max64(tile, 1), rows_of_reuse(schedule->target, band));
}

static const Step *longest_step(const Target *target, const Band *band) {
    const Step *longest = band->steps.items[0];
    VEC_EACH (step, band->steps)
        if (step_cycles(target, *step) > step_cycles(target, longest))
            longest = *step;
    return longest;
}

/* The largest granule that shares the rows out about as evenly as the least one would. */
static int64_t choose_granule(const Schedule *schedule, const Band *band, int64_t tile) {
    const Step *longest = longest_step(schedule->target, band);
    int64_t least =
        ceil_power_of_two(ceil_div(least_granule(schedule->target, longest), step_scale(longest)));
    double attainable = balance(band->rows, least, schedule->threads);
    int64_t granule = LARGEST_GRANULE;
    while (granule > least &&
           (granule > tile || balance(band->rows, granule, schedule->threads) < 0.985 * attainable))
        granule /= 2;
    return granule;
}

static bool accumulates(const Band *band) {
    VEC_EACH (step, band->steps)
        if ((*step)->phase == PHASE_ACCUMULATE)
            return true;
    return false;
}

void size_band(const Schedule *schedule, Band *band, const Band **seen) {
    band->granule = band->tile = band->tasks = 1;
    if (band->kind == BAND_TEAM)
        band->tasks = schedule->threads;
    if (band->kind == BAND_SERIAL || band->kind == BAND_TEAM)
        return;
    int64_t tile = choose_tile(schedule, band, seen);
    band->granule = choose_granule(schedule, band, tile);
    int64_t granules = ceil_div(band->rows, band->granule);
    int64_t tasks = schedule->threads;
    if (accumulates(band)) {
        int64_t tiles = ceil_div(band->rows, max64(tile, band->granule));
        int64_t run = max64(LONGEST_RUN, (int64_t)sqrt((double)tiles));
        tasks = round_up(ceil_div(tiles, run), schedule->threads);
    }
    band->tasks = (int)min64(tasks, granules);

    /* Tiles of even size, as near as may be to the one wanted. */
    int64_t share = ceil_div(granules, band->tasks);
    int64_t tiles = ceil_div(share, ceil_div(tile, band->granule));
    band->tile = ceil_div(share, tiles) * band->granule;
}
