/* Forward and back substitution. BLAS sees T X = B as X' T' = B', and so solves from the right. */
#include "native/lapack.h"
#include "native/matrix.h"

#include <string.h>

static void substitute_small(Matrix t, Matrix x, int64_t mode) {
    bool is_transposed = mode & TRIANGLE_TRANSPOSED;
    bool goes_back = is_transposed != (bool)(mode & TRIANGLE_UPPER);
    int64_t step = goes_back ? -1 : 1;
    int64_t start = goes_back ? t.columns - 1 : 0;
    for (int64_t i = start; i >= 0 && i < t.columns; i += step)
        for (int64_t j = 0; j < x.columns; j++) {
            for (int64_t k = start; k != i; k += step)
                matrix_subtract(x, i, j, is_transposed ? matrix_get(t, k, i) : matrix_get(t, i, k),
                                matrix_get(x, k, j));
            if (!(mode & TRIANGLE_UNIT))
                matrix_divide(x, i, j, matrix_get(t, i, i));
        }
}

/* For `count` columns of `x`, from `start` on. */
static void substitute_large(const NativeJob *job, Matrix t, Matrix x, int64_t start,
                             int64_t count) {
    const char *half = job->mode & TRIANGLE_UPPER ? "L" : "U";
    const char *diagonal = job->mode & TRIANGLE_UNIT ? "U" : "N";
    bool is_transposed = job->mode & TRIANGLE_TRANSPOSED;
    if (x.columns == 1)
        LAPACK(job, trsv, half, is_transposed ? "N" : "T", diagonal, &t.columns, t.data, &t.columns,
               x.data, &x.columns);
    else
        LAPACK(job, trsm, "R", half, is_transposed ? "T" : "N", diagonal, &count, &t.columns,
               matrix_unit(t, false), t.data, &t.columns, matrix_entry(x, 0, start), &x.columns);
}

/* A team shares the columns, and never waits. */
int64_t native_substitute(const NativeJob *job, int64_t part, CallContext *context, void *result,
                          const void *first, const void *last, void *scratch) {
    (void)context, (void)scratch;
    int64_t side = job->length;
    Matrix t = matrix_at(job, first, side);
    Matrix b = matrix_at(job, last, job->width);
    Matrix x = matrix_at(job, result, job->width);
    for (int64_t i = 0; !(job->mode & TRIANGLE_UNIT) && i < side; i++)
        if (matrix_get(t, i, i) == 0) {
            matrix_set_nan(x, 0, part ? 0 : side * x.columns);
            return 0;
        }
    int64_t width = side <= SMALL_SIDE ? x.columns : strip_width(x.columns);
    for (int64_t start = part * width; start < x.columns; start += job->parts * width) {
        int64_t count = min64(width, x.columns - start);
        int64_t runs = count == x.columns ? 1 : side;
        for (int64_t i = 0; i < runs; i++)
            memcpy(matrix_entry(x, i, start), matrix_entry(b, i, start),
                   matrix_bytes(x, side / runs * count));
        if (side <= SMALL_SIDE)
            substitute_small(t, x, job->mode);
        else
            substitute_large(job, t, x, start, count);
    }
    return 0;
}
