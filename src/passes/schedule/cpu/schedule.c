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

/* The dependence graph, with its row maps along one axis of each step. */
typedef struct Dependences {
    Frontier *frontiers;
    EdgeVec edges; /* of the step that was last asked about */
} Dependences;

typedef struct Scheduler {
    Schedule *schedule;
    Dependences down, across; /* only a large team needs the second */
    int last_very_long;       /* the last stage with a step that a user may want to cancel, or -1 */
} Scheduler;

static Wait after_stage(Wait wait, int stage) {
    return stage >= wait.time ? (Wait){.time = stage} : wait;
}

static Wait wait_along(const Scheduler *s, Dependences *graph, const Step *step, int axis) {
    find_edges(&graph->edges, s->schedule->list, step->kernel, step->phase, axis);
    return find_wait(graph->frontiers, graph->edges);
}

static Wait find_step_wait(Scheduler *s, const Step *step) {
    Wait wait = wait_along(s, &s->down, step, step->axis);
    return step->accumulation ? after_stage(wait, step->accumulation->band->stage) : wait;
}

static Wait find_cross_wait(Scheduler *s, const Step *step) {
    return wait_along(s, &s->across, step, step->piece ? step->cross_axis : NO_AXIS);
}

static Step *join(Scheduler *s, Step step, Band *band) {
    Schedule *schedule = s->schedule;
    step.band = band;
    band->cycles += step.cycles;
    band->resident_bytes += resident_bytes(&step);
    band->widest_bytes = fmax(band->widest_bytes, streamed_bytes(&step));
    advance_frontiers(s->down.frontiers, s->down.edges, band->stage, band);
    if (is_large_team(schedule)) {
        find_cross_wait(s, &step);
        advance_frontiers(s->across.frontiers, s->across.edges, band->stage, band);
    }
    if (!schedule->list->is_body && step.cycles > VERY_LONG_CYCLES)
        s->last_very_long = (int)max64(s->last_very_long, band->stage);
    if (overwrites_input(s->down.edges))
        schedule->first_change = (int)min64(schedule->first_change, band->stage);
    Step *placed = arena_copy(schedule->arena, &step, sizeof step);
    if (!band->longest || step.cycles > band->longest->cycles)
        band->longest = placed;
    (void)VEC_PUSH(schedule->arena, band->steps, placed);
    (void)VEC_PUSH(schedule->arena, schedule->steps, placed);
    return placed;
}

static int64_t rows_of(const Step *step) {
    return step->axis == NO_AXIS ? 1 : step->kernel->extents[step->axis];
}

static int64_t cross_extent(const Step *step) {
    return step->piece ? step->kernel->extents[step->cross_axis] : 0;
}

/* Whether the band can take the step, if it is cut into this many rows. */
static bool has_room(const Scheduler *s, const Band *band, BandKind kind, const Step *step,
                     int64_t rows) {
    if (band->kind != kind || kind == BAND_ALONE || kind == BAND_TEAM || rows_of(step) % rows ||
        band->steps.count == LARGEST_BAND)
        return false;
    return kind == BAND_SERIAL || (step->piece == band->longest->piece &&
                                   cross_extent(step) == cross_extent(band->longest) &&
                                   suits_band(s->schedule, step, band, rows));
}

/* Whether the step can go in the band that it waits for with no barrier: the band has one task, or
 * each task needs only its own rows of its own piece. */
static bool can_follow(Scheduler *s, const Step *step, BandKind kind, Wait wait) {
    const Band *band = wait.group;
    return band && (wait.parts || band->kind == BAND_SERIAL) &&
           has_room(s, band, kind, step, gcd64(band->rows, wait.parts)) &&
           (!step->piece || find_cross_wait(s, step).parts == cross_extent(step));
}

/* The band's rows may become fewer and larger. */
static Step *follow(Scheduler *s, Step step, Wait wait) {
    Band *band = wait.group;
    band->rows = gcd64(band->rows, wait.parts);
    return join(s, step, band);
}

/* The same for a tiled band, whose pieces the step takes along any kept axis that matches. */
static bool can_follow_pieces(Scheduler *s, Step *step, Wait wait) {
    const Band *band = wait.group;
    step->piece = band ? band->longest->piece : 0;
    if (!step->piece)
        return can_follow(s, step, BAND_TILED, wait);
    for (int axis = 0; axis < step->kernel->rank; axis++) {
        step->cross_axis = axis;
        if (axis != step->axis && axis_in(kept_axes(step), axis) &&
            can_follow(s, step, BAND_TILED, wait))
            return true;
    }
    return false;
}

