/* Finds the dimensions of a graph by unification: two axes are one dimension if an op matches them
 * position for position. It needs a simplified graph.
 *
 * This only proposes where the lanes lie. Two unrelated axes may be joined, as through an array of
 * zeros that both use, so forms.c checks each op again. */
#include "ir/graph/layout.h"
#include "ir/routine/routine.h"
#include "passes/lanes/blocking.h"

Dimension *dimension_of(const LaneGraph *g, const Node *node, int axis) {
    Dimension *d = &lane_facts(g, node)->dimensions[axis];
    for (; d->parent; d = d->parent)
        if (d->parent->parent)
            d->parent = d->parent->parent;
    return d;
}

static void unify(Dimension *a, Dimension *b) {
    if (a != b)
        a->parent = b;
}

static int through_reshape(const Shape *from, const Shape *to, int axis) {
    for (int source = 0; source < from->rank; source++)
        if (from->dims[source] == to->dims[axis] &&
            axes_elements(from, all_axes(source)) == axes_elements(to, all_axes(axis)))
            return source;
    return AXIS_MIXED;
}

static bool is_batch_axis(const Node *routine, int axis) {
    return axis < routine->routine.axis ||
           (axis > routine->routine.axis && routine_rules(routine->op)->has_inner_batch);
}

static int through_reduce(const Node *reduce, int axis) {
    int source = 0;
    for (; axis_in(reduce->reduce.axes, source) || axis; source++)
        axis -= !axis_in(reduce->reduce.axes, source);
    return source;
}

/* If the index of this axis of a gather's or scatter's array is only the position, as vmap makes it
 * for the lanes: the axis of the indices that it counts along. */
static int counted_axis(const LaneGraph *g, const Node *array, int axis, const Node *index) {
    int along = lane_facts(g, index)->counts_along;
    bool counts = along >= 0 && index->type.shape.dims[along] == array->type.shape.dims[axis];
    return counts ? along : AXIS_MIXED;
}

static int through_gather(const LaneGraph *g, const Node *gather, int i, int axis) {
    int count = gather->operand_count - 1;
    int index_rank = node_rank(gather->operands[1]);
    if (axis >= index_rank)
        return i ? AXIS_ABSENT : axis - index_rank + count;
    for (int source = 0; !i && source < count; source++)
        if (counted_axis(g, gather->operands[0], source, gather->operands[1 + source]) == axis)
            return source;
    return i ? axis : AXIS_ABSENT;
}

static int through_scatter(const LaneGraph *g, const Node *scatter, int i, int axis) {
    int count = scatter->operand_count - 2;
    if (!i)
        return axis;
    if (axis < count)
        return counted_axis(g, scatter, axis, scatter->operands[2 + axis]);
    return i == 1 ? axis - count + node_rank(scatter->operands[2]) : AXIS_ABSENT;
}

static bool keeps_whole_axis(const Node *node, int axis) {
    return !node->spacing.start[axis] && node->spacing.step[axis] == 1 &&
           node->type.shape.dims[axis] == node->operands[0]->type.shape.dims[axis];
}

int source_axis(const LaneGraph *g, const Node *node, int i, int axis) {
    const Shape *from = &node->operands[i]->type.shape;
    int rank = node_rank(node);
    switch (node->op) {
    case OP_BROADCAST:
        axis -= rank - from->rank;
        return axis < 0 || from->dims[axis] == 1 ? AXIS_ABSENT : axis;
    case OP_RESHAPE:
        return through_reshape(from, &node->type.shape, axis);
    case OP_TRANSPOSE:
        return node->transpose.permutation[axis];
    case OP_SLICE:
    case OP_PAD:
        return i ? AXIS_ABSENT : keeps_whole_axis(node, axis) ? axis : AXIS_MIXED;
    case OP_WINDOW:
        return axis < node->window.axis       ? axis
               : axis > node->window.axis + 1 ? axis - 1
                                              : AXIS_MIXED;
    case OP_CONCAT:
        return axis == node->concat.axis ? AXIS_MIXED : axis;
    case OP_GATHER:
        return through_gather(g, node, i, axis);
    case OP_SCATTER:
        return through_scatter(g, node, i, axis);
    case OP_REDUCE:
        return through_reduce(node, axis);
    case OP_DOT:
        return axis == rank - 1 - i ? AXIS_ABSENT : axis;
    default:
        if (op_has(node->op, OP_ROUTINE))
            return is_batch_axis(node, axis) && !routine_has_table_at(node, i) ? axis : AXIS_MIXED;
        return op_is(node->op, CLASS_ELEMENTWISE) || node->op == OP_BARRIER ? axis : AXIS_MIXED;
    }
}

/* Joins the axes of a node in a loop's body with the last ones of a node outside it. */
static void unify_across(const LaneGraph *body, const Node *inner, const LaneGraph *g,
                         const Node *outer) {
    int added = node_rank(outer) - node_rank(inner);
    for (int axis = 0; axis < node_rank(inner); axis++)
        unify(dimension_of(g, outer, added + axis), dimension_of(body, inner, axis));
}

static void unify_loop(Arena *arena, const LaneGraph *g, const Node *loop) {
    LaneGraph *body = lane_facts(g, loop)->body = find_dimensions(arena, loop->loop.body);
    body->is_body = true;
    for (int k = 0; k < loop->operand_count; k++) {
        unify_across(body, body_input(loop, k), g, loop->operands[k]);
        if (body_update(loop, k))
            unify_across(body, body_update(loop, k), g, loop->operands[k]);
    }
}

static void unify_operands(const LaneGraph *g, const Node *node) {
    LaneFacts *facts = lane_facts(g, node);
    for (int i = 0; i < node->operand_count; i++) {
        for (int axis = 0; axis < node_rank(node); axis++) {
            int source = source_axis(g, node, i, axis);
            if (source < 0)
                continue;
            unify(dimension_of(g, node, axis), dimension_of(g, node->operands[i], source));
            if (op_is(node->op, CLASS_VIEW) &&
                source == lane_facts(g, node->operands[i])->counts_along)
                facts->counts_along = axis;
        }
    }
    if (node->op == OP_DOT)
        unify(dimension_of(g, node->operands[0], node_rank(node) - 1),
              dimension_of(g, node->operands[1], node_rank(node) - 2));
}

LaneGraph *find_dimensions(Arena *arena, const Graph *graph) {
    LaneGraph *g = NEW(arena, LaneGraph);
    *g = (LaneGraph){.graph = graph,
                     .uses = graph_count_uses(arena, graph),
                     .facts = NEW_ARRAY(arena, LaneFacts, graph->nodes.count)};
    VEC_EACH (entry, graph->nodes) {
        const Node *node = *entry;
        lane_facts(g, node)->counts_along = node->op == OP_IOTA ? node->iota.axis : AXIS_ABSENT;
        if (!g->uses[node->id])
            continue;
        if (node->op == OP_LOOP)
            unify_loop(arena, g, node);
        else if (node->op == OP_RESULT || node->op == OP_HISTORY)
            unify_across(lane_facts(g, node->operands[0])->body, body_source(node), g, node);
        else
            unify_operands(g, node);
    }
    return g;
}
