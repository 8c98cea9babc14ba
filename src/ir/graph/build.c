/* Each builder works out its result's type. Whether the node is sound is node_verify's business. */
#include "ir/graph/build.h"

#include "base/integer.h"
#include "ir/graph/convolution.h"

#include <string.h>

enum { MAX_COMPOSITE_ARGUMENTS = 8 };

/* Adds a node with at least one operand. */
static Node *add(Op op, Type type, Node *const *operands, int count, Attributes attributes) {
    Node pattern = {.op = op,
                    .type = type,
                    .operand_count = count,
                    .operands = operands,
                    .attributes = attributes};
    return graph_add(graph_of(op_table[op].name, operands, count), &pattern);
}

static Node *add_view(Op op, Node *x, Shape shape, Attributes attributes) {
    return add(op, (Type){x->type.dtype, shape}, &x, 1, attributes);
}

Node *build_input(Graph *graph, Type type) {
    if (!graph)
        return NULL;
    return graph_add(
        graph, &(Node){.op = OP_INPUT, .type = type, .attributes.index = graph->inputs.count});
}

Node *build_constant(Graph *graph, Type type, const void *data) {
    return graph_add(graph, &(Node){.op = OP_CONSTANT, .type = type, .attributes.data = data});
}

Node *build_scalar(Graph *graph, frit_dtype dtype, Scalar value) {
    return build_constant(graph, (Type){.dtype = dtype}, &value);
}

Node *build_iota(Graph *graph, Type type, int axis) {
    return graph_add(graph, &(Node){.op = OP_IOTA, .type = type, .attributes.index = axis});
}

Node *build_filled(Graph *graph, Type type, Scalar value) {
    return build_broadcast(build_scalar(graph, type.dtype, value), type.shape);
}

Node *build_like(Node *like, double value) {
    if (!like)
        return NULL;
    return build_filled(like->graph, like->type, scalar_from_double(like->type.dtype, value));
}

bool node_is_filled(const Node *node, Scalar *value) {
    if (node->filler)
        *value = scalar_load(node->type.dtype, node->filler->attributes.data);
    return node->filler != NULL;
}

Node *build_unary(Op op, Node *x) {
    return x ? add(op, x->type, &x, 1, (Attributes){0}) : NULL;
}

Node *build_binary(Op op, Node *a, Node *b) {
    Type type = a ? a->type : (Type){0};
    if (op_has(op, OP_COMPARES))
        type.dtype = FRIT_BOOL;
    return add(op, type, (Node *[]){a, b}, 2, (Attributes){0});
}

Node *build_select(Node *condition, Node *if_true, Node *if_false) {
    Type type = if_true ? if_true->type : (Type){0};
    return add(OP_SELECT, type, (Node *[]){condition, if_true, if_false}, 3, (Attributes){0});
}

static Node *convert(Op op, Node *x, frit_dtype dtype) {
    if (!x || x->type.dtype == dtype)
        return x;
    return add(op, (Type){dtype, x->type.shape}, &x, 1, (Attributes){0});
}

Node *build_cast(Node *x, frit_dtype dtype) {
    return convert(OP_CAST, x, dtype);
}

Node *build_bitcast(Node *x, frit_dtype dtype) {
    return convert(OP_BITCAST, x, dtype);
}

Node *build_broadcast(Node *x, Shape shape) {
    if (!x || shape_equal(&x->type.shape, &shape))
        return x;
    return add_view(OP_BROADCAST, x, shape, (Attributes){0});
}

Node *build_reshape(Node *x, Shape shape) {
    if (!x || shape_equal(&x->type.shape, &shape))
        return x;
    return add_view(OP_RESHAPE, x, shape, (Attributes){0});
}

Node *build_transpose(Node *x, const int *permutation) {
    if (!x)
        return NULL;
    Attributes attributes = {0};
    Shape shape = x->type.shape;
    bool moves = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        int source = permutation[axis];
        attributes.permutation[axis] = source;
        moves |= source != axis;
        if (source >= 0 && source < shape.rank)
            shape.dims[axis] = x->type.shape.dims[source];
    }
    return moves ? add_view(OP_TRANSPOSE, x, shape, attributes) : x;
}

