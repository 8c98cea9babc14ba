/* Plans the workspace: a shared area, and then an area for each thread.
 *
 * A temporary that never leaves its band is private, and holds one tile of rows. Private memory can
 * be reused from one step to the next; shared memory only across a barrier. */
#include "base/integer.h"
#include "passes/schedule.h"

#include <stdlib.h>
#include <string.h>

typedef VEC(Slot *) SlotVec;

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

/* Assigns offsets from `base` up, and returns the top. */
static int64_t assign_offsets(Arena *arena, SlotVec slots, int64_t base) {
    Area area = {.top = base};
    if (!slots.count)
        return base;
    size_t count = (size_t)slots.count;
    Slot **ending = (Slot **)arena_copy(arena, (void *)slots.items, count * sizeof(Slot *));
    qsort((void *)slots.items, count, sizeof(Slot *), compare_beginnings);
    qsort((void *)ending, count, sizeof(Slot *), compare_ends);
    VEC_EACH (slot, slots) {
        for (; (*ending)->last < (*slot)->first; ending++)
            give_back(arena, &area, (Gap){(*ending)->offset, (*ending)->bytes});
        (*slot)->offset = take(&area, (*slot)->bytes);
        if (area.top > (int64_t)1 << 52)
            arena_escape(arena,
                         fail(FRIT_ERROR_LIMIT, "the workspace is over the limit of 2^52 bytes"));
    }
    return area.top;
}

/* Where a temporary is used. */
typedef struct Usage {
    const Band *band; /* the first to use it */
    bool leaves_band;
    int first_step, last_step, last_stage;
} Usage;

typedef struct Planner {
    Schedule *schedule;
    Usage *usage; /* by buffer id */
    SlotVec shared, private;
} Planner;

static void add_slot(Planner *planner, Slot *slot, bool is_private, int first, int last) {
    SlotVec *slots = is_private ? &planner->private : &planner->shared;
    *slot = (Slot){round_up(slot->bytes, CACHE_LINE), slots->count, is_private, first, last};
    if (slot->bytes)
        (void)VEC_PUSH(planner->schedule->arena, *slots, slot);
}

/* The band's steps are numbered from `number`. */
static void survey_band(Planner *planner, const Band *band, int number) {
    for (int i = 0; i < band->steps.count; i++) {
        Step *step = band->steps.items[i];
        VEC_EACH (supply, step->supplies) {
            if (!supply->buffer)
                continue;
            Usage *usage = &planner->usage[supply->buffer->id];
            if (!usage->band)
                *usage = (Usage){.band = band, .first_step = number + i};
            usage->leaves_band |= usage->band != band;
            usage->last_step = number + i;
            usage->last_stage = band->stage;
        }
        if (step->keeps_scratch)
            add_slot(planner, &step->scratch, true, number, number + band->steps.count - 1);
        else
            add_slot(planner, &step->scratch, true, number + i, number + i);
        if (step->accumulation)
            add_slot(planner, &step->accumulation->partials, false, step->accumulation->band->stage,
                     band->stage);
    }
}

static void add_temporary(Planner *planner, const Buffer *buffer) {
    const Usage *usage = &planner->usage[buffer->id];
    const Band *band = usage->band;
    Slot *slot = &planner->schedule->slots[buffer->id];
    if (!band)
        return;
    slot->bytes = (int64_t)type_bytes(&buffer->type);
    if (usage->leaves_band || usage->first_step == usage->last_step) {
        add_slot(planner, slot, false, band->stage, usage->last_stage);
    } else {
        slot->bytes = slot->bytes / band->rows * min64(band->tile, band->rows);
        add_slot(planner, slot, true, usage->first_step, usage->last_step);
    }
}

void plan_memory(Schedule *schedule) {
    const KernelList *list = schedule->list;
    Arena *arena = schedule->arena;
    Planner planner = {.schedule = schedule, .usage = NEW_ARRAY(arena, Usage, list->buffers.count)};
    schedule->slots = NEW_ARRAY(arena, Slot, list->buffers.count);
    int steps = 0;
    VEC_EACH (stage, schedule->stages) {
        VEC_EACH (band, stage->bands) {
            survey_band(&planner, *band, steps);
            steps += (*band)->steps.count;
        }
    }
    VEC_EACH (temporary, list->of_kind[BUFFER_TEMPORARY])
        add_temporary(&planner, *temporary);

    /* The checks' flags come first, side by side, where the driver scans them. */
    VEC_EACH (check, list->of_kind[BUFFER_CHECK])
        schedule->slots[(*check)->id].offset = (*check)->index;
    int64_t flags = round_up(list->of_kind[BUFFER_CHECK].count, CACHE_LINE);
    schedule->shared_bytes = assign_offsets(arena, planner.shared, flags);
    schedule->private_bytes = assign_offsets(arena, planner.private, 0);
}
