/* Reading and changing parts of an array, by ranges or by arrays of indices. */
#include "base/progression.h"
#include "ops/array/array.h"

bool select_range(const OpCall *call, Selection *part, int axis, frit_range range) {
    if (!range.step)
        return call_refuse(call, FRIT_ERROR_VALUE, "the step of axis %d is zero", axis);
    Progression picked = range_resolve(range, part->shape.dims[axis]);
    part->spacing.start[axis] = picked.start;
    part->spacing.step[axis] = picked.step;
    part->shape.dims[axis] = picked.length;
    return true;
}

static bool resolve_ranges(const OpCall *call, const frit_range *ranges, int count,
                           Selection *part) {
    if (!call_require(call, ranges || !count, FRIT_ERROR_VALUE, "the ranges are NULL"))
        return false;
    *part = (Selection){.spacing = spacing_dense(), .shape = call->operands[0]->type.shape};
    if (count < 0 || count > part->shape.rank)
        return call_refuse(call, FRIT_ERROR_INDEX, "cannot take %d ranges", count);
    for (int axis = 0; axis < count; axis++)
        if (!select_range(call, part, axis, ranges[axis]))
            return false;
    return true;
}

frit_value *frit_slice(frit_value *x, const frit_range *ranges, int count) {
    OpCall call = CALL("slice", x);
    Selection part;
    if (!resolve_ranges(&call, ranges, count, &part))
        return NULL;
    return as_result(&call, build_slice(x, &part.spacing, part.shape));
}

/* `values` in the place of the part, in an array of the given shape that is zero elsewhere. */
static Node *place(Node *values, const Selection *part, Shape shape) {
    if (!values)
        return NULL;
    Node *zero = build_scalar(values->graph, values->type.dtype, 0);
    return build_pad(values, zero, &part->spacing, shape);
}

Node *replace_part(Node *x, const Selection *part, Node *values) {
    if (suits_scatter(part, &x->type.shape))
        return scatter_part(OP_SELECT, x, part, values);
    Node *placed = place(values, part, x->type.shape);
    if (shape_equal(&part->shape, &x->type.shape))
        return placed;
    Node *everywhere = build_filled(x->graph, (Type){FRIT_BOOL, part->shape}, true);
    return build_select(place(everywhere, part, x->type.shape), placed, x);
}

static Node *change_slice(const OpCall *call, const frit_range *ranges, int count, bool adds) {
    Selection part;
    if (!resolve_ranges(call, ranges, count, &part))
        return NULL;
    Node *x = as_destination(call);
    if (!x)
        return NULL;
    Node *values = convert_to(call, call->operands[1], (Type){x->type.dtype, part.shape});
    if (adds && x->type.dtype != FRIT_BOOL && suits_scatter(&part, &x->type.shape))
        return as_result(call, scatter_part(OP_ADD, x, &part, values));
    if (adds)
        values = frit_add(build_slice(x, &part.spacing, part.shape), values);
    return as_result(call, replace_part(x, &part, values));
}

frit_value *frit_slice_set(frit_value *x, const frit_range *ranges, int count, frit_value *values) {
    OpCall call = CALL("slice_set", x, values);
    return change_slice(&call, ranges, count, false);
}

frit_value *frit_slice_add(frit_value *x, const frit_range *ranges, int count, frit_value *values) {
    OpCall call = CALL("slice_add", x, values);
    return change_slice(&call, ranges, count, true);
}

/* As a uint64, a negative index is above every extent. */
Node *is_in_range(Node *indices, int64_t extent) {
    Node *wide = build_cast(indices, FRIT_UINT64);
    return less(wide, build_like(wide, (double)extent));
}

Node *resolve_indices(const OpCall *call, Node *indices, int axis) {
    const Type *indexed = &call->operands[0]->type;
    if (!dtype_is(indices->type.dtype, KIND_INTEGER))
        return call_fail(call, FRIT_ERROR_TYPE, "the indices must be integers, not %s",
                         frit_dtype_name(indices->type.dtype));
    int64_t extent = indexed->shape.dims[axis];
    Node *wide = build_cast(indices, FRIT_INT64);
    if (dtype_is(indices->type.dtype, KIND_SIGNED))
        wide = build_select(is_negative(wide), offset_by(wide, (double)extent), wide);
    call_assert(call, is_in_range(wide, extent), FRIT_ERROR_INDEX,
                "an index is out of range for axis %d of %s", axis, type_text(indexed).chars);
    return wide;
}

