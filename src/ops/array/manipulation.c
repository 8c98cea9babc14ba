/* Ops that rearrange, repeat or join elements without looking at them. */
#include "ops/array/array.h"

#include <inttypes.h>

frit_value *frit_broadcast_to(frit_value *x, frit_shape shape) {
    OpCall call = CALL("broadcast_to", x);
    return as_result(&call, call_broadcast(&call, x, shape));
}

frit_value *frit_reshape(frit_value *x, frit_shape shape) {
    OpCall call = CALL("reshape", x);
    Shape full = shape;
    int open = -1;
    for (int axis = 0; axis < shape.rank && axis < FRIT_MAX_RANK; axis++) {
        if (shape.dims[axis] != -1)
            continue;
        if (open >= 0)
            return call_fail(&call, FRIT_ERROR_VALUE, "only one extent may be -1");
        open = axis;
        full.dims[axis] = 1;
    }
    if (!call_check_type(&call, (Type){.shape = full}))
        return NULL;
    int64_t given = shape_elements(&full);
    if (open >= 0 && given)
        full.dims[open] = node_elements(x) / given;
    if (shape_elements(&full) != node_elements(x) || (open >= 0 && !given))
        return call_fail(&call, FRIT_ERROR_VALUE, "cannot give shape %s", shape_text(&shape).chars);
    return as_result(&call, build_reshape(x, full));
}

static Node *expand_dims(const OpCall *call, Node *x, frit_axes axes) {
    if (!x || !call_require(call, axes.count >= 0, FRIT_ERROR_VALUE, "the axes must be listed"))
        return NULL;
    if (!call_check_rank(call, (int64_t)node_rank(x) + axes.count))
        return NULL;
    Shape shape = {.rank = node_rank(x) + axes.count};
    if (!call_resolve_axes(call, &axes, shape.rank))
        return NULL;
    for (int axis = 0, source = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis_in(axis_set(&axes), axis) ? 1 : x->type.shape.dims[source++];
    return build_reshape(x, shape);
}

frit_value *frit_expand_dims(frit_value *x, frit_axes axes) {
    OpCall call = CALL("expand_dims", x);
    return as_result(&call, expand_dims(&call, x, axes));
}

frit_value *frit_squeeze(frit_value *x, frit_axes axes) {
    OpCall call = CALL("squeeze", x);
    bool listed = axes.count >= 0;
    if (!call.graph || !call_resolve_axes(&call, &axes, node_rank(x)))
        return NULL;
    AxisSet dropped = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.axes[i];
        if (x->type.shape.dims[axis] == 1)
            dropped |= 1U << axis;
        else if (listed)
            return call_fail(&call, FRIT_ERROR_VALUE, "the extent of axis %d is not 1", axis);
    }
    return as_result(&call, build_reshape(x, shape_without(&x->type.shape, dropped)));
}

frit_value *frit_permute_dims(frit_value *x, frit_axes axes) {
    OpCall call = CALL("permute_dims", x);
    if (!call.graph)
        return NULL;
    if (axes.count == -1)
        axes = (frit_axes){node_rank(x), {-1, -2, -3, -4, -5, -6, -7, -8}};
    if (!call_resolve_axes(&call, &axes, node_rank(x)))
        return NULL;
    if (axes.count != node_rank(x))
        return call_fail(&call, FRIT_ERROR_VALUE, "every axis must be listed");
    return as_result(&call, build_transpose(x, axes.axes));
}

frit_value *frit_moveaxis(frit_value *x, frit_axes source, frit_axes destination) {
    OpCall call = CALL("moveaxis", x);
    if (!call.graph || !call_resolve_axes(&call, &source, node_rank(x)) ||
        !call_resolve_axes(&call, &destination, node_rank(x)))
        return NULL;
    if (source.count != destination.count)
        return call_fail(&call, FRIT_ERROR_VALUE, "%d axes cannot move to %d places", source.count,
                         destination.count);
    int permutation[FRIT_MAX_RANK] = {0};
    for (int i = 0; i < source.count; i++)
        permutation[destination.axes[i]] = source.axes[i];
    for (int axis = 0, place = 0; axis < node_rank(x); axis++) {
        if (axis_in(axis_set(&source), axis))
            continue;
        while (axis_in(axis_set(&destination), place))
            place++;
        permutation[place++] = axis;
    }
    return as_result(&call, build_transpose(x, permutation));
}

frit_value *frit_matrix_transpose(frit_value *x) {
    return as_made_from(build_matrix_transpose(x), &x, 1);
}

frit_value *frit_flip(frit_value *x, frit_axes axes) {
    OpCall call = CALL("flip", x);
    if (!call.graph || !call_resolve_axes(&call, &axes, node_rank(x)))
        return NULL;
    Spacing spacing = spacing_dense();
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.axes[i];
        spacing.start[axis] = x->type.shape.dims[axis] - 1;
        spacing.step[axis] = -1;
    }
    return as_result(&call, build_slice(x, &spacing, x->type.shape));
}

