/* The Cholesky factor. LAPACK sees the lower triangle as the upper one, so nothing is transposed.
 */
#include "native/lapack.h"
#include "native/matrix.h"

#include <string.h>

static void factor_small(Matrix l) {
    for (int j = 0; j < l.columns; j++)
        for (int i = j; i < l.columns; i++) {
            for (int k = 0; k < j; k++)
                matrix_subtract(l, i, j, matrix_get(l, i, k), conj(matrix_get(l, j, k)));
            if (i == j)
                matrix_set(l, j, j, sqrt(creal(matrix_get(l, j, j))));
            else
                matrix_divide(l, i, j, matrix_get(l, j, j));
        }
}

int64_t native_cholesky(const NativeJob *job, int64_t part, CallContext *context, void *result,
                        const void *first, const void *last, void *scratch) {
    (void)part, (void)context, (void)last, (void)scratch;
    int64_t side = job->length;
    Matrix l = matrix_at(job, result, side);
    for (int64_t i = 0; i < side; i++) {
        size_t bytes = matrix_bytes(l, i + 1);
        memcpy(matrix_row(l, i), matrix_row(matrix_at(job, first, side), i), bytes);
        memset((char *)matrix_row(l, i) + bytes, 0, matrix_bytes(l, side) - bytes);
    }
    bool is_definite = true;
    if (side <= SMALL_SIDE)
        factor_small(l);
    else
        is_definite = !LAPACK(job, potrf, "U", &side, result, &side);
    /* An entry that is not finite always reaches the diagonal, where OpenBLAS lets it pass. */
    for (int64_t i = 0; i < side; i++)
        is_definite &= creal(matrix_get(l, i, i)) > 0 && isfinite(creal(matrix_get(l, i, i)));
    for (int64_t i = 0; !is_definite && i < side; i++)
        matrix_set_nan(l, i, i + 1);
    return 0;
}
