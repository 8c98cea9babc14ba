/* Compile time and memory against the size of the graph. The graphs are varied, so that sharing
 * identical kernels cannot hide their size. */
#include "bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The printed graph has a line such as "%7 = ..." for each node. */
static int node_count(const frit_graph *graph) {
    char *text = frit_graph_text(graph);
    check(text);
    int count = 0;
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        count += at[strspn(at, "\n ")] == '%';
    frit_text_free(text);
    return count;
}

static frit_graph *deep_chain(int depth) {
    frit_value *(*const unary[])(frit_value *) = {frit_tanh, frit_abs, frit_sigmoid, frit_sin,
                                                  frit_negative};
    frit_value *(*const binary[])(frit_value *, frit_value *) = {frit_add, frit_multiply,
                                                                 frit_subtract, frit_maximum};
    frit_graph *graph = frit_graph_new();
    frit_value *input = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(4096));
    frit_value *x = input;
    uint32_t random = 1;
    for (int i = 0; i < depth; i++) {
        random = random * 1664525 + 1013904223;
        frit_value *other = random >> 31 ? input : frit_float(graph, 1 + 1e-4 * i);
        x = unary[(random >> 16) % 5](binary[(random >> 12) % 4](x, other));
    }
    frit_output(graph, x);
    return graph;
}

static frit_graph *deep_mlp(int depth) {
    Workload workload = workload_named("tiny");
    workload.width_count = depth < MAX_WIDTHS ? depth + 1 : MAX_WIDTHS;
    for (int i = 0; i < workload.width_count; i++)
        workload.widths[i] = 16 + (i * i + 7 * i) % 53;
    Arguments arguments = workload_arguments(&workload, "cpu");
    frit_graph *graph = frit_graph_new();
    static frit_value *inputs[6 * MAX_WIDTHS];
    for (int i = 0; i < arguments.count; i++)
        inputs[i] = frit_input(graph, frit_buffer_dtype(arguments.buffers[i]),
                               frit_buffer_shape(arguments.buffers[i]));
    trace_step(&(frit_trace){graph, inputs, arguments.count, .user = &workload});
    arguments_free(&arguments);
    return graph;
}

/* The gradient of a recurrent network, whose graph is the same at any length. */
static frit_graph *long_scan(int length) {
    frit_graph *graph = frit_graph_new();
    frit_value *weights = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(16, 16));
    frit_value *inputs = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(length, 16));
    frit_value *state = frit_zeros(graph, FRIT_FLOAT32, FRIT_SHAPE(16));
    frit_region *scan = frit_scan_begin(graph, length, false, &state, 1);
    state = frit_tanh(frit_add(frit_matmul(state, weights), frit_scan_element(scan, inputs)));
    frit_scan_end(scan, &state, NULL, 0);
    frit_value *gradient = NULL;
    frit_grad(frit_sum(state, FRIT_ALL_AXES, false), &weights, 1, &gradient);
    frit_output(graph, gradient);
    return graph;
}

/* The best of a few tries. */
static double scan_compile_seconds(int length) {
    frit_graph *graph = long_scan(length);
    double best = INFINITY;
    for (int try = 0; try < 5; try++) {
        double start = seconds_now();
        frit_program *program = frit_compile(graph, NULL);
        best = fmin(best, seconds_now() - start);
        check(program);
        frit_program_free(program);
    }
    frit_graph_free(graph);
    return best;
}

static int nodes_at_depth(frit_graph *(*build)(int depth), int depth) {
    frit_graph *graph = build(depth);
    int nodes = node_count(graph);
    frit_graph_free(graph);
    return nodes;
}

typedef struct Cost {
    double seconds;
    double bytes; /* by which the resident size rose at most; NaN if the system does not say */
} Cost;

static double peak_resident_bytes(void) {
    FILE *status = fopen("/proc/self/status", "re");
    double bytes = NAN;
    char line[256];
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            bytes = 1024 * strtod(line + strlen("VmHWM:"), NULL);
    if (status)
        fclose(status);
    return bytes;
}

/* Returns what earlier compiles freed to the system, and lowers the peak to what is left. */
static double reset_resident_peak(void) {
    check(!frit_memory_release("cpu"));
    FILE *control = fopen("/proc/self/clear_refs", "we");
    if (!control)
        return NAN;
    fputs("5", control);
    return fclose(control) == 0 ? peak_resident_bytes() : NAN;
}

static Cost print_compile(const char *name, frit_graph *graph) {
    double resident = reset_resident_peak();
    double start = seconds_now();
    frit_program *program = frit_compile(graph, NULL);
    Cost cost = {seconds_now() - start, peak_resident_bytes() - resident};
    check(program);
    int count = node_count(graph);
    printf("%-18s %7d %8d %9.3f s %9.0f us %7.1f MB\n", name, count,
           frit_program_kernel_count(program), cost.seconds, 1e6 * cost.seconds / count,
           1e-6 * cost.bytes);
    fflush(stdout);
    frit_program_free(program);
    frit_graph_free(graph);
    return cost;
}

static void print_series(const char *name, frit_graph *(*build)(int depth), int nodes) {
    double depth = nodes * 100.0 / (nodes_at_depth(build, 200) - nodes_at_depth(build, 100));
    print_compile(name, build((int)ceil(depth / 100)));
    Cost tenth = print_compile(name, build((int)ceil(depth / 10)));
    Cost whole = print_compile(name, build((int)ceil(depth)));
    printf("    the last takes %.1fx the time and %.1fx the memory of the one before\n",
           whole.seconds / tenth.seconds, whole.bytes / tenth.bytes);
}

void print_compile_scaling(int nodes) {
    frit_graph *first = deep_chain(1); /* pays for starting LLVM */
    frit_program_free(frit_compile(first, NULL));
    frit_graph_free(first);
    printf("%-18s %7s %8s %11s %12s %10s\n", "graph", "nodes", "kernels", "compile", "per node",
           "memory");
    print_series("elementwise chain", deep_chain, nodes);
    print_series("MLP training step", deep_mlp, nodes);
    printf("\nThe gradient of a scan compiles in %.3f s for 10 steps, and %.3f s for 10,000.\n",
           scan_compile_seconds(10), scan_compile_seconds(10000));
}
