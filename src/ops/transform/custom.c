/* The public side of a custom derivative: tracing its body, and finding what the results close
 * over. The rule itself knows only of the arguments and results that are floats. */
#include "ir/graph/custom.h"
#include "ir/graph/formula.h"
#include "ops/promote.h"
#include "ops/transform/control.h"
#include "passes/autodiff/autodiff.h"

#include <frit/transforms.h>
#include <stdlib.h>

typedef struct CustomRule {
    frit_region control; /* has a region only once the results are known */
    int first_node;
    int argument_count, result_count;
    Node **arguments; /* the floats among them are variables, made from `first_node` on */
    Node **results;
    Node **given;     /* the results as they came, of which some may be weak */
    NodeVec operands; /* of the rule */
    /* Of a forward rule: what stands for each tangent, and the graph's checks before it began. */
    Node **tangents;
    int first_effect;
    Passed passed;
} CustomRule;

static bool is_inexact(const Node *value) {
    return value && node_is_inexact(value);
}

static void add_operand(CustomRule *custom, Node *operand) {
    Graph *graph = custom->control.graph;
    if (!VEC_PUSH(&graph->arena, custom->operands, operand))
        graph_adopt_failure(graph);
}

static CustomRule *begin(const char *name, Graph *graph, Node **arguments, int count) {
    OpCall call = call_on_graph(name, graph);
    CustomRule *custom = call_check_list(&call, "arguments", arguments, count)
                             ? control_new(&call, sizeof *custom)
                             : NULL;
    if (custom && (custom->arguments = call_new_list(&call, count))) {
        custom->first_node = graph->nodes.count;
        custom->argument_count = count;
        add_operand(custom, NULL);
        for (int i = 0; i < count; i++) {
            if (!is_inexact(arguments[i]))
                continue;
            custom->arguments[i] = build_unary(OP_VARIABLE, arguments[i]);
            add_operand(custom, custom->arguments[i]);
            arguments[i] = as_weak_as(custom->arguments[i], arguments[i]);
        }
    }
    clear_on_failure(&call, arguments, count);
    return custom && !graph->status ? custom : NULL;
}

/* Whether the node is from before the function began, so that the function closes over it. The
 * result of an earlier loop or rule counts too, even if it was first asked for later, since the
 * loop or rule is not itself a value. */
static bool is_closed_over(const CustomRule *custom, const Node *node) {
    const Node *last = node->operand_count ? node->operands[node->operand_count - 1] : NULL;
    return node->id < custom->first_node ||
           (last && last->id < custom->first_node && (last->op == OP_LOOP || last->op == OP_RULE));
}

/* Adds the earlier values from which a derivative could reach the results, arguments apart. */
static void add_closure(CustomRule *custom) {
    Graph *graph = custom->control.graph;
    int end = graph->nodes.count;
    bool *reached = calloc((size_t)end + 1, sizeof *reached);
    if (!reached) {
        graph_fail(graph, FRIT_ERROR_MEMORY, "out of memory: wanted %d bytes for %s", end,
                   custom->control.name);
        return;
    }
    for (int i = 0; i < custom->result_count; i++)
        if (is_inexact(custom->results[i]))
            reached[custom->results[i]->id] = true;
    for (int id = end - 1, argument = custom->operands.count - 1; id >= 0; id--) {
        Node *node = graph->nodes.items[id];
        if (node == custom->operands.items[argument])
            argument--;
        else if (reached[id] && is_closed_over(custom, node))
            add_operand(custom, node);
        else
            for (int i = 0; reached[id] && i < node->operand_count; i++)
                reached[node->operands[i]->id] |= derivative_flows(node, node->operands[i]);
    }
    free(reached);
}

static bool take_results(const OpCall *call, CustomRule *custom, Node *const *results, int count) {
    custom->result_count = count;
    custom->results = call_new_list(call, count);
    custom->given = call_new_list(call, count);
    if (!custom->results || !custom->given)
        return false;
    for (int i = 0; i < count; i++) {
        custom->given[i] = results[i];
        custom->results[i] = as_array(results[i]);
    }
    add_closure(custom);
    for (int i = 0; i < count; i++) {
        if (is_inexact(custom->results[i])) {
            custom->results[i] = stop_gradient(custom->results[i]);
            add_operand(custom, custom->results[i]);
        }
    }
    return !call->graph->status;
}

/* An output of the body, in exactly the type of the argument or result that it is for. */
static Node *fit_output(const OpCall *call, const char *what, int number, Node *output,
                        const char *whose, Node *model) {
    if (!output)
        return zeros_like(model);
    if (!graph_of(call->name, (Node *[]){model, output}, 2))
        return NULL;
    if (frit_value_is_weak(output) || frit_value_is_weak(model))
        output = convert(call, output, model->type.dtype);
    if (!output || type_equal(&output->type, &model->type))
        return output;
    return call_fail(call, FRIT_ERROR_TYPE, "%s %d is %s, but its %s is %s", what, number,
                     type_text(&output->type).chars, whose, type_text(&model->type).chars);
}

