/* Places kernels, in order, into bands and stages.
 *
 * A step joins the band that it depends on if it needs only the same rows from it, which is what
 * carries a tile of a batch forward and backward through a network. Otherwise it waits for a
 * barrier, in the earliest recent stage that will do. */
#include "base/integer.h"
#include "ir/kernel/mixed_radix.h"
#include "passes/schedule/cpu/split.h"

#include <math.h>

/* The latest of some steps: its stage or -1, and its band unless several bands tie. */
typedef struct Frontier {
    int stage;
    Band *band;
    RowMap rows; /* that holds for all of their accesses to a buffer */
} Frontier;

/* What a step must follow. It can go in any later stage, or in the band if there is one and its
 * rows divide `parts`. */
typedef struct Needs {
    int stage;
    Band *band;
    int64_t parts;
} Needs;

typedef struct BufferState {
    Frontier written, read;
} BufferState;

typedef struct Scheduler {
    Schedule *schedule;
    BufferState *buffers; /* by id */
    int last_very_long;   /* the last stage with such a step, or -1 */
} Scheduler;

static RowMap both_maps(RowMap a, RowMap b) {
    return a.period == b.period ? (RowMap){a.period, gcd64(a.parts, b.parts)} : (RowMap){0};
}

static void advance(Frontier *frontier, Frontier other) {
    if (other.stage > frontier->stage)
        *frontier = other;
    else if (other.stage == frontier->stage && other.band != frontier->band)
        frontier->band = NULL;
    else if (other.stage == frontier->stage)
        frontier->rows = both_maps(frontier->rows, other.rows);
}

static RowMap row_map(const Step *step, const Access *access) {
    return step->axis == NO_AXIS ? (RowMap){0} : kernel_row_map(step->kernel, access, step->axis);
}

/* Waiting takes a barrier, unless the band is serial or each task needs only its own rows. */
static void wait_for(Needs *needs, Frontier other, RowMap rows) {
    int64_t parts = both_maps(rows, other.rows).parts;
    Band *band = other.band && (parts || other.band->kind == BAND_SERIAL) ? other.band : NULL;
    if (other.stage > needs->stage)
        *needs = (Needs){other.stage, band, parts};
    else if (other.stage == needs->stage)
        *needs =
            (Needs){other.stage, band == needs->band ? band : NULL, gcd64(needs->parts, parts)};
}

static void wait_for_stage(Needs *needs, int stage) {
    wait_for(needs, (Frontier){.stage = stage}, (RowMap){0});
}

static Needs dependencies(const Scheduler *s, const Step *step) {
    Needs needs = {.stage = step->accumulation ? step->accumulation->band->stage : -1};
    VEC_EACH (access, step->kernel->accesses) {
        const BufferState *state = &s->buffers[access->buffer->id];
        if (!step_makes(step, access))
            continue;
        if (access->is_store && kernel_binding(step->kernel, access->pointer)->mode == MODE_MODIFY)
            wait_for(&needs, state->written, (RowMap){0});
        if (!access->is_store) {
            wait_for(&needs, state->written, row_map(step, access));
        } else if (access->buffer->replaces) {
            wait_for(&needs, s->buffers[access->buffer->replaces->id].read, row_map(step, access));
            wait_for_stage(&needs, s->schedule->last_check);
        }
    }
    return needs;
}

static Step *join(Scheduler *s, Step step, Band *band) {
    Schedule *schedule = s->schedule;

    step.band = band;
    band->resident_bytes += resident_bytes(&step);
    band->widest_bytes = fmax(band->widest_bytes, streamed_bytes(&step));
    if (kernel_is_control(step.kernel) && !schedule->list->is_body)
        schedule->last_check = (int)max64(schedule->last_check, band->stage);
    if (!schedule->list->is_body && step.cycles > VERY_LONG_CYCLES)
        s->last_very_long = (int)max64(s->last_very_long, band->stage);
    VEC_EACH (access, step.kernel->accesses) {
        BufferState *state = &s->buffers[access->buffer->id];
        if (!step_makes(&step, access))
            continue;
        advance(access->is_store ? &state->written : &state->read,
                (Frontier){band->stage, band, row_map(&step, access)});
        if (!access->is_store)
            continue;

        if (access->buffer->kind == BUFFER_CHECK)
            schedule->last_check = (int)max64(schedule->last_check, band->stage);
        if (access->buffer->replaces)
            schedule->first_change = (int)min64(schedule->first_change, band->stage);
    }
    Step *placed = arena_copy(schedule->arena, &step, sizeof step);
    (void)VEC_PUSH(schedule->arena, band->steps, placed);
    return placed;
}