static Node *roll_along(Node *x, int64_t shift, int axis) {
    int64_t extent = x ? x->type.shape.dims[axis] : 0;
    if (!extent || shift % extent == 0)
        return x;
    int64_t wrapped = floor_mod(shift % extent, extent);
    Node *pieces[] = {slice_along(x, axis, extent - wrapped, wrapped),
                      slice_along(x, axis, 0, extent - wrapped)};
    return build_concat(pieces, 2, axis);
}

frit_value *frit_roll(frit_value *x, const int64_t *shifts, frit_axes axes) {
    OpCall call = CALL("roll", x);
    if (!call_require(&call, shifts || !axes.count, FRIT_ERROR_VALUE, "the shifts are NULL"))
        return NULL;
    Shape shape = x->type.shape;
    if (axes.count == -1) {
        Node *flat = build_reshape(x, FRIT_SHAPE(node_elements(x)));
        return as_result(&call, build_reshape(roll_along(flat, shifts[0], 0), shape));
    }
    if (!call_resolve_axes(&call, &axes, shape.rank))
        return NULL;
    for (int i = 0; shifts && i < axes.count; i++)
        x = roll_along(x, shifts[i], axes.axes[i]);
    return as_result(&call, x);
}

/* Lengthens `axis` by repeating each block, which is the part of `x` along the axes from `first`
 * on. Going through three axes keeps this within the limit on rank. */
static Node *repeat_blocks(const OpCall *call, Node *x, int64_t repetitions, int axis, int first) {
    if (!x || repetitions == 1)
        return x;
    if (repetitions < 0)
        return call_fail(call, FRIT_ERROR_VALUE, "cannot repeat %" PRId64 " times", repetitions);
    Shape shape = x->type.shape;
    int64_t blocks = axes_elements(&shape, all_axes(first));
    int64_t block = axes_elements(&shape, ~all_axes(first));
    if (__builtin_mul_overflow(shape.dims[axis], repetitions, &shape.dims[axis]))
        shape.dims[axis] = INT64_MAX;
    if (!call_check_type(call, (Type){.shape = shape}))
        return NULL;
    Node *split = build_reshape(x, FRIT_SHAPE(blocks, 1, block));
    return build_reshape(build_broadcast(split, FRIT_SHAPE(blocks, repetitions, block)), shape);
}

frit_value *frit_tile(frit_value *x, frit_shape repetitions) {
    OpCall call = CALL("tile", x);
    if (!call_check_type(&call, (Type){.shape = repetitions}))
        return NULL;
    int rank = (int)max64(node_rank(x), repetitions.rank);
    x = expand_dims(&call, x, axes_from(0, rank - node_rank(x)));
    for (int i = 0; i < repetitions.rank; i++) {
        int axis = rank - repetitions.rank + i;
        x = repeat_blocks(&call, x, repetitions.dims[i], axis, axis);
    }
    return as_result(&call, x);
}

frit_value *frit_repeat(frit_value *x, int64_t repetitions, int axis) {
    OpCall call = CALL("repeat", x);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    return as_result(&call, repeat_blocks(&call, x, repetitions, axis, axis + 1));
}

/* The call's operands, in their common type. */
static Node **promoted_pieces(const OpCall *call) {
    Node **pieces = call_new_list(call, call->count);
    if (!pieces)
        return NULL;
    frit_dtype dtype = common_dtype(call->operands, call->count);
    for (int i = 0; i < call->count; i++)
        pieces[i] = convert(call, call->operands[i], dtype);
    return pieces;
}

frit_value *frit_concat(frit_value *const *pieces, int count, int axis) {
    OpCall call = call_begin("concat", pieces, count);
    Node **promoted = promoted_pieces(&call);
    if (!promoted || !call_resolve_axis(&call, &axis, node_rank(pieces[0])))
        return NULL;
    return as_result(&call, build_concat(promoted, count, axis));
}

frit_value *frit_stack(frit_value *const *pieces, int count, int axis) {
    OpCall call = call_begin("stack", pieces, count);
    Node **promoted = promoted_pieces(&call);
    if (!promoted || !call_resolve_axis(&call, &axis, node_rank(pieces[0]) + 1))
        return NULL;
    for (int i = 0; i < count; i++) {
        if (!shape_equal(&pieces[i]->type.shape, &pieces[0]->type.shape))
            return call_fail(&call, FRIT_ERROR_VALUE, "piece %d has another shape, %s", i,
                             shape_text(&pieces[i]->type.shape).chars);
        promoted[i] = expand_dims(&call, promoted[i], FRIT_AXES(axis));
    }
    return as_result(&call, build_concat(promoted, count, axis));
}
