#include "base/dtype.h"

#include "base/integer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a Scalar's first bytes are its low bits");

const DtypeInfo dtype_table[DTYPE_COUNT] = {
    [FRIT_BOOL] = {"bool", KIND_BOOL, .size = 1},
    [FRIT_INT8] = {"int8", KIND_SIGNED, .size = 1},
    [FRIT_INT16] = {"int16", KIND_SIGNED, .size = 2},
    [FRIT_INT32] = {"int32", KIND_SIGNED, .size = 4},
    [FRIT_INT64] = {"int64", KIND_SIGNED, .size = 8},
    [FRIT_UINT8] = {"uint8", KIND_UNSIGNED, .size = 1},
    [FRIT_UINT16] = {"uint16", KIND_UNSIGNED, .size = 2},
    [FRIT_UINT32] = {"uint32", KIND_UNSIGNED, .size = 4},
    [FRIT_UINT64] = {"uint64", KIND_UNSIGNED, .size = 8},
    [FRIT_FLOAT32] = {"float32", KIND_FLOAT, .size = 4, .fraction_bits = 23, .bias = 127},
    [FRIT_FLOAT64] = {"float64", KIND_FLOAT, .size = 8, .fraction_bits = 52, .bias = 1023},
    [FRIT_FLOAT16] = {"float16", KIND_FLOAT, .size = 2, .fraction_bits = 10, .bias = 15},
    [FRIT_BFLOAT16] = {"bfloat16", KIND_FLOAT, .size = 2, .fraction_bits = 7, .bias = 127},
    [FRIT_COMPLEX64] = {"complex64", KIND_COMPLEX, .size = 8, .fraction_bits = 23, .bias = 127},
    [FRIT_COMPLEX128] = {"complex128", KIND_COMPLEX, .size = 16, .fraction_bits = 52, .bias = 1023},
};

const char *frit_dtype_name(frit_dtype dtype) {
    return dtype_is_valid(dtype) ? dtype_table[dtype].name : NULL;
}

size_t frit_dtype_size(frit_dtype dtype) {
    return dtype_is_valid(dtype) ? (size_t)dtype_size(dtype) : 0;
}

uint16_t frit_half_from_double(frit_dtype dtype, double number) {
    return dtype_is_valid(dtype) && dtype_is_half(dtype) ? scalar_from_double(dtype, number) : 0;
}

double frit_half_to_double(frit_dtype dtype, uint16_t bits) {
    return dtype_is_valid(dtype) && dtype_is_half(dtype) ? scalar_to_double(dtype, bits) : NAN;
}

double float_epsilon(frit_dtype dtype) {
    return ldexp(1, -dtype_table[dtype].fraction_bits);
}

double least_normal(frit_dtype dtype) {
    return ldexp(1, 1 - dtype_table[dtype].bias);
}

double greatest_finite(frit_dtype dtype) {
    return ldexp(2 - float_epsilon(dtype), dtype_table[dtype].bias);
}

frit_dtype dtype_with(DtypeKind kind, int size) {
    for (frit_dtype dtype = 0; dtype_is_valid(dtype); dtype++)
        if (dtype_table[dtype].kind == kind && dtype_size(dtype) == size)
            return dtype;
    return FRIT_BOOL;
}

FloatBits float_bits(frit_dtype dtype) {
    Scalar sign = (Scalar)1 << (8 * dtype_size(dtype) - 1);
    Scalar unit = (Scalar)1 << dtype_table[dtype].fraction_bits;
    return (FloatBits){sign, sign - unit, unit - 1, unit / 2};
}

static Scalar all_bits(frit_dtype dtype) {
    return UINT64_MAX >> (64 - 8 * dtype_size(dtype));
}

Scalar scalar_load(frit_dtype dtype, const void *element) {
    Scalar scalar = 0;
    memcpy(&scalar, element, (size_t)dtype_size(dtype_real(dtype)));
    return dtype == FRIT_BOOL ? scalar != 0 : scalar;
}

/* Floats are converted by their bits, since the host's thread may be flushing subnormals. */
typedef union Double {
    double number;
    Scalar bits;
} Double;

enum { DOUBLE_FRACTION_BITS = DBL_MANT_DIG - 1, DOUBLE_BIAS = DBL_MAX_EXP - 1 };

