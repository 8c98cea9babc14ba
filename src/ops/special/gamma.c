/* The logarithm of the gamma function, its derivatives, and that of the beta function. From 1 to 3
 * each is a polynomial times its roots, which keeps the relative error small near those. Below 1
 * the recurrence leads there, above 3 Stirling's series holds, and below 0 the reflection formula.
 */
#include "ops/array/array.h"
#include "ops/composite.h"
#include "ops/special/special.h"
#include "passes/autodiff/autodiff.h"

#include <frit/special.h>

enum { HIGHEST_ORDER = 8 };

/* x less the nearest whole number, which is exact. */
static Node *off_whole(Node *x) {
    return subtract(x, build_unary(OP_ROUND, x));
}

static Node *is_whole(Node *x) {
    return equal(x, build_unary(OP_ROUND, x));
}

static Node *is_pole(Node *x) {
    return both(less_equal(x, zeros_like(x)), is_whole(x));
}

static Node *sin_pi(Node *x) {
    return build_unary(OP_SIN, scale(x, M_PI));
}

/* pi cot(pi x). The cosine is taken as a sine, so that it is precise near its root. */
static Node *pi_cot_pi(Node *x) {
    Node *rest = off_whole(x);
    return divide(scale(sin_pi(offset_by(negate(absolute(rest)), 0.5)), M_PI), sin_pi(rest));
}

/* ---- gammaln ---- */

Node *stirling_remainder(Node *x) {
    Node *inverse = one_over(x);
    return multiply(inverse, fitted(&tables_for(x)->stirling, square(inverse)));
}

Node *gammaln_of_one_plus(Node *x) {
    return multiply(multiply(x, offset_by(x, -1)),
                    fitted(&tables_for(x)->gammaln, offset_by(x, 1)));
}

/* gammaln(x) for x >= 1, and gammaln(1 + x) from 0 up to there. */
static Node *gammaln_above_one(Node *x) {
    Node *near = gammaln_of_one_plus(build_select(is_below(x, 1), x, offset_by(x, -1)));
    Node *far = add(multiply(offset_by(x, -0.5), offset_by(natural_log(x), -1)),
                    offset_by(stirling_remainder(x), LOG_ROOT_TWO_PI - 0.5));
    /* Adding 0 makes the roots +0. */
    return build_select(is_below(x, STIRLING_START), offset_by(near, 0), far);
}

Node *compose_gammaln(Node *x) {
    Node *size = absolute(x);
    Node *whole = gammaln_above_one(size);
    Node *positive = subtract(whole, masked(is_below(x, 1), natural_log(size)));
    /* Where the sine is its argument, it is not taken, as that may be subnormal. */
    Node *rest = absolute(off_whole(x));
    Node *wave = build_select(is_below(rest, epsilon_of(x)), rest, scale(sin_pi(rest), M_1_PI));
    Node *negative = negate(add(natural_log(multiply(wave, at_least(size, 1))), whole));
    Node *value =
        build_select(is_negative(x), fixed_where(is_whole(x), INFINITY, negative), positive);
    return with_rule(&gammaln_rule, build_select(is_infinite(x), x, value), &x);
}

static Node *derive_gammaln(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], compose_digamma(node->operands[1]));
}

const CompositeRule gammaln_rule = {"gammaln", 1, derive_gammaln, NULL};

/* ---- Its derivatives ---- */

/* log(x) - 1 / 2x - digamma(x), from STIRLING_START on. */
static Node *digamma_remainder(Node *x) {
    Node *inverse_square = square(one_over(x));
    return multiply(inverse_square, fitted(&tables_for(x)->digamma_tail, inverse_square));
}

Node *compose_digamma(Node *x) {
    /* The root, as a float32 and what that leaves. */
    const double root = 0x1.762d86p+0, root_rest = 0x1.ab5f1fb70d4e4p-27;
    Node *size = absolute(x);
    Node *is_raised = is_below(size, 1);
    Node *z = build_select(is_raised, offset_by(size, 1), size);
    Node *near = multiply(divide(offset_by(offset_by(z, -root), -root_rest), z),
                          fitted(&tables_for(x)->digamma, z));
    Node *far = subtract(natural_log(z), add(scale(one_over(z), 0.5), digamma_remainder(z)));
    Node *at_z = build_select(is_below(z, STIRLING_START), near, far);
    Node *positive = subtract(at_z, masked(is_raised, one_over(x)));
    Node *negative = subtract(add(at_z, masked(is_not(is_raised), one_over(z))), pi_cot_pi(x));
    Node *value = build_select(is_negative(x), fixed_where(is_whole(x), NAN, negative), positive);
    return with_rule(&digamma_rule, value, &x);
}

/* The factor comes first, so that nothing underflows before the result does. */
static Node *scaled_power(double factor, Node *x, int exponent) {
    Node *power = scale(x, factor);
    while (--exponent)
        power = multiply(power, x);
    return power;
}

