/* The derivative of a loop, and its transpose: backpropagation through time.
 *
 * The tangent of a loop is a joint loop, which steps values and tangents together. Its first
 * positions and its outputs are the tangents of the original's, so a `result` or `history` is
 * derived by taking the same from the joint loop. The original's values follow them, and its last
 * operand is the original's number of steps, through which transposition finds the original.
 *
 * The transpose never runs the joint loop. It takes those steps backward. It reads the carries and
 * the costly values of each step from histories of the original, and recomputes the rest. So it
 * needs a loop with a bounded capacity. */
#include "base/integer.h"
#include "ir/graph/adaptive.h"
#include "ir/graph/formula.h"
#include "ir/graph/part.h"
#include "ir/graph/region.h"
#include "ir/graph/stand_in.h"
#include "passes/autodiff/shared_work.h"

#include <inttypes.h>

typedef struct Derivation {
    Arena arena;
    Graph *graph;
    Node *loop; /* the original */
    const Graph *body;
    Region *region;
    const Shape *largest_carry; /* of the loops around it, while they choose what to keep */

    Node **tangents;
    Node *joint;
    const Transposition *step;
} Derivation;

static bool *new_marks(Derivation *d) {
    return NEW_ARRAY(&d->arena, bool, d->body->nodes.count);
}

static Node **new_list(Derivation *d) {
    return NEW_ARRAY(&d->arena, Node *, d->loop->operand_count);
}

static void begin(Derivation *d, Node *bound, Node *running) {
    d->region = region_begin(bound, running, d->loop->loop.capacity);
    stop_if_failed(&d->arena, d->graph);
    d->region->recomputes = d->loop->loop.recomputes;
}

static void run(Derivation *d, void (*work)(void *context)) {
    d->graph = d->loop->graph;
    d->body = d->loop->loop.body;
    graph_run(d->graph, &d->arena, work, d);
}

Node **first_tangents(Arena *arena, const Node *loop, Node *const *tangents) {
    bool *varies = NEW_ARRAY(arena, bool, loop->loop.body->nodes.count);
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++)
        varies[body_input(loop, k)->id] = tangents[k] != NULL;
    spread_forward(loop->loop.body, derivative_flows, varies);
    Node **first = NEW_ARRAY(arena, Node *, loop->operand_count);
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++)
        if (varies[body_input(loop, k)->id] && node_is_inexact(loop->operands[k]))
            first[k] = tangents[k] ? tangents[k] : zeros_like(loop->operands[k]);
    return first;
}

/* Adds a carry at each position, so that they match the original's: the tangent, or a dummy bool
 * where there is none. Returns the current tangents, with NULL for the dummies. */
static Node **carry_tangents(Derivation *d, Node **first) {
    Node **current = new_list(d);
    for (int k = LOOP_FIRST_VALUE; k < d->loop->operand_count; k++) {
        Node *carried =
            region_carry(d->region, first[k] ? first[k] : d->loop->operands[LOOP_RUNNING]);
        current[k] = first[k] ? carried : NULL;
    }
    return current;
}

static void build_joint_loop(void *context) {
    Derivation *d = context;
    const Node *loop = d->loop;
    int count = loop->operand_count;
    int output_count = d->body->outputs.count;
    Node **first = first_tangents(&d->arena, loop, d->tangents);
    Node *steps = build_result(d->loop, LOOP_COUNTER);
    begin(d, loop->operands[LOOP_COUNTER], loop->operands[LOOP_RUNNING]);
    d->region->last_capture = steps;
    Node **tangents = carry_tangents(d, first);
    Node **values = new_list(d);
    for (int k = 0; k < count; k++)
        values[k] = k < LOOP_FIRST_VALUE ? region_current(d->region, k)
                                         : region_carry(d->region, loop->operands[k]);
    Node **copies = graph_inline(&d->arena, d->graph, d->body, values);
    stop_if_failed(&d->arena, d->graph);

    /* The outputs, and then the update at each position. */
    Node **results = NEW_ARRAY(&d->arena, Node *, output_count + count);
    Node **changes = NEW_ARRAY(&d->arena, Node *, output_count + count);
    for (int i = 0; i < output_count; i++)
        results[i] = copies[d->body->outputs.items[i]->id];
    for (int k = 0; k < count; k++)
        results[output_count + k] =
            body_update(d->loop, k) ? copies[body_update(d->loop, k)->id] : values[k];
    push_forward(
        &(Pushforward){d->graph, values, tangents, count, results, output_count + count, changes});

    for (int i = 0; i < output_count; i++)
        region_output(d->region, changes[i] ? changes[i] : zeros_like(results[i]));
    region_set_next(d->region, LOOP_RUNNING, results[output_count + LOOP_RUNNING]);
    for (int k = LOOP_FIRST_VALUE; k < count; k++) {
        Node *change = changes[output_count + k];
        if (tangents[k])
            region_set_next(d->region, k, change ? change : zeros_like(tangents[k]));
        region_set_next(d->region, count + k - LOOP_FIRST_VALUE, results[output_count + k]);
    }
    d->joint = region_end(d->region);
}

