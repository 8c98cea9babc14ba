/* Math functions as vector arithmetic. Each reduces its argument to a short interval, evaluates a
 * polynomial there and undoes the reduction; float32 and float64 differ only in their tables.
 *
 * The error bounds hold whether or not a multiply-add is fused. No result passes through a
 * subnormal unless it is one itself, so they also hold when subnormals are flushed. */
#include "passes/expand_math.h"

#include "passes/expand_math_tables.h"

#include <math.h>

/* Builds in one float type. */
typedef struct Math {
    Function *f;
    frit_dtype real;
    frit_dtype bits; /* the unsigned type of that size */
    const MathTables *tables;
    bool has_fma;
} Math;

static Math math_in(Function *f, frit_dtype real, bool has_fma) {
    return (Math){f, real, dtype_with(KIND_UNSIGNED, dtype_size(real)),
                  real == FRIT_FLOAT32 ? &float32_math_tables : &float64_math_tables, has_fma};
}

static Inst *number(const Math *m, double value) {
    return loop_number(m->f, m->real, value);
}

static Inst *integer(const Math *m, int64_t value) {
    return loop_constant(m->f, m->bits, scalar_from_int(m->bits, value));
}

static Inst *add(const Math *m, Inst *a, Inst *b) {
    return loop_binary(m->f, OP_ADD, a, b);
}

static Inst *sub(const Math *m, Inst *a, Inst *b) {
    return loop_binary(m->f, OP_SUB, a, b);
}

static Inst *mul(const Math *m, Inst *a, Inst *b) {
    return loop_binary(m->f, OP_MUL, a, b);
}

static Inst *divide(const Math *m, Inst *a, Inst *b) {
    return loop_binary(m->f, OP_DIV, a, b);
}

static Inst *mul_add(const Math *m, Inst *a, Inst *b, Inst *c) {
    return loop_fma(m->f, a, b, c);
}

/* `x op value`, for a float x. */
static Inst *with_number(const Math *m, Op op, Inst *x, double value) {
    return loop_binary(m->f, op, x, number(m, value));
}

/* `x op value`, for the bits of x. */
static Inst *with_integer(const Math *m, Op op, Inst *x, int64_t value) {
    return loop_binary(m->f, op, loop_bitcast(m->f, x, m->bits), integer(m, value));
}

static Inst *as_real(const Math *m, Inst *bits) {
    return loop_bitcast(m->f, bits, m->real);
}

static Inst *exceeds(const Math *m, Inst *x, double value) {
    return loop_binary(m->f, OP_LT, number(m, value), x);
}

/* NaN stays NaN. */
static Inst *clamp(const Math *m, Inst *x, double low, double high) {
    return with_number(m, OP_MIN, with_number(m, OP_MAX, x, low), high);
}

/* a - b, except that equal operands give -0, which leaves a zero of either sign as it is. */
static Inst *neutral_difference(const Math *m, Inst *a, Inst *b) {
    return loop_unary(m->f, OP_NEG, sub(m, b, a));
}

static Inst *polynomial(const Math *m, const Terms *p, Inst *x) {
    Inst *sum = number(m, p->terms[p->count - 1]);
    for (int i = p->count - 2; i >= 0; i--)
        sum = mul_add(m, sum, x, number(m, p->terms[i]));
    return sum;
}

/* 1 + x P(x) */
static Inst *one_plus_series(const Math *m, const Terms *p, Inst *x) {
    return mul_add(m, polynomial(m, p, x), x, number(m, 1));
}

/* x = count * period + rest, with the nearest whole count. */
typedef struct Reduction {
    Inst *rest;
    Inst *tally; /* a float whose low bits hold count + offset */
} Reduction;

static Reduction reduce(const Math *m, Inst *x, const Terms *period, int offset) {
    double whole_period = 0;
    for (int i = 0; i < period->count; i++)
        whole_period += period->terms[i];
    /* Floats of this size are spaced by 1, so adding it rounds to an integer. */
    Inst *rounder = number(m, ldexp(1.5, m->tables->fraction_bits) + offset);
    Inst *tally = mul_add(m, x, number(m, 1 / whole_period), rounder);
    Inst *count = sub(m, tally, rounder);
    for (int i = 0; i < period->count; i++)
        x = mul_add(m, count, number(m, -period->terms[i]), x);
    return (Reduction){x, tally};
}

