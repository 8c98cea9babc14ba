/* The cache of programs by signature, for those who write a binding. frit_function is built on it.
 *
 * A cache holds the programs of one function. It bounds their number, counts compiles and calls,
 * lets one caller compile while the others that need the same program wait, and applies the
 * recompile policy (frit/cache.h). The binding does the tracing, and compares whatever it cannot
 * put in bytes, such as static objects and guards on the host's state. It does both between the
 * steps of a lookup, with no lock held and none of frit's frames on its stack:
 *
 *     frit_lookup lookup;
 *     frit_lookup_step step = frit_lookup_begin(&lookup, cache, &key);
 *     for (; step != FRIT_LOOKUP_FAILED; step = frit_lookup_next(&lookup)) {
 *         if (step == FRIT_LOOKUP_FOUND && fits(lookup.data, call))
 *             break;
 *         if (step == FRIT_LOOKUP_WAIT && frit_lookup_wait(&lookup, 50))
 *             break;
 *         if (step == FRIT_LOOKUP_COMPILE) {
 *             ... frit_lookup_review, then trace and compile, then frit_lookup_add ...
 *             break;
 *         }
 *     }
 *     ... unless something has failed, run lookup.program ...
 *     frit_lookup_end(&lookup, has_run);
 *
 * Any number of lookups may use one cache at once, and may nest. One that finds its program takes
 * no lock. */
#ifndef FRIT_PROGRAM_CACHE_H
#define FRIT_PROGRAM_CACHE_H

#include <frit/cache.h>

typedef struct frit_program_cache frit_program_cache;

/* `release`, which may be NULL, is given a program's data once the program has been dropped and no
 * lookup holds it. It runs with no lock held, inside some call on this cache or on a lookup in it,
 * and may call frit. */
FRIT_API frit_program_cache *frit_program_cache_new(frit_recompile policy,
                                                    void (*release)(void *data));
/* Every lookup in it must have ended. */
FRIT_API void frit_program_cache_free(frit_program_cache *cache);

typedef struct frit_program_cache_counts {
    int64_t compiles;  /* programs that were added */
    int64_t disk_hits; /* those of them whose code came from the disk cache */
    int64_t calls;     /* lookups that ended in a call */
} frit_program_cache_counts;

/* Zeros for NULL. */
FRIT_API frit_program_cache_counts frit_program_cache_stats(const frit_program_cache *cache);

/* Lists the data that the cache has not released, for a garbage collector. `*cursor` starts as
 * NULL, and the list ends with NULL. It takes no lock, and releases nothing. */
FRIT_API void *frit_program_cache_next_data(const frit_program_cache *cache, const void **cursor);

/* Drops the programs that have this data, such as one whose guards will never hold again. */
FRIT_API void frit_program_cache_drop(frit_program_cache *cache, const void *data);

/* A call, as the cache sees it. Every field may be zero. It must outlive the lookup. */
typedef struct frit_cache_key {
    /* The cache compares the types, shapes and device of the buffers, the bytes, and the settings
     * for threads and NaNs. `options` may fix those settings. */
    frit_buffer *const *arguments;
    int argument_count;
    const void *statics;
    size_t statics_size;
    const frit_options *options;

    /* Whether the binding compares more than that, and so may pass over a program that is found. */
    bool is_partial;

    /* The rest is not read by frit_lookup_begin, so a call like the one before can leave it out. */

    /* A hash of what else the binding compares, to narrow the search. A lookup waits for a compile
     * only if this is equal too. */
    uint64_t hash;
    /* Up to FRIT_RECOMPILE_WARNING_COUNT programs with one nonzero family count as one compile for
     * the recompile policy. Python makes a family of the calls that differ only in bools. */
    uint64_t family;
    /* Who is calling, if tasks share threads or move between them. NULL stands for the thread. */
    const void *task;
} frit_cache_key;

typedef struct frit_lookup {
    /* A program and its data. They are borrowed, and live until the next step or the end. */
    frit_program *program;
    void *data;
    /* The settings of the signature. A binding that compiles with others corrects these. */
    int threads;
    int debug_nans; /* 0 or 1 */

    struct {
        frit_program_cache *cache;
        const frit_cache_key *key;
        void *device;
        struct frit_cache_entry *held, *tried, *next;
        struct frit_cache_claim *claim;
        int64_t compiles;
        uint64_t hash;
        int phase;
    } internal;
} frit_lookup;

typedef enum frit_lookup_step {
    FRIT_LOOKUP_FAILED,
    /* `program` has the key's signature. To pass over it, take the next step. */
    FRIT_LOOKUP_FOUND,
    /* Nothing yet. Take the next step. */
    FRIT_LOOKUP_CONTINUE,
    /* Another caller is compiling what may be the program. Wait, and take the next step. */
    FRIT_LOOKUP_WAIT,
    /* There is none, and others that need it now wait for this lookup to add one or to end.
     * `program` and `data` are those of the previous call, or NULL if there was none. */
    FRIT_LOOKUP_COMPILE,
} frit_lookup_step;

/* Tries the program of the previous call. `lookup` need not be initialised, and must be ended
 * whatever this returns. One thread at a time may use it. */
FRIT_API frit_lookup_step frit_lookup_begin(frit_lookup *lookup, frit_program_cache *cache,
                                            const frit_cache_key *key);

/* Offers the other programs in turn, and then has the caller wait or compile. A caller that is
 * itself compiling never waits. It fails if it is compiling this very key, unless that is partial,
 * or if its compiles are nested more than 64 deep. */
FRIT_API frit_lookup_step frit_lookup_next(frit_lookup *lookup);

/* Blocks until the other compile has ended, or for about this long. It fails if the thread's cancel
 * token is cancelled, and asks the token's check if the time runs out. */
FRIT_API frit_status frit_lookup_wait(frit_lookup *lookup, int milliseconds);

/* What the policy asks of the caller before it compiles: nothing (FRIT_RECOMPILE_ALLOW), to warn,
 * or to fail instead. FRIT_RECOMPILE_DEFAULT, with an error, if a setting is bad. */
FRIT_API frit_recompile frit_lookup_review(frit_lookup *lookup);

/* Words that warning or failure for the function `name`, cut to `size` bytes. `change` says what
 * the binding found to differ from the previous call; if it is NULL, the cache says what it found.
 * `name` may be NULL too. */
FRIT_API frit_status frit_lookup_explain(const frit_lookup *lookup, const char *name,
                                         const char *change, char *text, size_t size);

/* Adds a program under the key as it is now, since tracing may have changed it, and makes it the
 * lookup's. The cache takes a reference of its own, and owns `data` unless this fails. */
FRIT_API frit_status frit_lookup_add(frit_lookup *lookup, frit_program *program, void *data);

/* If `was_called`, the lookup's program counts as called, and is the last to be evicted. */
FRIT_API void frit_lookup_end(frit_lookup *lookup, bool was_called);

#endif
