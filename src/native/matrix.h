/* Row-major matrices of any type that LAPACK has, for work that need not be fast: what surrounds a
 * call of it, and the interpreter's small matrices. Real arithmetic rounds as compiled code does.
 */
#ifndef FRIT_NATIVE_MATRIX_H
#define FRIT_NATIVE_MATRIX_H

#include "native/native.h"

#include <complex.h>
#include <math.h>

typedef double complex Number;

typedef struct Matrix {
    frit_dtype dtype;
    void *data;
    int64_t columns;
} Matrix;

static inline Matrix matrix_at(const NativeJob *job, const void *data, int64_t columns) {
    return (Matrix){(frit_dtype)job->dtype, (void *)data, columns};
}

static inline size_t matrix_bytes(Matrix m, int64_t entries) {
    return (size_t)entries * (size_t)dtype_size(m.dtype);
}

static inline void *matrix_row(Matrix m, int64_t row) {
    return (char *)m.data + matrix_bytes(m, row * m.columns);
}

static inline void *matrix_entry(Matrix m, int64_t row, int64_t column) {
    return (char *)m.data + matrix_bytes(m, row * m.columns + column);
}

/* 1 or -1 for BLAS, which may take it as real or as complex. */
static inline const void *matrix_unit(Matrix m, bool is_negative) {
    static const float singles[2][2] = {{1, 0}, {-1, 0}};
    static const double doubles[2][2] = {{1, 0}, {-1, 0}};
    return dtype_real(m.dtype) == FRIT_FLOAT32 ? (const void *)singles[is_negative]
                                               : doubles[is_negative];
}

static inline bool matrix_is_complex(Matrix m) {
    return m.dtype != dtype_real(m.dtype);
}

static inline Number matrix_get(Matrix m, int64_t row, int64_t column) {
    int64_t at = row * m.columns + column;
    switch (m.dtype) {
    case FRIT_FLOAT32:
        return ((const float *)m.data)[at];
    case FRIT_FLOAT64:
        return ((const double *)m.data)[at];
    case FRIT_COMPLEX64:
        return ((const float complex *)m.data)[at];
    default:
        return ((const Number *)m.data)[at];
    }
}

static inline void matrix_set(Matrix m, int64_t row, int64_t column, Number value) {
    int64_t at = row * m.columns + column;
    if (m.dtype == FRIT_FLOAT32)
        ((float *)m.data)[at] = (float)creal(value);
    else if (m.dtype == FRIT_FLOAT64)
        ((double *)m.data)[at] = creal(value);
    else if (m.dtype == FRIT_COMPLEX64)
        ((float complex *)m.data)[at] = (float complex)value;
    else
        ((Number *)m.data)[at] = value;
}

/* So many entries from the start of a row, in both parts if they are complex. */
static inline void matrix_set_nan(Matrix m, int64_t row, int64_t columns) {
    for (int64_t column = 0; column < columns; column++)
        matrix_set(m, row, column, NAN * (1 + I));
}

/* m[row, column] -= a * b */
static inline void matrix_subtract(Matrix m, int64_t row, int64_t column, Number a, Number b) {
    double real = creal(a) * creal(b);
    real = m.dtype == FRIT_FLOAT32 ? (float)real : real;
    matrix_set(m, row, column, matrix_get(m, row, column) - (matrix_is_complex(m) ? a * b : real));
}

static inline void matrix_divide(Matrix m, int64_t row, int64_t column, Number divisor) {
    Number x = matrix_get(m, row, column);
    matrix_set(m, row, column, matrix_is_complex(m) ? x / divisor : creal(x) / creal(divisor));
}

#endif
