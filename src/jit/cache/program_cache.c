/* The life of a cache's entries: adding one, least-recently-used eviction, and statistics. */
#include "jit/cache/program_cache.h"

#include "jit/cache/settings.h"
#include "runtime/lock.h"

#include <stdlib.h>

frit_program_cache *frit_program_cache_new(frit_recompile policy, void (*release)(void *data)) {
    ProgramCache *cache =
        validate_recompile(policy) ? NULL : allocate_zeroed(sizeof *cache, "a cache");
    if (cache)
        *cache = (ProgramCache){.policy = policy, .release = release};
    return cache;
}

static void free_contents(const ProgramCache *cache, const CacheEntry *entry) {
    frit_program_free(entry->program);
    free(entry->signature);
    if (entry->data && cache->release)
        cache->release(entry->data);
}

void frit_program_cache_free(frit_program_cache *cache) {
    if (!cache)
        return;
    for (CacheEntry *entry = NULL; (entry = cache->entries); free(entry)) {
        cache->entries = entry->next;
        free_contents(cache, entry);
    }
    arena_free(&cache->arena);
    free(cache);
}

void reclaim_entry(ProgramCache *cache, CacheEntry *entry) {
    CacheEntry taken = {0};
    runtime_lock();
    int64_t calls = entry->calls; /* read first: it only rises, so no pin can be missed */
    if (entry->state == ENTRY_DROPPED && entry->pins == calls) {
        taken = (CacheEntry){
            .signature = entry->signature, .program = entry->program, .data = entry->data};
        entry->signature = NULL;
        entry->program = NULL;
        entry->data = NULL;
        entry->state = ENTRY_EMPTY;
    }
    runtime_unlock();
    free_contents(cache, &taken);
}

void unpin_entry(ProgramCache *cache, CacheEntry *entry) {
    entry->pins--;
    if (entry->state == ENTRY_DROPPED)
        reclaim_entry(cache, entry);
}

static void reclaim_dropped(ProgramCache *cache) {
    for (CacheEntry *entry = cache->entries; entry; entry = entry->next)
        if (entry->state == ENTRY_DROPPED)
            reclaim_entry(cache, entry);
}

void frit_program_cache_drop(frit_program_cache *cache, const void *data) {
    if (!cache)
        return;
    runtime_lock();
    for (CacheEntry *entry = cache->entries; entry; entry = entry->next)
        if (entry->state == ENTRY_LIVE && entry->data == data)
            entry->state = ENTRY_DROPPED;
    runtime_unlock();
    reclaim_dropped(cache);
}

CacheEntry *most_recent_entry(const ProgramCache *cache) {
    CacheEntry *newest = NULL;
    for (CacheEntry *entry = cache->entries; entry; entry = entry->next)
        if (entry->state == ENTRY_LIVE && (!newest || entry->last_use > newest->last_use))
            newest = entry;
    return newest;
}

/* Drops the least recently used entry, unless fewer than `capacity` are live. */
static bool evict_one(ProgramCache *cache, int capacity) {
    CacheEntry *oldest = NULL;
    int live = 0;
    for (CacheEntry *entry = cache->entries; entry; entry = entry->next) {
        if (entry->state != ENTRY_LIVE)
            continue;
        live++;
        if (!oldest || entry->last_use < oldest->last_use)
            oldest = entry;
    }
    if (!oldest || live < capacity)
        return false;
    oldest->state = ENTRY_DROPPED;
    return true;
}

static CacheEntry *empty_entry(ProgramCache *cache) {
    CacheEntry *entry = cache->entries;
    while (entry && entry->state != ENTRY_EMPTY)
        entry = entry->next;
    if (!entry && (entry = allocate_zeroed(sizeof *entry, "a cache"))) {
        entry->next = cache->entries;
        cache->entries = entry;
    }
    return entry;
}

CacheEntry *insert_entry(const frit_lookup *lookup, Program *program, void *data, int capacity) {
    ProgramCache *cache = lookup->internal.cache;
    uint64_t hash = signature_hash(lookup);
    Signature *signature = signature_new(lookup);
    runtime_lock();
    CacheEntry *entry = signature ? empty_entry(cache) : NULL;
    if (!entry) {
        runtime_unlock();
        free(signature);
        return NULL;
    }
    while (evict_one(cache, capacity))
        continue;
    entry->hash = hash;
    entry->signature = signature;
    entry->program = program_retain(program);
    entry->data = data;
    entry->pins++;
    entry->state = ENTRY_LIVE;
    mark_latest(cache, entry);
    count_compile(lookup);
    cache->disk_hits += frit_program_is_from_disk(program);
    cache->compiles++;
    runtime_unlock();
    reclaim_dropped(cache);
    return entry;
}

frit_program_cache_counts frit_program_cache_stats(const frit_program_cache *cache) {
    if (!cache)
        return (frit_program_cache_counts){0};
    frit_program_cache_counts counts = {.compiles = cache->compiles, .disk_hits = cache->disk_hits};
    for (const CacheEntry *entry = cache->entries; entry; entry = entry->next)
        counts.calls += entry->calls;
    return counts;
}

void *frit_program_cache_next_data(const frit_program_cache *cache, const void **cursor) {
    if (!cache || !cursor)
        return NULL;
    const CacheEntry *entry = *cursor;
    void *data = NULL;
    for (entry = entry ? entry->next : cache->entries; entry && !data; entry = entry->next) {
        *cursor = entry;
        data = entry->data;
    }
    return data;
}
