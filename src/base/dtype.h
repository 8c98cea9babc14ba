/* Element types, and single elements. */
#ifndef FRIT_BASE_DTYPE_H
#define FRIT_BASE_DTYPE_H

#include <frit/core.h>

enum { DTYPE_COUNT = FRIT_BFLOAT16 + 1 };

/* Bits, so that a set of kinds is a mask. */
typedef enum DtypeKind {
    KIND_BOOL = 1,
    KIND_SIGNED = 2,
    KIND_UNSIGNED = 4,
    KIND_FLOAT = 8,
    KIND_INTEGER = KIND_SIGNED | KIND_UNSIGNED,
    KIND_BITS = KIND_BOOL | KIND_INTEGER,
    KIND_NUMBER = KIND_INTEGER | KIND_FLOAT,
    KIND_ANY = KIND_BOOL | KIND_NUMBER,
} DtypeKind;

typedef struct DtypeInfo {
    const char *name;
    DtypeKind kind;
    int size;
    /* The rest is of floats. */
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

/* The limits of a float type. */
double float_epsilon(frit_dtype dtype);
double least_normal(frit_dtype dtype);
double greatest_finite(frit_dtype dtype);

/* The first type of this kind and size in bytes, which must exist. */
frit_dtype dtype_with(DtypeKind kind, int size);

/* One element, as the bytes that it has in memory followed by zeros. Hosts are little-endian. */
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
