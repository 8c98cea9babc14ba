/* Jacobi's method for the Hermitian eigenproblem, and Hestenes' one-sided form of it for the SVD
 * (Golub and Van Loan, "Matrix Computations", sections 8.5 and 8.6), in round-robin order.
 *
 * In a round, each column is rotated with its mirror image, and then all move on by one place. A
 * sweep is the rounds that bring every pair together and every column home. A matrix is done when a
 * sweep has rotated nothing, and further sweeps leave it as it is. */
#include "ir/graph/region.h"
#include "ir/routine/orthogonal.h"

/* Ten are usual. A matrix that is not done by then gets NaN. */
enum { MOST_SWEEPS = 100 };

/* The state. An eigenproblem keeps its diagonal apart, and has zeros there in the matrix. */
enum { MATRIX, VECTORS, HAS_TURNED, DIAGONAL };

/* A matrix is scaled until its largest element is about this. Then no fourth power overflows, or
 * underflows while it matters. */
static const double LARGEST_ELEMENT = 0x1p8;

/* Column j becomes (1 - shrink[j]) times itself, plus sine[j] times its mirror image. */
typedef struct Rotations {
    Node *sine, *shrink;
    Node *gain; /* of each element of the diagonal */
} Rotations;

static Node *front_half(Node *x) {
    return slice_along(x, 0, 0, extent_of(x, 0) / 2);
}

static Node *back_half(Node *x) {
    return front_half(reverse_along(x, 0));
}

/* The reverse of those two. A column in the middle gets zero. */
static Node *joined(Node *front, Node *back, int64_t count) {
    front = pad_along(front, 0, 0, 0, count - count / 2);
    return build_concat((Node *[]){front, reverse_along(back, 0)}, 2, 0);
}

/* For the matrices of 2 by 2 with this diagonal, and `coupling` in the front row. A coupling is
 * left alone if it is within `tolerance` of its diagonal, or far below the rounding error of the
 * whole. */
static Rotations plan_rotations(Node **state, Node *diagonal, Node *coupling, double tolerance) {
    int64_t count = extent_of(diagonal, 0);
    Node *front = front_half(diagonal);
    Node *back = back_half(diagonal);
    Node *size = absolute_square(coupling);
    double negligible = pow(epsilon_of(diagonal), 3) * LARGEST_ELEMENT * LARGEST_ELEMENT;
    Node *limit = scale(absolute(multiply(front, back)), tolerance * tolerance);
    Node *turns = less(offset_by(limit, negligible * negligible), size);
    state[HAS_TURNED] = either(state[HAS_TURNED], build_reduce(OP_MAX, turns, 1));

    coupling = masked(turns, coupling);
    size = masked(turns, size);
    Node *gap = build_select(turns, scale(subtract(back, front), 0.5), ones_like(front));
    Node *radius = build_unary(OP_SQRT, add(square(gap), size));
    Node *inverse = divide(ones_like(gap), add(gap, build_binary(OP_COPYSIGN, radius, gap)));
    Node *gain = multiply(size, inverse);
    Node *tangent_squared = multiply(gain, inverse);
    Node *secant = build_unary(OP_SQRT, offset_by(tangent_squared, 1));
    Node *sine = by_real(OP_MUL, coupling, divide(inverse, secant));
    Node *shrink = divide(tangent_squared, multiply(secant, offset_by(secant, 1)));
    return (Rotations){joined(negate(conjugate(sine)), sine, count), joined(shrink, shrink, count),
                       joined(negate(gain), gain, count)};
}

/* As a small change to `x`, which keeps rounding from stretching it (Rutishauser, 1966). */
static Node *rotated(Node *x, int axis, const Rotations *by) {
    AxisSet others = axis == COLUMN_AXIS ? EACH_ROW : EACH_COLUMN;
    Node *sine = repeated(axis == COLUMN_AXIS ? by->sine : conjugate(by->sine), x, others);
    return add(x, subtract(multiply(sine, reverse_along(x, axis)),
                           by_real(OP_MUL, x, repeated(by->shrink, x, others))));
}

