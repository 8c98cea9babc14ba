/* A graph's life, arguments and results, as frit/graph.h presents them. */
#include "ir/graph/build.h"

#include <stdlib.h>
#include <string.h>

frit_graph *frit_graph_new(void) {
    return allocate_zeroed(sizeof(Graph), "a graph");
}

void frit_graph_free(frit_graph *graph) {
    if (!graph)
        return;
    VEC_EACH (body, graph->bodies)
        frit_graph_free(*body);
    arena_free(&graph->arena);
    free(graph);
}

frit_status frit_graph_status(const frit_graph *graph) {
    if (!graph)
        return fail(FRIT_ERROR_VALUE, "the graph is NULL");
    return graph->status ? fail(graph->status, "%s", graph->error) : FRIT_OK;
}

void frit_graph_fail(frit_graph *graph, frit_status status, const char *message) {
    if (graph)
        graph_fail(graph, status ? status : FRIT_ERROR_VALUE, "%s",
                   message ? message : "the trace failed");
}

frit_status frit_graph_take_error(frit_graph *graph) {
    frit_status status = frit_graph_status(graph);
    if (graph)
        graph->status = FRIT_OK;
    return status;
}

void frit_graph_set_keep_subnormals(frit_graph *graph, bool keep) {
    if (graph)
        graph->flushes_subnormals = !keep;
}

void frit_graph_set_location(frit_graph *graph, const char *file, int line) {
    if (!graph)
        return;
    const char *current = graph->location.file;
    if (!file || !current || strcmp(file, current) != 0)
        graph->location.file = file ? arena_string(&graph->arena, file) : NULL;
    graph->location.line = line;
}

static void print(Text *text, const void *graph) {
    graph_print(text, graph);
}

char *frit_graph_text(const frit_graph *graph) {
    return frit_graph_status(graph) ? NULL : text_for_caller(print, graph);
}

void frit_text_free(char *text) {
    free(text);
}

/* The graph, unless a region of it is being traced. */
static Graph *outside_regions(const char *who, Graph *graph) {
    if (graph && graph->scope)
        graph_fail(graph, FRIT_ERROR_VALUE, "%s: not allowed inside a loop or a branch", who);
    return graph && !graph->scope ? graph : NULL;
}

frit_value *frit_input(frit_graph *graph, frit_dtype dtype, frit_shape shape) {
    return build_input(graph, (Type){dtype, shape});
}

frit_value *frit_number_input(frit_graph *graph, frit_dtype dtype) {
    if (graph && !dtype_is_of_host_number(dtype))
        return graph_fail(graph, FRIT_ERROR_TYPE,
                          "number_input: a host number is complex128, float64, int64 or bool");
    return build_unary(OP_WEAK, frit_input(graph, dtype, FRIT_SCALAR));
}

void frit_output(frit_graph *graph, frit_value *value) {
    if (!outside_regions("output", graph))
        return;
    if (!value || value->graph != graph)
        graph_fail(graph, FRIT_ERROR_VALUE, "output %d is %s", graph->outputs.count,
                   value ? "a value of another graph" : "NULL");
    else if (graph_of("output", &value, 1) && !VEC_PUSH(&graph->arena, graph->outputs, value))
        graph_adopt_failure(graph);
}

/* The entry of an argument that is neither donated nor updated yet. */
static GraphInput *claim_input(const char *who, Node *value) {
    Graph *graph = value->graph;
    const Node *node = frit_value_is_weak(value) ? value->operands[0] : value;
    if (node->op != OP_INPUT)
        return graph_fail(graph, FRIT_ERROR_VALUE,
                          "%s: the value is not an input but the result of %s", who,
                          op_table[node->op].name);
    GraphInput *input = &graph->inputs.items[node->input.position];
    if (input->donated || input->update)
        return graph_fail(graph, FRIT_ERROR_VALUE, "%s: input %d is already %s", who,
                          node->input.position, input->donated ? "donated" : "updated");
    return input;
}

void frit_update(frit_value *input, frit_value *value) {
    Graph *graph = outside_regions("update", graph_of("update", (Node *[]){input, value}, 2));
    GraphInput *entry = graph ? claim_input("update", input) : NULL;
    if (!entry)
        return;
    if (frit_value_is_weak(value) && node_is_inexact(input))
        value = build_cast(value, input->type.dtype);
    if (value && !type_equal(&input->type, &value->type))
        graph_fail(graph,
                   input->type.dtype == value->type.dtype ? FRIT_ERROR_VALUE : FRIT_ERROR_TYPE,
                   "update: input %d is %s, but its new value is %s", entry->node->input.position,
                   type_text(&input->type).chars, type_text(&value->type).chars);
    else
        entry->update = value;
}

void frit_donate(frit_value *input) {
    GraphInput *entry = input ? claim_input("donate", input) : NULL;
    if (entry)
        entry->donated = true;
}

void frit_check(frit_value *condition, frit_status status, const char *message) {
    build_check(condition, status, message);
}

frit_graph *frit_value_graph(const frit_value *value) {
    return value ? value->graph : NULL;
}

frit_dtype frit_value_dtype(const frit_value *value) {
    return value ? value->type.dtype : FRIT_BOOL;
}

frit_shape frit_value_shape(const frit_value *value) {
    return value ? value->type.shape : FRIT_SCALAR;
}

bool frit_value_is_weak(const frit_value *value) {
    return value && value->op == OP_WEAK;
}
