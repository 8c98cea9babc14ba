/* Floats of 16 bits, which are only stored. An op widens its operands to float32, and rounds its
 * result to the nearest. Where no instruction converts them, integer arithmetic does, in which no
 * subnormal float32 arises. So a conversion is the same whether or not those are flushed. */
#include "passes/expand_math/expand_math.h"
#include "passes/expand_math/functions.h"

enum {
    HALF_SIGN = 0x8000,
    FLOAT16_DROPPED_BITS = 13, /* of a float32's fraction */
    FLOAT16_REBIAS = (127 - 15) << 23,
};

/* The op on the bits of two halves, or of one and a constant. */
static Inst *on_bits(Function *f, Op op, Inst *a, Inst *b) {
    Inst *bits =
        loop_binary(f, op, loop_bitcast(f, a, FRIT_UINT16), loop_bitcast(f, b, FRIT_UINT16));
    return loop_bitcast(f, bits, a->dtype);
}

/* As for wider floats, these leave a NaN's payload and a subnormal as they are. */
static Inst *change_sign(Function *f, Op op, Inst *const *x) {
    Inst *sign = loop_constant(f, FRIT_UINT16, HALF_SIGN);
    if (op == OP_NEG)
        return on_bits(f, OP_XOR, x[0], sign);
    Inst *size = on_bits(f, OP_AND, x[0], loop_constant(f, FRIT_UINT16, HALF_SIGN - 1));
    return op == OP_ABS ? size : on_bits(f, OP_OR, size, on_bits(f, OP_AND, x[1], sign));
}

/* A subnormal is read as if it had a leading 1, which is then subtracted. */
static Inst *float16_magnitude(const Math *m, Inst *bits) {
    Inst *shifted =
        with_integer(m, OP_SHL, with_integer(m, OP_AND, bits, HALF_SIGN - 1), FLOAT16_DROPPED_BITS);
    Inst *normal = as_real(m, with_integer(m, OP_ADD, shifted, FLOAT16_REBIAS));
    Inst *raised = as_real(m, with_integer(m, OP_ADD, normal, 1 << 23));
    Inst *special = as_real(m, with_integer(m, OP_ADD, normal, FLOAT16_REBIAS));
    double least = least_normal(FRIT_FLOAT16);
    return loop_select(
        m->f, with_number(m, OP_LT, normal, least), with_number(m, OP_SUB, raised, least),
        loop_select(m->f, exceeds(m, normal, greatest_finite(FRIT_FLOAT16)), special, normal));
}

static Inst *widen(const Math *m, bool converts_float16, Inst *x) {
    if (!dtype_is_half(x->dtype))
        return x;
    if (x->kind == INST_CONSTANT)
        return number(m, scalar_to_double(x->dtype, (Scalar)x->number));
    if (x->dtype == FRIT_FLOAT16 && converts_float16)
        return loop_cast(m->f, x, FRIT_FLOAT32);
    Inst *bits = loop_cast(m->f, loop_bitcast(m->f, x, FRIT_UINT16), FRIT_UINT32);
    Inst *high = as_real(m, with_integer(m, OP_SHL, bits, 16));
    return x->dtype == FRIT_BFLOAT16 ? high : with_sign_of(m, float16_magnitude(m, bits), high);
}

/* The bits of `x`, plus what makes dropping the last few round to the nearest, and of two to the
 * even one. A carry into the exponent is as it should be. */
static Inst *ready_to_drop(const Math *m, Inst *x, int dropped) {
    Inst *is_odd = with_integer(m, OP_AND, with_integer(m, OP_SHR, x, dropped), 1);
    return add(m, with_integer(m, OP_ADD, x, (1 << (dropped - 1)) - 1), is_odd);
}

static Inst *is_nan(const Math *m, Inst *x) {
    return loop_binary(m->f, OP_NE, x, x);
}

static Inst *bfloat16_bits(const Math *m, Inst *x) {
    Inst *quiet = with_integer(m, OP_OR, x, (int64_t)float_bits(FRIT_FLOAT32).quiet);
    return with_integer(m, OP_SHR, loop_select(m->f, is_nan(m, x), quiet, ready_to_drop(m, x, 16)),
                        16);
}

/* Floats from 0.5 on are spaced as subnormal float16s are, so adding it rounds to one of those. */
static Inst *float16_bits(const Math *m, Inst *x) {
    FloatBits field = float_bits(FRIT_FLOAT16);
    Inst *size = with_number(m, OP_MIN, magnitude(m, x), 0x1p16);
    Inst *rebiased =
        with_integer(m, OP_SUB, ready_to_drop(m, size, FLOAT16_DROPPED_BITS), FLOAT16_REBIAS);
    Inst *bits =
        loop_select(m->f, with_number(m, OP_LT, size, least_normal(FRIT_FLOAT16)),
                    with_integer(m, OP_AND, with_number(m, OP_ADD, size, 0.5), HALF_SIGN - 1),
                    with_integer(m, OP_SHR, rebiased, FLOAT16_DROPPED_BITS));
    bits =
        loop_select(m->f, is_nan(m, x), integer(m, (int64_t)(field.exponent | field.quiet)), bits);
    return loop_binary(m->f, OP_OR, bits,
                       with_integer(m, OP_AND, with_integer(m, OP_SHR, x, 16), HALF_SIGN));
}

/* A float64 as the float32 on either side of it that is odd. Rounding that again is the same as
 * rounding once (Boldo and Melquiond, "When double rounding is odd", 2005). */
static Inst *rounded_to_odd(const Math *m, Inst *x) {
    Function *f = m->f;
    Inst *nearest = loop_cast(f, x, FRIT_FLOAT32);
    Inst *back = loop_cast(f, nearest, FRIT_FLOAT64);
    Inst *grew = loop_binary(f, OP_LT, magnitude(m, x), magnitude(m, back));
    Inst *cut = sub(m, loop_bitcast(f, nearest, m->bits), loop_cast(f, grew, m->bits));
    Inst *is_inexact = loop_binary(f, OP_NE, x, back);
    return as_real(m, loop_binary(f, OP_OR, cut, loop_cast(f, is_inexact, m->bits)));
}

static Inst *narrow(const Math *m, bool converts_float16, Inst *x, frit_dtype dtype) {
    x = x->dtype == FRIT_FLOAT64 ? rounded_to_odd(m, x) : loop_cast(m->f, x, FRIT_FLOAT32);
    if (dtype == FRIT_FLOAT16 && converts_float16)
        return loop_cast(m->f, x, dtype);
    Inst *bits = dtype == FRIT_FLOAT16 ? float16_bits(m, x) : bfloat16_bits(m, x);
    return loop_bitcast(m->f, loop_cast(m->f, bits, FRIT_UINT16), dtype);
}

Inst *expand_on_halves(Function *f, const Target *target, Op op, frit_dtype dtype,
                       Inst *const *operands) {
    if (op == OP_NEG || op == OP_ABS || op == OP_COPYSIGN)
        return change_sign(f, op, operands);
    Math m = math_in(f, FRIT_FLOAT32, false);
    bool converts_float16 = !target || target->converts_float16;
    Inst *wide[3] = {widen(&m, converts_float16, operands[0])};
    for (int i = 1; i < op_table[op].operand_count; i++)
        wide[i] = widen(&m, converts_float16, operands[i]);
    Inst *result = op == OP_CAST ? wide[0] : expand_op(f, target, op, working_dtype(dtype), wide);
    return dtype_is_half(dtype) ? narrow(&m, converts_float16, result, dtype)
                                : loop_cast(f, result, dtype);
}
