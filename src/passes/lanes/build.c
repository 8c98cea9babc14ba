/* Copies a graph with a loop over blocks of lanes in it. It needs the sides of each node.
 *
 * All blocks have one size, so one body serves them. If that does not divide the lanes, the last
 * block overlaps the one before. The lanes that it repeats are left out of its sums and results. */
#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "passes/lanes/blocking.h"

typedef struct Blocker {
    Arena *arena;
    Graph *graph; /* the copy */
    int64_t lanes, block, blocks;
    /* Inside the loop. */
    Node *is_first; /* whether this is the first block */
    Node *start;    /* its first lane */
    Node *is_new;   /* whether each lane is in no earlier block; NULL if all are */
} Blocker;

/* The block's lanes are the one window, among all of its size, that begins at its start. */
static Node *import_value(const Blocker *b, Node *whole, int axis) {
    if (axis == AXIS_ABSENT)
        return whole;
    Node *windows =
        build_window(whole, axis, (Sliding){1, 1, 0}, b->lanes - b->block + 1, b->block);
    return build_entry(move_axis(windows, axis, 0), b->start);
}

static Node *join_lanes(const Blocker *b, Node *stack, int axis, Shape shape) {
    int64_t before_last = (b->blocks - 1) * b->block;
    int64_t rest = b->lanes - before_last;
    shape.dims[axis] = b->blocks * b->block;
    Node *all = build_reshape(move_axis(stack, 0, axis), shape);
    if (rest == b->block)
        return all;
    Node *pieces[] = {slice_along(all, axis, 0, before_last),
                      slice_along(all, axis, shape.dims[axis] - rest, rest)};
    return build_concat(pieces, 2, axis);
}

/* The node's whole value, from a stack of what each block holds of it. */
static Node *export_value(const Blocker *b, const Node *node, const LaneFacts *facts, Node *stack) {
    switch (facts->form) {
    case FORM_LANES:
        return join_lanes(b, stack, facts->axis, node->type.shape);
    case FORM_SHARED:
        return build_reshape(slice_along(stack, 0, 0, 1), node->type.shape);
    case FORM_BOUND:
        return build_reduce(OP_MAX, stack, 1);
    default:
        return build_reduce(facts->form == FORM_SUM ? OP_ADD : node->reduce.combine, stack, 1);
    }
}

/* Terms of a reduction over the lanes, with its identity for those that are repeated. */
static Node *new_terms(const Blocker *b, Op combine, Node *terms, int axis) {
    if (!b->is_new || combine == OP_MAX || combine == OP_MIN)
        return terms;
    Node *identity = build_filled(b->graph, terms->type, op_identity(combine, terms->type.dtype));
    return build_select(spread(b->is_new, terms->type.shape, ~(1U << axis)), terms, identity);
}

static Node *copy_inside(const Blocker *b, const LaneGraph *g, const Node *node, Node **operands);

static Node *copy_loop(const Blocker *b, const LaneGraph *g, const Node *loop, Node **operands) {
    const LaneGraph *body = lane_facts(g, loop)->body;
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++) {
        const LaneFacts *first = lane_facts(g, loop->operands[k]);
        bool is_term = first->form == FORM_SUM && (g->is_body || first->is_inside);
        if (lane_facts(body, body_input(loop, k))->form == FORM_SUM && !is_term)
            operands[k] =
                masked(build_broadcast(b->is_first, operands[k]->type.shape), operands[k]);
    }
    Node **copies = NEW_ARRAY(b->arena, Node *, body->graph->nodes.count);
    Region *region = region_begin_copy(loop, operands, copies);
    stop_if_failed(b->arena, b->graph);
    VEC_EACH (node, body->graph->nodes)
        if (body->uses[(*node)->id] && (*node)->op != OP_INPUT)
            copies[(*node)->id] =
                copy_inside(b, body, *node, node_copied_operands(b->arena, *node, copies));
    region_connect_copy(region, body->graph, copies);
    b->graph->location = loop->location;
    return require_node(b->arena, b->graph, region_end(region));
}

/* An index of the lanes' own axis only picks each lane, and so counts from the block's start. */
static void index_own_lanes(const LaneGraph *g, const Node *node, Node **operands) {
    int first = node->op == OP_GATHER ? 1 : 2;
    int axis = lane_facts(g, node->operands[0])->axis;
    if (axis < 0 || first + axis >= node->operand_count)
        return;
    Node **index = &operands[first + axis];
    *index = build_iota((*index)->graph, (*index)->type,
                        lane_facts(g, node->operands[first + axis])->axis);
}

