/* Powers with a short exponent, by binary exponentiation, then at most a root and a division.
 *
 * Each rounding adds at most an ULP to the result, and the last one half. But a square doubles the
 * error before it, so x^k counts as k - 1 roundings however few its products are. Where there would
 * be too many, float32 is worked out in float64, and float64's products in pairs. */
#include "passes/expand_math/expand_math.h"
#include "passes/expand_math/functions.h"

enum { MOST_ROUNDINGS = 4 }; /* which make 3.5 ULP */

static bool has_half(double y) {
    return y != floor(y);
}

static int roundings(double y) {
    int factors = (int)fabs(y) + has_half(y);
    return factors - 1 + has_half(y) + (y < 0);
}

/* x^6 has one rounding too many, but they cannot all be large at once: it is worst near the sixth
 * root of 2, by 3.5 ULP. */
static bool is_precise_in_own_type(double y) {
    return roundings(y) <= MOST_ROUNDINGS || y == 6;
}

/* `k` is positive. */
static Inst *whole_power(const Math *m, Inst *x, int k) {
    if (k == 1)
        return x;
    if (k % 2)
        return mul(m, whole_power(m, x, k - 1), x);
    Inst *root = whole_power(m, x, k / 2);
    return mul(m, root, root);
}

/* `k` is at least 2. */
static Pair whole_power_as_pair(const Math *m, Inst *x, int k) {
    if (k == 2)
        return exact_product(m, x, x);
    if (k % 2)
        return pair_times(m, whole_power_as_pair(m, x, k - 1), x);
    Pair root = whole_power_as_pair(m, x, k / 2);
    return pair_product(m, root, root);
}

/* In one rounding. The low part of a zero or an infinity has no meaning. */
static Inst *precise_whole_power(const Math *m, Inst *x, int k) {
    Pair power = whole_power_as_pair(m, x, k);
    Inst *is_sound = loop_binary(m->f, OP_LT, magnitude(m, power.low), magnitude(m, power.high));
    return loop_select(m->f, is_sound, add(m, power.high, power.low), power.high);
}

/* x^|y| */
static Inst *product(const Math *m, Inst *x, double y, bool in_pairs) {
    int k = (int)fabs(y);
    if (!k)
        return square_root(m, x);
    Inst *power = in_pairs ? precise_whole_power(m, x, k) : whole_power(m, x, k);
    return has_half(y) ? mul(m, power, square_root(m, x)) : power;
}

static Inst *direct_power(const Math *m, Inst *x, double y) {
    Inst *power = product(m, x, y, false);
    return y < 0 ? divide(m, number(m, 1), power) : power;
}

/* Scales the base by a power of two, so that its power is an eighth of the range of exponents away
 * from overflow and underflow. Otherwise x^-3 would be 0 where it is subnormal, and near the least
 * normal number the low part of a pair would be lost. */
static Inst *scaled_power(const Math *m, Inst *x, double y, bool in_pairs) {
    double margin = m->tables->exponent_bias / 4.0;
    int shift = 2 * (int)ceil(margin / fabs(y) / 2); /* even, to pass through a root */
    Inst *is_small = with_number(m, OP_LT, magnitude(m, x), 1);
    Inst *scale = loop_select(m->f, is_small, number(m, exp2(shift)), number(m, exp2(-shift)));
    Inst *undo =
        loop_select(m->f, is_small, number(m, exp2(-shift * y)), number(m, exp2(shift * y)));
    Inst *power = product(m, mul(m, x, scale), y, in_pairs);
    return y < 0 ? divide(m, undo, power) : mul(m, undo, power);
}

/* Whether it is a short sum of squares and positive constants, as a softened distance is. That is
 * neither negative nor -0. */
static bool is_sum_of_squares(const Inst *x, int *terms_left) {
    if (x->kind == INST_CONSTANT)
        return scalar_to_double(x->dtype, (Scalar)x->number) > 0;
    if (x->kind != INST_APPLY || x->op != OP_ADD)
        return x->kind == INST_APPLY && x->op == OP_MUL && x->operands[0] == x->operands[1];
    return --*terms_left > 0 && is_sum_of_squares(x->operands[0], terms_left) &&
           is_sum_of_squares(x->operands[1], terms_left);
}

/* Unlike a root, a power takes -0 as 0 and -inf as inf. Other negative numbers become -1, which no
 * scaling can flush to zero before the root makes NaN of it. */
static Inst *radicand(const Math *m, Inst *x) {
    enum { MOST_TERMS = 16 };
    if (is_sum_of_squares(x, &(int){MOST_TERMS}))
        return x;
    Inst *has_no_root =
        loop_binary(m->f, OP_AND, with_number(m, OP_LT, x, 0), exceeds(m, x, -INFINITY));
    return loop_select(m->f, has_no_root, number(m, -1), magnitude(m, x));
}

static Inst *short_power(const Math *m, Inst *x, double y) {
    if (!is_precise_in_own_type(y)) {
        if (m->real == FRIT_FLOAT64)
            return scaled_power(m, x, y, true);
        Math wide = math_in(m->f, FRIT_FLOAT64, m->has_fma);
        return loop_cast(m->f, direct_power(&wide, loop_cast(m->f, x, wide.real), y), m->real);
    }
    if (y >= -1)
        return direct_power(m, x, y);
    /* Dividing first needs no scaling, but the power magnifies that rounding. */
    if (-y + roundings(-y) <= MOST_ROUNDINGS)
        return product(m, direct_power(m, x, -1), y, false);
    return scaled_power(m, x, y, false);
}

Inst *expand_short_power(Function *f, bool has_fma, Inst *x, double y) {
    Math m = math_in(f, x->dtype, has_fma);
    return y == 0 ? number(&m, 1) : short_power(&m, has_half(y) ? radicand(&m, x) : x, y);
}