/* The sum of size / (x + k)^(order + 1) over all k >= 0, by Euler and Maclaurin, for x >= 0. */
static Node *hurwitz_zeta(double size, int order, Node *x) {
    static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                       5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
    int direct = (is_narrow(x) ? 4 : 10) + order / 2;
    int count = is_narrow(x) ? 5 : COUNT_OF(bernoulli);
    double terms[COUNT_OF(bernoulli)];
    double factor = 1.0 / order;
    for (int k = 1; k <= count; k++) {
        factor *= (order + 2.0 * k - 2) * (order + 2.0 * k - 1) / ((2.0 * k - 1) * 2 * k);
        terms[count - k] = factor * bernoulli[k - 1];
    }
    Node *u = one_over(offset_by(x, direct));
    Node *rest = multiply(u, offset_by(multiply(u, horner(square(u), terms, count)), 0.5));
    Node *sum = multiply(scaled_power(size, u, order), offset_by(rest, 1.0 / order));
    for (int k = direct - 1; k >= 0; k--)
        sum = add(sum, scaled_power(size, one_over(offset_by(x, k)), order + 1));
    return sum;
}

/* The same over all whole k, for a size of 1. It is a polynomial in c = pi cot(pi x), since the
 * slope of c is -(pi^2 + c^2). Only every other power of c is in it. */
static Node *two_sided_zeta(int order, Node *x) {
    double powers[HIGHEST_ORDER + 3] = {0, 1};
    for (int n = 1; n <= order; n++)
        for (int k = (n + 1) % 2; k <= n + 1; k += 2)
            powers[k] =
                (M_PI * M_PI * (k + 1) * powers[k + 1] + (k ? (k - 1) * powers[k - 1] : 0)) / n;
    Node *c = pi_cot_pi(x);
    Node *sum = build_like(x, powers[order + 1]);
    for (int k = order - 1; k >= 0; k -= 2)
        sum = offset_by(multiply(sum, square(c)), powers[k]);
    return order % 2 ? sum : multiply(sum, c);
}

/* For an order from 1. It needs no rule, since its derivatives are sums of the same kind. */
static Node *polygamma(int order, Node *x) {
    double factorial = 1;
    for (int k = 2; k <= order; k++)
        factorial *= k;
    double size = order % 2 ? factorial : -factorial;
    Node *sum = hurwitz_zeta(size, order, build_select(is_negative(x), one_minus(x), x));
    Node *all = scale(two_sided_zeta(order, x), size);
    return build_select(is_negative(x), order % 2 ? subtract(all, sum) : add(all, sum), sum);
}

static Node *derive_digamma(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], polygamma(1, node->operands[1]));
}

const CompositeRule digamma_rule = {"digamma", 1, derive_digamma, NULL};

frit_value *frit_polygamma(int order, frit_value *x) {
    OpCall call = CALL("polygamma", x);
    if (order < 0 || order > HIGHEST_ORDER)
        return call_fail(&call, FRIT_ERROR_VALUE, "the order must be from 0 to %d, not %d",
                         HIGHEST_ORDER, order);
    x = as_float_array(x);
    return as_result(&call, order ? polygamma(order, x) : compose_digamma(x));
}

/* ---- betaln ---- */

static Node *are_both_large(Node *a, Node *b) {
    return is_not(is_below(smaller(a, b), STIRLING_START));
}

/* Three gammaln would cancel where an operand is large, so the leading terms of their Stirling
 * series are combined first. */
Node *compose_betaln(Node *a, Node *b) {
    Node *p = smaller(a, b);
    Node *q = larger(a, b);
    /* Where a pole of gamma(p + q) cancels that of gamma(p), the limit is another beta function. */
    Node *cancels = both(both(is_pole(p), is_pole(add(p, q))), both(is_positive(q), is_finite(p)));
    Node *mirrored = one_minus(add(p, q));
    p = build_select(cancels, smaller(mirrored, q), p);
    q = build_select(cancels, larger(mirrored, q), q);

    Node *sum = add(p, q);
    Node *shared = subtract(subtract(stirling_remainder(q), stirling_remainder(sum)),
                            multiply(offset_by(q, -0.5), log_one_plus(divide(p, q))));
    Node *one_large = add(compose_gammaln(p), multiply(p, one_minus(natural_log(sum))));
    Node *two_large = add(subtract(multiply(offset_by(p, -0.5), natural_log(divide(p, sum))),
                                   scale(natural_log(sum), 0.5)),
                          offset_by(stirling_remainder(p), LOG_ROOT_TWO_PI));
    Node *large = add(shared, build_select(is_below(p, STIRLING_START), one_large, two_large));
    Node *plain = add(compose_gammaln(p), subtract(compose_gammaln(q), compose_gammaln(sum)));
    Node *value = build_select(are_both_large(q, sum), large, plain);
    value = build_select(is_infinite(q), negate(multiply(p, q)), value);
    value = fixed_where(either(is_pole(p), is_pole(q)), INFINITY, value);
    return with_rule(&betaln_rule, value, (Node *[]){a, b});
}

/* digamma(a) - digamma(a + b), combined in the same way. */
static Node *betaln_slope(Node *a, Node *b) {
    Node *sum = add(a, b);
    Node *ratio = divide(b, a);
    Node *large = subtract(subtract(digamma_remainder(sum), digamma_remainder(a)),
                           add(log_one_plus(ratio), scale(divide(ratio, sum), 0.5)));
    return build_select(are_both_large(a, sum), large,
                        subtract(compose_digamma(a), compose_digamma(sum)));
}

static Node *derive_betaln(Node *node, Node *const *tangents) {
    Node *a = node->operands[1];
    Node *b = node->operands[2];
    return tangent_add(tangent_multiply(tangents[1], betaln_slope(a, b)),
                       tangent_multiply(tangents[2], betaln_slope(b, a)));
}

const CompositeRule betaln_rule = {"betaln", 2, derive_betaln, NULL};
