/* One rule for each separable op, which builds a component of its result from components of its
 * operands. It needs axes that were chosen as unrolling.h says. A rule may leave or add axes of
 * extent 1, which build_component puts right. */
#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "passes/small_axes/unrolling.h"

#include <string.h>

/* The component that is being built. */
typedef struct Component {
    Graph *graph;
    const Node *node;
    AxisSet axes;
    const int64_t *at;
    const Unrolled *values;
    Type type;
} Component;

static const Unrolled *operand_of(const Component *c, int i) {
    return &c->values[c->node->operands[i]->id];
}

/* The row-major number of a position, among those along `axes`. */
static int64_t number_along(const Shape *shape, AxisSet axes, const int64_t *at) {
    int64_t number = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (axis_in(axes, axis))
            number = number * shape->dims[axis] + at[axis];
    return number;
}

static Node *component_at(const Unrolled *x, const int64_t *at) {
    return x->components[number_along(&x->shape, x->axes, at)];
}

/* Where an axis is, once the unrolled ones have gone. */
static int place_without(AxisSet unrolled, int axis) {
    return axis - __builtin_popcount(unrolled & all_axes(axis));
}

static Node *clone(const Component *c, Node *const *operands) {
    return build_node(c->node, c->type, operands, c->node->operand_count);
}

static Node *elementwise(const Component *c) {
    Node *operands[3];
    for (int i = 0; i < c->node->operand_count; i++)
        operands[i] = component_at(operand_of(c, i), c->at);
    return clone(c, operands);
}

static Node *iota(const Component *c) {
    int axis = c->node->iota.axis;
    if (!axis_in(c->axes, axis))
        return build_iota(c->graph, c->type, place_without(c->axes, axis));
    return build_filled(c->graph, c->type, scalar_from_double(c->type.dtype, (double)c->at[axis]));
}

static Node *broadcast(const Component *c) {
    const Unrolled *x = operand_of(c, 0);
    Shape source = broadcast_source_shape(c->node);
    Node *component = component_at(x, c->at + source.rank - x->shape.rank);
    return build_broadcast(build_reshape(component, shape_without(&source, c->axes)),
                           c->type.shape);
}

static Node *transpose(const Component *c) {
    const Unrolled *x = operand_of(c, 0);
    int64_t at[FRIT_MAX_RANK] = {0};
    int permutation[FRIT_MAX_RANK] = {0};
    for (int axis = 0, kept = 0; axis < x->shape.rank; axis++) {
        int source = c->node->transpose.permutation[axis];
        at[source] = c->at[axis];
        if (!axis_in(c->axes, axis))
            permutation[kept++] = place_without(x->axes, source);
    }
    return build_transpose(component_at(x, at), permutation);
}

/* The result may have an unrolled axis that was cut from a long one. */
static Node *slice(const Component *c) {
    const Unrolled *x = operand_of(c, 0);
    const Spacing *spacing = &c->node->spacing;
    Shape shape = shape_with_units(c->node->type.shape, c->axes);
    int64_t at[FRIT_MAX_RANK] = {0};
    Spacing rest = spacing_dense();
    for (int axis = 0, kept = 0; axis < shape.rank; axis++) {
        at[axis] = spacing->start[axis] + c->at[axis] * spacing->step[axis];
        if (!axis_in(x->axes, axis)) {
            rest.start[kept] = at[axis];
            rest.step[kept++] = spacing->step[axis];
        }
    }
    return build_slice(component_at(x, at), &rest, shape_without(&shape, x->axes));
}

/* A component of a piece of a pad or a concat, with the result's axes. */
static Node *piece_at(const Component *c, const Unrolled *piece, const int64_t *at) {
    return build_reshape(component_at(piece, at), shape_without(&piece->shape, c->axes));
}

