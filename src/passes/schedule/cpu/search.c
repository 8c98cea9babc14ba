/* Schedules a list of kernels in several ways, and keeps the one with the fewest cycles. It tries
 * one thread, all that it may use, and then half as many for as long as they could win. A team is
 * tried twice: splitting only the steps that repay a barrier, and splitting short ones too, which
 * may repay it together as a band. Loops' bodies are searched first, from the inside out. */
#include "ir/routine/routine.h"
#include "passes/schedule/cpu/split.h"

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

/* A call that can take the team does so unless its batch has as much work for the threads. */
static Step team_call(const Target *target, Step step, int threads) {
    const Node *routine = step.kernel->call.routine;
    NativeCall call = routine_call(routine);
    int64_t ways = min64(threads, call.team);
    if (call.job.threads > 1)
        step.cycles += CROWDED_CALL_CYCLES;
    if (ways <= routine_rows(routine))
        return step;
    double barriers =
        (double)(2 * call.team * routine_rows(routine)) * barrier_cycles(target, threads);
    step.takes_team = true;
    step.cycles = step.cycles / (double)ways + barriers;
    return step;
}

static Schedule *attempt(Schedule blank) {
    Schedule *schedule = arena_copy(blank.arena, &blank, sizeof blank);
    place_steps(schedule);
    assign_threads(schedule);
    return schedule;
}

static Schedule *on_one_thread(KernelList *list, const Target *target) {
    Step *steps = NEW_ARRAY(list->arena, Step, list->kernels.count);
    for (int i = 0; i < list->kernels.count; i++) {
        const Kernel *kernel = list->kernels.items[i];
        bool is_loop = kernel->kind == KERNEL_LOOP;
        steps[i] =
            whole_step(target, kernel, is_loop ? on_one_thread(kernel->loop->body, target) : NULL);
    }
    return attempt((Schedule){list->arena, list, target, 1, .whole_steps = steps});
}

/* The best for a team of this size, which may be `alone`, the schedule for one thread. */
static Schedule *on_team(Schedule *alone, int threads) {
    const Target *target = alone->target;
    Step *steps = NEW_ARRAY(alone->arena, Step, alone->list->kernels.count);
    for (int i = 0; i < alone->list->kernels.count; i++) {
        Step step = alone->whole_steps[i];
        if (step.kernel->kind == KERNEL_CALL)
            step = team_call(target, step, threads);
        steps[i] = step.body ? team_loop(target, step, on_team(step.body, threads), threads) : step;
    }
    Schedule blank = {alone->arena, alone->list, target, threads, .whole_steps = steps};
    blank.least_split = barrier_cycles(target, threads);
    Schedule *coarse = attempt(blank);
    blank.least_split *= FINE_SPLIT_SHARE;
    Schedule *fine = attempt(blank);
    Schedule *best = alone;
    if (coarse->threads > 1 && (coarse->cycles < best->cycles || !target->team.barrier_cycles))
        best = coarse;
    if (fine->threads > 1 && fine->cycles < FINE_SPLIT_GAIN * best->cycles)
        best = fine;
    return best;
}

Schedule *schedule_kernels(KernelList *list, const Target *target, int threads) {
    Schedule *alone = on_one_thread(list, target);
    Schedule *best = threads > 1 ? on_team(alone, threads) : alone;
    while (threads > 2 && target->team.barrier_cycles) {
        threads = (threads + 1) / 2;
        /* Most programs end here: even a perfect share of the work would take too long. */
        if (alone->cycles / threads + target->team.start_cycles >= best->cycles)
            break;
        Schedule *smaller = on_team(alone, threads);
        best = smaller->cycles < best->cycles ? smaller : best;
    }
    best->module = NEW(list->arena, Module);
    return best;
}
