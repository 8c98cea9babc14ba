/* XLA's general product, as a dot of views. */
#include "ops/primitives/primitives.h"

frit_dtype product_dtype(const Node *a, const Node *b, frit_dtype result) {
    frit_dtype dtype = result == FRIT_BOOL ? FRIT_INT64 : result;
    const Node *operands[] = {a, b};
    for (int i = 0; i < 2; i++) {
        frit_dtype own = operands[i]->type.dtype;
        bool is_wider = !dtype_is(dtype, KIND_INEXACT) || dtype_size(own) > dtype_size(dtype);
        if (dtype_is(own, KIND_INEXACT) && is_wider && !dtype_is(dtype, KIND_COMPLEX))
            dtype = own;
    }
    return working_dtype(dtype);
}

/* The operand as [batch..., rows, columns], with the summed axes in one of the last two. */
static Node *as_factor(Node *x, const frit_axes *batch, const frit_axes *summed, int side,
                       Shape batch_shape) {
    AxisSet sums = axis_set(summed);
    AxisSet rest = all_axes(node_rank(x)) & ~axis_set(batch) & ~sums;
    int order[FRIT_MAX_RANK] = {0};
    int next_own = batch->count + (side ? summed->count : 0);
    for (int i = 0; i < batch->count; i++)
        order[i] = batch->axes[i];
    for (int i = 0; i < summed->count; i++)
        order[(side ? batch->count : node_rank(x) - summed->count) + i] = summed->axes[i];
    for (int axis = 0; axis < node_rank(x); axis++)
        if (axis_in(rest, axis))
            order[next_own++] = axis;
    Shape shape = batch_shape;
    shape.dims[shape.rank + side] = axes_elements(&x->type.shape, rest);
    shape.dims[shape.rank + !side] = axes_elements(&x->type.shape, sums);
    shape.rank += 2;
    return build_reshape(build_transpose(x, order), shape);
}

static bool have_same_extents(Node *const *operands, const frit_axes *axes) {
    bool same = axes[0].count == axes[1].count;
    for (int i = 0; same && i < axes[0].count; i++)
        same = operands[0]->type.shape.dims[axes[0].axes[i]] ==
               operands[1]->type.shape.dims[axes[1].axes[i]];
    return same;
}

frit_value *frit_xla_dot_general(frit_value *a, frit_value *b,
                                 const frit_xla_contraction *contraction, frit_dtype dtype) {
    OpCall call = CALL("dot_general", a, b);
    if (!call_require(&call, contraction, FRIT_ERROR_VALUE, "the contraction is NULL") ||
        !call_check_type(&call, (Type){.dtype = dtype}))
        return NULL;
    frit_xla_contraction c = *contraction;
    Shape own[2];
    for (int side = 0; side < 2; side++) {
        const Shape *shape = &call.operands[side]->type.shape;
        if (!call_resolve_axes(&call, &c.batch_axes[side], shape->rank) ||
            !call_resolve_axes(&call, &c.summed_axes[side], shape->rank))
            return NULL;
        if (axis_set(&c.batch_axes[side]) & axis_set(&c.summed_axes[side]))
            return call_fail(&call, FRIT_ERROR_VALUE, "a batch axis is summed");
        own[side] =
            shape_without(shape, axis_set(&c.batch_axes[side]) | axis_set(&c.summed_axes[side]));
    }
    if (!have_same_extents(call.operands, c.batch_axes) ||
        !have_same_extents(call.operands, c.summed_axes))
        return call_fail(&call, FRIT_ERROR_VALUE, "the axes that are paired differ");
    if (!call_check_rank(&call, c.batch_axes[0].count + own[0].rank + own[1].rank))
        return NULL;

    Shape shape = {0};
    for (int i = 0; i < c.batch_axes[0].count; i++)
        shape.dims[shape.rank++] = a->type.shape.dims[c.batch_axes[0].axes[i]];
    Shape batch = shape.rank + 2 > FRIT_MAX_RANK ? FRIT_SHAPE(shape_elements(&shape)) : shape;
    frit_dtype working = product_dtype(a, b, dtype);
    Node *factors[2];
    for (int side = 0; side < 2; side++) {
        factors[side] = frit_xla_convert(
            as_factor(call.operands[side], &c.batch_axes[side], &c.summed_axes[side], side, batch),
            working);
        for (int axis = 0; axis < own[side].rank; axis++)
            shape.dims[shape.rank++] = own[side].dims[axis];
    }
    return frit_xla_convert(build_reshape(build_dot(factors[0], factors[1]), shape), dtype);
}
