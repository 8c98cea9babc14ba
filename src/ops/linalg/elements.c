/* Diagonals and cross products, which only pick elements out and combine them. */
#include "ops/array/array.h"

#include <frit/linalg.h>

static Node *diagonal(const char *name, Node *x, int64_t offset) {
    OpCall call = CALL(name, x);
    if (!call_require(&call, frit_value_shape(x).rank >= 2, FRIT_ERROR_VALUE, "it takes matrices"))
        return NULL;
    int axis = node_rank(x) - 2;
    int64_t rows = x->type.shape.dims[axis];
    int64_t columns = x->type.shape.dims[axis + 1];
    offset = min64(max64(offset, -rows), columns);
    Shape flat = shape_without(&x->type.shape, 2U << axis);
    Shape shape = flat;
    flat.dims[axis] *= columns;
    shape.dims[axis] = min64(rows + min64(offset, 0), columns - max64(offset, 0));
    Spacing spacing = spacing_dense();
    spacing.start[axis] = offset < 0 ? -offset * columns : offset;
    spacing.step[axis] = columns + 1;
    return as_weak_as(build_slice(build_reshape(x, flat), &spacing, shape), x);
}

frit_value *frit_diagonal(frit_value *x, int64_t offset) {
    return diagonal("diagonal", x, offset);
}

frit_value *frit_matrix_trace(frit_value *x, int64_t offset) {
    return frit_sum(diagonal("trace", x, offset), FRIT_AXES(-1), false);
}

static Node *component(Node *vectors, int i) {
    return frit_squeeze(as_weak_as(slice_along(vectors, node_rank(vectors) - 1, i % 3, 1), vectors),
                        FRIT_AXES(-1));
}

frit_value *frit_cross(frit_value *a, frit_value *b, int axis) {
    OpCall call = CALL("cross", a, b);
    Node *vectors[2];
    Shape batch = FRIT_SCALAR;
    for (int i = 0; i < 2; i++) {
        Node *x = call.operands[i];
        int own = axis;
        if (!call.graph || !call_resolve_axis(&call, &own, node_rank(x)))
            return NULL;
        Shape others = shape_without(&x->type.shape, 1U << own);
        vectors[i] = frit_moveaxis(x, FRIT_AXES(own), FRIT_AXES(-1));
        if (!call_require(&call, x->type.shape.dims[own] == 3, FRIT_ERROR_VALUE,
                          "the vectors must have 3 elements") ||
            !call_merge_shapes(&call, &batch, &others) || !vectors[i])
            return NULL;
    }
    Node *parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = frit_subtract(
            frit_multiply(component(vectors[0], i + 1), component(vectors[1], i + 2)),
            frit_multiply(component(vectors[0], i + 2), component(vectors[1], i + 1)));
    return frit_stack(parts, 3, axis);
}
