/* Chooses which way a dot's vectors run, and its register tile, by a search of all the tiles that
 * fit the registers for the one with the fewest cycles.
 *
 * Vectors run along the result's rows, as in BLIS's micro-kernel. In 1021 x 1024 @ 1024 x 3 that
 * would leave most lanes idle, so there are two other forms: with the operands exchanged, vectors
 * run down the columns, and in the inner form along the depth. It leaves a plan with its panels. */
#include "base/integer.h"
#include "passes/schedule/cpu/dot/dot.h"

#include <math.h>
#include <stdlib.h>

/* The cycles of one step of depth: its FMAs or its loads, or the wait for the FMAs before. */
static double tile_cycles(const Target *target, int64_t rows, int64_t vectors) {
    if (!rows || !vectors)
        return 0;
    double busiest = (double)max64(rows * vectors, rows + vectors) / target->ops_per_cycle;
    return fmax(busiest, target->fma_cycles) + DEPTH_STEP_CYCLES +
           OPERAND_TRAFFIC_CYCLES * (double)(rows + VECTOR_TRAFFIC_ROWS * vectors);
}

/* The same for a whole area, cut into tiles with shorter ones at two of its edges. */
static double area_cycles(const Target *target, int64_t rows, int64_t vectors, int height,
                          int width) {
    int64_t down = rows / height;
    int64_t across = vectors / width;
    double cycles = (double)down * (double)across * tile_cycles(target, height, width) +
                    (double)down * tile_cycles(target, height, vectors % width) +
                    (double)across * tile_cycles(target, rows % height, width) +
                    tile_cycles(target, rows % height, vectors % width);
    return cycles * (rows % height ? ROW_EDGE_PENALTY : 1) *
           (vectors % width ? COLUMN_EDGE_PENALTY : 1);
}

static bool can_cut(Lowering *l, int axis, int64_t size) {
    return axis_cut(l, axis, size) == size;
}

/* The factor by which finding the left operand's rows slows a tile. They share one address unless
 * the tile crosses from one run to the next, as from one line of a convolution's image to another.
 */
static double addressing_penalty(Lowering *l, const DotPlan *plan, int height, int64_t vectors) {
    const Operand *left = &plan->left;
    bool shares_address =
        stays_in_run(l, left, left->axis, height) || height == l->kernel->extents[left->axis];
    int64_t spread =
        llabs(operand_run(l, left, left->axis).stride) * dtype_size(plan->dtype) * height;
    if (height > USUAL_TILE_ROWS &&
        (!shares_address || spread > PAGE_BYTES || vectors > TALL_TILE_VECTORS))
        return INFINITY;
    double depth = (double)axis_span(l, depth_axis(l->kernel)).longest;
    return shares_address ? 1 : OWN_ADDRESS_PENALTY + FIND_ROW_STEPS / (depth * (double)vectors);
}

/* Sets the panels, and returns the cycles of the products for one call's depth. */
static double fit_tile(Lowering *l, DotPlan *plan) {
    const Target *target = l->target;
    while (!can_cut(l, vector_axis(l, plan), plan->lanes))
        plan->lanes /= 2;
    int columns_each = plan->is_inner ? 1 : plan->lanes; /* of a register */
    int64_t rows = axis_span(l, plan->left.axis).extent;
    int64_t vectors = ceil_div(axis_span(l, plan->right.axis).extent, columns_each);
    int spare = target->has_fma ? 1 : 2; /* for the left element, and for a product */
    int unit = plan->right.is_streamed ? line_elements(plan->dtype) : 1; /* of a tile's columns */
    double least = INFINITY;
    for (int height = 1; height <= MOST_TILE_ROWS; height++) {
        double penalty = addressing_penalty(l, plan, height, vectors);
        for (int width = 1; width <= MOST_TILE_VECTORS; width++) {
            if ((height + 1) * width + spare > target->vector_registers)
                break;
            double cycles = area_cycles(target, rows, vectors, height, width) * penalty;
            if (cycles < least && width * columns_each % unit == 0 &&
                can_cut(l, plan->left.axis, height) &&
                can_cut(l, plan->right.axis, (int64_t)width * columns_each)) {
                least = cycles;
                plan->left.panel = height;
                plan->right.panel = width * columns_each;
            }
        }
    }
    int64_t depth = axis_span(l, depth_axis(l->kernel)).longest;
    return least * (double)ceil_div(depth, plan->lanes / columns_each);
}

/* Of packing the right operand to that depth. Tasks that share the rows each pack it, as does every
 * tile if it is too large to keep. */
static double packing_cycles(Lowering *l, const DotPlan *plan) {
    if (reads_in_place(l, plan, &plan->right))
        return 0;
    int depth = depth_axis(l->kernel);
    Span rows = axis_span(l, plan->left.axis);
    int64_t elements = axis_span(l, plan->right.axis).extent * axis_span(l, depth).longest;
    double times = (double)ceil_div(rows.extent, rows.longest);
    if (can_keep_right(l, plan) && elements <= right_block_room(l, plan))
        times = l->step->band->tasks * (double)rows.extent /
                (double)l->kernel->extents[plan->left.axis];
    return times * (double)elements *
           (packs_by_transposing(l, plan, &plan->right) ? TRANSPOSED_PACKING_CYCLES : 1);
}

/* `result_cycles` is what the form costs for each element of the result. */
static double form_cycles(Lowering *l, DotPlan *plan, double result_cycles) {
    double cycles = fit_tile(l, plan);
    double results = (double)axis_span(l, plan->left.axis).extent *
                     (double)axis_span(l, plan->right.axis).extent;
    return cycles + packing_cycles(l, plan) + results * result_cycles;
}

DotPlan choose_register_tile(Lowering *l) {
    const Reduction *product = &l->kernel->reductions.items[0];
    int depth = depth_axis(l->kernel);
    int lanes = step_lanes(l->target, l->step);
    DotPlan best = {.dtype = product->result->dtype,
                    .lanes = lanes,
                    .left = {.value = product->term, .axis = row_axis(l->kernel)},
                    .right = {.value = product->factor, .axis = column_axis(l->kernel)}};
    DotPlan exchanged = {best.dtype, lanes, .left = best.right, .right = best.left};
    DotPlan inner = {best.dtype, lanes, true, .left = best.left, .right = best.right};
    best.right.is_streamed =
        lies_in_panels(l, &best.right) && can_cut(l, best.right.axis, line_elements(best.dtype));

    double least = OTHER_FORM_GAIN * form_cycles(l, &best, 0);
    if (reads_in_place(l, &exchanged, &exchanged.right)) {
        double epilogue = kernel_cost(l->kernel, PART_OUTER) * EXCHANGED_OP_CYCLES;
        double cycles = form_cycles(l, &exchanged, SCATTER_CYCLES + epilogue);
        best = cycles < least ? exchanged : best;
        least = fmin(least, cycles);
    }
    if (reads_in_place(l, &inner, &inner.left) && axis_span(l, depth).longest >= lanes) {
        int folds = l->kernel->extents[depth] % lanes ? 2 : 1; /* a tail has sums of its own */
        best = form_cycles(l, &inner, folds * DOT_FOLD_CYCLES) < least ? inner : best;
    }
    return best;
}
