/* Software prefetching of a right operand that is read where it lies, a block ahead. */
#include "base/integer.h"
#include "passes/schedule/cpu/dot/dot.h"

static void prefetch_next_rows(Dot *dot, Inst *k) {
    Lowering *l = dot->l;
    const DotPlan *plan = &dot->plan;
    for (int column = 0; column < dot->column_panel.width; column += line_elements(plan->dtype)) {
        l->position[plan->right.axis] = index_plus(dot->f, dot->column_panel.at, column);
        l->position[depth_axis(l->kernel)] = index_plus(dot->f, k, plan->depth_block);
        prefetch_here(l, before_widening(plan->right.value));
    }
}

/* The first panel of rows takes each block from memory, and the others find it in cache. In
 * 16 x 384 @ 384 x 1536, memory and arithmetic would then take turns. So the panels of rows share
 * out the fetching of the next block, at an even rate. */
static void prefetch_next_panels(Dot *dot, Inst *k) {
    Lowering *l = dot->l;
    Function *f = dot->f;
    const DotPlan *plan = &dot->plan;
    const Operand *right = &plan->right;
    int line = line_elements(plan->dtype);

    /* Blocks of depth come one after another, and then the next columns. */
    Span depth = axis_span(l, depth_axis(l->kernel));
    Inst *past = index_plus(f, dot->column_panel.at, right->block);
    Inst *columns = index_min(f, past, index_plus(f, axis_span(l, right->axis).end, -line));
    Inst *is_last = loop_binary(f, OP_EQ, dot->depth.end, depth.end);
    Inst *starts[2];
    for (int wraps = 0; wraps < 2; wraps++) {
        l->position[right->axis] = wraps ? columns : dot->column_panel.at;
        l->position[depth_axis(l->kernel)] = wraps ? depth.begin : dot->depth.end;
        Point point = point_here(l);
        starts[wraps] = point_value(&point, right->value->operands[1]);
    }
    Inst *start = plan->carries_sums ? loop_select(f, is_last, starts[1], starts[0]) : starts[1];

    int64_t shares = min64(ceil_div(dot->held.longest, plan->left.panel), line);
    Inst *share =
        index_remainder(f, index_quotient(f, dot->row_panel.at, plan->left.panel), shares);
    int64_t rate = ceil_div(line, shares);
    Inst *index = index_sum(f, (Inst *[]){start, share, k, dot->depth.begin},
                            (int64_t[]){1, rate * plan->depth_block, rate, -rate}, 4, 0);
    Point point = point_here(l);
    Inst *pointer = point_value(&point, right->value->operands[0]);
    int64_t pitch = l->kernel->extents[depth_axis(l->kernel)];
    for (int column = 0; column < dot->column_panel.width; column += line)
        loop_prefetch(f, plan->dtype, pointer, index_plus(f, index, column * pitch), true);
}

void prefetch_right(Dot *dot, Inst *k) {
    if (dot->plan.right.is_streamed)
        prefetch_next_panels(dot, k);
    else if (dot->plan.is_shallow)
        prefetch_next_rows(dot, k);
}

/* A tile of 4 x 512 @ (2048 x 512)^T reads a few short rows of the weights side by side, which ends
 * before a prefetcher has started on them. */
void prefetch_next_columns(Dot *dot, Inst *k) {
    Lowering *l = dot->l;
    const Operand *right = &dot->plan.right;
    if (!l->is_cold || right->is_packed)
        return;
    l->position[depth_axis(l->kernel)] = k;
    for (int column = 0; column < dot->column_panel.width; column++) {
        l->position[right->axis] = index_plus(dot->f, dot->column_panel.at, right->panel + column);
        prefetch_here(l, before_widening(right->value));
    }
}
