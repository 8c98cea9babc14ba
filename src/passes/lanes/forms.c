/* Says what a block of lanes would hold of each value, by a forward data-flow analysis that reaches
 * a fixed point in each loop. It needs the dimensions, and leaves each node's axis, form and level.
 *
 * A node is local if a block can compute its form from those of its operands. A loop is local only
 * if all of its body is. A node that needs what a local loop gives for all the lanes, such as their
 * mean, begins a new level, in which everything from earlier levels is known whole. */
#include "base/integer.h"
#include "ir/graph/formula.h"
#include "passes/lanes/blocking.h"

static int lane_axis(const LaneGraph *g, const Node *node, const Dimension *lanes) {
    int found = AXIS_ABSENT;
    for (int axis = 0; axis < node_rank(node); axis++)
        if (dimension_of(g, node, axis) == lanes)
            found = found == AXIS_ABSENT ? axis : AXIS_MIXED;
    return found;
}

static Form whole_form(const LaneFacts *facts) {
    return facts->axis == AXIS_ABSENT ? FORM_SHARED : FORM_LANES;
}

static Form latest(Form a, Form b) {
    return a > b ? a : b;
}

static bool is_local_operand(const LaneGraph *g, const Node *node, int i) {
    const LaneFacts *operand = lane_facts(g, node->operands[i]);
    return g->is_body || (operand->is_local && operand->level == lane_facts(g, node)->level);
}

static Form operand_form(const LaneGraph *g, const Node *node, int i) {
    const LaneFacts *operand = lane_facts(g, node->operands[i]);
    return is_local_operand(g, node, i) ? operand->form : whole_form(operand);
}

static bool is_term(Form form, const Node *node) {
    return form == FORM_SUM || is_zeros(node);
}

/* Whether the op on a sum is the sum of the op on its terms, with no change but the order of
 * addition. A product with a shared factor is not: it would round differently. */
static bool is_additive(const LaneGraph *g, const Node *node) {
    int first = node->op == OP_SELECT;
    int end = node->op == OP_GATHER ? 1 : node->op == OP_SCATTER ? 2 : node->operand_count;
    for (int i = 0; i < node->operand_count; i++) {
        Form form = operand_form(g, node, i);
        if (i >= first && i < end ? !is_term(form, node->operands[i]) : form >= FORM_SUM)
            return false;
    }
    if (node->op == OP_CAST)
        return node->type.dtype == FRIT_FLOAT64 && node_is_float(node->operands[0]);
    Op op = node_operation(node);
    return op == OP_ADD || op == OP_SUB || op == OP_NEG || op == OP_SELECT || op == OP_BARRIER ||
           op_is(op, CLASS_VIEW) || op_is(op, CLASS_INDEXING);
}

static bool keeps_lanes_apart(const LaneGraph *g, const Node *node) {
    int axis = lane_facts(g, node)->axis;
    for (int i = 0; axis >= 0 && i < node->operand_count; i++) {
        int source = source_axis(g, node, i, axis);
        Form form = operand_form(g, node, i);
        if (source == AXIS_MIXED || source != lane_facts(g, node->operands[i])->axis ||
            form == FORM_SUM || form == FORM_TOTAL)
            return false;
    }
    return axis >= 0 && (node->operand_count || node->op == OP_IOTA);
}

/* For a node with no lanes, that has an operand with them. */
static bool settle_total(const LaneGraph *g, const Node *node) {
    LaneFacts *facts = lane_facts(g, node);
    bool reduces = node->op == OP_REDUCE;
    facts->form = FORM_SUM;
    if (reduces && node->reduce.combine != OP_ADD)
        facts->form = node->reduce.bounds_lanes ? FORM_BOUND : FORM_TOTAL;
    for (int i = 0; i < node->operand_count; i++)
        if (lane_facts(g, node->operands[i])->axis < 0)
            return false;
    return (reduces || node->op == OP_DOT) && (facts->form != FORM_TOTAL || !g->is_body);
}

static Form input_form(const LaneGraph *g, const Node *loop, int position) {
    return lane_facts(lane_facts(g, loop)->body, body_input(loop, position))->form;
}

/* Whether the blocks may take different numbers of steps. */
static bool ends_by_block(const LaneGraph *g, const Node *loop) {
    return operand_form(g, loop, LOOP_COUNTER) || input_form(g, loop, LOOP_RUNNING);
}

static bool settle_result(const LaneGraph *g, const Node *node) {
    const Node *loop = node->operands[0];
    if (!is_local_operand(g, node, 0))
        return false;
    LaneFacts *facts = lane_facts(g, node);
    const LaneFacts *source = lane_facts(lane_facts(g, loop)->body, body_source(node));
    facts->form = latest(source->form, ends_by_block(g, loop) ? FORM_BOUND : FORM_SHARED);
    if (node->op == OP_RESULT)
        return true;
    /* Entries past a block's own steps are unspecified, so they cannot be added up. */
    return facts->axis == (source->axis < 0 ? AXIS_ABSENT : source->axis + 1) &&
           !(facts->form == FORM_SUM && ends_by_block(g, loop));
}

