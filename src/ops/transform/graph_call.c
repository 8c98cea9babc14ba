/* Calling one graph while tracing another: a copy of its nodes, which shares nothing with it. */
#include "ir/graph/formula.h"
#include "ir/graph/region.h"
#include "ops/promote.h"

#include <frit/files.h>

typedef struct Splice {
    Arena arena;
    OpCall call;
    const Graph *callee;
    Node **arguments, **results;
    Location call_site;
    Node *passed;               /* whether the caller's checks have; NULL if it has none */
    Location original, renamed; /* the latest of the callee's, and its copy */
} Splice;

static const char *copy_string(Splice *s, const char *string) {
    const char *copy = string ? arena_string(&s->call.graph->arena, string) : NULL;
    if (string && !copy)
        arena_escape(&s->arena, FRIT_ERROR_MEMORY);
    return copy;
}

static Location copy_location(Splice *s, Location location) {
    if (!location.file)
        return s->call_site;
    if (location.file != s->original.file)
        s->renamed.file = copy_string(s, location.file);
    if (location.derivative_of != s->original.derivative_of)
        s->renamed.derivative_of = copy_string(s, location.derivative_of);
    s->renamed.line = location.line;
    s->original = location;
    return s->renamed;
}

static Graph *copy_body(Splice *s, const Graph *source);

static Node *copy_node(Splice *s, Graph *graph, const Node *node, Node *const *copies) {
    Node pattern = *node;
    Node **operands = node_copied_operands(&s->arena, node, copies);
    if (node->op == OP_LOOP)
        pattern.loop.body = copy_body(s, node->loop.body);
    else if (node_body(node))
        pattern.rule.body = copy_body(s, node->rule.body);
    graph->location = copy_location(s, node->location);
    if (graph == s->call.graph && node_holds(node, OP_COLLECTIVE))
        call_check_lockstep(&s->call);
    if (graph == s->call.graph && s->passed && node_needs_checks(node)) {
        Node **condition = &operands[node->op == OP_LOOP ? LOOP_RUNNING : 0];
        *condition = both(*condition, spread_like(s->passed, *condition));
    }
    return graph_clone(graph, &pattern, operands);
}

/* Returns the copies by id. With no `inputs`, the graph gains inputs of its own. */
static Node **copy_nodes(Splice *s, Graph *graph, const Graph *source, Node *const *inputs) {
    const int *uses = graph_count_uses(&s->arena, source);
    Node **copies = NEW_ARRAY(&s->arena, Node *, source->nodes.count);
    VEC_EACH (entry, source->nodes) {
        const Node *node = *entry;
        if (node->op == OP_INPUT && inputs)
            copies[node->id] = inputs[node->input.position];
        else if (uses[node->id])
            copies[node->id] = copy_node(s, graph, node, copies);
        stop_if_failed(&s->arena, graph);
    }
    return copies;
}

static Graph *copy_body(Splice *s, const Graph *source) {
    Graph *body = graph_new_body(s->call.graph);
    stop_if_failed(&s->arena, s->call.graph);
    graph_copy_results(&s->arena, body, source, copy_nodes(s, body, source, NULL));
    return body;
}

/* The value without its weak markers. */
static Node *as_held(Node *value) {
    while (frit_value_is_weak(value))
        value = value->operands[0];
    return value;
}

static Node *fit_argument(const Splice *s, int index) {
    const GraphInput *input = &s->callee->inputs.items[index];
    const Type *wanted = &input->node->type;
    Node *value = s->arguments[index];
    if (frit_value_is_weak(value) && value->type.dtype == wanted->dtype)
        value = as_held(value);
    else if (frit_value_is_weak(value) && wanted->dtype != FRIT_BOOL &&
             (dtype_is(wanted->dtype, KIND_INEXACT) || !node_is_inexact(value)))
        value = convert(&s->call, value, wanted->dtype);
    if (!value || type_equal(&value->type, wanted))
        return value;
    return call_fail(
        &s->call, value->type.dtype == wanted->dtype ? FRIT_ERROR_VALUE : FRIT_ERROR_TYPE,
        "argument %d%s%s is %s, but the graph takes %s", index, input->name ? ", " : "",
        input->name ? input->name : "", type_text(&value->type).chars, type_text(wanted).chars);
}

static void splice(void *context) {
    Splice *s = context;
    Graph *graph = s->call.graph;
    const Graph *callee = s->callee;
    Node **inputs = NEW_ARRAY(&s->arena, Node *, callee->inputs.count);
    for (int i = 0; i < callee->inputs.count; i++)
        inputs[i] = fit_argument(s, i);
    s->passed = graph->effects.count ? checks_passed(graph) : NULL;
    stop_if_failed(&s->arena, graph);

    Node **copies = copy_nodes(s, graph, callee, inputs);
    for (int i = 0; i < callee->inputs.count; i++)
        if (callee->inputs.items[i].update)
            s->arguments[i] = as_held(copies[callee->inputs.items[i].update->id]);
    for (int i = 0; i < callee->outputs.count; i++)
        s->results[i] =
            as_made_from(copies[callee->outputs.items[i]->id], &callee->outputs.items[i], 1);
}

static bool accepts(const OpCall *call, const Graph *callee, int argument_count, int result_count) {
    if (call->graph && frit_graph_status(callee))
        call_fail(call, frit_last_status(), "%s", frit_last_error());
    else if (call->graph && (callee == call->graph || callee->scope))
        call_fail(call, FRIT_ERROR_VALUE, "the graph to call is still being traced");
    else if (call->graph &&
             (argument_count != callee->inputs.count || result_count != callee->outputs.count))
        call_fail(call, FRIT_ERROR_VALUE,
                  "the graph has %d arguments and %d results, not %d and %d", callee->inputs.count,
                  callee->outputs.count, argument_count, result_count);
    return call->graph && !call->graph->status;
}

void frit_graph_call(frit_graph *graph, const frit_graph *callee, frit_value **arguments,
                     int argument_count, frit_value **results, int result_count) {
    Splice s = {.call = call_on_graph("graph_call", graph),
                .callee = callee,
                .arguments = arguments,
                .results = results};
    if (accepts(&s.call, callee, argument_count, result_count) &&
        call_check_list(&s.call, "arguments", arguments, argument_count) &&
        call_require(&s.call, results || !result_count, FRIT_ERROR_VALUE,
                     "the list of results is NULL")) {
        s.call_site = graph->location;
        graph_run(graph, &s.arena, splice, &s);
    }
    clear_on_failure(&s.call, results, result_count);
}
