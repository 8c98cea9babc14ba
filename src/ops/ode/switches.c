/* Switches: the comparisons, roundings and kinks of the field. Those that do not read the state are
 * stepped to (stretch.c); the others are left to the error's control, and to jumps.c. */
#include "ops/ode/ode.h"

/* ---- Finding them ---- */

static bool is_float(const Node *node) {
    return node_has_value(node) && node_is_float(node);
}

static void add_switch(Problem *problem, Switches *switches, FieldSwitch each) {
    stop_if_failed(&problem->arena, problem->field.graph);
    (void)VEC_PUSH(&problem->arena, switches->list, each);
    switches->expected += node_elements(each.side);
}

static bool rounds(const Node *node) {
    return node->op == OP_FLOOR || node->op == OP_CEIL || node->op == OP_TRUNC ||
           node->op == OP_ROUND || (node->op == OP_CAST && !is_float(node));
}

/* Adds a switch if the node's value jumps as its operands, which are floats, change. */
static void add_jump(Problem *problem, Switches *switches, Node *node) {
    Node *a = node->operands[0];
    Node *b = node->operands[node->operand_count - 1];
    FieldSwitch each = {node, .jumps = true};
    if (op_has(node->op, OP_COMPARES) || rounds(node)) {
        each.side = node;
        each.gap = rounds(node) ? a : subtract(a, b);
    } else if (node->op == OP_REM) {
        each.side = build_unary(OP_ROUND, divide(subtract(a, node), b));
        each.gap = divide(a, b);
    } else if (node->op == OP_COPYSIGN) {
        each.side = build_binary(OP_COPYSIGN, ones_like(b), b);
        each.gap = b;
    } else {
        return;
    }
    add_switch(problem, switches, each);
}

Node *held_on_side(Node *node, Node *side) {
    if (node && node->op == OP_REM)
        return subtract(node->operands[0], multiply(side, node->operands[1]));
    if (node && node->op == OP_COPYSIGN)
        return build_binary(OP_COPYSIGN, node->operands[0], side);
    return side;
}

/* Where the operands are equal, the slope is that of neither side, so that is a side of its own. */
static void add_kink(Problem *problem, const Node *node) {
    Node *a = node->operands[0];
    Node *b = node->op == OP_ABS ? zeros_like(a) : node->operands[1];
    add_switch(problem, &problem->in_time, (FieldSwitch){node, less(a, b), subtract(a, b), false});
    add_switch(problem, &problem->in_time, (FieldSwitch){node, less(b, a), subtract(a, b), false});
}

static bool is_wave(const Node *node) {
    return node->op == OP_SIN || node->op == OP_COS;
}

/* A function that turns, or is steep, where its first operand is zero. */
static bool is_centred(const Node *node, const bool *timed) {
    if (node->op == OP_MUL)
        return timed[node->operands[0]->id] && timed[node->operands[1]->id];
    return node->op == OP_POW || node->op == OP_EXP || node->op == OP_COSH || node->op == OP_TANH ||
           node->op == OP_ERF || node->op == OP_ATAN;
}

/* Adds a switch at each turning point of the node. Between those a function is monotonic, so a
 * switch that it feeds cannot flip and flip back within one step, as `sin(t) > 0.9` or `(t - 5) **
 * 2 < 1` would. Nor can a step pass over the peak of `exp(-(t - 50) ** 2)`. */
static void add_turn(Problem *problem, const Node *node) {
    Node *x = node->operands[0];
    Node *side = is_wave(node) ? build_unary(OP_FLOOR, scale(x, M_2_PI)) : is_negative(x);
    add_switch(problem, &problem->in_time, (FieldSwitch){node, side, NULL, false});
}

/* By id, what the switches so far are made from. */
static bool *find_needed(Problem *problem, const Switches *switches) {
    bool *needed = new_marks(problem);
    VEC_EACH (each, switches->list) {
        needed[each->node->id] = needed[each->side->id] = true;
        if (each->gap)
            needed[each->gap->id] = true;
    }
    spread_backward(problem->field.graph, NULL, needed);
    return needed;
}

