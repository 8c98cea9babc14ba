/* The entries of a program cache, which lookups read without a lock.
 *
 * An entry is never freed or unlinked before its cache is: it is emptied and filled again. So any
 * pointer to one stays valid, and the only question is whether its contents do. A reader pins the
 * entry and then checks that it is live; eviction marks it dropped and then checks for pins. Both
 * are sequentially consistent, so at least one sees the other (as in Dekker's algorithm). Whoever
 * finds a dropped entry with no pins empties it. States change only under runtime_lock. */
#ifndef FRIT_JIT_CACHE_PROGRAM_CACHE_H
#define FRIT_JIT_CACHE_PROGRAM_CACHE_H

#include "jit/cache/signature.h"
#include "runtime/program.h"

typedef enum CacheEntryState { ENTRY_EMPTY, ENTRY_LIVE, ENTRY_DROPPED } CacheEntryState;

typedef struct frit_cache_entry {
    /* It is pinned while these differ. A pin is given back by lowering `pins`, or after a call by
     * raising `calls`, so counting a call costs no further atomic operation. */
    _Atomic int64_t pins, calls;
    _Atomic CacheEntryState state;
    _Atomic uint64_t hash;    /* to skip an entry without pinning it */
    _Atomic int64_t last_use; /* the cache's clock when it last became the latest */
    Signature *signature;
    Program *program;
    void *_Atomic data;
    struct frit_cache_entry *next;
} CacheEntry;

/* A zeroed one is empty, and follows the process's policy. */
typedef struct frit_program_cache {
    CacheEntry *_Atomic entries;
    CacheEntry *_Atomic latest; /* that of the previous call, which may have been dropped since */
    _Atomic int64_t clock, compiles, disk_hits;
    void (*release)(void *data);

    /* For the recompile policy, and guarded by runtime_lock. */
    frit_recompile policy;
    Arena arena;
    VEC(uint64_t) families; /* of each compile that had one */
    int64_t counted_compiles;
    bool has_warned;
} ProgramCache;

/* The `phase` of a frit_lookup. It is over once it has failed, added a program or ended. */
enum { LOOKUP_OVER, LOOKUP_BEGUN, LOOKUP_SEARCHING, LOOKUP_COMPILING };

static inline void mark_latest(ProgramCache *cache, CacheEntry *entry) {
    entry->last_use = ++cache->clock;
    cache->latest = entry;
}

static inline frit_status require_claim(const frit_lookup *lookup) {
    if (!lookup || lookup->internal.phase != LOOKUP_COMPILING)
        return fail(FRIT_ERROR_VALUE, "the lookup is NULL, or has not been told to compile");
    return FRIT_OK;
}

/* With the lock held: the live entry that was used last, or NULL. */
CacheEntry *most_recent_entry(const ProgramCache *cache);

/* Empties the entry if it has been dropped and is not pinned. The lock must not be held. */
void reclaim_entry(ProgramCache *cache, CacheEntry *entry);
/* Gives back a pin, and does the same. */
void unpin_entry(ProgramCache *cache, CacheEntry *entry);

/* Adds a program for the lookup's key, and evicts the least recently used beyond `capacity`.
 * Returns its entry, pinned; or NULL with an error. */
CacheEntry *insert_entry(const frit_lookup *lookup, Program *program, void *data, int capacity);

/* In recompiles.c, with the lock held: notes for the recompile policy that the lookup has compiled.
 */
void count_compile(const frit_lookup *lookup);

#endif
