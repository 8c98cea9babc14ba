#include "passes/schedule/slots.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

typedef struct Gap {
    int64_t offset, bytes;
} Gap;

/* Free gaps in order of offset, none touching another, all below `top`. */
typedef struct Area {
    VEC(Gap) gaps;
    int64_t top;
} Area;

static void remove_gap(Area *area, Gap *gap) {
    memmove(gap, gap + 1, (size_t)(area->gaps.items + --area->gaps.count - gap) * sizeof *gap);
}

/* From the tightest gap that fits, or else from the top. */
static int64_t take(Area *area, int64_t bytes) {
    Gap *best = NULL;
    VEC_EACH (gap, area->gaps) {
        bool fits = gap->bytes >= bytes;
        if (fits ? !best || gap->bytes < best->bytes
                 : !best && gap->offset + gap->bytes == area->top)
            best = gap;
    }
    int64_t offset = best ? best->offset : area->top;
    area->top = max64(area->top, offset + bytes);
    if (best && best->bytes > bytes)
        *best = (Gap){offset + bytes, best->bytes - bytes};
    else if (best)
        remove_gap(area, best);
    return offset;
}

static void give_back(Arena *arena, Area *area, Gap freed) {
    (void)VEC_PUSH(arena, area->gaps, freed);
    Gap *first = area->gaps.items;
    Gap *gap = first + area->gaps.count - 1;
    for (; gap > first && gap[-1].offset > freed.offset; gap--)
        gap[0] = gap[-1];
    *gap = freed;
    if (gap < first + area->gaps.count - 1 && gap->offset + gap->bytes == gap[1].offset) {
        gap->bytes += gap[1].bytes;
        remove_gap(area, gap + 1);
    }
    if (gap > first && gap[-1].offset + gap[-1].bytes == gap->offset) {
        gap[-1].bytes += gap->bytes;
        remove_gap(area, gap);
    }
}

/* Slots that begin together go largest first. Ties fall to the order in which slots were listed,
 * which `offset` holds until it is assigned, so that a plan is the same on every run. */
static int compare_beginnings(const void *a, const void *b) {
    const Slot *x = *(Slot *const *)a;
    const Slot *y = *(Slot *const *)b;
    if (x->first != y->first)
        return x->first - y->first;
    if (x->bytes != y->bytes)
        return x->bytes < y->bytes ? 1 : -1;
    return (int)(x->offset - y->offset);
}

static int compare_ends(const void *a, const void *b) {
    return (*(Slot *const *)a)->last - (*(Slot *const *)b)->last;
}

int64_t assign_offsets(Arena *arena, SlotVec slots, int64_t base) {
    Area area = {.top = base};
    if (!slots.count)
        return base;
    for (int i = 0; i < slots.count; i++)
        slots.items[i]->offset = i;
    size_t count = (size_t)slots.count;
    Slot **ending = (Slot **)arena_copy(arena, (void *)slots.items, count * sizeof(Slot *));
    qsort((void *)slots.items, count, sizeof(Slot *), compare_beginnings);
    qsort((void *)ending, count, sizeof(Slot *), compare_ends);
    VEC_EACH (slot, slots) {
        for (; (*ending)->last < (*slot)->first; ending++)
            give_back(arena, &area, (Gap){(*ending)->offset, (*ending)->bytes});
        (*slot)->offset = take(&area, (*slot)->bytes);
        if (area.top > (int64_t)1 << 52)
            arena_fail(arena, FRIT_ERROR_LIMIT, "the workspace is over the limit of 2^52 bytes");
    }
    return area.top;
}
