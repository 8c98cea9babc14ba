/* What the parts of a kernel cost, for a choice of the vector loop. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/plan.h"

#include <stdlib.h>

double points_in_call(const Lowering *l, AxisSet axes) {
    const Kernel *loop = kernel_origin(l->step->kernel)->outer;
    return (double)kernel_points(l->kernel, axes) *
           (double)(loop ? min64(loop->loop->most_steps, USUAL_STEPS) : 1);
}

double access_cost(const Kernel *kernel, const Access *access, int axis, int64_t lanes) {
    int64_t stride = 0;
    bool is_linear = kernel_stride(kernel, access->index, axis, &stride);
    if (is_linear && (stride == 0 || stride == 1))
        return 1;
    bool is_shuffled = is_linear && !access->is_store && !access_guard(access) &&
                       llabs(stride) <= min64(NEARBY_STRIDE, MAX_LANES / lanes);
    return LANE_COST * (double)(is_shuffled ? llabs(stride) : lanes);
}

/* Whether each term loads one element for all the lanes. */
static bool is_broadcast_term(const Kernel *kernel, const Access *access, const Loop *loop) {
    AxisSet varies = kernel->varies[access->index->id];
    return !loop->is_reduced && (varies & kernel->reduced) && !axis_in(varies, loop->axis);
}

double vector_cost(const Kernel *kernel, Part part, const Loop *loop, int64_t lanes) {
    double cost = kernel_cost(kernel, part) + 1;
    VEC_EACH (access, kernel->accesses)
        if (access->parts & part)
            cost += access_cost(kernel, access, loop->axis, lanes) +
                    (is_broadcast_term(kernel, access, loop) ? BROADCAST_COST : 0);
    return cost;
}

bool has_light_terms(const Kernel *kernel) {
    return kernel_cost(kernel, PART_INNER) + kernel->reductions.count <= MOST_CHAINED_TERM_COST;
}

bool has_dear_epilogue(const Kernel *kernel, int chains) {
    return (kernel_cost(kernel, PART_BOTH) + kernel->reductions.count) * chains > MOST_CHAINED_COST;
}

int64_t width_of_strips(const Loop *loop, int lanes) {
    return min64(min64(lanes, loop->widest), loop->span.extent);
}

double vectors_per_position(const Loop *loop, int lanes) {
    return (double)ceil_div(loop->span.extent, width_of_strips(loop, lanes)) /
           (double)loop->span.extent;
}

double row_end_cost(const Kernel *kernel) {
    return FOLD_COST * kernel->reductions.count + kernel_cost(kernel, PART_OUTER);
}