Node *build_matrix_transpose(Node *x) {
    if (!x)
        return NULL;
    int rank = node_rank(x);
    if (rank < 2)
        return graph_fail(x->graph, FRIT_ERROR_VALUE, "matrix_transpose: %s has under two axes",
                          type_text(&x->type).chars);
    int permutation[FRIT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    permutation[rank - 2] = rank - 1;
    permutation[rank - 1] = rank - 2;
    return build_transpose(x, permutation);
}

/* The spacing that picks `picked` out of a larger array, in the one form that equal selections
 * share. All zero but for steps of one, if it picks from the start and skips nothing. */
static Attributes spacing_attributes(const Spacing *spacing, const Shape *picked, bool *dense) {
    Attributes attributes = {0};
    *dense = true;
    for (int axis = 0; axis < picked->rank && axis < FRIT_MAX_RANK; axis++) {
        int64_t extent = picked->dims[axis];
        attributes.spacing.start[axis] = extent > 0 ? spacing->start[axis] : 0;
        attributes.spacing.step[axis] = extent > 1 ? spacing->step[axis] : 1;
        *dense &= attributes.spacing.start[axis] == 0 && attributes.spacing.step[axis] == 1;
    }
    return attributes;
}

Node *build_slice(Node *x, const Spacing *spacing, Shape shape) {
    bool dense = false;
    Attributes attributes = spacing_attributes(spacing, &shape, &dense);
    if (!x || (dense && shape_equal(&x->type.shape, &shape)))
        return x;
    return add_view(OP_SLICE, x, shape, attributes);
}

Node *build_window(Node *x, int axis, Sliding sliding, int64_t positions, int64_t taps) {
    if (!x)
        return NULL;
    Shape shape = x->type.shape;
    for (int i = (int)min64(shape.rank++, FRIT_MAX_RANK - 1); i > axis; i--)
        shape.dims[i] = i == axis + 1 ? taps : shape.dims[i - 1];
    shape.dims[axis] = positions;
    Sliding canonical = {positions > 1 ? sliding.stride : 1, taps > 1 ? sliding.dilation : 1, 0};
    return add_view(OP_WINDOW, x, shape, (Attributes){.index = axis, .sliding[0] = canonical});
}

Node *build_pad(Node *x, Node *filler, const Spacing *spacing, Shape shape) {
    Node *operands[] = {x, filler};
    if (!graph_of("pad", operands, 2))
        return NULL;
    bool dense = false;
    Attributes attributes = spacing_attributes(spacing, &x->type.shape, &dense);
    if (dense && shape_equal(&x->type.shape, &shape))
        return x;
    return add(OP_PAD, (Type){x->type.dtype, shape}, operands, 2, attributes);
}

Node *build_concat(Node *const *pieces, int count, int axis) {
    if (!graph_of("concat", pieces, count))
        return NULL;
    Type type = pieces[0]->type;
    bool has_axis = axis >= 0 && axis < type.shape.rank;
    if (count == 1 && has_axis)
        return pieces[0];
    for (int i = 1; has_axis && i < count && type.shape.dims[axis] <= MAX_ELEMENTS; i++)
        if (axis < node_rank(pieces[i]))
            type.shape.dims[axis] += pieces[i]->type.shape.dims[axis];
    return add(OP_CONCAT, type, pieces, count, (Attributes){.index = axis});
}

/* Appends the indices of a gather or scatter to its first `taken` operands. */
static bool append_indices(Op op, Node **operands, int taken, Node *const *indices, int count) {
    Node *x = operands[0];
    if (!x)
        return false;
    if (count < 1 || count > node_rank(x))
        return graph_fail(x->graph, FRIT_ERROR_INDEX, "%s: %d index arrays for %s",
                          op_table[op].name, count, type_text(&x->type).chars) != NULL;
    memcpy((void *)(operands + taken), (const void *)indices, (size_t)count * sizeof(Node *));
    return graph_of(op_table[op].name, operands, taken + count) != NULL;
}

Node *build_gather(Node *x, Node *const *indices, int count) {
    Node *operands[1 + FRIT_MAX_RANK] = {x};
    if (!append_indices(OP_GATHER, operands, 1, indices, count))
        return NULL;
    Type type = {x->type.dtype, indices[0]->type.shape};
    for (int axis = count; axis < node_rank(x); axis++, type.shape.rank++)
        if (type.shape.rank < FRIT_MAX_RANK)
            type.shape.dims[type.shape.rank] = x->type.shape.dims[axis];
    return add(OP_GATHER, type, operands, 1 + count, (Attributes){0});
}

Node *build_scatter(Op combine, Node *x, Node *updates, Node *const *indices, int count) {
    Node *operands[2 + FRIT_MAX_RANK] = {x, updates};
    if (!append_indices(OP_SCATTER, operands, 2, indices, count))
        return NULL;
    return add(OP_SCATTER, x->type, operands, 2 + count, (Attributes){.combine = combine});
}

Node *build_reduce(Op combine, Node *x, AxisSet axes) {
    if (!x || !axes)
        return x;
    Type type = {x->type.dtype, shape_without(&x->type.shape, axes)};
    return add(OP_REDUCE, type, &x, 1, (Attributes){.combine = combine, .axes = axes});
}

Node *build_dot(Node *a, Node *b) {
    Node *operands[] = {a, b};
    if (!graph_of("dot", operands, 2))
        return NULL;
    Type type = a->type;
    if (node_rank(a) && node_rank(b))
        type.shape.dims[node_rank(a) - 1] = b->type.shape.dims[node_rank(b) - 1];
    return add(OP_DOT, type, operands, 2, (Attributes){0});
}

Node *build_convolve(const Convolution *c) {
    Node *operands[] = {c->arrays[operand_role(c->role, 0)], c->arrays[operand_role(c->role, 1)]};
    if (!graph_of("convolve", operands, 2))
        return NULL;
    return add(OP_CONVOLVE, (Type){operands[0]->type.dtype, c->shapes[c->role]}, operands, 2,
               (Attributes){.index = (int)c->role, .sliding = {c->sliding[0], c->sliding[1]}});
}

Node *build_collective(Op op, Node *x, Attributes attributes) {
    return x ? add(op, x->type, &x, 1, attributes) : NULL;
}

Node *build_all_reduce(Op combine, Node *x) {
    return build_collective(OP_ALL_REDUCE, x, (Attributes){.combine = combine});
}

Node *build_arrived(Node *const *collectives, int count) {
    return add(OP_ARRIVED, (Type){.dtype = FRIT_BOOL}, collectives, count, (Attributes){0});
}

Node *build_composite(const CompositeRule *rule, Node *value, Node *const *arguments, int count) {
    return build_composite_along(rule, value, arguments, count, 0);
}

Node *build_composite_along(const CompositeRule *rule, Node *value, Node *const *arguments,
                            int count, AxisSet axes) {
    if (!value)
        return NULL;
    if (count > MAX_COMPOSITE_ARGUMENTS)
        return graph_fail(value->graph, FRIT_ERROR_LIMIT, "%s: over the limit of %d arguments",
                          rule->name, MAX_COMPOSITE_ARGUMENTS);
    Node *operands[1 + MAX_COMPOSITE_ARGUMENTS] = {value};
    for (int i = 0; i < count; i++)
        operands[i + 1] = arguments[i];
    return add(OP_COMPOSITE, value->type, operands, 1 + count,
               (Attributes){.rule = rule, .axes = axes});
}

Node *build_check(Node *condition, frit_status status, const char *message) {
    if (!condition)
        return NULL;
    Node *all = build_reduce(OP_MIN, condition, all_axes(node_rank(condition)));
    return add(OP_CHECK, (Type){.dtype = FRIT_BOOL}, &all, 1,
               (Attributes){.status = status, .message = message});
}

static Node *rebuild(Graph *graph, const Node *pattern) {
    const Attributes *attributes = &pattern->attributes;
    const Shape *shape = &pattern->type.shape;
    Node *const *x = pattern->operands;
    int axis = attributes->index;
    switch (pattern->op) {
    case OP_INPUT:
        return build_input(graph, pattern->type);
    case OP_CAST:
    case OP_BITCAST:
        return convert(pattern->op, x[0], pattern->type.dtype);
    case OP_TRANSPOSE:
        return build_transpose(x[0], attributes->permutation);
    case OP_SLICE:
        return build_slice(x[0], &attributes->spacing, *shape);
    case OP_WINDOW:
        return build_window(x[0], axis, attributes->sliding[0], shape->dims[axis],
                            shape->dims[axis + 1]);
    case OP_PAD:
        return build_pad(x[0], x[1], &attributes->spacing, *shape);
    case OP_CONCAT:
        return build_concat(x, pattern->operand_count, axis);
    case OP_REDUCE:
        return build_reduce(attributes->combine, x[0], attributes->axes);
    default:
        return graph_add(graph, pattern);
    }
}

/* An op that changes nothing still makes an array of a host number. */
Node *build_from(Graph *graph, const Node *pattern) {
    Node *node = rebuild(graph, pattern);
    bool stayed_weak = frit_value_is_weak(node) && pattern->op != OP_WEAK;
    return stayed_weak ? add_view(OP_RESHAPE, node, node->type.shape, (Attributes){0}) : node;
}
