/* Views and position arrays shared by the array ops and their derivatives. */
#include "ir/layout.h"

#include "ir/formula.h"

Spacing spacing_dense(void) {
    Spacing spacing = {0};
    for (int axis = 0; axis < FRIT_MAX_RANK; axis++)
        spacing.step[axis] = 1;
    return spacing;
}

int64_t axes_elements(const Shape *shape, AxisSet axes) {
    Shape chosen = shape_without(shape, ~axes);
    return shape_elements(&chosen);
}

Node *slice_along(Node *x, int axis, int64_t start, int64_t length) {
    if (!x)
        return NULL;
    Spacing spacing = spacing_dense();
    Shape shape = x->type.shape;
    spacing.start[axis] = start;
    shape.dims[axis] = length;
    return build_slice(x, &spacing, shape);
}

Node *pad_along(Node *x, Scalar filler, int axis, int64_t start, int64_t length) {
    if (!x)
        return NULL;
    Spacing spacing = spacing_dense();
    Shape shape = x->type.shape;
    spacing.start[axis] = start;
    shape.dims[axis] = length;
    return build_pad(x, build_scalar(x->graph, x->type.dtype, filler), &spacing, shape);
}

Node *as_matrix(Node *x, AxisSet columns) {
    if (!x)
        return NULL;
    const Shape *shape = &x->type.shape;
    int permutation[FRIT_MAX_RANK] = {0};
    int next_row = 0;
    int next_column = shape_without(shape, columns).rank;
    for (int axis = 0; axis < shape->rank; axis++)
        permutation[axis_in(columns, axis) ? next_column++ : next_row++] = axis;
    return build_reshape(build_transpose(x, permutation),
                         FRIT_SHAPE(axes_elements(shape, ~columns), axes_elements(shape, columns)));
}

frit_dtype position_dtype(int64_t count) {
    return count <= INT32_MAX ? FRIT_INT32 : FRIT_INT64;
}

Node *flat_positions(Graph *graph, Type type, AxisSet axes) {
    Node *positions = NULL;
    for (int axis = 0; axis < type.shape.rank; axis++) {
        if (!axis_in(axes, axis))
            continue;
        Node *along = build_iota(graph, type, axis);
        positions = positions ? add(scale(positions, (double)type.shape.dims[axis]), along) : along;
    }
    return positions ? positions : build_filled(graph, type, 0);
}
