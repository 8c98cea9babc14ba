/* The parts of frit_bench, which times frit through its public API. */
#ifndef BENCH_H
#define BENCH_H

#include <frit/frit.h>

enum { MAX_WIDTHS = 1024 };

/* A training step of a multi-layer perceptron or, with no widths, the elementwise chain. */
typedef struct Workload {
    const char *name;
    int64_t batch; /* the elements, for the chain */
    const char *activation;
    const char *loss;
    int width_count;
    int64_t widths[MAX_WIDTHS];
} Workload;

/* A workload's arguments: parameters, Adam's state, inputs, and last of all the running total. */
typedef struct Arguments {
    frit_buffer **buffers;
    int count;
} Arguments;

/* workload.c */
Workload workload_named(const char *name);
Arguments workload_arguments(const Workload *workload, const char *device);
void arguments_free(Arguments *arguments);
/* The step, with the workload as `user`. It adds the loss to the total. */
void trace_step(const frit_trace *trace);
/* The same, but the loss is its one result. */
void trace_step_without_total(const frit_trace *trace);
/* What a step cannot do without: matmul FLOPs, or bytes read by the chain. The other is 0. */
double workload_flops(const Workload *workload);
double workload_bytes(const Workload *workload);

/* machine.c: what all threads reach together, per second. */
double measure_peak_flops(int threads);
double measure_bandwidth(int threads);

/* scaling.c: prints compile time and memory for graphs of up to about `nodes` nodes. */
void print_compile_scaling(int nodes);

/* sharing.c: prints the step of a process alone, and beside another. */
void print_sharing(double seconds);
/* One of those processes: it compiles, stops, and when continued writes its mean step as a double.
 */
void work_when_continued(Workload *workload, double seconds);

/* timing.c */
double seconds_now(void);
/* Calls each of `count` functions in turn, for about `seconds` in all, and stores the median time
 * of a call of each. */
void time_in_turns(frit_function *const *functions, int count, const Arguments *arguments,
                   double seconds, double *medians);

/* main.c: these end the process with a message. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(bool succeeded);
void *allocate(size_t count, size_t size);

#endif
