/* Linear algebra, with the names of the array API's linalg extension.
 *
 * A matrix is the last two axes of an operand, and the axes before them are a batch. Ownership,
 * errors and threads are as in frit/ops.h, which has the matrix products. */
#ifndef FRIT_LINALG_H
#define FRIT_LINALG_H

#include <frit/graph.h>

/* ---- Diagonals, cross products and norms ---- */

/* The diagonal that is `offset` above the main one, and its sum. */
FRIT_API frit_value *frit_diagonal(frit_value *x, int64_t offset);
FRIT_API frit_value *frit_matrix_trace(frit_value *x, int64_t offset);

/* Of vectors of three along `axis`. The other axes are broadcast. */
FRIT_API frit_value *frit_cross(frit_value *a, frit_value *b, int axis);

/* sum(|x|^order)^(1 / order). An order of 0 counts what is not zero, and an infinite one gives the
 * greatest or least |x|. No power overflows or underflows on the way. Where a norm is 0, so is its
 * gradient. */
FRIT_API frit_value *frit_vector_norm(frit_value *x, frit_axes axes, bool keepdims, double order);

typedef enum frit_norm {
    FRIT_NORM_FROBENIUS,
    FRIT_NORM_MAX_COLUMN, /* of the sums of |x|: NumPy's order 1 */
    FRIT_NORM_MIN_COLUMN, /* -1 */
    FRIT_NORM_MAX_ROW,    /* inf */
    FRIT_NORM_MIN_ROW,    /* -inf */
} frit_norm;

FRIT_API frit_value *frit_matrix_norm(frit_value *x, frit_norm norm);

#endif
