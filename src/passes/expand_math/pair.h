/* Double-word arithmetic, after Dekker: about twice the precision of the float type. */
#ifndef FRIT_PASSES_EXPAND_MATH_PAIR_H
#define FRIT_PASSES_EXPAND_MATH_PAIR_H

#include "passes/expand_math/builder.h"

/* The sum of a float and a much smaller one. */
typedef struct Pair {
    Inst *high, *low;
} Pair;

/* Fast2Sum. `larger` is at least `smaller` in size, or is 0. */
Pair exact_sum(const Math *m, Inst *larger, Inst *smaller);

/* Exact if the operands and the product are a precision's width from both ends of the range. */
Pair exact_product(const Math *m, Inst *a, Inst *b);

/* x - a * b in one rounding, on any target, for a product that is 0 or within a factor of 2 of x.
 */
Inst *residual(const Math *m, Inst *x, Inst *a, Inst *b);

/* `small` goes to the low part. */
Pair pair_plus(const Math *m, Pair a, Inst *small);
Pair pair_times(const Math *m, Pair a, Inst *b);
Pair pair_product(const Math *m, Pair a, Pair b);

#endif