/* By id, what the outputs are made from, along these edges. Checks do not count. */
static bool *find_live(Problem *problem, EdgeFilter filter) {
    bool *live = new_marks(problem);
    VEC_EACH (output, problem->field.graph->outputs)
        live[(*output)->id] = true;
    spread_backward(problem->field.graph, filter, live);
    return live;
}

/* `timed` marks the first `count` nodes. */
static void find_time_switches(Problem *problem, const bool *timed, int count) {
    Switches *switches = &problem->in_time;
    for (int id = 0; id < count; id++) {
        Node *node = problem->field.graph->nodes.items[id];
        if (!timed[id] || node->op == OP_INPUT)
            continue;
        if (node->op == OP_GATHER && node_rank(node->operands[0])) /* a table, read row by row */
            switches->expected += node->operands[0]->type.shape.dims[0];
        else if (node->op == OP_RESULT && !is_float(node)) /* such as a search of a table */
            add_switch(problem, switches, (FieldSwitch){node, node, NULL, true});
        else if (is_float(node) && (node->op == OP_ABS || node->op == OP_MAX || node->op == OP_MIN))
            add_kink(problem, node);
        else if (is_float(node->operands[0]))
            add_jump(problem, switches, node);
    }
}

/* Adds the turning points. Those of sin and cos recur without end, so they, and any that depend on
 * a wave, count only where they feed a switch. */
static void find_turns(Problem *problem, const bool *timed, int count) {
    const Graph *graph = problem->field.graph;
    const bool *feeds = find_needed(problem, &problem->in_time);
    bool *waves = new_marks(problem);
    for (int id = 0; id < count; id++)
        waves[id] = timed[id] && is_wave(graph->nodes.items[id]);
    spread_forward(graph, NULL, waves);
    for (int id = 0; id < count; id++) {
        const Node *node = graph->nodes.items[id];
        if (timed[id] && is_float(node) && (is_wave(node) || is_centred(node, timed)) &&
            (feeds[id] || (problem->adapts && !waves[id])))
            add_turn(problem, node);
    }
}

static bool is_differentiated(const Node *user, const Node *operand) {
    (void)operand;
    return user->op != OP_STOP_GRADIENT;
}

/* Finds the jumps that depend on the state. An equality holds for no length of time, so it does not
 * count. */
static void find_state_switches(Problem *problem) {
    int count = problem->field.graph->nodes.count;
    const bool *reads_state = dependents_of(problem, &problem->field, 0, problem->count);
    const bool *live = find_live(problem, is_differentiated);
    for (int id = 0; id < count; id++) {
        Node *node = problem->field.graph->nodes.items[id];
        if (reads_state[id] && live[id] && node->operand_count && is_float(node->operands[0]) &&
            node->op != OP_EQ && node->op != OP_NE)
            add_jump(problem, &problem->in_state, node);
    }
}

void find_switches(Problem *problem) {
    int count = problem->field.graph->nodes.count;
    bool *timed = dependents_of(problem, &problem->field, problem->count, 1);
    const bool *reads_state = dependents_of(problem, &problem->field, 0, problem->count);
    const bool *live = find_live(problem, NULL);
    for (int id = 0; id < count; id++)
        timed[id] &= live[id] && !reads_state[id];
    find_time_switches(problem, timed, count);
    find_turns(problem, timed, count);
    if (problem->adapts)
        find_state_switches(problem);
    problem->in_time.needed = find_needed(problem, &problem->in_time);
    problem->in_state.needed = find_needed(problem, &problem->in_state);
}

/* ---- Comparing two readings ---- */

/* A NaN differs from nothing. */
static Node *flips(const FieldSwitch *each, Node **before, Node **after) {
    Node *a = before[each->side->id];
    Node *b = after[each->side->id];
    return either(less(a, b), less(b, a));
}

Node *any_flips(const Problem *problem, const Switches *switches, Node **before, Node **after) {
    Node *found = build_bool(problem->graph, false);
    VEC_EACH (each, switches->list)
        found = either(found, reduce_all(OP_MAX, flips(each, before, after)));
    return found;
}

