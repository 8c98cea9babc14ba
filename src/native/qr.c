/* QR by LAPACK's Householder reflections. */
#include "native/spectral.h"

int64_t native_qr(const NativeJob *job, int64_t part, CallContext *context, void *result,
                  const void *first, const void *last, void *scratch) {
    (void)part, (void)context, (void)last;
    int64_t rows = job->width;
    int64_t columns = job->length;
    int64_t side = rows < columns ? rows : columns;
    Matrix a = matrix_at(job, scratch, rows);
    Matrix r = matrix_at(job, result, side);
    if (!all_finite(matrix_at(job, first, rows), 0, 0, rows * columns)) {
        matrix_set_nan(r, 0, side * (columns + job->mode * rows));
        return 0;
    }
    SpectralScratch s = spectral_scratch(a.dtype, rows, columns, 0);
    char *factors = (char *)scratch + s.values;
    char *work = (char *)scratch + s.work;
    memcpy(a.data, first, matrix_bytes(a, rows * columns));
    LAPACK(job, geqrf, &rows, &columns, a.data, &rows, factors, work, &s.work_length);
    memset(result, 0, matrix_bytes(r, side * columns));
    for (int64_t j = 0; j < columns; j++)
        memcpy(matrix_row(r, j), matrix_row(a, j), matrix_bytes(r, j < side ? j + 1 : side));
    if (job->mode == WITH_VECTORS) {
        void *q = memcpy(matrix_row(r, columns), a.data, matrix_bytes(a, rows * side));
        LAPACK(job, orgqr, &rows, &side, &side, q, &rows, factors, work, &s.work_length);
    }
    return 0;
}