static Node *copy_inside(const Blocker *b, const LaneGraph *g, const Node *node, Node **operands) {
    int axis = lane_facts(g, node)->axis;
    b->graph->location = node->location;
    if (node->op == OP_LOOP)
        return copy_loop(b, g, node, operands);
    Node pattern = *node;
    if (axis >= 0)
        pattern.type.shape.dims[axis] = b->block;
    if (node->op == OP_IOTA && node->iota.axis == axis) {
        Node *own = build_iota(b->graph, (Type){FRIT_INT64, pattern.type.shape}, axis);
        Node *lane = build_cast(add(own, spread_like(b->start, own)), node->type.dtype);
        return require_node(b->arena, b->graph, lane);
    }
    if (node->op == OP_GATHER || node->op == OP_SCATTER)
        index_own_lanes(g, node, operands);
    for (int i = 0; axis == AXIS_ABSENT && i < node->operand_count; i++) {
        int reduced = lane_facts(g, node->operands[i])->axis;
        if (reduced >= 0)
            operands[i] = new_terms(b, node->op == OP_DOT ? OP_ADD : node->reduce.combine,
                                    operands[i], reduced);
    }
    return require_node(b->arena, b->graph, graph_clone(b->graph, &pattern, operands));
}

static Region *begin_blocks(Blocker *b) {
    Region *region =
        region_begin(build_int64(b->graph, b->blocks), build_bool(b->graph, true), b->blocks);
    Node *number = require_node(b->arena, b->graph, region_current(region, LOOP_COUNTER));
    Node *first_new = multiply(number, build_int64(b->graph, b->block));
    b->is_first = is_zero(number);
    b->start = smaller(first_new, build_int64(b->graph, b->lanes - b->block));
    if (b->lanes % b->block) {
        Node *own = build_iota(b->graph, (Type){FRIT_INT32, FRIT_SHAPE(b->block)}, 0);
        b->is_new = less_equal(spread_like(subtract(first_new, b->start), own), own);
    }
    return region;
}

/* Adds the loop over blocks, which reads its imports from `outside` and stores its exports there.
 */
static void add_blocks(Blocker *b, const LaneGraph *g, Node **outside) {
    Node **inside = NEW_ARRAY(b->arena, Node *, g->graph->nodes.count);
    Region *region = begin_blocks(b);
    Location location = {0};
    VEC_EACH (entry, g->graph->nodes) {
        const Node *node = *entry;
        const LaneFacts *facts = lane_facts(g, node);
        if (facts->is_import)
            inside[node->id] =
                require_node(b->arena, b->graph, import_value(b, outside[node->id], facts->axis));
        else if (facts->is_inside)
            inside[node->id] =
                copy_inside(b, g, node, node_copied_operands(b->arena, node, inside));
        if (facts->is_export)
            region_output(region, inside[node->id]);
        if (facts->is_inside && node->op == OP_LOOP && !location.file)
            location = node->location;
    }
    b->graph->location = location;
    Node *loop = region_end(region);
    int output = 0;
    VEC_EACH (entry, g->graph->nodes) {
        const Node *node = *entry;
        b->graph->location = node->location;
        if (lane_facts(g, node)->is_export)
            outside[node->id] =
                export_value(b, node, lane_facts(g, node),
                             require_node(b->arena, b->graph, build_history(loop, output++)));
    }
}

/* Copies the outside nodes whose operands are there. Checks wait for the last time, to keep their
 * order. */
static void copy_outside(const Blocker *b, const LaneGraph *g, Node **copies, bool is_last) {
    VEC_EACH (entry, g->graph->nodes) {
        const Node *node = *entry;
        bool is_ready = lane_facts(g, node)->is_outside && !copies[node->id] &&
                        (is_last || node->op != OP_CHECK);
        for (int i = 0; is_ready && i < node->operand_count; i++)
            is_ready = copies[node->operands[i]->id] != NULL;
        b->graph->location = node->location;
        if (is_ready)
            copies[node->id] =
                graph_clone(b->graph, node, node_copied_operands(b->arena, node, copies));
    }
    stop_if_failed(b->arena, b->graph);
}

Graph *build_blocks(Arena *arena, Graph *owner, const LaneGraph *g, int64_t lanes, int64_t block) {
    Blocker b = {arena, graph_new_body(owner), lanes, block, .blocks = ceil_div(lanes, block)};
    stop_if_failed(arena, owner);
    Node **copies = NEW_ARRAY(arena, Node *, g->graph->nodes.count);
    copy_outside(&b, g, copies, false);
    add_blocks(&b, g, copies);
    copy_outside(&b, g, copies, true);
    graph_copy_results(arena, b.graph, g->graph, copies);
    return b.graph;
}
