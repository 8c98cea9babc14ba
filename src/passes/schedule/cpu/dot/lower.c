/* Lowers a dot: loops over cache blocks, around register tiles.
 *
 *     for each batch, block of rows, block of columns, block of depth:
 *         pack the right block
 *         for each few panels of rows:
 *             pack them, unless they are kept from the first block of columns
 *             for each panel of rows, panel of columns: one register tile
 */
#include "passes/schedule/cpu/dot/dot.h"

static void pack_right(Dot *dot) {
    const DotPlan *plan = &dot->plan;
    if (plan->packs_right_once)
        loop_if(dot->f, is_first_visit(dot->l));
    if (plan->right.is_packed)
        pack_block(dot, &plan->right);
    if (plan->packs_right_once)
        loop_end(dot->f);
}

static void pack_left(Dot *dot) {
    const DotPlan *plan = &dot->plan;
    if (plan->left.is_kept)
        loop_if(dot->f, loop_binary(dot->f, OP_EQ, dot->columns.begin,
                                    axis_span(dot->l, plan->right.axis).begin));
    if (plan->left.is_packed)
        pack_block(dot, &plan->left);
    if (plan->left.is_kept)
        loop_end(dot->f);
}

static void multiply_blocks(Dot *dot) {
    Function *f = dot->f;
    const DotPlan *plan = &dot->plan;
    pack_right(dot);
    int64_t block = plan->left.is_packed ? plan->left.block : dot->held.longest;
    for (Blocks rows = blocks_of(f, dot->held, block); next_block(&rows);) {
        dot->rows = rows.span;
        pack_left(dot);
        dot->row_panel = strips_of(f, dot->rows, plan->left.panel);
        while (next_strip(&dot->row_panel)) {
            poll_here(dot->l, dot->row_panel.width * dot->columns.longest * dot->depth.longest);
            dot->column_panel = strips_of(f, dot->columns, plan->right.panel);
            while (next_strip(&dot->column_panel))
                emit_tile(dot);
        }
    }
}

static void multiply_matrices(Dot *dot) {
    Lowering *l = dot->l;
    const DotPlan *plan = &dot->plan;
    Blocks rows = blocks_of(dot->f, axis_span(l, plan->left.axis), plan->held_rows);
    while (next_block(&rows)) {
        Blocks columns = blocks_of(dot->f, axis_span(l, plan->right.axis), plan->right.block);
        while (next_block(&columns)) {
            Blocks depth = blocks_of(dot->f, depth_span(l, plan), plan->depth_block);
            while (next_block(&depth)) {
                dot->columns = columns.span;
                dot->held = rows.span;
                dot->depth = depth.span;
                multiply_blocks(dot);
            }
        }
    }
}

static void multiply_batch(Dot *dot, int axis) {
    if (axis == row_axis(dot->l->kernel)) {
        multiply_matrices(dot);
        return;
    }
    for (Strips matrix = strips_of(dot->f, axis_span(dot->l, axis), 1); next_strip(&matrix);) {
        dot->l->position[axis] = matrix.at;
        multiply_batch(dot, axis + 1);
    }
}

void lower_dot(Lowering *l) {
    Dot dot = {.l = l, .f = l->f, .plan = plan_dot(l)};
    multiply_batch(&dot, 0);
    l->step->scratch.bytes = dot.plan.scratch_elements * dtype_size(dot.plan.dtype);
    l->step->keeps_scratch = dot.plan.packs_right_once;
}
