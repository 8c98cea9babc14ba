/* The Hermitian eigenproblem, by LAPACK's divide and conquer. */
#include "native/spectral.h"

int64_t native_eigh(const NativeJob *job, int64_t part, CallContext *context, void *result,
                    const void *first, const void *last, void *scratch) {
    (void)part, (void)context, (void)last;
    int64_t side = job->length;
    Matrix packed = matrix_at(job, result, side);
    SpectralScratch s = spectral_scratch(packed.dtype, side, side, (int)job->mode * EIGH_SQUARES);
    char *base = scratch;
    void *a = job->mode == WITH_VECTORS ? matrix_row(packed, 1) : scratch;
    const char *wanted = job->mode == WITH_VECTORS ? "V" : "N";
    int64_t integers = 3 + 5 * side;
    memcpy(a, first, matrix_bytes(packed, side * side));
    bool is_sound = true;
    for (int64_t j = 0; j < side; j++)
        is_sound &= all_finite(matrix_at(job, a, side), j, j, side - j);
    if (is_sound && dtype_is(packed.dtype, KIND_FLOAT))
        is_sound = !LAPACK(job, syevd, wanted, "L", &side, a, &side, base + s.values, base + s.work,
                           &s.work_length, base + s.integers, &integers);
    else if (is_sound)
        is_sound = !LAPACK(job, syevd, wanted, "L", &side, a, &side, base + s.values, base + s.work,
                           &s.work_length, base + s.real_work, &s.work_length, base + s.integers,
                           &integers);
    if (is_sound)
        store_values(packed, base + s.values, side);
    else
        matrix_set_nan(packed, 0, side * (1 + job->mode * side));
    return 0;
}
