/* Whatever text the parser takes must print back, and survive the compiler and the transforms. */
#include "fuzz.h"

#include <string.h>

enum { MOST_VALUES = 16, MOST_BYTES = 1 << 20 };

static bool is_float(const frit_value *value) {
    return frit_value_dtype(value) == FRIT_FLOAT32 || frit_value_dtype(value) == FRIT_FLOAT64;
}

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

/* The gradient of the sum of its results, in each of two lanes. */
static frit_graph *transformed(const frit_graph *callee) {
    frit_graph *graph = frit_graph_new();
    frit_value *arguments[MOST_VALUES];
    frit_value *variables[MOST_VALUES];
    frit_value *results[MOST_VALUES];
    int count = frit_graph_argument_count(callee);
    for (int i = 0; i < count; i++) {
        const frit_value *like = frit_graph_argument(callee, i);
        frit_value *input = frit_input(graph, frit_value_dtype(like), frit_value_shape(like));
        arguments[i] = frit_stack((frit_value *[]){input, input}, 2, 0);
    }
    frit_region *map = frit_vmap_begin(graph, 2, arguments, NULL, count);
    int floats = 0;
    for (int i = 0; i < count; i++)
        if (is_float(arguments[i]))
            variables[floats++] = arguments[i] = frit_variable(arguments[i]);
    frit_graph_call(graph, callee, arguments, count, results, frit_graph_result_count(callee));
    frit_value *sum = frit_zeros(graph, FRIT_FLOAT32, FRIT_SCALAR);
    for (int i = 0; i < frit_graph_result_count(callee); i++)
        sum = frit_add(sum, frit_sum(results[i], FRIT_ALL_AXES, false));
    frit_grad(sum, variables, floats, results);
    frit_vmap_end(map, results, NULL, floats);
    for (int i = 0; i < floats; i++)
        frit_output(graph, results[i]);
    return graph;
}

static void check_text(const char *text) {
    frit_graph *again = frit_graph_parse(text, strlen(text), NULL);
    if (!again && strstr(frit_last_error(), "is not among the weights"))
        return; /* a long list has become a name */
    require(again, "printed text that parses");
    char *text_again = frit_graph_text(again);
    require(!strcmp(text, text_again), "the same text again");
    frit_text_free(text_again);
    frit_graph_free(again);
}

/* Most changes to a text that parses leave the graph as it was, and compiling is slow. */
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    frit_graph *graph = frit_graph_parse((const char *)data, size, NULL);
    if (!succeeded(graph))
        return 0;
    char *text = frit_graph_text(graph);
    check_text(text);
    if (frit_graph_argument_count(graph) <= MOST_VALUES &&
        frit_graph_result_count(graph) <= MOST_VALUES && is_new(text)) {
        compile_and_run(graph);
        frit_graph *other = transformed(graph);
        compile_and_run(other);
        frit_graph_free(other);
    }
    frit_text_free(text);
    frit_graph_free(graph);
    return 0;
}
