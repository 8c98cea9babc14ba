/* Whether a graph is linear in some of its inputs, by a forward dataflow analysis that marks what
 * depends on them and follows each carry of a loop by itself.
 *
 * It needs a graph as traced, and changes nothing. A constant that is added counts as zero. */
#include "ir/graph/region.h"
#include "ir/routine/routine.h"
#include "passes/autodiff/autodiff.h"

/* Of a node that has a marked operand. */
static bool is_linear(const Node *node, const bool *marks) {
    if (!node_is_inexact(node))
        return false;
    switch (node->op) {
    case OP_MUL:
    case OP_DOT:
    case OP_CONVOLVE:
        return !marks[node->operands[0]->id] || !marks[node->operands[1]->id];
    case OP_DIV:
        return !marks[node->operands[1]->id];
    case OP_REDUCE:
        return node->reduce.combine == OP_ADD;
    case OP_ALL_REDUCE:
        return node->collective.combine == OP_ADD;
    case OP_SCATTER:
        return node->scatter.combine == OP_ADD || node->scatter.combine == OP_SELECT;
    case OP_SCAN:
        return node->routine.mode == SCAN_ADD ||
               (node->routine.mode == SCAN_LINEAR && !marks[node->operands[0]->id]);
    case OP_FFT:
        return true;
    case OP_SUBSTITUTE:
        return !marks[node->operands[0]->id];
    default:
        return op_is(node->op, CLASS_MARKER) || is_linear_op(node->op);
    }
}

static const Node *spread_marks(Arena *arena, const Graph *graph, bool *marks);

/* `inner` has the marks of each loop's body, by the loop's id. */
static const Node *visit(Arena *arena, const Node *node, bool *marks, bool **inner) {
    if (node->op == OP_RESULT || node->op == OP_HISTORY) {
        marks[node->id] = inner[node->operands[0]->id][body_source(node)->id];
        return NULL;
    }
    if (node->op == OP_LOOP) {
        if (!inner[node->id])
            inner[node->id] = NEW_ARRAY(arena, bool, node->loop.body->nodes.count);
        for (int k = 0; k < node->operand_count; k++)
            inner[node->id][body_input(node, k)->id] |= marks[node->operands[k]->id];
        return spread_marks(arena, node->loop.body, inner[node->id]);
    }
    bool depends = false;
    for (int i = 0; i < node->operand_count; i++)
        depends |= marks[node->operands[i]->id];
    marks[node->id] |= depends;
    return depends && !is_linear(node, marks) ? node : NULL;
}

static const Node *spread_marks(Arena *arena, const Graph *graph, bool *marks) {
    const int *uses = graph_count_uses(arena, graph);
    bool **inner = NEW_ARRAY(arena, bool *, graph->nodes.count);
    for (bool changed = true; changed;) {
        VEC_EACH (node, graph->nodes) {
            const Node *found = uses[(*node)->id] ? visit(arena, *node, marks, inner) : NULL;
            if (found)
                return found;
        }
        changed = false;
        VEC_EACH (input, graph->inputs)
            if (input->update && marks[input->update->id] && !marks[input->node->id])
                changed = marks[input->node->id] = true;
    }
    return NULL;
}

const Node *find_nonlinear(Arena *arena, const Graph *graph, int count) {
    bool *marks = NEW_ARRAY(arena, bool, graph->nodes.count);
    for (int i = 0; i < count; i++)
        marks[graph->inputs.items[i].node->id] = true;
    return spread_marks(arena, graph, marks);
}
