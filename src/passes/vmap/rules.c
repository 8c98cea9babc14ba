/* How each primitive works on many lanes. A rule leaves the lanes on their axis where it can. */
#include "ir/graph/convolution.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/routine/routine.h"
#include "passes/vmap/vmap.h"

static Shape lane_shape(Batched value) {
    return shape_without(&value.node->type.shape, value.axis >= 0 ? 1U << value.axis : 0);
}

/* The axis of the operand that would cost most to transpose, or NO_AXIS if none has lanes. */
static int common_axis(const Batched *operands, int count) {
    int axis = NO_AXIS;
    int64_t most = -1;
    for (int i = 0; i < count; i++) {
        const Node *node = operands[i].node;
        int64_t elements = node_elements(node->op == OP_BROADCAST ? node->operands[0] : node);
        if (has_lanes(operands[i]) && elements > most) {
            axis = operands[i].axis;
            most = elements;
        }
    }
    return axis;
}

/* Where axes of one lane's value are, once the lanes are on `axis`. */
static AxisSet shifted_set(AxisSet own, int axis) {
    return (own & all_axes(axis)) | (own & ~all_axes(axis)) << 1;
}

/* A node like `node` on other operands, with lanes on this axis. */
static Batched widened(const Batch *batch, const Node *node, Node *const *operands, int axis) {
    Node pattern = *node;
    pattern.type.shape = shape_with_lanes(batch, node->type.shape, axis);
    return on_axis(graph_clone(batch->graph, &pattern, operands), axis);
}

/* Whether the op's derivative depends on the values of its operands. */
static bool is_nonlinear(const Node *node) {
    if (!op_is(node->op, CLASS_ELEMENTWISE))
        return node->op == OP_COMPOSITE;
    return node_is_float(node) && node->op != OP_ADD && node->op != OP_SUB && node->op != OP_NEG &&
           node->op != OP_SELECT && node->op != OP_CAST;
}

static Batched batch_elementwise(const Batch *batch, const Node *node, const Batched *operands) {
    int axis = common_axis(operands, node->operand_count);
    if (node->op == OP_COMPOSITE && node->composite.rule->takes)
        axis = 0;
    Node **aligned = NEW_ARRAY(batch->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        aligned[i] = with_lanes(batch, operands[i], axis);
        if (is_nonlinear(node))
            aligned[i] = guarded(batch, aligned[i], axis);
    }
    Node pattern = *node;
    if (node->op == OP_COMPOSITE)
        pattern.composite.axes = shifted_set(node->composite.axes, axis);
    return widened(batch, &pattern, aligned, axis);
}

/* The marker is dropped: the ops that read it have chosen their types already. */
static Batched batch_weak(const Batch *batch, const Node *node, const Batched *operands) {
    (void)batch;
    (void)node;
    return operands[0];
}

static Batched batch_broadcast(const Batch *batch, const Node *node, const Batched *operands) {
    const Node *x = node->operands[0];
    int added = node_rank(node) - node_rank(x);
    int axis = operands[0].axis ? operands[0].axis + added : 0;
    Shape shape = broadcast_source_shape(node);
    if (node_elements(x) == 1)
        axis = preferred_axis(batch, &node->type.shape);
    Node *aligned = build_reshape(operands[0].node, shape_with_lanes(batch, shape, axis));
    return on_axis(build_broadcast(aligned, shape_with_lanes(batch, node->type.shape, axis)), axis);
}

/* No transpose is needed if the new shape has a place with as many elements before it as there are
 * before the lanes now. Otherwise the lanes move to the front. */
static Batched batch_reshape(const Batch *batch, const Node *node, const Batched *operands) {
    const Shape *shape = &node->type.shape;
    int64_t before = axes_elements(&node->operands[0]->type.shape, all_axes(operands[0].axis));
    bool prefers_last = preferred_axis(batch, shape) > 0;
    Node *x = operands[0].node;
    int axis = NO_AXIS;
    for (int i = 0; i <= shape->rank; i++)
        if (axes_elements(shape, all_axes(i)) == before && (axis == NO_AXIS || prefers_last))
            axis = i;
    if (axis == NO_AXIS) {
        axis = 0;
        x = with_lanes(batch, operands[0], axis);
    }
    return on_axis(build_reshape(x, shape_with_lanes(batch, *shape, axis)), axis);
}

