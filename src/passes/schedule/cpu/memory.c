/* Plans the workspace from live ranges: a shared area, and then an area for each thread. It needs
 * the steps' arguments, and leaves every slot with an offset.
 *
 * A temporary that never leaves its band is private, and holds only one tile of rows; this is array
 * contraction. Private memory can be reused from one step to the next, and shared memory only
 * across a barrier. */
#include "base/integer.h"
#include "passes/schedule/cpu/schedule.h"
#include "passes/schedule/workspace.h"

typedef struct LiveRange {
    const Band *band; /* the first to use it */
    bool leaves_band; /* or a tile's rows do not lie together in it */
    int first_step, last_step, last_stage;
} LiveRange;

typedef struct Planner {
    Schedule *schedule;
    LiveRange *live; /* by buffer id */
    SlotVec shared, private;
} Planner;

static void add_slot(Planner *planner, Slot *slot, bool is_private, int first, int last) {
    SlotVec *slots = is_private ? &planner->private : &planner->shared;
    *slot = (Slot){round_up(slot->bytes, CACHE_LINE), 0, is_private, first, last};
    if (slot->bytes)
        (void)VEC_PUSH(planner->schedule->arena, *slots, slot);
}

/* Whether each row of the band touches one stretch of the buffer, in order. */
static bool keeps_to_own_rows(const Step *step, const Access *access) {
    RowMap map = kernel_row_map(step->kernel, access, step->axis);
    return map.period == shape_elements(&access->buffer->type.shape) &&
           map.parts % step->band->rows == 0;
}

/* The band's steps are numbered from `number`. */
static void survey_band(Planner *planner, const Band *band, int number) {
    for (int i = 0; i < band->steps.count; i++) {
        Step *step = band->steps.items[i];
        VEC_EACH (arg, step->args) {
            if (!arg->buffer)
                continue;
            LiveRange *live = &planner->live[buffer_whole(arg->buffer)->id];
            if (!live->band)
                *live = (LiveRange){.band = band, .first_step = number + i};
            live->leaves_band |= live->band != band || arg->buffer->whole;
            live->last_step = number + i;
            live->last_stage = band->stage;
        }
        VEC_EACH (access, step->kernel->accesses)
            if (band->kind == BAND_TILED)
                planner->live[access->buffer->id].leaves_band |= !keeps_to_own_rows(step, access);
        if (step->shares_scratch)
            add_slot(planner, &step->scratch, false, band->stage, band->stage);
        else if (step->keeps_scratch)
            add_slot(planner, &step->scratch, true, number, number + band->steps.count - 1);
        else
            add_slot(planner, &step->scratch, true, number + i, number + i);
        if (step->body) {
            plan_memory(step->body);
            step->body_workspace.bytes =
                max64(step->workers, 1) * schedule_workspace_bytes(step->body);
            add_slot(planner, &step->body_workspace, false, band->stage, band->stage);
        }
    }
}

/* A thread's tile has room for all the pieces. With 4 matrices on 64 threads, that would be 16
 * times the whole array. */
static bool tiles_outgrow_array(const Schedule *schedule, const Band *band) {
    return band->longest->piece && band->tile * schedule->threads > band->rows;
}

static void add_temporary(Planner *planner, const Buffer *buffer) {
    const LiveRange *live = &planner->live[buffer->id];
    const Band *band = live->band;
    Slot *slot = &planner->schedule->slots[buffer->id];
    if (!band)
        return;
    slot->bytes = (int64_t)type_bytes(&buffer->type);
    if (live->leaves_band || live->first_step == live->last_step ||
        tiles_outgrow_array(planner->schedule, band)) {
        add_slot(planner, slot, false, band->stage, live->last_stage);
    } else {
        slot->bytes = slot->bytes / band->rows * min64(band->tile, band->rows);
        add_slot(planner, slot, true, live->first_step, live->last_step);
    }
}

void plan_memory(Schedule *schedule) {
    const KernelList *list = schedule->list;
    Arena *arena = schedule->arena;
    Planner planner = {.schedule = schedule,
                       .live = NEW_ARRAY(arena, LiveRange, list->buffers.count)};
    schedule->slots = NEW_ARRAY(arena, Slot, list->buffers.count);
    int steps = 0;
    VEC_EACH (stage, schedule->stages) {
        VEC_EACH (band, stage->bands) {
            survey_band(&planner, *band, steps);
            steps += (*band)->steps.count;
        }
    }
    schedule->counter.bytes = list->is_body ? sizeof(int64_t) : 0;
    add_slot(&planner, &schedule->counter, true, 0, steps);
    VEC_EACH (temporary, list->of_kind[BUFFER_TEMPORARY])
        add_temporary(&planner, *temporary);

    schedule->shared_bytes = lay_out_workspace(list, schedule->slots, planner.shared, CACHE_LINE);
    schedule->private_bytes = assign_offsets(arena, planner.private, 0);
}
