/* The positions that a range picks from an axis. */
#ifndef FRIT_BASE_PROGRESSION_H
#define FRIT_BASE_PROGRESSION_H

#include "base/integer.h"
#include "base/shape.h"

#include <frit/ops.h>

typedef struct Progression {
    int64_t start, step, length;
} Progression;

static inline int64_t resolve_bound(int64_t bound, int64_t extent, bool backward) {
    return clamp64(bound < 0 ? bound + extent : bound, -(int64_t)backward, extent - backward);
}

/* The range's step is not zero. */
static inline Progression range_resolve(frit_range range, int64_t extent) {
    int64_t step = clamp64(range.step, -MAX_ELEMENTS, MAX_ELEMENTS);
    int64_t start = resolve_bound(range.start, extent, step < 0);
    int64_t stop = resolve_bound(range.stop, extent, step < 0);
    int64_t length = step < 0 ? ceil_div(start - stop, -step) : ceil_div(stop - start, step);
    return (Progression){start, step, max64(length, 0)};
}

#endif
