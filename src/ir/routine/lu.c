/* The LU factorisation with partial pivoting, whose three results are packed. The routine takes and
 * gives transposes, as LAPACK does. So the first fuses with what makes the matrix, and a
 * substitution sees through the second. */
#include "ir/graph/region.h"
#include "ir/routine/matrix.h"

/* L^-1 P dA U^-1 is the sum of L^-1 dL and dU U^-1, which do not overlap. */
static Node *derive_factors(Node *composite, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    LuFactors lu = build_lu(composite->operands[1]);
    Node *half = build_substitute(lu.factors, take_rows(tangents[1], lu.sources), TRIANGLE_UNIT);
    Node *sum = transposed(
        build_substitute(lu.factors, transposed(half), TRIANGLE_UPPER | TRIANGLE_TRANSPOSED));
    Node *l = add(triangle_of(lu.factors, TRIANGLE_UNIT), identity_like(lu.factors));
    Node *dl = build_dot(l, triangle_of(sum, TRIANGLE_UNIT));
    Node *du = build_dot(triangle_of(sum, TRIANGLE_UPPER), triangle_of(lu.factors, TRIANGLE_UPPER));
    return transposed(add(dl, du));
}

const CompositeRule lu_factors_rule = {"lu_factors", 1, derive_factors, takes_matrices};

static Node *as_positions(Node *held) {
    return build_cast(real_part(held), FRIT_INT64);
}

LuFactors build_lu(Node *a) {
    if (!a)
        return (LuFactors){0};
    int64_t side = rows_of(a);
    int64_t at = 0;
    Node *packed =
        build_packed(OP_LU, 0, transposed(a), node_rank(a) - 2, a->type.dtype, side * (side + 2));
    Node *factors = unpack(packed, &at, FRIT_SHAPE(side, side));
    Node *pivots = unpack(packed, &at, FRIT_SHAPE(side, 1));
    Node *sources = unpack(packed, &at, FRIT_SHAPE(side, 1));
    return (LuFactors){transposed(build_composite(&lu_factors_rule, factors, &a, 1)),
                       as_positions(pivots), as_positions(sources)};
}

static const char *check(const Node *lu) {
    const Node *a = lu->operands[0];
    const char *broken = check_matrices(lu);
    if (broken || rows_of(a) != columns_of(a))
        return broken ? broken : "the matrices must be square";
    Type type = {a->type.dtype, with_sides(a, rows_of(a) * (rows_of(a) + 2), 1)};
    type.shape.rank--;
    return type_equal(&type, &lu->type) ? NULL : "the result has the wrong type";
}

static NativeCall call(const Node *lu) {
    int64_t side = rows_of(lu->operands[0]);
    NativeCall made = blocked_call(lu, (NativeCall){NATIVE(lu)}, 2 * pow((double)side, 3) / 3);
    made.scratch_bytes += made.calls_lapack ? side * (int64_t)sizeof(int64_t) : 0;
    return made;
}

/* ---- Lowering ---- */

static Node *pivot_size(Node *x) {
    Node *size = absolute(real_part(x));
    return x && node_is_complex(x) ? add(size, absolute(imag_part(x))) : size;
}

/* All below a pivot of 0 is 0 already. */
static Node *as_divisor(Node *pivot) {
    return build_select(is_zero(pivot), ones_like(pivot), pivot);
}

static void swap_where(Node *swaps, Node **a, Node **b) {
    Node *first = build_select(swaps, *b, *a);
    *b = build_select(swaps, *a, *b);
    *a = first;
}

/* Positions are floats here, so that a vector holds as many of them as of the entries. */
static Node *find_pivot(const Entries *a, int64_t side, int k) {
    Node *greatest = pivot_size(a->at[k][k]);
    Node *row = build_like(greatest, k);
    for (int i = k + 1; i < side; i++) {
        Node *size = pivot_size(a->at[i][k]);
        Node *is_greater = less(greatest, size);
        row = build_select(is_greater, build_like(row, i), row);
        greatest = build_select(is_greater, size, greatest);
    }
    return row;
}

static LuFactors expand(Node *matrix) {
    int64_t side = rows_of(matrix);
    Entries a = entries_of(matrix);
    Entries pivots = {0};
    Entries sources = {0};
    for (int i = 0; i < side; i++)
        sources.at[i][0] = build_like(pivot_size(a.at[0][0]), i);
    for (int k = 0; k < side; k++) {
        Node *row = pivots.at[k][0] = find_pivot(&a, side, k);
        for (int i = k + 1; i < side; i++) {
            Node *swaps = equal(row, build_like(row, i));
            swap_where(swaps, &sources.at[k][0], &sources.at[i][0]);
            for (int j = 0; j < side; j++)
                swap_where(swaps, &a.at[k][j], &a.at[i][j]);
        }
        for (int i = k + 1; i < side; i++) {
            a.at[i][k] = divide(a.at[i][k], as_divisor(a.at[k][k]));
            for (int j = k + 1; j < side; j++)
                a.at[i][j] = subtract(a.at[i][j], multiply(a.at[i][k], a.at[k][j]));
        }
    }
    return (LuFactors){join_entries(&a, side, side), join_entries(&pivots, side, 1),
                       join_entries(&sources, side, 1)};
}

