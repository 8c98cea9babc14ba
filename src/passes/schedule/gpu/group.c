/* Groups steps into launches, by greedy list scheduling on the dependence graph.
 *
 * It needs the steps in an order that can run, and leaves launches whose steps are independent.
 *
 * A step goes into the earliest recent launch that follows all it depends on. The exception is a
 * plain update of an argument that nothing waits for. Those go last, so that an optimiser's update
 * of all parameters is one launch, and not one for each layer. */
#include "base/integer.h"
#include "passes/schedule/dependence.h"
#include "passes/schedule/gpu/schedule.h"

typedef struct LaunchGrouper {
    GpuSchedule *schedule;
    Frontier *frontiers;
    EdgeVec edges;              /* of the step that earliest_launch was last asked about */
    const GpuStep **last_steps; /* by buffer id: the last to use it, or to overwrite it */
} LaunchGrouper;

/* The blocks of a launch cannot wait for each other's rows, so the edges need no row maps. */
static int earliest_launch(LaunchGrouper *g, const GpuStep *step) {
    Arena *arena = g->schedule->arena;
    g->edges.count = 0;
    if (step->kernel)
        find_edges(&g->edges, g->schedule->list, step->kernel, PHASE_WHOLE, NO_AXIS);
    else
        (void)VEC_PUSH(arena, g->edges, (Edge){.event = EVENT_EXITS_PASSED});
    if (step->method == METHOD_STATUS)
        (void)VEC_PUSH(arena, g->edges, (Edge){EVENT_CHECKS_STORED, .waits = true});
    /* The library, and a loop that calls it, read copies that their kernels do not name. */
    VEC_EACH (use, step->uses)
        if (use->mode == MODE_READ && !step->function)
            add_read_edges(arena, &g->edges, use->buffer);
    return find_wait(g->frontiers, g->edges).time + 1;
}

static int64_t temporary_bytes(const GpuStep *step, bool written) {
    int64_t bytes = 0;
    VEC_EACH (use, step->uses)
        if ((use->mode != MODE_READ) == written && use->buffer->kind == BUFFER_TEMPORARY)
            bytes += (int64_t)type_bytes(&use->buffer->type);
    return bytes;
}

static bool has_room(const GpuLaunch *launch, const GpuStep *step) {
    return !step->runs_alone && !launch->steps.items[0]->runs_alone &&
           launch->steps.count < MOST_STEPS &&
           launch->use_count + step->uses.count <= CUDA_MAX_NUMBERS &&
           launch->blocks + step->blocks <= INT32_MAX;
}

/* Into the first launch with room, from launch `after` on. */
static void place(LaunchGrouper *g, GpuStep *step, int after) {
    GpuSchedule *schedule = g->schedule;
    if (step->uses.count > CUDA_MAX_NUMBERS && !is_host_loop(step) &&
        step->method != METHOD_EXCHANGE)
        arena_fail(schedule->arena, FRIT_ERROR_LIMIT,
                   "a kernel uses %d arrays, over a GPU's limit of %d", step->uses.count,
                   CUDA_MAX_NUMBERS);
    int index = (int)max64(after, earliest_launch(g, step));
    while (index < schedule->launches.count && !has_room(&schedule->launches.items[index], step))
        index++;
    if (index == schedule->launches.count)
        (void)VEC_PUSH(schedule->arena, schedule->launches, (GpuLaunch){0});
    GpuLaunch *launch = &schedule->launches.items[index];
    (void)VEC_PUSH(schedule->arena, launch->steps, step);
    launch->blocks += step->blocks;
    launch->use_count += step->uses.count;
    advance_frontiers(g->frontiers, g->edges, index, NULL);
}

static void find_last_steps(LaunchGrouper *g) {
    VEC_EACH (step, g->schedule->steps) {
        VEC_EACH (use, (*step)->uses) {
            g->last_steps[use->buffer->id] = *step;
            if (use->mode != MODE_READ && use->buffer->replaces)
                g->last_steps[use->buffer->replaces->id] = *step;
        }
    }
}

/* Whether the step is a cheap update of an argument, which no later step depends on. */
static bool goes_last(const LaunchGrouper *g, const GpuStep *step) {
    if (!changes_argument(step) || step->body ||
        !(step->kernel->phase == PHASE_FINISH || !step->kernel->reduced) ||
        temporary_bytes(step, false) > MOST_BYTES_LATE)
        return false;
    VEC_EACH (use, step->uses) {
        const GpuStep *last = g->last_steps[use->buffer->id];
        if (last == step)
            continue;
        if (use->mode != MODE_READ)
            return false;
        VEC_EACH (other, last->uses)
            if (other->mode != MODE_READ && other->buffer->replaces == use->buffer)
                return false;
    }
    return true;
}

void group_launches(GpuSchedule *schedule) {
    Arena *arena = schedule->arena;
    LaunchGrouper g = {.schedule = schedule,
                       .frontiers = new_frontiers(schedule->list),
                       .last_steps =
                           NEW_ARRAY(arena, const GpuStep *, schedule->list->buffers.count)};
    GpuStepVec updates = {0};
    find_last_steps(&g);
    VEC_EACH (step, schedule->steps) {
        int recent = temporary_bytes(*step, true) > MOST_BYTES_EARLY ? 1 : RECENT_LAUNCHES;
        if (goes_last(&g, *step))
            (void)VEC_PUSH(arena, updates, *step);
        else
            place(&g, *step, schedule->launches.count - recent);
    }
    int64_t after = 0;
    VEC_EACH (update, updates)
        after = max64(after, earliest_launch(&g, *update));
    VEC_EACH (update, updates)
        place(&g, *update, (int)max64(after, schedule->launches.count - RECENT_LAUNCHES));
}
