/* Chooses the nodes that go inside the loop over blocks, by a backward walk from the graph's
 * results. It needs the forms, and leaves each node's sides.
 *
 * What follows from the loops is computed inside, and exported where the rest needs it. Whatever
 * that needs is computed inside too if it is local, and is otherwise imported. */
#include "passes/lanes/blocking.h"

/* Whether to put the value together from the blocks, rather than its operands. A view is better
 * taken outside, where it joins the copy that does so, unless it leaves something out. */
static bool is_exported(const LaneGraph *g, const Node *node) {
    bool is_result = node->op == OP_RESULT || node->op == OP_HISTORY;
    switch (lane_facts(g, node)->form) {
    case FORM_LANES:
        return !op_is(node->op, CLASS_VIEW) ||
               node_elements(node) < node_elements(node->operands[0]);
    case FORM_BOUND:
        /* Never the number of steps. With it, a loop outside could read the entries of a history
         * that a block which ended sooner has not written. */
        return node->op == OP_REDUCE
                   ? node->reduce.bounds_lanes
                   : node->op == OP_RESULT && node->result.position == LOOP_RUNNING;
    default:
        return is_result || lane_facts(g, node->operands[0])->axis >= 0;
    }
}

static bool is_local_at(const LaneFacts *facts, int level) {
    return facts->is_local && facts->level == level;
}

static void mark_results(const LaneGraph *g) {
    VEC_EACH (node, g->graph->nodes) {
        LaneFacts *facts = lane_facts(g, *node);
        facts->is_inside = facts->is_import = facts->is_export = false;
        facts->is_outside = (*node)->op == OP_INPUT || (*node)->op == OP_CHECK;
    }
    VEC_EACH (output, g->graph->outputs)
        lane_facts(g, *output)->is_outside = true;
    VEC_EACH (input, g->graph->inputs)
        if (input->update)
            lane_facts(g, input->update)->is_outside = true;
}

bool cut_out(const LaneGraph *g, int level) {
    mark_results(g);
    for (int id = g->graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = g->graph->nodes.items[id];
        LaneFacts *facts = lane_facts(g, node);
        if (facts->is_outside && facts->follows && facts->level == level) {
            if (node->op == OP_LOOP)
                return false;
            facts->is_export = is_exported(g, node);
            facts->is_inside |= facts->is_export;
            facts->is_outside = !facts->is_export;
        }
        for (int i = 0; i < node->operand_count; i++) {
            LaneFacts *operand = lane_facts(g, node->operands[i]);
            operand->is_inside |= facts->is_inside && is_local_at(operand, level);
            operand->is_import |= facts->is_inside && !is_local_at(operand, level);
            operand->is_outside |= facts->is_outside || operand->is_import;
        }
    }
    return true;
}