Node *derive_loop(Node *node, Node **tangents) {
    Derivation d = {.loop = node, .tangents = tangents};
    run(&d, build_joint_loop);
    return d.joint;
}

Node *derive_result(Node *node, Node **tangents) {
    Node *tangent = build_result(tangents[0], node->result.position);
    return tangent && type_equal(&tangent->type, &node->type) ? tangent : NULL;
}

Node *derive_history(Node *node, Node **tangents) {
    int output = node->history.output;
    bool is_constant = tangents[0]->loop.body->outputs.items[output]->filler != NULL;
    return is_constant ? NULL : build_history(tangents[0], output);
}

/* A stand-in's value gets none. Zeros in its place would have the value's formula transposed too.
 */
static bool cotangent_flows(const Node *user, const Node *operand) {
    return derivative_flows(user, operand) && (!is_stand_in(user) || operand == user->operands[1]);
}

/* The positions that cotangents reach, of those that have tangents. */
static bool *positions_reached(Derivation *d, Node *const *seeds) {
    const Transposition *step = d->step;
    bool *marks = new_marks(d);
    for (int i = 0; i < step->use_count; i++) {
        const Node *use = step->uses[i].node;
        if (use->op == OP_HISTORY)
            marks[d->body->outputs.items[use->history.output]->id] = true;
    }
    for (int k = LOOP_FIRST_VALUE; k < d->loop->operand_count; k++)
        marks[body_input(d->loop, k)->id] |= seeds[k] != NULL;
    spread_backward(d->body, cotangent_flows, marks);

    bool *reached = NEW_ARRAY(&d->arena, bool, d->loop->operand_count);
    for (int k = LOOP_FIRST_VALUE; k < d->loop->operand_count; k++)
        reached[k] = marks[body_input(d->loop, k)->id] && node_is_inexact(step->node->operands[k]);
    return reached;
}

static bool fits_a_history(const Derivation *d, const Node *node) {
    return node_elements(node) <= MAX_ELEMENTS / max64(d->loop->loop.capacity, 1);
}

/* Whether to keep a value that differs from step to step, rather than work it out again. */
static bool is_worth_keeping(const Derivation *d, const Node *node, const bool *varies) {
    enum { COSTLY = 8 }; /* in op.def's units: a division, a square root or a math function */
    if (is_decision(node))
        return true;
    if (d->loop->loop.recomputes || !node_has_value(node) || !fits_a_history(d, node))
        return false;
    /* Otherwise reading `x[0]` would keep the whole of a carry. */
    if (node->op == OP_GATHER ||
        (node->op == OP_SLICE &&
         is_small_part(node_elements(node), &node->operands[0]->type.shape)))
        return varies[node->operands[0]->id];
    return node->op == OP_RESULT || op_is(node->op, CLASS_ANCHOR) ||
           op_table[node->op].cost >= COSTLY;
}

/* Has the forward loop store sech2(x) for each tanh(x), as in a recurrent cell. There it shares
 * most of the tanh's instructions; recomputed in the backward loop, it would cost a whole tanh. */
static void keep_slopes(Derivation *d) {
    const int *uses = graph_count_uses(&d->arena, d->body);
    bool *varies = new_marks(d);
    mark_varying(d->body, varies);
    for (int id = 0, count = d->body->nodes.count; id < count; id++) {
        const Node *node = d->body->nodes.items[id];
        if (node->op != OP_TANH || !uses[id] || !varies[id] || !is_worth_keeping(d, node, varies))
            continue;
        Node *slope = build_unary(OP_SECH2, node->operands[0]);
        arena_require(&d->arena, d->body->status);
        build_history_of(d->loop, slope);
    }
}

static NodeVec histories(Derivation *d);

