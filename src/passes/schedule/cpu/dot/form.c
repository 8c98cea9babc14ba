/* Chooses which way a dot's vectors run, and its register tile, by counting cycles.
 *
 * Vectors run along the result's rows unless those are too short to fill them, or the right operand
 * would have to be turned over for too little work. Then they may run down its columns, or along
 * the depth. */
#include "base/integer.h"
#include "passes/schedule/cpu/dot/dot.h"

#include <math.h>
#include <stdlib.h>

enum {
    TALLEST_TILE = 16,
    TALLEST_SPREAD_TILE = 8, /* rows a page apart compete for one set of the first-level cache */
    PAGE = 4096,
    WIDEST_TILE = 6, /* vectors */
    FMA_LATENCY = 4,
    FOLD_CYCLES = 6,
    SCATTER_CYCLES = 4, /* for each element of a result that is not stored in order */
};

/* The cycles of one step of depth, on a core that starts two loads and two FMAs in each. The last
 * term stands for the traffic from the second-level cache, and favours tall tiles. */
static double tile_cycles(int64_t rows, int64_t vectors) {
    if (!rows || !vectors)
        return 0;
    double busiest = (double)max64(rows * vectors, rows + vectors) / 2;
    return fmax(busiest, FMA_LATENCY) + 0.25 + 0.05 * (double)(rows + 3 * vectors);
}

/* The same for a whole area, cut into tiles with shorter ones at two of its edges. */
static double area_cycles(int64_t rows, int64_t vectors, int tile_rows, int tile_vectors) {
    int64_t down = rows / tile_rows;
    int64_t across = vectors / tile_vectors;
    int64_t last_rows = rows % tile_rows;
    int64_t last_vectors = vectors % tile_vectors;
    double cycles = (double)down * (double)across * tile_cycles(tile_rows, tile_vectors) +
                    (double)down * tile_cycles(tile_rows, last_vectors) +
                    (double)across * tile_cycles(last_rows, tile_vectors) +
                    tile_cycles(last_rows, last_vectors);
    /* Each edge is more code to compile. */
    return cycles * (last_rows ? 1.015 : 1) * (last_vectors ? 1.01 : 1);
}

static bool can_cut(Lowering *l, int axis, int64_t size) {
    return axis_cut(l, axis, size) == size;
}

/* The factor by which finding the rows slows a tile. Within a run, they share one address. */
static double addressing_penalty(Lowering *l, const DotPlan *plan, int height, int64_t vectors) {
    enum { DIVISION_STEPS = 12 }; /* of depth, which take as long as finding a row */
    const Operand *left = &plan->left;
    bool shares_address =
        stays_in_run(l, left, left->axis, height) || height == l->kernel->extents[left->axis];
    int64_t spread =
        llabs(operand_run(l, left, left->axis).stride) * dtype_size(plan->dtype) * height;
    if (height > TALLEST_SPREAD_TILE && (!shares_address || spread > PAGE || vectors > 2))
        return INFINITY;
    double depth = (double)axis_span(l, depth_axis(l->kernel)).longest;
    return shares_address ? 1 : 1.02 + DIVISION_STEPS / (depth * (double)vectors);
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
    double least = INFINITY;
    for (int height = 1; height <= TALLEST_TILE; height++) {
        double penalty = addressing_penalty(l, plan, height, vectors);
        for (int width = 1; width <= WIDEST_TILE; width++) {
            double cycles = area_cycles(rows, vectors, height, width) * penalty;
            if ((height + 1) * width + spare <= target->vector_registers && cycles < least &&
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

/* For the same depth. Tasks that share the rows each pack the right operand, as does every tile if
 * it is too large to keep. */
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
    return times * (double)elements * (packs_by_transposing(l, plan, &plan->right) ? 0.3 : 1);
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

    /* The others are estimated more roughly, so they must be clearly better. */
    double least = 0.8 * form_cycles(l, &best, 0);
    if (reads_in_place(l, &exchanged, &exchanged.right)) {
        double cycles =
            form_cycles(l, &exchanged, SCATTER_CYCLES + kernel_cost(l->kernel, PART_OUTER) / 8.0);
        best = cycles < least ? exchanged : best;
        least = fmin(least, cycles);
    }
    if (reads_in_place(l, &inner, &inner.left) && axis_span(l, depth).longest >= lanes) {
        int folds = l->kernel->extents[depth] % lanes ? 2 : 1;
        best = form_cycles(l, &inner, folds * FOLD_CYCLES) < least ? inner : best;
    }
    return best;
}
