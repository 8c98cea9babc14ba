/* Gives the bands of each stage their threads, by list scheduling: a band with fewer tasks than the
 * team has threads goes to the run of threads that has least to do so far. So the three projections
 * of a transformer's 16 tokens run side by side, and not all on the first threads.
 *
 * It needs bands that are placed. It sizes them, and leaves the schedule with the threads that it
 * uses and an estimate of its time. */
#include "passes/schedule/cpu/split.h"

#include <math.h>
#include <string.h>

/* What a step loses to being shared among cores. Weights that every task reads whole, and that the
 * tasks then update in parts, cross between the cores once on each call. That keeps an MLP 97 wide
 * with a batch of 16 on one thread. `unread` marks, by buffer id, the overwritten inputs that no
 * step has been charged for. */
static double sharing_cycles(const Schedule *schedule, const Step *step, bool *unread) {
    const Target *target = schedule->target;
    double cycles = is_large_team(schedule) ? find_seams(target, step).down / step_pieces(step)
                                            : seam_cycles(target, step);
    VEC_EACH (access, step->kernel->accesses) {
        if (unread[access->buffer->id] && step_makes(step, access) &&
            !axis_in(step->kernel->varies[access->index->id], step->axis)) {
            unread[access->buffer->id] = false;
            cycles += (double)type_bytes(&access->buffer->type) * target->team.moved_byte_cycles;
        }
    }
    return cycles;
}

/* Of each of its `width` threads. */
static double band_cycles(const Schedule *schedule, const Band *band, int width, bool *unread) {
    int ways = band->kind == BAND_TEAM ? 1 : width;
    double cycles = 0;
    VEC_EACH (step, band->steps)
        cycles += (*step)->cycles / ways + (ways > 1 ? sharing_cycles(schedule, *step, unread) : 0);
    return cycles;
}

/* Only the calling thread makes exchanges, runs a loop alone, and notices an interrupt. */
static bool needs_caller(const Band *band, double cycles) {
    VEC_EACH (step, band->steps)
        if (kernel_is_control((*step)->kernel))
            return true;
    return cycles > POLL_CYCLES;
}

static double greatest(const double *loads, int count) {
    double most = 0;
    for (int i = 0; i < count; i++)
        most = fmax(most, loads[i]);
    return most;
}

static int idlest_run(const double *loads, int threads, int width) {
    int best = 0;
    double least = INFINITY;
    for (int next = 0; next < threads; next += width) {
        int first = (int)min64(next, threads - width);
        double load = greatest(loads + first, width);
        best = load < least ? first : best;
        least = fmin(least, load);
    }
    return best;
}

void assign_threads(Schedule *schedule) {
    const KernelList *list = schedule->list;
    const Target *target = schedule->target;
    const Band **seen = NEW_ARRAY(schedule->arena, const Band *, list->buffers.count);
    double *loads = NEW_ARRAY(schedule->arena, double, schedule->threads);
    bool *unread = NEW_ARRAY(schedule->arena, bool, list->buffers.count);
    VEC_EACH (output, list->of_kind[BUFFER_OUTPUT])
        if ((*output)->replaces)
            unread[(*output)->replaces->id] = true;
    int used = 1;
    VEC_EACH (stage, schedule->stages) {
        memset(loads, 0, (size_t)schedule->threads * sizeof *loads);
        VEC_EACH (entry, stage->bands) {
            Band *band = *entry;
            size_band(schedule, band, seen);
            int width = (int)min64(band->tasks, schedule->threads);
            double cycles = band_cycles(schedule, band, width, unread);
            if (is_large_team(schedule) && !needs_caller(band, cycles))
                band->first_thread = idlest_run(loads, schedule->threads, width);
            for (int i = 0; i < width; i++)
                loads[band->first_thread + i] += cycles;
            used = (int)max64(used, band->first_thread + width);
        }
        schedule->cycles += greatest(loads, schedule->threads);
    }
    /* All the threads of a call come to a body's barriers, whether or not it has work for them. */
    if (!list->is_body || used == 1)
        schedule->threads = used;
    double barrier = barrier_cycles(target, schedule->threads);
    if (schedule->threads > 1)
        schedule->cycles += schedule->stages.count * barrier +
                            (list->is_body ? barrier : start_cycles(target, schedule->threads));
}
