/* Chooses a dot's cache blocks, and which operands to pack, by Goto's scheme, as BLIS does: a block
 * of the right operand stays in the second-level cache, and a panel of the left in the first.
 * Unlike BLIS, it packs an operand only if reading it in place would be slow.
 *
 * It needs a step in a sized band. It leaves a whole plan, with the layout of the scratch memory.
 */
#include "base/integer.h"
#include "passes/schedule/cpu/dot/dot.h"

#include <math.h>
#include <stdlib.h>

Digit operand_run(const Lowering *l, const Operand *operand, int axis) {
    const Inst *load = before_widening(operand->value);
    bool is_plain = load->kind == INST_LOAD && !load_guard(load);
    return is_plain ? kernel_lowest_digit(l->kernel, load->operands[1], axis) : (Digit){0};
}

bool stays_in_run(const Lowering *l, const Operand *operand, int axis, int64_t size) {
    int64_t run = operand_run(l, operand, axis).size;
    return run == l->kernel->extents[axis] || (run && run % size == 0);
}

bool reads_in_place(const Lowering *l, const DotPlan *plan, const Operand *operand) {
    int64_t stride = operand_run(l, operand, vector_axis(l, plan)).stride;
    return stays_in_run(l, operand, vector_axis(l, plan), plan->lanes) &&
           (stride == 0 || stride == 1);
}

bool lies_in_panels(const Lowering *l, const Operand *operand) {
    int line = line_elements(operand->value->dtype);
    Digit across = operand_run(l, operand, operand->axis);
    Digit down = operand_run(l, operand, depth_axis(l->kernel));
    return !is_widened(operand) && l->kernel->extents[operand->axis] > line &&
           across.size == line && across.stride == 1 &&
           down.size == l->kernel->extents[depth_axis(l->kernel)] && down.stride == line;
}

bool packs_by_transposing(const Lowering *l, const DotPlan *plan, const Operand *operand) {
    int64_t depth = l->kernel->extents[depth_axis(l->kernel)];
    Digit run = operand_run(l, operand, depth_axis(l->kernel));
    return !plan->is_inner && run.size == depth && run.stride == 1 &&
           min64(depth, l->kernel->extents[operand->axis]) >= packing_side(plan);
}

bool can_keep_right(const Lowering *l, const DotPlan *plan) {
    const Band *band = l->step->band;
    return l->step->axis == plan->left.axis && !row_axis(l->kernel) &&
           (band->rows > band->tasks * band->tile * (FEWEST_KEEPING_TILES - 1) ||
            (l->row && band->tile > 1));
}

int64_t right_block_room(const Lowering *l, const DotPlan *plan) {
    return share_of(l->target->l2_bytes, RIGHT_BLOCK_L2_SHARE) / dtype_size(plan->dtype);
}

Span depth_span(Lowering *l, const DotPlan *plan) {
    Span span = axis_span(l, depth_axis(l->kernel));
    if (!plan->is_paired)
        return span;
    return (Span){index_quotient(l->f, span.begin, 2), index_quotient(l->f, span.end, 2),
                  ceil_div(span.longest, 2), span.extent / 2};
}

/* Pairs must be packed, so the rows must be enough to repay that. */
static bool takes_pairs(Lowering *l, const DotPlan *plan) {
    int axis = depth_axis(l->kernel);
    return l->target->has_pair_fma && !plan->is_inner &&
           before_widening(plan->left.value)->dtype == FRIT_BFLOAT16 &&
           before_widening(plan->right.value)->dtype == FRIT_BFLOAT16 &&
           axis_span(l, axis).extent % 2 == 0 && axis_cut(l, axis, 2) == 2 &&
           l->kernel->extents[plan->left.axis] >= RIGHT_PACKING_PANELS * plan->left.panel;
}

/* The size of the fewest equal blocks, in whole units, that are at most `limit` if they can be. */
static int64_t even_block(int64_t extent, int64_t limit, int64_t unit) {
    int64_t units = ceil_div(extent, unit);
    return ceil_div(units, ceil_div(units, max64(limit / unit, 1))) * unit;
}

