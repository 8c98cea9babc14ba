/* Layer, RMS and batch normalisation. */
#include "ops/composite.h"
#include "ops/nn/nn.h"
#include "ops/optim/optim.h"

static Node *mean_along(Node *x, AxisSet axes) {
    Node *sum = build_reduce(OP_ADD, x, axes);
    return sum ? divide(sum, build_like(sum, (double)axes_elements(&x->type.shape, axes))) : NULL;
}

/* The two composites have `x` and the gain as their arguments. A change in `x` is multiplied by the
 * gain, and loses its parts along the result and, if that is centred, along a constant. Transposed,
 * that is two sums over the same elements, and needs no array but `x`. */

static Node *spread_mean(const Node *composite, Node *x) {
    AxisSet axes = composite->composite.axes;
    return spread(mean_along(x, axes), composite->type.shape, axes);
}

static Node *derive_normalized(Node *node, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    Node *change = multiply(tangents[1], node->operands[2]);
    Node *mean = node->composite.rule == &normalization_rule ? spread_mean(node, change) : NULL;
    Node *rest = subtract(change, multiply(spread_mean(node, multiply(change, node)), node));
    return mean ? subtract(rest, mean) : rest;
}

const CompositeRule rms_norm_rule = {"rms_norm", 2, derive_normalized, NULL};
const CompositeRule normalization_rule = {"normalization", 2, derive_normalized, NULL};

typedef struct Normalized {
    Node *value;
    Node *mean; /* NULL unless it is centred */
    Node *variance;
} Normalized;

/* The variance is taken about the mean, in a second pass, so that nothing cancels. */
static Normalized normalize(const ReducedAxes *over, Node *x, bool centres, double epsilon) {
    Node *mean = centres ? mean_along(x, over->axes) : NULL;
    Node *deviation = centres ? subtract(x, reduction_spread(over, mean)) : x;
    SumOfSquares squares = sum_of_squares(&deviation, 1, over->axes, epsilon);
    Node *unit = squares.unit;
    Node *variance = divide(squares.total, build_like(unit, (double)over->count));
    Node *padded = add(variance, multiply(scale(unit, epsilon), unit));
    Node *gain = reduction_spread(over, divide(unit, build_unary(OP_SQRT, padded)));
    Node *value =
        build_composite_along(centres ? &normalization_rule : &rms_norm_rule,
                              multiply(deviation, gain), (Node *[]){x, gain}, 2, over->axes);
    return (Normalized){value, mean, divide(divide(variance, unit), unit)};
}

static bool check_epsilon(const OpCall *call, double epsilon) {
    return call_require(call, epsilon >= 0, FRIT_ERROR_VALUE, "epsilon must be at least 0");
}

/* An operand in the type of the result, and the shape of `x`. */
static Node *like_x(const OpCall *call, Node *operand) {
    frit_dtype dtype = common_float_dtype(call->operands, call->count);
    return convert_to(call, operand, (Type){dtype, call->operands[0]->type.shape});
}

static Node *scale_and_shift(const OpCall *call, Node *x, Node *factor, Node *bias) {
    if (factor)
        x = multiply(x, like_x(call, factor));
    return as_result(call, bias ? add(x, like_x(call, bias)) : x);
}

static Node *normalize_layer(const char *name, Node *x, Node *factor, Node *bias, frit_axes axes,
                             bool centres, double epsilon) {
    OpCall call = call_begin_optional(name, (Node *[]){x, factor, bias}, 1, 3);
    ReducedAxes over;
    if (!reduction_begin(&call, axes, false, &over) || !check_epsilon(&call, epsilon))
        return NULL;
    Node *value = normalize(&over, like_x(&call, x), centres, epsilon).value;
    return scale_and_shift(&call, value, factor, bias);
}

frit_value *frit_layer_norm(frit_value *x, frit_value *scale, frit_value *bias, frit_axes axes,
                            double epsilon) {
    return normalize_layer("layer_norm", x, scale, bias, axes, true, epsilon);
}

