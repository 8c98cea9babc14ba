/* What compiled code can ask of its context's `sync` hook. */
#ifndef FRIT_BASE_SYNC_KIND_H
#define FRIT_BASE_SYNC_KIND_H

#include <stdint.h>

typedef enum SyncKind {
    SYNC_WAIT,           /* for every thread of the call */
    SYNC_WAIT_OR_CANCEL, /* the same, and tell all alike whether the call is cancelled */
    SYNC_POLL,           /* only tell this thread whether it is; the next wait tells the others */
    SYNC_COMMIT,         /* wait, and tell all alike whether any rank has failed; none can later */
    SYNC_LONG_WAIT,      /* as SYNC_WAIT_OR_CANCEL, where a thread may never come unless told */
    SYNC_FIRST_MARK,     /* from here on, the timing marks of a program that is being profiled */
} SyncKind;

/* What the threads of one call share. Compiled code knows only the first field. */
typedef struct CallContext {
    /* Does what a SyncKind says, and returns 0 unless the call is cancelled. Code asks about that
     * only until its first write to an argument. */
    int64_t (*sync)(struct CallContext *context, int64_t kind);
    void *observer; /* copied from the Launch */
} CallContext;

/* The threads that share a counter in a barrier, and the counters that share one above them. Cores
 * commonly share a third-level cache in eights. */
enum { BARRIER_FAN_IN = 8 };

/* The kind that has thread 0 perform this exchange. It reports a failure as SYNC_POLL does a
 * cancel. */
static inline int sync_exchange(int number) {
    return -1 - number;
}

typedef enum MarkKind { MARK_BEGIN, MARK_END, MARK_LOOP_STEP, MARK_KIND_COUNT } MarkKind;

static inline int sync_mark(int kernel, MarkKind kind) {
    return SYNC_FIRST_MARK + kernel * MARK_KIND_COUNT + (int)kind;
}

#endif
