/* Lowers a dot: loops over cache blocks, around register tiles of sums that go straight into the
 * kernel's outer part.
 *
 *     for each batch, block of columns, block of rows, block of depth:
 *         pack the right block
 *         for each few panels of rows:
 *             pack them
 *             for each panel of rows, panel of columns: one register tile
 */
#include "base/integer.h"

#include "passes/cpu/dot.h"

/* An epilogue dearer than this is not repeated for each register, but loops over a copy of them. */
enum { LARGEST_UNROLLED_EPILOGUE = 8 };
enum { LONGEST_UNROLLED_RUN = 4 };

typedef struct Dot {
    Lowering *l;
    Function *f;
    DotPlan plan;
    Span carried, rows, columns, depth; /* the blocks in hand */
    Strips row_panel, column_panel;
} Dot;

static int vector_count(const Dot *dot) {
    return (int)ceil_div(dot->column_panel.width, dot->plan.lanes);
}

/* The positions in the column panel that one of its vectors holds. */
static Inst *vector_columns(const Dot *dot, int vector) {
    int first = vector * dot->plan.lanes;
    int lanes = (int)min64(dot->plan.lanes, dot->column_panel.width - first);
    return index_plus(dot->f, index_lanes(dot->f, lanes), first);
}

static Inst *read_operand(Dot *dot, const Operand *operand, Inst *within, Inst *k) {
    Lowering *l = dot->l;
    bool is_left = operand == &dot->plan.left;
    Inst *panel = is_left ? dot->row_panel.at : dot->column_panel.at;
    if (operand->is_packed) {
        Inst *start = packed_index(l, &dot->plan, operand, is_left ? dot->rows : dot->columns,
                                   panel, dot->depth, k);
        return loop_load(dot->f, dot->plan.dtype, supplied(l, SUPPLY_SCRATCH, NULL),
                         index_add(dot->f, start, within), NULL);
    }
    l->position[operand->axis] = index_add(dot->f, panel, within);
    l->position[depth_axis(l->kernel)] = k;
    Point point = point_here(l);
    return point_value(&point, operand->value);
}

static void add_products(Dot *dot, Inst *const *sums, Inst *k) {
    Function *f = dot->f;
    int vectors = vector_count(dot);
    Inst **right = NEW_ARRAY(f->arena, Inst *, vectors);
    for (int vector = 0; vector < vectors; vector++)
        right[vector] = read_operand(dot, &dot->plan.right, vector_columns(dot, vector), k);
    for (int row = 0; row < dot->row_panel.width; row++) {
        Inst *left = read_operand(dot, &dot->plan.left, index_constant(f, row), k);
        for (int vector = 0; vector < vectors; vector++) {
            Inst *sum = sums[row * vectors + vector];
            loop_set(f, sum, loop_fma(f, left, right[vector], loop_get(f, sum)));
        }
    }
}

/* The tile's sums over the block of depth, as variables, row by row. */
static Inst **multiply_panels(Dot *dot) {
    Function *f = dot->f;
    int vectors = vector_count(dot);
    int count = dot->row_panel.width * vectors;
    Inst **sums = NEW_ARRAY(f->arena, Inst *, count);
    for (int i = 0; i < count; i++)
        sums[i] = loop_variable(f, loop_constant(f, dot->plan.dtype, 0),
                                vector_columns(dot, i % vectors)->lanes);
    for (Strips run = strips_of(f, dot->depth, (int)dot->plan.depth_run); next_strip(&run);) {
        if (run.width <= LONGEST_UNROLLED_RUN)
            for (int k = 0; k < run.width; k++)
                add_products(dot, sums, index_plus(f, run.at, k));
        else
            for (Strips k = strips_of(f, whole_span(f, run.width), 1); next_strip(&k);)
                add_products(dot, sums, index_add(f, run.at, k.at));
    }
    return sums;
}

static void move_in_tile(Dot *dot, Inst *row, Inst *columns) {
    dot->l->position[dot->plan.left.axis] = index_add(dot->f, dot->row_panel.at, row);
    dot->l->position[dot->plan.right.axis] = index_add(dot->f, dot->column_panel.at, columns);
}

static void move_to_sum(Dot *dot, int number) {
    int vectors = vector_count(dot);
    move_in_tile(dot, index_constant(dot->f, number / vectors),
                 vector_columns(dot, number % vectors));
}

/* All loads come first: one that followed the store of a short vector beside it would stall. */
static void accumulate_tile(Dot *dot, Inst **sums, int count) {
    for (int i = 0; i < count; i++) {
        move_to_sum(dot, i);
        sums[i] = running_total(dot->l, 0, loop_get(dot->f, sums[i]));
    }
    for (int i = 0; i < count; i++) {
        move_to_sum(dot, i);
        store_partial(dot->l, 0, sums[i]);
    }
}

