/* The Cholesky factorisation A = L L*, from the lower triangle of A. */
#include "ir/graph/region.h"
#include "ir/routine/matrix.h"

Node *build_cholesky(Node *a) {
    return a ? build_node(&(Node){.op = OP_CHOLESKY, .routine.axis = node_rank(a) - 2}, a->type, &a,
                          1)
             : NULL;
}

static const char *check(const Node *l) {
    const char *broken = check_matrices(l);
    if (!broken && (!type_equal(&l->type, &l->operands[0]->type) || rows_of(l) != columns_of(l)))
        return "the matrices must be square, and the result of their type";
    return broken;
}

static NativeCall call(const Node *l) {
    return blocked_call(l, (NativeCall){NATIVE(cholesky)}, pow((double)rows_of(l), 3) / 3);
}

/* L^-1 dA L^-* is L^-1 dL and its adjoint, which overlap only on the diagonal (Murray,
 * "Differentiation of the Cholesky decomposition", 2016). */
static Node *derive(Node *l, Node **tangents) {
    Node *half = build_substitute(l, hermitian_from_lower(tangents[0]), 0);
    Node *sum = build_substitute(l, adjoint(half), 0);
    Node *weights = subtract(ones_like(l), scale(identity_like(l), 0.5));
    return triangle_of(build_dot(l, multiply(triangle_of(sum, 0), weights)), 0);
}

/* ---- Lowering ---- */

static Node *root_of(Node *pivot) {
    return build_cast(build_unary(OP_SQRT, real_part(pivot)), frit_value_dtype(pivot));
}

static Node *is_sound(Node *root) {
    return both(is_positive(real_part(root)), is_finite(real_part(root)));
}

static Node *over_root(Node *x, Node *root) {
    Node *re = divide(real_part(x), real_part(root));
    return x && node_is_complex(x) ? build_complex(re, divide(imag_part(x), real_part(root))) : re;
}

static Node *expand(Node *a) {
    int64_t side = rows_of(a);
    Entries l = entries_of(a);
    Node *is_definite = NULL;
    for (int j = 0; j < side; j++) {
        for (int i = j; i < side; i++) {
            for (int k = 0; k < j; k++)
                l.at[i][j] = subtract(l.at[i][j], multiply(l.at[i][k], conjugate(l.at[j][k])));
            l.at[i][j] = i == j ? root_of(l.at[j][j]) : over_root(l.at[i][j], l.at[j][j]);
        }
        is_definite = combine_optional(OP_AND, is_definite, is_sound(l.at[j][j]));
    }
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++)
            l.at[i][j] = j > i ? zeros_like(l.at[i][j])
                               : build_select(is_definite, l.at[i][j], nan_like(l.at[i][j]));
    return join_entries(&l, side, side);
}

/* Each step finishes a column, and takes its outer product from those to the right. What is above
 * the diagonal means nothing, here and in the halves. */
static Node *factor_in_loop(Node *a) {
    int64_t side = rows_of(a);
    Region *region = region_begin(build_int64(a->graph, side), build_bool(a->graph, true), side);
    Node *k = region_current(region, LOOP_COUNTER);
    Node *rest = region_carry(region, a);
    Node *column = column_at(rest, k);
    Node *root = stretched(root_of(row_at(column, k)), column);
    Node *rows = row_numbers(column);
    column = build_select(equal(rows, spread_like(k, rows)), root, over_root(column, root));
    Node *product = multiply(stretched(column, a), stretched(adjoint(column), a));
    Node *columns = column_numbers(a);
    Node *here = spread_like(k, columns);
    rest = build_select(less(here, columns), subtract(rest, product), rest);
    region_set_next(region, LOOP_FIRST_VALUE,
                    build_select(equal(here, columns), stretched(column, a), rest));
    return build_result(region_end(region), LOOP_FIRST_VALUE);
}

static Node *factor_in_halves(Node *a, int64_t longest_looped) {
    int64_t half = rows_of(a) / 2;
    int64_t rest = rows_of(a) - half;
    if (rows_of(a) <= longest_looped)
        return a ? factor_in_loop(a) : NULL;
    Node *first = factor_in_halves(block_of(a, 0, half, 0, half), longest_looped);
    Node *right =
        substitute_in_halves(first, adjoint(block_of(a, half, rest, 0, half)), 0, longest_looped);
    Node *last = subtract(block_of(a, half, rest, half, rest), build_dot(adjoint(right), right));
    return one_above_other(side_by_side(first, right),
                           side_by_side(adjoint(right), factor_in_halves(last, longest_looped)));
}

static Node *lower(Node *l, int threads) {
    Node *a = l->operands[0];
    if (rows_of(a) <= SMALL_SIDE)
        return expand(a);
    if (threads)
        return l;
    Node *factor = factor_in_halves(a, longest_looped_side(rows_of(a)));
    return triangle_of(nan_unless_all(is_sound(diagonal_of(factor)), factor), 0);
}

const RoutineRules cholesky_rules = {
    .check = check, .call = call, .derive = derive, .lower = lower, .is_faster_compiled = true};
