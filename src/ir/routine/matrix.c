#include "ir/routine/matrix.h"

#include "base/integer.h"

enum {
    LAPACK_CALL_CYCLES = 600,
    LAPACK_CYCLES_PER_BYTE = 1,  /* of the operands: copying, packing, and the work on panels */
    LAPACK_BYTES_PER_CYCLE = 96, /* of operations, each counted as the size of an element */
    SMALL_OPERATION_CYCLES = 8,  /* in the interpreter's own loops */
    LEAST_LOOPED_SIDE = 32,      /* a dot of smaller halves is no faster than the loop's steps */
    MOST_LOOPED_BLOCKS = 8,      /* which bounds the code for a side of 10,000 */
};

/* ---- Shapes and parts ---- */

Shape with_sides(const Node *x, int64_t rows, int64_t columns) {
    if (!x)
        return FRIT_SHAPE(rows, columns);
    Shape shape = x->type.shape;
    shape.dims[shape.rank - 2] = rows;
    shape.dims[shape.rank - 1] = columns;
    return shape;
}

static int axis_of_rows(const Node *x) {
    return x ? node_rank(x) - 2 : 0;
}

Node *block_of(Node *x, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    Spacing spacing = spacing_dense();
    spacing.start[axis_of_rows(x)] = row;
    spacing.start[axis_of_rows(x) + 1] = column;
    return build_slice(x, &spacing, with_sides(x, rows, columns));
}

Node *side_by_side(Node *left, Node *right) {
    return build_concat((Node *[]){left, right}, 2, axis_of_rows(left) + 1);
}

Node *one_above_other(Node *top, Node *bottom) {
    return build_concat((Node *[]){top, bottom}, 2, axis_of_rows(top));
}

Node *stretched(Node *x, const Node *like) {
    return like ? build_broadcast(x, like->type.shape) : NULL;
}

static Node *numbers_along(const Node *like, int axis) {
    return like ? build_iota(like->graph, (Type){FRIT_INT32, like->type.shape}, axis) : NULL;
}

Node *row_numbers(const Node *like) {
    return numbers_along(like, axis_of_rows(like));
}

Node *column_numbers(const Node *like) {
    return numbers_along(like, axis_of_rows(like) + 1);
}

Node *identity_like(Node *x) {
    return build_cast(equal(row_numbers(x), column_numbers(x)), frit_value_dtype(x));
}

/* A small one is made of its entries, which can then stay in registers. */
Node *diagonal_of(Node *x) {
    int64_t side = rows_of(x);
    if (!side)
        return build_reshape(x, with_sides(x, 0, 1));
    if (side <= SMALL_SIDE) {
        Entries diagonal = {0};
        for (int i = 0; i < side; i++)
            diagonal.at[i][0] = block_of(x, i, 1, i, 1);
        return join_entries(&diagonal, side, 1);
    }
    Spacing spacing = spacing_dense();
    spacing.step[axis_of_rows(x)] = side + 1;
    return build_slice(build_reshape(x, with_sides(x, side * side, 1)), &spacing,
                       with_sides(x, side, 1));
}

Node *triangle_of(Node *x, int mode) {
    Node *low = mode & TRIANGLE_UPPER ? row_numbers(x) : column_numbers(x);
    Node *high = mode & TRIANGLE_UPPER ? column_numbers(x) : row_numbers(x);
    return masked(build_binary(mode & TRIANGLE_UNIT ? OP_LT : OP_LE, low, high), x);
}

Node *hermitian_from_lower(Node *x) {
    Node *diagonal = build_cast(real_part(x), frit_value_dtype(x));
    if (diagonal != x)
        x = build_select(equal(row_numbers(x), column_numbers(x)), diagonal, x);
    return build_select(less(row_numbers(x), column_numbers(x)), adjoint(x), x);
}

/* A few rows are chosen among, since a gather would keep them in memory. */
Node *take_rows(Node *x, Node *sources) {
    if (rows_of(x) > SMALL_SIDE) {
        Node *indices[FRIT_MAX_RANK];
        Shape shape = frit_value_shape(sources);
        sources = build_reshape(build_cast(sources, FRIT_INT64),
                                shape_without(&shape, 2U << axis_of_rows(x)));
        for (int axis = 0; sources && axis <= axis_of_rows(x); axis++)
            indices[axis] =
                axis < axis_of_rows(x) ? build_iota(x->graph, sources->type, axis) : sources;
        return sources ? build_gather(x, indices, axis_of_rows(x) + 1) : NULL;
    }
    Node *taken = x;
    sources = stretched(sources, x);
    for (int i = 0; i < rows_of(x); i++) {
        Node *row = stretched(block_of(x, i, 1, 0, columns_of(x)), x);
        taken = i ? build_select(equal(sources, build_like(sources, i)), row, taken) : row;
    }
    return taken;
}

Node *nan_like(Node *x) {
    Node *nan = build_like(real_part(x), NAN);
    return x && node_is_complex(x) ? build_complex(nan, nan) : nan;
}

Node *nan_unless_all(Node *flags, Node *x) {
    AxisSet sides = 3U << axis_of_rows(x);
    return build_select(spread(build_reduce(OP_MIN, flags, sides), frit_value_shape(x), sides), x,
                        nan_like(x));
}

