/* The error function's relatives and the normal distribution. A tail is a Gaussian times Mills'
 * ratio, and an inverse is a polynomial in a logarithm, as in Giles, "Approximating the erfinv
 * function" (2011). */
#include "base/integer.h"
#include "ir/graph/stand_in.h"
#include "ops/composite.h"
#include "ops/special/special.h"
#include "passes/autodiff/autodiff.h"

/* From here on a Gaussian is 0, even in float64. */
enum { FAR_OUT = 40 };

static const double PEAK_DENSITY = M_2_SQRTPI * M_SQRT1_2 / 2;

/* Times x + 4, the ratio is smooth in t = (x - 4) / (x + 4) out to infinity. These are its
 * interpolants at Chebyshev points of t, worked out with mpmath, highest power first, and good to
 * 1e-7 and 2e-16. */
Node *mills_ratio(Node *x) {
    static const double narrow[] = {-0.000407618655, 0.00032420761, 0.00394982472, -0.00871353234,
                                    -0.0188529918,   0.1513886,     -0.467546794,  0.970409953,
                                    -1.52377079,     1.89321906};
    static const double wide[] = {
        -3.744020186309987e-10,  -4.225794749133924e-09,  -1.0471399141324068e-09,
        4.023625296905201e-08,   4.366327169416851e-08,   -1.9738931713497465e-07,
        -3.9896597010923747e-07, 6.634658051244073e-07,   2.567381170594176e-06,
        -1.5664275229520689e-06, -1.4842471487746988e-05, 1.7911870822522725e-06,
        8.809542096224811e-05,   -4.781815834111735e-06,  -0.000579269227909388,
        0.00033424436090694754,  0.004087855669592027,    -0.008722295247696894,
        -0.01890045086073445,    0.15139176231101523,     -0.46754096299837045,
        0.9704095548676185,      -1.523770910819983,      1.8932190633084853};
    Node *inverse = divide(ones_like(x), offset_by(x, 4));
    Node *t = offset_by(scale(inverse, -8), 1);
    return multiply(inverse, frit_value_dtype(x) == FRIT_FLOAT32
                                 ? horner(t, narrow, COUNT_OF(narrow))
                                 : polynomial_of(t, wide, COUNT_OF(wide)));
}

/* exp(factor x^2), for a power of two as the factor. The rounding of the square would cost x^2
 * ULP, so it is found, from a part of x that is short enough to square exactly, and made good. */
static Node *gaussian(Node *x, double factor) {
    x = at_most(at_least(x, -FAR_OUT), FAR_OUT);
    Node *head = scale(build_unary(OP_ROUND, scale(x, 64)), 1.0 / 64);
    Node *lost = add(subtract(square(head), square(x)), multiply(subtract(x, head), add(x, head)));
    return multiply(exponential(scale(square(x), factor)),
                    stop_gradient(offset_by(scale(lost, factor), 1)));
}

/* The value at 0 is given exactly, as the polynomial is a rounding off. */
static Node *exact_at_zero(Node *x, double value, Node *y) {
    return fixed_where(is_below(absolute(x), epsilon_of(x) / 4), value, y);
}

/* ---- erfc and erfcx ---- */

static Node *erfcx_of_magnitude(Node *x) {
    Node *ratio = mills_ratio(scale(absolute(x), M_SQRT2));
    return exact_at_zero(x, 1, scale(ratio, 2 * PEAK_DENSITY));
}

Node *compose_erfc(Node *x) {
    Node *tail = multiply(gaussian(x, -1), erfcx_of_magnitude(x));
    return with_rule(&erfc_rule, build_select(is_negative(x), offset_by(negate(tail), 2), tail),
                     &x);
}

static Node *derive_erfc(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], scale(gaussian(node->operands[1], -1), -M_2_SQRTPI));
}

const CompositeRule erfc_rule = {"erfc", 1, derive_erfc, NULL};

Node *compose_erfcx(Node *x) {
    Node *tail = erfcx_of_magnitude(x);
    Node *mirrored = subtract(scale(gaussian(x, 1), 2), tail);
    return with_rule(&erfcx_rule, build_select(is_negative(x), mirrored, tail), &x);
}

/* The slope is 2 x erfcx(x) - 2 / sqrt(pi), which cancels as x grows. */
static Node *derive_erfcx(Node *node, Node *const *tangents) {
    Node *x = node->operands[1];
    Node *near = offset_by(scale(multiply(x, node), 2), -M_2_SQRTPI);
    Node *inverse = one_over(offset_by(scale(x, M_SQRT2), 4));
    Node *curve = fitted(&tables_for(x)->mills_slope, offset_by(scale(inverse, -8), 1));
    Node *far = multiply(scale(curve, M_2_SQRTPI), square(inverse));
    return tangent_multiply(tangents[1], build_select(is_below(x, M_SQRT1_2), near, far));
}

