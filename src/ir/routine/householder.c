/* QR by Householder reflections (Golub and Van Loan, "Matrix Computations", section 5.2). Step j
 * applies I - f u u^H, which clears column j below the diagonal. Q is then built from their
 * adjoints, from the last to the first. */
#include "base/integer.h"
#include "ir/graph/region.h"
#include "ir/routine/orthogonal.h"

/* The state. */
enum { MATRIX, REFLECTORS, FACTORS };

void loop_steps(FactorStep step, Node **state, int64_t count) {
    if (!state[0])
        return;
    Graph *graph = state[0]->graph;
    Region *region = region_begin(build_int64(graph, count), build_bool(graph, true), count);
    int carries = 0;
    for (; carries < STEP_STATE && state[carries]; carries++)
        state[carries] = region_carry(region, state[carries]);
    step(state, region_current(region, LOOP_COUNTER));
    for (int i = 0; i < carries; i++)
        region_set_next(region, LOOP_FIRST_VALUE + i, state[i]);
    Node *loop = region_end(region);
    for (int i = 0; i < carries; i++)
        state[i] = build_result(loop, LOOP_FIRST_VALUE + i);
}

ScaledVectors scaled_vectors(Node *x, AxisSet along) {
    Node *unit = build_reduce(OP_MAX, absolute(x), along);
    unit = build_select(is_zero(unit), ones_like(unit), unit);
    Node *scaled = by_real(OP_DIV, x, repeated(unit, x, along));
    return (ScaledVectors){
        unit, scaled, build_unary(OP_SQRT, build_reduce(OP_ADD, absolute_square(scaled), along))};
}

/* Where the position along the axis is `op` to j, as OP_LT says that j is the lesser. */
static Node *beside(Node *j, Op op, const Node *x, int axis) {
    Node *places = places_of(x, axis);
    return build_binary(op, spread_like(j, places), places);
}

static Node *with_entry(Node *x, Node *j, Node *entry) {
    return build_select(beside(j, OP_EQ, x, 0), repeated(entry, x, 1), x);
}

/* (I - f u u^H) a, in the rows and columns from j on. */
static Node *reflected(Node *a, Node *j, Node *u, Node *f) {
    u = repeated(u, a, EACH_COLUMN);
    Node *is_below = beside(j, OP_LE, a, ROW_AXIS);
    Node *products = build_reduce(OP_ADD, masked(is_below, multiply(conjugate(u), a)), EACH_ROW);
    products = multiply(repeated(f, products, EACH_COLUMN), products);
    return build_select(both(is_below, beside(j, OP_LE, a, COLUMN_AXIS)),
                        subtract(a, multiply(u, repeated(products, a, EACH_ROW))), a);
}

/* The column is reflected to a real pivot, unless it is that already. */
static void clear_column(Node **state, Node *j) {
    Node *column = build_entry(state[MATRIX], j);
    Node *own = build_entry(column, j);
    Node *tail = build_reduce(OP_MAX, masked(beside(j, OP_LT, column, 0), absolute(column)), 1);
    Node *is_clear = both(is_zero(tail), is_zero(imag_part(own)));

    ScaledVectors x = scaled_vectors(masked(beside(j, OP_LE, column, 0), column), 1);
    Node *head = build_entry(x.scaled, j);
    Node *pivot = build_binary(OP_COPYSIGN, x.norm, negate(real_part(head)));
    Node *excess = subtract(head, build_cast(pivot, frit_value_dtype(head)));
    Node *u = with_entry(x.scaled, j, excess);
    Node *f =
        masked(is_not(is_clear), divide(build_like(head, -1), by_real(OP_MUL, excess, pivot)));

    own = build_select(is_clear, own, build_cast(multiply(pivot, x.unit), frit_value_dtype(own)));
    state[MATRIX] = with_entry(reflected(state[MATRIX], j, u, f), j, with_entry(column, j, own));
    state[REFLECTORS] = with_entry(state[REFLECTORS], j, u);
    state[FACTORS] = with_entry(state[FACTORS], j, f);
}

static void apply_reflection(Node **state, Node *number) {
    Node *j = offset_by(negate(number), (double)extent_of(state[FACTORS], 0) - 1);
    state[MATRIX] = reflected(state[MATRIX], j, build_entry(state[REFLECTORS], j),
                              conjugate(build_entry(state[FACTORS], j)));
}

/* A few are unrolled, so that their masks are constants. */
static void for_each_column(FactorStep step, Node **state, int64_t count) {
    if (count > SMALL_SIDE)
        loop_steps(step, state, count);
    for (int64_t j = 0; count <= SMALL_SIDE && j < count && state[MATRIX]; j++)
        step(state, build_int64(state[MATRIX]->graph, j));
}

QrFactors householder_qr(Node *a) {
    int64_t side = min64(extent_of(a, COLUMN_AXIS), extent_of(a, ROW_AXIS));
    Node *like_q = slice_along(a, COLUMN_AXIS, 0, side);
    Node *state[STEP_STATE] = {a, zeros_like(like_q),
                               zeros_like(build_reduce(OP_ADD, like_q, EACH_ROW))};
    for_each_column(clear_column, state, side);
    Node *r = slice_along(state[MATRIX], ROW_AXIS, 0, side);
    r = masked(less_equal(places_of(r, ROW_AXIS), places_of(r, COLUMN_AXIS)), r);
    state[MATRIX] = build_cast(on_diagonal(like_q), frit_value_dtype(a));
    for_each_column(apply_reflection, state, side);
    Node *is_sound = is_finite(largest_of(a));
    return (QrFactors){unless_spoilt(is_sound, state[MATRIX]), unless_spoilt(is_sound, r)};
}
