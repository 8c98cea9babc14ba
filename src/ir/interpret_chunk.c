/* Moving elements between arrays and the interpreter's chunks. */
#include "ir/interpret_parts.h"

#include <string.h>

/* Inlined with a constant size, these two are typed loops. */
static inline void load_bits(Chunk *chunk, const char *data, int64_t stride, int count, int size) {
    for (int i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, data + i * stride * size, (size_t)size);
        chunk->bits[i] = bits;
    }
}

static inline void store_bits(const Chunk *chunk, char *data, int count, int size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(data + i * size, &chunk->bits[i], (size_t)size);
}

/* Converting a float32 passes it through the processor, which flushes it or not. This does the
 * same for a float64, which libm might otherwise take apart bit by bit. */
static void apply_float_mode(Chunk *chunk, int count) {
    static const volatile double opaque_one = 1;
    double one = opaque_one;
    for (int i = 0; i < count; i++)
        chunk->reals[i] *= one;
}

typedef union Float32 {
    float value;
    uint32_t bits;
} Float32;

static void widen(Chunk *chunk, frit_dtype dtype, int count) {
    if (dtype == FRIT_FLOAT32) {
        for (int i = 0; i < count; i++)
            chunk->reals[i] = (Float32){.bits = (uint32_t)chunk->bits[i]}.value;
    } else if (dtype == FRIT_FLOAT64) {
        apply_float_mode(chunk, count);
    } else if (dtype == FRIT_BOOL) {
        for (int i = 0; i < count; i++)
            chunk->bits[i] = chunk->bits[i] != 0;
    } else if (dtype_is(dtype, KIND_SIGNED)) {
        uint64_t sign = scalar_lowest(dtype);
        for (int i = 0; i < count; i++)
            chunk->bits[i] = (chunk->bits[i] ^ sign) - sign;
    }
}

void chunk_load(Chunk *chunk, frit_dtype dtype, const char *data, int64_t stride, int count) {
    int size = dtype_size(dtype);
    if (size == 1)
        load_bits(chunk, data, stride, count, 1);
    else if (size == 2)
        load_bits(chunk, data, stride, count, 2);
    else if (size == 4)
        load_bits(chunk, data, stride, count, 4);
    else
        load_bits(chunk, data, stride, count, 8);
    widen(chunk, dtype, count);
}

void chunk_store(Chunk *chunk, frit_dtype dtype, char *data, int count) {
    if (dtype == FRIT_FLOAT32) {
        for (int i = 0; i < count; i++)
            chunk->bits[i] = (Float32){.value = (float)chunk->reals[i]}.bits;
    } else if (dtype == FRIT_FLOAT64) {
        apply_float_mode(chunk, count);
    }
    int size = dtype_size(dtype);
    if (size == 1)
        store_bits(chunk, data, count, 1);
    else if (size == 2)
        store_bits(chunk, data, count, 2);
    else if (size == 4)
        store_bits(chunk, data, count, 4);
    else
        store_bits(chunk, data, count, 8);
}
