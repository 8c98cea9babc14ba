/* The general eigenproblem, by LAPACK's QR algorithm. The result is complex. */
#include "native/spectral.h"

/* For a real matrix, LAPACK gives the two parts of a conjugate pair's first vector as neighbours.
 */
static void join_parts(Matrix packed, Matrix values, Matrix vectors) {
    for (int64_t j = 0; j < packed.columns; j++) {
        double imaginary = creal(matrix_get(values, 1, j));
        int64_t first = j - (imaginary < 0);
        matrix_set(packed, 0, j, matrix_get(values, 0, j) + imaginary * I);
        for (int64_t i = 0; i < packed.columns; i++) {
            double part = imaginary ? creal(matrix_get(vectors, first + 1, i)) : 0;
            matrix_set(packed, 1 + j, i,
                       matrix_get(vectors, first, i) + (imaginary < 0 ? -part : part) * I);
        }
    }
}

int64_t native_eig(const NativeJob *job, int64_t part, CallContext *context, void *result,
                   const void *first, const void *last, void *scratch) {
    (void)part, (void)context, (void)last;
    int64_t side = job->length;
    Matrix a = matrix_at(job, scratch, side);
    Matrix packed = {dtype_complex(a.dtype), result, side};
    SpectralScratch s = spectral_scratch(a.dtype, side, side, EIG_SQUARES);
    Matrix values = matrix_at(job, (char *)scratch + s.values, side);
    Matrix vectors = matrix_at(job, (char *)scratch + s.work, side);
    void *work = matrix_row(vectors, side);
    int64_t work_length = s.work_length - side * side;
    memcpy(a.data, first, matrix_bytes(a, side * side));
    bool is_sound = all_finite(a, 0, 0, side * side);
    if (is_sound && a.dtype == packed.dtype) {
        is_sound = !LAPACK(job, geev, "N", "V", &side, a.data, &side, result, work, &side,
                           matrix_row(packed, 1), &side, work, &work_length, values.data);
    } else if (is_sound) {
        is_sound =
            !LAPACK(job, geev, "N", "V", &side, a.data, &side, values.data, matrix_row(values, 1),
                    work, &side, vectors.data, &side, work, &work_length);
        if (is_sound)
            join_parts(packed, values, vectors);
    }
    if (!is_sound)
        matrix_set_nan(packed, 0, side * (1 + side));
    return 0;
}
