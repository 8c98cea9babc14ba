/* The regularised incomplete gamma and beta functions. The lesser tail is a weight times a series
 * or a continued fraction (DLMF 8.7.1, 8.9.2, 8.17.22), and the other is what that leaves. A
 * fraction is summed as the series of the differences of its convergents, by Steed's algorithm. The
 * weights are in the saddle-point form of Loader, "Fast and accurate computation of binomial
 * probabilities" (2000). All of it is in float64, as a weight is the exponential of a long sum. */
#include "base/integer.h"
#include "ir/graph/stand_in.h"
#include "ops/composite.h"
#include "ops/special/iteration.h"
#include "ops/special/special.h"
#include "passes/autodiff/autodiff.h"

/* Near the mean, a series takes about 8 sqrt(a) steps. One that needs more than this gives NaN. */
enum { MOST_STEPS = 1 << 20 };

static Node *widened(Node *x) {
    return build_cast(flattened(x), FRIT_FLOAT64);
}

/* The share of a sum below which a term ends it, for a result of the type of the parameter `a`. The
 * terms that are left out add up to as much as sqrt(a) times that one. */
static Node *tolerance_for(Node *a) {
    Node *share = one_over(build_unary(OP_SQRT, offset_by(widened(a), 1)));
    return is_narrow(a) ? scale(share, 0x1p-30) : build_like(share, 0x1p-54);
}

static Node *matters(Node *term, Node *sum, Node *tolerance) {
    return less(multiply(absolute(sum), tolerance), absolute(term));
}

/* The number of this step, from 1. */
static Node *step_number(const Region *region, Node *like) {
    return offset_by(spread_like(region_current(region, LOOP_COUNTER), like), 1);
}

static Node *is_ordinary(Node *x) {
    return both(is_positive(x), is_finite(x));
}

static Node *refuse(Node *node, const char *message) {
    return graph_fail(node->graph, FRIT_ERROR_UNSUPPORTED, "%s", message);
}

/* With s = (x - a) / (x + a), log(x / a) is 2 atanh(s), whose first term is taken out. */
Node *deviance(Node *a, Node *x, Node *excess) {
    enum { TERMS = 12 };
    double terms[TERMS];
    for (int k = 0; k < TERMS; k++)
        terms[k] = 2.0 / (2 * (TERMS - k) + 1);
    Node *s = divide(excess, add(a, x));
    Node *rest = multiply(multiply(a, square(s)), horner(square(s), terms, TERMS));
    return build_select(is_below(absolute(s), 0.25), multiply(s, subtract(excess, rest)),
                        subtract(excess, multiply(a, natural_log(divide(x, a)))));
}

/* log(a^a exp(-a) / gamma(a)), from STIRLING_START on. */
static Node *log_peak_weight(Node *a) {
    return subtract(scale(natural_log(a), 0.5), offset_by(stirling_remainder(a), LOG_ROOT_TWO_PI));
}

/* ---- Gamma ---- */

/* gammaln(1 + a), for a from 0 to STIRLING_START, with no rounding of 1 + a below 1. */
static Node *log_factorial(Node *a) {
    Node *is_small = is_below(a, 1);
    return add(gammaln_of_one_plus(build_select(is_small, a, offset_by(a, -1))),
               masked(is_not(is_small), natural_log(a)));
}

Node *log_gamma_weight(Node *a, Node *x, Node *log_x) {
    Node *plain = add(subtract(multiply(a, log_x), x), subtract(natural_log(a), log_factorial(a)));
    return build_select(is_below(a, STIRLING_START), plain,
                        subtract(log_peak_weight(a), deviance(a, x, subtract(x, a))));
}

typedef struct GammaTail {
    Node *is_lower;
    Node *log_mass;
    Node *log_slope; /* that of `log_mass` by a, if it was asked for */
} GammaTail;

/* Below a + 1, the lower tail is x^a exp(-x) / a! times the sum of x^n / ((a + 1) ... (a + n)). For
 * a < 1 that is near 1, so there it is x^a / a! times the sum of a (-x)^n / (n! (a + n)), in which
 * what it lacks of 1 is precise. Above, the upper tail is the weight times Legendre's fraction,
 * 1 / (x + 1 - a + 1 (a - 1) / (x + 3 - a + 2 (a - 2) / ...)).
 *
 * In all three, a term is the last one times a quotient. `sum` leaves out the first term, which is
 * 1. The slopes by a go along, since their series does not end where that of a whole a does. */