static bool settle(const LaneGraph *g, const Node *node);

/* A sum may start from a shared value, which is then the first block's term. That is not so in a
 * body, which the blocks may run for different numbers of steps. */
static bool can_carry(const LaneGraph *g, const Node *loop, int position) {
    const LaneGraph *body = lane_facts(g, loop)->body;
    const Node *update = body_update(loop, position);
    Form first = operand_form(g, loop, position);
    Form carried = input_form(g, loop, position);
    if (position < LOOP_FIRST_VALUE)
        return latest(first, carried) <= FORM_BOUND;
    if (carried != FORM_SUM)
        return carried != FORM_TOTAL && lane_facts(g, loop->operands[position])->axis != AXIS_MIXED;
    return (is_term(first, loop->operands[position]) || (first == FORM_SHARED && !g->is_body)) &&
           (!update || is_term(lane_facts(body, update)->form, update));
}

/* Whether the carry only has zeros added to it, as the gradient of an unused parameter has. It is a
 * sum, and so does not depend on how many steps each block takes. */
static bool is_empty_sum(const Node *loop, int position) {
    const Node *update = body_update(loop, position);
    while (update->op == OP_ADD && (is_zeros(update->operands[0]) || is_zeros(update->operands[1])))
        update = update->operands[is_zeros(update->operands[0])];
    return update == body_input(loop, position);
}

/* Raises the forms of the body's inputs to those that reach them. True if any has risen. */
static bool raise_inputs(const LaneGraph *g, const Node *loop) {
    const LaneGraph *body = lane_facts(g, loop)->body;
    bool has_risen = false;
    for (int k = LOOP_RUNNING; k < loop->operand_count; k++) {
        Form *form = &lane_facts(body, body_input(loop, k))->form;
        Form reaching = operand_form(g, loop, k);
        if (body_update(loop, k))
            reaching = latest(reaching, is_empty_sum(loop, k)
                                            ? FORM_SUM
                                            : lane_facts(body, body_update(loop, k))->form);
        has_risen |= reaching > *form;
        *form = latest(*form, reaching);
    }
    return has_risen;
}

static bool settle_loop(const LaneGraph *g, const Node *loop) {
    const LaneGraph *body = lane_facts(g, loop)->body;
    bool is_local = true;
    raise_inputs(g, loop);
    do {
        is_local = true;
        VEC_EACH (node, body->graph->nodes)
            if (body->uses[(*node)->id] && (*node)->op != OP_INPUT)
                is_local &= settle(body, *node);
    } while (raise_inputs(g, loop));
    for (int k = 0; k < loop->operand_count; k++)
        is_local &= can_carry(g, loop, k);
    return is_local;
}

/* Sets the node's form, and returns whether it is local. */
static bool settle(const LaneGraph *g, const Node *node) {
    LaneFacts *facts = lane_facts(g, node);
    facts->form = whole_form(facts);
    for (int i = 0; i < node->operand_count; i++)
        facts->form = latest(facts->form, operand_form(g, node, i));
    if (node->op == OP_LOOP)
        return settle_loop(g, node);
    if (node->op == OP_RESULT || node->op == OP_HISTORY)
        return settle_result(g, node);
    if (facts->axis != AXIS_ABSENT)
        return keeps_lanes_apart(g, node);
    if (facts->form == FORM_LANES)
        return settle_total(g, node);
    if (facts->form == FORM_SUM)
        return is_additive(g, node);
    return facts->form != FORM_TOTAL && node->op != OP_CHECK;
}

static void reset(const LaneGraph *g, const Node *node, const Dimension *lanes) {
    LaneFacts *facts = lane_facts(g, node);
    facts->axis = lane_axis(g, node, lanes);
    facts->form = whole_form(facts);
    if (facts->body)
        VEC_EACH (inner, facts->body->graph->nodes)
            reset(facts->body, *inner, lanes);
}

static bool has_following_operand(const LaneGraph *g, const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (is_local_operand(g, node, i) && lane_facts(g, node->operands[i])->follows)
            return true;
    return false;
}

/* What no loop leads to is local only if that saves something: it has lanes, or bounds them. Any
 * other is better computed once, ahead of the blocks. */
static void place(const LaneGraph *g, const Node *node, const Dimension *lanes) {
    LaneFacts *facts = lane_facts(g, node);
    facts->level = 0;
    for (int i = 0; i < node->operand_count; i++)
        facts->level = (int)max64(facts->level, lane_facts(g, node->operands[i])->level);
    reset(g, node, lanes);
    bool is_local = settle(g, node);
    if (!is_local && has_following_operand(g, node)) {
        facts->level++;
        reset(g, node, lanes);
        is_local = settle(g, node);
    }
    facts->follows = is_local && (has_following_operand(g, node) ||
                                  (node->op == OP_LOOP && facts->form == FORM_LANES));
    facts->is_local =
        facts->follows || (is_local && (facts->form == FORM_LANES || facts->form == FORM_BOUND));
}

void find_forms(LaneGraph *g, const Dimension *lanes) {
    VEC_EACH (node, g->graph->nodes)
        if (g->uses[(*node)->id])
            place(g, *node, lanes);
}
