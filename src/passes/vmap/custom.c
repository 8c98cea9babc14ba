/* A custom derivative for many lanes.
 *
 * The user's gradient need not be linear, so it is taken in each lane before any sum over them:
 * every argument and result gets lanes, and the rule gets a batched copy of its body. */
#include "ir/graph/custom.h"
#include "ir/graph/build.h"
#include "ir/graph/region.h"
#include "passes/vmap/vmap.h"

static Batched on_preferred_axis(const Batch *batch, Batched value, const Node *like) {
    int axis = preferred_axis(batch, &like->type.shape);
    return on_axis(with_lanes(batch, value, axis), axis);
}

/* `operands` are those of the new rule. If lanes may be idle, a last input says which are not. */
static Graph *batch_body(const Batch *outer, const Node *rule, const Batched *operands) {
    const Graph *body = rule->rule.body;
    Batch batch = *outer;
    batch.graph = graph_new_body(outer->graph);
    stop_if_failed(outer->arena, outer->graph);

    Batched *inputs = NEW_ARRAY(batch.arena, Batched, body->inputs.count);
    for (int i = 0; i < body->inputs.count; i++) {
        Batched like = operands[rule_input_model(rule, i)];
        inputs[i] = on_axis(made(&batch, build_input(batch.graph, like.node->type)), like.axis);
    }
    if (batch.active)
        batch.active = made(&batch, build_input(batch.graph, batch.active->type));
    Batched *outputs = NEW_ARRAY(batch.arena, Batched, body->outputs.count);
    batch_graph(&batch, body, inputs, outputs);
    for (int i = 0; i < body->outputs.count; i++) {
        Node *output = with_lanes(&batch, outputs[i], operands[rule_output_model(rule, i)].axis);
        graph_add_output(batch.arena, batch.graph, output);
    }
    return batch.graph;
}

/* The new rule counts as having lanes, so that its results are batched too. */
Batched batch_custom_rule(const Batch *batch, const Node *rule, const Batched *operands) {
    if (is_rule_tangent(rule))
        made(batch, graph_fail(batch->graph, FRIT_ERROR_UNSUPPORTED,
                               "vmap: a custom_vjp function has no forward-mode derivative"));
    int count = rule->operand_count;
    Batched *placed = NEW_ARRAY(batch->arena, Batched, count);
    Node **nodes = NEW_ARRAY(batch->arena, Node *, count + 1);
    RuleParts parts = rule_parts(rule);
    for (int i = parts.arguments; i < count; i++) {
        bool is_argument = i < parts.closure;
        bool is_result = i >= parts.results && i < parts.captures;
        placed[i] = is_argument || is_result
                        ? on_preferred_axis(batch, operands[i], rule->operands[i])
                        : operands[i];
        nodes[i] = is_argument ? guarded(batch, placed[i].node, placed[i].axis) : placed[i].node;
    }
    if (batch->active)
        nodes[count++] = batch->active;
    Graph *body = batch_body(batch, rule, placed);
    return on_axis(build_rule(batch->graph, body, rule->rule.result_count, rule->rule.tangent_count,
                              nodes, count),
                   0);
}
