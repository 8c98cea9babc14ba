/* The circular functions and their inverses. */
#include "passes/expand_math/functions.h"

static Inst *sin_near_zero(const Math *m, Inst *r) {
    Inst *square = mul(m, r, r);
    /* Adding 0 makes the cube of -0 positive. The series is negative, so the sum is then -0. */
    Inst *cube = mul_add(m, square, r, number(m, 0));
    return mul_add(m, cube, polynomial(m, &m->tables->sin, square), r);
}

/* Negates x where bit `position` of `biased` is set. */
static Inst *negate_by_bit(const Math *m, Inst *x, Inst *biased, int position) {
    Inst *bit = with_integer(m, OP_AND, biased, 1 << position);
    Inst *sign = with_integer(m, OP_SHL, bit, 8 * dtype_size(m->real) - 1 - position);
    return as_real(m, loop_binary(m->f, OP_XOR, loop_bitcast(m->f, x, m->bits), sign));
}

/* The cosine is the sine one quadrant on. */
Inst *expand_trigonometric(const Math *m, Op op, Inst *x) {
    const MathTables *tables = m->tables;
    ReducedArgument quadrant =
        reduce(m, x, m->has_fma ? &tables->half_pi_fused : &tables->half_pi, op == OP_COS);
    Inst *sine = sin_near_zero(m, quadrant.rest);
    Inst *cosine = one_plus_series(m, &tables->cos, mul(m, quadrant.rest, quadrant.rest));
    Inst *even = with_integer(m, OP_EQ, with_integer(m, OP_AND, quadrant.biased, 1), 0);
    Inst *usual = loop_select(m->f, even, sine, cosine);
    if (op == OP_TAN)
        usual = divide(m, usual, loop_select(m->f, even, cosine, sine));
    usual = negate_by_bit(m, usual, quadrant.biased, op == OP_TAN ? 0 : 1);
    Inst *huge = exceeds(m, magnitude(m, x), tables->angle_limit);
    return loop_patch(m->f, op, huge, usual, &x);
}

/* x + x^3 P(x^2) */
static Inst *odd_series(const Math *m, const Terms *p, Inst *x, Inst *square) {
    return mul_add(m, mul(m, x, square), polynomial(m, p, square), x);
}

/* Up to 1/2, `angle` is asin|x|. Beyond, it is half of acos|x|, or asin(sqrt((1 - |x|) / 2)). */
typedef struct Arcsine {
    Inst *angle, *is_beyond_half;
} Arcsine;

static Arcsine reduced_arcsine(const Math *m, Inst *x) {
    Inst *size = magnitude(m, x);
    Inst *is_beyond_half = exceeds(m, size, 0.5);
    Inst *half_gap = mul_add(m, size, number(m, -0.5), number(m, 0.5));
    Inst *sine = loop_select(m->f, is_beyond_half, square_root(m, half_gap), size);
    Inst *square = loop_select(m->f, is_beyond_half, half_gap, mul(m, x, x));
    return (Arcsine){odd_series(m, &m->tables->asin, sine, square), is_beyond_half};
}

Inst *expand_asin(const Math *m, Inst *x) {
    Arcsine reduced = reduced_arcsine(m, x);
    Inst *far = mul_add(m, reduced.angle, number(m, -2), number(m, M_PI_2));
    return with_sign_of(m, loop_select(m->f, reduced.is_beyond_half, far, reduced.angle), x);
}

/* `whole` - angle in the lanes of `condition`, and the angle in the others. */
static Inst *reflect_where(const Math *m, Inst *condition, double whole, Inst *angle) {
    return loop_select(m->f, condition, sub(m, number(m, whole), angle), angle);
}

Inst *expand_acos(const Math *m, Inst *x) {
    Arcsine reduced = reduced_arcsine(m, x);
    Inst *near = sub(m, number(m, M_PI_2), with_sign_of(m, reduced.angle, x));
    Inst *far =
        reflect_where(m, with_number(m, OP_LT, x, 0), M_PI, add(m, reduced.angle, reduced.angle));
    return loop_select(m->f, reduced.is_beyond_half, far, near);
}

/* The point is reflected into the first octant, and its angle back out. */
Inst *expand_atan2(const Math *m, Inst *y, Inst *x) {
    Function *f = m->f;
    Inst *rise = magnitude(m, y);
    Inst *run = magnitude(m, x);
    Inst *is_steep = loop_binary(f, OP_LT, run, rise);
    Inst *slope =
        divide(m, loop_select(f, is_steep, run, rise), loop_select(f, is_steep, rise, run));
    Inst *angle = odd_series(m, &m->tables->atan, slope, mul(m, slope, slope));

    /* Two zeros, or two infinities, have an angle but no slope. */
    Inst *diagonal = loop_select(f, with_number(m, OP_EQ, run, 0), number(m, 0), number(m, M_PI_4));
    angle = loop_select(f, loop_binary(f, OP_EQ, run, rise), diagonal, angle);

    Inst *is_leftward = with_number(m, OP_LT, with_sign_of(m, number(m, 1), x), 0);
    angle = reflect_where(m, is_leftward, M_PI, reflect_where(m, is_steep, M_PI_2, angle));
    return with_sign_of(m, angle, y);
}