/* The longest runs of depth, up to a limit, that need no division to find either operand. */
static int64_t choose_depth_run(Lowering *l, const DotPlan *plan, int64_t limit) {
    int axis = depth_axis(l->kernel);
    int64_t run =
        gcd64(operand_run(l, &plan->left, axis).size, operand_run(l, &plan->right, axis).size);
    if (!run || plan->is_paired || run == l->kernel->extents[axis])
        return 1;
    run = axis_cut(l, axis, run);
    int64_t divisor = min64(run, limit);
    while (run % divisor)
        divisor--;
    return divisor;
}

/* The rows of the left operand that may be kept packed, at their whole depth, in the third-level
 * cache; or 0 if they would be too few to repay packing the right operand for them. */
static int64_t keepable_rows(Lowering *l, const DotPlan *plan) {
    int64_t row_bytes = depth_span(l, plan).longest * dtype_size(plan->dtype);
    int64_t rows =
        min64(share_of(l->target->l3_bytes, KEPT_LEFT_L3_SHARE) / row_bytes, MOST_HELD_ROWS);
    return rows >= min64(FEWEST_HELD_ROWS, axis_span(l, plan->left.axis).longest) ? rows : 0;
}

/* Whether the right operand is large, in main memory, and lies in rows that are several tiles wide.
 */
static bool has_cold_rows(const Lowering *l, const DotPlan *plan) {
    const Operand *right = &plan->right;
    int64_t pitch = operand_run(l, right, depth_axis(l->kernel)).stride;
    int64_t bytes = pitch * l->kernel->extents[depth_axis(l->kernel)] * dtype_size(plan->dtype);
    return l->is_cold && !plan->is_inner && reads_in_place(l, plan, right) &&
           pitch * dtype_size(plan->dtype) >= SHORTEST_STRETCH_BYTES && bytes > l->target->l2_bytes;
}

/* A register tile would take three instructions to widen each element of its left operand, so that
 * is packed. If its rows run along the depth, they are widened as they lie, with no transposes. */
static void choose_layouts(Lowering *l, DotPlan *plan) {
    int axis = depth_axis(l->kernel);
    Digit run = operand_run(l, &plan->left, axis);
    int64_t vector = (int64_t)plan->lanes * (plan->is_paired ? 2 : 1);
    bool has_rows = run.size == l->kernel->extents[axis] && run.stride == 1 &&
                    axis_cut(l, axis, vector) == vector &&
                    operand_run(l, &plan->right, axis).size == run.size;
    plan->left.lies_along_depth = plan->is_inner || (is_widened(&plan->left) && has_rows);
    plan->right.lies_along_depth = plan->is_inner;
}

static void choose_cache_blocks(Lowering *l, DotPlan *plan) {
    int size = dtype_size(plan->dtype);
    int64_t depth = depth_span(l, plan).longest;
    int64_t columns = axis_span(l, plan->right.axis).longest;
    int64_t room = right_block_room(l, plan) / (plan->right.is_streamed ? 2 : 1); /* and the next */
    int64_t deepest = (int64_t)LONGEST_DEPTH_BLOCK * (plan->is_inner ? plan->lanes : 1);
    if (depth * columns > room) {
        int64_t panel_room = share_of(l->target->l1_bytes, LEFT_PANEL_L1_SHARE) / size;
        deepest = clamp64(panel_room / plan->left.panel, 1, deepest);
        /* A transposed left operand that is too deep to keep, as in 509 x 8192 @ 8192 x 509, is
         * packed anew for each block of columns. Square blocks make those fewer. */
        if (operand_run(l, &plan->left, depth_axis(l->kernel)).stride != 1 &&
            !keepable_rows(l, plan))
            deepest = min64(deepest, (int64_t)sqrt((double)room));
    }
    plan->is_shallow =
        has_cold_rows(l, plan) && l->kernel->extents[plan->left.axis] <= plan->left.panel;
    if (plan->is_shallow)
        deepest = max64(SHALLOW_DEPTH, ceil_div(depth, LONGEST_DEPTH_BLOCK));
    plan->depth_run = plan->is_inner ? plan->lanes : choose_depth_run(l, plan, deepest);
    plan->depth_block =
        even_block(depth, deepest, plan->left.lies_along_depth ? plan->lanes : plan->depth_run);
    plan->right.block =
        even_block(columns, ceil_div(room, min64(plan->depth_block, depth)), plan->right.panel);
    plan->carries_sums = plan->depth_block < depth;
}