static const Shape *largest_carry(const Graph *body, const Shape *largest) {
    VEC_EACH (input, body->inputs)
        if (input->update && node_elements(input->node) > shape_elements(largest))
            largest = &input->node->type.shape;
    return largest;
}

/* Has the forward loop store what the gradients of its inner loops will read, where that is small
 * beside a carry. To run a branch that takes `sin(x[i])` again, each step would keep all of x. */
static void keep_inner_histories(Derivation *d) {
    Node *loop = d->loop;
    const Graph *body = d->body;
    const Shape *outer_largest = d->largest_carry;
    const Shape *largest = largest_carry(body, outer_largest ? outer_largest : &FRIT_SCALAR);
    if (loop->loop.recomputes || !is_small_part(1, largest))
        return;
    const int *uses = graph_count_uses(&d->arena, body);
    for (int id = 0, count = body->nodes.count; id < count; id++) {
        Node *inner = body->nodes.items[id];
        if (inner->op != OP_LOOP || !uses[id] || inner->loop.capacity == UNBOUNDED ||
            inner->loop.recomputes || is_adaptive_loop(inner))
            continue;
        d->loop = inner;
        d->body = inner->loop.body;
        d->largest_carry = largest;
        NodeVec stacks = histories(d);
        d->loop = loop;
        d->body = body;
        d->largest_carry = outer_largest;
        (void)VEC_PUSH(&d->arena, stacks, build_result(inner, LOOP_COUNTER));
        arena_require(&d->arena, frit_graph_status(body));
        VEC_EACH (stack, stacks)
            if (*stack && is_small_part(node_elements(*stack), largest) &&
                fits_a_history(d, *stack))
                build_history_of(loop, *stack);
    }
}

/* Such an output is taken from its history even if it is the same in each step, since the array
 * that it reads may be an outer loop's carry. */
static bool is_read(const Node *node) {
    return node->op == OP_GATHER || node->op == OP_SLICE || node->op == OP_HISTORY;
}

/* By id in the body: the histories of the outputs, the carries, and what is worth keeping. Those
 * that the backward steps turn out not to need are never stored. To a loop around this
 * one, what it captures varies too. */
static NodeVec histories(Derivation *d) {
    keep_slopes(d);
    keep_inner_histories(d);
    bool *varies = new_marks(d);
    VEC_EACH (node, d->body->nodes)
        varies[(*node)->id] = d->largest_carry && (*node)->op == OP_INPUT;
    mark_varying(d->body, varies);
    const int *uses = graph_count_uses(&d->arena, d->body);
    int count = d->body->nodes.count;
    bool is_branch = d->loop->loop.capacity <= 1; /* so nothing will be hoisted out of it */

    NodeVec kept = {NEW_ARRAY(&d->arena, Node *, count), count, count};
    for (int i = 0; i < d->body->outputs.count; i++)
        if (varies[d->body->outputs.items[i]->id] || is_read(d->body->outputs.items[i]))
            kept.items[d->body->outputs.items[i]->id] = build_history(d->loop, i);
    for (int id = 0; id < count; id++) {
        Node *node = d->body->nodes.items[id];
        bool is_carry = node->op == OP_INPUT && body_update(d->loop, node->input.position);
        if (is_carry && !fits_a_history(d, node))
            graph_fail(d->graph, FRIT_ERROR_LIMIT,
                       "a gradient cannot keep %s for each of %" PRId64 " steps: lower max_steps",
                       type_text(&node->type).chars, d->loop->loop.capacity);
        if (is_carry ||
            (uses[id] && (varies[id] || is_branch) && is_worth_keeping(d, node, varies)))
            kept.items[id] = build_history_of(d->loop, node);
    }
    return kept;
}

/* Traces one of the original steps again, so that it can be differentiated. Sets its inputs, and
 * returns its nodes by id. */
static Node **replay(Derivation *d, const SharedWork *shared, NodeVec stacks, Node *number,
                     Node **inputs) {
    Node **kept = NEW_ARRAY(&d->arena, Node *, d->body->nodes.count);
    for (int id = 0; id < stacks.count; id++)
        kept[id] = build_reshape(build_entry(stacks.items[id], number),
                                 d->body->nodes.items[id]->type.shape);
    for (int k = 0; k < d->loop->operand_count; k++) {
        Node *value =
            body_update(d->loop, k) ? kept[body_input(d->loop, k)->id] : d->loop->operands[k];
        if (d->loop->loop.recomputes)
            value = build_unary(OP_BARRIER, value);
        inputs[k] = k == LOOP_COUNTER ? number : build_unary(OP_VARIABLE, value);
    }
    Node **copies = inline_with_cuts(shared, inputs);
    stop_if_failed(&d->arena, d->graph);
    VEC_EACH (node, d->body->nodes)
        if ((*node)->op != OP_INPUT)
            region_substitute(d->region, copies[(*node)->id], kept[(*node)->id]);
    return copies;
}

