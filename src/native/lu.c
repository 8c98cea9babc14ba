/* LU with partial pivoting, on a matrix that is held by columns. The scratch has LAPACK's pivots.
 */
#include "native/lapack.h"
#include "native/matrix.h"

#include <string.h>

static void swap_in_column(Matrix columns, int64_t column, int64_t row, int64_t other) {
    Number held = matrix_get(columns, column, row);
    matrix_set(columns, column, row, matrix_get(columns, column, other));
    matrix_set(columns, column, other, held);
}

static double pivot_size(Number x) {
    return fabs(creal(x)) + fabs(cimag(x));
}

/* Takes one step, and returns the row of its pivot. */
static int64_t eliminate(Matrix columns, int64_t k) {
    int64_t side = columns.columns;
    int64_t best = k;
    for (int64_t i = k + 1; i < side; i++)
        if (pivot_size(matrix_get(columns, k, i)) > pivot_size(matrix_get(columns, k, best)))
            best = i;
    for (int64_t j = 0; j < side; j++)
        swap_in_column(columns, j, k, best);
    for (int64_t i = k + 1; i < side; i++) {
        if (matrix_get(columns, k, k) != 0)
            matrix_divide(columns, k, i, matrix_get(columns, k, k));
        for (int64_t j = k + 1; j < side; j++)
            matrix_subtract(columns, j, i, matrix_get(columns, k, i), matrix_get(columns, j, k));
    }
    return best;
}

int64_t native_lu(const NativeJob *job, int64_t part, CallContext *context, void *result,
                  const void *first, const void *last, void *scratch) {
    (void)part, (void)context, (void)last;
    int64_t side = job->length;
    int64_t pivots = side;
    int64_t sources = side + 1;
    Matrix columns = matrix_at(job, result, side);
    memcpy(result, first, matrix_bytes(columns, side * side));
    if (side > SMALL_SIDE)
        LAPACK(job, getrf, &side, &side, result, &side, scratch);
    for (int64_t i = 0; i < side; i++)
        matrix_set(columns, sources, i, (double)i);
    for (int64_t k = 0; k < side; k++) {
        int64_t row = side > SMALL_SIDE ? lapack_integer(scratch, k) - 1 : eliminate(columns, k);
        row = row >= k && row < side ? row : k; /* among NaNs, some libraries find no greatest */
        matrix_set(columns, pivots, k, (double)row);
        swap_in_column(columns, sources, k, row);
    }
    return 0;
}