/* Of an even number, the first stays. */
static Node *moved_on(Node *x, int axis) {
    int64_t count = extent_of(x, axis);
    int64_t staying = 1 - count % 2;
    Node *pieces[] = {slice_along(x, axis, 0, staying), slice_along(x, axis, count - 1, 1),
                      slice_along(x, axis, staying, count - 1 - staying)};
    return build_concat(pieces, 3, axis);
}

static void two_sided_round(Node **state, Node *number) {
    (void)number;
    Node *a = state[MATRIX];
    Node *rows = places_of(a, ROW_AXIS);
    Node *columns = places_of(a, COLUMN_AXIS);
    Node *is_coupling = equal(rows, reverse_along(columns, COLUMN_AXIS));
    Node *coupling = back_half(build_reduce(OP_ADD, masked(is_coupling, a), EACH_ROW));
    Rotations by =
        plan_rotations(state, state[DIAGONAL], coupling, epsilon_of(state[DIAGONAL]) / 2);
    a = rotated(rotated(a, COLUMN_AXIS, &by), ROW_AXIS, &by);
    a = masked(is_not(either(is_coupling, equal(rows, columns))), a);
    state[MATRIX] = moved_on(moved_on(a, COLUMN_AXIS), ROW_AXIS);
    state[VECTORS] = moved_on(rotated(state[VECTORS], COLUMN_AXIS, &by), COLUMN_AXIS);
    state[DIAGONAL] = moved_on(add(state[DIAGONAL], by.gain), 0);
}

/* The tolerance is above the rounding error of a blocked sum, which no rotation could remove. */
static void one_sided_round(Node **state, Node *number) {
    (void)number;
    Node *a = state[MATRIX];
    Node *squares = build_reduce(OP_ADD, absolute_square(a), EACH_ROW);
    Node *coupling =
        build_reduce(OP_ADD, multiply(conjugate(front_half(a)), back_half(a)), EACH_ROW);
    double tolerance = epsilon_of(squares) * (1 + log2((double)extent_of(a, ROW_AXIS)));
    Rotations by = plan_rotations(state, squares, coupling, tolerance);
    for (int i = MATRIX; i <= VECTORS; i++)
        state[i] = moved_on(rotated(state[i], COLUMN_AXIS, &by), COLUMN_AXIS);
}

/* Leaves HAS_TURNED true for the matrices that are not done. */
static void take_sweeps(FactorStep round, Node **state) {
    int64_t count = extent_of(state[MATRIX], COLUMN_AXIS);
    state[HAS_TURNED] = zeros_like(build_cast(largest_of(state[MATRIX]), FRIT_BOOL));
    if (!state[HAS_TURNED] || count < 2)
        return;
    Graph *graph = state[MATRIX]->graph;
    Region *region =
        region_begin(build_int64(graph, MOST_SWEEPS), build_bool(graph, true), MOST_SWEEPS);
    Node *none = state[HAS_TURNED];
    int carries = state[DIAGONAL] ? DIAGONAL + 1 : DIAGONAL;
    for (int i = 0; i < carries; i++)
        state[i] = region_carry(region, state[i]);
    state[HAS_TURNED] = none;
    loop_steps(round, state, count - 1 + count % 2);
    region_set_next(region, LOOP_RUNNING, build_lane_bound(state[HAS_TURNED]));
    for (int i = 0; i < carries; i++)
        region_set_next(region, LOOP_FIRST_VALUE + i, state[i]);
    Node *loop = region_end(region);
    for (int i = 0; i < carries; i++)
        state[i] = build_result(loop, LOOP_FIRST_VALUE + i);
}

/* The power of two to divide each matrix by. Its inverse is a normal number too. */
static Node *unit_of(Node *largest) {
    frit_dtype dtype = frit_value_dtype(largest);
    frit_dtype bits = dtype_with(KIND_UNSIGNED, dtype_size(dtype));
    Node *exponent =
        both(build_bitcast(largest, bits), build_bitcast(build_like(largest, INFINITY), bits));
    return at_least(scale(build_bitcast(exponent, dtype), 1 / LARGEST_ELEMENT),
                    least_normal(dtype));
}