/* The first row from `k` on that has the greatest entry of the column, or a NaN. */
static Node *find_pivot_from(Node *column, Node *k) {
    Node *rows = row_numbers(column);
    if (!rows)
        return NULL;
    AxisSet down = 1U << (node_rank(rows) - 2);
    Node *size = pivot_size(column);
    size = build_select(less(rows, spread_like(k, rows)), build_like(size, -1), size);
    Node *greatest = spread(build_reduce(OP_MAX, size, down), rows->type.shape, down);
    Node *candidates = build_select(either(equal(size, greatest), is_nan(size)), rows,
                                    build_like(rows, INT32_MAX));
    return keep_axes(build_reduce(OP_MIN, candidates, down), rows->type.shape, down);
}

/* Of a tall matrix. Each step swaps two rows and eliminates below a pivot. */
static LuFactors factor_in_loop(Node *a) {
    enum { FACTORS = LOOP_FIRST_VALUE, PIVOTS, SOURCES };
    int64_t steps = columns_of(a);
    Node *rows = row_numbers(block_of(a, 0, rows_of(a), 0, 1));
    Node *places = row_numbers(block_of(a, 0, steps, 0, 1));
    Region *region = region_begin(build_int64(a->graph, steps), build_bool(a->graph, true), steps);
    Node *k = region_current(region, LOOP_COUNTER);
    Node *rest = region_carry(region, a);
    Node *pivots = region_carry(region, places);
    Node *sources = region_carry(region, rows);

    Node *found = find_pivot_from(column_at(rest, k), k);
    Node *here = spread_like(k, rows);
    Node *there = stretched(found, rows);
    Node *order =
        build_select(equal(rows, here), there, build_select(equal(rows, there), here, rows));
    rest = take_rows(rest, order);
    Node *column = column_at(rest, k);
    column = stretched(divide(column, stretched(as_divisor(row_at(column, k)), column)), a);
    Node *columns = column_numbers(a);
    Node *step = spread_like(k, columns);
    Node *reduced = subtract(rest, multiply(column, stretched(row_at(rest, k), a)));
    reduced = build_select(equal(step, columns), column, reduced);
    Node *changes = both(less(step, row_numbers(a)), less_equal(step, columns));

    region_set_next(region, FACTORS, build_select(changes, reduced, rest));
    region_set_next(
        region, PIVOTS,
        build_select(equal(places, spread_like(k, places)), stretched(found, places), pivots));
    region_set_next(region, SOURCES, take_rows(sources, order));
    Node *loop = region_end(region);
    return (LuFactors){build_result(loop, FACTORS), build_result(loop, PIVOTS),
                       build_result(loop, SOURCES)};
}

/* The recursive algorithm of Toledo, "Locality of reference in LU decomposition with partial
 * pivoting" (1997), on a tall matrix. */
static LuFactors factor_in_halves(Node *a, int64_t longest_looped) {
    if (columns_of(a) <= longest_looped)
        return a ? factor_in_loop(a) : (LuFactors){0};
    int64_t half = columns_of(a) / 2;
    int64_t rest = columns_of(a) - half;
    int64_t below = rows_of(a) - half;
    LuFactors left = factor_in_halves(block_of(a, 0, rows_of(a), 0, half), longest_looped);
    Node *right = take_rows(block_of(a, 0, rows_of(a), half, rest), left.sources);
    Node *corner = block_of(left.factors, 0, half, 0, half);
    Node *l = block_of(left.factors, half, below, 0, half);
    Node *u = substitute_in_halves(corner, block_of(right, 0, half, 0, rest), TRIANGLE_UNIT,
                                   longest_looped);
    LuFactors last = factor_in_halves(
        subtract(block_of(right, half, below, 0, rest), build_dot(l, u)), longest_looped);
    return (LuFactors){
        one_above_other(side_by_side(corner, u),
                        side_by_side(take_rows(l, last.sources), last.factors)),
        one_above_other(left.pivots, offset_by(last.pivots, (double)half)),
        one_above_other(block_of(left.sources, 0, half, 0, 1),
                        take_rows(block_of(left.sources, half, below, 0, 1), last.sources))};
}

/* Its swaps make the code of one matrix of side 8 take 200 ms to compile, which would save a
 * microsecond a call. A loop or a batch saves that many times over. */
static bool repays_expanding(const Node *lu) {
    enum { LONGEST_CHEAP_SIDE = 4, LEAST_BATCH = 4 };
    return rows_of(lu->operands[0]) <= LONGEST_CHEAP_SIDE || lu->scope ||
           routine_rows(lu) >= LEAST_BATCH;
}

static Node *lower(Node *lu, int threads) {
    Node *a = transposed(lu->operands[0]);
    if (threads && (rows_of(a) > SMALL_SIDE || !repays_expanding(lu)))
        return lu;
    LuFactors made =
        rows_of(a) <= SMALL_SIDE ? expand(a) : factor_in_halves(a, longest_looped_side(rows_of(a)));
    Node *results[] = {transposed(made.factors), build_cast(made.pivots, lu->type.dtype),
                       build_cast(made.sources, lu->type.dtype)};
    return pack(lu, results, 3);
}

const RoutineRules lu_rules = {.check = check,
                               .call = call,
                               .derive = derive_packed,
                               .lower = lower,
                               .is_faster_compiled = true};