/* Exponentials. */

/* The float whose exponent field is the low bits of `tally`. */
static Inst *power_of_two(const Math *m, Inst *tally) {
    return as_real(m, with_integer(m, OP_SHL, tally, m->tables->fraction_bits));
}

/* exp(x) = exp(rest) * first * second. Two factors reach past both ends of the exponent range, so
 * that the last product overflows or underflows as it should. */
typedef struct Exponential {
    Inst *rest, *first, *second;
} Exponential;

static Exponential split_exponential(const Math *m, Inst *x, int least_exponent) {
    int bias = m->tables->exponent_bias;
    x = clamp(m, x, least_exponent * M_LN2, (bias + 2) * M_LN2);
    Reduction reduced = reduce(m, x, &m->tables->ln2, 2 * bias);
    Inst *first = power_of_two(m, with_integer(m, OP_SHR, reduced.tally, 1));
    Inst *both = with_integer(m, OP_SHL, reduced.tally, m->tables->fraction_bits);
    Inst *second = as_real(m, sub(m, both, loop_bitcast(m->f, first, m->bits)));
    return (Exponential){reduced.rest, first, second};
}

static Inst *expand_exp(const Math *m, Inst *x) {
    const MathTables *tables = m->tables;
    Exponential e = split_exponential(m, x, -tables->exponent_bias - tables->fraction_bits - 2);
    return mul(m, mul(m, one_plus_series(m, &tables->exp, e.rest), e.first), e.second);
}

/* (expm1(rest) * first + (first - 1 / second)) * second */
static Inst *expand_expm1(const Math *m, Inst *x) {
    const MathTables *tables = m->tables;
    Exponential e = split_exponential(m, x, -tables->fraction_bits - 4);
    Inst *small = mul(m, e.rest, one_plus_series(m, &tables->expm1, e.rest));
    Inst *twice_bias = integer(m, (int64_t)tables->exponent_bias << (tables->fraction_bits + 1));
    Inst *inverse = as_real(m, sub(m, twice_bias, loop_bitcast(m->f, e.second, m->bits)));
    return mul(m, mul_add(m, small, e.first, neutral_difference(m, e.first, inverse)), e.second);
}

/* With x = n ln(2) / 2 + r, the first part has the tanh (2^n - 1) / (2^n + 1), and the addition
 * formula gives the whole in one division. The result is exactly odd, and never above 1. */
static Inst *expand_tanh(const Math *m, Inst *x) {
    static const Terms half_ln2 = {1, {M_LN2 / 2}};
    double limit = (m->tables->fraction_bits + 5) * M_LN2 / 2;
    Reduction reduced = reduce(m, clamp(m, x, -limit, limit), &half_ln2, m->tables->exponent_bias);
    Inst *r = reduced.rest;
    Inst *small = mul(m, r, one_plus_series(m, &m->tables->tanh, mul(m, r, r)));
    Inst *power = power_of_two(m, reduced.tally);
    Inst *below = neutral_difference(m, power, number(m, 1));
    Inst *above = with_number(m, OP_ADD, power, 1);
    return divide(m, mul_add(m, above, small, below), mul_add(m, below, small, above));
}

/* These overflow a little later than expm1 does, and libm covers the gap. */
static Inst *expand_hyperbolic(const Math *m, Op op, Inst *x) {
    Inst *size = loop_unary(m->f, OP_ABS, x);
    Inst *excess = expand_expm1(m, size);
    Inst *power = with_number(m, OP_ADD, excess, 1);
    Inst *ratio = divide(m, excess, power);
    Inst *usual =
        op == OP_COSH
            ? mul_add(m, with_number(m, OP_MUL, excess, 0.5), ratio, number(m, 1))
            : mul(m, add(m, excess, ratio), loop_binary(m->f, OP_COPYSIGN, number(m, 0.5), x));
    return loop_patch(m->f, op, exceeds(m, size, m->tables->exponent_bias * M_LN2), x, usual);
}