static Node *pad(const Component *c) {
    const Unrolled *x = operand_of(c, 0);
    const Spacing *spacing = &c->node->spacing;
    Node *filler = operand_of(c, 1)->whole;
    int64_t at[FRIT_MAX_RANK] = {0};
    Spacing rest = spacing_dense();
    for (int axis = 0, kept = 0; axis < x->shape.rank; axis++) {
        if (!axis_in(c->axes, axis)) {
            rest.start[kept] = spacing->start[axis];
            rest.step[kept++] = spacing->step[axis];
            continue;
        }
        int64_t distance = c->at[axis] - spacing->start[axis];
        at[axis] = distance / spacing->step[axis];
        if (distance % spacing->step[axis] || at[axis] < 0 || at[axis] >= x->shape.dims[axis])
            return build_broadcast(filler, c->type.shape);
    }
    return build_pad(piece_at(c, x, at), filler, &rest, c->type.shape);
}

static Node *concat(const Component *c) {
    int axis = c->node->concat.axis;
    int count = c->node->operand_count;
    if (axis_in(c->axes, axis)) {
        int64_t at[FRIT_MAX_RANK];
        memcpy(at, c->at, sizeof at);
        int i = 0;
        for (; at[axis] >= operand_of(c, i)->shape.dims[axis]; i++)
            at[axis] -= operand_of(c, i)->shape.dims[axis];
        return component_at(operand_of(c, i), at);
    }
    Node **pieces = NEW_ARRAY(&c->graph->arena, Node *, count);
    if (!pieces)
        return graph_adopt_failure(c->graph);
    for (int i = 0; i < count; i++)
        pieces[i] = piece_at(c, operand_of(c, i), c->at);
    return build_concat(pieces, count, place_without(c->axes, axis));
}

/* A sum starts from 0, so that it is never -0. That addition is spared if the first term is a
 * square, as in a distance. */
static Node *first_total(Op combine, Node *term) {
    if (!term || combine != OP_ADD || !node_is_float(term) ||
        (term->op == OP_MUL && term->operands[0] == term->operands[1]))
        return term;
    return add(zeros_like(term), term);
}

/* Components are combined first, so that one reduction along the long axes takes them all in. */
static Node *reduce(const Component *c) {
    const Unrolled *x = operand_of(c, 0);
    Op combine = c->node->reduce.combine;
    AxisSet reduced = c->node->reduce.axes;
    AxisSet rest = 0;
    int64_t at[FRIT_MAX_RANK] = {0};
    for (int axis = 0, kept = 0; axis < x->shape.rank; axis++) {
        if (!axis_in(reduced, axis))
            at[axis] = c->at[kept++];
        else if (!axis_in(x->axes, axis))
            rest |= 1U << place_without(x->axes, axis);
    }
    Node *total = rest ? component_at(x, at) : first_total(combine, component_at(x, at));
    while (next_position(&x->shape, x->axes & reduced, at))
        total = build_binary(combine, total, component_at(x, at));
    return build_reduce(combine, total, rest);
}

/* One of two factors may lack the other's last axis. */
static Node *stretch_to(Node *x, const Node *other) {
    if (!x || node_rank(x) >= node_rank(other))
        return x;
    return build_broadcast(build_reshape(x, shape_with_axis(x->type.shape, node_rank(x), 1)),
                           other->type.shape);
}

/* Of the rows, the columns and the depth, none are unrolled or at least two are. */
static Node *dot(const Component *c) {
    const Unrolled *a = operand_of(c, 0);
    const Unrolled *b = operand_of(c, 1);
    int rows = node_rank(c->node) - 2;
    if (!((a->axes | b->axes) >> rows))
        return elementwise(c);
    int64_t left[FRIT_MAX_RANK];
    int64_t right[FRIT_MAX_RANK];
    memcpy(left, c->at, sizeof left);
    memcpy(right, c->at, sizeof right);
    Node *total = NULL;
    for (int64_t k = 0; k < b->shape.dims[rows]; k++) {
        left[rows + 1] = right[rows] = k;
        Node *x = component_at(a, left);
        Node *y = component_at(b, right);
        Node *product = multiply(stretch_to(x, y), stretch_to(y, x));
        if (!axis_in(b->axes, rows))
            return build_reduce(OP_ADD, product, 1U << (node_rank(x) - 1));
        total = k ? add(total, product) : first_total(OP_ADD, product);
    }
    return total;
}