/* resolve_indices for each of the first axes, broadcast together. */
static bool resolve_index_list(const OpCall *call, Node *const *indices, int count,
                               Node **resolved) {
    if (!call_check_list(call, "indices", indices, count))
        return false;
    if (count < 1 || count > node_rank(call->operands[0]))
        return call_refuse(call, FRIT_ERROR_INDEX, "cannot take %d arrays of indices", count);
    Shape shape = {0};
    for (int axis = 0; axis < count; axis++)
        if (!call_merge_shapes(call, &shape, &indices[axis]->type.shape))
            return false;
    for (int axis = 0; axis < count; axis++)
        resolved[axis] = build_broadcast(resolve_indices(call, indices[axis], axis), shape);
    return !call->graph->status;
}

frit_value *frit_gather(frit_value *x, frit_value *const *indices, int count) {
    OpCall call = CALL("gather", x);
    Node *resolved[FRIT_MAX_RANK] = {0};
    if (!resolve_index_list(&call, indices, count, resolved))
        return NULL;
    return as_result(&call, build_gather(x, resolved, count));
}

Node *scatter_into(Op combine, Node *x, Node *values, Node *const *indices, int count) {
    frit_dtype dtype = frit_value_dtype(x);
    combine = combine == OP_MUL && dtype == FRIT_BOOL ? OP_MIN : combine;
    frit_dtype working = combine == OP_ADD && dtype == FRIT_BOOL ? FRIT_INT64 : dtype;
    return build_cast(
        build_scatter(combine, build_cast(x, working), build_cast(values, working), indices, count),
        dtype);
}

static Node *scatter(const OpCall *call, Op combine, Node *const *indices, int count) {
    Node *resolved[FRIT_MAX_RANK] = {0};
    if (!resolve_index_list(call, indices, count, resolved))
        return NULL;
    Node *x = as_destination(call);
    Node *part = build_gather(x, resolved, count);
    if (!part)
        return NULL;
    Node *values = convert_to(call, call->operands[1], part->type);
    return as_result(call, scatter_into(combine, x, values, resolved, count));
}

frit_value *frit_scatter_set(frit_value *x, frit_value *const *indices, int count,
                             frit_value *values) {
    OpCall call = CALL("scatter_set", x, values);
    return scatter(&call, OP_SELECT, indices, count);
}

frit_value *frit_scatter_add(frit_value *x, frit_value *const *indices, int count,
                             frit_value *values) {
    OpCall call = CALL("scatter_add", x, values);
    return scatter(&call, OP_ADD, indices, count);
}

frit_value *frit_take(frit_value *x, frit_value *indices, int axis) {
    OpCall call = CALL("take", x, indices);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    Node *resolved = resolve_indices(&call, indices, axis);
    Node *taken = build_gather(frit_moveaxis(x, FRIT_AXES(axis), FRIT_AXES(0)), &resolved, 1);
    int rank = node_rank(indices);
    return as_result(&call, frit_moveaxis(taken, axes_from(0, rank), axes_from(axis, rank)));
}

frit_value *frit_take_along_axis(frit_value *x, frit_value *indices, int axis) {
    OpCall call = CALL("take_along_axis", x, indices);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    if (node_rank(indices) != node_rank(x))
        return call_fail(&call, FRIT_ERROR_VALUE, "the ranks differ");
    Type type = {FRIT_INT64, x->type.shape};
    type.shape.dims[axis] = 1;
    if (!call_merge_shapes(&call, &type.shape, &indices->type.shape))
        return NULL;
    Node *positions[FRIT_MAX_RANK] = {0};
    for (int i = 0; i < node_rank(x); i++) {
        if (i == axis)
            positions[i] = build_broadcast(resolve_indices(&call, indices, axis), type.shape);
        else if (x->type.shape.dims[i] == 1)
            positions[i] = build_filled(x->graph, type, 0);
        else
            positions[i] = build_iota(x->graph, type, i);
    }
    return as_result(&call, build_gather(x, positions, node_rank(x)));
}
