/* The field: traced once into a graph of its own, which can be inspected, and copied in for each
 * evaluation. */
#include "ops/ode/ode.h"

static void give_rates(const Problem *problem, Region *region, Node *const *rates) {
    const OpCall *call = &problem->call;
    if (problem->graph->status || !call_check_list(call, "field's rates", rates, problem->count))
        return;
    for (int i = 0; i < problem->count; i++) {
        const Type *type = &problem->u0[i]->type;
        if (!shape_equal(&rates[i]->type.shape, &type->shape))
            call_fail(call, FRIT_ERROR_VALUE, "array %d of the state is %s, but its rate is %s", i,
                      type_text(type).chars, type_text(&rates[i]->type).chars);
        region_output(region, convert(call, rates[i], type->dtype));
    }
}

/* A stop is a pair of switches, so that the field is read on each side of it. They compare in the
 * narrower of the two types, as the field itself would. */
static void give_stops(const Problem *problem, Region *region, Node *t) {
    Node *stops = problem->options->stops;
    if (!stops)
        return;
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

bool trace_field(Problem *problem, frit_ode_field function, void *user, bool adapts, State rates) {
    State u = call_new_list(&problem->call, problem->count);
    Region *region = region_open(problem->graph);
    if (!region)
        return false;
    region->scope.may_diverge = adapts;
    for (int i = 0; i < problem->count; i++)
        u[i] = region_parameter(region, problem->u0[i]->type);
    Node *t = region_parameter(region, (Type){.dtype = problem->ts->type.dtype});
    Node *seen = as_the_field_sees(problem, t);
    if (!problem->graph->status)
        function(u, seen, rates, problem->count, user);
    give_rates(problem, region, rates);
    give_stops(problem, region, t);
    problem->field.captures.count = 0;
    problem->field.graph = region_close(region, &problem->field.captures);
    return problem->field.graph != NULL;
}

bool *field_dependents(Problem *problem, int first_input, int count) {
    const Graph *graph = problem->field.graph;
    bool *marks = new_marks(problem);
    for (int i = first_input; i < first_input + count; i++)
        marks[graph->inputs.items[i].node->id] = true;
    spread_forward(graph, NULL, marks);
    return marks;
}

void analyse_field(Problem *problem) {
    VectorField *field = &problem->field;
    field->for_rates = new_marks(problem);
    field->for_checks = new_marks(problem);
    for (int i = 0; i < problem->count; i++) {
        int id = field->graph->outputs.items[i]->id;
        field->for_rates[id] = field->for_checks[id] = true;
    }
    VEC_EACH (effect, field->graph->effects)
        field->for_checks[(*effect)->id] = true;
    spread_backward(field->graph, NULL, field->for_rates);
    spread_backward(field->graph, NULL, field->for_checks);
    field->reads_time = field->for_rates[field->graph->inputs.items[problem->count].node->id];
}

static Node *input_of(const Problem *problem, int position, State u, Node *t) {
    if (position > problem->count)
        return problem->field.captures.items[position - problem->count - 1];
    return position < problem->count && u ? u[position] : t;
}

Node **evaluate_field(Problem *problem, const bool *wanted, const Stretch *stretch, State u,
                      Node *t) {
    Graph *graph = problem->graph;
    const NodeVec *nodes = &problem->field.graph->nodes;
    Node **copies = NEW_ARRAY(&problem->arena, Node *, nodes->count);
    Location location = graph->location;
    for (int id = 0; id < nodes->count; id++) {
        const Node *node = nodes->items[id];
        if (!wanted[id])
            continue;
        graph->location = node->location;
        if (node->op == OP_INPUT)
            copies[id] = input_of(problem, node->input.position, u, t);
        else if (node->op == OP_CUSTOM && !stretch)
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

Node *time_within(const Stretch *stretch, Node *t) {
    return differentiated_as(smaller(larger(t, stretch->earliest), stretch->latest), t);
}

State rates_at(Problem *problem, const Stretch *stretch, State u, Node *t) {
    const VectorField *field = &problem->field;
    const bool *wanted = stretch->is_checked ? field->for_checks : field->for_rates;
    Node **copies = evaluate_field(problem, wanted, stretch, u, time_within(stretch, t));
    State rates = new_state(problem);
    for (int i = 0; i < problem->count; i++)
        rates[i] = copies[field->graph->outputs.items[i]->id];
    return rates;
}
