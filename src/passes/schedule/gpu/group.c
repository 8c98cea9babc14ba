/* Places steps, in order, into launches.
 *
 * A step goes into the earliest recent launch that follows all it depends on. The exception is a
 * plain update of an argument that nothing waits for. Those go last, so that an optimiser's update
 * of all parameters is one launch. */
#include "base/integer.h"
#include "passes/schedule/gpu/schedule.h"

enum {
    RECENT_LAUNCHES = 16,
    MOST_STEPS = 64, /* in a launch, which bounds the size of its kernel */
    /* Moving a step from its place in the order holds its temporaries for longer. */
    MOST_BYTES_EARLY = 4 << 20,
    MOST_BYTES_LATE = 16 << 20,
};

/* Launches are counted from 1 here, and 0 is none. */
typedef struct BufferState {
    int written, read;
    const GpuStep *last_step; /* to use it, or to overwrite it */
} BufferState;

typedef struct Grouper {
    GpuSchedule *schedule;
    BufferState *buffers; /* by id */
    int last_check;
    int last_exit; /* the verdict, a loop or the commit, which the caller's arguments wait for */
} Grouper;

/* The latest launch that the step must follow. */
static int dependency(const Grouper *g, const GpuStep *step) {
    int64_t latest = step->method == METHOD_VERDICT ? g->last_check : 0;
    VEC_EACH (use, step->uses) {
        const Buffer *buffer = use->buffer;
        if (use->mode != MODE_WRITE)
            latest = max64(latest, g->buffers[buffer->id].written);
        if (use->mode != MODE_READ && buffer->replaces)
            latest = max64(latest, max64(g->last_exit, g->buffers[buffer->replaces->id].read));
    }
    return (int)latest;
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

/* Into the first launch with room, of those after launch `after`. */
static void place(Grouper *g, GpuStep *step, int after) {
    GpuSchedule *schedule = g->schedule;
    if (step->uses.count > CUDA_MAX_NUMBERS && !is_host_loop(step) &&
        step->method != METHOD_EXCHANGE)
        arena_escape(schedule->arena,
                     fail(FRIT_ERROR_LIMIT, "a kernel uses %d arrays, over a GPU's limit of %d",
                          step->uses.count, CUDA_MAX_NUMBERS));
    int index = (int)max64(after, dependency(g, step));
    while (index < schedule->launches.count && !has_room(&schedule->launches.items[index], step))
        index++;
    if (index == schedule->launches.count)
        (void)VEC_PUSH(schedule->arena, schedule->launches, (GpuLaunch){0});
    GpuLaunch *launch = &schedule->launches.items[index];
    (void)VEC_PUSH(schedule->arena, launch->steps, step);
    launch->blocks += step->blocks;
    launch->use_count += step->uses.count;

    VEC_EACH (use, step->uses) {
        BufferState *state = &g->buffers[use->buffer->id];
        int *latest = use->mode == MODE_READ ? &state->read : &state->written;
        *latest = (int)max64(*latest, index + 1);
        if (use->buffer->kind == BUFFER_CHECK)
            g->last_check = (int)max64(g->last_check, index + 1);
    }
    if (step->method == METHOD_VERDICT || step->method == METHOD_COMMIT ||
        (step->body && !schedule->outer))
        g->last_exit = (int)max64(g->last_exit, index + 1);
}

static void find_last_steps(Grouper *g) {
    VEC_EACH (step, g->schedule->steps) {
        VEC_EACH (use, (*step)->uses) {
            g->buffers[use->buffer->id].last_step = *step;
            if (use->mode != MODE_READ && use->buffer->replaces)
                g->buffers[use->buffer->replaces->id].last_step = *step;
        }
    }
}

static bool goes_last(const Grouper *g, const GpuStep *step) {
    if (!changes_argument(step) || step->body || !(step->finishes || !step->kernel->reduced) ||
        temporary_bytes(step, false) > MOST_BYTES_LATE)
        return false;
    VEC_EACH (use, step->uses) {
        const GpuStep *last = g->buffers[use->buffer->id].last_step;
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
    Grouper g = {.schedule = schedule,
                 .buffers = NEW_ARRAY(arena, BufferState, schedule->list->buffers.count)};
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
        after = max64(after, dependency(&g, *update));
    VEC_EACH (update, updates)
        place(&g, *update, (int)max64(after, schedule->launches.count - RECENT_LAUNCHES));
}
