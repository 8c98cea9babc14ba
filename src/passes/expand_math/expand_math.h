/* Math functions as vector arithmetic, for targets with no good versions of their own. It leaves
 * straight-line loop IR; functions.h names the method.
 */
#ifndef FRIT_PASSES_EXPAND_MATH_EXPAND_MATH_H
#define FRIT_PASSES_EXPAND_MATH_EXPAND_MATH_H

#include "ir/loop/loop.h"
#include "ir/target.h"

/* loop_apply, with whatever the target lacks expanded. A NULL target is a GPU, which has math
 * functions of its own. Of 16-bit floats it leaves only selections, bitcasts, and casts between
 * float16 and float32 where the target has those. */
Inst *expand_op(Function *f, const Target *target, Op op, frit_dtype dtype, Inst *const *operands);

/* Builds an op that op_is_in_libm, within 4 ULP wherever operands and result are normal, and with
 * C's results for zeros, infinities and NaN. A remainder is exact. A lane's bits depend on that
 * lane's operands alone, and not on the number of lanes. Only extreme operands go to libm. */
Inst *expand_math(Function *f, const Target *target, Op op, Inst *const *operands);

/* x^y, for a `y` from is_short_power, with the same promises but within 3.6 ULP. It suits a GPU
 * too.
 */
Inst *expand_short_power(Function *f, bool has_fma, Inst *x, double y);

#endif