/* Whether a panel, read where it lies, would be spread over more memory than the cache can map. */
static bool is_scattered(const Lowering *l, const DotPlan *plan, const Operand *operand) {
    Digit run = operand_run(l, operand, depth_axis(l->kernel));
    int64_t room = share_of(l->target->l2_bytes, RESIDENT_L2_SHARE);
    return !run.size || llabs(run.stride) * dtype_size(plan->dtype) > room / plan->depth_block;
}

/* Packing costs a pass over the operand, so it needs several panels of the other to reuse it. But
 * the right operand is read as vectors, so a transposed one is packed even for one panel, as in
 * 3 x 1021 @ (1024 x 1021)^T. Otherwise each vector would be a gather. */
static void choose_packing(Lowering *l, DotPlan *plan) {
    int64_t rows = l->kernel->extents[plan->left.axis];
    if (has_cold_rows(l, plan))
        plan->right.is_packed = !plan->is_shallow;
    else if (reads_in_place(l, plan, &plan->right))
        plan->right.is_packed = (is_scattered(l, plan, &plan->right) || is_widened(&plan->right)) &&
                                rows >= RIGHT_PACKING_PANELS * plan->left.panel;
    else
        plan->right.is_packed =
            rows > plan->left.panel || packs_by_transposing(l, plan, &plan->right);
    int64_t columns = axis_span(l, plan->right.axis).longest;
    bool can_keep = plan->right.block < columns && keepable_rows(l, plan);
    plan->left.is_packed =
        is_scattered(l, plan, &plan->left) &&
        (can_keep ? columns : plan->right.block) > LEFT_PACKING_PANELS * plan->right.panel;
    plan->left.is_packed |= is_widened(&plan->left) && !plan->is_inner;
    plan->left.is_kept = plan->left.is_packed && can_keep;
    plan->packs_right_once = plan->right.is_packed && can_keep_right(l, plan) &&
                             !plan->carries_sums &&
                             plan->right.block >= l->kernel->extents[plan->right.axis];
}

static void choose_row_blocks(Lowering *l, DotPlan *plan) {
    Operand *left = &plan->left;
    int64_t rows = axis_span(l, left->axis).longest;
    int64_t most = plan->carries_sums ? MOST_HELD_ROWS : rows + left->panel;
    plan->held_rows = even_block(rows, left->is_kept ? keepable_rows(l, plan) : most, left->panel);
    left->block = round_up(LEFT_BLOCK_BYTES / dtype_size(plan->dtype), left->panel);
}

/* If all of the left operand stays in cache, as in 127 x 127 @ (127 x 127)^T, the right is packed
 * or streamed a panel at a time, and used while that is still in the first level. */
static void narrow_right_block(Lowering *l, DotPlan *plan) {
    int64_t left_elements = axis_span(l, plan->left.axis).longest * plan->depth_block;
    bool is_fresh = plan->right.is_streamed || (plan->right.is_packed && !plan->packs_right_once &&
                                                packs_by_transposing(l, plan, &plan->right));
    if (is_fresh && !plan->left.is_packed &&
        left_elements <= share_of(right_block_room(l, plan), SMALL_LEFT_SHARE))
        plan->right.block = plan->right.panel;
}

static int64_t reserve_scratch(DotPlan *plan, bool needed, int64_t elements) {
    int64_t offset = plan->scratch_elements;
    if (needed)
        plan->scratch_elements += round_up(elements, line_elements(plan->dtype));
    return offset;
}

DotPlan plan_dot(Lowering *l) {
    DotPlan plan = choose_register_tile(l);
    plan.is_paired = takes_pairs(l, &plan);
    choose_layouts(l, &plan);
    choose_cache_blocks(l, &plan);
    choose_packing(l, &plan);
    choose_row_blocks(l, &plan);
    narrow_right_block(l, &plan);
    int64_t depth = depth_span(l, &plan).longest;
    int64_t left_elements = plan.left.is_kept ? plan.held_rows * round_up(depth, plan.depth_block)
                                              : plan.left.block * plan.depth_block;
    plan.left.scratch_offset = reserve_scratch(&plan, plan.left.is_packed, left_elements);
    plan.right.scratch_offset =
        reserve_scratch(&plan, plan.right.is_packed, plan.right.block * plan.depth_block);
    plan.sums_offset = reserve_scratch(&plan, plan.carries_sums, plan.held_rows * plan.right.block);
    return plan;
}
