/* The fallback of vmap, for a graph with a value that is at the rank limit: a sequential loop in
 * which the lanes take turns.
 *
 * An op's temporaries may have more axes than its operands, as the patches of a pooling do. Of
 * nested maps, the inner ones are batched until the rank limit, and the outer ones come here. */
#include "ir/graph/build.h"
#include "ir/graph/region.h"
#include "passes/vmap/vmap.h"

static bool is_full(const Node *node) {
    const Graph *body = node_body(node);
    for (int id = 0; body && id < body->nodes.count; id++)
        if (is_full(body->nodes.items[id]))
            return true;
    return node_rank(node) == FRIT_MAX_RANK;
}

typedef struct Turns {
    const Batch *batch;
    const Graph *graph;
    const int *uses;
    bool *varies; /* between lanes */
    Node **copies;
} Turns;

static bool has_room(const Turns *t) {
    VEC_EACH (node, t->graph->nodes)
        if (t->uses[(*node)->id] && t->varies[(*node)->id] && is_full(*node))
            return false;
    return true;
}

/* Copies either the work that differs between lanes, or the work that they share. */
static void copy_work(const Turns *t, bool varies) {
    Graph *graph = t->batch->graph;
    VEC_EACH (entry, t->graph->nodes) {
        const Node *node = *entry;
        if (node->op == OP_INPUT || !t->uses[node->id] || t->varies[node->id] != varies)
            continue;
        graph->location = node->location;
        Node **operands = node_copied_operands(t->batch->arena, node, t->copies);
        t->copies[node->id] = graph_clone(graph, node, operands);
    }
}

static void take_turns(const Turns *t, const Batched *inputs, Batched *outputs) {
    const Batch *batch = t->batch;
    const Graph *lane = t->graph;
    VEC_EACH (output, lane->outputs)
        if (t->varies[(*output)->id])
            require_room_for_lanes(batch, &(*output)->type.shape);
    for (int i = 0; i < lane->inputs.count; i++)
        t->copies[lane->inputs.items[i].node->id] =
            has_lanes(inputs[i]) ? with_lanes(batch, inputs[i], 0) : inputs[i].node;
    copy_work(t, false);
    stop_if_failed(batch->arena, batch->graph);

    Region *region = region_begin(build_int64(batch->graph, batch->lanes),
                                  build_bool(batch->graph, true), batch->lanes);
    stop_if_failed(batch->arena, batch->graph);
    region->scope.may_diverge = false;
    VEC_EACH (input, lane->inputs) {
        Node **copy = &t->copies[input->node->id];
        if (t->varies[input->node->id])
            *copy = build_entry(*copy, region_current(region, LOOP_COUNTER));
    }
    copy_work(t, true);
    int *numbers = NEW_ARRAY(batch->arena, int, lane->outputs.count);
    for (int i = 0; i < lane->outputs.count; i++)
        if (t->varies[lane->outputs.items[i]->id])
            numbers[i] = region_output(region, t->copies[lane->outputs.items[i]->id]);
    Node *loop = made(batch, region_end(region));

    for (int i = 0; i < lane->outputs.count; i++) {
        int id = lane->outputs.items[i]->id;
        outputs[i] = t->varies[id] ? on_axis(made(batch, build_history(loop, numbers[i])), 0)
                                   : on_axis(t->copies[id], NO_AXIS);
    }
}

void map_graph(const Batch *batch, const Graph *graph, const Batched *inputs, Batched *outputs) {
    Turns t = {batch, graph, graph_count_uses(batch->arena, graph),
               NEW_ARRAY(batch->arena, bool, graph->nodes.count),
               NEW_ARRAY(batch->arena, Node *, graph->nodes.count)};
    for (int i = 0; i < graph->inputs.count; i++)
        t.varies[graph->inputs.items[i].node->id] = has_lanes(inputs[i]);
    spread_forward(graph, NULL, t.varies);
    if (has_room(&t))
        batch_graph(batch, graph, inputs, outputs);
    else
        take_turns(&t, inputs, outputs);
}