/* Places the step in a tiled band that it reads from, if it can be split to match. */
static Step *follow_tiles(Scheduler *s, Step step) {
    for (int axis = 0; axis < step.kernel->rank; axis++) {
        if (!axis_in(step_axes(&step), axis))
            continue;
        Step split = split_along(s->schedule->target, step, axis);
        Wait wait = find_step_wait(s, &split);
        if (can_follow_pieces(s, &split, wait) &&
            !is_faster_apart(s->schedule, step, &split, wait.group))
            return follow(s, split, wait);
    }
    return NULL;
}

static Band *band_in_stage(Scheduler *s, int number, BandKind kind, const Step *step) {
    Schedule *schedule = s->schedule;
    if (number == schedule->stages.count)
        (void)VEC_PUSH(schedule->arena, schedule->stages, (Stage){0});
    Stage *stage = &schedule->stages.items[number];
    int sought = kind == BAND_TILED && leaves_room(schedule, step) ? 0 : LARGEST_BAND;
    for (int i = stage->bands.count - 1; i >= 0 && i >= stage->bands.count - sought; i--)
        if (has_room(s, stage->bands.items[i], kind, step, stage->bands.items[i]->rows))
            return stage->bands.items[i];
    Band *band = NEW(schedule->arena, Band);
    *band = (Band){.kind = kind, .stage = number, .rows = rows_of(step)};
    (void)VEC_PUSH(schedule->arena, stage->bands, band);
    return band;
}

static Step *place(Scheduler *s, Step step) {
    Step *follower = step.takes_team ? NULL : follow_tiles(s, step);
    if (follower)
        return follower;
    const Schedule *schedule = s->schedule;
    BandKind kind = BAND_SERIAL;
    if (step.takes_team || (step.body && (step.body->threads > 1 || step.workers)))
        kind = BAND_TEAM;
    else if (!step.body)
        step = choose_tasks(schedule, step, &kind);
    Wait wait = find_step_wait(s, &step);
    /* A stage that changes an argument cannot be cancelled. */
    if (overwrites_input(s->down.edges))
        wait = after_stage(wait, s->last_very_long);
    if (can_follow(s, &step, kind, wait))
        return follow(s, step, wait);

    /* Running early saves a barrier but holds memory for longer, so long steps do not. */
    int team = (int)max64(schedule->threads, 2);
    bool is_long = step.cycles / team > LONG_STEP_BARRIERS * barrier_cycles(schedule->target, team);
    int64_t recent = schedule->stages.count - 1 - (is_long ? 0 : EARLY_STAGES);
    return join(s, step, band_in_stage(s, (int)max64(wait.time + 1, recent), kind, &step));
}

static Step finishing_step(const Schedule *schedule, Step *accumulation) {
    const Kernel *kernel = accumulation->kernel;
    Step step = {kernel->kind == KERNEL_SCATTER ? scatter_finish_outline(schedule->arena, kernel)
                                                : kernel,
                 PHASE_FINISH, NO_AXIS, .accumulation = accumulation};
    int64_t shares = (int64_t)ceil(1 / row_share(schedule, accumulation));
    step.cycles = step_cycles(schedule->target, &step) +
                  combining_cycles(schedule->target, kernel, min64(shares, schedule->threads));
    return step;
}

void place_steps(Schedule *schedule) {
    const KernelList *list = schedule->list;
    Scheduler s = {schedule, .down.frontiers = new_frontiers(list), .last_very_long = -1};
    if (is_large_team(schedule))
        s.across.frontiers = new_frontiers(list);
    schedule->first_change = INT32_MAX;
    for (int i = 0; i < list->kernels.count; i++) {
        Step *step = place(&s, schedule->whole_steps[i]);
        if (step->phase == PHASE_ACCUMULATE)
            place(&s, finishing_step(schedule, step));
    }
    schedule->last_check = s.down.frontiers[EVENT_EXITS_PASSED].time;
}

/* What an axis of a whole kernel is in its finishing kernel. */
static int among_kept(const Kernel *whole, int axis) {
    return axis == NO_AXIS ? NO_AXIS : __builtin_popcount(all_axes(axis) & ~whole->reduced);
}

static void split_pair(Schedule *schedule, Step *accumulation, Step *finish) {
    /* No two tasks write to one cache line. */
    ShareLayout shares = {row_tasks(accumulation->band), CACHE_LINE, .come_in_runs = true};
    SplitReduction split = split_reduction(schedule->list, accumulation->kernel, shares);
    /* Vectors run along the results, since one across the tasks would be a gather. */
    split.finish->ordered = split.finish->reduced;
    finish->axis = among_kept(finish->kernel, finish->axis);
    finish->cross_axis = among_kept(finish->kernel, finish->cross_axis);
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
