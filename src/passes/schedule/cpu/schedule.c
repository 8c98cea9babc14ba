/* Places steps into bands and stages, by greedy list scheduling on the dependence graph.
 *
 * It needs the kernels in an order that can run. It leaves each step with a band and an axis, and
 * each band with its rows; size_band.c then cuts those into tasks and tiles.
 *
 * A step joins the band that it depends on if it needs only the same rows from it, which is what
 * carries a tile of a batch forward and backward through a network. Otherwise it waits for a
 * barrier, in the earliest recent stage that will do. */
#include "base/integer.h"
#include "passes/schedule/cpu/split.h"

#include <math.h>

typedef struct Scheduler {
    Schedule *schedule;
    Frontier *frontiers;
    EdgeVec edges;      /* of the step that find_step_wait was last asked about */
    int last_very_long; /* the last stage with a step that a user may want to cancel, or -1 */
} Scheduler;

static Wait after_stage(Wait wait, int stage) {
    return stage >= wait.time ? (Wait){.time = stage} : wait;
}

static Wait find_step_wait(Scheduler *s, const Step *step) {
    find_edges(&s->edges, s->schedule->list, step->kernel, step->phase, step->axis);
    Wait wait = find_wait(s->frontiers, s->edges);
    return step->accumulation ? after_stage(wait, step->accumulation->band->stage) : wait;
}

static Step *join(Scheduler *s, Step step, Band *band) {
    Schedule *schedule = s->schedule;
    step.band = band;
    band->resident_bytes += resident_bytes(&step);
    band->widest_bytes = fmax(band->widest_bytes, streamed_bytes(&step));
    advance_frontiers(s->frontiers, s->edges, band->stage, band);
    if (!schedule->list->is_body && step.cycles > VERY_LONG_CYCLES)
        s->last_very_long = (int)max64(s->last_very_long, band->stage);
    if (overwrites_input(s->edges))
        schedule->first_change = (int)min64(schedule->first_change, band->stage);
    Step *placed = arena_copy(schedule->arena, &step, sizeof step);
    (void)VEC_PUSH(schedule->arena, band->steps, placed);
    (void)VEC_PUSH(schedule->arena, schedule->steps, placed);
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

/* Places the step in the band that it waits for, if that needs no barrier: the band has one task,
 * or each task needs only its own rows. The band's rows may become fewer and larger. */
static Step *follow(Scheduler *s, Step step, BandKind kind, Wait wait) {
    Band *band = wait.group;
    if (!band || !(wait.parts || band->kind == BAND_SERIAL))
        return NULL;
    int64_t rows = gcd64(band->rows, wait.parts);
    if (!has_room(s, band, kind, &step, rows))
        return NULL;
    band->rows = rows;
    return join(s, step, band);
}

/* Places the step in a tiled band that it reads from, if it can be split to match. */
static Step *follow_tiles(Scheduler *s, Step step) {
    for (int axis = 0; axis < step.kernel->rank; axis++) {
        if (!axis_in(step_axes(&step), axis))
            continue;
        Step split = split_along(s->schedule->target, step, axis);
        Step *follower = follow(s, split, BAND_TILED, find_step_wait(s, &split));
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

static Step *place(Scheduler *s, Step step) {
    Step *follower = follow_tiles(s, step);
    if (follower)
        return follower;
    const Schedule *schedule = s->schedule;
    BandKind kind = BAND_SERIAL;
    if (step.body && (step.body->threads > 1 || step.workers))
        kind = BAND_TEAM;
    else if (!step.body)
        step = choose_split(schedule, step, &kind);
    Wait wait = find_step_wait(s, &step);
    /* A stage that changes an argument cannot be cancelled. */
    if (overwrites_input(s->edges))
        wait = after_stage(wait, s->last_very_long);
    follower = follow(s, step, kind, wait);
    if (follower)
        return follower;

    /* Running early saves a barrier but holds memory for longer, so long steps do not. */
    bool is_long = step.cycles > LONG_STEP_BARRIERS * schedule->target->team.barrier_cycles;
    int64_t recent = schedule->stages.count - 1 - (is_long ? 0 : EARLY_STAGES);
    return join(s, step, band_in_stage(s, (int)max64(wait.time + 1, recent), kind, &step));
}

static Step finishing_step(const Schedule *schedule, Step *accumulation) {
    const Kernel *kernel = accumulation->kernel;
    Step step = {kernel->kind == KERNEL_SCATTER ? scatter_finish_outline(schedule->arena, kernel)
                                                : kernel,
                 PHASE_FINISH, NO_AXIS, .accumulation = accumulation};
    step.cycles = step_cycles(schedule->target, &step);
    return step;
}

void place_steps(Schedule *schedule, const Step *steps) {
    const KernelList *list = schedule->list;
    Scheduler s = {schedule, new_frontiers(list), .last_very_long = -1};
    schedule->first_change = INT32_MAX;
    for (int i = 0; i < list->kernels.count; i++) {
        Step *step = place(&s, steps[i]);
        if (step->phase == PHASE_ACCUMULATE)
            place(&s, finishing_step(schedule, step));
    }
    schedule->last_check = s.frontiers[EVENT_EXITS_PASSED].time;
}

static void split_pair(Schedule *schedule, Step *accumulation, Step *finish) {
    /* No two tasks write to one cache line. */
    ShareLayout shares = {accumulation->band->tasks, CACHE_LINE, .come_in_runs = true};
    SplitReduction split = split_reduction(schedule->list, accumulation->kernel, shares);
    /* Vectors run along the results, since one across the tasks would be a gather. */
    split.finish->ordered = split.finish->reduced;
    if (finish->axis != NO_AXIS)
        finish->axis = __builtin_popcount(all_axes(finish->axis) & ~finish->kernel->reduced);
    accumulation->kernel = split.accumulate;
    finish->kernel = split.finish;
    accumulation->phase = finish->phase = PHASE_WHOLE;
}

void split_steps(Schedule *schedule) {
    VEC_EACH (step, schedule->steps) {
        if ((*step)->body)
            split_steps((*step)->body);
        if ((*step)->accumulation)
            split_pair(schedule, (*step)->accumulation, *step);
    }
}
