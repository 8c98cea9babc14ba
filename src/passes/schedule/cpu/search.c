/* Schedules a list of kernels in up to three ways, and keeps the one with the fewest cycles: on one
 * thread, splitting only the steps that repay a barrier, and splitting short ones too, which may
 * repay it together as a band. Loops' bodies are searched first, from the inside out. */
#include "passes/schedule/cpu/split.h"

/* What a step loses to being shared among cores. Weights that every task reads whole, and that the
 * tasks then update in parts, cross between the cores once on each call. That keeps an MLP 97 wide
 * with a batch of 16 on one thread. `unread` marks, by buffer id, the overwritten inputs that no
 * step has been charged for. */
static double sharing_cycles(const Target *target, const Step *step, bool *unread) {
    double cycles = seam_cycles(target, step);
    VEC_EACH (access, step->kernel->accesses) {
        if (unread[access->buffer->id] && step_makes(step, access) &&
            !axis_in(step->kernel->varies[access->index->id], step->axis)) {
            unread[access->buffer->id] = false;
            cycles += (double)type_bytes(&access->buffer->type) * target->team.moved_byte_cycles;
        }
    }
    return cycles;
}

/* Sizes the bands, and adds up their time and that of the barriers. */
static void measure(Schedule *schedule) {
    const KernelList *list = schedule->list;
    const Target *target = schedule->target;
    const Band **seen = NEW_ARRAY(schedule->arena, const Band *, list->buffers.count);
    bool *unread = NEW_ARRAY(schedule->arena, bool, list->buffers.count);
    VEC_EACH (output, list->of_kind[BUFFER_OUTPUT])
        if ((*output)->replaces)
            unread[(*output)->replaces->id] = true;
    int64_t most_tasks = 1;
    VEC_EACH (stage, schedule->stages) {
        VEC_EACH (entry, stage->bands) {
            Band *band = *entry;
            size_band(schedule, band, seen);
            most_tasks = max64(most_tasks, band->tasks);
            int64_t ways = band->kind == BAND_TEAM ? 1 : min64(band->tasks, schedule->threads);
            VEC_EACH (step, band->steps)
                schedule->cycles += (*step)->cycles / (double)ways +
                                    (ways > 1 ? sharing_cycles(target, *step, unread) : 0);
        }
    }
    /* All the threads of a call come to a body's barriers, whether or not it has work for them. */
    if (!list->is_body || most_tasks == 1)
        schedule->threads = (int)min64(schedule->threads, most_tasks);
    double barrier = barrier_cycles(target, schedule->threads);
    if (schedule->threads > 1)
        schedule->cycles += schedule->stages.count * barrier +
                            (list->is_body ? barrier : target->team.start_cycles);
}

static Step whole_step(const Target *target, const Kernel *kernel, Schedule *body) {
    Step step = {.kernel = kernel, .axis = NO_AXIS, .body = body};
    step.cycles = step_cycles(target, &step);
    return step;
}

/* Threads share a loop by its body, with barriers in every step; or if it is parallel, by its
 * steps. That takes the body's memory for each thread, so it must be clearly faster. It is for the
 * blocks of an ensemble, and not for a map of 1024 x 1024 products. */
static Step team_loop(const Target *target, Step alone, Schedule *body, int threads) {
    Step together = whole_step(target, alone.kernel, body);
    int64_t steps = alone.kernel->loop->most_steps;
    if (threads == 1 || steps < 2 || !loop_is_parallel(alone.kernel->loop))
        return together;
    Step apart = alone;
    apart.workers = (int)min64(threads, steps);
    apart.cycles = alone.cycles / (double)steps * (double)ceil_div(steps, threads);
    bool saves = apart.cycles < CLEAR_GAIN * together.cycles - barrier_cycles(target, threads);
    return saves ? apart : together;
}

static Schedule *attempt(Schedule blank, const Step *steps) {
    Schedule *schedule = arena_copy(blank.arena, &blank, sizeof blank);
    place_steps(schedule, steps);
    measure(schedule);
    return schedule;
}

/* A loop's body needs both, since the list around it is tried with one thread and with all. */
typedef struct BestSchedules {
    Schedule *one_thread, *overall;
} BestSchedules;

static BestSchedules search(KernelList *list, const Target *target, int threads) {
    Step *alone = NEW_ARRAY(list->arena, Step, list->kernels.count);
    Step *in_team = NEW_ARRAY(list->arena, Step, list->kernels.count);
    for (int i = 0; i < list->kernels.count; i++) {
        const Kernel *kernel = list->kernels.items[i];
        BestSchedules body = {0};
        if (kernel->kind == KERNEL_LOOP)
            body = search(kernel->loop->body, target, threads);
        alone[i] = whole_step(target, kernel, body.one_thread);
        in_team[i] = body.overall ? team_loop(target, alone[i], body.overall, threads) : alone[i];
    }
    Schedule blank = {.arena = list->arena, .list = list, .target = target, .threads = 1};
    Schedule *one_thread = attempt(blank, alone);
    Schedule *best = one_thread;
    if (threads == 1)
        return (BestSchedules){one_thread, best};
    blank.threads = threads;
    blank.least_split = target->team.barrier_cycles;
    Schedule *coarse = attempt(blank, in_team);
    blank.least_split *= FINE_SPLIT_SHARE;
    Schedule *fine = attempt(blank, in_team);
    if (coarse->threads > 1 && (coarse->cycles < best->cycles || !target->team.barrier_cycles))
        best = coarse;
    if (fine->threads > 1 && fine->cycles < FINE_SPLIT_GAIN * best->cycles)
        best = fine;
    return (BestSchedules){one_thread, best};
}

Schedule *schedule_kernels(KernelList *list, const Target *target, int threads) {
    Schedule *schedule = search(list, target, threads).overall;
    schedule->module = NEW(list->arena, Module);
    return schedule;
}
