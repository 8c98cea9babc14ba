/* Places temporaries in one area, by a linear scan over their live ranges with best-fit reuse. */
#ifndef FRIT_PASSES_SCHEDULE_SLOTS_H
#define FRIT_PASSES_SCHEDULE_SLOTS_H

#include "base/arena.h"

/* A piece of the workspace. */
typedef struct Slot {
    int64_t bytes;
    int64_t offset;
    bool is_private; /* each thread has its own, and `offset` is within the thread's area */
    int first, last; /* when it is live: in steps, stages or launches, as its planner counts */
} Slot;

typedef VEC(Slot *) SlotVec;

/* Assigns offsets from `base` up, and returns the top. They are as aligned as the base and the
 * sizes are. Reorders the list. */
int64_t assign_offsets(Arena *arena, SlotVec slots, int64_t base);

#endif
