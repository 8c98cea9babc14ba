#include "ops/random/gaussian.h"

#include "base/integer.h"
#include "ir/graph/stand_in.h"
#include "ops/promote.h"
#include "ops/special/special.h"

/* ---- The distribution ---- */

Node *normal_density(Node *x) {
    return scale(build_unary(OP_EXP, scale(square(x), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
}

/* (1 + erf(x / sqrt(2))) / 2 cancels below 0, but its derivatives do not. */
Node *normal_cdf(Node *x) {
    Node *tail = at_most(multiply(normal_density(x), mills_ratio(absolute(x))), 0.5);
    return differentiated_as(build_select(is_negative(x), tail, subtract(ones_like(x), tail)),
                             scale(build_unary(OP_ERF, scale(x, M_SQRT1_2)), 0.5));
}

/* ---- Its quantiles ---- */

/* erfinv(x) / x is smooth in w = -log(1 - x^2), and in the tails nearly linear in sqrt(w), as Giles
 * observed. These are least-squares fits to SciPy's erfinv at Chebyshev points, highest power
 * first, good to 1e-8: in w - 2 for w up to 4, and in sqrt(w) - 4 for w from 4 to 37. A draw needs
 * no more, and compose_erfinv would take longer. */
static Node *inverse_erf(Node *x) {
    static const double centre[] = {
        -9.801555847e-09, 6.538983127e-08, 3.040482824e-07, -4.860533112e-06, 7.60587653e-06,
        0.000215917262,   -0.001692167624, -0.001968133168, 0.2497680733,     1.377215211};
    static const double tail[] = {
        -2.684265509e-08, 6.730641659e-08, 3.84317915e-07,   -1.312840406e-06,
        -6.358156054e-07, 6.393350791e-06, -8.81916121e-06,  1.251208089e-05,
        -3.235942948e-05, 6.186992223e-05, -0.0001180286763, 0.0003178532461,
        -0.0008689708047, 0.001260445304,  1.009493258,      3.839783778};
    Node *w = absolute(build_unary(OP_LOG, multiply(subtract(ones_like(x), x), offset_by(x, 1))));
    Node *ratio =
        build_select(less(w, build_like(w, 4)), horner(offset_by(w, -2), centre, COUNT_OF(centre)),
                     horner(offset_by(build_unary(OP_SQRT, w), -4), tail, COUNT_OF(tail)));
    return multiply(ratio, x);
}

/* The x at which 2 normal_cdf(x) - 1 is `level`, which is inside (-1, 1). */
static Node *normal_quantile(Node *level) {
    return scale(inverse_erf(level), M_SQRT2);
}

Node *normal_of_unit(Node *unit) {
    return normal_quantile(offset_by(scale(unit, 2), -below_one(frit_value_dtype(unit))));
}

/* In float32, 1 - erf has fewer than 20 bits left from here on, and none from 5.5. */
enum { TAIL_START = 2 };

static Node *central_quantile(Node *share, Node *low, Node *high) {
    Node *start = spread_like(build_unary(OP_ERF, scale(low, M_SQRT1_2)), share);
    Node *end = spread_like(build_unary(OP_ERF, scale(high, M_SQRT1_2)), share);
    Node *level = add(multiply(share, subtract(end, start)), start);
    double limit = below_one(frit_value_dtype(share));
    return normal_quantile(at_most(at_least(level, -limit), limit));
}

/* The logarithm of the mass above `start`, less that of the mass above `start + distance`. Its
 * slope is 1 over Mills' ratio. */
static Node *cumulative_hazard(Node *start, Node *distance) {
    Node *ratio = divide(mills_ratio(start), mills_ratio(add(start, distance)));
    return add(multiply(distance, add(start, scale(distance, 0.5))), build_unary(OP_LOG, ratio));
}

/* Newton's method on the cumulative hazard, from the root of its quadratic term. That is within 0.3
 * for any `low` in the tail, and the hazard is nearly linear. */
static Node *upper_tail_quantile(Node *share, Node *low, Node *high) {
    enum { WIDEST = 40 }; /* beyond this there is no mass that a float64 can hold */
    Node *whole = cumulative_hazard(low, at_most(subtract(high, low), WIDEST));
    Node *lost = multiply(share, build_unary(OP_EXPM1, negate(whole)));
    Node *hazard = negate(build_unary(OP_LOG1P, lost));
    Node *root = build_unary(OP_SQRT, add(square(low), scale(hazard, 2)));
    Node *distance = divide(scale(hazard, 2), add(low, root));
    for (int steps = frit_value_dtype(share) == FRIT_FLOAT32 ? 2 : 3; steps; steps--)
        distance = add(distance, multiply(subtract(hazard, cumulative_hazard(low, distance)),
                                          mills_ratio(add(low, distance))));
    return add(low, distance);
}

static bool is_known_below(const Node *x, double sign, double limit) {
    Scalar value = 0;
    return known_scalar(x, &value) && sign * scalar_to_double(x->type.dtype, value) < limit;
}

Node *truncated_normal_quantile(Node *share, Node *low, Node *high) {
    if (!share || !low || !high)
        return NULL;
    Node *central = central_quantile(share, low, high);
    /* An initialiser's bounds are constants, and an op that runs at once is not simplified. */
    if (is_known_below(low, 1, TAIL_START) && is_known_below(high, -1, TAIL_START))
        return central;

    /* A lower tail is the mirror image of an upper one. Bounds in neither are moved into one, or
     * their NaNs would reach the gradient. */
    low = spread_like(low, share);
    high = spread_like(high, share);
    Node *is_mirrored = is_negative(high);
    Node *near = build_select(is_mirrored, negate(high), low);
    Node *far = build_select(is_mirrored, negate(low), high);
    Node *is_central = less(near, build_like(near, TAIL_START));
    Node *rest = offset_by(negate(share), below_one(share->type.dtype));
    Node *tail = upper_tail_quantile(build_select(is_mirrored, rest, share),
                                     build_select(is_central, build_like(near, TAIL_START), near),
                                     build_select(is_central, build_like(far, INFINITY), far));
    return build_select(is_central, central, build_select(is_mirrored, negate(tail), tail));
}