const CompositeRule erfcx_rule = {"erfcx", 1, derive_erfcx, NULL};

/* ---- The normal distribution ---- */

static Node *density(Node *x) {
    return scale(gaussian(x, -0.5), PEAK_DENSITY);
}

/* The mass beyond |x|, over exp(-x^2 / 2). */
static Node *scaled_tail(Node *x) {
    return exact_at_zero(x, 0.5, scale(mills_ratio(absolute(x)), PEAK_DENSITY));
}

Node *compose_ndtr(Node *x) {
    Node *tail = multiply(gaussian(x, -0.5), scaled_tail(x));
    return with_rule(&ndtr_rule, build_select(is_negative(x), tail, one_minus(tail)), &x);
}

static Node *derive_ndtr(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], density(node->operands[1]));
}

const CompositeRule ndtr_rule = {"ndtr", 1, derive_ndtr, NULL};

/* One log1p serves both sides. What that loses of a small scaled tail is nothing beside x^2. */
Node *compose_log_ndtr(Node *x) {
    Node *tail = scaled_tail(x);
    Node *below = at_least(offset_by(tail, -1), -below_one(frit_value_dtype(x)));
    Node *above = negate(multiply(gaussian(x, -0.5), tail));
    Node *value = subtract(log_one_plus(build_select(is_negative(x), below, above)),
                           masked(is_negative(x), multiply(scale(x, 0.5), x)));
    return with_rule(&log_ndtr_rule, value, &x);
}

static Node *derive_log_ndtr(Node *node, Node *const *tangents) {
    Node *x = node->operands[1];
    Node *below = divide(build_like(x, 2 * PEAK_DENSITY), compose_erfcx(scale(x, -M_SQRT1_2)));
    Node *above = divide(density(x), compose_ndtr(x));
    return tangent_multiply(tangents[1], build_select(is_negative(x), below, above));
}

const CompositeRule log_ndtr_rule = {"log_ndtr", 1, derive_log_ndtr, NULL};

/* ---- Inverses ---- */

/* erfinv(x), given 1 - x^2 as well. If that holds digits that x lacks near 1, it `goes_far`. */
static Node *inverse_erf(Node *x, Node *rest, bool goes_far) {
    const SpecialTables *tables = tables_for(x);
    Node *w = negate(natural_log(rest));
    Node *root = build_unary(OP_SQRT, w);
    Node *tail =
        goes_far ? multiply(root, fitted(&tables->ndtri_tail, one_over(build_unary(OP_SQRT, root))))
                 : fitted(&tables->erfinv_tail, root);
    Node *ratio = build_select(is_below(w, 6.25), fitted(&tables->erfinv, w), tail);
    return multiply(x, fixed_where(is_zero(rest), INFINITY, ratio));
}

/* 1 over the density at the quantile z, beyond which lies `tail`. The density itself would magnify
 * the rounding of z by z^2. */
static Node *quantile_slope(Node *z, Node *tail) {
    return differentiated_as(divide(mills_ratio(at_most(absolute(z), FAR_OUT)), tail),
                             one_over(density(z)));
}

Node *compose_erfinv(Node *x) {
    return with_rule(&erfinv_rule, inverse_erf(x, multiply(one_minus(x), offset_by(x, 1)), false),
                     &x);
}

static Node *derive_erfinv(Node *node, Node *const *tangents) {
    Node *tail = scale(one_minus(absolute(node->operands[1])), 0.5);
    return tangent_multiply(tangents[1],
                            scale(quantile_slope(scale(node, M_SQRT2), tail), M_SQRT1_2 / 2));
}

const CompositeRule erfinv_rule = {"erfinv", 1, derive_erfinv, NULL};

Node *compose_ndtri(Node *p) {
    Node *y = inverse_erf(offset_by(scale(p, 2), -1), multiply(scale(p, 4), one_minus(p)), true);
    return with_rule(&ndtri_rule, scale(y, M_SQRT2), &p);
}

static Node *derive_ndtri(Node *node, Node *const *tangents) {
    Node *p = node->operands[1];
    return tangent_multiply(tangents[1], quantile_slope(node, smaller(p, one_minus(p))));
}

const CompositeRule ndtri_rule = {"ndtri", 1, derive_ndtri, NULL};
