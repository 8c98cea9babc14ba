#include "passes/schedule/cpu/cost.h"

#include "ir/kernel/mixed_radix.h"
#include "ir/routine/routine.h"

#include <math.h>

/* Floats decide, if there are any: in a gather of float32, int64 indices would halve the lanes. */
int step_lanes(const Target *target, const Step *step) {
    const Kernel *kernel = step->kernel;
    if (is_product(step))
        return target->vector_bytes / dtype_size(kernel->reductions.items[0].result->dtype);
    int widest[2] = {1, 0}; /* the bytes of an integer, and of a float */
    VEC_EACH (access, kernel->accesses) {
        int *size = &widest[dtype_is(access->value->dtype, KIND_FLOAT)];
        if (kernel->varies[access->index->id])
            *size = (int)max64(*size, dtype_size(access->value->dtype));
    }
    VEC_EACH (inst, kernel->body->body.insts) {
        int *size = &widest[dtype_is((*inst)->dtype, KIND_FLOAT)];
        if ((*inst)->kind == INST_APPLY && kernel->varies[(*inst)->id])
            *size = (int)max64(*size, dtype_size((*inst)->dtype));
    }
    return target->vector_bytes / (widest[1] ? widest[1] : widest[0]);
}

static double points_on(const Kernel *kernel, AxisSet axes) {
    return (double)kernel_points(kernel, axes);
}

double bytes_touched(const Step *step) {
    double bytes = 0;
    VEC_EACH (access, step->kernel->accesses)
        if (access->parts & step_parts(step))
            bytes += kernel_access_bytes(step->kernel, access);
    return bytes;
}

/* A dot is blocked for the second-level cache, and other steps miss it if they are large. An access
 * that is not linear along the last axis is a gather, which takes a cycle for each element. */
static double memory_cycles(const Target *target, const Step *step) {
    const Kernel *kernel = step->kernel;
    double bytes = bytes_touched(step);
    if (is_product(step))
        return bytes / target->l2_bandwidth;
    bool misses = bytes > (double)share_of(target->l2_bytes, RESIDENT_L2_SHARE);
    double cycles = bytes / (misses ? target->l3_bandwidth : target->l2_bandwidth);
    VEC_EACH (access, kernel->accesses) {
        int64_t stride = 0;
        if (kernel->rank && (access->parts & step_parts(step)) &&
            !kernel_stride(kernel, access->index, kernel->rank - 1, &stride))
            cycles += points_on(kernel, kernel->varies[access->index->id]);
    }
    return cycles;
}

double step_cycles(const Target *target, const Step *step) {
    const Kernel *kernel = step->kernel;
    if (kernel->kind == KERNEL_LOOP)
        return step->body->cycles *
               (double)min64(kernel->loop->most_steps,
                             loop_may_end_early(kernel->loop) ? USUAL_STEPS : INT64_MAX);
    if (kernel->kind == KERNEL_CALL)
        return routine_cycles(kernel->call.routine) + memory_cycles(target, step);
    /* Each later pass over a row, as in a softmax, reloads it and waits for a fold. */
    int rereads = kernel_passes(kernel) - 1;
    int lanes = step_lanes(target, step);
    double cost = 0;
    if (step_parts(step) & PART_INNER)
        cost += (kernel_cost(kernel, PART_INNER) + kernel->reductions.count + rereads * LOAD_COST) *
                points_on(kernel, all_axes(kernel->rank));
    if (step_parts(step) & PART_OUTER)
        cost += (kernel_cost(kernel, PART_OUTER) + rereads * FOLD_COST * lanes) *
                points_on(kernel, ~kernel->reduced);
    return cost / (target->ops_per_cycle * lanes) + memory_cycles(target, step);
}

static int64_t result_bytes(const Kernel *kernel) {
    int64_t bytes =
        kernel->kind == KERNEL_SCATTER ? (int64_t)type_bytes(&kernel->scatter.array->type) : 0;
    VEC_EACH (reduction, kernel->reductions)
        bytes += kernel_points(kernel, ~kernel->reduced) * dtype_size(reduction->result->dtype);
    return bytes;
}

int64_t resident_bytes(const Step *step) {
    const Kernel *kernel = step->kernel;
    if (step->phase == PHASE_ACCUMULATE)
        return result_bytes(kernel) / step_pieces(step);
    if (!is_product(step) || step->axis != row_axis(kernel))
        return 0;
    return kernel->extents[column_axis(kernel)] * kernel->extents[depth_axis(kernel)] *
           dtype_size(kernel->reductions.items[0].factor->dtype);
}

double streamed_bytes(const Step *step) {
    return bytes_touched(step) - (double)resident_bytes(step);
}

static double access_seams(const Step *step, const Access *access) {
    if (!step_makes(step, access) || step->axis == NO_AXIS)
        return 0;
    double period = (double)kernel_row_map(step->kernel, access, step->axis).period;
    double elements = points_on(step->kernel, step->kernel->varies[access->index->id]);
    return period > 0 ? fmax(elements / period - 1, 0) : 0;
}

double count_seams(const Step *step) {
    double seams = 0;
    VEC_EACH (access, step->kernel->accesses)
        seams += access_seams(step, access);
    return seams;
}

/* Prefetchers run past each seam, into lines that another core is writing. */
double seam_cycles(const Target *target, const Step *step) {
    double seams = 0;
    VEC_EACH (access, step->kernel->accesses) {
        bool is_far = (int64_t)type_bytes(&access->buffer->type) > FAR_L2_SIZES * target->l2_bytes;
        if (access->is_store)
            seams += access_seams(step, access) * (is_far ? FAR_SEAM_SHARE : 1);
    }
    return seams * target->team.contention_cycles;
}

