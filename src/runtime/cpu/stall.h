/* Decides when calls should run on one thread because the cores are shared.
 *
 * OpenMP spins at both ends of a region, so a thread that has no core can hold up a short call for
 * a whole time slice. That loss is measured as how much longer a region took than the work of all
 * its threads put together, which is what one thread would have needed. Uneven work never adds to
 * it. Losses go into a leaky bucket, so the cost of waking the team after a pause does not add up
 * either. When the bucket overflows, calls run on one thread for a while, with exponential backoff.
 *
 * Times are in nanoseconds. Threads may race on a monitor: a lost update only delays a decision. */
#ifndef FRIT_RUNTIME_CPU_STALL_H
#define FRIT_RUNTIME_CPU_STALL_H

#include "base/integer.h"

#include <stdatomic.h>
#include <stdbool.h>

enum {
    STALL_OVERHEAD = 50000,        /* what a healthy region may cost */
    STALL_FORGIVENESS = 8,         /* the bucket leaks one part in this many of all time */
    STALL_LARGEST_LOSS = 4000000,  /* the most that one region adds */
    STALL_PATIENCE = 10000000,     /* the bucket's size */
    STALL_FIRST_REST = 20000000,   /* how long calls then stay on one thread */
    STALL_LONGEST_REST = 640000000 /* rests double up to this while the team keeps stalling */
};

/* A zeroed monitor has seen no stall. */
typedef struct StallMonitor {
    _Atomic int64_t lost;
    _Atomic int64_t last_region; /* when it ended */
    _Atomic int64_t rest;
    _Atomic int64_t rest_end;
} StallMonitor;

static inline bool stall_is_resting(const StallMonitor *monitor, int64_t now) {
    return now < monitor->rest_end;
}

/* Records a region that ended at `now`, and whose threads did `work` between them. */
static inline void stall_record(StallMonitor *monitor, int64_t now, int64_t elapsed, int64_t work) {
    /* A region's own time is forgiven before its loss is capped, or a long stall would be free. */
    int64_t forgiven = max64(0, now - elapsed - monitor->last_region) / STALL_FORGIVENESS;
    int64_t loss =
        min64(elapsed - elapsed / STALL_FORGIVENESS - work - STALL_OVERHEAD, STALL_LARGEST_LOSS);
    int64_t lost = max64(0, max64(0, monitor->lost - forgiven) + loss);
    if (lost > STALL_PATIENCE) {
        bool relapsed = now - monitor->rest_end < STALL_LONGEST_REST;
        int64_t rest = relapsed ? 2 * monitor->rest : 0;
        monitor->rest = clamp64(rest, STALL_FIRST_REST, STALL_LONGEST_REST);
        monitor->rest_end = now + monitor->rest;
        lost = 0;
    }
    atomic_store_explicit(&monitor->lost, lost, memory_order_relaxed);
    atomic_store_explicit(&monitor->last_region, now, memory_order_relaxed);
}

#endif
