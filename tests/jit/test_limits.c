/* Graphs as large as real use could make them, and refusals past the stated limits. */
#include "ir/graph/graph.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

TestSuite(limits, .fini = release_test_objects);

enum { NODES = 100000, SMALL_STACK = 256 << 10 };

typedef struct Job {
    frit_value *(*build)(frit_value *x);
    int nodes; /* before the gradient */
    double value, gradient;
    char error[256];
} Job;

static void *differentiate_at_a_half(void *context) {
    Job *job = context;
    frit_graph *graph = frit_graph_new();
    frit_value *x = frit_input(graph, FRIT_FLOAT64, FRIT_SCALAR);
    frit_value *y = job->build(x);
    job->nodes = graph->nodes.count;
    frit_value *gradient = NULL;
    frit_grad(y, &x, 1, &gradient);
    frit_output(graph, y);
    frit_output(graph, gradient);
    frit_program *program = frit_compile(graph, NULL);
    frit_buffer *half = frit_buffer_new(FRIT_FLOAT64, FRIT_SCALAR, &(double){0.5});
    frit_buffer *results[2] = {NULL};
    if (!program || frit_program_run(program, &half, 1, results, 2) ||
        frit_buffer_item(results[0], &job->value) || frit_buffer_item(results[1], &job->gradient))
        snprintf(job->error, sizeof job->error, "%s", frit_last_error());
    frit_buffer_free(results[0]);
    frit_buffer_free(results[1]);
    frit_buffer_free(half);
    frit_program_free(program);
    frit_graph_free(graph);
    return NULL;
}

/* Recursion on depth would need more stack than this, even at three bytes for each node. */
static void expect_on_a_small_stack(frit_value *(*build)(frit_value *), double value,
                                    double gradient) {
    Job job = {.build = build};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    cr_assert_eq(pthread_create(&thread, &attributes, differentiate_at_a_half, &job), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    cr_assert_str_empty(job.error, "%s", job.error);
    cr_expect_geq(job.nodes, NODES);
    cr_expect_float_eq(job.value, value, 1e-9 * fabs(value));
    cr_expect_float_eq(job.gradient, gradient, 1e-9 * fabs(gradient));
}

static const double decay = 0.99999;

static frit_value *chain(frit_value *x) {
    frit_value *factor = frit_float(frit_value_graph(x), decay);
    frit_value *y = x;
    for (int link = 0; link < NODES / 2; link++)
        y = frit_add(frit_multiply(y, factor), x);
    return y;
}

Test(limits, a_chain_100000_deep) {
    double series = (1 - pow(decay, NODES / 2.0 + 1)) / (1 - decay);
    expect_on_a_small_stack(chain, 0.5 * series, series);
}

/* The sum of x * v[i] over a constant's entries, as a balanced tree. */
static frit_value *tree(frit_value *x) {
    enum { LEAVES = NODES / 4 };
    static frit_value *terms[LEAVES];
    for (int i = 0; i < LEAVES; i++)
        terms[i] = frit_multiply(x, frit_float(frit_value_graph(x), i + 2));
    for (int step = 1; step < LEAVES; step *= 2)
        for (int i = 0; i + step < LEAVES; i += 2 * step)
            terms[i] = frit_add(terms[i], terms[i + step]);
    return terms[0];
}

Test(limits, a_wide_graph_of_100000_nodes) {
    double leaves = NODES / 4.0;
    double sum = leaves * (leaves + 3) / 2;
    expect_on_a_small_stack(tree, 0.5 * sum, sum);
}

static void expect_refusal(const frit_graph *graph, const char *words) {
    cr_expect_null(frit_compile(graph, NULL));
    cr_expect_eq(frit_last_status(), FRIT_ERROR_LIMIT);
    cr_expect(strstr(frit_last_error(), words), "%s", frit_last_error());
}

Test(limits, too_many_axes_elements_or_regions) {
    frit_graph *graph = test_graph();
    frit_input(graph, FRIT_FLOAT32, (frit_shape){.rank = FRIT_MAX_RANK + 1});
    expect_refusal(graph, "rank 9 is outside the limits of 0 to 8");

    graph = test_graph();
    frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(INT64_MAX, INT64_MAX));
    expect_refusal(graph, "over the limit of 2^48 elements");

    graph = test_graph();
    for (int depth = 0; depth < 64; depth++)
        cr_assert(frit_checkpoint_begin(graph));
    cr_expect_null(frit_checkpoint_begin(graph));
    expect_refusal(graph, "over the limit of 64 deep");
}