/* Hands on the sums at the current position, or carries them if there is more depth to come. */
static void deliver(Dot *dot, Inst *sum) {
    Lowering *l = dot->l;
    Function *f = dot->f;
    const DotPlan *plan = &dot->plan;
    Inst *row = l->position[plan->left.axis];
    Inst *columns = l->position[plan->right.axis];
    if (!plan->carries_sums) {
        deliver_totals(l, &sum);
        return;
    }
    Span depth = axis_span(l, depth_axis(l->kernel));
    Inst *scratch = supplied(l, SUPPLY_SCRATCH, NULL);
    Inst *index =
        index_sum(f, (Inst *[]){row, dot->carried.begin, columns, dot->columns.begin},
                  (int64_t[]){plan->right.block, -plan->right.block, 1, -1}, 4, plan->sums_offset);
    Inst *longer = loop_binary(f, OP_ADD, loop_load(f, plan->dtype, scratch, index, NULL), sum);
    sum = loop_select(f, loop_binary(f, OP_EQ, dot->depth.begin, depth.begin), sum, longer);
    loop_store(f, scratch, index, sum);
    loop_if(f, loop_binary(f, OP_EQ, dot->depth.end, depth.end));
    deliver_totals(l, &sum);
    loop_end(f);
}

static bool has_light_epilogue(const Dot *dot) {
    const Kernel *kernel = dot->l->kernel;
    int cost = kernel_cost(kernel, PART_OUTER);
    VEC_EACH (access, kernel->accesses)
        cost += (access->parts & PART_OUTER) != 0;
    return !dot->plan.carries_sums && cost <= LARGEST_UNROLLED_EPILOGUE;
}

/* The outer part reads a few lines from each of many rows, which no hardware prefetcher foresees.
 * They have the whole of the tile's arithmetic to arrive in. */
static void prefetch_epilogue(Dot *dot) {
    Lowering *l = dot->l;
    Function *f = dot->f;
    int per_line = CACHE_LINE / dtype_size(dot->plan.dtype);
    Span rows = whole_span(f, dot->row_panel.width);
    for (Strips row = strips_of(f, rows, 1); next_strip(&row);) {
        for (int column = 0; column < dot->column_panel.width; column += per_line) {
            move_in_tile(dot, row.at, index_constant(f, column));
            if (l->step->phase == PHASE_ACCUMULATE)
                prefetch_partial(l, 0);
            VEC_EACH (access, l->kernel->accesses)
                if (access->parts & step_parts(l->step) & PART_OUTER)
                    prefetch_here(l, access->value);
        }
    }
}

static void emit_tile(Dot *dot) {
    Function *f = dot->f;
    const DotPlan *plan = &dot->plan;
    prefetch_epilogue(dot);
    Inst **sums = multiply_panels(dot);
    int vectors = vector_count(dot);
    int count = dot->row_panel.width * vectors;
    if (dot->l->step->phase == PHASE_ACCUMULATE && !plan->carries_sums) {
        accumulate_tile(dot, sums, count);
        return;
    }
    if (has_light_epilogue(dot)) {
        for (int i = 0; i < count; i++) {
            move_to_sum(dot, i);
            deliver(dot, loop_get(f, sums[i]));
        }
        return;
    }

    int pitch = vectors * plan->lanes;
    Inst *copy = loop_array(f, (int64_t)count * plan->lanes * dtype_size(plan->dtype));
    for (int i = 0; i < count; i++) {
        Inst *index =
            index_plus(f, vector_columns(dot, i % vectors), (int64_t)(i / vectors) * pitch);
        loop_store(f, copy, index, loop_get(f, sums[i]));
    }
    Span across = whole_span(f, dot->column_panel.width);
    for (Strips row = strips_of(f, whole_span(f, dot->row_panel.width), 1); next_strip(&row);) {
        for (Strips vector = strips_of(f, across, plan->lanes); next_strip(&vector);) {
            Inst *columns = index_add(f, vector.at, index_lanes(f, vector.width));
            Inst *index = index_scale_add(f, row.at, pitch, columns);
            move_in_tile(dot, row.at, columns);
            deliver(dot, loop_load(f, plan->dtype, copy, index, NULL));
        }
    }
}

static void pack_right(Dot *dot) {
    const DotPlan *plan = &dot->plan;
    if (plan->packs_right_once)
        loop_if(dot->f, is_first_visit(dot->l));
    if (plan->right.is_packed)
        pack_block(dot->l, plan, &plan->right, dot->columns, dot->depth);
    if (plan->packs_right_once)
        loop_end(dot->f);
}

static void multiply_blocks(Dot *dot) {
    Function *f = dot->f;
    const DotPlan *plan = &dot->plan;
    pack_right(dot);
    int64_t block = plan->left.is_packed ? plan->left.block : dot->carried.longest;
    for (Blocks rows = blocks_of(f, dot->carried, block); next_block(&rows);) {
        dot->rows = rows.span;
        if (plan->left.is_packed)
            pack_block(dot->l, plan, &plan->left, dot->rows, dot->depth);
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
    Blocks columns = blocks_of(dot->f, axis_span(l, plan->right.axis), plan->right.block);
    while (next_block(&columns)) {
        Blocks rows = blocks_of(dot->f, axis_span(l, plan->left.axis), plan->carried_rows);
        while (next_block(&rows)) {
            Blocks depth =
                blocks_of(dot->f, axis_span(l, depth_axis(l->kernel)), plan->depth_block);
            while (next_block(&depth)) {
                dot->columns = columns.span;
                dot->carried = rows.span;
                dot->depth = depth.span;
                multiply_blocks(dot);
            }
        }
    }
}

static void multiply_batch(Dot *dot, int axis) {
    if (axis == dot->plan.left.axis) {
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