static GammaTail gamma_tail(Node *a, Node *x, Node *log_x, Node *tolerance, bool has_slope) {
    Node *gap = offset_by(subtract(x, a), 1);
    Node *is_lower = is_below(gap, 2);
    Node *alternates = both(is_lower, is_below(a, 1));
    Node *goes_on = both(is_ordinary(a), is_ordinary(x));
    Node *term = ones_like(a), *sum = zeros_like(a), *inverse = one_over(gap);
    Node *term_slope = sum, *sum_slope = sum, *inverse_slope = square(inverse);
    Node **state[] = {&goes_on, &term, &sum, &inverse, &term_slope, &sum_slope, &inverse_slope};
    int count = has_slope ? COUNT_OF(state) : 4;

    Region *region = iteration_begin(state, count, MOST_STEPS);
    Node *n = step_number(region, a);
    Node *link = multiply(n, subtract(n, a));
    Node *factor = build_select(alternates, n, ones_like(n));
    Node *lower_top = build_select(alternates, negate(multiply(x, add(a, offset_by(n, -1)))), x);
    Node *top = build_select(is_lower, lower_top, multiply(link, inverse));
    Node *next = one_over(
        build_select(is_lower, multiply(factor, add(a, n)), subtract(add(gap, scale(n, 2)), top)));
    Node *quotient = multiply(top, next);
    Node *was_going = goes_on;
    if (has_slope) {
        Node *top_slope =
            build_select(is_lower, masked(alternates, negate(x)),
                         subtract(multiply(link, inverse_slope), multiply(n, inverse)));
        Node *shrinking = build_select(is_lower, negate(factor), offset_by(top_slope, 1));
        inverse_slope = multiply(square(next), shrinking);
        Node *quotient_slope = add(multiply(top_slope, next), multiply(top, inverse_slope));
        term_slope =
            masked(was_going, add(multiply(term_slope, quotient), multiply(term, quotient_slope)));
        sum_slope = add(sum_slope, term_slope);
    }
    inverse = next;
    term = masked(was_going, multiply(term, quotient));
    sum = add(sum, term);
    goes_on = matters(term, sum, tolerance);
    if (has_slope)
        goes_on = either(goes_on, matters(term_slope, sum_slope, tolerance));
    iteration_end(region, state, count);

    sum = fixed_where(goes_on, NAN, sum);
    Node *lead = build_select(
        alternates, subtract(multiply(a, log_x), log_factorial(a)),
        subtract(log_gamma_weight(a, x, log_x), natural_log(build_select(is_lower, a, gap))));
    GammaTail tail = {is_lower, add(lead, log_one_plus(sum)), NULL};
    if (has_slope) {
        Node *digamma = compose_digamma(build_select(is_lower, offset_by(a, 1), a));
        tail.log_slope = add(add(subtract(log_x, digamma), masked(is_not(is_lower), one_over(gap))),
                             divide(sum_slope, offset_by(sum, 1)));
    }
    return tail;
}

/* The slope of the lower tail by a, over exp(log_unit). */
static Node *lower_slope(GammaTail tail, Node *log_unit) {
    Node *slope = multiply(exponential(subtract(tail.log_mass, log_unit)), tail.log_slope);
    return build_select(tail.is_lower, slope, negate(slope));
}

Node *log_gamma_quantile_slope(Node *a, Node *log_x) {
    Node *wide_a = widened(a);
    log_x = widened(log_x);
    Node *x = exponential(log_x);
    GammaTail tail = gamma_tail(wide_a, x, log_x, tolerance_for(a), true);
    return unflattened(negate(lower_slope(tail, log_gamma_weight(wide_a, x, log_x))), a);
}

/* Whether all the mass is below x, or all above. Where both hold, the function has no limit. */
static Node *is_all_below(Node *a, Node *x) {
    return either(is_zero(a), is_infinite(x));
}

static Node *is_all_above(Node *a, Node *x) {
    return either(is_zero(x), is_infinite(a));
}

/* `y`, but with these values at the edges of the domain, and NaN outside it. */
static Node *with_gamma_edges(Node *a, Node *x, double all_below, double all_above, Node *y) {
    Node *is_defined = both(less_equal(zeros_like(a), smaller(a, x)),
                            is_not(both(equal(a, x), is_all_below(a, x))));
    y = fixed_where(is_all_below(a, x), all_below, fixed_where(is_all_above(a, x), all_above, y));
    return fixed_where(is_not(is_defined), NAN, y);
}