/* Closes the body, and stores the results. */
static void end_rule(CustomRule *custom, int tangent_count, Node **results) {
    Graph *body = region_close(custom->control.region, &custom->operands);
    if (!body)
        return;
    int floats = 0;
    for (int i = 0; i < custom->result_count; i++)
        floats += is_inexact(custom->results[i]);
    Node *rule = build_rule(custom->control.graph, body, floats, tangent_count,
                            custom->operands.items, custom->operands.count);
    for (int i = 0, number = 0; results && i < custom->result_count; i++)
        results[i] =
            is_inexact(custom->results[i])
                ? as_weak_as(build_custom(custom->results[i], rule, number++), custom->given[i])
                : custom->results[i];
}

/* ---- Backward rules ---- */

frit_region *frit_custom_vjp_begin(frit_graph *graph, frit_value **arguments, int count) {
    return (frit_region *)begin("custom_vjp", graph, arguments, count);
}

static Node *parameter_like(Region *region, const Node *model) {
    return as_weak_as(region_parameter(region, model->type), model);
}

static void begin_backward(CustomRule *custom, Node **results, int count, Node **cotangents) {
    Region *region = custom->control.region = region_open(custom->control.graph);
    for (int i = 0; i < count; i++)
        cotangents[i] = is_inexact(custom->results[i]) ? parameter_like(region, custom->given[i])
                                                       : zeros_like(custom->results[i]);
    for (int i = 0; i < count; i++)
        results[i] = is_inexact(custom->results[i]) ? parameter_like(region, custom->given[i])
                                                    : custom->results[i];
}

void frit_custom_vjp_backward(frit_region *custom, frit_value **results, int count,
                              frit_value **cotangents) {
    OpCall call = control_resume(custom, "custom_vjp");
    if (call.graph && call_check_list(&call, "results", results, count) &&
        call_require(&call, !custom->region, FRIT_ERROR_VALUE, "it has its results already") &&
        call_require(&call, cotangents || !count, FRIT_ERROR_VALUE,
                     "the list of cotangents is NULL") &&
        take_results(&call, (CustomRule *)custom, results, count))
        begin_backward((CustomRule *)custom, results, count, cotangents);
    clear_on_failure(&call, results, count);
    clear_on_failure(&call, cotangents, count);
}

static void end_backward(const OpCall *call, CustomRule *custom, Node *const *gradients,
                         Node **results) {
    for (int i = 0; i < custom->argument_count; i++)
        if (custom->arguments[i])
            region_output(custom->control.region,
                          fit_output(call, "gradient", i, gradients[i], "argument",
                                     custom->arguments[i]->operands[0]));
    end_rule(custom, 0, results);
}

void frit_custom_vjp_end(frit_region *custom, frit_value *const *gradients, frit_value **results) {
    OpCall call = control_resume(custom, "custom_vjp");
    CustomRule *state = control_is(custom, "custom_vjp") ? (CustomRule *)custom : NULL;
    if (state &&
        call_require(&call, custom->region, FRIT_ERROR_VALUE,
                     "frit_custom_vjp_backward has not been called") &&
        call_require(&call, gradients || !state->argument_count, FRIT_ERROR_VALUE,
                     "the list of gradients is NULL") &&
        call_require(&call, results || !state->result_count, FRIT_ERROR_VALUE,
                     "the list of results is NULL"))
        end_backward(&call, state, gradients, results);
    frit_region_abandon(custom);
    clear_on_failure(&call, results, state ? state->result_count : 0);
}

/* ---- Forward rules ----
 *
 * Results and changes are traced together, so that they share their work. The tangents are zeros
 * meanwhile, and what depends on them is then copied into the body. */

frit_region *frit_custom_jvp_begin(frit_graph *graph, frit_value **arguments, int count,
                                   frit_value **tangents) {
    CustomRule *custom = begin("custom_jvp", graph, arguments, count);
    OpCall call = call_on_graph("custom_jvp", graph);
    if (custom &&
        call_require(&call, tangents || !count, FRIT_ERROR_VALUE, "the list of tangents is NULL") &&
        (custom->tangents = call_new_list(&call, count))) {
        custom->first_effect = graph->effects.count;
        custom->passed = graph->passed;
        for (int i = 0; i < count; i++) {
            custom->tangents[i] = build_unary(OP_VARIABLE, zeros_like(arguments[i]));
            tangents[i] = as_weak_as(custom->tangents[i], arguments[i]);
        }
    }
    clear_on_failure(&call, arguments, count);
    clear_on_failure(&call, tangents, count);
    return custom && !graph->status ? &custom->control : NULL;
}

/* What is known about a node that was traced for a forward rule. */
typedef struct Traced {
    bool varies; /* with the tangents */
    bool is_for_body;
    Node *copy;
} Traced;

