/* The steps of a lookup that every call takes, inline for frit_function_call. */
#ifndef FRIT_JIT_CACHE_LOOKUP_H
#define FRIT_JIT_CACHE_LOOKUP_H

#include "jit/cache/program_cache.h"
#include "jit/options.h"

#include <frit/diagnostics.h>
#include <frit/resources.h>

/* Takes over a pin. */
static inline void hold(frit_lookup *lookup, CacheEntry *entry) {
    lookup->internal.held = entry;
    lookup->program = entry->program;
    lookup->data = entry->data;
}

/* Holds the entry if it has the lookup's signature. */
__attribute__((always_inline)) static inline bool
try_entry(frit_lookup *lookup, const frit_cache_key *key, CacheEntry *entry) {
    entry->pins++;
    if (entry->state != ENTRY_LIVE || !signature_matches(entry->signature, lookup, key)) {
        unpin_entry(lookup->internal.cache, entry);
        return false;
    }
    hold(lookup, entry);
    return true;
}

__attribute__((always_inline)) static inline frit_lookup_step
begin_lookup(frit_lookup *lookup, ProgramCache *cache, const frit_cache_key *key) {
    lookup->internal.cache = cache;
    lookup->internal.key = key;
    lookup->internal.held = NULL;
    lookup->internal.phase = LOOKUP_BEGUN;
    const Options *options = key->options;
    lookup->threads = options && options->threads ? options->threads : frit_get_threads();
    lookup->debug_nans =
        options && options->debug_nans ? options->debug_nans == TOGGLE_ON : frit_get_debug_nans();
    Device *device = NULL;
    if (!lookup->threads || lookup->debug_nans < 0 ||
        (key->argument_count && buffers_validate(key->arguments, key->argument_count, &device))) {
        lookup->internal.phase = LOOKUP_OVER;
        return FRIT_LOOKUP_FAILED;
    }
    lookup->internal.device = device;
    CacheEntry *latest = cache->latest;
    return latest && try_entry(lookup, key, latest) ? FRIT_LOOKUP_FOUND : FRIT_LOOKUP_CONTINUE;
}

/* Gives back the pin of an entry whose program was called. */
static inline void finish_call(ProgramCache *cache, CacheEntry *entry) {
    if (cache->latest != entry)
        mark_latest(cache, entry);
    entry->calls++;
    if (entry->state == ENTRY_DROPPED)
        reclaim_entry(cache, entry);
}

/* Takes a lookup whose key is not partial on from `step`, until it has a program: if need be, the
 * new reference that `make` returns. After a failure it has ended. */
frit_status find_or_make(frit_lookup *lookup, frit_lookup_step step,
                         Program *(*make)(frit_lookup *lookup, void *context), void *context);

#endif
