#include "base/dtype.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a Scalar's first bytes are its low bits");

const DtypeInfo dtype_table[DTYPE_COUNT] = {
    [FRIT_BOOL] = {"bool", KIND_BOOL, 1},         [FRIT_INT8] = {"int8", KIND_SIGNED, 1},
    [FRIT_INT16] = {"int16", KIND_SIGNED, 2},     [FRIT_INT32] = {"int32", KIND_SIGNED, 4},
    [FRIT_INT64] = {"int64", KIND_SIGNED, 8},     [FRIT_UINT8] = {"uint8", KIND_UNSIGNED, 1},
    [FRIT_UINT16] = {"uint16", KIND_UNSIGNED, 2}, [FRIT_UINT32] = {"uint32", KIND_UNSIGNED, 4},
    [FRIT_UINT64] = {"uint64", KIND_UNSIGNED, 8}, [FRIT_FLOAT32] = {"float32", KIND_FLOAT, 4},
    [FRIT_FLOAT64] = {"float64", KIND_FLOAT, 8},
};

const char *frit_dtype_name(frit_dtype dtype) {
    return dtype_is_valid(dtype) ? dtype_table[dtype].name : NULL;
}

size_t frit_dtype_size(frit_dtype dtype) {
    return dtype_is_valid(dtype) ? (size_t)dtype_size(dtype) : 0;
}

frit_dtype dtype_with(DtypeKind kind, int size) {
    int dtype = DTYPE_COUNT - 1;
    while (dtype > 0 && (dtype_table[dtype].kind != kind || dtype_table[dtype].size != size))
        dtype--;
    return (frit_dtype)dtype;
}

static Scalar all_bits(frit_dtype dtype) {
    return UINT64_MAX >> (64 - 8 * dtype_size(dtype));
}

Scalar scalar_load(frit_dtype dtype, const void *element) {
    Scalar scalar = 0;
    memcpy(&scalar, element, (size_t)dtype_size(dtype));
    return dtype == FRIT_BOOL ? scalar != 0 : scalar;
}

Scalar scalar_from_int(frit_dtype dtype, int64_t number) {
    if (dtype == FRIT_FLOAT32)
        return scalar_load(dtype, &(float){(float)number});
    if (dtype == FRIT_FLOAT64)
        return scalar_load(dtype, &(double){(double)number});
    return dtype == FRIT_BOOL ? number != 0 : (Scalar)number & all_bits(dtype);
}

/* A subnormal float32 is a sign and a count of the least one. It is converted by way of that count,
 * since the host's thread may be flushing subnormals. */
static const Scalar float32_sign = (Scalar)1 << 31;
static const Scalar float32_fraction = ((Scalar)1 << (FLT_MANT_DIG - 1)) - 1;
static const double least_float32 = 0x1p-149;

Scalar scalar_from_double(frit_dtype dtype, double number) {
    if (dtype == FRIT_FLOAT32 && fabs(number) < FLT_MIN)
        return (Scalar)nearbyint(fabs(number) / least_float32) |
               (signbit(number) ? float32_sign : 0);
    if (dtype == FRIT_FLOAT32)
        return scalar_load(dtype, &(float){(float)number});
    if (dtype == FRIT_FLOAT64)
        return scalar_load(dtype, &number);
    return dtype == FRIT_UINT64 ? (Scalar)number : scalar_from_int(dtype, (int64_t)number);
}

int64_t scalar_to_int(frit_dtype dtype, Scalar scalar) {
    bool negative = dtype_is(dtype, KIND_SIGNED) && scalar > all_bits(dtype) / 2;
    return (int64_t)(negative ? scalar | ~all_bits(dtype) : scalar);
}

double scalar_to_double(frit_dtype dtype, Scalar scalar) {
    union {
        Scalar bits;
        float narrow;
        double wide;
    } view = {scalar};
    if (dtype == FRIT_FLOAT32 && !(scalar & ~(float32_sign | float32_fraction)))
        return (double)(scalar & float32_fraction) *
               (scalar & float32_sign ? -least_float32 : least_float32);
    if (dtype_is(dtype, KIND_FLOAT))
        return dtype == FRIT_FLOAT32 ? view.narrow : view.wide;
    return dtype == FRIT_UINT64 ? (double)scalar : (double)scalar_to_int(dtype, scalar);
}

Scalar scalar_lowest(frit_dtype dtype) {
    if (dtype_is(dtype, KIND_FLOAT))
        return scalar_from_double(dtype, -INFINITY);
    return dtype_is(dtype, KIND_SIGNED) ? all_bits(dtype) / 2 + 1 : 0;
}

Scalar scalar_highest(frit_dtype dtype) {
    if (dtype_is(dtype, KIND_FLOAT))
        return scalar_from_double(dtype, INFINITY);
    if (dtype == FRIT_BOOL)
        return 1;
    return dtype_is(dtype, KIND_SIGNED) ? all_bits(dtype) / 2 : all_bits(dtype);
}

ScalarText scalar_text(frit_dtype dtype, Scalar scalar) {
    ScalarText text;
    if (dtype_is(dtype, KIND_FLOAT))
        snprintf(text.chars, sizeof text.chars, "%.*g", dtype == FRIT_FLOAT32 ? 9 : 17,
                 scalar_to_double(dtype, scalar));
    else if (dtype_is(dtype, KIND_SIGNED))
        snprintf(text.chars, sizeof text.chars, "%" PRId64, scalar_to_int(dtype, scalar));
    else
        snprintf(text.chars, sizeof text.chars, "%" PRIu64, scalar);
    return text;
}
