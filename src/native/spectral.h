/* What the functions qr, eigh, svd and eig share. Each takes the transpose of a matrix that has
 * `length` columns and `width` rows, which is the matrix as LAPACK holds it. */
#ifndef FRIT_NATIVE_SPECTRAL_H
#define FRIT_NATIVE_SPECTRAL_H

#include "native/lapack.h"
#include "native/matrix.h"

#include <string.h>

static inline bool all_finite(Matrix m, int64_t row, int64_t column, int64_t count) {
    const void *start = (char *)matrix_row(m, row) + matrix_bytes(m, column);
    size_t bytes = matrix_bytes(m, count);
    bool is_finite = true;
    if (dtype_real(m.dtype) == FRIT_FLOAT32)
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            is_finite &= isfinite(((const float *)start)[i]) != 0;
    else
        for (size_t i = 0; i < bytes / sizeof(double); i++)
            is_finite &= isfinite(((const double *)start)[i]) != 0;
    return is_finite;
}

/* Gives the result its first elements, from real ones. */
static inline void store_values(Matrix result, void *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        matrix_set(result, 0, i, matrix_get((Matrix){dtype_real(result.dtype), values, 0}, 0, i));
}

#endif
