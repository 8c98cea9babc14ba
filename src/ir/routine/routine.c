#include "ir/routine/routine.h"

#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"

const Node *routine_as_traced(const Node *node, TracedRoutine *room) {
    if (!node->routine.interleaved || node->operand_count < 1 ||
        node->operand_count > MOST_TRACED_OPERANDS)
        return node;
    for (int i = 0; i <= node->operand_count; i++) {
        Node *copy = &room->nodes[i];
        *copy = *(i ? node->operands[i - 1] : node);
        if (node->routine.interleaved >> i & 1) {
            copy->type.dtype = dtype_complex(copy->type.dtype);
            copy->type.shape.rank--;
        }
        if (i)
            room->operands[i - 1] = copy;
    }
    room->nodes->operands = room->operands;
    return room->nodes;
}

int64_t routine_rows(const Node *node) {
    return axes_elements(&node->operands[0]->type.shape, all_axes(node->routine.axis));
}

NativeCall routine_call(const Node *node) {
    TracedRoutine room;
    node = routine_as_traced(node, &room);
    const Type *type = &node->operands[0]->type;
    NativeCall call = routine_rules(node->op)->call(node);
    call.job.dtype = type->dtype;
    if (!call.job.length)
        call.job.length = type->shape.dims[node->routine.axis];
    call.job.mode = node->routine.mode;
    call.job.parts = call.calls_lapack ? 1 : max64(node->routine.parts, 1);
    call.job.threads = call.calls_lapack ? max64(node->routine.parts, 1) : 1;
    return call;
}

double routine_cycles(const Node *node) {
    return node_elements(node) ? (double)routine_rows(node) * routine_call(node).cycles : 0;
}

Node *routine_in_parts(const Node *node, int64_t parts) {
    Node pattern = *node;
    pattern.routine.parts = parts > 1 ? (int)min64(parts, MOST_ROUTINE_PARTS) : 0;
    return graph_add(node->graph, &pattern);
}

static Shape packed_shape(const Node *x, int axis, int64_t length) {
    Shape shape = x->type.shape;
    shape.rank = axis + 1;
    shape.dims[axis] = length;
    return shape;
}

Node *build_packed(Op op, int mode, Node *x, int axis, frit_dtype dtype, int64_t length) {
    x = stop_gradient(x);
    return x ? build_node(&(Node){.op = op, .routine = {.axis = axis, .mode = mode}},
                          (Type){dtype, packed_shape(x, axis, length)}, &x, 1)
             : NULL;
}

Node *unpack(Node *packed, int64_t *start, Shape shape) {
    if (!packed)
        return NULL;
    int axis = node_rank(packed) - 1;
    int64_t length = shape_elements(&shape);
    for (int i = axis - 1; i >= 0; i--)
        shape = shape_with_axis(shape, 0, packed->type.shape.dims[i]);
    *start += length;
    return build_reshape(slice_along(packed, axis, *start - length, length), shape);
}

Node *pack(const Node *routine, Node *const *results, int count) {
    int axis = routine->routine.axis;
    Node *flat[MOST_PACKED_RESULTS];
    for (int i = 0; i < count; i++) {
        Shape shape = frit_value_shape(results[i]);
        flat[i] = build_reshape(
            results[i], packed_shape(routine, axis, axes_elements(&shape, ~all_axes(axis))));
    }
    return build_concat(flat, count, axis);
}

Node *derive_packed(Node *node, Node **tangents) {
    (void)tangents;
    return graph_fail(node->graph, FRIT_ERROR_UNSUPPORTED,
                      "%s has no derivative but through the rules of its results", node_name(node));
}
