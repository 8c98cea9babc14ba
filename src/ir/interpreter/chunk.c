/* Moving elements between arrays and the interpreter's chunks. */
#include "ir/interpreter/parts.h"

#include <string.h>

/* Converting a float32 passes it through the processor, which flushes it or not. Multiplying by
 * this does the same for a float64, which libm might otherwise take apart bit by bit. */
static const volatile double opaque_one = 1;

/* Sets each element of the chunk to an expression in `x`, the array's element. */
#define LOAD(Element, field, expression)           \
    for (size_t i = 0; i < (size_t)count; i++) {   \
        Element x;                                 \
        memcpy(&x, data + i * sizeof x, sizeof x); \
        chunk->field[i] = (expression);            \
    }

/* Sets each element of the array to an expression in `i`. */
#define STORE(Element, expression)                 \
    for (size_t i = 0; i < (size_t)count; i++) {   \
        Element x = (Element)(expression);         \
        memcpy(data + i * sizeof x, &x, sizeof x); \
    }

/* The float32 that a half is widened to is flushed like any other. */
static double load_half(frit_dtype dtype, uint16_t bits) {
    float wide = 0;
    Scalar scalar = scalar_from_double(FRIT_FLOAT32, scalar_to_double(dtype, bits));
    memcpy(&wide, &scalar, sizeof wide);
    return wide;
}

static Scalar store_half(frit_dtype dtype, double x) {
    float narrow = (float)x;
    return scalar_from_double(dtype, narrow == 0 ? narrow : x);
}

/* clang-format off */
void chunk_load(Chunk *restrict chunk, frit_dtype dtype, const char *restrict data, int count) {
    double one = opaque_one;
    switch (dtype) {
    case FRIT_BOOL:    LOAD(uint8_t, bits, x != 0); break;
    case FRIT_INT8:    LOAD(int8_t, integers, (int64_t)x); break;
    case FRIT_INT16:   LOAD(int16_t, integers, x); break;
    case FRIT_INT32:   LOAD(int32_t, integers, x); break;
    case FRIT_UINT8:   LOAD(uint8_t, bits, x); break;
    case FRIT_UINT16:  LOAD(uint16_t, bits, x); break;
    case FRIT_UINT32:  LOAD(uint32_t, bits, x); break;
    case FRIT_FLOAT32: LOAD(float, reals, x); break;
    case FRIT_FLOAT64: LOAD(double, reals, x * one); break;
    case FRIT_FLOAT16:
    case FRIT_BFLOAT16: LOAD(uint16_t, reals, load_half(dtype, x)); break;
    default:           LOAD(uint64_t, bits, x); break;
    }
}

void chunk_store(const Chunk *restrict chunk, frit_dtype dtype, char *restrict data, int count) {
    double one = opaque_one;
    switch (dtype) {
    case FRIT_BOOL:
    case FRIT_INT8:
    case FRIT_UINT8:   STORE(uint8_t, chunk->bits[i]); break;
    case FRIT_INT16:
    case FRIT_UINT16:  STORE(uint16_t, chunk->bits[i]); break;
    case FRIT_INT32:
    case FRIT_UINT32:  STORE(uint32_t, chunk->bits[i]); break;
    case FRIT_FLOAT32: STORE(float, chunk->reals[i]); break;
    case FRIT_FLOAT64: STORE(double, chunk->reals[i] * one); break;
    case FRIT_FLOAT16:
    case FRIT_BFLOAT16: STORE(uint16_t, store_half(dtype, chunk->reals[i])); break;
    default:           STORE(uint64_t, chunk->bits[i]); break;
    }
}
/* clang-format on */
