#include "passes/expand_math/expand_math.h"
#include "passes/expand_math/functions.h"

static Inst *(*const unary[OP_COUNT])(const Math *m, Inst *x) = {
    [OP_EXP] = expand_exp,     [OP_EXPM1] = expand_expm1, [OP_TANH] = expand_tanh,
    [OP_SECH2] = expand_sech2, [OP_ERF] = expand_erf,     [OP_LOG1P] = expand_log1p,
    [OP_ASINH] = expand_asinh, [OP_ACOSH] = expand_acosh, [OP_ATANH] = expand_atanh,
    [OP_ASIN] = expand_asin,   [OP_ACOS] = expand_acos,
};

Inst *expand_math(Function *f, const Target *target, Op op, Inst *const *operands) {
    Inst *x = operands[0];
    Math m = math_in(f, x->dtype, target->has_fma);
    switch (op) {
    case OP_SINH:
    case OP_COSH:
        return expand_hyperbolic(&m, op, x);
    case OP_LOG:
    case OP_LOG2:
    case OP_LOG10:
        return expand_log(&m, op, x);
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
        return expand_trigonometric(&m, op, x);
    case OP_ATAN:
        return expand_atan2(&m, x, number(&m, 1));
    case OP_ATAN2:
        return expand_atan2(&m, x, operands[1]);
    case OP_POW:
        return expand_pow(&m, x, operands[1]);
    case OP_HYPOT:
        return expand_hypot(&m, x, operands[1]);
    case OP_REM:
        return expand_remainder(&m, x, operands[1]);
    default:
        return unary[op] ? unary[op](&m, x) : loop_apply(f, op, x->dtype, operands);
    }
}

Inst *expand_op(Function *f, const Target *target, Op op, frit_dtype dtype, Inst *const *operands) {
    if (op != OP_SELECT && op != OP_BITCAST &&
        (dtype_is_half(dtype) || dtype_is_half(operands[0]->dtype)))
        return expand_on_halves(f, target, op, dtype, operands);
    Inst pattern = {.kind = INST_APPLY, .op = op, .dtype = dtype, .operands = (Inst **)operands};
    double exponent = 0;
    if (is_short_power(&pattern, &exponent))
        return expand_short_power(f, !target || target->has_fma, operands[0], exponent);
    if (target && op_is_in_libm(op, dtype))
        return expand_math(f, target, op, operands);
    return loop_apply(f, op, dtype, operands);
}