static Inst *expand_erf(const Math *m, Inst *x) {
    const MathTables *tables = m->tables;
    Inst *near = mul(m, x, polynomial(m, &tables->erf, mul(m, x, x)));

    Inst *size = with_number(m, OP_MIN, loop_unary(m->f, OP_ABS, x), tables->erf_limit);
    Inst *log_tail = polynomial(m, &tables->erf_tail, with_number(m, OP_SUB, size, 1));
    Reduction reduced = reduce(m, log_tail, &(Terms){1, {M_LN2}}, tables->exponent_bias);
    Inst *tail = one_plus_series(m, &tables->exp, reduced.rest);
    Inst *far =
        mul_add(m, loop_unary(m->f, OP_NEG, tail), power_of_two(m, reduced.tally), number(m, 1));
    return loop_select(m->f, exceeds(m, size, 1), loop_binary(m->f, OP_COPYSIGN, far, x), near);
}

/* Logarithms. */

/* log(x) = exponent * ln(2) + rest, where |rest| <= ln(2) / 2 */
typedef struct Logarithm {
    Inst *exponent, *rest;
} Logarithm;

/* log(1 + d) = 2 atanh(s) for s = d / (2 + d). As 2 s = d - s d, the leading term is exact. */
static Inst *log_near_one(const Math *m, Inst *x) {
    Inst *d = with_number(m, OP_SUB, x, 1);
    Inst *s = divide(m, d, with_number(m, OP_ADD, d, 2));
    Inst *square = mul(m, s, s);
    Inst *series = polynomial(m, &m->tables->log, square);
    return mul_add(m, s, mul_add(m, square, series, loop_unary(m->f, OP_NEG, d)), d);
}

