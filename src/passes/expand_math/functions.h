/* Math functions as vector arithmetic, by Cody and Waite's range reduction and minimax polynomials.
 * Most reduce their argument to a short interval, evaluate a polynomial there and undo the
 * reduction; float32 and float64 differ in little but their tables.
 *
 * The error bounds hold whether or not a multiply-add is fused. No result passes through a
 * subnormal unless it is one itself, so they also hold when subnormals are flushed. */
#ifndef FRIT_PASSES_EXPAND_MATH_FUNCTIONS_H
#define FRIT_PASSES_EXPAND_MATH_FUNCTIONS_H

#include "ir/target.h"
#include "passes/expand_math/builder.h"

/* exponential.c */
Inst *expand_exp(const Math *m, Inst *x);
Inst *expand_expm1(const Math *m, Inst *x);
Inst *expand_tanh(const Math *m, Inst *x);
Inst *expand_sech2(const Math *m, Inst *x);
Inst *expand_hyperbolic(const Math *m, Op op, Inst *x);
Inst *expand_erf(const Math *m, Inst *x);
/* For float64. It is off by under half an ULP before its last rounding. */
Inst *exp_of_pair(const Math *m, Pair x);

/* logarithm.c */
Inst *expand_log(const Math *m, Op op, Inst *x);
Inst *expand_log1p(const Math *m, Inst *x);
Inst *expand_asinh(const Math *m, Inst *x);
Inst *expand_acosh(const Math *m, Inst *x);
Inst *expand_atanh(const Math *m, Inst *x);
/* For float64, to about 64 bits. The low part has no meaning unless the high one is finite. */
Pair log_as_pair(const Math *m, Inst *x);

/* trigonometric.c */
Inst *expand_trigonometric(const Math *m, Op op, Inst *x);
Inst *expand_asin(const Math *m, Inst *x);
Inst *expand_acos(const Math *m, Inst *x);
Inst *expand_atan2(const Math *m, Inst *y, Inst *x);

/* arithmetic.c */
Inst *expand_pow(const Math *m, Inst *x, Inst *y);
Inst *expand_hypot(const Math *m, Inst *x, Inst *y);
Inst *expand_remainder(const Math *m, Inst *x, Inst *y);

/* half.c: expand_op, where the operands or the result have 16 bits. */
Inst *expand_on_halves(Function *f, const Target *target, Op op, frit_dtype dtype,
                       Inst *const *operands);

#endif