/* To the nearest, and of two to the even one. A NaN keeps the start of its payload. */
static Scalar narrowed(frit_dtype dtype, Double x) {
    const DtypeInfo *to = &dtype_table[dtype];
    FloatBits field = float_bits(dtype);
    FloatBits wide = float_bits(FRIT_FLOAT64);
    Scalar sign = x.bits & wide.sign ? field.sign : 0;
    int dropped = DOUBLE_FRACTION_BITS - to->fraction_bits;
    if (isnan(x.number))
        return sign | field.exponent | field.quiet | (x.bits & wide.fraction) >> dropped;
    int64_t exponent =
        (int64_t)((x.bits & wide.exponent) >> DOUBLE_FRACTION_BITS) - DOUBLE_BIAS + to->bias;
    if (exponent < 1)
        dropped = (int)min64(dropped + 1 - exponent, 63);
    Scalar digits = (x.bits & wide.fraction) + wide.fraction + 1;
    digits = (digits + ((Scalar)1 << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
    /* The leading digit, and any carry out of it, add to the exponent. */
    int64_t magnitude = (max64(exponent - 1, 0) << to->fraction_bits) + (int64_t)digits;
    return sign | (Scalar)min64(magnitude, (int64_t)field.exponent);
}

static double widened(frit_dtype dtype, Scalar x) {
    const DtypeInfo *from = &dtype_table[dtype];
    FloatBits field = float_bits(dtype);
    FloatBits wide = float_bits(FRIT_FLOAT64);
    Double y = {.bits = (x & ~field.sign) << (DOUBLE_FRACTION_BITS - from->fraction_bits)};
    if ((x & field.exponent) == field.exponent)
        y.bits |= wide.exponent | (x & field.fraction ? wide.quiet : 0);
    else if (x & field.exponent)
        y.bits += (Scalar)(DOUBLE_BIAS - from->bias) << DOUBLE_FRACTION_BITS;
    else if (y.bits)
        y.number = ldexp((double)(x & field.fraction), 1 - from->bias - from->fraction_bits);
    y.bits |= x & field.sign ? wide.sign : 0;
    return y.number;
}

Scalar scalar_from_int(frit_dtype dtype, int64_t number) {
    dtype = dtype_real(dtype);
    if (dtype_is(dtype, KIND_FLOAT))
        return scalar_from_double(dtype, dtype == FRIT_FLOAT64 ? (double)number : (float)number);
    return dtype == FRIT_BOOL ? number != 0 : (Scalar)number & all_bits(dtype);
}

Scalar scalar_from_double(frit_dtype dtype, double number) {
    dtype = dtype_real(dtype);
    if (dtype_is(dtype, KIND_FLOAT))
        return dtype == FRIT_FLOAT64 ? (Double){number}.bits : narrowed(dtype, (Double){number});
    return dtype == FRIT_UINT64 ? (Scalar)number : scalar_from_int(dtype, (int64_t)number);
}

int64_t scalar_to_int(frit_dtype dtype, Scalar scalar) {
    bool negative = dtype_is(dtype, KIND_SIGNED) && scalar > all_bits(dtype) / 2;
    return (int64_t)(negative ? scalar | ~all_bits(dtype) : scalar);
}

double scalar_to_double(frit_dtype dtype, Scalar scalar) {
    dtype = dtype_real(dtype);
    if (dtype_is(dtype, KIND_FLOAT))
        return dtype == FRIT_FLOAT64 ? (Double){.bits = scalar}.number : widened(dtype, scalar);
    return dtype == FRIT_UINT64 ? (double)scalar : (double)scalar_to_int(dtype, scalar);
}

Scalar scalar_lowest(frit_dtype dtype) {
    if (dtype_is(dtype, KIND_INEXACT))
        return scalar_from_double(dtype, -INFINITY);
    return dtype_is(dtype, KIND_SIGNED) ? all_bits(dtype) / 2 + 1 : 0;
}

Scalar scalar_highest(frit_dtype dtype) {
    if (dtype_is(dtype, KIND_INEXACT))
        return scalar_from_double(dtype, INFINITY);
    if (dtype == FRIT_BOOL)
        return 1;
    return dtype_is(dtype, KIND_SIGNED) ? all_bits(dtype) / 2 : all_bits(dtype);
}

ScalarText scalar_text(frit_dtype dtype, Scalar scalar) {
    ScalarText text;
    if (dtype_is(dtype, KIND_FLOAT))
        snprintf(text.chars, sizeof text.chars, "%.*g", dtype == FRIT_FLOAT64 ? 17 : 9,
                 scalar_to_double(dtype, scalar));
    else if (dtype_is(dtype, KIND_SIGNED))
        snprintf(text.chars, sizeof text.chars, "%" PRId64, scalar_to_int(dtype, scalar));
    else
        snprintf(text.chars, sizeof text.chars, "%" PRIu64, scalar);
    return text;
}
