/* The monotonic clock. */
#ifndef FRIT_BASE_SYSTEM_CLOCK_H
#define FRIT_BASE_SYSTEM_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t nanoseconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t clock_nanoseconds(void) {
    return nanoseconds_on(CLOCK_MONOTONIC);
}

/* Several times quicker to read, but it moves only every few milliseconds. */
static inline int64_t coarse_nanoseconds(void) {
    return nanoseconds_on(CLOCK_MONOTONIC_COARSE);
}

#endif