static Node *times(Node *x, Node *factors) {
    return by_real(OP_MUL, x, build_broadcast(factors, frit_value_shape(x)));
}

/* [place, column, batch]: whether the column has that place in a stable sort by these keys.
 * Counting costs little beside a sweep, and unlike a sort it leaves small axes free to be unrolled.
 */
static Node *sorting_matrix(Node *keys) {
    Shape pairs = shape_with_axis(frit_value_shape(keys), 0, extent_of(keys, 0));
    Node *other = spread(keys, pairs, 1U << 1);
    Node *own = spread(keys, pairs, 1U << 0);
    Node *places = places_of(own, 0);
    Node *is_before =
        build_select(less(places, places_of(own, 1)), less_equal(other, own), less(other, own));
    Node *ranks = build_reduce(OP_ADD, build_cast(is_before, FRIT_INT32), 1U << 0);
    return equal(places, spread(ranks, pairs, 1U << 0));
}

static Node *sorted_values(Node *order, Node *values) {
    return build_reduce(OP_ADD, masked(order, repeated(values, order, 1U << 0)), 1U << 1);
}

static Node *sorted_columns(Node *order, Node *x) {
    order = build_cast(move_axis(order, BATCH_AXIS, 0), frit_value_dtype(x));
    return move_axis(build_dot(order, move_axis(x, BATCH_AXIS, 0)), 0, BATCH_AXIS);
}

static Spectrum finished(Spectrum s, Node *largest, Node *has_turned) {
    Node *is_sound = both(is_finite(largest), is_not(has_turned));
    return (Spectrum){unless_spoilt(is_sound, s.left),
                      unless_spoilt(is_sound, times(s.values, unit_of(largest))),
                      unless_spoilt(is_sound, s.right)};
}

Spectrum jacobi_eigh(Node *a) {
    a = build_select(less(places_of(a, ROW_AXIS), places_of(a, COLUMN_AXIS)),
                     conjugate(build_swap(a, COLUMN_AXIS, ROW_AXIS)), a);
    Node *largest = largest_of(a);
    a = times(a, divide(ones_like(largest), unit_of(largest)));
    Node *is_diagonal = on_diagonal(a);
    Node *state[STEP_STATE] = {
        [MATRIX] = masked(is_not(is_diagonal), a),
        [VECTORS] = build_cast(is_diagonal, frit_value_dtype(a)),
        [DIAGONAL] = build_reduce(OP_ADD, masked(is_diagonal, real_part(a)), EACH_ROW),
    };
    take_sweeps(two_sided_round, state);
    Node *order = sorting_matrix(state[DIAGONAL]);
    Node *vectors = sorted_columns(order, state[VECTORS]);
    return finished((Spectrum){vectors, sorted_values(order, state[DIAGONAL]), vectors}, largest,
                    state[HAS_TURNED]);
}

/* The sweeps leave orthogonal columns. Dividing by their norms would not give unit vectors where
 * those vanish, but a QR factorisation does. */
Spectrum jacobi_svd(Node *a) {
    Node *largest = largest_of(a);
    int64_t count = extent_of(a, COLUMN_AXIS);
    Node *state[STEP_STATE] = {
        times(a, divide(ones_like(largest), unit_of(largest))),
        build_cast(on_diagonal(slice_along(a, ROW_AXIS, 0, count)), frit_value_dtype(a))};
    take_sweeps(one_sided_round, state);
    ScaledVectors columns = scaled_vectors(state[MATRIX], EACH_ROW);
    Node *values = multiply(columns.unit, columns.norm);
    Node *order = sorting_matrix(negate(values));
    QrFactors qr = householder_qr(sorted_columns(order, state[MATRIX]));
    Node *pivots = build_reduce(OP_ADD, masked(on_diagonal(qr.r), real_part(qr.r)), EACH_ROW);
    Node *left = build_select(repeated(is_negative(pivots), qr.q, EACH_ROW), negate(qr.q), qr.q);
    return finished(
        (Spectrum){left, sorted_values(order, values), sorted_columns(order, state[VECTORS])},
        largest, state[HAS_TURNED]);
}
