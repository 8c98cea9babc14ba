/* The micro-kernel: one register tile of a dot's sums, which go straight into the kernel's outer
 * part. Matrix products, convolutions and attention all share it. */
#include "base/integer.h"
#include "passes/schedule/cpu/dot/dot.h"

static int columns_in_register(const Dot *dot) {
    return dot->plan.is_inner ? 1 : dot->plan.lanes;
}

/* The registers across the tile. */
static int vector_count(const Dot *dot) {
    return (int)ceil_div(dot->column_panel.width, columns_in_register(dot));
}

static int sum_count(const Dot *dot) {
    return dot->row_panel.width * vector_count(dot);
}

/* The positions in the column panel that one of its vectors holds. */
static Inst *vector_columns(const Dot *dot, int vector) {
    int first = vector * columns_in_register(dot);
    int lanes = (int)min64(columns_in_register(dot), dot->column_panel.width - first);
    return index_plus(dot->f, index_lanes(dot->f, lanes), first);
}

static Inst *read_operand(Dot *dot, const Operand *operand, Inst *within, Inst *k) {
    Lowering *l = dot->l;
    Inst *panel = operand == &dot->plan.left ? dot->row_panel.at : dot->column_panel.at;
    if (operand->is_packed) {
        Inst *index = packed_index(dot, operand, panel, within, k);
        return loop_load(dot->f, dot->plan.dtype, step_argument(l, ARG_SCRATCH, NULL), index, NULL);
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
    prefetch_right(dot, k);
    for (int row = 0; row < dot->row_panel.width; row++) {
        Inst *left = read_operand(dot, &dot->plan.left, index_constant(f, row), k);
        for (int vector = 0; vector < vectors; vector++) {
            Inst *sum = sums[row * vectors + vector];
            loop_set(f, sum,
                     (dot->plan.is_paired ? loop_pair_fma : loop_fma)(f, left, right[vector],
                                                                      loop_get(f, sum)));
        }
    }
}

/* A variable for each of the tile's sums, row by row. `depth_lanes` run along the depth. */
static Inst **begin_sums(Dot *dot, int depth_lanes) {
    Inst **sums = NEW_ARRAY(dot->f->arena, Inst *, sum_count(dot));
    for (int i = 0; i < sum_count(dot); i++)
        sums[i] = loop_variable(dot->f, loop_constant(dot->f, dot->plan.dtype, 0),
                                depth_lanes * vector_columns(dot, i % vector_count(dot))->lanes);
    return sums;
}

/* Each of these gives the tile's sums over the block of depth. */

static Inst **sum_outer_products(Dot *dot) {
    Function *f = dot->f;
    Inst **sums = begin_sums(dot, 1);
    for (Strips run = strips_of(f, dot->depth, (int)dot->plan.depth_run); next_strip(&run);) {
        if (run.width <= LONGEST_UNROLLED_RUN)
            for (int k = 0; k < run.width; k++)
                add_products(dot, sums, index_plus(f, run.at, k));
        else
            for (Strips k = strips_of(f, whole_span(f, run.width), 1); next_strip(&k);)
                add_products(dot, sums, index_add(f, run.at, k.at));
    }
    for (int i = 0; i < sum_count(dot); i++)
        sums[i] = loop_get(f, sums[i]);
    return sums;
}

static Inst **sum_inner_products(Dot *dot) {
    Function *f = dot->f;
    int lanes = dot->plan.lanes;
    int rest = (int)(dot->depth.extent % lanes);
    Inst **sums = begin_sums(dot, lanes);
    Inst **last = rest ? begin_sums(dot, rest) : sums;
    for (Strips run = strips_of(f, dot->depth, lanes); next_strip(&run);) {
        prefetch_next_columns(dot, run.at);
        add_products(dot, run.width == lanes ? sums : last,
                     index_add(f, run.at, index_lanes(f, run.width)));
    }
    for (int i = 0; i < sum_count(dot); i++) {
        sums[i] = loop_fold(f, OP_ADD, loop_get(f, sums[i]));
        if (rest)
            sums[i] = loop_binary(f, OP_ADD, sums[i], loop_fold(f, OP_ADD, loop_get(f, last[i])));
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

/* Adds the sums to the task's partial results. All the loads come first, since one that followed
 * the store of a short vector beside it would stall. */
static void accumulate_tile(Dot *dot, Inst **sums) {
    Point *points = NEW_ARRAY(dot->f->arena, Point, sum_count(dot));
    for (int i = 0; i < sum_count(dot); i++) {
        move_to_sum(dot, i);
        points[i] = point_here(dot->l);
        point_learn(&points[i], &sums[i]);
        point_prepare_stores(&points[i], PART_OUTER);
    }
    for (int i = 0; i < sum_count(dot); i++)
        point_store(&points[i], PART_OUTER);
}

/* Hands on the sums at the current position, or carries them if there is more depth to come. */
static void deliver(Dot *dot, Inst *sum) {
    Lowering *l = dot->l;
    Function *f = dot->f;
    const DotPlan *plan = &dot->plan;
    Inst *row = l->position[plan->left.axis];
    Inst *columns = l->position[plan->right.axis];
    if (!plan->carries_sums) {
        finish_here(l, &sum);
        return;
    }
    Span depth = depth_span(l, plan);
    Inst *scratch = step_argument(l, ARG_SCRATCH, NULL);
    Inst *index =
        index_sum(f, (Inst *[]){row, dot->held.begin, columns, dot->columns.begin},
                  (int64_t[]){plan->right.block, -plan->right.block, 1, -1}, 4, plan->sums_offset);
    Inst *longer = loop_binary(f, OP_ADD, loop_load(f, plan->dtype, scratch, index, NULL), sum);
    sum = loop_select(f, loop_binary(f, OP_EQ, dot->depth.begin, depth.begin), sum, longer);
    loop_store(f, scratch, index, sum);
    loop_if(f, loop_binary(f, OP_EQ, dot->depth.end, depth.end));
    finish_here(l, &sum);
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
    int per_line = line_elements(dot->plan.dtype);
    Span rows = whole_span(f, dot->row_panel.width);
    for (Strips row = strips_of(f, rows, 1); next_strip(&row);) {
        for (int column = 0; column < dot->column_panel.width; column += per_line) {
            move_in_tile(dot, row.at, index_constant(f, column));
            VEC_EACH (access, l->kernel->accesses)
                if (access->parts & PART_OUTER)
                    prefetch_here(l, access->value);
        }
    }
}

/* A long epilogue, such as a tanh with its slope or a step of Adam, waits on its own results unless
 * two registers go through it side by side. */
static int epilogue_lanes(const Dot *dot) {
    bool is_long = kernel_cost(dot->l->kernel, PART_OUTER) >= LONG_EPILOGUE;
    return (int)min64(MAX_LANES, (int64_t)dot->plan.lanes * (is_long ? LONG_EPILOGUE_CHAINS : 1));
}

/* The outer part is a loop over a copy of the sums. */
static void deliver_from_copy(Dot *dot, Inst *const *sums) {
    Function *f = dot->f;
    const DotPlan *plan = &dot->plan;
    int vectors = vector_count(dot);
    int64_t pitch = round_up(dot->column_panel.width, plan->lanes);
    Inst *copy = loop_array(f, dot->row_panel.width * pitch * dtype_size(plan->dtype));
    for (int i = 0; i < sum_count(dot); i++)
        loop_store(f, copy, index_plus(f, vector_columns(dot, i % vectors), i / vectors * pitch),
                   sums[i]);
    Span across = whole_span(f, dot->column_panel.width);
    for (Strips row = strips_of(f, whole_span(f, dot->row_panel.width), 1); next_strip(&row);) {
        for (Strips vector = strips_of(f, across, epilogue_lanes(dot)); next_strip(&vector);) {
            Inst *columns = index_add(f, vector.at, index_lanes(f, vector.width));
            Inst *index = index_scale_add(f, row.at, pitch, columns);
            move_in_tile(dot, row.at, columns);
            deliver(dot, loop_load(f, plan->dtype, copy, index, NULL));
        }
    }
}

void emit_tile(Dot *dot) {
    prefetch_epilogue(dot);
    Inst **sums = dot->plan.is_inner ? sum_inner_products(dot) : sum_outer_products(dot);
    if (dot->l->kernel->phase == PHASE_ACCUMULATE && !dot->plan.carries_sums) {
        accumulate_tile(dot, sums);
    } else if (has_light_epilogue(dot)) {
        for (int i = 0; i < sum_count(dot); i++) {
            move_to_sum(dot, i);
            deliver(dot, sums[i]);
        }
    } else {
        deliver_from_copy(dot, sums);
    }
}
