/* Powers, hypotenuses and remainders. */
#include "passes/expand_math/functions.h"

static Inst *is_whole(const Math *m, Inst *x) {
    return loop_binary(m->f, OP_EQ, loop_unary(m->f, OP_TRUNC, x), x);
}

/* exp(y log(x)), with precision to spare, so that exact powers come out exact. */
static Inst *power_of_positive(const Math *m, Inst *x, Inst *y) {
    if (m->real == FRIT_FLOAT64)
        return exp_of_pair(m, pair_times(m, log_as_pair(m, x), y));
    Math wide = math_in(m->f, FRIT_FLOAT64, m->has_fma);
    Inst *log_x = expand_log(&wide, OP_LOG, loop_cast(m->f, x, wide.real));
    Inst *log_power = mul(&wide, log_x, loop_cast(m->f, y, wide.real));
    return loop_cast(m->f, expand_exp(&wide, log_power), m->real);
}

Inst *expand_pow(const Math *m, Inst *x, Inst *y) {
    Function *f = m->f;
    Inst *size = magnitude(m, x);
    Inst *power = power_of_positive(m, size, y);

    /* C makes these 1, though y log|x| may be zero times infinity, or NaN. */
    Inst *unit_base = loop_select(f, loop_binary(f, OP_EQ, y, y), size, x);
    Inst *is_one =
        loop_binary(f, OP_OR, with_number(m, OP_EQ, y, 0), with_number(m, OP_EQ, unit_base, 1));
    power = loop_select(f, is_one, number(m, 1), power);

    Inst *whole_power = loop_select(f, is_whole(m, with_number(m, OP_MUL, y, 0.5)), power,
                                    with_sign_of(m, power, x));
    Inst *has_no_root =
        loop_binary(f, OP_AND, with_number(m, OP_LT, x, 0), exceeds(m, x, -INFINITY));
    return loop_select(f, is_whole(m, y), whole_power,
                       loop_select(f, has_no_root, number(m, NAN), power));
}

/* Scaling the larger operand to about 1 keeps its square in range. The sum is not fused, so the
 * order of the operands does not matter. */
Inst *expand_hypot(const Math *m, Inst *x, Inst *y) {
    Function *f = m->f;
    Inst *a = magnitude(m, x);
    Inst *b = magnitude(m, y);
    double reach = ldexp(1, m->tables->exponent_bias - 1);
    Inst *larger = clamp(m, loop_binary(f, OP_MAX, a, b), 1 / reach, reach);
    int64_t exponent_field = (int64_t)scalar_from_double(m->real, INFINITY);
    Inst *unit = as_real(m, with_integer(m, OP_AND, larger, exponent_field));
    Inst *scale = invert_power_of_two(m, unit);
    Inst *u = mul(m, a, scale);
    Inst *v = mul(m, b, scale);
    Inst *usual = mul(m, square_root(m, add(m, mul(m, u, u), mul(m, v, v))), unit);

    /* An infinity wins even over NaN. */
    Inst *is_infinite = loop_binary(f, OP_OR, with_number(m, OP_EQ, a, INFINITY),
                                    with_number(m, OP_EQ, b, INFINITY));
    return loop_select(f, is_infinite, number(m, INFINITY), usual);
}

/* While floats are spaced by at most 1, the whole part of the rounded quotient is right or one too
 * many, and either way it leaves a remainder that is a float. libm takes larger quotients, and
 * divisors so near the ends of the range that the remainder could be flushed, or overflow. */
Inst *expand_remainder(const Math *m, Inst *x, Inst *y) {
    Function *f = m->f;
    Inst *a = magnitude(m, x);
    Inst *b = magnitude(m, y);
    Inst *quotient = divide(m, a, b);
    Inst *rest = residual(m, a, loop_unary(f, OP_TRUNC, quotient), b);

    int precision = m->tables->fraction_bits + 1;
    double reach = ldexp(1, m->tables->exponent_bias - precision - 1);
    Inst *is_extreme =
        loop_binary(f, OP_OR, with_number(m, OP_LT, b, 1 / reach), exceeds(m, b, reach));
    Inst *is_hard =
        loop_binary(f, OP_OR, is_extreme, exceeds(m, quotient, ldexp(1, precision) - 1));
    rest = loop_patch(f, OP_REM, loop_binary(f, OP_AND, is_hard, exceeds(m, b, 0)), rest,
                      (Inst *[]){a, b});

    /* libm works on the bits, so it is this sum that flushes a subnormal of its making. */
    rest = add(m, rest, loop_select(f, with_number(m, OP_LT, rest, 0), b, number(m, 0)));
    return with_sign_of(m, rest, x);
}
