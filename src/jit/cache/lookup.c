/* Lookups: try the previous call's entry, then every entry with the same hash, and then claim the
 * compile. Callers that need a program that is claimed wait for it ("single flight"). Only
 * claiming, waiting and adding take the lock. */
#include "jit/cache/lookup.h"

#include "base/cancel.h"
#include "runtime/lock.h"

#include <frit/cancel.h>
#include <pthread.h>
#include <stdlib.h>

_Static_assert(sizeof(frit_lookup) == 104, "bindings without a C compiler reserve this much");

enum { MAX_NESTED_TRACES = 64, WAIT_MILLISECONDS = 50 };

/* A trace and compile in progress. */
typedef struct frit_cache_claim {
    const ProgramCache *cache;
    uint64_t hash;
    uintptr_t caller; /* a task or a thread */
    int capacity;     /* the setting, which is read early so that a bad one wastes no compile */
    struct frit_cache_claim *next;
} Claim;

static Claim *claims; /* of all caches, and guarded by runtime_lock */

static uintptr_t caller_of(const frit_cache_key *key) {
    return key->task ? (uintptr_t)key->task : (uintptr_t)pthread_self();
}

/* Only the thread that forked lives on in the child, so nobody may wait for the others. */
static void drop_orphaned_claims(void) {
    for (Claim **link = &claims; *link;) {
        if ((*link)->caller == (uintptr_t)pthread_self())
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, drop_orphaned_claims);
}

/* With the lock held. A caller that is inside a tracer never waits, since the one that it would
 * wait for may be waiting for it; at worst, a program is compiled twice. */
static frit_lookup_step choose_step(const frit_lookup *lookup) {
    const frit_cache_key *key = lookup->internal.key;
    if (lookup->internal.cache->compiles != lookup->internal.compiles)
        return FRIT_LOOKUP_CONTINUE; /* the search may have missed a new program */
    int depth = 0;
    bool is_claimed = false;
    for (const Claim *claim = claims; claim; claim = claim->next) {
        bool is_own = claim->caller == caller_of(key);
        bool is_same =
            claim->cache == lookup->internal.cache && claim->hash == lookup->internal.hash;
        if (is_own && is_same && !key->is_partial) {
            fail(FRIT_ERROR_VALUE, "a tracer called its function with the signature being traced");
            return FRIT_LOOKUP_FAILED;
        }
        depth += is_own;
        is_claimed |= is_same;
    }
    if (depth >= MAX_NESTED_TRACES) {
        fail(FRIT_ERROR_LIMIT, "traces are nested more than %d deep", MAX_NESTED_TRACES);
        return FRIT_LOOKUP_FAILED;
    }
    return is_claimed && depth == 0 ? FRIT_LOOKUP_WAIT : FRIT_LOOKUP_COMPILE;
}

/* With the lock held. */
static frit_lookup_step claim_compile(frit_lookup *lookup) {
    int capacity = frit_cache_get_programs();
    Claim *claim = capacity ? allocate_zeroed(sizeof *claim, "a cache") : NULL;
    if (!claim)
        return FRIT_LOOKUP_FAILED;
    *claim = (Claim){lookup->internal.cache, lookup->internal.hash, caller_of(lookup->internal.key),
                     capacity, claims};
    claims = lookup->internal.claim = claim;
    CacheEntry *previous = most_recent_entry(claim->cache);
    if (previous) {
        previous->pins++;
        hold(lookup, previous);
    }
    return FRIT_LOOKUP_COMPILE;
}

static void give_up_claim(frit_lookup *lookup) {
    runtime_lock();
    Claim **link = &claims;
    while (*link && *link != lookup->internal.claim)
        link = &(*link)->next;
    if (*link) /* a fork drops the claims of tasks */
        *link = (*link)->next;
    runtime_notify();
    runtime_unlock();
    free(lookup->internal.claim);
}

static void let_go(frit_lookup *lookup) {
    if (lookup->internal.held)
        unpin_entry(lookup->internal.cache, lookup->internal.held);
    lookup->internal.held = NULL;
    lookup->program = lookup->data = NULL;
}

frit_lookup_step frit_lookup_begin(frit_lookup *lookup, frit_program_cache *cache,
                                   const frit_cache_key *key) {
    if (lookup && cache && key)
        return begin_lookup(lookup, cache, key);
    if (lookup)
        *lookup = (frit_lookup){0};
    fail(FRIT_ERROR_VALUE, "lookup_begin: the lookup, the cache or the key is NULL");
    return FRIT_LOOKUP_FAILED;
}

