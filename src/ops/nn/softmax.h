/* The parts of softmax that losses and attention use. Operands are floats. */
#ifndef FRIT_OPS_NN_SOFTMAX_H
#define FRIT_OPS_NN_SOFTMAX_H

#include "ops/array/reduction.h"

/* `x` less its greatest element, so that no exponential overflows. The shift must cancel out of the
 * caller's result, since it has no derivative. */
Node *shift_down(const ReducedAxes *reduction, Node *x);

/* `x`, whose changes are measured from those of the elements that `is_origin` marks. A softmax
 * cannot tell. But if one has a weight p near 1, its derivative then sums the other weights, where
 * it would take 1 - p. */
Node *relative_to(const ReducedAxes *reduction, Node *x, Node *is_origin);

/* Softmax, but zeros where all the elements are -inf. */
Node *softmax_or_zeros(Node *x, AxisSet axes);

#endif
