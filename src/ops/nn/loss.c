/* Losses. Each is a mean, and so a scalar. */
#include "ir/graph/stand_in.h"
#include "ops/nn/nn.h"

static Node *mean_loss(const OpCall *call, Node *losses) {
    return as_result(call, frit_mean(losses, FRIT_ALL_AXES, false));
}

/* Broadcasting [n, 1] against [n] would give a wrong loss in silence, so shapes must match. */
static bool promote_pair(const OpCall *call, Node *pair[2]) {
    if (!call->graph)
        return false;
    Node *const *given = call->operands;
    bool matches =
        !node_rank(given[1]) || shape_equal(&given[0]->type.shape, &given[1]->type.shape);
    return call_require(call, matches, FRIT_ERROR_VALUE, "the shapes differ") &&
           promote_operands(call, PROMOTE_FLOAT, pair);
}

/* weight * surprise, where a weight of 0 gives 0 even for an infinite surprise: 0 log 0 is 0. */
static Node *weighted(Node *weight, Node *surprise) {
    Node *is_idle = both(is_zero(weight), is_infinite(surprise));
    return multiply(weight, build_select(is_idle, zeros_like(surprise), surprise));
}

static Node *soft_cross_entropy(const OpCall *call, const ReducedAxes *classes) {
    Node *pair[2];
    if (!call_require(call, shape_equal(&classes->shape, &call->operands[1]->type.shape),
                      FRIT_ERROR_TYPE, "the labels must be integers, or shaped as the logits") ||
        !promote_pair(call, pair))
        return NULL;
    Node *surprise = negate(frit_log_softmax(pair[0], FRIT_AXES(-1)));
    return build_reduce(OP_ADD, weighted(pair[1], surprise), classes->axes);
}

/* The loss of a confident prediction, and its gradient, come from the small weights of the other
 * classes, which the total of all weights would round away. */
static Node *hard_cross_entropy(const OpCall *call, const ReducedAxes *classes) {
    Node *labels = call->operands[1];
    Shape batch = shape_without(&classes->shape, classes->axes);
    if (!shape_equal(&batch, &labels->type.shape))
        return call_fail(call, FRIT_ERROR_VALUE, "the labels must have shape %s",
                         shape_text(&batch).chars);
    Node *is_label = match_labels(call, labels, classes->count);
    Node *shifted = shift_down(classes, as_float_array(call->operands[0]));
    Node *labelled = stop_gradient(build_reduce(OP_ADD, masked(is_label, shifted), classes->axes));
    Node *weights = build_unary(OP_EXP, relative_to(classes, shifted, is_label));
    Node *others =
        build_reduce(OP_ADD, build_select(is_label, zeros_like(weights), weights), classes->axes);
    return subtract(build_unary(OP_LOG1P, add(others, build_unary(OP_EXPM1, labelled))), labelled);
}

frit_value *frit_cross_entropy(frit_value *logits, frit_value *labels) {
    OpCall call = CALL("cross_entropy", logits, labels);
    ReducedAxes classes;
    if (!reduction_begin(&call, FRIT_AXES(-1), false, &classes))
        return NULL;
    return mean_loss(&call, node_is_float(labels) ? soft_cross_entropy(&call, &classes)
                                                  : hard_cross_entropy(&call, &classes));
}

frit_value *frit_binary_cross_entropy(frit_value *logits, frit_value *labels) {
    OpCall call = CALL("binary_cross_entropy", logits, labels);
    Node *pair[2];
    if (!promote_pair(&call, pair))
        return NULL;
    Node *if_true = weighted(pair[1], frit_softplus(negate(pair[0])));
    Node *if_false = weighted(subtract(ones_like(pair[1]), pair[1]), frit_softplus(pair[0]));
    return mean_loss(&call, add(if_true, if_false));
}

frit_value *frit_mean_squared_error(frit_value *predictions, frit_value *targets) {
    OpCall call = CALL("mean_squared_error", predictions, targets);
    Node *pair[2];
    return promote_pair(&call, pair) ? mean_loss(&call, square(subtract(pair[0], pair[1]))) : NULL;
}

frit_value *frit_huber_loss(frit_value *predictions, frit_value *targets, double delta) {
    OpCall call = CALL("huber_loss", predictions, targets);
    Node *pair[2];
    if (!call_require(&call, delta >= 0, FRIT_ERROR_VALUE, "delta must be at least 0") ||
        !promote_pair(&call, pair))
        return NULL;
    Node *error = subtract(pair[0], pair[1]);
    Node *slope = build_select(
        less(error, build_like(error, -delta)), build_like(error, -delta),
        build_select(less(build_like(error, delta), error), build_like(error, delta), error));
    /* The product rule would multiply a change of 0 in the slope by an infinite error. */
    Node *path =
        add(scale(square(slope), 0.5), multiply(stop_gradient(slope), subtract(error, slope)));
    Node *losses = multiply(slope, subtract(error, scale(slope, 0.5)));
    return mean_loss(&call, differentiated_as(losses, path));
}
