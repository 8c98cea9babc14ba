/* The public side of a custom gradient: tracing its backward graph, and finding what the results
 * close over. The rule itself knows only of the arguments and results that are floats. */
#include "ir/graph/custom.h"
#include "ir/graph/formula.h"
#include "ops/promote.h"
#include "ops/transform/control.h"
#include "passes/autodiff/autodiff.h"

#include <frit/transforms.h>
#include <stdlib.h>

typedef struct CustomVjp {
    frit_region control; /* has a region only once the results are known */
    int first_node;
    int argument_count, result_count;
    Node **arguments; /* the floats among them are variables, made from `first_node` on */
    Node **results;
    Node **given;     /* the results as they came, of which some may be weak */
    NodeVec operands; /* of the rule */
} CustomVjp;

static bool is_float(const Node *value) {
    return value && node_is_float(value);
}

static void add_operand(CustomVjp *custom, Node *operand) {
    Graph *graph = custom->control.graph;
    if (!VEC_PUSH(&graph->arena, custom->operands, operand))
        graph_adopt_failure(graph);
}

frit_region *frit_custom_vjp_begin(frit_graph *graph, frit_value **arguments, int count) {
    OpCall call = call_on_graph("custom_vjp", graph);
    CustomVjp *custom = call_check_list(&call, "arguments", arguments, count)
                            ? control_new(&call, sizeof *custom)
                            : NULL;
    if (custom && (custom->arguments = call_new_list(&call, count))) {
        custom->first_node = graph->nodes.count;
        custom->argument_count = count;
        add_operand(custom, NULL);
        for (int i = 0; i < count; i++) {
            if (!is_float(arguments[i]))
                continue;
            custom->arguments[i] = build_unary(OP_VARIABLE, arguments[i]);
            add_operand(custom, custom->arguments[i]);
            arguments[i] = as_weak_as(custom->arguments[i], arguments[i]);
        }
    }
    clear_on_failure(&call, arguments, count);
    return custom && !graph->status ? &custom->control : NULL;
}

/* Whether the node is from before the function began, so that the function closes over it. The
 * result of an earlier loop or rule counts too, even if it was first asked for later, since the
 * loop or rule is not itself a value. */
static bool is_closed_over(const CustomVjp *custom, const Node *node) {
    const Node *last = node->operand_count ? node->operands[node->operand_count - 1] : NULL;
    return node->id < custom->first_node ||
           (last && last->id < custom->first_node && (last->op == OP_LOOP || last->op == OP_RULE));
}

/* Adds the earlier values from which a derivative could reach the results, arguments apart. */
static void add_closure(CustomVjp *custom) {
    Graph *graph = custom->control.graph;
    int end = graph->nodes.count;
    bool *reached = calloc((size_t)end + 1, sizeof *reached);
    if (!reached) {
        graph_fail(graph, FRIT_ERROR_MEMORY, "out of memory: wanted %d bytes for custom_vjp", end);
        return;
    }
    for (int i = 0; i < custom->result_count; i++)
        if (is_float(custom->results[i]))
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

static Node *parameter_like(Region *region, const Node *model) {
    return as_weak_as(region_parameter(region, model->type), model);
}

static void begin_backward(CustomVjp *custom, Node **results, Node **cotangents) {
    Graph *graph = custom->control.graph;
    int count = custom->result_count;
    for (int i = 0; i < count; i++) {
        custom->given[i] = results[i];
        custom->results[i] = as_array(results[i]);
    }
    add_closure(custom);
    for (int i = 0; i < count; i++) {
        if (is_float(custom->results[i])) {
            custom->results[i] = stop_gradient(custom->results[i]);
            add_operand(custom, custom->results[i]);
        }
    }
    Region *region = custom->control.region = region_open(graph);
    for (int i = 0; i < count; i++)
        cotangents[i] = is_float(custom->results[i]) ? parameter_like(region, custom->given[i])
                                                     : zeros_like(custom->results[i]);
    for (int i = 0; i < count; i++)
        results[i] = is_float(custom->results[i]) ? parameter_like(region, custom->given[i])
                                                  : custom->results[i];
}

void frit_custom_vjp_backward(frit_region *custom, frit_value **results, int count,
                              frit_value **cotangents) {
    OpCall call = control_resume(custom, "custom_vjp");
    if (call.graph && call_check_list(&call, "results", results, count) &&
        call_require(&call, !custom->region, FRIT_ERROR_VALUE, "it has its results already") &&
        call_require(&call, cotangents || !count, FRIT_ERROR_VALUE,
                     "the list of cotangents is NULL")) {
        CustomVjp *state = (CustomVjp *)custom;
        state->result_count = count;
        state->results = call_new_list(&call, count);
        state->given = call_new_list(&call, count);
        if (state->results && state->given)
            begin_backward(state, results, cotangents);
    }
    clear_on_failure(&call, results, count);
    clear_on_failure(&call, cotangents, count);
}

/* The gradient in exactly the type of its argument, which is a variable. */
static Node *fit_gradient(const OpCall *call, int number, Node *gradient, Node *argument) {
    if (!gradient)
        return zeros_like(argument);
    if (!graph_of("custom_vjp", (Node *[]){argument, gradient}, 2))
        return NULL;
    if (frit_value_is_weak(gradient) || frit_value_is_weak(argument->operands[0]))
        gradient = convert(call, gradient, argument->type.dtype);
    if (!gradient || type_equal(&gradient->type, &argument->type))
        return gradient;
    return call_fail(call, FRIT_ERROR_TYPE, "gradient %d is %s, but its argument is %s", number,
                     type_text(&gradient->type).chars, type_text(&argument->type).chars);
}

static void end_backward(const OpCall *call, CustomVjp *custom, Node *const *gradients,
                         Node **results) {
    Region *region = custom->control.region;
    for (int i = 0; i < custom->argument_count; i++)
        if (custom->arguments[i])
            region_output(region, fit_gradient(call, i, gradients[i], custom->arguments[i]));
    Graph *body = region_close(region, &custom->operands);
    if (!body)
        return;
    Node *rule = build_rule(call->graph, body, region->carries.count / 2, custom->operands.items,
                            custom->operands.count);
    for (int i = 0, number = 0; results && i < custom->result_count; i++)
        results[i] =
            is_float(custom->results[i])
                ? as_weak_as(build_custom(custom->results[i], rule, number++), custom->given[i])
                : custom->results[i];
}

void frit_custom_vjp_end(frit_region *custom, frit_value *const *gradients, frit_value **results) {
    OpCall call = control_resume(custom, "custom_vjp");
    CustomVjp *state = control_is(custom, "custom_vjp") ? (CustomVjp *)custom : NULL;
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
