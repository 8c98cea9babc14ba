/* The field and the other callbacks: each is traced once into a graph of its own, which can be
 * inspected, and copied in for each evaluation. */
#include "ops/ode/ode.h"

#include "ir/graph/custom.h"

#include <stdio.h>

void give_state(const Problem *problem, Region *region, const char *what, Node *const *arrays) {
    const OpCall *call = &problem->call;
    char plural[ERROR_CAPACITY];
    snprintf(plural, sizeof plural, "%ss", what);
    if (problem->graph->status || !call_check_list(call, plural, arrays, problem->count))
        return;
    for (int i = 0; i < problem->count; i++) {
        const Type *type = &problem->u0[i]->type;
        if (!shape_equal(&arrays[i]->type.shape, &type->shape))
            call_fail(call, FRIT_ERROR_VALUE, "array %d of the state is %s, but its %s is %s", i,
                      type_text(type).chars, what, type_text(&arrays[i]->type).chars);
        region_output(region, convert(call, arrays[i], type->dtype));
    }
}

/* A stop is a pair of switches, so that the field is read on each side of it. They compare in the
 * narrower of the two types, as the field itself would. */
static void give_stops(const Problem *problem, Region *region, Node *t) {
    Node *stops = problem->options->stops;
    if (!stops)
        return;
    t = as_array(t);
    if (stops->type.dtype != FRIT_FLOAT32)
        stops = build_cast(stops, frit_value_dtype(t));
    t = spread_like(t, stops);
    region_output(region, less(t, stops));
    region_output(region, less(stops, t));
}

/* Beside a float32 state, a float64 time is as a host number, and widens nothing that it meets. */
static Node *as_the_field_sees(const Problem *problem, Node *t) {
    bool is_wider = frit_value_dtype(t) == FRIT_FLOAT64;
    for (int i = 0; i < problem->count; i++)
        is_wider &= problem->u0[i]->type.dtype == FRIT_FLOAT32;
    return is_wider ? build_unary(OP_WEAK, t) : t;
}

Tracing begin_function(const Problem *problem) {
    Tracing tracing = {.u = call_new_list(&problem->call, problem->count),
                       .region = region_open(problem->graph)};
    if (!tracing.region)
        return tracing;
    tracing.region->scope.may_diverge = problem->adapts || problem->reports;
    for (int i = 0; i < problem->count; i++)
        tracing.u[i] = region_parameter(tracing.region, problem->u0[i]->type);
    Node *t = region_parameter(tracing.region, (Type){.dtype = problem->ts->type.dtype});
    tracing.t = as_the_field_sees(problem, t);
    return tracing;
}

bool end_function(Tracing tracing, StateFunction *function) {
    *function = (StateFunction){0};
    function->graph = region_close(tracing.region, &function->captures);
    return function->graph != NULL;
}

bool trace_field(Problem *problem, frit_ode_field function, void *user, State rates) {
    Tracing tracing = begin_function(problem);
    if (!problem->graph->status)
        function(tracing.u, tracing.t, rates, problem->count, user);
    give_state(problem, tracing.region, "rate", rates);
    give_stops(problem, tracing.region, tracing.t);
    return end_function(tracing, &problem->field);
}

bool *dependents_of(Problem *problem, const StateFunction *function, int first_input, int count) {
    const Graph *graph = function->graph;
    bool *marks = NEW_ARRAY(&problem->arena, bool, graph->nodes.count);
    for (int i = first_input; i < first_input + count; i++)
        marks[graph->inputs.items[i].node->id] = true;
    spread_forward(graph, NULL, marks);
    return marks;
}

void analyse_function(Problem *problem, StateFunction *function, int count) {
    const Graph *graph = function->graph;
    function->for_values = NEW_ARRAY(&problem->arena, bool, graph->nodes.count);
    function->for_checks = NEW_ARRAY(&problem->arena, bool, graph->nodes.count);
    for (int i = 0; i < count; i++) {
        int id = graph->outputs.items[i]->id;
        function->for_values[id] = function->for_checks[id] = true;
    }
    VEC_EACH (effect, graph->effects)
        function->for_checks[(*effect)->id] = true;
    spread_backward(graph, NULL, function->for_values);
    spread_backward(graph, NULL, function->for_checks);
    function->varies = dependents_of(problem, function, 0, problem->count + 1);
    function->reads_time = function->for_values[graph->inputs.items[problem->count].node->id];
}

static Node *input_of(const Problem *problem, const StateFunction *function, int position, State u,
                      Node *t) {
    if (position > problem->count)
        return function->captures.items[position - problem->count - 1];
    return position < problem->count && u ? u[position] : t;
}

/* A custom_jvp is the user's word for the formula's own derivative, so it stays. */
static bool hides_formula(const Node *node) {
    return node->op == OP_STOP_GRADIENT ||
           (node->op == OP_CUSTOM && !is_forward_rule(node->operands[1]));
}

static Node **evaluate(Problem *problem, const StateFunction *function, const bool *wanted,
                       const Stretch *stretch, State u, Node *t) {
    Graph *graph = problem->graph;
    const NodeVec *nodes = &function->graph->nodes;
    Node **copies = NEW_ARRAY(&problem->arena, Node *, nodes->count);
    Location location = graph->location;
    bool is_literal = !stretch || stretch->is_literal;
    for (int id = 0; id < nodes->count; id++) {
        const Node *node = nodes->items[id];
        if (!wanted[id])
            continue;
        graph->location = node->location;
        if (node->op == OP_INPUT)
            copies[id] = input_of(problem, function, node->input.position, u, t);
        else if (is_literal && function->varies[id] && hides_formula(node))
            copies[id] = copies[node->operands[0]->id];
        else
            copies[id] =
                graph_clone(graph, node, node_copied_operands(&problem->arena, node, copies));
        Hold hold = stretch && stretch->holds ? stretch->holds[id] : (Hold){0};
        if (hold.side)
            copies[id] =
                build_select(hold.elements, held_on_side(copies[id], hold.side), copies[id]);
    }
    graph->location = location;
    stop_if_failed(&problem->arena, graph);
    return copies;
}

Node **evaluate_field(Problem *problem, const bool *wanted, const Stretch *stretch, State u,
                      Node *t) {
    return evaluate(problem, &problem->field, wanted, stretch, u, t);
}

Node **values_of(Problem *problem, const StateFunction *function, int count, const Stretch *stretch,
                 State u, Node *t) {
    const bool *wanted = stretch->is_checked ? function->for_checks : function->for_values;
    Node **copies = evaluate(problem, function, wanted, stretch, u, t);
    Node **values = NEW_ARRAY(&problem->arena, Node *, count);
    for (int i = 0; i < count; i++)
        values[i] = copies[function->graph->outputs.items[i]->id];
    return values;
}

Node *time_within(const Stretch *stretch, Node *t) {
    return differentiated_as(smaller(larger(t, stretch->earliest), stretch->latest), t);
}

State rates_at(Problem *problem, const Stretch *stretch, State u, Node *t) {
    return values_of(problem, &problem->field, problem->count, stretch, u, time_within(stretch, t));
}
