/* Elementwise functions that take more than a line of primitives. */
#include "ops/array/array.h"
#include "ops/composite.h"
#include "passes/autodiff/autodiff.h"

/* Whether a division that was rounded toward zero, and left this remainder, was rounded up. */
static Node *was_rounded_up(Node *rest, Node *divisor) {
    return both(not_equal(rest, zeros_like(rest)),
                not_equal(is_negative(rest), is_negative(divisor)));
}

/* The floor of a rounded a / b may be one too many, as for 1 / 0.1. With the exact remainder taken
 * off first, the quotient is all but whole. */
static Node *floor_divide_floats(Node *a, Node *b) {
    Node *rest = build_binary(OP_REM, a, b);
    Node *near =
        subtract(divide(subtract(a, rest), b), build_cast(was_rounded_up(rest, b), a->type.dtype));
    Node *below = build_unary(OP_FLOOR, near);
    Node *nearer_above = less(build_like(a, 0.5), subtract(near, below));
    Node *whole = build_select(nearer_above, offset_by(below, 1), below);
    Node *ratio = divide(a, b);
    Node *quotient = build_select(is_zero(b), ratio, build_binary(OP_COPYSIGN, whole, ratio));
    return stop_gradient(quotient);
}

Node *compose_floor_divide(Node *a, Node *b) {
    frit_dtype dtype = a->type.dtype;
    if (dtype_is(dtype, KIND_FLOAT))
        return floor_divide_floats(a, b);
    Node *quotient = divide(a, b);
    if (dtype_is(dtype, KIND_UNSIGNED))
        return quotient;
    Node *rest = build_binary(OP_REM, a, b);
    return subtract(quotient, build_cast(was_rounded_up(rest, b), dtype));
}

static Node *derive_remainder(Node *node, Node *const *tangents) {
    Node *quotient = floor_divide_floats(node->operands[1], node->operands[2]);
    return tangent_subtract(tangents[1], tangent_multiply(tangents[2], quotient));
}

const CompositeRule remainder_rule = {"remainder", 2, derive_remainder, NULL};

Node *compose_remainder(Node *a, Node *b) {
    frit_dtype dtype = a->type.dtype;
    Node *rest = build_binary(OP_REM, a, b);
    if (dtype_is(dtype, KIND_UNSIGNED))
        return rest;
    rest = build_select(was_rounded_up(rest, b), add(rest, b), rest);
    if (dtype_is(dtype, KIND_SIGNED))
        return rest;
    return build_composite(&remainder_rule, build_binary(OP_COPYSIGN, rest, b), (Node *[]){a, b},
                           2);
}

static Node *power_by_squaring(Node *base, uint64_t exponent) {
    Node *power = NULL;
    for (Node *factor = base; exponent; exponent /= 2) {
        if (exponent % 2)
            power = power ? multiply(power, factor) : factor;
        if (exponent > 1)
            factor = square(factor);
    }
    return power ? power : ones_like(base);
}

static Node *power_of_floats(Node *base, Node *exponent) {
    Scalar known = 0;
    double n = known_scalar(exponent, &known) ? scalar_to_double(base->type.dtype, known) : NAN;
    if (n == 0.5)
        return build_unary(OP_SQRT, base);
    /* Each of these is within three roundings of the true power, and later passes see its products.
     * Other whole and half exponents are multiplied out by expand_short_power. A complex
     * base is multiplied out further, as in NumPy, so that (1 + i)^8 is exactly 16. */
    if (n == floor(n) && (node_is_complex(base) ? fabs(n) < 100 : n >= -2 && n <= 4))
        return power_by_squaring(n < 0 ? divide(ones_like(base), base) : base, (uint64_t)fabs(n));
    return build_binary(OP_POW, base, exponent);
}

static Node *power_of_integers(Node *base, Node *exponent) {
    static const char negative[] = "pow: an integer cannot be raised to a negative integer power";
    frit_dtype dtype = base->type.dtype;
    bool has_sign = dtype_is(dtype, KIND_SIGNED);
    Scalar known = 0;
    if (known_scalar(exponent, &known)) {
        if (has_sign && scalar_to_int(dtype, known) < 0)
            return graph_fail(base->graph, FRIT_ERROR_VALUE, "%s", negative);
        return power_by_squaring(base, known);
    }
    if (has_sign)
        build_check(is_not(is_negative(exponent)), FRIT_ERROR_VALUE, negative);
    Node *power = ones_like(base);
    for (int bit = 0; bit < 8 * dtype_size(dtype) - has_sign; bit++) {
        Node *is_clear = is_zero(both(exponent, build_like(exponent, ldexp(1, bit))));
        power = build_select(is_clear, power, multiply(power, base));
        base = square(base);
    }
    return power;
}

Node *compose_pow(Node *a, Node *b) {
    return node_is_inexact(a) ? power_of_floats(a, b) : power_of_integers(a, b);
}

/* Integers in the order of the floats whose bits these are, with 0 for both zeros. Unlike floats,
 * they compare exactly when subnormals are flushed. */
static Node *float_ranks(Node *bits, Node *sign_bit) {
    return build_select(is_negative(bits), subtract(sign_bit, bits), bits);
}

Node *compose_nextafter(Node *a, Node *b) {
    frit_dtype dtype = a->type.dtype;
    frit_dtype integer = dtype_with(KIND_SIGNED, dtype_size(dtype));
    Node *from_bits = build_bitcast(a, integer);
    Node *to_bits = build_bitcast(b, integer);
    Node *sign_bit = build_filled(a->graph, (Type){integer, a->type.shape}, scalar_lowest(integer));
    Node *from = float_ranks(from_bits, sign_bit);
    Node *to = float_ranks(to_bits, sign_bit);
    Node *start = build_select(is_zero(from), both(to_bits, sign_bit), from_bits);
    Node *grows = not_equal(less(from, to), is_negative(start));
    Node *next = build_select(grows, offset_by(start, 1), offset_by(start, -1));
    Node *result = build_bitcast(build_select(equal(from, to), to_bits, next), dtype);
    return build_select(either(is_nan(a), is_nan(b)), build_like(result, NAN), result);
}

/* a - b, but 0 for equal infinities. */
static Node *gap_between(Node *a, Node *b) {
    return build_select(both(equal(a, b), is_infinite(a)), zeros_like(a), subtract(a, b));
}

static Node *derive_logaddexp(Node *node, Node *const *tangents) {
    Node *gap = gap_between(node->operands[1], node->operands[2]);
    return tangent_add(tangent_multiply(tangents[1], sigmoid(gap)),
                       tangent_multiply(tangents[2], sigmoid(negate(gap))));
}

const CompositeRule logaddexp_rule = {"logaddexp", 2, derive_logaddexp, NULL};

/* The two terms cancel near a result of 0, so float32 is worked out in float64. */
Node *compose_logaddexp(Node *a, Node *b) {
    Node *wide_a = build_cast(a, FRIT_FLOAT64);
    Node *wide_b = build_cast(b, FRIT_FLOAT64);
    Node *ratio = build_unary(OP_EXP, negate(absolute(gap_between(wide_a, wide_b))));
    Node *value = add(larger(wide_a, wide_b), build_unary(OP_LOG1P, ratio));
    return build_composite(&logaddexp_rule, build_cast(value, a->type.dtype), (Node *[]){a, b}, 2);
}
