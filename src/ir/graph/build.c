/* Each builder works out its result's type. Whether the node is sound is node_verify's business. */
#include "ir/graph/build.h"

#include "base/integer.h"
#include "ir/graph/complex.h"
#include "ir/graph/convolution.h"
#include "ir/graph/layout.h"

#include <string.h>

enum { MAX_COMPOSITE_ARGUMENTS = 8 };

Node *build_node(const Node *attributes, Type type, Node *const *operands, int count) {
    Node pattern = *attributes;
    pattern.type = type;
    pattern.operands = operands;
    pattern.operand_count = count;
    Graph *graph = graph_of(op_table[pattern.op].name, operands, count);
    return graph && is_composed_for_complex(&pattern) ? compose_complex(&pattern)
                                                      : graph_add(graph, &pattern);
}

static Node *add_view(const Node *attributes, Node *x, Shape shape) {
    return build_node(attributes, (Type){x->type.dtype, shape}, &x, 1);
}

Node *build_input(Graph *graph, Type type) {
    if (!graph)
        return NULL;
    return graph_add(graph,
                     &(Node){.op = OP_INPUT, .type = type, .input.position = graph->inputs.count});
}

Node *build_constant(Graph *graph, Type type, const void *data) {
    return graph_add(graph, &(Node){.op = OP_CONSTANT, .type = type, .constant.data = data});
}

Node *build_shared_constant(Graph *graph, Type type, const void *data, SharedBlock *block) {
    Elements elements = {data, block, hash_bytes(0, data, type_bytes(&type))};
    return graph_add(graph, &(Node){.op = OP_CONSTANT, .type = type, .constant = elements});
}

Node *build_scalar(Graph *graph, frit_dtype dtype, Scalar value) {
    return build_constant(graph, (Type){.dtype = dtype}, (Scalar[]){value, 0});
}

Node *build_int64(Graph *graph, int64_t value) {
    return build_scalar(graph, FRIT_INT64, (Scalar)value);
}

Node *build_bool(Graph *graph, bool value) {
    return build_scalar(graph, FRIT_BOOL, value);
}

Node *build_iota(Graph *graph, Type type, int axis) {
    if (dtype_is_valid(type.dtype) && dtype_is(type.dtype, KIND_COMPLEX))
        return build_cast(build_iota(graph, (Type){dtype_real(type.dtype), type.shape}, axis),
                          type.dtype);
    return graph_add(graph, &(Node){.op = OP_IOTA, .type = type, .iota.axis = axis});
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
        *value = scalar_load(node->type.dtype, node->filler->constant.data);
    return node->filler != NULL;
}

Node *build_unary(Op op, Node *x) {
    return x ? build_node(&(Node){.op = op}, x->type, &x, 1) : NULL;
}

Node *build_binary(Op op, Node *a, Node *b) {
    Type type = a ? a->type : (Type){0};
    if (op_has(op, OP_COMPARES))
        type.dtype = FRIT_BOOL;
    return build_node(&(Node){.op = op}, type, (Node *[]){a, b}, 2);
}

Node *build_select(Node *condition, Node *if_true, Node *if_false) {
    Type type = if_true ? if_true->type : (Type){0};
    return build_node(&(Node){.op = OP_SELECT}, type, (Node *[]){condition, if_true, if_false}, 3);
}

Node *build_fma(Node *a, Node *b, Node *c) {
    return build_node(&(Node){.op = OP_FMA}, a ? a->type : (Type){0}, (Node *[]){a, b, c}, 3);
}

static Node *convert(Op op, Node *x, frit_dtype dtype) {
    if (!x || x->type.dtype == dtype)
        return x;
    return build_node(&(Node){.op = op}, (Type){dtype, x->type.shape}, &x, 1);
}

Node *build_cast(Node *x, frit_dtype dtype) {
    bool changes = x && x->type.dtype != dtype && dtype_is_valid(dtype);
    if (changes && (node_is_complex(x) || dtype_is(dtype, KIND_COMPLEX)))
        return complex_cast(x, dtype);
    return convert(OP_CAST, x, dtype);
}

Node *build_bitcast(Node *x, frit_dtype dtype) {
    return convert(OP_BITCAST, x, dtype);
}

Node *build_broadcast(Node *x, Shape shape) {
    if (!x || shape_equal(&x->type.shape, &shape))
        return x;
    return add_view(&(Node){.op = OP_BROADCAST}, x, shape);
}

