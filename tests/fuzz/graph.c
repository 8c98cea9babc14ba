/* Whatever text the parser takes must print back, and survive the compiler and the transforms. */
#include "running.h"

#include <string.h>

static bool is_float(const frit_value *value) {
    return frit_value_dtype(value) == FRIT_FLOAT32 || frit_value_dtype(value) == FRIT_FLOAT64;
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    frit_graph *graph = frit_graph_parse((const char *)data, size, NULL);
    if (!succeeded(graph))
        return 0;
    char *text = frit_graph_text(graph);
    check_text(text);
    if (is_worth_running(graph, text)) {
        compile_and_run(graph);
        frit_graph *other = transformed(graph);
        compile_and_run(other);
        frit_graph_free(other);
    }
    frit_text_free(text);
    frit_graph_free(graph);
    return 0;
}
