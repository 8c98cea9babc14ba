/* Solving with a triangular matrix, by forward or back substitution. */
#include "ir/graph/region.h"
#include "ir/routine/matrix.h"

Node *build_substitute(Node *a, Node *b, int mode) {
    return b ? build_node(&(Node){.op = OP_SUBSTITUTE,
                                  .routine = {.axis = node_rank(b) - 2, .mode = mode}},
                          b->type, (Node *[]){a, b}, 2)
             : NULL;
}

static const char *check(const Node *x) {
    const Node *a = x->operands[0];
    const char *broken = check_matrices(x);
    if (!broken && (!type_equal(&x->type, &x->operands[1]->type) || rows_of(a) != columns_of(a) ||
                    rows_of(a) != rows_of(x)))
        return "the triangle must be square, with the rows of the other matrix and of the result";
    return broken;
}

static NativeCall call(const Node *x) {
    double side = (double)rows_of(x);
    NativeCall made = matrix_call(x, (NativeCall){NATIVE(substitute), .job.width = columns_of(x)},
                                  side * side * (double)columns_of(x));
    made.team = made.calls_lapack ? ceil_div(columns_of(x), strip_width(columns_of(x))) : 1;
    return made;
}

static Node *derive(Node *x, Node **tangents) {
    int mode = x->routine.mode;
    Node *change = tangents[1];
    if (tangents[0]) {
        Node *dt = triangle_of(tangents[0], mode);
        Node *product = build_dot(mode & TRIANGLE_TRANSPOSED ? transposed(dt) : dt, x);
        change = change ? subtract(change, product) : negate(product);
    }
    return build_substitute(x->operands[0], change, mode);
}

static Node *transpose(const Node *x, Node *cotangent) {
    return build_substitute(x->operands[0], cotangent, x->routine.mode ^ TRIANGLE_TRANSPOSED);
}

/* ---- Lowering ---- */

/* Solves in place for one column of `x`. Its entries may be long rows. */
static void expand_column(const Entries *t, int64_t side, int mode, Entries *x, int column) {
    int64_t step = mode & TRIANGLE_UPPER ? -1 : 1;
    int64_t start = mode & TRIANGLE_UPPER ? side - 1 : 0;
    Node *is_singular = NULL;
    for (int64_t i = start; i >= 0 && i < side; i += step) {
        Node *rest = x->at[i][column];
        for (int64_t k = start; k != i; k += step)
            rest = subtract(rest, multiply(stretched(t->at[i][k], rest), x->at[k][column]));
        x->at[i][column] = mode & TRIANGLE_UNIT ? rest : divide(rest, stretched(t->at[i][i], rest));
        is_singular = combine_optional(OP_OR, is_singular, is_zero(t->at[i][i]));
    }
    for (int i = 0; !(mode & TRIANGLE_UNIT) && i < side; i++) {
        Node *entry = x->at[i][column];
        x->at[i][column] = build_select(stretched(is_singular, entry), nan_like(entry), entry);
    }
}

static Node *expand(Node *triangle, Node *b, int mode) {
    int64_t side = rows_of(b);
    bool has_long_rows = columns_of(b) > SMALL_SIDE;
    int64_t columns = has_long_rows ? 1 : columns_of(b);
    Entries t = entries_of(triangle);
    Entries x = entries_of(has_long_rows ? NULL : b);
    for (int i = 0; has_long_rows && i < side; i++)
        x.at[i][0] = block_of(b, i, 1, 0, columns_of(b));
    for (int column = 0; column < columns; column++)
        expand_column(&t, side, mode, &x, column);
    return join_entries(&x, side, columns);
}

/* Each step finishes a row, and takes its multiples from those that are left. */
static Node *substitute_in_loop(Node *t, Node *b, int mode) {
    int64_t side = rows_of(b);
    Region *region = region_begin(build_int64(b->graph, side), build_bool(b->graph, true), side);
    Node *k = region_current(region, LOOP_COUNTER);
    k = mode & TRIANGLE_UPPER ? offset_by(negate(k), (double)side - 1) : k;
    Node *rest = region_carry(region, b);
    Node *column = column_at(t, k);
    Node *row = row_at(rest, k);
    row = stretched(mode & TRIANGLE_UNIT ? row : divide(row, stretched(row_at(column, k), row)), b);
    Node *rows = row_numbers(b);
    Node *here = spread_like(k, rows);
    rest = build_select(mode & TRIANGLE_UPPER ? less(rows, here) : less(here, rows),
                        subtract(rest, multiply(stretched(column, b), row)), rest);
    region_set_next(region, LOOP_FIRST_VALUE, build_select(equal(rows, here), row, rest));
    return build_result(region_end(region), LOOP_FIRST_VALUE);
}

Node *substitute_in_halves(Node *t, Node *b, int mode, int64_t longest_looped) {
    if (rows_of(b) <= longest_looped)
        return b ? substitute_in_loop(t, b, mode) : NULL;
    int64_t starts[] = {0, rows_of(b) / 2};
    int64_t sides[] = {starts[1], rows_of(b) - starts[1]};
    int first = (mode & TRIANGLE_UPPER) != 0;
    Node *x[2] = {0};
    for (int done = 0, i = first; done < 2; done++, i = !i) {
        Node *rest = block_of(b, starts[i], sides[i], 0, columns_of(b));
        if (done)
            rest = subtract(
                rest,
                build_dot(block_of(t, starts[i], sides[i], starts[first], sides[first]), x[first]));
        x[i] = substitute_in_halves(block_of(t, starts[i], sides[i], starts[i], sides[i]), rest,
                                    mode, longest_looped);
    }
    return one_above_other(x[0], x[1]);
}

/* The axes of the batch along which the matrices are only repeated, as vmap leaves them. */
static AxisSet repeated_axes(const Node *a) {
    Shape source = a->op == OP_BROADCAST ? broadcast_source_shape(a) : a->type.shape;
    AxisSet axes = 0;
    for (int axis = 0; axis < source.rank; axis++)
        axes |= (AxisSet)(source.dims[axis] != a->type.shape.dims[axis]) << axis;
    return axes & ~(all_axes(source.rank) >> 2) ? 0 : axes;
}

/* A call, which reads a transposed or repeated triangle where it lies. */
static Node *as_call(Node *t, Node *b, int mode) {
    if (t && swaps_matrix_axes(t))
        return as_call(t->operands[0], b, mode ^ TRIANGLE_TRANSPOSED ^ TRIANGLE_UPPER);
    AxisSet shared = t ? repeated_axes(t) : 0;
    if (shared) {
        t = build_reshape(t->operands[0], shape_without(&t->type.shape, shared));
        return unfold_columns(as_call(t, fold_into_columns(b, shared), mode), b, shared);
    }
    return build_substitute(t, b, mode);
}

static Node *lower(Node *x, int threads) {
    Node *t = x->operands[0];
    Node *b = x->operands[1];
    int mode = x->routine.mode;
    if (rows_of(t) > SMALL_SIDE && threads)
        return as_call(t, b, mode);
    if (mode & TRIANGLE_TRANSPOSED) {
        t = transposed(t);
        mode ^= TRIANGLE_TRANSPOSED | TRIANGLE_UPPER;
    }
    if (rows_of(b) <= SMALL_SIDE)
        return expand(t, b, mode);
    x = substitute_in_halves(t, b, mode, longest_looped_side(rows_of(b)));
    return mode & TRIANGLE_UNIT ? x : nan_unless_all(is_not(is_zero(diagonal_of(t))), x);
}

const RoutineRules substitute_rules = {check,     call,  derive,
                                       transpose, lower, .is_faster_compiled = true};