/* By id, whether a jump of one of the node's ancestors reaches it; NULL where none can. */
static Node **find_disturbed(Problem *problem, const Switches *switches, Node **before,
                             Node **after) {
    const NodeVec *nodes = &problem->field.graph->nodes;
    Node **jumped = NEW_ARRAY(&problem->arena, Node *, nodes->count);
    Node **disturbed = NEW_ARRAY(&problem->arena, Node *, nodes->count);
    VEC_EACH (each, switches->list)
        if (each->jumps)
            jumped[each->node->id] = reduce_all(OP_MAX, flips(each, before, after));
    for (int id = 0; id < nodes->count; id++) {
        const Node *node = nodes->items[id];
        for (int i = 0; switches->needed[id] && i < 2 * node->operand_count; i++) {
            Node *cause = (i % 2 ? jumped : disturbed)[node->operands[i / 2]->id];
            if (cause != disturbed[id])
                disturbed[id] = combine_optional(OP_OR, disturbed[id], cause);
        }
    }
    return disturbed;
}

Crossings find_crossings(Problem *problem, const Switches *switches, Node **before, Node **after) {
    Node **disturbed = find_disturbed(problem, switches, before, after);
    Crossings crossings = {.switches = switches,
                           .before = before,
                           .after = after,
                           .numbers = NEW_ARRAY(&problem->arena, Node *, switches->list.count),
                           .held = NEW_ARRAY(&problem->arena, Node *, switches->list.count),
                           .last = build_int64(problem->graph, 0)};
    int64_t first = 1;
    for (int k = 0; k < switches->list.count; k++) {
        const FieldSwitch *each = &switches->list.items[k];
        Node *crosses = crossings.held[k] = flips(each, before, after);
        if (disturbed[each->node->id]) {
            Node *follows = spread_like(disturbed[each->node->id], crosses);
            crossings.held[k] = not_equal(crosses, follows);
            crosses = both(crosses, is_not(follows));
        }
        Type type = {FRIT_INT64, each->side->type.shape};
        Node *positions = flat_positions(problem->graph, type, all_axes(type.shape.rank));
        crossings.numbers[k] = masked(crosses, offset_by(positions, (double)first));
        crossings.last = larger(crossings.last, reduce_all(OP_MAX, crossings.numbers[k]));
        first += node_elements(each->side);
    }
    stop_if_failed(&problem->arena, problem->graph);
    return crossings;
}

Node *next_crossing(const Crossings *crossings, Node *passed) {
    Node *next = crossings->last;
    for (int k = 0; k < crossings->switches->list.count; k++) {
        Node *numbers = crossings->numbers[k];
        Node *ahead = build_select(less(spread_like(passed, numbers), numbers), numbers,
                                   spread_like(crossings->last, numbers));
        next = smaller(next, reduce_all(OP_MIN, ahead));
    }
    return next;
}

Node *gap_of(const Problem *problem, const Crossings *crossings, Node *number, Node **reading) {
    Node *total = build_scalar(problem->graph, problem->ts->type.dtype, 0);
    for (int k = 0; k < crossings->switches->list.count; k++) {
        const Node *gap = crossings->switches->list.items[k].gap;
        Node *numbers = crossings->numbers[k];
        if (!gap)
            continue;
        Node *is_own = both(is_positive(numbers), equal(numbers, spread_like(number, numbers)));
        Node *own = reduce_all(OP_ADD, masked(is_own, reading[gap->id]));
        total = add(total, spread_like(own, total));
    }
    return total;
}

Stretch having_passed(Problem *problem, Stretch stretch, const Crossings *crossings, Node *passed) {
    int count = problem->field.graph->nodes.count;
    Hold *holds = NEW_ARRAY(&problem->arena, Hold, count);
    for (int id = 0; stretch.holds && id < count; id++)
        holds[id] = stretch.holds[id];
    for (int k = 0; k < crossings->switches->list.count; k++) {
        const FieldSwitch *each = &crossings->switches->list.items[k];
        Node *numbers = crossings->numbers[k];
        int side = each->side->id;
        if (each->jumps)
            holds[each->node->id] = (Hold){
                crossings->held[k], build_select(less(spread_like(passed, numbers), numbers),
                                                 crossings->before[side], crossings->after[side])};
    }
    stretch.holds = holds;
    return stretch;
}
