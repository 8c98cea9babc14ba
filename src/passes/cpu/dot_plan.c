/* Chooses a dot's register tile and cache blocks, and which operands to pack, from the shapes and
 * the target's description. */
#include "base/integer.h"
#include "passes/cpu/dot.h"

#include <math.h>
#include <stdlib.h>

enum {
    TALLEST_TILE = 16,
    TALLEST_SPREAD_TILE = 8, /* rows a page apart compete for one set of the first-level cache */
    PAGE = 4096,
    WIDEST_TILE = 6, /* vectors */
    FMA_LATENCY = 4,
    CARRIED_ROWS = 512,
};

Digit operand_run(const Lowering *l, const Operand *operand, int axis) {
    const Inst *load = operand->value;
    bool is_plain = load->kind == INST_LOAD && load->operand_count == 2;
    return is_plain ? kernel_lowest_digit(l->kernel, load->operands[1], axis) : (Digit){0};
}

/* Whether every aligned piece of this size lies within one run. */
static bool stays_in_run(const Lowering *l, const Operand *operand, int axis, int64_t size) {
    int64_t run = operand_run(l, operand, axis).size;
    return run == l->kernel->extents[axis] || (run && run % size == 0);
}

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

static void choose_register_tile(Lowering *l, DotPlan *plan) {
    const Target *target = l->target;
    while (!can_cut(l, plan->right.axis, plan->lanes))
        plan->lanes /= 2;
    int64_t rows = axis_span(l, plan->left.axis).extent;
    int64_t vectors = ceil_div(axis_span(l, plan->right.axis).extent, plan->lanes);
    int spare = target->has_fma ? 1 : 2; /* for the left element, and for a product */
    double least = INFINITY;
    for (int height = 1; height <= TALLEST_TILE; height++) {
        double penalty = addressing_penalty(l, plan, height, vectors);
        for (int width = 1; width <= WIDEST_TILE; width++) {
            double cycles = area_cycles(rows, vectors, height, width) * penalty;
            if ((height + 1) * width + spare <= target->vector_registers && cycles < least &&
                can_cut(l, plan->left.axis, height) &&
                can_cut(l, plan->right.axis, (int64_t)width * plan->lanes)) {
                least = cycles;
                plan->left.panel = height;
                plan->right.panel = width * plan->lanes;
            }
        }
    }
}

/* The size of the fewest equal blocks, multiples of `unit`, that are at most `limit` if they can.
 */
static int64_t even_block(int64_t extent, int64_t limit, int64_t unit) {
    int64_t units = ceil_div(extent, unit);
    return ceil_div(units, ceil_div(units, max64(limit / unit, 1))) * unit;
}

/* The longest runs of depth, up to a limit, that need no division to find either operand. */
static int64_t choose_depth_run(Lowering *l, const DotPlan *plan, int64_t limit) {
    int axis = depth_axis(l->kernel);
    int64_t run =
        gcd64(operand_run(l, &plan->left, axis).size, operand_run(l, &plan->right, axis).size);
    if (!run || run == l->kernel->extents[axis])
        return 1;
    run = axis_cut(l, axis, run);
    int64_t divisor = min64(run, limit);
    while (run % divisor)
        divisor--;
    return divisor;
}

/* A block of the right operand fills nearly half of the second-level cache, and the left's panel
 * stays in the first while the right's panels stream past it. */
static void choose_cache_blocks(Lowering *l, DotPlan *plan) {
    const Target *target = l->target;
    int size = dtype_size(plan->dtype);
    int64_t depth = axis_span(l, depth_axis(l->kernel)).longest;
    int64_t columns = axis_span(l, plan->right.axis).longest;
    int64_t room = target->l2_bytes * 3 / 8 / size;
    int64_t deepest = LONGEST_DEPTH_BLOCK;
    if (depth * columns > room)
        deepest = clamp64(target->l1_bytes * 2 / 3 / size / plan->left.panel, 1, deepest);
    plan->depth_run = choose_depth_run(l, plan, deepest);
    plan->depth_block = even_block(depth, deepest, plan->depth_run);
    plan->right.block = even_block(columns, room / plan->depth_block, plan->right.panel);
    plan->left.block = round_up(4 * CACHE_LINE / size, plan->left.panel);
    plan->carries_sums = plan->depth_block < depth;
    int64_t rows = axis_span(l, plan->left.axis).longest;
    plan->carried_rows = even_block(
        rows, plan->carries_sums ? CARRIED_ROWS : rows + plan->left.panel, plan->left.panel);
}

/* Whether a panel, read where it lies, would be spread over more memory than the cache can map. */
static bool is_scattered(const Lowering *l, const DotPlan *plan, const Operand *operand) {
    Digit run = operand_run(l, operand, depth_axis(l->kernel));
    return !run.size || llabs(run.stride) * dtype_size(plan->dtype) >
                            l->target->l2_bytes / 2 / plan->depth_block;
}

/* Packing costs a pass over the operand, so it needs reuse; but the right operand is read as
 * vectors, and packing is the fast way to turn its rows into columns. */
static void choose_packing(Lowering *l, DotPlan *plan) {
    int64_t rows = l->kernel->extents[plan->left.axis];
    int64_t stride = operand_run(l, &plan->right, plan->right.axis).stride;
    bool is_computed = !stays_in_run(l, &plan->right, plan->right.axis, plan->lanes);
    bool is_strided = !is_computed && stride != 0 && stride != 1;
    plan->right.is_packed = is_strided || (is_computed && rows > plan->left.panel) ||
                            (is_scattered(l, plan, &plan->right) && rows >= 4 * plan->left.panel);
    plan->left.is_packed =
        is_scattered(l, plan, &plan->left) && plan->right.block > 2 * plan->right.panel;
    plan->packs_right_once = plan->right.is_packed && l->step->axis == plan->left.axis &&
                             !plan->left.axis && !plan->carries_sums &&
                             plan->right.block >= l->kernel->extents[plan->right.axis];
}

static int64_t reserve_scratch(DotPlan *plan, bool needed, int64_t elements) {
    int64_t offset = plan->scratch_elements;
    if (needed)
        plan->scratch_elements += round_up(elements, CACHE_LINE / dtype_size(plan->dtype));
    return offset;
}

DotPlan plan_dot(Lowering *l) {
    const Reduction *product = &l->kernel->reductions.items[0];
    DotPlan plan = {.dtype = product->result->dtype,
                    .lanes = step_lanes(l->target, l->step),
                    .left = {.value = product->term, .axis = row_axis(l->kernel)},
                    .right = {.value = product->factor, .axis = column_axis(l->kernel)}};
    choose_register_tile(l, &plan);
    choose_cache_blocks(l, &plan);
    choose_packing(l, &plan);
    plan.left.scratch_offset =
        reserve_scratch(&plan, plan.left.is_packed, plan.left.block * plan.depth_block);
    plan.right.scratch_offset =
        reserve_scratch(&plan, plan.right.is_packed, plan.right.block * plan.depth_block);
    plan.sums_offset =
        reserve_scratch(&plan, plan.carries_sums, plan.carried_rows * plan.right.block);
    return plan;
}
