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
    FRIT_NORM_MAX_COLUMN,   /* of the sums of |x|: NumPy's order 1 */
    FRIT_NORM_MIN_COLUMN,   /* -1 */
    FRIT_NORM_MAX_ROW,      /* inf */
    FRIT_NORM_MIN_ROW,      /* -inf */
    FRIT_NORM_MAX_SINGULAR, /* 2 */
    FRIT_NORM_MIN_SINGULAR, /* -2 */
    FRIT_NORM_NUCLEAR,      /* the sum of the singular values */
} frit_norm;

FRIT_API frit_value *frit_matrix_norm(frit_value *x, frit_norm norm);

/* The norm times that of the inverse, and infinite for a singular matrix. Only the two norms that
 * are a singular value take matrices that are not square. */
FRIT_API frit_value *frit_cond_number(frit_value *x, frit_norm norm);

/* ---- QR, eigenvalues and singular values ----
 *
 * Matrices are m by n, and k is the lesser of the two. One with an element that is not finite has
 * results of NaN. After a failure, every member of a result is NULL.
 *
 * Eigenvectors and right singular vectors have one form on every back end: the first element that
 * is within 7% of the greatest in magnitude is real and positive. Where values repeat, the vectors
 * are any basis of their space, and have no derivative. The values still have one. */

typedef enum frit_qr_mode {
    FRIT_QR_REDUCED,  /* q is m by k, and r is k by n */
    FRIT_QR_COMPLETE, /* q is m by m, and r is m by n */
    FRIT_QR_R,        /* q is NULL, and r is k by n */
} frit_qr_mode;

typedef struct frit_qr_factors {
    frit_value *q, *r;
} frit_qr_factors;

/* With LAPACK's signs. Its derivatives need the first k columns to be independent. */
FRIT_API frit_qr_factors frit_qr(frit_value *x, frit_qr_mode mode);

typedef struct frit_eigenpairs {
    frit_value *values;
    frit_value *vectors; /* columns of length 1 */
} frit_eigenpairs;

/* Of the Hermitian matrix that has the lower triangle of `x`. The values are real, and ascend. */
FRIT_API frit_eigenpairs frit_eigh(frit_value *x);
FRIT_API frit_value *frit_eigvalsh(frit_value *x);

/* Of any square matrix. The results are complex, and in no order. These run only on a CPU. */
FRIT_API frit_eigenpairs frit_eig(frit_value *x);
FRIT_API frit_value *frit_eigvals(frit_value *x);

typedef struct frit_svd_factors {
    frit_value *u, *s, *vh;
} frit_svd_factors;

/* x = u * diag(s) * vh, where the k values of `s` descend. With `full_matrices`, `u` and `vh` are
 * filled out to be square. */
FRIT_API frit_svd_factors frit_svd(frit_value *x, bool full_matrices);
FRIT_API frit_value *frit_svdvals(frit_value *x);

/* ---- Rank and least squares ----
 *
 * Singular values up to `rtol` times the greatest count as zero. It broadcasts to the batch, and if
 * it is NULL it is max(m, n) times the type's epsilon. Derivatives take the rank as constant. */

/* An int64. Values up to `atol`, which may be NULL, count as zero too. A matrix that is not finite
 * fails the call. */
FRIT_API frit_value *frit_matrix_rank(frit_value *x, frit_value *rtol, frit_value *atol);

/* The Moore-Penrose inverse. */
FRIT_API frit_value *frit_pinv(frit_value *x, frit_value *rtol);

typedef struct frit_least_squares {
    frit_value *x;         /* the shortest of those that leave the least residual */
    frit_value *residuals; /* for each column of `b`, the sum of the squares of b - a * x */
    frit_value *rank;      /* of `a`, as an int64 */
    frit_value *s;         /* its singular values */
} frit_least_squares;

/* `b` is a vector if it has rank 1, and otherwise matrices. The two batches are broadcast. */
FRIT_API frit_least_squares frit_lstsq(frit_value *a, frit_value *b, frit_value *rtol);

#endif
