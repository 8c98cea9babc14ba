/* Compiling and running the graph that a fuzzer's input has made. */
#ifndef FRIT_TESTS_FUZZ_RUNNING_H
#define FRIT_TESTS_FUZZ_RUNNING_H

#include "fuzz.h"

enum { MOST_VALUES = 16, MOST_BYTES = 1 << 20 };

static bool stop_at_once(void *user) {
    (void)user;
    return true;
}

static void run_on_zeros(const frit_program *program, const frit_graph *graph) {
    frit_buffer *buffers[2 * MOST_VALUES] = {0};
    int count = frit_graph_argument_count(graph);
    for (int i = 0; i < count; i++) {
        const frit_value *argument = frit_graph_argument(graph, i);
        buffers[i] = frit_buffer_new(frit_value_dtype(argument), frit_value_shape(argument), NULL);
    }
    frit_cancel_token *token = frit_cancel_token_new(stop_at_once, NULL);
    frit_cancel_token_use(token);
    /* Any status may be that of a check. */
    (void)frit_program_run(program, buffers, count, buffers + count,
                           frit_graph_result_count(graph));
    frit_cancel_token_free(token);
    for (int i = 0; i < 2 * MOST_VALUES; i++)
        frit_buffer_free(buffers[i]);
}

static void compile_and_run(const frit_graph *graph) {
    frit_program *program = frit_compile(graph, NULL);
    if (succeeded(program) && frit_program_peak_bytes(program) <= MOST_BYTES)
        run_on_zeros(program, graph);
    frit_program_free(program);
}

/* Most changes to an input that parses leave the graph as it was, and compiling is slow. */
static bool is_new(const char *text) {
    static bool seen[1 << 22];
    uint32_t hash = 0;
    for (bool is_quoted = false; *text; text++) {
        is_quoted ^= *text == '"';
        hash = is_quoted ? hash : (hash ^ (uint8_t)*text) * 16777619U;
    }
    bool *slot = &seen[hash % sizeof seen];
    return !*slot && (*slot = true);
}

static bool is_worth_running(const frit_graph *graph, const char *text) {
    return frit_graph_argument_count(graph) <= MOST_VALUES &&
           frit_graph_result_count(graph) <= MOST_VALUES && is_new(text);
}

#endif
