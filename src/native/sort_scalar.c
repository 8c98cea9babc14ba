/* The inner loops of a sort, for any processor. */
#include "native/sort_keys.h"

enum { FEW_KEYS = 16 };

SPECIALISED bool encode(int size, KeyCode code, const void *elements, void *keys, int64_t count) {
    bool is_lossy = false;
    for (int64_t i = 0; i < count; i++)
        is_lossy |= encode_one(size, code, elements, keys, i);
    return is_lossy;
}

SPECIALISED void decode(int size, KeyCode code, void *keys, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        key_store(size, keys, i, key_decode(size, code, key_load(size, keys, i)));
}

SPECIALISED int64_t partition(int size, void *keys, int64_t count, int64_t pivot) {
    return partition_singly(size, keys, 0, 0, count, pivot);
}

/* By insertion. */
SPECIALISED bool sort_few(int size, KeyCode code, const void *elements, void *keys, int64_t count) {
    bool is_lossy = encode(size, code, elements, keys, count);
    for (int64_t i = 1; i < count; i++) {
        int64_t key = key_load(size, keys, i);
        int64_t at = i;
        for (; at && key_load(size, keys, at - 1) > key; at--)
            key_store(size, keys, at, key_load(size, keys, at - 1));
        key_store(size, keys, at, key);
    }
    decode(size, code, keys, count);
    return is_lossy;
}

DEFINE_KEY_LOOPS(static, 4, FEW_KEYS);
DEFINE_KEY_LOOPS(static, 8, FEW_KEYS);

const KeyLoops *scalar_key_loops(int size) {
    return size == 8 ? &loops_8 : &loops_4;
}