frit_value *frit_rms_norm(frit_value *x, frit_value *scale, frit_axes axes, double epsilon) {
    return normalize_layer("rms_norm", x, scale, NULL, axes, false, epsilon);
}

/* Describes the reduction over all but the channels, for which the other operands are vectors. */
static bool begin_batch(const OpCall *call, int axis, double epsilon, ReducedAxes *batch) {
    if (!reduction_begin(call, FRIT_AXES(axis), false, batch) || !check_epsilon(call, epsilon))
        return false;
    Shape channels = FRIT_SHAPE(batch->count);
    for (int i = 1; i < call->count; i++)
        if (!shape_equal(&call->operands[i]->type.shape, &channels))
            return call_refuse(
                call, FRIT_ERROR_VALUE, "the statistics, scale and bias must have shape %s, not %s",
                shape_text(&channels).chars, shape_text(&call->operands[i]->type.shape).chars);
    batch->axes ^= all_axes(batch->shape.rank);
    batch->count = axes_elements(&batch->shape, batch->axes);
    return true;
}

/* NULL stays NULL. */
static Node *by_channel(const ReducedAxes *batch, Node *vector) {
    return keep_axes(vector, batch->shape, batch->axes);
}

frit_value *frit_batch_norm(frit_value *x, frit_value *scale, frit_value *bias, frit_value *mean,
                            frit_value *variance, int axis, double epsilon) {
    OpCall call =
        call_begin_optional("batch_norm", (Node *[]){x, mean, variance, scale, bias}, 3, 5);
    ReducedAxes batch;
    if (!begin_batch(&call, axis, epsilon, &batch))
        return NULL;
    frit_dtype dtype = common_float_dtype(call.operands, call.count);
    Node *padded = offset_by(build_cast(variance, dtype), epsilon);
    Node *gain = divide(ones_like(padded), build_unary(OP_SQRT, padded));
    if (scale)
        gain = multiply(gain, build_cast(scale, dtype));
    Node *deviation = subtract(like_x(&call, x), like_x(&call, by_channel(&batch, mean)));
    return scale_and_shift(&call, deviation, by_channel(&batch, gain), by_channel(&batch, bias));
}

static Node *running_average(Node *average, Node *sample, double momentum) {
    sample = build_cast(stop_gradient(sample), working_dtype(average->type.dtype));
    Node *next = add(scale(widened(average), momentum), scale(sample, 1 - momentum));
    return as_weak_as(build_cast(zero_if_decayed(next), average->type.dtype), average);
}

static bool check_running(const OpCall *call, const ReducedAxes *batch, double momentum) {
    return call_require(call, node_is_float(call->operands[1]) && node_is_float(call->operands[2]),
                        FRIT_ERROR_TYPE, "the running statistics must be floats") &&
           call_require(call, momentum >= 0 && momentum <= 1, FRIT_ERROR_VALUE,
                        "the momentum is outside [0, 1]") &&
           call_require(call, batch->count > 0, FRIT_ERROR_VALUE, "the batch is empty");
}

frit_value *frit_batch_norm_train(frit_value *x, frit_value *scale, frit_value *bias,
                                  frit_value **mean, frit_value **variance, int axis,
                                  double epsilon, double momentum) {
    Node *operands[] = {x, mean ? *mean : NULL, variance ? *variance : NULL, scale, bias};
    OpCall call = call_begin_optional("batch_norm", operands, 3, 5);
    ReducedAxes batch;
    Node *y = NULL;
    if (mean && variance && begin_batch(&call, axis, epsilon, &batch) &&
        check_running(&call, &batch, momentum)) {
        Normalized own = normalize(&batch, like_x(&call, x), true, epsilon);
        *mean = running_average(operands[1], own.mean, momentum);
        *variance = running_average(operands[2], own.variance, momentum);
        y = scale_and_shift(&call, own.value, by_channel(&batch, scale), by_channel(&batch, bias));
    }
    clear_on_failure(&call, mean, 1);
    clear_on_failure(&call, variance, 1);
    return y && !call.graph->status ? y : NULL;
}