/* Fills `order` with the axes of `b` as they are folded, and returns their shape. */
static Shape folded_order(const Node *b, AxisSet shared, int *order) {
    Shape shape = {0};
    for (int is_column = 0; is_column < 2; is_column++)
        for (int axis = 0; axis < node_rank(b); axis++)
            if ((axis_in(shared, axis) || axis == node_rank(b) - 1) == is_column) {
                order[shape.rank] = axis;
                shape.dims[shape.rank++] = b->type.shape.dims[axis];
            }
    return shape;
}

Node *fold_into_columns(Node *b, AxisSet shared) {
    if (!b)
        return NULL;
    int order[FRIT_MAX_RANK] = {0};
    folded_order(b, shared, order);
    Shape shape = shape_without(&b->type.shape, shared);
    shape.dims[shape.rank - 1] *= axes_elements(&b->type.shape, shared);
    return build_reshape(build_transpose(b, order), shape);
}

Node *unfold_columns(Node *x, const Node *b, AxisSet shared) {
    if (!x)
        return NULL;
    int order[FRIT_MAX_RANK] = {0};
    int inverse[FRIT_MAX_RANK] = {0};
    Shape shape = folded_order(b, shared, order);
    for (int axis = 0; axis < shape.rank; axis++)
        inverse[order[axis]] = axis;
    return build_transpose(build_reshape(x, shape), inverse);
}

/* ---- For the rules ---- */

static bool has_batch_of(const Node *x, const Node *other) {
    if (node_rank(x) < 2 || node_rank(x) != node_rank(other))
        return false;
    Shape shape = with_sides(other, rows_of(x), columns_of(x));
    return shape_equal(&shape, &x->type.shape);
}

const char *check_matrices(const Node *routine) {
    const Node *first = routine->operands[0];
    for (int i = 0; i < routine->operand_count; i++) {
        const Node *x = routine->operands[i];
        if (!has_batch_of(x, first) || routine->routine.axis != axis_of_rows(x))
            return "it takes matrices of one batch";
        if (x->type.dtype != first->type.dtype || !node_is_inexact(x) ||
            dtype_size(x->type.dtype) < 4)
            return "not defined for this element type";
        if (max64(rows_of(x), columns_of(x)) > INT32_MAX)
            return "a side is 2^31 or more";
    }
    return NULL;
}

bool takes_matrices(const Node *composite) {
    for (int i = 0; i < composite->operand_count; i++)
        if (!has_batch_of(composite->operands[i], composite))
            return false;
    return true;
}

NativeCall matrix_call(const Node *routine, NativeCall call, double operations) {
    const Node *x = routine->operands[0];
    double size = dtype_size(x->type.dtype);
    operations *= node_is_complex(x) ? 2 : 1; /* four times the work, on twice the size */
    call.calls_lapack = max64(rows_of(x), columns_of(x)) > SMALL_SIDE;
    call.cycles = !call.calls_lapack
                      ? SMALL_OPERATION_CYCLES * operations
                      : LAPACK_CALL_CYCLES + size * operations / LAPACK_BYTES_PER_CYCLE +
                            size * (double)(rows_of(x) * columns_of(x)) * LAPACK_CYCLES_PER_BYTE;
    return call;
}

/* The blocks that are left fall to none, so half of them is the mean. */
NativeCall blocked_call(const Node *routine, NativeCall call, double operations) {
    int64_t side = rows_of(routine->operands[0]);
    call = matrix_call(routine, call, operations);
    call.scratch_bytes = call.calls_lapack ? TEAM_SCRATCH_BYTES : 0;
    call.team = call.calls_lapack ? ceil_div(side, block_width(side)) / 2 : 1;
    return call;
}

/* ---- For expansions ---- */

static Node *entry_of(Node *x, int64_t row, int64_t column) {
    int64_t at[] = {row, column};
    for (int depth = 0; depth < 4; depth++) { /* two joins, and a transpose on either side */
        int side = x->op == OP_CONCAT ? x->concat.axis - axis_of_rows(x) : -1;
        if (swaps_matrix_axes(x)) {
            int64_t former_row = at[0];
            at[0] = at[1];
            at[1] = former_row;
            x = x->operands[0];
        } else if (side >= 0) {
            Node *const *piece = x->operands;
            for (; at[side] >= (*piece)->type.shape.dims[x->concat.axis]; piece++)
                at[side] -= (*piece)->type.shape.dims[x->concat.axis];
            x = *piece;
        }
    }
    return block_of(x, at[0], 1, at[1], 1);
}

Entries entries_of(Node *x) {
    Entries entries = {0};
    for (int i = 0; i < rows_of(x); i++)
        for (int j = 0; j < columns_of(x); j++)
            entries.at[i][j] = entry_of(x, i, j);
    return entries;
}

Node *join_entries(const Entries *entries, int64_t rows, int64_t columns) {
    int axis = axis_of_rows(entries->at[0][0]);
    Node *joined[SMALL_SIDE];
    for (int i = 0; i < rows; i++)
        joined[i] = build_concat(entries->at[i], (int)columns, axis + 1);
    return build_concat(joined, (int)rows, axis);
}

/* ---- For a GPU ---- */

int64_t longest_looped_side(int64_t side) {
    return max64(LEAST_LOOPED_SIDE, ceil_div(side, MOST_LOOPED_BLOCKS));
}

Node *row_at(Node *x, Node *position) {
    return gather_along(x, build_broadcast(position, with_sides(x, 1, columns_of(x))),
                        axis_of_rows(x));
}

Node *column_at(Node *x, Node *position) {
    return gather_along(x, build_broadcast(position, with_sides(x, rows_of(x), 1)),
                        axis_of_rows(x) + 1);
}
