/* What compiled code can ask of its context's `sync` hook. Freestanding. */
#ifndef FRIT_BASE_SYNC_KIND_H
#define FRIT_BASE_SYNC_KIND_H

typedef enum SyncKind {
    SYNC_WAIT,           /* for every thread of the call */
    SYNC_WAIT_OR_CANCEL, /* the same, and tell all alike whether the call is cancelled */
    SYNC_POLL,           /* only tell this thread whether it is; the next wait tells the others */
} SyncKind;

#endif