/* The backward loop carries a cotangent for each position that is reached. That of a carry passes
 * through each step; that of a captured value is a sum that each step adds to. */
static void build_backward_loop(void *context) {
    Derivation *d = context;
    const Transposition *step = d->step;
    Node **seeds = new_list(d);
    for (int i = 0; i < step->use_count; i++)
        if (step->uses[i].node->op == OP_RESULT)
            seeds[step->uses[i].node->result.position] = step->uses[i].cotangent;
    const bool *reached = positions_reached(d, seeds);
    IntVec positions = {0};
    for (int k = LOOP_FIRST_VALUE; k < d->loop->operand_count; k++) {
        if (!reached[k])
            continue;
        if (!body_update(d->loop, k)) {
            seeds[k] = step->shares[k];
            step->shares[k] = NULL;
        }
        if (!seeds[k])
            seeds[k] = zeros_like(d->loop->operands[k]);
        (void)VEC_PUSH(&d->arena, positions, k);
    }
    NodeVec kept = histories(d);
    SharedWork shared = find_shared_work(&d->arena, d->loop, reached,
                                         shape_elements(largest_carry(d->body, &FRIT_SCALAR)));
    Node *steps = build_result(d->loop, LOOP_COUNTER);
    begin(d, steps, build_bool(d->graph, true));
    Node *number = subtract(offset_by(steps, -1), region_current(d->region, LOOP_COUNTER));
    Node **inputs = new_list(d);
    Node **copies = replay(d, &shared, kept, number, inputs);

    NodeVec outputs = {0};
    NodeVec cotangents = {0};
    int count = positions.count + shared.cuts.count;
    Node **variables = NEW_ARRAY(&d->arena, Node *, count);
    Node **masks = shared.cuts.count ? NEW_ARRAY(&d->arena, Node *, count) : NULL;
    for (int i = 0; i < shared.cuts.count; i++)
        variables[positions.count + i] = copies[shared.cuts.items[i]->id];
    for (int i = 0; i < positions.count; i++) {
        int k = positions.items[i];
        Node *carried = region_carry(d->region, seeds[k]);
        (void)VEC_PUSH(&d->arena, outputs,
                       body_update(d->loop, k) ? copies[body_update(d->loop, k)->id] : inputs[k]);
        (void)VEC_PUSH(&d->arena, cotangents, carried);
        variables[i] = inputs[k];
    }
    for (int i = 0; i < step->use_count; i++) {
        const Node *use = step->uses[i].node;
        if (use->op == OP_HISTORY) {
            Node *entry = build_entry(step->uses[i].cotangent, number);
            (void)VEC_PUSH(&d->arena, outputs,
                           copies[d->body->outputs.items[use->history.output]->id]);
            (void)VEC_PUSH(&d->arena, cotangents, entry);
        }
    }
    stop_if_failed(&d->arena, d->graph);
    pull_back(&(Pullback){d->graph, outputs.items, cotangents.items, outputs.count, variables,
                          count, variables, masks});
    stop_if_failed(&d->arena, d->graph);
    if (masks)
        carry_cut_cotangents(&shared, d->region, variables + positions.count,
                             masks + positions.count);
    for (int i = 0; i < positions.count; i++)
        region_set_next(d->region, LOOP_FIRST_VALUE + i, variables[i]);
    Node *backward = region_end(d->region);
    for (int i = 0; i < positions.count; i++) {
        Node **share = &step->shares[positions.items[i]];
        *share = cotangent_add(*share, build_result(backward, LOOP_FIRST_VALUE + i));
    }
    pull_back_shared_work(&shared, backward, positions, step->shares);
}

void transpose_loop(const Transposition *step) {
    const Node *steps = step->node->operands[step->node->operand_count - 1];
    Derivation d = {.loop = steps->operands[0], .step = step};
    if (d.loop->loop.capacity == UNBOUNDED)
        graph_fail(d.loop->graph, FRIT_ERROR_VALUE,
                   "a gradient through a loop needs a bound on its steps: give a while loop "
                   "max_steps, or a for loop constant bounds");
    else
        run(&d, build_backward_loop);
}
