/* Math functions as vector arithmetic. */
#include "passes/expand_math.h"

Inst *expand_math(Function *f, const Target *target, Op op, Inst *const *operands) {
    (void)target;
    return loop_apply(f, op, operands[0]->dtype, operands);
}