/* Whether an array is consecutive along the step's axis although a later axis varies too, as in a
 * transposition. The step then needs a vector's length of that axis at a time. */
static bool is_transposed_axis(const Step *step) {
    const Kernel *kernel = step->kernel;
    VEC_EACH (access, kernel->accesses) {
        int64_t stride = 0;
        const Inst *varying = access->is_store ? access->index : access->value;
        if (kernel_stride(kernel, access->index, step->axis, &stride) && stride == 1 &&
            kernel->varies[varying->id] >> step->axis > 1)
            return true;
    }
    return false;
}

int64_t least_granule(const Schedule *schedule, const Step *step) {
    if (step->kernel->kind == KERNEL_CALL)
        return 1;
    int64_t lanes = step_lanes(schedule->target, step);
    int vectors = is_large_team(schedule) ? CACHE_LINE / schedule->target->vector_bytes : 1;
    if (!is_product(step))
        return step_axes(step) >> step->axis == 1 || is_transposed_axis(step) ? vectors * lanes : 1;
    if (step->axis == column_axis(step->kernel))
        return min64(DOT_GRANULE_VECTORS * lanes, LARGEST_GRANULE);
    return step->axis < row_axis(step->kernel) ? 1 : DOT_GRANULE_ROWS;
}

/* The share that splitting adds to a dot's time. If it is not tiled, each task reads all of one
 * operand, and that had better be the smaller, or else the left one, which is seldom packed. */
static double dot_overhead(const Step *step, BandKind kind) {
    const Kernel *dot = step->kernel;
    if (kind == BAND_TILED)
        return step->phase == PHASE_ACCUMULATE ? DEPTH_SPLIT_OVERHEAD : 0;
    bool left_is_smaller = dot->extents[row_axis(dot)] <= dot->extents[column_axis(dot)];
    bool reads_left = step->axis == column_axis(dot);
    return reads_left == left_is_smaller ? SMALLER_OPERAND_OVERHEAD : LARGER_OPERAND_OVERHEAD;
}

double split_cycles(const Schedule *schedule, const Step *step, BandKind kind,
                    double whole_cycles) {
    int64_t rows = step->kernel->extents[step->axis];
    int64_t granule = least_granule(schedule, step);
    double row_cycles = whole_cycles / (double)rows;
    double cycles = row_cycles * (double)busiest_rows(rows, granule, schedule->threads);
    if (is_product(step)) {
        bool shares_operand = step->axis >= row_axis(step->kernel);
        return (cycles + shares_operand * SETUP_ROWS * row_cycles) * (1 + dot_overhead(step, kind));
    }
    double least_tiles = (double)(is_transposed_axis(step) ? ceil_div(rows, granule) : rows);
    bool overflows = streamed_bytes(step) / least_tiles > (double)schedule->target->l2_bytes;
    if (step->phase == PHASE_ACCUMULATE || overflows)
        cycles += SETUP_ROWS * whole_cycles / least_tiles;
    return cycles;
}

double row_share(const Schedule *schedule, const Step *step) {
    int64_t rows = step->kernel->extents[step->axis];
    int64_t granule = least_granule(schedule, step);
    return (double)busiest_rows(rows, granule, row_threads(schedule, step)) / (double)rows;
}

/* The loads of its outer part stand for the first two. */
double combining_cycles(const Target *target, const Kernel *kernel, int64_t shares) {
    return (double)max64(shares - 2, 0) * (double)result_bytes(kernel) *
           target->team.moved_byte_cycles;
}

/* Any stretch costs a line more than it has, which the prefetcher fetches in vain. A dot stores too
 * seldom for false sharing to matter. */
static double edge_cycles(const Target *target, const Step *step) {
    return count_seams(step) * CACHE_LINE * target->team.moved_byte_cycles +
           (is_product(step) ? 0 : seam_cycles(target, step));
}

Seams find_seams(const Target *target, const Step *step) {
    Step across = turned(*step);
    return (Seams){edge_cycles(target, step), edge_cycles(target, &across)};
}

/* Whether it is a dot's left operand, and has its rows in order, so that it needs no packing. */
static bool is_read_in_place(const Step *step, const Access *access) {
    const Kernel *dot = step->kernel;
    return is_product(step) && access->value == dot->reductions.items[0].term &&
           kernel_lowest_digit(dot, access->index, depth_axis(dot)).stride == 1;
}

double task_cycles(const Schedule *schedule, const Step *step, double down, Seams seams) {
    const Kernel *kernel = step->kernel;
    const Target *target = schedule->target;
    double across =
        step->piece ? (double)step->piece / (double)kernel->extents[step->cross_axis] : 1;
    double cycles = (step->cycles * down + seams.down) * across;
    if (step->piece)
        cycles += seams.across * down;
    double bytes = 0;
    VEC_EACH (access, kernel->accesses) {
        AxisSet varies = kernel->varies[access->index->id];
        if (step_makes(step, access))
            bytes += kernel_access_bytes(kernel, access) *
                     (axis_in(varies, step->axis) ? down : 1) *
                     (axis_in(varies, step->cross_axis) ? across : 1) *
                     (is_read_in_place(step, access) ? IN_PLACE_FETCH_SHARE : 1);
    }
    /* It writes partial results, and after a barrier reads as many of the other tasks'. */
    if (step->phase == PHASE_ACCUMULATE) {
        bytes += 2 * (double)resident_bytes(step);
        cycles += barrier_cycles(target, schedule->threads);
    }
    return cycles + bytes * target->team.moved_byte_cycles;
}
