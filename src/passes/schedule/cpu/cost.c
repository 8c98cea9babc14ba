#include "passes/schedule/cpu/cost.h"

#include "base/integer.h"
#include "ir/kernel/mixed_radix.h"

#include <math.h>

enum {
    BYTES_PER_CYCLE = 32,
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

double bytes_touched(const Step *step) {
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
    if (kernel->kind == KERNEL_LOOP)
        return step->body->cycles *
               (double)min64(kernel->loop->most_steps,
                             loop_may_end_early(kernel->loop) ? USUAL_STEPS : INT64_MAX);
    int rereads = kernel_passes(kernel) - 1;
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

static int64_t result_bytes(const Kernel *kernel) {
    int64_t bytes =
        kernel->kind == KERNEL_SCATTER ? (int64_t)type_bytes(&kernel->scatter.array->type) : 0;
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

/* The gaps between the stretches of memory that a range of the step's axis covers in one array. */
static double access_seams(const Step *step, const Access *access) {
    if (!step_makes(step, access) || step->axis == NO_AXIS)
        return 0;
    double period = (double)kernel_row_map(step->kernel, access, step->axis).period;
    double elements = points_on(step->kernel, step->kernel->varies[access->index->id]);
    if (!access->is_store)
        elements = fmin(elements, (double)shape_elements(&access->buffer->type.shape));
    return period > 0 ? fmax(elements / period - 1, 0) : 0;
}

double count_seams(const Step *step) {
    double seams = 0;
    VEC_EACH (access, step->kernel->accesses)
        seams += access_seams(step, access);
    return seams;
}

/* Prefetchers run past each seam, into lines that the other core is writing. That costs about as
 * much as a barrier, unless the array is too large to be in that core's cache. */
double seam_cycles(const Target *target, const Step *step) {
    enum { FAR_SEAMS_PER_SYNC = 16 };
    double syncs = 0;
    VEC_EACH (access, step->kernel->accesses) {
        bool is_far = (int64_t)type_bytes(&access->buffer->type) > 2 * target->l2_bytes;
        if (access->is_store)
            syncs += access_seams(step, access) / (is_far ? FAR_SEAMS_PER_SYNC : 1);
    }
    return syncs * target->team.contention_cycles;
}
