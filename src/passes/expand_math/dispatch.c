#include "passes/expand_math/expand_math.h"
#include "passes/expand_math/functions.h"

Inst *expand_math(Function *f, const Target *target, Op op, Inst *const *operands) {
    Inst *x = operands[0];
    Math m = math_in(f, x->dtype, target->has_fma);
    switch (op) {
    case OP_EXP:
        return expand_exp(&m, x);
    case OP_EXPM1:
        return expand_expm1(&m, x);
    case OP_TANH:
        return expand_tanh(&m, x);
    case OP_SECH2:
        return expand_sech2(&m, x);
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
    case OP_ASINH:
        return expand_asinh(&m, x);
    case OP_ACOSH:
        return expand_acosh(&m, x);
    case OP_ATANH:
        return expand_atanh(&m, x);
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
        return expand_trigonometric(&m, op, x);
    case OP_ASIN:
        return expand_asin(&m, x);
    case OP_ACOS:
        return expand_acos(&m, x);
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
        return loop_apply(f, op, x->dtype, operands);
    }
}
