/* The parts of frit_bench, which times frit through its public API. */
#ifndef BENCH_H
#define BENCH_H

#include <frit/frit.h>

enum {
    MAX_WIDTHS = 1024,
    TAPS = 3,         /* the side of a convolution's filter */
    POOL = 2,         /* and of a pool */
    TABLES = 2,       /* a transformer embeds tokens and positions */
    BLOCK_LAYERS = 6, /* of its block: a norm and two dense layers, for attention and for the MLP */
    EXPANSION = 4,    /* of the width, inside that MLP */
};

typedef enum Model {
    MODEL_MLP,   /* the widths go from the input to the output */
    MODEL_CHAIN, /* no training: a sum over `batch` elements */
    MODEL_CNN,   /* the widths are the channels and then the classes */
    MODEL_GPT,   /* the widths are the vocabulary and the width */
} Model;

/* A size that the model does not have is 0 or NULL. */
typedef struct Workload {
    const char *name;
    Model model;
    int64_t batch;
    const char *activation;
    const char *loss;
    int64_t length; /* an image's side, or the context */
    int depth;      /* a transformer's blocks */
    int heads;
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
int layer_count(const Workload *workload);
int parameter_count(const Workload *workload);
bool has_labels(const Workload *workload);
/* What a step cannot do without: matmul FLOPs, or bytes read by the chain. The other is 0. */
double workload_flops(const Workload *workload);
double workload_bytes(const Workload *workload);

/* models.c: the step, with the workload as `user`. It adds the loss to the total. */
void trace_step(const frit_trace *trace);
/* The same, but the loss is its one result. */
void trace_step_without_total(const frit_trace *trace);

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
