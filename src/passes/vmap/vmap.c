/* The walk that batches a graph, and the placing of the axis of lanes. */
#include "passes/vmap/vmap.h"

#include "ir/graph/formula.h"
#include "ir/graph/layout.h"

Node *made(const Batch *batch, Node *node) {
    stop_if_failed(batch->arena, batch->graph);
    return node;
}

void require_room_for_lanes(const Batch *batch, const Shape *shape) {
    if (shape->rank == FRIT_MAX_RANK)
        made(batch, graph_fail(batch->graph, FRIT_ERROR_LIMIT,
                               "vmap: with an axis for the lanes, an array of shape %s is over the "
                               "limit of %d axes",
                               shape_text(shape).chars, FRIT_MAX_RANK));
}

Shape shape_with_lanes(const Batch *batch, Shape shape, int axis) {
    require_room_for_lanes(batch, &shape);
    return shape_with_axis(shape, axis, batch->lanes);
}

int preferred_axis(const Batch *batch, const Shape *shape) {
    enum { SMALL = 32 };
    int64_t elements = shape_elements(shape);
    return elements <= SMALL && elements < batch->lanes ? shape->rank : 0;
}

Node *with_lanes(const Batch *batch, Batched value, int axis) {
    if (!has_lanes(value)) {
        Shape shape = shape_with_lanes(batch, made(batch, value.node)->type.shape, axis);
        return made(batch, spread(value.node, shape, 1U << axis));
    }
    return made(batch, move_axis(value.node, value.axis, axis));
}

Node *select_lanes(Node *flags, int axis, Node *a, Node *b) {
    return a ? build_select(spread(flags, a->type.shape, ~(1U << axis)), a, b) : NULL;
}

Node *guarded(const Batch *batch, Node *x, int axis) {
    if (!batch->active || !node_is_inexact(x))
        return x;
    return made(batch, select_lanes(batch->active, axis, x, stop_gradient(x)));
}

Batched batch_node(const Batch *batch, const Node *node, const Batched *values) {
    Batched *operands = NEW_ARRAY(batch->arena, Batched, node->operand_count);
    Node **shared = NEW_ARRAY(batch->arena, Node *, node->operand_count);
    bool needs_rule = op_is(node->op, CLASS_CONTROL) || node->op == OP_CHECK ||
                      (node->op == OP_CALLBACK && batch->active);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = values[node->operands[i]->id];
        shared[i] = operands[i].node;
        needs_rule |= has_lanes(operands[i]);
    }
    batch->graph->location = node->location;
    if (!needs_rule)
        return on_axis(made(batch, graph_clone(batch->graph, node, shared)), NO_AXIS);
    if (!batching_rule(node->op))
        made(batch, graph_fail(batch->graph, FRIT_ERROR_INTERNAL, "%s has no rule for vmap",
                               op_table[node->op].name));
    if (!op_is(node->op, CLASS_CONTROL))
        require_room_for_lanes(batch, &node->type.shape);
    Batched result = batching_rule(node->op)(batch, node, operands);
    made(batch, result.node);
    return result;
}

void batch_graph(const Batch *outer, const Graph *graph, const Batched *inputs, Batched *outputs) {
    Batch batch = *outer;
    batch.liveness = find_liveness(batch.arena, graph);
    Batched *values = NEW_ARRAY(batch.arena, Batched, graph->nodes.count);
    Location location = batch.graph->location;
    VEC_EACH (entry, graph->nodes) {
        const Node *node = *entry;
        if (node->op == OP_INPUT)
            values[node->id] = inputs[node->input.position];
        else if (batch.liveness->live[node->id])
            values[node->id] = batch_node(&batch, node, values);
    }
    batch.graph->location = location;
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = values[graph->outputs.items[i]->id];
}
