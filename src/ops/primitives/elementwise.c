/* XLA's elementwise ops: a table, and a formula for each that differs from frit's primitive. */
#include "ir/graph/complex.h"
#include "ops/primitives/primitives.h"
#include "ops/special/special.h"

#include <string.h>

static bool is_of(const Node *x, DtypeKind kinds) {
    return x && dtype_is(x->type.dtype, kinds);
}

/* ---- Order ---- */

Node *xla_compare(Node *a, Node *b, frit_xla_relation relation) {
    if (relation == FRIT_XLA_EQ || relation == FRIT_XLA_NE)
        return build_binary(relation == FRIT_XLA_EQ ? OP_EQ : OP_NE, a, b);
    if (relation == FRIT_XLA_GE || relation == FRIT_XLA_GT)
        return xla_compare(b, a, relation == FRIT_XLA_GE ? FRIT_XLA_LE : FRIT_XLA_LT);
    Op op = relation == FRIT_XLA_LE ? OP_LE : OP_LT;
    if (!is_of(a, KIND_COMPLEX))
        return build_binary(op, a, b);
    Parts x = parts_of(a);
    Parts y = parts_of(b);
    return build_select(equal(x.re, y.re), build_binary(op, x.im, y.im),
                        build_binary(op, x.re, y.re));
}

frit_value *frit_xla_compare(frit_value *a, frit_value *b, frit_xla_relation relation,
                             bool in_total_order) {
    OpCall call = CALL("compare", a, b);
    if (!call_require(&call, (unsigned)relation <= FRIT_XLA_LT, FRIT_ERROR_VALUE,
                      "there is no such relation") ||
        !call_require(&call, type_equal(&a->type, &b->type), FRIT_ERROR_TYPE, "the types differ"))
        return NULL;
    return in_total_order ? xla_compare(total_order_keys(a), total_order_keys(b), relation)
                          : xla_compare(a, b, relation);
}

/* For XLA, -0 is below 0. frit's primitive gives the second of two zeros, which is enough where one
 * operand is a constant, as in a ReLU. */
static Node *extreme(Op op, Node *a, Node *b) {
    if (is_of(a, KIND_COMPLEX))
        return build_select(xla_compare(a, b, op == OP_MAX ? FRIT_XLA_GT : FRIT_XLA_LT), a, b);
    if (!is_of(a, KIND_FLOAT) || !b)
        return build_binary(op, a, b);
    Scalar losing_zero = op == OP_MAX ? float_bits(a->type.dtype).sign : 0;
    Scalar known = 0;
    if (node_is_filled(b, &known))
        return known == losing_zero ? build_binary(op, b, a) : build_binary(op, a, b);
    if (a->filler)
        return extreme(op, b, a);
    Node *tied = build_binary(op == OP_MAX ? OP_AND : OP_OR, as_unsigned(a), as_unsigned(b));
    return build_select(equal(a, b), build_bitcast(tied, a->type.dtype), build_binary(op, a, b));
}

Node *xla_combine(Op op, Node *a, Node *b) {
    if (is_of(a, KIND_BOOL))
        return build_binary(op == OP_ADD || op == OP_MAX ? OP_OR : OP_AND, a, b);
    return op == OP_MAX || op == OP_MIN ? extreme(op, a, b) : build_binary(op, a, b);
}

/* ---- Formulas. Each has its operands in a list. ---- */

static Node *sum(Node *const *x) {
    return xla_combine(OP_ADD, x[0], x[1]);
}

static Node *product(Node *const *x) {
    return xla_combine(OP_MUL, x[0], x[1]);
}

static Node *maximum(Node *const *x) {
    return xla_combine(OP_MAX, x[0], x[1]);
}

static Node *minimum(Node *const *x) {
    return xla_combine(OP_MIN, x[0], x[1]);
}

static Node *fused(Node *const *x) {
    return build_fma(x[0], x[1], x[2]);
}

static Node *like_operand(Node *scalar_or_array, const Node *like) {
    return node_rank(scalar_or_array) ? scalar_or_array
                                      : build_broadcast(scalar_or_array, like->type.shape);
}

static Node *clamp(Node *const *x) {
    return xla_combine(OP_MIN, xla_combine(OP_MAX, x[1], like_operand(x[0], x[1])),
                       like_operand(x[2], x[1]));
}

static Node *select_by(Node *const *x) {
    return build_select(like_operand(x[0], x[1]), x[1], x[2]);
}

static Node *quotient(Node *const *x) {
    Node *plain = divide(x[0], x[1]);
    return is_of(plain, KIND_INTEGER)
               ? build_select(is_zero(x[1]), bits_like(plain, UINT64_MAX), plain)
               : plain;
}

static Node *remainder_of(Node *const *x) {
    Node *plain = build_binary(OP_REM, x[0], x[1]);
    return is_of(plain, KIND_INTEGER) ? build_select(is_zero(x[1]), x[0], plain) : plain;
}

