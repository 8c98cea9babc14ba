#include "base/hash.h"

#include <string.h>

typedef struct HashSlot {
    uint64_t hash;
    void *item;
} HashSlot;

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    const char *bytes = data;
    uint64_t word = 0;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = hash_mix(hash, word);
    }
    word = 0;
    if (size)
        memcpy(&word, bytes, size);
    return hash_mix(hash, word ^ (uint64_t)size << 56);
}

uint64_t hash_string(const char *string) {
    return hash_bytes(0, string, strlen(string));
}

void *hash_set_find(const HashSet *set, uint64_t hash,
                    bool (*matches)(const void *item, const void *key), const void *key) {
    if (!set->capacity)
        return NULL;
    size_t mask = set->capacity - 1;
    for (size_t i = hash & mask; set->slots[i].item; i = (i + 1) & mask)
        if (set->slots[i].hash == hash && matches(set->slots[i].item, key))
            return set->slots[i].item;
    return NULL;
}

static void place(HashSlot *slots, size_t capacity, HashSlot slot) {
    size_t i = slot.hash & (capacity - 1);
    while (slots[i].item)
        i = (i + 1) & (capacity - 1);
    slots[i] = slot;
}

bool hash_set_add(Arena *arena, HashSet *set, uint64_t hash, void *item) {
    if (2 * set->count >= set->capacity) {
        size_t capacity = set->capacity ? 2 * set->capacity : 32;
        HashSlot *slots = NEW_ARRAY(arena, HashSlot, capacity);
        if (!slots)
            return false;
        for (size_t i = 0; i < set->capacity; i++)
            if (set->slots[i].item)
                place(slots, capacity, set->slots[i]);
        set->slots = slots;
        set->capacity = capacity;
    }
    place(set->slots, set->capacity, (HashSlot){hash, item});
    set->count++;
    return true;
}
