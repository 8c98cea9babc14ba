/* Exponentials, and the functions that are made of one. */
#include "passes/expand_math/functions.h"

/* The float whose exponent field is the low bits of `biased`. */
static Inst *power_of_two(const Math *m, Inst *biased) {
    return as_real(m, with_integer(m, OP_SHL, biased, m->tables->fraction_bits));
}

/* exp(x) = exp(rest) * first * second. Two factors reach past both ends of the exponent range, so
 * that the last product overflows or underflows as it should. */
typedef struct Exponential {
    Inst *rest, *first, *second;
    Inst *clamped, *count; /* rest = clamped - count * ln(2) */
} Exponential;

static Exponential split_exponential(const Math *m, Inst *x, int least_exponent) {
    int bias = m->tables->exponent_bias;
    x = clamp(m, x, least_exponent * M_LN2, (bias + 2) * M_LN2);
    ReducedArgument reduced = reduce(m, x, &m->tables->ln2, 2 * bias);
    Inst *first = power_of_two(m, with_integer(m, OP_SHR, reduced.biased, 1));
    Inst *both = with_integer(m, OP_SHL, reduced.biased, m->tables->fraction_bits);
    Inst *second = as_real(m, sub(m, both, loop_bitcast(m->f, first, m->bits)));
    return (Exponential){reduced.rest, first, second, x, reduced.count};
}

/* At this exponent both factors are exactly 0. So the exponential of a mask, such as -inf or -1e9,
 * does not underflow, which would be slow on some processors. */
static int vanishing_exponent(const Math *m) {
    return -2 * m->tables->exponent_bias;
}

Inst *expand_exp(const Math *m, Inst *x) {
    const MathTables *tables = m->tables;
    Exponential e = split_exponential(m, x, vanishing_exponent(m));
    return mul(m, mul(m, one_plus_series(m, &tables->exp, e.rest), e.first), e.second);
}

Inst *exp_of_pair(const Math *m, Pair x) {
    const MathTables *tables = m->tables;
    Exponential e = split_exponential(m, x.high, vanishing_exponent(m));
    Inst *low = loop_select(m->f, loop_binary(m->f, OP_EQ, e.clamped, x.high), x.low, number(m, 0));
    Pair r = exact_sum(m, mul_add(m, e.count, number(m, -tables->ln2.terms[0]), e.clamped),
                       mul_add(m, e.count, number(m, -tables->ln2.terms[1]), low));
    Pair linear = exact_sum(m, number(m, 1), r.high);
    Inst *small = mul_add(m, mul(m, r.high, r.high), polynomial(m, &tables->expm1, r.high),
                          mul_add(m, r.low, linear.high, linear.low));
    return mul(m, mul(m, add(m, linear.high, small), e.first), e.second);
}

/* (expm1(rest) * first + (first - 1 / second)) * second */
Inst *expand_expm1(const Math *m, Inst *x) {
    const MathTables *tables = m->tables;
    Exponential e = split_exponential(m, x, -tables->fraction_bits - 4);
    Inst *small = mul(m, e.rest, one_plus_series(m, &tables->expm1, e.rest));
    Inst *inverse = invert_power_of_two(m, e.second);
    return mul(m, mul_add(m, small, e.first, neutral_difference(m, e.first, inverse)), e.second);
}

/* With x = n ln(2) / 2 + r, the first part has the tanh (2^n - 1) / (2^n + 1), and the addition
 * formula gives the whole as one fraction. */
typedef struct Tanh {
    Inst *count, *power, *small; /* n, 2^n and tanh(r) */
    double shortfall;            /* ln(2) / 2, less the rounded period that was used */
    Inst *numerator, *denominator;
} Tanh;

/* Within this, 2^n and 2^-n are normal. */
static double tanh_limit(const Math *m) {
    return (m->tables->exponent_bias - 0.75) * M_LN2 / 2;
}