/* An integer to a negative power is 0, unless it is 1 or -1. */
static Node *power(Node *const *x) {
    if (!is_of(x[0], KIND_INTEGER))
        return build_cast(compose_pow(widened(x[0]), widened(x[1])), x[0]->type.dtype);
    Node *wrapped = compose_pow(as_unsigned(x[0]), as_unsigned(x[1]));
    Node *is_unit = equal(absolute(x[0]), ones_like(x[0]));
    return masked(either(is_not(is_negative(x[1])), is_unit),
                  build_bitcast(wrapped, x[0]->type.dtype));
}

static Node *shift_right(Node *const *x, DtypeKind kind) {
    frit_dtype dtype = dtype_with(kind, dtype_size(x[0]->type.dtype));
    return build_bitcast(
        build_binary(OP_SHR, build_bitcast(x[0], dtype), build_bitcast(x[1], dtype)),
        x[0]->type.dtype);
}

static Node *shift_arithmetic(Node *const *x) {
    return shift_right(x, KIND_SIGNED);
}

static Node *shift_logical(Node *const *x) {
    return shift_right(x, KIND_UNSIGNED);
}

static Node *from_parts(Node *const *x) {
    return build_complex(x[0], x[1]);
}

static Node *arctangent(Node *const *x) {
    if (!node_is_complex(x[0]))
        return build_binary(OP_ATAN2, x[0], x[1]);
    /* -i log((x + i y) / sqrt(x^2 + y^2)) */
    Node *turned = build_complex(negate(imag_part(x[0])), real_part(x[0]));
    Node *length = build_unary(OP_SQRT, add(square(x[0]), square(x[1])));
    Parts logarithm = parts_of(build_unary(OP_LOG, divide(add(x[1], turned), length)));
    return build_complex(logarithm.im, negate(logarithm.re));
}

/* ---- Formulas of one operand, which is not of 16 bits ---- */

static Node *sign(Node *x) {
    Node *plain = frit_sign(x);
    return is_of(x, KIND_FLOAT) ? build_binary(OP_COPYSIGN, plain, x) : plain;
}

static Node *round_away(Node *x) {
    Node *whole = build_unary(OP_TRUNC, x);
    Node *goes_on = less_equal(build_like(x, 0.5), absolute(subtract(x, whole)));
    return build_select(goes_on, add(whole, build_binary(OP_COPYSIGN, ones_like(x), x)), whole);
}

static Node *inverse_root(Node *x) {
    return divide(ones_like(x), build_unary(OP_SQRT, x));
}

/* A third is not a float, so a step of Newton's method follows the power. */
static Node *cube_root(Node *x) {
    Node *size = absolute(x);
    Node *root = build_binary(OP_POW, size, build_like(x, 1.0 / 3));
    Node *better = subtract(root, scale(subtract(root, divide(size, square(root))), 1.0 / 3));
    return build_binary(OP_COPYSIGN, build_select(is_nan(better), root, better), x);
}

static Node *power_of_two(Node *x) {
    return build_binary(OP_POW, build_like(x, 2), x);
}

static Node *logistic(Node *x) {
    return is_of(x, KIND_FLOAT)
               ? sigmoid(x)
               : divide(ones_like(x), offset_by(build_unary(OP_EXP, negate(x)), 1));
}

typedef struct XlaFunction {
    const char *name;
    int arity;
    DtypeKind kinds; /* of its last operand */
    /* One of these. */
    Op op;
    Node *(*unary)(Node *x);
    Node *(*formula)(Node *const *x);
} XlaFunction;

