/* The SVD, by LAPACK's divide and conquer. */
#include "native/spectral.h"

int64_t native_svd(const NativeJob *job, int64_t part, CallContext *context, void *result,
                   const void *first, const void *last, void *scratch) {
    (void)part, (void)context, (void)last;
    int64_t rows = job->width;
    int64_t side = job->length;
    Matrix packed = matrix_at(job, result, side);
    SpectralScratch s = spectral_scratch(packed.dtype, rows, side, (int)job->mode * SVD_SQUARES);
    char *base = scratch;
    void *left = matrix_row(packed, job->mode);
    void *right = matrix_row(packed, job->mode * (1 + rows));
    const char *wanted = job->mode == WITH_VECTORS ? "S" : "N";
    memcpy(base, first, matrix_bytes(packed, rows * side));
    bool is_sound = all_finite(matrix_at(job, base, rows), 0, 0, rows * side);
    if (is_sound && dtype_is(packed.dtype, KIND_FLOAT))
        is_sound = !LAPACK(job, gesdd, wanted, &rows, &side, base, &rows, base + s.values, left,
                           &rows, right, &side, base + s.work, &s.work_length, base + s.integers);
    else if (is_sound)
        is_sound = !LAPACK(job, gesdd, wanted, &rows, &side, base, &rows, base + s.values, left,
                           &rows, right, &side, base + s.work, &s.work_length, base + s.real_work,
                           base + s.integers);
    if (is_sound)
        store_values(packed, base + s.values, side);
    else
        matrix_set_nan(packed, 0, side * (1 + job->mode * (rows + side)));
    return 0;
}