static int64_t rows_of(const Step *step) {
    return step->axis == NO_AXIS ? 1 : step->kernel->extents[step->axis];
}

/* Whether the band can take the step, if it is cut into this many rows. */
static bool has_room(const Scheduler *s, const Band *band, BandKind kind, const Step *step,
                     int64_t rows) {
    if (band->kind != kind || kind == BAND_ALONE || kind == BAND_TEAM || rows_of(step) % rows ||
        band->steps.count == LARGEST_BAND)
        return false;
    return kind == BAND_SERIAL || suits_band(s->schedule, step, band, rows);
}

/* Places the step in the band that it must follow, whose rows may become fewer and larger. */
static Step *follow(Scheduler *s, Step step, BandKind kind, Needs needs) {
    if (!needs.band)
        return NULL;
    int64_t rows = gcd64(needs.band->rows, needs.parts);
    if (!has_room(s, needs.band, kind, &step, rows))
        return NULL;
    needs.band->rows = rows;
    return join(s, step, needs.band);
}

/* Places the step in a tiled band that it reads from, if it can be split to match. */
static Step *follow_tiles(Scheduler *s, Step step) {
    for (int axis = 0; axis < step.kernel->rank; axis++) {
        if (!axis_in(step_axes(&step), axis))
            continue;
        Step split = split_along(s->schedule->target, step, axis);
        Step *follower = follow(s, split, BAND_TILED, dependencies(s, &split));
        if (follower)
            return follower;
    }
    return NULL;
}

static Band *band_in_stage(Scheduler *s, int number, BandKind kind, const Step *step) {
    Schedule *schedule = s->schedule;
    if (number == schedule->stages.count)
        (void)VEC_PUSH(schedule->arena, schedule->stages, (Stage){0});
    Stage *stage = &schedule->stages.items[number];
    for (int i = stage->bands.count - 1; i >= 0 && i >= stage->bands.count - LARGEST_BAND; i--)
        if (has_room(s, stage->bands.items[i], kind, step, stage->bands.items[i]->rows))
            return stage->bands.items[i];
    Band *band = NEW(schedule->arena, Band);
    *band = (Band){.kind = kind, .stage = number, .rows = rows_of(step)};
    (void)VEC_PUSH(schedule->arena, stage->bands, band);
    return band;
}

static bool overwrites_argument(const Step *step) {
    VEC_EACH (access, step->kernel->accesses)
        if (access->is_store && access->buffer->replaces && step_makes(step, access))
            return true;
    return false;
}

static Step *place(Scheduler *s, Step step) {
    Step *follower = follow_tiles(s, step);
    if (follower)
        return follower;
    const Schedule *schedule = s->schedule;
    BandKind kind = BAND_SERIAL;
    if (step.body && step.body->threads > 1)
        kind = BAND_TEAM;
    else if (!step.body)
        step = choose_split(schedule, step, &kind);
    Needs needs = dependencies(s, &step);
    /* A stage that changes an argument cannot be cancelled. */
    if (overwrites_argument(&step))
        wait_for_stage(&needs, s->last_very_long);
    follower = follow(s, step, kind, needs);
    if (follower)
        return follower;

    /* Running early saves a barrier but holds memory for longer, so long steps do not. */
    bool is_long = step.cycles > LONG_STEP_BARRIERS * schedule->target->team.barrier_cycles;
    int64_t recent = schedule->stages.count - 1 - (is_long ? 0 : EARLY_STAGES);
    return join(s, step, band_in_stage(s, (int)max64(needs.stage + 1, recent), kind, &step));
}

static Step finishing_step(const Schedule *schedule, Step *accumulation) {
    const Kernel *kernel = accumulation->kernel;
    Step step = {kernel->kind == KERNEL_SCATTER
                     ? kernel_finishing_scatter(schedule->arena, kernel, NULL)
                     : kernel,
                 PHASE_FINISH, NO_AXIS, .accumulation = accumulation};
    step.cycles = step_cycles(schedule->target, &step);
    return step;
}

void place_steps(Schedule *schedule, const Step *steps) {
    const KernelList *list = schedule->list;
    Scheduler s = {schedule, NEW_ARRAY(list->arena, BufferState, list->buffers.count), -1};
    for (int id = 0; id < list->buffers.count; id++)
        s.buffers[id].written.stage = s.buffers[id].read.stage = -1;
    schedule->last_check = -1;
    schedule->first_change = INT32_MAX;
    for (int i = 0; i < list->kernels.count; i++) {
        Step *step = place(&s, steps[i]);
        if (step->phase == PHASE_ACCUMULATE)
            place(&s, finishing_step(schedule, step));
    }
}
