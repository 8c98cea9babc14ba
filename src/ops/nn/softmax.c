/* Softmax and its logarithms. */
#include "ir/graph/stand_in.h"
#include "ops/composite.h"
#include "ops/nn/nn.h"

Node *shift_down(const ReducedAxes *reduction, Node *x) {
    Node *shift = stop_gradient(build_reduce(OP_MAX, x, reduction->axes));
    return subtract(x, reduction_spread(reduction, shift));
}

/* log(sum(exp(shifted))). The greatest term is 1, which would round the small ones away, so it is
 * left out of the sum and log1p is taken. */
static Node *log_sum(const ReducedAxes *reduction, Node *shifted) {
    Node *weights = build_unary(OP_EXP, shifted);
    Node *is_peak = is_zero(shifted);
    Node *peaks =
        build_reduce(OP_ADD, build_cast(is_peak, frit_value_dtype(shifted)), reduction->axes);
    Node *others =
        build_reduce(OP_ADD, build_select(is_peak, zeros_like(weights), weights), reduction->axes);
    Node *excess = add(others, offset_by(peaks, -1));
    return build_unary(OP_LOG1P,
                       differentiated_as(excess, build_reduce(OP_ADD, weights, reduction->axes)));
}

Node *relative_to(const ReducedAxes *reduction, Node *x, Node *is_origin) {
    Node *origin = build_reduce(OP_ADD, masked(is_origin, x), reduction->axes);
    return differentiated_as(x, subtract(x, reduction_spread(reduction, origin)));
}

/* It reads only the result, so neither the operand nor the exponentials need be kept. Its transpose
 * is y (g - sum(g y)), which has no product to keep from one pass over a row to the next. */
static Node *derive_softmax(Node *node, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    AxisSet axes = node->composite.axes;
    Node *weighted = multiply(tangents[1], node);
    Node *expected = build_reduce(OP_ADD, weighted, axes);
    return subtract(weighted, multiply(spread(expected, node->type.shape, axes), node));
}

const CompositeRule softmax_rule = {"softmax", 1, derive_softmax, NULL};

frit_value *frit_softmax(frit_value *x, frit_axes axes) {
    OpCall call = CALL("softmax", x);
    ReducedAxes reduction;
    if (!reduction_begin(&call, axes, false, &reduction))
        return NULL;
    x = as_float_array(x);
    Node *weights = build_unary(OP_EXP, shift_down(&reduction, x));
    Node *total = build_reduce(OP_ADD, weights, reduction.axes);
    Node *value = divide(weights, reduction_spread(&reduction, total));
    x = relative_to(&reduction, x, less(build_like(value, 0.5), value));
    return as_result(&call, build_composite_along(&softmax_rule, value, &x, 1, reduction.axes));
}

/* The two lower bounds act only on a row that is all -inf. Any other has a finite peak or a NaN,
 * and a total of at least 1. */
Node *softmax_or_zeros(Node *x, AxisSet axes) {
    if (!x)
        return NULL;
    double lowest = -greatest_finite(x->type.dtype);
    Node *peak = at_least(build_reduce(OP_MAX, x, axes), lowest);
    Node *shift = spread(stop_gradient(peak), x->type.shape, axes);
    Node *weights = build_unary(OP_EXP, subtract(x, shift));
    Node *total = at_least(build_reduce(OP_ADD, weights, axes), 1);
    Node *value = multiply(weights, spread(divide(ones_like(total), total), x->type.shape, axes));
    return build_composite_along(&softmax_rule, value, &x, 1, axes);
}

frit_value *frit_log_softmax(frit_value *x, frit_axes axes) {
    OpCall call = CALL("log_softmax", x);
    ReducedAxes reduction;
    if (!reduction_begin(&call, axes, false, &reduction))
        return NULL;
    Node *shifted = shift_down(&reduction, as_float_array(x));
    shifted = relative_to(&reduction, shifted, is_zero(shifted));
    Node *normalizer = reduction_spread(&reduction, log_sum(&reduction, shifted));
    return as_result(&call, subtract(shifted, normalizer));
}

/* If the greatest element is infinite, it is the result. The other branch is then fed zeros, or
 * its NaNs would reach the gradient. */
frit_value *frit_logsumexp(frit_value *x, frit_axes axes, bool keepdims) {
    OpCall call = CALL("logsumexp", x);
    ReducedAxes reduction;
    if (!reduction_begin(&call, axes, keepdims, &reduction))
        return NULL;
    x = as_float_array(x);
    Node *peak = build_reduce(OP_MAX, x, reduction.axes);
    Node *infinite = is_infinite(peak);
    Node *shifted = build_select(reduction_spread(&reduction, infinite), zeros_like(x),
                                 shift_down(&reduction, x));
    Node *finite = add(log_sum(&reduction, shifted), stop_gradient(peak));
    return as_result(&call, reduction_end(&reduction, build_select(infinite, peak, finite)));
}
