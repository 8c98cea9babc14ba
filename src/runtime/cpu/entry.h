/* The calling convention of compiled code, and the launcher that honours it.  */
#ifndef FRIT_RUNTIME_CPU_ENTRY_H
#define FRIT_RUNTIME_CPU_ENTRY_H

#include "base/cancel.h"
#include "base/sync_kind.h"

#include <stdbool.h>
#include <stdint.h>

enum { ENTRY_DONE = 0, ENTRY_CANCELLED = -1 }; /* a positive result is 1 + the check that failed */

enum { WORKSPACE_ALIGNMENT = 64 };

/* Each of `threads` threads calls the entry, with its own `thread`, and gets the same result. The
 * work is cut into tasks at compile time, so any number of threads gives the same bits.
 *
 * `table` points to the arguments, then the outputs, then the constants, each dense and aligned as
 * one element. An output that replaces an argument has the argument's pointer; nothing else that is
 * written overlaps. `workspace` has WORKSPACE_ALIGNMENT, and its contents do not matter. */
typedef int64_t (*Entry)(void *const *table, void *workspace, CallContext *context, int64_t thread,
                         int64_t threads);

typedef struct Launch {
    Entry entry;
    int threads; /* the most that have work */
    bool flush_subnormals;
    bool keep_team; /* never fall back to one thread; for tests of how threads share work */
    void *observer; /* for a profile, whose entry wraps the compiled one */
    /* For code that has exchanges: does a sync_exchange or SYNC_COMMIT, on the calling thread.
     * False stops the call as a cancel does. */
    bool (*take_part)(void *call, int64_t kind);
    void *call; /* take_part's first argument */
} Launch;

/* Runs the entry on a team of threads, and returns its result. `token` may be NULL. */
int64_t launch(const Launch *code, void *const *table, void *workspace, CancelToken *token);

/* False in a forked child, where an OpenMP region would wait for threads that are gone. */
bool can_start_threads(void);

#endif
