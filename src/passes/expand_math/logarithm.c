/* Logarithms, and the inverse hyperbolic functions. */
#include "passes/expand_math/functions.h"

/* x = near_one * 2^exponent, where near_one is from sqrt(1/2) to sqrt(2) */
typedef struct Factors {
    Inst *exponent, *near_one;
} Factors;

/* log(1 + d) = 2 atanh(s) for s = d / (2 + d). As 2 s = d - s d, the leading term is exact. */
static Inst *log_near_one(const Math *m, Inst *x) {
    Inst *d = with_number(m, OP_SUB, x, 1);
    Inst *s = divide(m, d, with_number(m, OP_ADD, d, 2));
    Inst *square = mul(m, s, s);
    Inst *series = polynomial(m, &m->tables->log, square);
    return mul_add(m, s, mul_add(m, square, series, loop_unary(m->f, OP_NEG, d)), d);
}

/* For a positive, normal x, whose exponent is taken to be `offset` more than it is. */
static Factors factorize_normal(const Math *m, Inst *x, Inst *offset) {
    int fraction_bits = m->tables->fraction_bits;

    /* The shift makes the exponent field step at sqrt(1/2) times a power of two. */
    int64_t least = (int64_t)scalar_from_double(m->real, M_SQRT1_2);
    Inst *shifted = with_integer(m, OP_ADD, x, (int64_t)scalar_from_double(m->real, 1) - least);
    Inst *fraction = with_integer(m, OP_AND, shifted, ((int64_t)1 << fraction_bits) - 1);
    Inst *near_one = as_real(m, with_integer(m, OP_ADD, fraction, least));

    /* The field becomes a float by way of the low bits of one, as few targets convert int64. */
    double unit_spaced = ldexp(1, fraction_bits);
    Inst *field = with_integer(m, OP_SHR, shifted, fraction_bits);
    Inst *biased = with_integer(m, OP_OR, field, (int64_t)scalar_from_double(m->real, unit_spaced));
    Inst *origin = sub(m, number(m, unit_spaced + m->tables->exponent_bias), offset);
    return (Factors){sub(m, as_real(m, biased), origin), near_one};
}

/* For a positive, finite x. */
static Factors factorize(const Math *m, Inst *x) {
    int fraction_bits = m->tables->fraction_bits;
    Inst *subnormal = with_number(m, OP_LT, x, ldexp(1, 1 - m->tables->exponent_bias));
    Inst *scaled = with_number(m, OP_MUL, x, ldexp(1, fraction_bits));
    return factorize_normal(m, loop_select(m->f, subnormal, scaled, x),
                            loop_select(m->f, subnormal, number(m, -fraction_bits), number(m, 0)));
}

/* count * constant + sum, from the smallest part up */
static Inst *add_multiple(const Math *m, Inst *count, const Terms *constant, Inst *sum) {
    for (int i = constant->count - 1; i >= 0; i--)
        sum = mul_add(m, count, number(m, constant->terms[i]), sum);
    return sum;
}

/* `usual` where x is positive and finite, and elsewhere what any logarithm of x is. */
static Inst *with_log_limits(const Math *m, Inst *x, Inst *usual) {
    Inst *not_positive =
        loop_select(m->f, with_number(m, OP_EQ, x, 0), number(m, -INFINITY), number(m, NAN));
    Inst *positive = loop_select(m->f, with_number(m, OP_LT, x, INFINITY), usual, x);
    return loop_select(m->f, exceeds(m, x, 0), positive, not_positive);
}

Inst *expand_log(const Math *m, Op op, Inst *x) {
    Factors split = factorize(m, x);
    Inst *rest = log_near_one(m, split.near_one);
    Inst *usual = NULL;
    if (op == OP_LOG2)
        usual = mul_add(m, rest, number(m, M_LOG2E), split.exponent);
    else if (op == OP_LOG10)
        usual = add_multiple(m, split.exponent, &m->tables->log10_2,
                             with_number(m, OP_MUL, rest, M_LOG10E));
    else
        usual = add_multiple(m, split.exponent, &m->tables->ln2, rest);
    return with_log_limits(m, x, usual);
}

