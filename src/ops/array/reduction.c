/* Reductions and differences. */
#include "ops/array/array.h"

bool reduction_begin(const OpCall *call, frit_axes axes, bool keepdims, ReducedAxes *reduction) {
    if (!call->graph || !call_resolve_axes(call, &axes, node_rank(call->operands[0])))
        return false;
    const Shape *shape = &call->operands[0]->type.shape;
    AxisSet set = axis_set(&axes);
    *reduction = (ReducedAxes){*shape, set, axes_elements(shape, set), keepdims};
    return true;
}

Node *reduction_end(const ReducedAxes *reduction, Node *reduced) {
    return reduction->keepdims ? keep_axes(reduced, reduction->shape, reduction->axes) : reduced;
}

Node *reduction_spread(const ReducedAxes *reduction, Node *reduced) {
    return spread(reduced, reduction->shape, reduction->axes);
}

static Node *as_accumulator(Node *x) {
    return x ? build_cast(x, accumulator_dtype(x->type.dtype)) : NULL;
}

/* Reduces `terms`, which stand for the elements of `x`. */
static Node *reduce(const char *name, Node *x, Op combine, Node *terms, frit_axes axes,
                    bool keepdims) {
    OpCall call = CALL(name, x);
    ReducedAxes reduction;
    if (!reduction_begin(&call, axes, keepdims, &reduction))
        return NULL;
    Node *total = build_reduce(combine, terms, reduction.axes);
    return as_result(&call, reduction_end(&reduction, total));
}

frit_value *frit_sum(frit_value *x, frit_axes axes, bool keepdims) {
    return reduce("sum", x, OP_ADD, as_accumulator(x), axes, keepdims);
}

frit_value *frit_prod(frit_value *x, frit_axes axes, bool keepdims) {
    return reduce("prod", x, OP_MUL, as_accumulator(x), axes, keepdims);
}

frit_value *frit_all(frit_value *x, frit_axes axes, bool keepdims) {
    return reduce("all", x, OP_MIN, build_cast(x, FRIT_BOOL), axes, keepdims);
}

frit_value *frit_any(frit_value *x, frit_axes axes, bool keepdims) {
    return reduce("any", x, OP_MAX, build_cast(x, FRIT_BOOL), axes, keepdims);
}

frit_value *frit_count_nonzero(frit_value *x, frit_axes axes, bool keepdims) {
    Node *ones = as_accumulator(build_cast(x, FRIT_BOOL));
    return reduce("count_nonzero", x, OP_ADD, ones, axes, keepdims);
}

/* The least position at which `x` equals `best` or is NaN. If any element is NaN, `best` is. */
static Node *first_position(const ReducedAxes *reduction, Node *x, Node *best) {
    if (!best)
        return NULL;
    Node *found = equal(x, reduction_spread(reduction, best));
    if (node_is_float(x))
        found = either(found, is_nan(x));
    Type type = {position_dtype(reduction->count), reduction->shape};
    Node *positions = build_select(found, flat_positions(x->graph, type, reduction->axes),
                                   build_filled(x->graph, type, scalar_highest(type.dtype)));
    return build_cast(build_reduce(OP_MIN, positions, reduction->axes), FRIT_INT64);
}

typedef enum Sought { SEEK_VALUE, SEEK_POSITION } Sought;

static Node *extreme(const char *name, Op combine, Sought sought, Node *x, frit_axes axes,
                     bool keepdims) {
    OpCall call = CALL(name, x);
    ReducedAxes reduction;
    if (!reduction_begin(&call, axes, keepdims, &reduction))
        return NULL;
    if (!reduction.count)
        return call_fail(&call, FRIT_ERROR_VALUE, "there is no element to choose");
    Node *best = build_reduce(combine, x, reduction.axes);
    Node *found = sought == SEEK_VALUE ? best : first_position(&reduction, x, best);
    return as_result(&call, reduction_end(&reduction, found));
}

frit_value *frit_max(frit_value *x, frit_axes axes, bool keepdims) {
    return extreme("max", OP_MAX, SEEK_VALUE, x, axes, keepdims);
}

frit_value *frit_min(frit_value *x, frit_axes axes, bool keepdims) {
    return extreme("min", OP_MIN, SEEK_VALUE, x, axes, keepdims);
}

frit_value *frit_argmax(frit_value *x, frit_axes axes, bool keepdims) {
    return extreme("argmax", OP_MAX, SEEK_POSITION, x, axes, keepdims);
}

frit_value *frit_argmin(frit_value *x, frit_axes axes, bool keepdims) {
    return extreme("argmin", OP_MIN, SEEK_POSITION, x, axes, keepdims);
}

static Node *average(const ReducedAxes *reduction, Node *x, double correction) {
    Node *sum = build_reduce(OP_ADD, x, reduction->axes);
    double freedom = (double)reduction->count - correction;
    Node *count = build_like(real_part(sum), freedom < 0 ? 0 : freedom);
    if (sum && node_is_complex(sum))
        return build_complex(divide(real_part(sum), count), divide(imag_part(sum), count));
    return divide(sum, count);
}

frit_value *frit_mean(frit_value *x, frit_axes axes, bool keepdims) {
    OpCall call = CALL("mean", x);
    ReducedAxes reduction;
    if (!reduction_begin(&call, axes, keepdims, &reduction))
        return NULL;
    return as_result(&call, reduction_end(&reduction, average(&reduction, as_float_array(x), 0)));
}

static Node *variance(const char *name, Node *x, frit_axes axes, bool keepdims, double correction) {
    OpCall call = CALL(name, x);
    ReducedAxes reduction;
    if (!reduction_begin(&call, axes, keepdims, &reduction))
        return NULL;
    x = as_float_array(x);
    Node *deviation = subtract(x, reduction_spread(&reduction, average(&reduction, x, 0)));
    return reduction_end(&reduction, average(&reduction, absolute_square(deviation), correction));
}

frit_value *frit_var(frit_value *x, frit_axes axes, bool keepdims, double correction) {
    return as_made_from(variance("var", x, axes, keepdims, correction), &x, 1);
}

/* Equal elements are a kink, where the slope is taken as 0, as that of abs is. */
frit_value *frit_std(frit_value *x, frit_axes axes, bool keepdims, double correction) {
    Node *squared = variance("std", x, axes, keepdims, correction);
    Node *varies = not_equal(squared, zeros_like(squared));
    Node *root = build_unary(OP_SQRT, build_select(varies, squared, ones_like(squared)));
    return as_made_from(masked(varies, root), &x, 1);
}

frit_value *frit_diff(frit_value *x, int axis, int order) {
    OpCall call = CALL("diff", x);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    if (order < 0)
        return call_fail(&call, FRIT_ERROR_VALUE, "the order %d is negative", order);
    Op difference = x->type.dtype == FRIT_BOOL ? OP_NE : OP_SUB;
    int64_t extent = x->type.shape.dims[axis];
    for (int64_t length = extent - 1; x && length >= max64(extent - order, 0); length--)
        x = build_binary(difference, slice_along(x, axis, 1, length),
                         slice_along(x, axis, 0, length));
    return as_result(&call, x);
}
