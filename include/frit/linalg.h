/* Linear algebra, with the names of the array API's linalg extension.
 *
 * A matrix is the last two axes of an operand, and the axes before them are a batch. Ownership,
 * errors and threads are as in frit/ops.h, which has the matrix products. */
#ifndef FRIT_LINALG_H
#define FRIT_LINALG_H

#include <frit/graph.h>

/* ---- Linear systems, determinants and the exponential ----
 *
 * The matrices are square. Integers are taken as floats, and 16-bit floats are computed in float32.
 * On a CPU a side over 8 needs LAPACK, whose absence is FRIT_ERROR_UNSUPPORTED at the compile.
 *
 * A right side `b` is a vector if it has rank 1, and otherwise matrices; the two batches are
 * broadcast. If a pivot is exactly 0, all of that matrix's solution is NaN. After a failure, every
 * member of a result is NULL. */

/* The lower L with L L^H = x, from the lower triangle alone; or L^H, from the upper alone. The
 * factor's triangle is NaN unless the matrix is finite and positive definite. */
FRIT_API frit_value *frit_cholesky(frit_value *x, bool upper);

typedef struct frit_lu_factors {
    frit_value *lu;          /* U, and below it L without its diagonal of ones */
    frit_value *pivots;      /* int64: step i swapped row i with this one */
    frit_value *permutation; /* int64: the row of x that each row of L U is */
} frit_lu_factors;

/* With partial pivoting. A singular matrix has factors too. */
FRIT_API frit_lu_factors frit_lu_factor(frit_value *x);

typedef enum frit_matrix_form { FRIT_AS_GIVEN, FRIT_TRANSPOSED, FRIT_ADJOINT } frit_matrix_form;

/* The x with a x = b. */
FRIT_API frit_value *frit_solve(frit_value *a, frit_value *b);
/* The same for a form of one triangle of `a`, whose diagonal may be taken as ones. */
FRIT_API frit_value *frit_solve_triangular(frit_value *a, frit_value *b, frit_matrix_form form,
                                           bool lower, bool unit_diagonal);
/* The same, given the factors of `a`. A pivot that is out of range fails the call. */
FRIT_API frit_value *frit_cho_solve(frit_value *factor, bool lower, frit_value *b);
FRIT_API frit_value *frit_lu_solve(frit_value *lu, frit_value *pivots, frit_value *b,
                                   frit_matrix_form form);
FRIT_API frit_value *frit_inv(frit_value *x);

/* Its gradient is right at a singular matrix too. */
FRIT_API frit_value *frit_det(frit_value *x);

typedef struct frit_signed_logarithm {
    frit_value *sign, *logabsdet;
} frit_signed_logarithm;

/* The determinant as sign * exp(logabsdet). Those of a singular matrix are 0 and -inf. */
FRIT_API frit_signed_logarithm frit_slogdet(frit_value *x);

/* The matrix exponential. It is NaN if a column's magnitudes add up to more than about 10^13. */
FRIT_API frit_value *frit_expm(frit_value *x);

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