/* Where an axis of one lane's value is, once the lanes are on `axis`. */
static int shifted(int own, int axis) {
    return own + (own >= axis);
}

static Batched batch_transpose(const Batch *batch, const Node *node, const Batched *operands) {
    (void)batch;
    int axis = operands[0].axis;
    int permutation[FRIT_MAX_RANK] = {0};
    permutation[axis] = axis;
    for (int i = 0; i < node_rank(node); i++)
        permutation[shifted(i, axis)] = shifted(node->transpose.permutation[i], axis);
    return on_axis(build_transpose(operands[0].node, permutation), axis);
}

static Spacing spacing_with_lanes(const Node *node, int axis) {
    Spacing spacing = spacing_dense();
    for (int i = 0; i < node_rank(node); i++) {
        spacing.start[shifted(i, axis)] = node->spacing.start[i];
        spacing.step[shifted(i, axis)] = node->spacing.step[i];
    }
    return spacing;
}

static Batched batch_slice(const Batch *batch, const Node *node, const Batched *operands) {
    int axis = operands[0].axis;
    Spacing spacing = spacing_with_lanes(node, axis);
    Shape shape = shape_with_lanes(batch, node->type.shape, axis);
    return on_axis(build_slice(operands[0].node, &spacing, shape), axis);
}

static Batched batch_window(const Batch *batch, const Node *node, const Batched *operands) {
    int axis = operands[0].axis;
    Node pattern = *node;
    pattern.window.axis = shifted(node->window.axis, axis);
    return widened(batch, &pattern, &operands[0].node, axis + (axis > node->window.axis));
}

static Batched batch_pad(const Batch *batch, const Node *node, const Batched *operands) {
    Graph *graph = batch->graph;
    int axis = has_lanes(operands[0]) ? operands[0].axis : 0;
    Shape shape = shape_with_lanes(batch, node->type.shape, axis);
    Spacing spacing = spacing_with_lanes(node, axis);
    Node *x = with_lanes(batch, operands[0], axis);
    if (!has_lanes(operands[1]))
        return on_axis(build_pad(x, operands[1].node, &spacing, shape), axis);
    Node *inside = build_pad(build_filled(graph, (Type){FRIT_BOOL, x->type.shape}, true),
                             build_bool(graph, false), &spacing, shape);
    Node *padded = build_pad(x, build_scalar(graph, node->type.dtype, 0), &spacing, shape);
    return on_axis(build_select(inside, padded, spread(operands[1].node, shape, ~(1U << axis))),
                   axis);
}