static Tanh split_tanh(const Math *m, Inst *x) {
    const MathTables *tables = m->tables;
    Terms period = {2, {tables->ln2.terms[0] / 2, tables->ln2.terms[1] / 2}};
    double shortfall = 0;
    /* One rounded term is enough for tanh, which flattens as the error grows. */
    if (m->has_fma) {
        double rounded = scalar_to_double(m->real, scalar_from_double(m->real, M_LN2 / 2));
        shortfall = period.terms[0] - rounded + period.terms[1];
        period = (Terms){1, {rounded}};
    }
    x = clamp(m, x, -tanh_limit(m), tanh_limit(m));
    ReducedArgument reduced = reduce(m, x, &period, tables->exponent_bias);
    Inst *r = reduced.rest;
    Inst *small = mul(m, r, one_plus_series(m, &tables->tanh, mul(m, r, r)));
    Inst *power = power_of_two(m, reduced.biased);
    Inst *below = neutral_difference(m, power, number(m, 1));
    Inst *above = with_number(m, OP_ADD, power, 1);
    return (Tanh){reduced.count,
                  power,
                  small,
                  shortfall,
                  mul_add(m, above, small, below),
                  mul_add(m, below, small, above)};
}

/* The result is exactly odd, and never above 1. */
Inst *expand_tanh(const Math *m, Inst *x) {
    Tanh t = split_tanh(m, x);
    return divide(m, t.numerator, t.denominator);
}

/* sech2 = 1 - (numerator / denominator)^2, and the two squares differ by 4 2^n (1 - tanh(r)^2).
 * That 4 is corrected to first order for the rounding of the period. Beside a tanh of the same
 * value, as in a layer that is trained, this adds only a few instructions. */
Inst *expand_sech2(const Math *m, Inst *x) {
    Tanh t = split_tanh(m, x);
    Inst *four = mul_add(m, magnitude(m, t.count), number(m, 8 * t.shortfall), number(m, 4));
    Inst *top = mul_add(m, mul(m, t.small, t.small), loop_unary(m->f, OP_NEG, four), four);
    Inst *bottom = mul(m, t.denominator, mul(m, t.denominator, invert_power_of_two(m, t.power)));
    Inst *is_beyond = exceeds(m, magnitude(m, x), tanh_limit(m));
    return loop_select(m->f, is_beyond, number(m, 0), divide(m, top, bottom));
}

/* These overflow a little later than expm1 does, and libm covers the gap. */
Inst *expand_hyperbolic(const Math *m, Op op, Inst *x) {
    Inst *size = magnitude(m, x);
    Inst *excess = expand_expm1(m, size);
    Inst *power = with_number(m, OP_ADD, excess, 1);
    Inst *ratio = divide(m, excess, power);
    Inst *usual = op == OP_COSH
                      ? mul_add(m, with_number(m, OP_MUL, excess, 0.5), ratio, number(m, 1))
                      : mul(m, add(m, excess, ratio), with_sign_of(m, number(m, 0.5), x));
    return loop_patch(m->f, op, exceeds(m, size, m->tables->exponent_bias * M_LN2), usual, &x);
}

Inst *expand_erf(const Math *m, Inst *x) {
    const MathTables *tables = m->tables;
    Inst *near = mul(m, x, polynomial(m, &tables->erf, mul(m, x, x)));

    Inst *size = with_number(m, OP_MIN, magnitude(m, x), tables->erf_limit);
    Inst *log_tail = polynomial(m, &tables->erf_tail, with_number(m, OP_SUB, size, 1));
    ReducedArgument reduced = reduce(m, log_tail, &(Terms){1, {M_LN2}}, tables->exponent_bias);
    Inst *tail = one_plus_series(m, &tables->exp, reduced.rest);
    Inst *far =
        mul_add(m, loop_unary(m->f, OP_NEG, tail), power_of_two(m, reduced.biased), number(m, 1));
    return loop_select(m->f, exceeds(m, size, 1), with_sign_of(m, far, x), near);
}
