#include "passes/liveness.h"

#include "ir/graph/region.h"

static Liveness *new_liveness(Arena *arena, const Graph *graph) {
    Liveness *liveness = NEW(arena, Liveness);
    *liveness = (Liveness){NEW_ARRAY(arena, bool, graph->nodes.count),
                           NEW_ARRAY(arena, Liveness *, graph->nodes.count),
                           NEW_ARRAY(arena, bool, graph->outputs.count)};
    return liveness;
}

static void mark_operands(Arena *arena, const Graph *graph, Liveness *liveness);

static void need_from_loop(Arena *arena, Liveness *liveness, const Node *use) {
    const Node *loop = use->operands[0];
    const Graph *body = loop->loop.body;
    if (!liveness->bodies[loop->id])
        liveness->bodies[loop->id] = new_liveness(arena, body);
    Liveness *inner = liveness->bodies[loop->id];
    liveness->live[loop->id] = true;
    inner->live[body_source(use)->id] = true;
    if (use->op == OP_HISTORY)
        inner->live_outputs[use->history.output] = true;
}

/* A live carry makes its update live, which may make more carries so. */
static void mark_loop(Arena *arena, Liveness *liveness, const Node *loop) {
    const Graph *body = loop->loop.body;
    Liveness *inner = liveness->bodies[loop->id];
    for (int position = 0; position < LOOP_FIRST_VALUE; position++)
        inner->live[body_input(loop, position)->id] = true;
    for (bool changed = true; changed;) {
        mark_operands(arena, body, inner);
        changed = false;
        VEC_EACH (input, body->inputs) {
            if (input->update && inner->live[input->node->id] && !inner->live[input->update->id])
                changed = inner->live[input->update->id] = true;
        }
    }
    for (int position = 0; position < loop->operand_count; position++)
        liveness->live[loop->operands[position]->id] |= inner->live[body_input(loop, position)->id];
}

static void mark_operands(Arena *arena, const Graph *graph, Liveness *liveness) {
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        if (!liveness->live[id])
            continue;
        if (node->op == OP_RESULT || node->op == OP_HISTORY)
            need_from_loop(arena, liveness, node);
        else if (node->op == OP_LOOP)
            mark_loop(arena, liveness, node);
        else
            for (int i = 0; i < node->operand_count; i++)
                liveness->live[node->operands[i]->id] = true;
    }
}

Liveness *find_liveness(Arena *arena, const Graph *graph) {
    Liveness *liveness = new_liveness(arena, graph);
    VEC_EACH (output, graph->outputs)
        liveness->live[(*output)->id] = true;
    VEC_EACH (effect, graph->effects)
        liveness->live[(*effect)->id] = true;
    VEC_EACH (input, graph->inputs) {
        liveness->live[input->node->id] = true;
        if (input->update)
            liveness->live[input->update->id] = true;
    }
    mark_operands(arena, graph, liveness);
    return liveness;
}