/* For a positive, finite x. */
static Logarithm split_logarithm(const Math *m, Inst *x) {
    int fraction_bits = m->tables->fraction_bits;
    int bias = m->tables->exponent_bias;
    double unit_spaced = ldexp(1, fraction_bits);
    Inst *subnormal = with_number(m, OP_LT, x, ldexp(1, 1 - bias));
    x = loop_select(m->f, subnormal, with_number(m, OP_MUL, x, unit_spaced), x);

    /* The shift makes the exponent field step at sqrt(1/2) times a power of two. */
    int64_t least = (int64_t)scalar_from_double(m->real, M_SQRT1_2);
    Inst *shifted = with_integer(m, OP_ADD, x, (int64_t)scalar_from_double(m->real, 1) - least);
    Inst *fraction = with_integer(m, OP_AND, shifted, ((int64_t)1 << fraction_bits) - 1);
    Inst *near_one = as_real(m, with_integer(m, OP_ADD, fraction, least));

    /* The field becomes a float by way of the low bits of one, as few targets convert int64. */
    Inst *field = with_integer(m, OP_SHR, shifted, fraction_bits);
    Inst *tally = with_integer(m, OP_OR, field, (int64_t)scalar_from_double(m->real, unit_spaced));
    Inst *offset = loop_select(m->f, subnormal, number(m, unit_spaced + bias + fraction_bits),
                               number(m, unit_spaced + bias));
    return (Logarithm){sub(m, as_real(m, tally), offset), log_near_one(m, near_one)};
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

static Inst *expand_log(const Math *m, Op op, Inst *x) {
    Logarithm split = split_logarithm(m, x);
    Inst *usual = NULL;
    if (op == OP_LOG2)
        usual = mul_add(m, split.rest, number(m, M_LOG2E), split.exponent);
    else if (op == OP_LOG10)
        usual = add_multiple(m, split.exponent, &m->tables->log10_2,
                             with_number(m, OP_MUL, split.rest, M_LOG10E));
    else
        usual = add_multiple(m, split.exponent, &m->tables->ln2, split.rest);
    return with_log_limits(m, x, usual);
}

/* The logarithm of the rounded sum, corrected to first order for what the rounding lost. */
static Inst *expand_log1p(const Math *m, Inst *x) {
    Inst *sum = with_number(m, OP_ADD, x, 1);
    Inst *correction = divide(m, sub(m, x, with_number(m, OP_SUB, sum, 1)), sum);
    Logarithm split = split_logarithm(m, sum);
    Inst *usual = add_multiple(m, split.exponent, &m->tables->ln2, add(m, split.rest, correction));
    return loop_binary(m->f, OP_COPYSIGN, with_log_limits(m, sum, usual), x);
}

static Inst *is_whole(const Math *m, Inst *x) {
    return loop_binary(m->f, OP_EQ, loop_unary(m->f, OP_TRUNC, x), x);
}

/* For float32. In float64, exp(y log|x|) has precision to spare, so exact powers come out exact. */
static Inst *expand_pow(const Math *m, Inst *x, Inst *y) {
    Function *f = m->f;
    Math wide = math_in(f, FRIT_FLOAT64, m->has_fma);
    Inst *size = loop_unary(f, OP_ABS, x);
    Inst *log_size = expand_log(&wide, OP_LOG, loop_cast(f, size, wide.real));
    Inst *log_power = mul(&wide, log_size, loop_cast(f, y, wide.real));
    Inst *power = loop_cast(f, expand_exp(&wide, log_power), m->real);

    /* C makes these 1, though the product above may be zero times infinity, or NaN. */
    Inst *unit_base = loop_select(f, loop_binary(f, OP_EQ, y, y), size, x);
    Inst *is_one =
        loop_binary(f, OP_OR, with_number(m, OP_EQ, y, 0), with_number(m, OP_EQ, unit_base, 1));
    power = loop_select(f, is_one, number(m, 1), power);

    Inst *whole_power = loop_select(f, is_whole(m, with_number(m, OP_MUL, y, 0.5)), power,
                                    loop_binary(f, OP_COPYSIGN, power, x));
    Inst *has_no_root =
        loop_binary(f, OP_AND, with_number(m, OP_LT, x, 0), exceeds(m, x, -INFINITY));
    return loop_select(f, is_whole(m, y), whole_power,
                       loop_select(f, has_no_root, number(m, NAN), power));
}

/* Trigonometry. */

static Inst *sin_near_zero(const Math *m, Inst *r) {
    Inst *square = mul(m, r, r);
    /* Adding 0 makes the cube of -0 positive. The series is negative, so the sum is then -0. */
    Inst *cube = mul_add(m, square, r, number(m, 0));
    return mul_add(m, cube, polynomial(m, &m->tables->sin, square), r);
}

/* Negates x where bit `position` of `tally` is set. */
static Inst *negate_by_bit(const Math *m, Inst *x, Inst *tally, int position) {
    Inst *bit = with_integer(m, OP_AND, tally, 1 << position);
    Inst *sign = with_integer(m, OP_SHL, bit, 8 * dtype_size(m->real) - 1 - position);
    return as_real(m, loop_binary(m->f, OP_XOR, loop_bitcast(m->f, x, m->bits), sign));
}

/* The cosine is the sine one quadrant on. */
static Inst *expand_trigonometric(const Math *m, Op op, Inst *x) {
    const MathTables *tables = m->tables;
    Reduction quadrant =
        reduce(m, x, m->has_fma ? &tables->half_pi_fused : &tables->half_pi, op == OP_COS);
    Inst *sine = sin_near_zero(m, quadrant.rest);
    Inst *cosine = one_plus_series(m, &tables->cos, mul(m, quadrant.rest, quadrant.rest));
    Inst *even = with_integer(m, OP_EQ, with_integer(m, OP_AND, quadrant.tally, 1), 0);
    Inst *usual = loop_select(m->f, even, sine, cosine);
    if (op == OP_TAN)
        usual = divide(m, usual, loop_select(m->f, even, cosine, sine));
    usual = negate_by_bit(m, usual, quadrant.tally, op == OP_TAN ? 0 : 1);
    Inst *huge = exceeds(m, loop_unary(m->f, OP_ABS, x), tables->angle_limit);
    return loop_patch(m->f, op, huge, x, usual);
}

Inst *expand_math(Function *f, const Target *target, Op op, Inst *const *operands) {
    Inst *x = operands[0];
    Math m = math_in(f, x->dtype, target->has_fma);
    if (op == OP_POW && x->dtype == FRIT_FLOAT32)
        return expand_pow(&m, x, operands[1]);
    switch (op) {
    case OP_EXP:
        return expand_exp(&m, x);
    case OP_EXPM1:
        return expand_expm1(&m, x);
    case OP_TANH:
        return expand_tanh(&m, x);
    case OP_SINH:
    case OP_COSH:
        return expand_hyperbolic(&m, op, x);
    case OP_ERF:
        return expand_erf(&m, x);
    case OP_LOG:
    case OP_LOG2:
    case OP_LOG10:
        return expand_log(&m, op, x);
    case OP_LOG1P:
        return expand_log1p(&m, x);
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
        return expand_trigonometric(&m, op, x);
    default:
        return loop_apply(f, op, x->dtype, operands);
    }
}
