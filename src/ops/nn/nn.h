/* What the ops of neural networks share. */
#ifndef FRIT_OPS_NN_H
#define FRIT_OPS_NN_H

#include "ops/array/array.h"

#include <frit/nn.h>

/* Bools with a new last axis, true at each label. The labels are checked. */
Node *match_labels(const OpCall *call, Node *labels, int64_t classes);

/* ---- The parts of softmax that losses and attention use. Operands are floats ---- */

/* `x` less its greatest element, so that no exponential overflows. The shift must cancel out of the
 * caller's result, since it has no derivative. */
Node *shift_down(const ReducedAxes *reduction, Node *x);

/* `x`, with the tangent of the element that `is_origin` marks subtracted from the tangents of its
 * row. A softmax is the same under such a shift. But if that element has a weight p near 1, its
 * derivative becomes a sum of the other weights, rather than 1 - p, which cancels. */
Node *relative_to(const ReducedAxes *reduction, Node *x, Node *is_origin);

/* Softmax, but zeros where all the elements are -inf. */
Node *softmax_or_zeros(Node *x, AxisSet axes);

#endif
