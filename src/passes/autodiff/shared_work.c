/* Loop-invariant code motion for a loop's gradient. Work that is the same in every step and is then
 * broadcast, as `g / length` is in an ensemble of pendulums, is differentiated after the loop.
 *
 * The backward loop only sums the cotangent of each such broadcast. So its steps need no total over
 * the lanes, which would keep them from running a block at a time. Beside each sum it carries the
 * support (support.c), so that what no step selected still adds zero. */
#include "passes/autodiff/shared_work.h"
#include "ir/graph/formula.h"

/* A step size that is spread over one state of 8 has no lanes to free. */
enum { LEAST_SPREAD = 16 };

static bool is_only_arrangement(const Node *node) {
    return op_is(node->op, CLASS_VIEW) || op_is(node->op, CLASS_MARKER) || node->op == OP_GATHER ||
           node->op == OP_CONCAT || node->op == OP_CAST;
}

SharedWork find_shared_work(Arena *arena, const Node *loop, const bool *reached,
                            int64_t most_elements) {
    const Graph *body = loop->loop.body;
    int count = body->nodes.count;
    SharedWork work = {.arena = arena,
                       .loop = loop,
                       .varies = NEW_ARRAY(arena, bool, count),
                       .is_cut = NEW_ARRAY(arena, bool, count)};
    bool *is_derived = NEW_ARRAY(arena, bool, count);
    bool *is_worked = NEW_ARRAY(arena, bool, count);
    const int *uses = graph_count_uses(arena, body);
    VEC_EACH (node, body->nodes)
        work.varies[(*node)->id] = (*node)->op == OP_LOOP;
    mark_varying(body, work.varies);
    for (int id = 0; loop->loop.capacity > 1 && id < count; id++) {
        const Node *node = body->nodes.items[id];
        if (work.varies[id] || !uses[id])
            continue;
        is_derived[id] = node->op == OP_INPUT && reached[node->input.position];
        for (int i = 0; i < node->operand_count; i++) {
            const Node *x = node->operands[i];
            if (is_derived[x->id] && derivative_flows(node, x)) {
                is_derived[id] = true;
                is_worked[id] |= is_worked[x->id] || !is_only_arrangement(node);
            }
        }
        work.is_cut[id] = is_worked[id] && node->op == OP_BROADCAST &&
                          node_elements(node) <= most_elements &&
                          node_elements(node) >= LEAST_SPREAD * node_elements(node->operands[0]);
        if (work.is_cut[id])
            (void)VEC_PUSH(arena, work.cuts, (Node *)node);
    }
    return work;
}

/* As graph_inline. Given the copies of the `shared` nodes, it makes a variable of each cut from
 * those. Without them, it copies only the nodes that do not vary. */
static Node **copy_body(const SharedWork *work, Node *const *inputs, Node *const *shared) {
    Graph *graph = work->loop->graph;
    const Graph *body = work->loop->loop.body;
    const int *uses = graph_count_uses(work->arena, body);
    Node **copies = NEW_ARRAY(work->arena, Node *, body->nodes.count);
    Location location = graph->location;
    VEC_EACH (entry, body->nodes) {
        const Node *node = *entry;
        Node **copy = &copies[node->id];
        graph->location = node->location;
        if (node->op == OP_INPUT)
            *copy = inputs[node->input.position];
        else if (shared && work->is_cut[node->id])
            *copy = build_unary(OP_VARIABLE, shared[node->id]);
        else if (uses[node->id] && (shared || !work->varies[node->id]))
            *copy = graph_clone(graph, node, node_copied_operands(work->arena, node, copies));
    }
    graph->location = location;
    stop_if_failed(work->arena, graph);
    return copies;
}

/* A cut is worked out from the loop's operands, so that only a higher derivative passes it. */
Node **inline_with_cuts(const SharedWork *work, Node *const *inputs) {
    if (!work->cuts.count)
        return graph_inline(work->arena, work->loop->graph, work->loop->loop.body, inputs);
    return copy_body(work, inputs, copy_body(work, work->loop->operands, NULL));
}

static int carry_total(Region *region, Op combine, Node *term) {
    int position = region_yield(region, term);
    region_set_next(region, position,
                    build_binary(combine, region_current(region, position), term));
    return position;
}

void carry_cut_cotangents(SharedWork *work, Region *backward, Node *const *cotangents,
                          Node *const *masks) {
    for (int i = 0; i < work->cuts.count; i++)
        if (!is_zeros(cotangents[i]))
            (void)VEC_PUSH(work->arena, work->sums,
                           (CutSum){work->cuts.items[i],
                                    carry_total(backward, OP_ADD, cotangents[i]),
                                    masks[i] ? carry_total(backward, OP_OR, masks[i]) : 0});
}

void pull_back_shared_work(const SharedWork *work, Node *backward, IntVec positions,
                           Node **shares) {
    const Node *loop = work->loop;
    int count = work->sums.count;
    if (!count)
        return;
    Node **inputs = arena_copy(work->arena, (const void *)loop->operands,
                               (size_t)loop->operand_count * sizeof(Node *));
    Node **variables = NEW_ARRAY(work->arena, Node *, positions.count);
    for (int i = 0; i < positions.count; i++)
        variables[i] = inputs[positions.items[i]] =
            build_unary(OP_VARIABLE, inputs[positions.items[i]]);
    Node **copies = copy_body(work, inputs, NULL);
    Node **outputs = NEW_ARRAY(work->arena, Node *, count);
    Node **cotangents = NEW_ARRAY(work->arena, Node *, count);
    Node *has_run = is_positive(build_result(backward, LOOP_COUNTER));
    for (int i = 0; i < count; i++) {
        const CutSum *sum = &work->sums.items[i];
        Node *mask = sum->mask ? build_result(backward, sum->mask)
                               : build_broadcast(has_run, sum->cut->type.shape);
        outputs[i] = masked(mask, copies[sum->cut->id]);
        cotangents[i] = build_result(backward, sum->position);
    }
    stop_if_failed(work->arena, loop->graph);
    pull_back(&(Pullback){loop->graph, outputs, cotangents, count, variables, positions.count,
                          variables, NULL});
    stop_if_failed(work->arena, loop->graph);
    for (int i = 0; i < positions.count; i++)
        if (!is_zeros(variables[i]))
            shares[positions.items[i]] = cotangent_add(shares[positions.items[i]], variables[i]);
}