static Node *incomplete_gamma(const CompositeRule *rule, Node *a, Node *x) {
    bool wants_lower = rule == &gammainc_rule;
    GammaTail tail =
        gamma_tail(widened(a), widened(x), natural_log(widened(x)), tolerance_for(a), false);
    Node *log_mass = at_most(tail.log_mass, 0);
    Node *y = build_select(wants_lower ? tail.is_lower : is_not(tail.is_lower),
                           exponential(log_mass), absolute(build_unary(OP_EXPM1, log_mass)));
    y = with_gamma_edges(a, x, wants_lower, !wants_lower, unflattened(y, a));
    return with_rule(rule, y, (Node *[]){a, x});
}

Node *compose_gammainc(Node *a, Node *x) {
    return incomplete_gamma(&gammainc_rule, a, x);
}

Node *compose_gammaincc(Node *a, Node *x) {
    return incomplete_gamma(&gammaincc_rule, a, x);
}

/* The plain formula gives the value at 0, and the derivatives. */
static Node *gamma_density(Node *narrow_a, Node *narrow_x) {
    Node *a = widened(narrow_a), *x = widened(narrow_x);
    Node *plain = subtract(subtract(compose_xlogy(offset_by(a, -1), x), x), compose_gammaln(a));
    Node *precise = subtract(log_gamma_weight(a, x, natural_log(x)), natural_log(x));
    Node *log_density = differentiated_as(build_select(is_zero(x), plain, precise), plain);
    Node *is_flat = either(is_all_below(a, x), is_infinite(a));
    return unflattened(fixed_where(is_flat, 0, exponential(log_density)), narrow_a);
}

/* At a = 0 it is the slope just above, which is not 0. */
static Node *gammainc_by_a(Node *a, Node *x) {
    Node *wide_a = widened(a);
    GammaTail tail = gamma_tail(fixed_where(is_zero(wide_a), 0x1p-200, wide_a), widened(x),
                                natural_log(widened(x)), tolerance_for(a), true);
    Node *slope = unflattened(lower_slope(tail, zeros_like(wide_a)), a);
    slope = with_gamma_edges(fixed_where(is_zero(a), 1, a), x, 0, 0, slope);
    return with_rule(&gammainc_by_a_rule, slope, (Node *[]){a, x});
}

static Node *derive_gammainc(Node *node, Node *const *tangents) {
    Node *a = node->operands[1];
    Node *x = node->operands[2];
    return tangent_add(tangents[1] ? multiply(tangents[1], gammainc_by_a(a, x)) : NULL,
                       tangents[2] ? multiply(tangents[2], gamma_density(a, x)) : NULL);
}

static Node *derive_gammaincc(Node *node, Node *const *tangents) {
    return negate(derive_gammainc(node, tangents));
}

static Node *derive_gammainc_by_a(Node *node, Node *const *tangents) {
    if (tangents[1])
        return refuse(node, "gammainc and gammaincc have no second derivative by a");
    Node *a = node->operands[1];
    Node *x = node->operands[2];
    Node *density = gamma_density(a, x);
    return tangent_multiply(
        tangents[2], subtract(compose_xlogy(density, x), multiply(density, compose_digamma(a))));
}

const CompositeRule gammainc_rule = {"gammainc", 2, derive_gammainc, NULL};
const CompositeRule gammaincc_rule = {"gammaincc", 2, derive_gammaincc, NULL};
const CompositeRule gammainc_by_a_rule = {"gammainc_by_a", 2, derive_gammainc_by_a, NULL};

/* ---- Beta ---- */

/* a - (a + b) x: how far x is below the mean, times a + b. */
static Node *beta_shortfall(Node *a, Node *b, Node *x) {
    return subtract(multiply(a, one_minus(x)), multiply(b, x));
}

/* log(x^a (1 - x)^b / beta(a, b)) */
static Node *log_beta_weight(Node *a, Node *b, Node *x) {
    Node *sum = add(a, b);
    Node *shortfall = beta_shortfall(a, b, x);
    Node *peak = subtract(add(log_peak_weight(a), log_peak_weight(b)), log_peak_weight(sum));
    Node *fall = add(deviance(a, multiply(sum, x), negate(shortfall)),
                     deviance(b, multiply(sum, one_minus(x)), shortfall));
    Node *powers = add(multiply(a, natural_log(x)), multiply(b, log_one_plus(negate(x))));
    return build_select(is_below(smaller(a, b), STIRLING_START),
                        subtract(powers, compose_betaln(a, b)), subtract(peak, fall));
}

