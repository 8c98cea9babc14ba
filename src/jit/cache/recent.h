/* A cache in memory: the programs of the signatures that were used last. Thread-safe. */
#ifndef FRIT_JIT_CACHE_RECENT_H
#define FRIT_JIT_CACHE_RECENT_H

#include "jit/cache/signature.h"
#include "runtime/program.h"

/* A place in a cache. It may be emptied and filled again, but not while it has users. */
typedef struct Variant {
    atomic_int users;
    uint64_t hash;
    Signature *signature;
    Program *program;
    struct Variant *next;
} Variant;

/* A zeroed Recent is empty. It changes only under runtime_lock. */
typedef struct Recent {
    _Atomic(Variant *) latest; /* the others follow it, in order of their last use */
    Variant *spare;            /* emptied ones */
} Recent;

/* Called with no lock held. Returns a new reference, or NULL with an error. */
typedef Program *(*ProgramMaker)(const Signature *signature, void *context);

/* The variant for a signature, which the caller must release; or NULL with an error. Of the threads
 * that miss the same one, only the first calls `make`. */
Variant *recent_acquire(Recent *recent, const Signature *signature, ProgramMaker make,
                        void *context);

static inline void recent_release(Variant *variant) {
    atomic_fetch_sub_explicit(&variant->users, 1, memory_order_release);
}

/* Words how a signature differs from the one that was used last. False if there is none. */
bool recent_describe_change(Recent *recent, const Signature *signature, char *text, size_t size);

/* No other thread may be using it. */
void recent_free(Recent *recent);

#endif