/* The same series as log_near_one's, with its first two terms in pairs. */
static Pair log_near_one_as_pair(const Math *m, Inst *x) {
    Inst *d = with_number(m, OP_SUB, x, 1);
    Pair divisor = exact_sum(m, number(m, 2), d);
    Inst *s = divide(m, d, divisor.high);
    /* To first order, what the rounding of s takes from the result. */
    Inst *lost = sub(m, residual(m, d, s, divisor.high), mul(m, s, divisor.low));
    Inst *correction = divide(m, lost, with_number(m, OP_ADD, s, 1));

    const double *two_thirds = m->tables->two_thirds.terms;
    Pair square = exact_product(m, s, s);
    Inst *tail = mul(m, square.high, polynomial(m, &m->tables->log_tail, square.high));
    Pair series =
        pair_plus(m, exact_sum(m, number(m, two_thirds[0]), tail), number(m, two_thirds[1]));
    Pair cubic = pair_product(m, pair_times(m, square, s), series);
    return pair_plus(m, exact_sum(m, add(m, s, s), cubic.high), add(m, cubic.low, correction));
}

Pair log_as_pair(const Math *m, Inst *x) {
    const double *ln2 = m->tables->ln2.terms;
    Factors split = factorize(m, x);
    Pair rest = log_near_one_as_pair(m, split.near_one);
    Pair sum = exact_sum(m, with_number(m, OP_MUL, split.exponent, ln2[0]), rest.high);
    sum = pair_plus(m, sum, mul_add(m, split.exponent, number(m, ln2[1]), rest.low));
    return (Pair){with_log_limits(m, x, sum.high), sum.low};
}

/* log((1 + x) * 2^doublings): that of the rounded sum, corrected to first order for what the
 * rounding lost. */
static Inst *log_of_one_plus(const Math *m, Inst *x, Inst *doublings) {
    Inst *sum = with_number(m, OP_ADD, x, 1);
    Inst *correction = divide(m, sub(m, x, with_number(m, OP_SUB, sum, 1)), sum);
    Factors split = factorize_normal(m, sum, doublings);
    Inst *rest = add(m, log_near_one(m, split.near_one), correction);
    return with_log_limits(m, sum, add_multiple(m, split.exponent, &m->tables->ln2, rest));
}

Inst *expand_log1p(const Math *m, Inst *x) {
    return with_sign_of(m, log_of_one_plus(m, x, number(m, 0)), x);
}

/* log(1 + x + root), for a root that nears x as x grows, and that may overflow once it has. */
static Inst *log_of_one_plus_both(const Math *m, Inst *x, Inst *root) {
    Inst *huge = exceeds(m, x, ldexp(1, m->tables->fraction_bits + 1));
    return log_of_one_plus(m, loop_select(m->f, huge, x, add(m, x, root)),
                           loop_select(m->f, huge, number(m, 1), number(m, 0)));
}

/* log(x + sqrt(x^2 + 1)), with the 1 taken out of the root so that nothing cancels */
Inst *expand_asinh(const Math *m, Inst *x) {
    Inst *square = mul(m, x, x);
    Inst *root = square_root(m, with_number(m, OP_ADD, square, 1));
    Inst *excess = divide(m, square, with_number(m, OP_ADD, root, 1));
    return with_sign_of(m, log_of_one_plus_both(m, magnitude(m, x), excess), x);
}

/* log(x + sqrt(x^2 - 1)), in terms of x - 1 */
Inst *expand_acosh(const Math *m, Inst *x) {
    Inst *d = with_number(m, OP_SUB, x, 1);
    Inst *usual = log_of_one_plus_both(m, d, square_root(m, mul_add(m, d, d, add(m, d, d))));
    return loop_select(m->f, with_number(m, OP_LT, x, 1), number(m, NAN), usual);
}

/* log((1 + x) / (1 - x)) / 2 */
Inst *expand_atanh(const Math *m, Inst *x) {
    Inst *size = magnitude(m, x);
    Inst *excess = divide(m, add(m, size, size), sub(m, number(m, 1), size));
    return with_sign_of(m, with_number(m, OP_MUL, log_of_one_plus(m, excess, number(m, 0)), 0.5),
                        x);
}
