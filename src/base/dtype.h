/* Element types, and single elements. */
#ifndef FRIT_BASE_DTYPE_H
#define FRIT_BASE_DTYPE_H

#include <frit/core.h>

enum { DTYPE_COUNT = FRIT_COMPLEX128 + 1 };

/* Bits, so that a set of kinds is a mask. */
typedef enum DtypeKind {
    KIND_BOOL = 1,
    KIND_SIGNED = 2,
    KIND_UNSIGNED = 4,
    KIND_FLOAT = 8,
    KIND_COMPLEX = 16,
    KIND_INTEGER = KIND_SIGNED | KIND_UNSIGNED,
    KIND_BITS = KIND_BOOL | KIND_INTEGER,
    KIND_NUMBER = KIND_INTEGER | KIND_FLOAT,
    KIND_REAL = KIND_BOOL | KIND_NUMBER,
    KIND_INEXACT = KIND_FLOAT | KIND_COMPLEX,
    KIND_NUMERIC = KIND_NUMBER | KIND_COMPLEX,
    KIND_ANY = KIND_REAL | KIND_COMPLEX,
} DtypeKind;

typedef struct DtypeInfo {
    const char *name;
    DtypeKind kind;
    int size;
    /* The rest is of floats, and of the parts of complex numbers. */
    int fraction_bits;
    int bias; /* of the exponent, which is also the greatest that a finite number has */
} DtypeInfo;

extern const DtypeInfo dtype_table[DTYPE_COUNT];

static inline bool dtype_is_valid(frit_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT;
}

static inline bool dtype_is(frit_dtype dtype, DtypeKind kinds) {
    return (dtype_table[dtype].kind & kinds) != 0;
}

static inline int dtype_size(frit_dtype dtype) {
    return dtype_table[dtype].size;
}

/* Whether it is float16 or bfloat16, which are for storage: arithmetic on them is in float32. */
static inline bool dtype_is_half(frit_dtype dtype) {
    return dtype_is(dtype, KIND_FLOAT) && dtype_size(dtype) == 2;
}

static inline frit_dtype working_dtype(frit_dtype dtype) {
    return dtype_is_half(dtype) ? FRIT_FLOAT32 : dtype;
}

/* The type of a complex type's parts, and any other type itself. */
static inline frit_dtype dtype_real(frit_dtype dtype) {
    return dtype == FRIT_COMPLEX64 ? FRIT_FLOAT32 : dtype == FRIT_COMPLEX128 ? FRIT_FLOAT64 : dtype;
}

/* The narrowest complex type that holds an inexact one. */
static inline frit_dtype dtype_complex(frit_dtype dtype) {
    return dtype_real(dtype) == FRIT_FLOAT64 ? FRIT_COMPLEX128 : FRIT_COMPLEX64;
}

/* Whether weak arrays (ops/promote.h) are held in it. */
static inline bool dtype_holds_weak(frit_dtype dtype) {
    return dtype_real(dtype) == FRIT_FLOAT64;
}

static inline bool dtype_is_of_host_number(frit_dtype dtype) {
    return dtype_holds_weak(dtype) || dtype == FRIT_INT64 || dtype == FRIT_BOOL;
}

/* The limits of a float type, or of a complex type's parts. */
double float_epsilon(frit_dtype dtype);
double least_normal(frit_dtype dtype);
double greatest_finite(frit_dtype dtype);

/* The first type of this kind and size in bytes, which must exist. */
frit_dtype dtype_with(DtypeKind kind, int size);

/* One element, as the bytes that it has in memory followed by zeros. Hosts are little-endian.
 * For a complex type it is the real part alone, and stands for a number on the real axis. */
typedef uint64_t Scalar;

/* The fields of a float type, as masks. */
typedef struct FloatBits {
    Scalar sign, exponent, fraction;
    Scalar quiet; /* the fraction of the usual NaN */
} FloatBits;

FloatBits float_bits(frit_dtype dtype);

Scalar scalar_load(frit_dtype dtype, const void *element);

/* Integers wrap, and are rounded to floats: to those of 16 bits by way of float32. */
Scalar scalar_from_int(frit_dtype dtype, int64_t number);
/* `dtype` is a float type, or one that holds `number` exactly. */
Scalar scalar_from_double(frit_dtype dtype, double number);

/* `dtype` is not a float type. A uint64 wraps. */
int64_t scalar_to_int(frit_dtype dtype, Scalar scalar);
double scalar_to_double(frit_dtype dtype, Scalar scalar);

/* The least and greatest values; infinite for floats. */
Scalar scalar_lowest(frit_dtype dtype);
Scalar scalar_highest(frit_dtype dtype);

/* Text that fixes the value exactly, but for the payload of a NaN. */
typedef struct ScalarText {
    char chars[32];
} ScalarText;

ScalarText scalar_text(frit_dtype dtype, Scalar scalar);

#endif
