/* The parts of softmax that losses and attention use. Operands are floats. */
#ifndef FRIT_OPS_SOFTMAX_H
#define FRIT_OPS_SOFTMAX_H

#include "ops/reduction.h"

/* `x` less its greatest element, so that no exponential overflows. The shift must cancel out of the
 * caller's result, since it has no derivative. */
Node *shift_down(const Reduction *reduction, Node *x);

/* The logarithm of the sum of the exponentials. */
Node *log_sum(const Reduction *reduction, Node *x);

/* Softmax, but zeros where all the elements are -inf. */
Node *softmax_or_zeros(Node *x, AxisSet axes);

#endif
