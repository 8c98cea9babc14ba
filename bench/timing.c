/* Times steps in steady state. A sample is a run of steps, so the clock's own cost is left out. */
#include "bench.h"

#include <stdlib.h>
#include <time.h>

enum { MIN_SAMPLES = 5, MAX_SAMPLES = 1 << 16 };
static const double sample_seconds = 2e-3;

double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int result_count(frit_function *function, const Arguments *arguments) {
    frit_program *program =
        frit_function_program(function, arguments->buffers, arguments->count, NULL, 0);
    check(program);
    int count = frit_program_result_count(program);
    frit_program_free(program);
    return count;
}

/* The mean time of a step, which has at most one result. */
static double sample(frit_function *function, const Arguments *arguments, int steps) {
    int results = result_count(function, arguments);
    double start = seconds_now();
    for (int step = 0; step < steps; step++) {
        frit_buffer *result = NULL;
        check(
            !frit_function_call(function, arguments->buffers, arguments->count, &result, results));
        frit_buffer_free(result);
    }
    check(!frit_synchronize(frit_buffer_device(arguments->buffers[0])));
    return (seconds_now() - start) / steps;
}

static int compare(const void *a, const void *b) {
    double difference = *(const double *)a - *(const double *)b;
    return (difference > 0) - (difference < 0);
}

void time_in_turns(frit_function *const *functions, int count, const Arguments *arguments,
                   double seconds, double *medians) {
    int steps = 1;
    while (sample(functions[0], arguments, steps) * steps < sample_seconds)
        steps *= 2;
    double *samples = allocate((size_t)count * MAX_SAMPLES, sizeof *samples);
    double end = seconds_now() + seconds;
    int taken = 0;
    for (; taken < MIN_SAMPLES || (taken < MAX_SAMPLES && seconds_now() < end); taken++)
        for (int i = 0; i < count; i++)
            samples[i * MAX_SAMPLES + taken] = sample(functions[i], arguments, steps);
    for (int i = 0; i < count; i++) {
        qsort(&samples[i * MAX_SAMPLES], (size_t)taken, sizeof *samples, compare);
        medians[i] = samples[i * MAX_SAMPLES + taken / 2];
    }
    free(samples);
}