Node *build_reshape(Node *x, Shape shape) {
    if (!x || shape_equal(&x->type.shape, &shape))
        return x;
    return add_view(&(Node){.op = OP_RESHAPE}, x, shape);
}

Node *build_transpose(Node *x, const int *permutation) {
    if (!x)
        return NULL;
    Node pattern = {.op = OP_TRANSPOSE};
    Shape shape = x->type.shape;
    bool moves = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        int source = permutation[axis];
        pattern.transpose.permutation[axis] = source;
        moves |= source != axis;
        if (source >= 0 && source < shape.rank)
            shape.dims[axis] = x->type.shape.dims[source];
    }
    return moves ? add_view(&pattern, x, shape) : x;
}

Node *build_swap(Node *x, int axis, int other) {
    int permutation[FRIT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    permutation[axis] = other;
    permutation[other] = axis;
    return build_transpose(x, permutation);
}

Node *build_matrix_transpose(Node *x) {
    if (x && node_rank(x) < 2)
        return graph_fail(x->graph, FRIT_ERROR_VALUE, "matrix_transpose: %s has under two axes",
                          type_text(&x->type).chars);
    return x ? build_swap(x, node_rank(x) - 2, node_rank(x) - 1) : NULL;
}

/* Sets the spacing that picks `picked` out of a larger array, in the one form that equal selections
 * share. Returns whether it picks from the start and skips nothing. */
static bool set_spacing(Node *pattern, const Spacing *spacing, const Shape *picked) {
    bool is_dense = true;
    for (int axis = 0; axis < picked->rank && axis < FRIT_MAX_RANK; axis++) {
        int64_t extent = picked->dims[axis];
        pattern->spacing.start[axis] = extent > 0 ? spacing->start[axis] : 0;
        pattern->spacing.step[axis] = extent > 1 ? spacing->step[axis] : 1;
        is_dense &= pattern->spacing.start[axis] == 0 && pattern->spacing.step[axis] == 1;
    }
    return is_dense;
}

Node *build_slice(Node *x, const Spacing *spacing, Shape shape) {
    Node pattern = {.op = OP_SLICE};
    if (!x || (set_spacing(&pattern, spacing, &shape) && shape_equal(&x->type.shape, &shape)))
        return x;
    return add_view(&pattern, x, shape);
}

Node *build_window(Node *x, int axis, Sliding sliding, int64_t positions, int64_t taps) {
    if (!x)
        return NULL;
    Shape shape = x->type.shape;
    for (int i = (int)min64(shape.rank++, FRIT_MAX_RANK - 1); i > axis; i--)
        shape.dims[i] = i == axis + 1 ? taps : shape.dims[i - 1];
    shape.dims[axis] = positions;
    Sliding canonical = {positions > 1 ? sliding.stride : 1, taps > 1 ? sliding.dilation : 1, 0};
    return add_view(&(Node){.op = OP_WINDOW, .window = {axis, canonical}}, x, shape);
}

Node *build_pad(Node *x, Node *filler, const Spacing *spacing, Shape shape) {
    Node *operands[] = {x, filler};
    if (!graph_of("pad", operands, 2))
        return NULL;
    Node pattern = {.op = OP_PAD};
    if (set_spacing(&pattern, spacing, &x->type.shape) && shape_equal(&x->type.shape, &shape))
        return x;
    return build_node(&pattern, (Type){x->type.dtype, shape}, operands, 2);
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
    return build_node(&(Node){.op = OP_CONCAT, .concat.axis = axis}, type, pieces, count);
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
    return build_node(&(Node){.op = OP_GATHER}, type, operands, 1 + count);
}

Node *build_scatter(Op combine, Node *x, Node *updates, Node *const *indices, int count) {
    Node *operands[2 + FRIT_MAX_RANK] = {x, updates};
    if (!append_indices(OP_SCATTER, operands, 2, indices, count))
        return NULL;
    return build_node(&(Node){.op = OP_SCATTER, .scatter.combine = combine}, x->type, operands,
                      2 + count);
}

Node *build_reduce(Op combine, Node *x, AxisSet axes) {
    if (!x || !axes)
        return x;
    Type type = {x->type.dtype, shape_without(&x->type.shape, axes)};
    return build_node(&(Node){.op = OP_REDUCE, .reduce = {.combine = combine, .axes = axes}}, type,
                      &x, 1);
}

Node *reduce_all(Op combine, Node *x) {
    return x ? build_reduce(combine, x, all_axes(node_rank(x))) : NULL;
}

Node *build_lane_bound(Node *x) {
    Node pattern = {.op = OP_REDUCE, .reduce = {OP_MAX, 1, .bounds_lanes = true}};
    return x ? build_node(&pattern, (Type){.dtype = x->type.dtype}, &x, 1) : NULL;
}

Node *build_dot(Node *a, Node *b) {
    Node *operands[] = {a, b};
    if (!graph_of("dot", operands, 2))
        return NULL;
    Type type = a->type;
    if (node_rank(a) && node_rank(b))
        type.shape.dims[node_rank(a) - 1] = b->type.shape.dims[node_rank(b) - 1];
    return build_node(&(Node){.op = OP_DOT}, type, operands, 2);
}

Node *build_convolve(const Convolution *c) {
    Node *operands[] = {c->arrays[operand_role(c->role, 0)], c->arrays[operand_role(c->role, 1)]};
    if (!graph_of("convolve", operands, 2))
        return NULL;
    Node pattern = {.op = OP_CONVOLVE, .convolve = {c->role, {c->sliding[0], c->sliding[1]}}};
    return build_node(&pattern, (Type){operands[0]->type.dtype, c->shapes[c->role]}, operands, 2);
}

Node *build_collective(Op op, Node *x, Collective collective) {
    return x ? build_node(&(Node){.op = op, .collective = collective}, x->type, &x, 1) : NULL;
}

Node *build_all_reduce(Op combine, Node *x) {
    return build_collective(OP_ALL_REDUCE, x, (Collective){.combine = combine});
}

Type reply_type(const Node *call, int position) {
    const Shape *lanes = &call->operands[0]->type.shape;
    Type type = call->callback->types[call->callback->argument_count + position];
    for (int axis = 0; axis < lanes->rank; axis++)
        type.shape = shape_with_axis(type.shape, axis, lanes->dims[axis]);
    return type;
}

Node *build_reply(Node *call, int position) {
    Node pattern = {.op = OP_REPLY, .reply.position = position};
    return call ? build_node(&pattern, reply_type(call, position), &call, 1) : NULL;
}

Node *build_arrived(Node *const *nodes, int count) {
    return build_node(&(Node){.op = OP_ARRIVED}, (Type){.dtype = FRIT_BOOL}, nodes, count);
}

void build_effect(Node *const *nodes, int count) {
    build_check(build_arrived(nodes, count), FRIT_ERROR_INTERNAL, "an effect is missing");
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
    return build_node(&(Node){.op = OP_COMPOSITE, .composite = {rule, axes}}, value->type, operands,
                      1 + count);
}

Node *build_check(Node *condition, frit_status status, const char *message) {
    Node *all = reduce_all(OP_MIN, condition);
    return build_node(&(Node){.op = OP_CHECK, .check = {status, message}},
                      (Type){.dtype = FRIT_BOOL}, &all, 1);
}

static Node *rebuild(Graph *graph, const Node *pattern) {
    const Shape *shape = &pattern->type.shape;
    Node *const *x = pattern->operands;
    switch (pattern->op) {
    case OP_INPUT:
        return build_input(graph, pattern->type);
    case OP_CAST:
    case OP_BITCAST:
        return convert(pattern->op, x[0], pattern->type.dtype);
    case OP_TRANSPOSE:
        return build_transpose(x[0], pattern->transpose.permutation);
    case OP_SLICE:
        return build_slice(x[0], &pattern->spacing, *shape);
    case OP_WINDOW:
        return build_window(x[0], pattern->window.axis, pattern->window.sliding,
                            shape->dims[pattern->window.axis],
                            shape->dims[pattern->window.axis + 1]);
    case OP_PAD:
        return build_pad(x[0], x[1], &pattern->spacing, *shape);
    case OP_CONCAT:
        return build_concat(x, pattern->operand_count, pattern->concat.axis);
    case OP_REDUCE:
        return pattern->reduce.axes ? graph_add(graph, pattern) : x[0];
    default:
        return graph_add(graph, pattern);
    }
}

/* A builder returns the operand of an op that changes nothing. If that is a weak value, the op was
 * there to make it an ordinary array, and a reshape to its own shape does that instead. */
Node *build_from(Graph *graph, const Node *pattern) {
    Node *node = rebuild(graph, pattern);
    bool stayed_weak = frit_value_is_weak(node) && pattern->op != OP_WEAK;
    return stayed_weak ? add_view(&(Node){.op = OP_RESHAPE}, node, node->type.shape) : node;
}