/* Where constant indices, which are the operands from `first` on, lead from a position in them. */
static void follow_indices(const Component *c, int first, const int64_t *from, int64_t *to) {
    for (int i = first; i < c->node->operand_count; i++) {
        const Node *indices = c->node->operands[i];
        const Shape *shape = &indices->type.shape;
        Scalar index = 0;
        if (!node_is_filled(indices, &index))
            index =
                scalar_load(FRIT_INT64, (const int64_t *)operand_of(c, i)->whole->constant.data +
                                            number_along(shape, all_axes(shape->rank), from));
        to[i - first] = clamp64((int64_t)index, 0, operand_of(c, 0)->shape.dims[i - first] - 1);
    }
}

/* Appends the components of the indices that are left, once the unrolled axes of the array have
 * gone. Returns the number of operands. */
static int append_indices(const Component *c, const int64_t *at, Node **operands) {
    int first = first_index(c->node);
    int count = first;
    for (int i = first; i < c->node->operand_count; i++)
        if (!axis_in(operand_of(c, 0)->axes, i - first))
            operands[count++] = component_at(operand_of(c, i), at);
    return count;
}

static Node *gather(const Component *c) {
    const Unrolled *x = operand_of(c, 0);
    int count = c->node->operand_count - 1;
    AxisSet passed = passed_axes(c->node);
    int64_t at[FRIT_MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axis >= count)
            at[axis] = c->at[operand_of(c, 1)->shape.rank + axis - count];
        else if (axis_in(passed, axis))
            at[axis] = c->at[passed_to(c->node, axis)];
    if (x->axes & all_axes(count) & ~passed) {
        follow_indices(c, 1, c->at, at);
        return component_at(x, at);
    }
    Node *operands[1 + FRIT_MAX_RANK] = {component_at(x, at)};
    return build_node(c->node, c->type, operands, append_indices(c, c->at, operands));
}

static Node *scatter(const Component *c) {
    const Unrolled *updates = operand_of(c, 1);
    const Shape *indices = &operand_of(c, 2)->shape;
    int count = c->node->operand_count - 2;
    AxisSet passed = passed_axes(c->node);
    int64_t at[FRIT_MAX_RANK] = {0};
    for (int axis = 0; axis < node_rank(c->node); axis++)
        if (axis >= count)
            at[indices->rank + axis - count] = c->at[axis];
        else if (axis_in(passed, axis))
            at[passed_to(c->node, axis)] = c->at[axis];
    Node *value = component_at(operand_of(c, 0), c->at);
    if (!(c->axes & all_axes(count) & ~passed)) {
        Node *operands[2 + FRIT_MAX_RANK] = {value, component_at(updates, at)};
        return build_node(c->node, c->type, operands, append_indices(c, at, operands));
    }
    do {
        int64_t place[FRIT_MAX_RANK] = {0};
        follow_indices(c, 2, at, place);
        if (memcmp(place, c->at, (size_t)count * sizeof *place) != 0)
            continue;
        Node *update = build_reshape(component_at(updates, at), c->type.shape);
        value = c->node->scatter.combine == OP_SELECT
                    ? update
                    : build_binary(c->node->scatter.combine, value, update);
    } while (next_position(indices, all_axes(indices->rank), at));
    return value;
}

/* Small axes keep their order, so components keep their numbers. */
static Node *reshape(const Component *c) {
    return operand_of(c, 0)->components[number_along(&c->node->type.shape, c->axes, c->at)];
}

/* The other separable ops are elementwise. */
static Node *(*const rules[OP_COUNT])(const Component *) = {
    [OP_IOTA] = iota,       [OP_BROADCAST] = broadcast,
    [OP_RESHAPE] = reshape, [OP_TRANSPOSE] = transpose,
    [OP_SLICE] = slice,     [OP_PAD] = pad,
    [OP_CONCAT] = concat,   [OP_GATHER] = gather,
    [OP_SCATTER] = scatter, [OP_REDUCE] = reduce,
    [OP_DOT] = dot,
};

Node *build_component(Graph *graph, const Node *node, AxisSet axes, const int64_t *at,
                      const Unrolled *values) {
    Type type = {node->type.dtype, shape_without(&node->type.shape, axes)};
    Component c = {graph, node, axes, at, values, type};
    return build_reshape(rules[node->op] ? rules[node->op](&c) : elementwise(&c), type.shape);
}
