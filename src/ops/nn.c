/* Activations and losses. */
#include "ir/formula.h"
#include "ir/layout.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/reduction.h"
#include "passes/autodiff.h"

#include <frit/nn.h>
#include <frit/ops.h>
#include <inttypes.h>
#include <stdio.h>

static Node *sigmoid(Node *x) {
    return compose_sigmoid(&x);
}

/* It tests the result, which the next layer needs anyway, so the operand need not be stored. */
static Node *derive_relu(Node *node, Node *const *tangents) {
    return tangents[1] ? masked(is_positive(node), tangents[1]) : NULL;
}

static Node *compose_relu(Node *const *x) {
    static const CompositeRule rule = {"relu", derive_relu};
    Node *value = build_binary(OP_MAX, x[0], zeros_like(x[0]));
    return dtype_is(x[0]->type.dtype, KIND_FLOAT) ? build_composite(&rule, value, x, 1) : value;
}

static Node *derive_softplus(Node *node, Node *const *tangents) {
    return tangent_multiply(tangents[1], sigmoid(node->operands[1]));
}

static Node *compose_softplus(Node *const *x) {
    static const CompositeRule rule = {"softplus", derive_softplus};
    Node *bend = build_unary(OP_LOG1P, build_unary(OP_EXP, negate(absolute(x[0]))));
    return build_composite(&rule, add(build_binary(OP_MAX, x[0], zeros_like(x[0])), bend), x, 1);
}

static Node *compose_silu(Node *const *x) {
    return multiply(x[0], sigmoid(x[0]));
}

static Node *compose_gelu_erf(Node *const *x) {
    return multiply(scale(x[0], 0.5), offset_by(build_unary(OP_ERF, scale(x[0], M_SQRT1_2)), 1));
}

/* (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u. */
static Node *compose_gelu_tanh(Node *const *x) {
    double slope = M_SQRT2 * M_2_SQRTPI;
    Node *twice_u = multiply(x[0], offset_by(scale(square(x[0]), 0.044715 * slope), slope));
    return multiply(x[0], sigmoid(twice_u));
}

static Node *activate(const char *name, Promotion promotion, Composition compose, Node *x) {
    return elementwise_apply(&(Elementwise){name, 1, promotion, KIND_ANY, .compose = compose}, &x);
}

frit_value *frit_relu(frit_value *x) {
    return activate("relu", PROMOTE_COMMON, compose_relu, x);
}

frit_value *frit_sigmoid(frit_value *x) {
    return activate("sigmoid", PROMOTE_FLOAT, compose_sigmoid, x);
}

frit_value *frit_softplus(frit_value *x) {
    return activate("softplus", PROMOTE_FLOAT, compose_softplus, x);
}

frit_value *frit_silu(frit_value *x) {
    return activate("silu", PROMOTE_FLOAT, compose_silu, x);
}

frit_value *frit_gelu(frit_value *x, bool approximate) {
    return activate("gelu", PROMOTE_FLOAT, approximate ? compose_gelu_tanh : compose_gelu_erf, x);
}

static Node *greatest(const Reduction *reduction, Node *x) {
    return build_reduce(OP_MAX, x, reduction->axes);
}

/* `x` less its greatest element, so that no exponential overflows. The shift cancels out of every
 * result, so it needs no derivative. */
static Node *shift_down(const Reduction *reduction, Node *x) {
    Node *shift = build_unary(OP_STOP_GRADIENT, greatest(reduction, x));
    return subtract(x, reduction_spread(reduction, shift));
}

static Node *sum_of_exponentials(const Reduction *reduction, Node *x) {
    return build_reduce(OP_ADD, build_unary(OP_EXP, x), reduction->axes);
}

static Node *log_sum(const Reduction *reduction, Node *x) {
    return build_unary(OP_LOG, sum_of_exponentials(reduction, x));
}

frit_value *frit_softmax(frit_value *x, frit_axes axes) {
    Call call = CALL("softmax", x);
    Reduction reduction;
    if (!reduction_begin(&call, axes, false, &reduction))
        return NULL;
    Node *shifted = shift_down(&reduction, as_float_array(x));
    return divide(build_unary(OP_EXP, shifted),
                  reduction_spread(&reduction, sum_of_exponentials(&reduction, shifted)));
}

