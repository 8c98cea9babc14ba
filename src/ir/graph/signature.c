/* A graph's arguments and results as its caller sees them: their values and their names. */
#include "ir/graph/graph.h"

#include <string.h>

int frit_graph_argument_count(const frit_graph *graph) {
    return graph ? graph->inputs.count : 0;
}

int frit_graph_result_count(const frit_graph *graph) {
    return graph ? graph->outputs.count : 0;
}

static bool has_index(const char *what, int index, int count) {
    if (index < 0 || index >= count)
        fail(FRIT_ERROR_INDEX, "there is no %s %d: the graph has %d", what, index, count);
    return index >= 0 && index < count;
}

static GraphInput *input_at(const Graph *graph, int index) {
    return has_index("argument", index, frit_graph_argument_count(graph))
               ? &graph->inputs.items[index]
               : NULL;
}

frit_value *frit_graph_argument(const frit_graph *graph, int index) {
    const GraphInput *input = input_at(graph, index);
    return input ? input->node : NULL;
}

frit_value *frit_graph_result(const frit_graph *graph, int index) {
    return has_index("result", index, frit_graph_result_count(graph)) ? graph->outputs.items[index]
                                                                      : NULL;
}

frit_value *frit_graph_argument_update(const frit_graph *graph, int index) {
    const GraphInput *input = input_at(graph, index);
    return input ? input->update : NULL;
}

bool frit_graph_argument_is_donated(const frit_graph *graph, int index) {
    const GraphInput *input = input_at(graph, index);
    return input && input->donated;
}

/* `slot` is NULL after a failure. */
static void set_name(Graph *graph, const char **slot, const char *name) {
    if (!graph)
        return;
    if (slot && (!name || !*name))
        graph_fail(graph, FRIT_ERROR_VALUE, "a name cannot be %s", name ? "empty" : "NULL");
    else if (!slot || !(*slot = arena_string(&graph->arena, name)))
        graph_adopt_failure(graph);
}

void frit_graph_set_name(frit_graph *graph, const char *name) {
    set_name(graph, graph ? &graph->name : NULL, name);
}

void frit_graph_set_argument_name(frit_graph *graph, int index, const char *name) {
    GraphInput *input = input_at(graph, index);
    set_name(graph, input ? &input->name : NULL, name);
}

void frit_graph_set_result_name(frit_graph *graph, int index, const char *name) {
    bool has_slot = frit_graph_result(graph, index);
    while (has_slot && graph->output_names.count <= index)
        has_slot = VEC_PUSH(&graph->arena, graph->output_names, NULL);
    set_name(graph, has_slot ? &graph->output_names.items[index] : NULL, name);
}

const char *frit_graph_name(const frit_graph *graph) {
    return graph ? graph->name : NULL;
}

const char *frit_graph_argument_name(const frit_graph *graph, int index) {
    const GraphInput *input = input_at(graph, index);
    return input ? input->name : NULL;
}

const char *frit_graph_result_name(const frit_graph *graph, int index) {
    bool has_slot = frit_graph_result(graph, index) && index < graph->output_names.count;
    return has_slot ? graph->output_names.items[index] : NULL;
}

int *graph_find_namesakes(Arena *arena, const Graph *graph) {
    int *namesakes = NEW_ARRAY(arena, int, graph->outputs.count);
    bool *is_taken = NEW_ARRAY(arena, bool, graph->inputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        const char *name = frit_graph_result_name(graph, i);
        namesakes[i] = -1;
        for (int k = 0; name && k < graph->inputs.count && namesakes[i] < 0; k++) {
            const GraphInput *input = &graph->inputs.items[k];
            if (input->donated && !is_taken[k] && input->name && strcmp(input->name, name) == 0 &&
                type_equal(&input->node->type, &graph->outputs.items[i]->type)) {
                namesakes[i] = k;
                is_taken[k] = true;
            }
        }
    }
    return namesakes;
}