/* clang-format off */
static const XlaFunction functions[] = {
    {"add",                    2, KIND_ANY,     .formula = sum},
    {"multiply",               2, KIND_ANY,     .formula = product},
    {"fma",                    3, KIND_FLOAT,   .formula = fused},
    {"subtract",               2, KIND_NUMERIC, .op = OP_SUB},
    {"divide",                 2, KIND_NUMERIC, .formula = quotient},
    {"remainder",              2, KIND_NUMBER,  .formula = remainder_of},
    {"power",                  2, KIND_NUMERIC, .formula = power},
    {"maximum",                2, KIND_ANY,     .formula = maximum},
    {"minimum",                2, KIND_ANY,     .formula = minimum},
    {"select",                 3, KIND_ANY,     .formula = select_by},
    {"clamp",                  3, KIND_ANY,     .formula = clamp},
    {"negate",                 1, KIND_NUMERIC, .op = OP_NEG},
    {"abs",                    1, KIND_NUMERIC, .op = OP_ABS},
    {"sign",                   1, KIND_NUMERIC, .unary = sign},
    {"floor",                  1, KIND_FLOAT,   .op = OP_FLOOR},
    {"ceil",                   1, KIND_FLOAT,   .op = OP_CEIL},
    {"round_nearest_even",     1, KIND_FLOAT,   .op = OP_ROUND},
    {"round_nearest_afz",      1, KIND_FLOAT,   .unary = round_away},
    {"is_finite",              1, KIND_FLOAT,   .unary = is_finite},

    {"not",                    1, KIND_BITS,    .op = OP_NOT},
    {"and",                    2, KIND_BITS,    .op = OP_AND},
    {"or",                     2, KIND_BITS,    .op = OP_OR},
    {"xor",                    2, KIND_BITS,    .op = OP_XOR},
    {"shift_left",             2, KIND_INTEGER, .op = OP_SHL},
    {"shift_right_arithmetic", 2, KIND_INTEGER, .formula = shift_arithmetic},
    {"shift_right_logical",    2, KIND_INTEGER, .formula = shift_logical},
    {"popcnt",                 1, KIND_INTEGER, .unary = count_ones},
    {"count_leading_zeros",    1, KIND_INTEGER, .unary = count_leading_zeros},

    {"complex",                2, KIND_FLOAT,   .formula = from_parts},
    {"real",                   1, KIND_INEXACT, .unary = real_part},
    {"imag",                   1, KIND_INEXACT, .unary = imag_part},

    {"sqrt",                   1, KIND_INEXACT, .op = OP_SQRT},
    {"rsqrt",                  1, KIND_INEXACT, .unary = inverse_root},
    {"cbrt",                   1, KIND_FLOAT,   .unary = cube_root},
    {"exponential",            1, KIND_INEXACT, .op = OP_EXP},
    {"exponential_minus_one",  1, KIND_INEXACT, .op = OP_EXPM1},
    {"exp2",                   1, KIND_INEXACT, .unary = power_of_two},
    {"log2",                   1, KIND_INEXACT, .op = OP_LOG2},
    {"log",                    1, KIND_INEXACT, .op = OP_LOG},
    {"log_plus_one",           1, KIND_INEXACT, .op = OP_LOG1P},
    {"logistic",               1, KIND_INEXACT, .unary = logistic},
    {"sine",                   1, KIND_INEXACT, .op = OP_SIN},
    {"cosine",                 1, KIND_INEXACT, .op = OP_COS},
    {"tan",                    1, KIND_INEXACT, .op = OP_TAN},
    {"asin",                   1, KIND_INEXACT, .op = OP_ASIN},
    {"acos",                   1, KIND_INEXACT, .op = OP_ACOS},
    {"atan",                   1, KIND_INEXACT, .op = OP_ATAN},
    {"atan2",                  2, KIND_INEXACT, .formula = arctangent},
    {"sinh",                   1, KIND_INEXACT, .op = OP_SINH},
    {"cosh",                   1, KIND_INEXACT, .op = OP_COSH},
    {"tanh",                   1, KIND_INEXACT, .op = OP_TANH},
    {"asinh",                  1, KIND_INEXACT, .op = OP_ASINH},
    {"acosh",                  1, KIND_INEXACT, .op = OP_ACOSH},
    {"atanh",                  1, KIND_INEXACT, .op = OP_ATANH},
    {"erf",                    1, KIND_FLOAT,   .op = OP_ERF},
    {"erfc",                   1, KIND_FLOAT,   .unary = compose_erfc},
    {"erf_inv",                1, KIND_FLOAT,   .unary = compose_erfinv},
    {"lgamma",                 1, KIND_FLOAT,   .unary = compose_gammaln},
    {"digamma",                1, KIND_FLOAT,   .unary = compose_digamma},
};
/* clang-format on */

static const XlaFunction *find_function(const char *name) {
    for (const XlaFunction *f = functions; name && f < functions + COUNT_OF(functions); f++)
        if (*f->name == *name && !strcmp(f->name, name))
            return f;
    return NULL;
}

bool xla_has_elementwise(const char *name) {
    return find_function(name) != NULL;
}

frit_value *frit_xla_elementwise(const char *name, frit_value *const *operands, int count) {
    const XlaFunction *f = find_function(name);
    OpCall call = call_begin(name ? name : "NULL", operands, count);
    if (!call.graph || !f || count != f->arity)
        return call_fail(&call, FRIT_ERROR_VALUE, "there is no such elementwise op");
    if (count == 2 && !type_equal(&operands[0]->type, &operands[1]->type))
        return call_fail(&call, FRIT_ERROR_TYPE, "the types differ");
    if (!is_of(operands[count - 1], f->kinds))
        return call_fail(&call, FRIT_ERROR_TYPE, "not defined for this element type");
    Node *x = operands[0];
    if (f->formula)
        return f->formula(operands);
    if (!f->unary)
        return count == 1 ? build_unary(f->op, x) : build_binary(f->op, x, operands[1]);
    Node *wide = widened(x);
    Node *result = wide ? f->unary(wide) : NULL;
    return wide != x && is_of(result, KIND_FLOAT) ? build_cast(result, x->type.dtype) : result;
}

frit_value *frit_xla_convert(frit_value *x, frit_dtype dtype) {
    OpCall call = CALL("convert", x);
    if (!call_check_type(&call, (Type){.dtype = dtype}))
        return NULL;
    return build_cast(dtype_is(dtype, KIND_COMPLEX) ? x : real_part(x), dtype);
}