static frit_status require_search(const frit_lookup *lookup) {
    if (!lookup || lookup->internal.phase == LOOKUP_OVER ||
        lookup->internal.phase == LOOKUP_COMPILING)
        return fail(FRIT_ERROR_VALUE, "the lookup is NULL, is over, or is to compile");
    const frit_cache_key *key = lookup->internal.key;
    if (key->statics_size && !key->statics)
        return fail(FRIT_ERROR_VALUE, "the %zu static bytes are NULL", key->statics_size);
    return FRIT_OK;
}

frit_lookup_step frit_lookup_next(frit_lookup *lookup) {
    if (require_search(lookup))
        return FRIT_LOOKUP_FAILED;
    if (lookup->internal.phase == LOOKUP_BEGUN) {
        lookup->internal.phase = LOOKUP_SEARCHING;
        lookup->internal.hash = signature_hash(lookup);
        lookup->internal.compiles = lookup->internal.cache->compiles;
        lookup->internal.next = lookup->internal.cache->entries;
        lookup->internal.tried = lookup->internal.held;
    }
    let_go(lookup);
    for (CacheEntry *entry = lookup->internal.next; entry; entry = entry->next) {
        if (entry->hash == lookup->internal.hash && entry != lookup->internal.tried &&
            try_entry(lookup, lookup->internal.key, entry)) {
            lookup->internal.next = entry->next;
            return FRIT_LOOKUP_FOUND;
        }
    }
    runtime_lock();
    frit_lookup_step step = choose_step(lookup);
    if (step == FRIT_LOOKUP_COMPILE)
        step = claim_compile(lookup);
    runtime_unlock();
    /* After a wait, the search starts again. */
    lookup->internal.phase = step == FRIT_LOOKUP_COMPILE ? LOOKUP_COMPILING : LOOKUP_BEGUN;
    return step;
}

frit_status frit_lookup_wait(frit_lookup *lookup, int milliseconds) {
    if (require_search(lookup))
        return FRIT_ERROR_VALUE;
    runtime_lock();
    bool timed_out = choose_step(lookup) == FRIT_LOOKUP_WAIT && !runtime_wait(milliseconds);
    runtime_unlock();
    CancelToken *token = current_cancel_token();
    if (timed_out && token && token->check && token->check(token->user))
        frit_cancel(token);
    return cancel_token_is_cancelled(token) ? fail_cancelled() : FRIT_OK;
}

frit_status frit_lookup_add(frit_lookup *lookup, frit_program *program, void *data) {
    if (require_claim(lookup))
        return FRIT_ERROR_VALUE;
    if (!program)
        return fail(FRIT_ERROR_VALUE, "lookup_add: the program is NULL");
    CacheEntry *entry = insert_entry(lookup, program, data, lookup->internal.claim->capacity);
    if (!entry)
        return FRIT_ERROR_MEMORY;
    give_up_claim(lookup);
    let_go(lookup);
    hold(lookup, entry);
    lookup->internal.phase = LOOKUP_OVER;
    return FRIT_OK;
}

void frit_lookup_end(frit_lookup *lookup, bool was_called) {
    if (!lookup)
        return;
    if (lookup->internal.phase == LOOKUP_COMPILING) {
        give_up_claim(lookup);
        was_called = false;
    }
    CacheEntry *entry = lookup->internal.held;
    lookup->internal.held = NULL;
    lookup->internal.phase = LOOKUP_OVER;
    if (entry && was_called)
        finish_call(lookup->internal.cache, entry);
    else if (entry)
        unpin_entry(lookup->internal.cache, entry);
}

frit_status find_or_make(frit_lookup *lookup, frit_lookup_step step,
                         Program *(*make)(frit_lookup *lookup, void *context), void *context) {
    while (step == FRIT_LOOKUP_CONTINUE ||
           (step == FRIT_LOOKUP_WAIT && !frit_lookup_wait(lookup, WAIT_MILLISECONDS)))
        step = frit_lookup_next(lookup);
    if (step == FRIT_LOOKUP_FOUND)
        return FRIT_OK;
    Program *program = step == FRIT_LOOKUP_COMPILE ? make(lookup, context) : NULL;
    frit_status status = program ? frit_lookup_add(lookup, program, NULL) : frit_last_status();
    frit_program_free(program);
    if (status)
        frit_lookup_end(lookup, false);
    return status;
}
