/* Widening an array, with a filler or with its own elements. */
#include "ops/array/array.h"

/* Checks the widths, and stores the shape that they give the call's first operand. */
static bool widen(const OpCall *call, const Shape *before, const Shape *after, Shape *shape) {
    if (!call->graph)
        return false;
    *shape = call->operands[0]->type.shape;
    if (before->rank != shape->rank || after->rank != shape->rank)
        return call_refuse(call, FRIT_ERROR_VALUE, "there must be two widths for each axis");
    for (int axis = 0; axis < shape->rank; axis++) {
        if (min64(before->dims[axis], after->dims[axis]) < 0)
            return call_refuse(call, FRIT_ERROR_VALUE, "a width of axis %d is negative", axis);
        if (max64(before->dims[axis], after->dims[axis]) > MAX_ELEMENTS)
            return call_refuse(call, FRIT_ERROR_LIMIT, "a width is over the limit of 2^48");
        shape->dims[axis] += before->dims[axis] + after->dims[axis];
    }
    return call_check_type(call, (Type){.shape = *shape});
}

frit_value *frit_pad(frit_value *x, frit_shape before, frit_shape after, frit_value *filler) {
    OpCall call = CALL("pad", x, filler);
    Shape shape;
    if (!widen(&call, &before, &after, &shape))
        return NULL;
    if (node_rank(filler))
        return call_fail(&call, FRIT_ERROR_VALUE, "the filler must be a scalar");
    Spacing spacing = spacing_dense();
    for (int axis = 0; axis < shape.rank; axis++)
        spacing.start[axis] = before.dims[axis];
    x = as_destination(&call);
    filler = convert(&call, filler, frit_value_dtype(x));
    return as_result(&call, build_pad(x, filler, &spacing, shape));
}

/* What repeats without end along `axis`, beginning with `x` itself. */
static Node *period_of(Node *x, int axis, frit_border border) {
    int64_t extent = x->type.shape.dims[axis];
    if (border == FRIT_BORDER_WRAP || extent == 1)
        return x;
    int64_t skipped = border == FRIT_BORDER_REFLECT;
    Node *mirrored =
        frit_flip(slice_along(x, axis, skipped, extent - 2 * skipped), FRIT_AXES(axis));
    return build_concat((Node *[]){x, mirrored}, 2, axis);
}

/* `length` elements of the repeated `period`, from `start` on, which may be negative. */
static Node *stretch_of(Node *period, int axis, int64_t start, int64_t length) {
    if (!period)
        return NULL;
    int64_t extent = period->type.shape.dims[axis];
    Shape repetitions = {node_rank(period), {1, 1, 1, 1, 1, 1, 1, 1}};
    start = floor_mod(start, extent);
    repetitions.dims[axis] = ceil_div(start + length, extent);
    return slice_along(frit_tile(period, repetitions), axis, start, length);
}

static Node *extend_along(Node *x, int axis, int64_t before, int64_t after, frit_border border) {
    int64_t extent = x->type.shape.dims[axis];
    bool at_edge = border == FRIT_BORDER_EDGE;
    Node *first = at_edge ? slice_along(x, axis, 0, 1) : period_of(x, axis, border);
    Node *last = at_edge ? slice_along(x, axis, extent - 1, 1) : first;
    Node *pieces[] = {stretch_of(first, axis, -before, before), x,
                      stretch_of(last, axis, extent, after)};
    return build_concat(pieces, 3, axis);
}

frit_value *frit_extend(frit_value *x, frit_shape before, frit_shape after, frit_border border) {
    OpCall call = CALL("extend", x);
    Shape shape;
    if (!widen(&call, &before, &after, &shape))
        return NULL;
    if ((unsigned)border > FRIT_BORDER_WRAP)
        return call_fail(&call, FRIT_ERROR_VALUE, "no border has the number %d", (int)border);
    x = as_array(x);
    for (int axis = 0; x && axis < shape.rank; axis++) {
        if (shape.dims[axis] == x->type.shape.dims[axis])
            continue;
        if (!x->type.shape.dims[axis])
            return call_fail(&call, FRIT_ERROR_VALUE, "axis %d has no element to repeat", axis);
        x = extend_along(x, axis, before.dims[axis], after.dims[axis], border);
    }
    return as_result(&call, x);
}
