/* Hashing, and a set of pointers looked up by hash. Hashes are not for storage or security. */
#ifndef FRIT_BASE_HASH_H
#define FRIT_BASE_HASH_H

#include "base/arena.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U + 1;
    return hash ^ (hash >> 29);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);
uint64_t hash_string(const char *string);

/* A zeroed HashSet is empty. */
typedef struct HashSet {
    struct HashSlot *slots;
    size_t count;
    size_t capacity;
} HashSet;

/* The item with this hash for which `matches` holds, or NULL. */
void *hash_set_find(const HashSet *set, uint64_t hash,
                    bool (*matches)(const void *item, const void *key), const void *key);

/* False if memory ran out. */
bool hash_set_add(Arena *arena, HashSet *set, uint64_t hash, void *item);

#endif