frit_value *frit_log_softmax(frit_value *x, frit_axes axes) {
    Call call = CALL("log_softmax", x);
    Reduction reduction;
    if (!reduction_begin(&call, axes, false, &reduction))
        return NULL;
    Node *shifted = shift_down(&reduction, as_float_array(x));
    return subtract(shifted, reduction_spread(&reduction, log_sum(&reduction, shifted)));
}

/* If the greatest element is infinite, it is the result. The other branch is then fed zeros, or
 * its NaNs would reach the gradient. */
frit_value *frit_logsumexp(frit_value *x, frit_axes axes, bool keepdims) {
    Call call = CALL("logsumexp", x);
    Reduction reduction;
    if (!reduction_begin(&call, axes, keepdims, &reduction))
        return NULL;
    x = as_float_array(x);
    Node *peak = greatest(&reduction, x);
    Node *infinite = is_infinite(peak);
    Node *shifted = build_select(reduction_spread(&reduction, infinite), zeros_like(x),
                                 shift_down(&reduction, x));
    Node *finite = add(log_sum(&reduction, shifted), build_unary(OP_STOP_GRADIENT, peak));
    return reduction_end(&reduction, build_select(infinite, peak, finite));
}

/* Bools with a new last axis, true at each label. */
static Node *match_labels(const Call *call, Node *labels, int64_t classes) {
    if (!dtype_is(labels->type.dtype, KIND_INTEGER))
        return call_fail(call, FRIT_ERROR_TYPE, "the labels must be integers");
    if (node_rank(labels) == FRIT_MAX_RANK)
        return call_fail(call, FRIT_ERROR_LIMIT, "the rank would be over the limit of %d",
                         FRIT_MAX_RANK);
    int axis = node_rank(labels);
    Type type = {position_dtype(classes), labels->type.shape};
    type.shape.dims[type.shape.rank++] = classes;
    if (!call_check_type(call, type))
        return NULL;
    char message[96];
    snprintf(message, sizeof message, "%s: a label is out of range for %" PRId64 " classes",
             call->name, classes);
    check_in_range(labels, classes, message);
    return equal(build_iota(call->graph, type, axis),
                 spread(build_cast(labels, type.dtype), type.shape, 1U << axis));
}

frit_value *frit_one_hot(frit_value *labels, int64_t classes, frit_dtype dtype) {
    Call call = CALL("one_hot", labels);
    if (!call_check_type(&call, (Type){.dtype = dtype}))
        return NULL;
    return build_cast(match_labels(&call, labels, classes), dtype);
}

frit_value *frit_cross_entropy(frit_value *logits, frit_value *labels) {
    Call call = CALL("cross_entropy", logits, labels);
    Reduction classes;
    if (!reduction_begin(&call, FRIT_AXES(-1), false, &classes))
        return NULL;
    Shape batch = shape_without(&classes.shape, classes.axes);
    if (!shape_equal(&batch, &labels->type.shape))
        return call_fail(&call, FRIT_ERROR_VALUE, "the labels must have shape %s",
                         shape_text(&batch).chars);
    Node *is_label = match_labels(&call, labels, classes.count);
    Node *shifted = shift_down(&classes, as_float_array(logits));
    Node *labelled = build_reduce(OP_ADD, masked(is_label, shifted), classes.axes);
    return frit_mean(subtract(log_sum(&classes, shifted), labelled), FRIT_ALL_AXES, false);
}

static Node *compose_squared_error(Node *const *x) {
    return square(subtract(x[0], x[1]));
}

/* Broadcasting [n, 1] against [n] would give a wrong loss in silence, so shapes must match. */
frit_value *frit_mean_squared_error(frit_value *predictions, frit_value *targets) {
    static const Elementwise squared_error = {"mean_squared_error", 2, PROMOTE_FLOAT, KIND_ANY,
                                              .compose = compose_squared_error};
    Call call = CALL(squared_error.name, predictions, targets);
    if (!call.graph)
        return NULL;
    if (node_rank(targets) && !shape_equal(&predictions->type.shape, &targets->type.shape))
        return call_fail(&call, FRIT_ERROR_VALUE, "the shapes differ");
    return frit_mean(elementwise_apply(&squared_error, call.operands), FRIT_ALL_AXES, false);
}