/* The lower tail over its weight, for x up to about the mean, where y is 1 - x. This is the even
 * part of the usual fraction, as DiDonato and Morris (1992) write it, in which nothing cancels. */
static Node *beta_fraction(Node *a, Node *b, Node *x, Node *y, Node *shortfall, Node *tolerance) {
    Node *goes_on = both(both(is_ordinary(a), is_ordinary(b)), is_positive(smaller(x, y)));
    Node *lead = offset_by(shortfall, 1);
    Node *inverse = divide(offset_by(a, 1), multiply(a, lead));
    Node *term = inverse, *sum = inverse;
    Node **state[] = {&goes_on, &term, &sum, &inverse};

    Region *region = iteration_begin(state, COUNT_OF(state), MOST_STEPS);
    Node *n = step_number(region, a);
    Node *before = add(a, offset_by(n, -1));
    Node *share = divide(x, add(before, n));
    Node *link = multiply(multiply(n, subtract(b, n)), share);
    Node *top =
        multiply(multiply(multiply(before, inverse), multiply(add(before, b), share)), link);
    Node *growth = divide(add(a, n), add(a, offset_by(scale(n, 2), 1)));
    Node *base = add(add(n, link), multiply(growth, add(lead, multiply(n, offset_by(y, 1)))));
    inverse = one_over(add(base, top));
    term = masked(goes_on, multiply(term, negate(multiply(top, inverse))));
    sum = add(sum, term);
    goes_on = matters(term, sum, tolerance);
    iteration_end(region, state, COUNT_OF(state));
    return fixed_where(goes_on, NAN, sum);
}

/* Whether the parameters put all the mass at 0. With the two swapped, it is at 1. */
static Node *is_all_at_zero(Node *a, Node *b) {
    return either(is_zero(a), is_infinite(b));
}

/* `y`, or NaN outside the domain. */
static Node *within_beta_domain(Node *a, Node *b, Node *x, Node *y) {
    Node *least = smaller(smaller(a, b), smaller(x, one_minus(x)));
    Node *is_defined =
        both(less_equal(zeros_like(a), least), is_not(both(equal(a, b), is_all_at_zero(a, b))));
    return fixed_where(is_not(is_defined), NAN, y);
}

Node *compose_betainc(Node *a, Node *b, Node *x) {
    Node *p = widened(a), *q = widened(b), *at = widened(x), *rest = one_minus(at);
    Node *shortfall = beta_shortfall(p, q, at);
    Node *swaps = less(shortfall, subtract(at, rest));
    Node *fraction = beta_fraction(build_select(swaps, q, p), build_select(swaps, p, q),
                                   build_select(swaps, rest, at), build_select(swaps, at, rest),
                                   build_select(swaps, negate(shortfall), shortfall),
                                   tolerance_for(larger(a, b)));
    Node *tail = at_most(multiply(exponential(log_beta_weight(p, q, at)), fraction), 1);
    Node *y = unflattened(build_select(swaps, one_minus(tail), tail), a);
    y = fixed_where(is_all_at_zero(a, b), 1, fixed_where(is_all_at_zero(b, a), 0, y));
    y = fixed_where(is_zero(x), 0, fixed_where(is_exactly(x, 1), 1, y));
    return with_rule(&betainc_rule, within_beta_domain(a, b, x, y), (Node *[]){a, b, x});
}

/* The plain formula gives the density at the ends, and its derivatives. */
static Node *derive_betainc(Node *node, Node *const *tangents) {
    if (tangents[1] || tangents[2])
        return refuse(node, "betainc has a derivative by x, but none by a or b");
    Node *a = widened(node->operands[1]), *b = widened(node->operands[2]);
    Node *x = widened(node->operands[3]);
    Node *plain = subtract(
        add(compose_xlogy(offset_by(a, -1), x), compose_xlog1py(offset_by(b, -1), negate(x))),
        compose_betaln(a, b));
    Node *width = multiply(x, one_minus(x));
    Node *precise = subtract(log_beta_weight(a, b, x), natural_log(width));
    Node *log_density = differentiated_as(build_select(is_zero(width), plain, precise), plain);
    Node *is_flat = either(is_all_at_zero(a, b), is_all_at_zero(b, a));
    Node *density = within_beta_domain(a, b, x, fixed_where(is_flat, 0, exponential(log_density)));
    return tangent_multiply(tangents[3], unflattened(density, node));
}

const CompositeRule betainc_rule = {"betainc", 3, derive_betainc, NULL};