static Batched batch_concat(const Batch *batch, const Node *node, const Batched *operands) {
    int axis = common_axis(operands, node->operand_count);
    Node **pieces = NEW_ARRAY(batch->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        pieces[i] = with_lanes(batch, operands[i], axis);
    return on_axis(build_concat(pieces, node->operand_count, shifted(node->concat.axis, axis)),
                   axis);
}

/* The indices of a gather or scatter on many lanes. */
typedef struct Indices {
    Node *arrays[FRIT_MAX_RANK];
    int count;
    int axis; /* of the lanes, in what they pick */
} Indices;

/* The same indices for all lanes, of an array whose lanes come after the axes that they index. */
static Indices shared_indices(const Batched *given, int count, int array_axis) {
    Indices indices = {.count = count, .axis = node_rank(given[0].node) + array_axis - count};
    for (int i = 0; i < count; i++)
        indices.arrays[i] = given[i].node;
    return indices;
}

/* Indices for each lane. If `array` has lanes too, they index every axis up to that one, so that
 * the array, which may be far larger than what they pick, is never transposed. */
static Indices lane_indices(const Batch *batch, const Batched *given, int count, Batched array) {
    Shape positions = lane_shape(given[0]);
    int rank = positions.rank;
    int passed = array.axis > count ? array.axis - count : 0; /* axes that gain an index */
    AxisSet added = 0;
    for (int i = 0; i < passed; i++) {
        added |= 1U << positions.rank;
        positions.dims[positions.rank++] = array.node->type.shape.dims[count + i];
    }
    int given_axis = passed ? rank : common_axis(given, count);
    if (given_axis == NO_AXIS)
        given_axis = 0;

    Indices indices = {.count = count + passed + has_lanes(array), .axis = given_axis + passed};
    Type type = {FRIT_INT64, shape_with_lanes(batch, positions, indices.axis)};
    for (int i = 0; i < count + passed; i++)
        indices.arrays[has_lanes(array) ? shifted(i, array.axis) : i] =
            i < count ? spread(with_lanes(batch, given[i], given_axis), type.shape, added)
                      : build_iota(batch->graph, type, rank + i - count);
    if (has_lanes(array))
        indices.arrays[array.axis] = build_iota(batch->graph, type, indices.axis);
    return indices;
}

static Batched batch_gather(const Batch *batch, const Node *node, const Batched *operands) {
    int count = node->operand_count - 1;
    Batched x = operands[0];
    bool shares_indices = common_axis(operands + 1, count) == NO_AXIS;
    if (shares_indices && x.axis < count)
        x = on_axis(with_lanes(batch, x, count), count);
    Indices indices = shares_indices ? shared_indices(operands + 1, count, x.axis)
                                     : lane_indices(batch, operands + 1, count, x);
    return on_axis(build_gather(x.node, indices.arrays, indices.count), indices.axis);
}

/* Updates that change nothing. Adding 0 would change the sign of -0. */
static Node *idle_updates(Op combine, Node *x, Node *updates, const Indices *indices) {
    if (combine != OP_ADD)
        return build_gather(x, indices->arrays, indices->count);
    return updates && node_is_complex(updates) ? negate(zeros_like(updates))
                                               : build_like(updates, -0.0);
}

/* A scatter into a carry leaves its idle lanes alone, so the loop need not select the whole. */
static Batched batch_scatter(const Batch *batch, const Node *node, const Batched *operands) {
    Op combine = node->scatter.combine;
    int count = node->operand_count - 2;
    Batched x =
        has_lanes(operands[0]) ? operands[0] : on_axis(with_lanes(batch, operands[0], 0), 0);
    Indices indices = common_axis(operands + 2, count) == NO_AXIS && x.axis >= count
                          ? shared_indices(operands + 2, count, x.axis)
                          : lane_indices(batch, operands + 2, count, x);
    Node *updates = with_lanes(batch, operands[1], indices.axis);
    if (combine != OP_ADD && combine != OP_SELECT) {
        x = on_axis(guarded(batch, x.node, x.axis), x.axis);
        updates = guarded(batch, updates, indices.axis);
    }
    if (x.origin)
        updates = select_lanes(batch->active, indices.axis, updates,
                               idle_updates(combine, x.node, updates, &indices));
    x.node = build_scatter(combine, x.node, updates, indices.arrays, indices.count);
    return x;
}

static Batched batch_reduce(const Batch *batch, const Node *node, const Batched *operands) {
    Op combine = node->reduce.combine;
    int axis = operands[0].axis;
    AxisSet axes = node->reduce.axes;
    Node *x = combine == OP_ADD ? operands[0].node : guarded(batch, operands[0].node, axis);
    return on_axis(build_reduce(combine, x, shifted_set(axes, axis)),
                   axis - __builtin_popcount(axes & all_axes(axis)));
}

static Batched batch_routine(const Batch *batch, const Node *node, const Batched *operands) {
    int axis = common_axis(operands, node->operand_count);
    if (axis > node->routine.axis && !routine_rules(node->op)->has_inner_batch)
        axis = 0;
    Node **aligned = NEW_ARRAY(batch->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        aligned[i] = guarded(batch, with_lanes(batch, operands[i], axis), axis);
    Node pattern = *node;
    pattern.routine.axis = shifted(node->routine.axis, axis);
    return widened(batch, &pattern, aligned, axis);
}

/* Swaps the last two axes of each lane's value. */
static Batched matrix_transpose(const Batch *batch, Batched x, int rank) {
    int last = has_lanes(x) ? shifted(rank - 1, x.axis) : rank - 1;
    int other = has_lanes(x) ? shifted(rank - 2, x.axis) : rank - 2;
    return on_axis(made(batch, build_swap(x.node, last, other)), x.axis);
}

/* The one operand that has lanes, with them on `axis` and merged into the axis `merged`. The
 * gradient of the other sums over all lanes, so the idle ones become zeros. */
static Node *merge_lanes(const Batch *batch, Batched x, int axis, int merged) {
    Node *node = with_lanes(batch, x, axis);
    Shape shape = lane_shape(x);
    shape.dims[merged] *= batch->lanes;
    if (batch->active)
        node = select_lanes(batch->active, axis, node, zeros_like(node));
    return build_reshape(node, shape);
}

/* One larger product: the lanes of `a` become more rows, or those of `b` more columns. */
static Batched wider_dot(const Batch *batch, Batched a, Batched b, Shape shape) {
    int axis = has_lanes(a) ? shape.rank - 2 : shape.rank;
    Node *product = has_lanes(a) ? build_dot(merge_lanes(batch, a, axis, axis), b.node)
                                 : build_dot(a.node, merge_lanes(batch, b, axis, axis - 1));
    return on_axis(made(batch, build_reshape(product, shape_with_lanes(batch, shape, axis))), axis);
}

/* For tiny matrices: the sum of [..., M, K, N, lanes] products, whose vectors run across lanes. */
static Batched sum_of_products(const Batch *batch, const Node *node, const Batched *operands) {
    int rank = node_rank(node);
    Shape shape = node->operands[0]->type.shape;
    shape.dims[shape.rank++] = node->type.shape.dims[rank - 1];
    shape = shape_with_lanes(batch, shape, rank + 1);
    Node *a = guarded(batch, with_lanes(batch, operands[0], rank), rank);
    Node *b = guarded(batch, with_lanes(batch, operands[1], rank), rank);
    Node *products = multiply(spread(a, shape, 1U << rank), spread(b, shape, 1U << (rank - 2)));
    return on_axis(build_reduce(OP_ADD, products, 1U << (rank - 1)), rank);
}

static Batched batch_dot(const Batch *batch, const Node *node, const Batched *operands) {
    Batched a = operands[0];
    Batched b = operands[1];
    Shape shape = node->type.shape;
    int rank = shape.rank;
    if (has_lanes(a) && has_lanes(b)) {
        if (rank + 2 <= FRIT_MAX_RANK && preferred_axis(batch, &node->operands[0]->type.shape) &&
            preferred_axis(batch, &node->operands[1]->type.shape))
            return sum_of_products(batch, node, operands);
        return on_axis(build_dot(guarded(batch, with_lanes(batch, a, 0), 0),
                                 guarded(batch, with_lanes(batch, b, 0), 0)),
                       0);
    }
    if (has_lanes(a) ? a.axis != rank : b.axis == rank)
        return wider_dot(batch, a, b, shape);
    /* The lanes of `a` are last, or those of `b` are not, so merging them would take a transpose of
     * the data. The transposed product, b' a', swaps the operands' roles. */
    shape.dims[rank - 2] = node->type.shape.dims[rank - 1];
    shape.dims[rank - 1] = node->type.shape.dims[rank - 2];
    Batched transposed =
        wider_dot(batch, matrix_transpose(batch, b, rank), matrix_transpose(batch, a, rank), shape);
    return matrix_transpose(batch, transposed, rank);
}

/* The lanes of one operand lengthen the axis that it shares with the result alone, and those of
 * both become more groups. */
static Batched batch_convolve(const Batch *batch, const Node *node, const Batched *operands) {
    Convolution c = convolution_of(node);
    bool has_both = has_lanes(operands[0]) && has_lanes(operands[1]);
    int axis = AXIS_GROUP;
    for (int i = 0; i < 2; i++) {
        Role role = operand_role(c.role, i);
        Role other = operand_role(c.role, 1 - i);
        int merged = has_both ? AXIS_GROUP : summed_axis(other, role);
        c.arrays[role] = operands[i].node;
        if (has_lanes(operands[i]))
            c.arrays[role] = merge_lanes(batch, operands[i], merged, merged);
        if (has_lanes(operands[i]) && !has_both)
            axis = summed_axis(other, c.role);
    }
    c.shapes[c.role].dims[axis] *= batch->lanes;
    Shape shape = shape_with_lanes(batch, node->type.shape, axis);
    return on_axis(build_reshape(build_convolve(&c), shape), axis);
}

static Batched batch_result(const Batch *batch, const Node *node, const Batched *operands) {
    (void)batch;
    return node->op == OP_RESULT ? operands->results[node->result.position]
                                 : operands->histories[node->history.output];
}

/* Its rule has put the lanes of every result on the preferred axis. */
static Batched batch_custom(const Batch *batch, const Node *node, const Batched *operands) {
    int axis = preferred_axis(batch, &node->type.shape);
    return widened(batch, node, (Node *[]){with_lanes(batch, operands[0], axis), operands[1].node},
                   axis);
}

/* The lanes go first, so that the ranks lay their arrays out alike. */
static Batched batch_collective(const Batch *batch, const Node *node, const Batched *operands) {
    return widened(batch, node, (Node *[]){with_lanes(batch, operands[0], 0)}, 0);
}

/* If the lanes share its arguments, it is called once for all that reach it. */
static Batched batch_callback(const Batch *batch, const Node *node, const Batched *operands) {
    Node **arrays = NEW_ARRAY(batch->arena, Node *, node->operand_count);
    bool differs = false;
    for (int i = 1; i < node->operand_count; i++)
        differs |= has_lanes(operands[i]);
    arrays[0] = with_lanes(batch, operands[0], 0);
    if (batch->active)
        arrays[0] = select_lanes(batch->active, 0, arrays[0], zeros_like(arrays[0]));
    for (int i = 0; differs && i < node->callback->result_count; i++) {
        Type type = reply_type(node, i);
        require_room_for_lanes(batch, &type.shape);
    }
    if (!differs)
        arrays[0] = build_reduce(OP_MAX, arrays[0], 1);
    for (int i = 1; i < node->operand_count; i++) {
        Batch own = *batch;
        own.lanes = has_lanes(operands[i]) ? batch->lanes : 1;
        arrays[i] = differs ? with_lanes(&own, operands[i], 0) : operands[i].node;
    }
    return on_axis(graph_clone(batch->graph, node, arrays), differs ? 0 : NO_AXIS);
}

static Batched batch_reply(const Batch *batch, const Node *node, const Batched *operands) {
    (void)batch;
    return on_axis(build_reply(operands->node, node->reply.position), 0);
}

static Batched batch_arrived(const Batch *batch, const Node *node, const Batched *operands) {
    Node **nodes = NEW_ARRAY(batch->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        nodes[i] = operands[i].node;
    return on_axis(build_arrived(nodes, node->operand_count), NO_AXIS);
}

static Batched batch_check(const Batch *batch, const Node *node, const Batched *operands) {
    Node *holds = operands[0].node;
    if (batch->active && !check_is_effect(node))
        holds = either(with_lanes(batch, operands[0], 0), is_not(batch->active));
    return on_axis(build_check(holds, node->check.status, node->check.message), NO_AXIS);
}

static const BatchRule rules[OP_COUNT] = {
    [OP_BROADCAST] = batch_broadcast,
    [OP_RESHAPE] = batch_reshape,
    [OP_TRANSPOSE] = batch_transpose,
    [OP_SLICE] = batch_slice,
    [OP_WINDOW] = batch_window,
    [OP_PAD] = batch_pad,
    [OP_CONCAT] = batch_concat,
    [OP_GATHER] = batch_gather,
    [OP_SCATTER] = batch_scatter,
    [OP_REDUCE] = batch_reduce,
    [OP_DOT] = batch_dot,
    [OP_CONVOLVE] = batch_convolve,
    [OP_ALL_REDUCE] = batch_collective,
    [OP_FROM_ROOT] = batch_collective,
    [OP_TO_ROOT] = batch_collective,
    [OP_CALLBACK] = batch_callback,
    [OP_REPLY] = batch_reply,
    [OP_ARRIVED] = batch_arrived,
    [OP_LOOP] = batch_loop,
    [OP_RESULT] = batch_result,
    [OP_HISTORY] = batch_result,
    [OP_WEAK] = batch_weak,
    [OP_RULE] = batch_custom_rule,
    [OP_CUSTOM] = batch_custom,
    [OP_CHECK] = batch_check,
};

BatchRule batching_rule(Op op) {
    if (op_has(op, OP_ROUTINE))
        return batch_routine;
    bool is_elementwise =
        op_is(op, CLASS_ELEMENTWISE) || op_is(op, CLASS_COMPLEX) || op_is(op, CLASS_MARKER);
    return is_elementwise && !rules[op] ? batch_elementwise : rules[op];
}