typedef struct Unzipping {
    Arena arena;
    CustomRule *custom;
    Node **changes; /* NULL for a result that is not a float */
    Node **results;
    Traced *traced;
    Traced earlier; /* stands for every node from before the rule, and never varies */
} Unzipping;

static Traced *traced_of(Unzipping *u, const Node *node) {
    int offset = node ? node->id - u->custom->first_node : -1;
    return offset < 0 ? &u->earlier : &u->traced[offset];
}

static void classify(Unzipping *u, int end) {
    const CustomRule *custom = u->custom;
    Node *const *nodes = custom->control.graph->nodes.items;
    for (int i = 0; i < custom->argument_count; i++)
        traced_of(u, custom->tangents[i])->varies = custom->arguments[i] != NULL;
    for (int id = custom->first_node; id < end; id++)
        for (int i = 0; i < nodes[id]->operand_count; i++)
            traced_of(u, nodes[id])->varies |= traced_of(u, nodes[id]->operands[i])->varies;
    for (int i = 0; i < custom->result_count; i++)
        traced_of(u, u->changes[i])->is_for_body = true;
    const NodeVec *effects = &custom->control.graph->effects;
    for (int i = custom->first_effect; i < effects->count; i++)
        traced_of(u, effects->items[i])->is_for_body = true;
    for (int id = end - 1; id >= custom->first_node; id--)
        for (int i = 0; i < nodes[id]->operand_count; i++)
            traced_of(u, nodes[id]->operands[i])->is_for_body |=
                traced_of(u, nodes[id])->is_for_body;
}

/* Checks that depend on the tangents belong to the body alone, unless the results depend on them
 * too, as they do if one loop carries both. */
static void drop_checks(Unzipping *u) {
    const CustomRule *custom = u->custom;
    Graph *graph = custom->control.graph;
    for (int i = 0; i < custom->result_count; i++)
        if (traced_of(u, custom->results[i])->varies)
            return;
    int kept = custom->first_effect;
    for (int i = kept; i < graph->effects.count; i++)
        if (!traced_of(u, graph->effects.items[i])->varies)
            graph->effects.items[kept++] = graph->effects.items[i];
    graph->effects.count = kept;
    graph->passed = custom->passed;
}

static Node *in_body(Unzipping *u, Node *node) {
    return traced_of(u, node)->varies ? traced_of(u, node)->copy : node;
}

static void unzip(void *context) {
    Unzipping *u = context;
    CustomRule *custom = u->custom;
    Graph *graph = custom->control.graph;
    Location location = graph->location;
    int end = graph->nodes.count;
    u->traced = NEW_ARRAY(&u->arena, Traced, end - custom->first_node);
    classify(u, end);
    drop_checks(u);

    Region *region = custom->control.region = region_open(graph);
    stop_if_failed(&u->arena, graph);
    for (int i = 0; i < custom->argument_count; i++)
        if (custom->arguments[i])
            traced_of(u, custom->tangents[i])->copy =
                region_parameter(region, custom->tangents[i]->type);
    int tangent_count = region->carries.count;
    for (int i = 0; i < custom->result_count; i++)
        if (u->changes[i])
            region_parameter(region, u->changes[i]->type);
    for (int id = custom->first_node; id < end; id++) {
        Node *node = graph->nodes.items[id];
        Traced *traced = traced_of(u, node);
        if (!traced->varies || !traced->is_for_body || traced->copy)
            continue;
        Node **operands = NEW_ARRAY(&u->arena, Node *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = in_body(u, node->operands[i]);
        graph->location = node->location;
        traced->copy = graph_clone(graph, node, operands);
    }
    graph->location = location;
    for (int i = 0; i < custom->result_count; i++)
        region_output(region, in_body(u, u->changes[i]));
    end_rule(custom, tangent_count, u->results);
}

static void end_forward(const OpCall *call, CustomRule *custom, Node **results,
                        Node *const *changes, int count) {
    Unzipping u = {.custom = custom, .changes = call_new_list(call, count), .results = results};
    bool has_tangents = custom->operands.count > 1;
    if (!u.changes || !has_tangents || !take_results(call, custom, results, count))
        return;
    for (int i = 0; i < count; i++)
        if (is_inexact(results[i]))
            u.changes[i] = fit_output(call, "tangent", i, changes[i], "result", results[i]);
    graph_run(call->graph, &u.arena, unzip, &u);
}

void frit_custom_jvp_end(frit_region *custom, frit_value **results, frit_value *const *changes,
                         int count) {
    OpCall call = control_resume(custom, "custom_jvp");
    if (call_check_list(&call, "results", results, count) &&
        call_require(&call, changes || !count, FRIT_ERROR_VALUE, "the list of changes is NULL"))
        end_forward(&call, (CustomRule *)custom, results, changes, count);
    clear_on_failure(&call, results, count);
}
