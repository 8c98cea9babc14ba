/* The special functions, as compositions that fuse and serve every back end. Operands are floats of
 * one type and shape. A function with several ranges works out each, and selects. */
#ifndef FRIT_OPS_SPECIAL_SPECIAL_H
#define FRIT_OPS_SPECIAL_SPECIAL_H

#include "ir/graph/formula.h"
#include "ops/special/tables.h"

/* ---- The rows of ops/array/elementwise.def ---- */

Node *compose_erfc(Node *x);
Node *compose_erfcx(Node *x);
Node *compose_erfinv(Node *x);
Node *compose_ndtr(Node *x);
Node *compose_log_ndtr(Node *x);
Node *compose_ndtri(Node *p);
Node *compose_gammaln(Node *x);
Node *compose_digamma(Node *x);
Node *compose_betaln(Node *a, Node *b);
Node *compose_gammainc(Node *a, Node *x);
Node *compose_gammaincc(Node *a, Node *x);
Node *compose_betainc(Node *a, Node *b, Node *x);
Node *compose_xlogy(Node *x, Node *y);
Node *compose_xlog1py(Node *x, Node *y);
Node *compose_logit(Node *p);
Node *compose_i0e(Node *x);
Node *compose_i1e(Node *x);

/* ---- Parts that several share, and that samplers use ---- */

/* The standard normal's mass above x, for x >= 0, over its density at x. */
Node *mills_ratio(Node *x);

/* From here on, gammaln(x) is (x - 1/2) log(x) - x + log(2 pi) / 2 + stirling_remainder(x). */
enum { STIRLING_START = 3 };
Node *stirling_remainder(Node *x);
/* gammaln(1 + x), for x in [0, 2]. */
Node *gammaln_of_one_plus(Node *x);

/* a log(a / x) + x - a, given `excess`, which is x - a. Nothing cancels where that is small. */
Node *deviance(Node *a, Node *x, Node *excess);
/* log(x^a exp(-x) / gamma(a)), for a > 0. `log_x` serves where x has underflowed. */
Node *log_gamma_weight(Node *a, Node *x, Node *log_x);
/* The slope by `a` of the logarithm of the gamma distribution's quantile, where that is `log_x`. */
Node *log_gamma_quantile_slope(Node *a, Node *log_x);

/* ---- What they are written with ---- */

static const double LOG_ROOT_TWO_PI = 0.91893853320467274178;

static inline bool is_narrow(const Node *x) {
    return frit_value_dtype(x) == FRIT_FLOAT32;
}

static inline const SpecialTables *tables_for(const Node *x) {
    return is_narrow(x) ? &float32_special_tables : &float64_special_tables;
}

/* The coefficients are from the highest power down. The second gives a shorter chain of dependent
 * operations for a long polynomial, and other last bits. */
Node *horner(Node *x, const double *coefficients, int count);
Node *polynomial_of(Node *x, const double *coefficients, int count);

static inline Node *fitted(const FittedPolynomial *p, Node *x) {
    return polynomial_of(p->centre != 0 ? offset_by(x, -p->centre) : x, p->terms, p->count);
}

static inline Node *natural_log(Node *x) {
    return build_unary(OP_LOG, x);
}

static inline Node *log_one_plus(Node *x) {
    return build_unary(OP_LOG1P, x);
}

static inline Node *exponential(Node *x) {
    return build_unary(OP_EXP, x);
}

static inline Node *one_over(Node *x) {
    return divide(ones_like(x), x);
}

static inline Node *one_minus(Node *x) {
    return subtract(ones_like(x), x);
}

static inline Node *is_below(Node *x, double limit) {
    return less(x, build_like(x, limit));
}

static inline Node *is_exactly(Node *x, double value) {
    return equal(x, build_like(x, value));
}

/* `value` where the condition holds, and `x` elsewhere. */
static inline Node *fixed_where(Node *condition, double value, Node *x) {
    return build_select(condition, build_like(x, value), x);
}

/* The greatest float below 1. */
static inline double below_one(frit_dtype dtype) {
    return dtype == FRIT_FLOAT32 ? nextafterf(1, 0) : nextafter(1, 0);
}

/* A composite whose rule has no use for the derivatives of `value`, so that none are built. */
static inline Node *with_rule(const CompositeRule *rule, Node *value, Node *const *arguments) {
    return build_composite(rule, stop_gradient(value), arguments, rule->argument_count);
}

#endif
