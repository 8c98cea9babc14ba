/* Keys: signed integers, as wide as the elements that they stand for, and in the same order. */
#ifndef FRIT_NATIVE_SORT_KEYS_H
#define FRIT_NATIVE_SORT_KEYS_H

#include "native/native.h"

#include <string.h>

/* A float's key is its magnitude with its sign, so both zeros have one key. So do all NaNs. */
typedef struct KeyCode {
    int64_t nan;  /* the least magnitude of a NaN, or 0 for integers */
    int64_t flip; /* the bits to invert: the sign of an unsigned type, and all to descend */
} KeyCode;

SPECIALISED int64_t greatest_key(int size) {
    return size == 8 ? INT64_MAX : INT32_MAX;
}

SPECIALISED int64_t key_load(int size, const void *keys, int64_t i) {
    int64_t wide = 0;
    int32_t narrow = 0;
    memcpy(size == 8 ? (void *)&wide : (void *)&narrow, (const char *)keys + i * size,
           (size_t)size);
    return size == 8 ? wide : narrow;
}

SPECIALISED void key_store(int size, void *keys, int64_t i, int64_t key) {
    memcpy((char *)keys + i * size, &key, (size_t)size);
}

SPECIALISED int64_t key_encode(int size, KeyCode code, int64_t bits) {
    int64_t magnitude = bits & greatest_key(size);
    int64_t sign = -(int64_t)(bits < 0);
    int64_t real = magnitude >= code.nan ? code.nan : (magnitude ^ sign) - sign;
    return (code.nan ? real : bits) ^ code.flip;
}

SPECIALISED int64_t key_decode(int size, KeyCode code, int64_t key) {
    key ^= code.flip;
    return code.nan && key < 0 ? -key | ~greatest_key(size) : key;
}

/* Lomuto's partition without branches. Keys before `left` are already known to belong there. */
SPECIALISED int64_t partition_singly(int size, void *keys, int64_t left, int64_t next,
                                     int64_t count, int64_t pivot) {
    for (; next < count; next++) {
        int64_t key = key_load(size, keys, next);
        key_store(size, keys, next, key_load(size, keys, left));
        key_store(size, keys, left, key);
        left += key <= pivot;
    }
    return left;
}

/* Returns whether the element is one that its key does not give back: -0 or a NaN. */
SPECIALISED bool encode_one(int size, KeyCode code, const void *elements, void *keys, int64_t i) {
    int64_t bits = key_load(size, elements, i);
    key_store(size, keys, i, key_encode(size, code, bits));
    return code.nan && (bits == ~greatest_key(size) || (bits & greatest_key(size)) >= code.nan);
}

/* The inner loops of a sort, for one size of key on one kind of processor. Those that give a bool
 * say whether encode_one would for any element. */
typedef struct KeyLoops {
    int size;
    int few; /* the most keys for sort_few; at least 16 */
    bool (*encode)(KeyCode code, const void *elements, void *keys, int64_t count);
    void (*decode)(KeyCode code, void *keys, int64_t count);
    /* Moves the keys that are not above the pivot to the front, and returns their number. */
    int64_t (*partition)(void *keys, int64_t count, int64_t pivot);
    /* Encodes, sorts and decodes. It may work in place. */
    bool (*sort_few)(KeyCode code, const void *elements, void *sorted, int64_t count);
} KeyLoops;

/* Defines loops_SIZE from the file's own functions of those names, which take the size first. */
#define DEFINE_KEY_LOOPS(attributes, size, few)                                                \
    attributes bool encode_##size(KeyCode code, const void *from, void *to, int64_t count) {   \
        return encode(size, code, from, to, count);                                            \
    }                                                                                          \
    attributes void decode_##size(KeyCode code, void *keys, int64_t count) {                   \
        decode(size, code, keys, count);                                                       \
    }                                                                                          \
    attributes int64_t partition_##size(void *keys, int64_t count, int64_t pivot) {            \
        return partition(size, keys, count, pivot);                                            \
    }                                                                                          \
    attributes bool sort_few_##size(KeyCode code, const void *from, void *to, int64_t count) { \
        return sort_few(size, code, from, to, count);                                          \
    }                                                                                          \
    static const KeyLoops loops_##size = {                                                     \
        size, few, encode_##size, decode_##size, partition_##size, sort_few_##size}

const KeyLoops *scalar_key_loops(int size);
/* NULL unless this processor has AVX2. */
const KeyLoops *vector_key_loops(int size);

#endif
