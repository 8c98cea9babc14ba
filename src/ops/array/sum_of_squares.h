/* Sums of squares that neither overflow nor underflow, for norms and variances. */
#ifndef FRIT_OPS_ARRAY_SUM_OF_SQUARES_H
#define FRIT_OPS_ARRAY_SUM_OF_SQUARES_H

#include "ir/graph/graph.h"

/* `total` is the sum of the squares of the elements, each multiplied by `unit` first. That is a
 * power of two, and is 1 wherever the plain sum is right. */
typedef struct SumOfSquares {
    Node *total;
    Node *unit;
} SumOfSquares;

/* Over the elements of `count` arrays of one float type. Each is summed along those of `axes` that
 * it has, which must leave them all one shape. A sum that is far below `negligible` may be
 * imprecise. */
SumOfSquares sum_of_squares(Node *const *arrays, int count, AxisSet axes, double negligible);

#endif
