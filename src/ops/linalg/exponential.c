/* The matrix exponential, by scaling and squaring a Pade approximant. The degrees and their bounds
 * are from Higham, "The scaling and squaring method for the matrix exponential revisited" (2005).
 */
#include "ir/graph/region.h"
#include "ops/linalg/operands.h"

#include <frit/linalg.h>

enum {
    MOST_DEGREE = 13,
    EVEN_POWERS = 4,
    ROUNDS = 6,
    ROUND_STEPS = 7,
    MOST_SQUARINGS = ROUNDS * ROUND_STEPS
};

typedef struct Approximant {
    int degree;
    double greatest_norm; /* for which it is right to the last place */
} Approximant;

/* The sum of coefficients[2 k] A^2k for k up to `last`, given A^0 to A^6. */
static Node *even_polynomial(const double *coefficients, int last, Node *const *powers) {
    Node *sum = NULL;
    for (ptrdiff_t k = last; k >= 0; k--) {
        bool is_high = k >= EVEN_POWERS;
        Node *term = scale(powers[is_high ? k - EVEN_POWERS + 1 : k], coefficients[2 * k]);
        sum = k == last ? term : add(sum, term);
        sum = k == EVEN_POWERS ? build_dot(powers[EVEN_POWERS - 1], sum) : sum;
    }
    return sum;
}

static Node *approximate(Node *a, int degree) {
    double coefficients[MOST_DEGREE + 1] = {1};
    for (int k = 1; k <= degree; k++)
        coefficients[k] = coefficients[k - 1] * (degree - k + 1) / ((2 * degree - k + 1) * k);
    Node *powers[EVEN_POWERS] = {identity_like(a), build_dot(a, a)};
    for (int k = 2; k < EVEN_POWERS; k++)
        powers[k] = build_dot(powers[k - 1], powers[1]);
    Node *even = even_polynomial(coefficients, degree / 2, powers);
    Node *odd = build_dot(a, even_polynomial(coefficients + 1, degree / 2, powers));
    return build_solve(subtract(even, odd), add(even, odd));
}

/* Each matrix as often as its count says. A gradient keeps a matrix for each step of a loop, so two
 * short ones are nested. */
static Node *square_repeatedly(Node *x, Node *counts) {
    if (!x)
        return NULL;
    Graph *graph = x->graph;
    Node *most = reduce_all(OP_MAX, counts);
    Node *rounds = divide(offset_by(most, ROUND_STEPS - 1), build_like(most, ROUND_STEPS));
    Region *outer = region_begin(rounds, build_bool(graph, true), ROUNDS);
    Node *done = scale(region_current(outer, LOOP_COUNTER), ROUND_STEPS);
    Node *start = region_carry(outer, x);
    Region *inner = region_begin(at_most(subtract(most, done), ROUND_STEPS),
                                 build_bool(graph, true), ROUND_STEPS);
    Node *is_due =
        less(spread_like(add(done, region_current(inner, LOOP_COUNTER)), counts), counts);
    Node *power = region_carry(inner, start);
    is_due = spread(is_due, x->type.shape, 3U << (node_rank(x) - 2));
    region_set_next(inner, LOOP_FIRST_VALUE, build_select(is_due, build_dot(power, power), power));
    region_set_next(outer, LOOP_FIRST_VALUE, build_result(region_end(inner), LOOP_FIRST_VALUE));
    return build_result(region_end(outer), LOOP_FIRST_VALUE);
}

static Node *exponential(Node *a) {
    if (!a || !node_elements(a))
        return a;
    AxisSet down = 1U << (node_rank(a) - 2);
    Node *norm = build_reduce(OP_MAX, build_reduce(OP_ADD, absolute(stop_gradient(a)), down), down);
    bool is_single = frit_value_dtype(norm) == FRIT_FLOAT32;
    Approximant pade = is_single ? (Approximant){7, 3.9} : (Approximant){MOST_DEGREE, 5.37};
    Node *wanted = build_unary(OP_CEIL, build_unary(OP_LOG2, scale(norm, 1 / pade.greatest_norm)));
    Node *counts = build_cast(at_most(at_least(wanted, 0), MOST_SQUARINGS), FRIT_INT64);
    Node *divisor =
        build_cast(build_binary(OP_SHL, ones_like(counts), counts), frit_value_dtype(norm));
    Node *factor = build_select(less_equal(wanted, build_like(wanted, MOST_SQUARINGS)),
                                divide(ones_like(divisor), divisor), build_like(divisor, NAN));
    Node *root =
        approximate(multiply(a, spread(build_cast(factor, a->type.dtype), a->type.shape, 3 * down)),
                    pade.degree);
    return square_repeatedly(root, counts);
}

frit_value *frit_expm(frit_value *x) {
    OpCall call = CALL("expm", x);
    return as_computed(&call, exponential(as_square(&call, x)));
}
