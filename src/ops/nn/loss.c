/* Losses. What a mask leaves out is replaced with zeros before any arithmetic, so that it reaches
 * neither a check nor a derivative. */
#include "ir/graph/stand_in.h"
#include "ops/nn/nn.h"

typedef struct Loss {
    const OpCall *call;
    frit_loss_reduction reduction;
    Node *mask; /* in the shape of the terms, or NULL */
} Loss;

static bool begin_loss(const OpCall *call, const frit_loss_options *options, Shape terms,
                       Loss *loss) {
    *loss = (Loss){.call = call, .reduction = options ? options->reduction : FRIT_LOSS_MEAN};
    if (options && options->mask && call_check_list(call, "masks", &options->mask, 1) &&
        call_require(call, options->mask->type.dtype == FRIT_BOOL, FRIT_ERROR_TYPE,
                     "the mask must be bools"))
        loss->mask = call_broadcast(call, as_array(options->mask), terms);
    return call_require(call, (unsigned)loss->reduction <= FRIT_LOSS_TERMS, FRIT_ERROR_VALUE,
                        "there is no such reduction") &&
           !call->graph->status;
}

/* `x` has the axes of the terms, and may have one of classes after them. */
static Node *kept(const Loss *loss, Node *x) {
    if (!loss->mask || !x)
        return x;
    AxisSet classes = all_axes(node_rank(x)) & ~all_axes(node_rank(loss->mask));
    return masked(spread(loss->mask, x->type.shape, classes), x);
}

static Node *end_loss(const Loss *loss, Node *terms) {
    terms = kept(loss, terms);
    if (loss->reduction == FRIT_LOSS_TERMS)
        return as_result(loss->call, terms);
    if (loss->reduction == FRIT_LOSS_SUM)
        return as_result(loss->call, reduce_all(OP_ADD, terms));
    if (!loss->mask)
        return as_result(loss->call, frit_mean(terms, FRIT_ALL_AXES, false));
    Node *sum = reduce_all(OP_ADD, terms);
    Node *count = at_least(frit_count_nonzero(loss->mask, FRIT_ALL_AXES, false), 1);
    return as_result(loss->call, divide(sum, spread_like(count, sum)));
}

/* Broadcasting [n, 1] against [n] would give a wrong loss in silence, so shapes must match. */
static bool promote_pair(const Loss *loss, Node *pair[2]) {
    Node *const *given = loss->call->operands;
    bool matches =
        !node_rank(given[1]) || shape_equal(&given[0]->type.shape, &given[1]->type.shape);
    if (!call_require(loss->call, matches, FRIT_ERROR_VALUE, "the shapes differ") ||
        !promote_operands(loss->call, PROMOTE_FLOAT, pair))
        return false;
    for (int i = 0; i < 2; i++)
        pair[i] = kept(loss, pair[i]);
    return true;
}

/* For a loss with a term for each element. */
static bool begin_elementwise(const OpCall *call, const frit_loss_options *options, Loss *loss,
                              Node *pair[2]) {
    return call->graph && begin_loss(call, options, call->operands[0]->type.shape, loss) &&
           promote_pair(loss, pair);
}

/* weight * surprise, where a weight of 0 gives 0 even for an infinite surprise: 0 log 0 is 0. */
static Node *weighted(Node *weight, Node *surprise) {
    Node *is_idle = both(is_zero(weight), is_infinite(surprise));
    return multiply(weight, build_select(is_idle, zeros_like(surprise), surprise));
}

static Node *soft_cross_entropy(const Loss *loss, const ReducedAxes *classes) {
    const OpCall *call = loss->call;
    Node *pair[2];
    if (!call_require(call, shape_equal(&classes->shape, &call->operands[1]->type.shape),
                      FRIT_ERROR_TYPE, "the labels must be integers, or shaped as the logits") ||
        !promote_pair(loss, pair))
        return NULL;
    Node *surprise = negate(frit_log_softmax(pair[0], FRIT_AXES(-1)));
    return build_reduce(OP_ADD, weighted(pair[1], surprise), classes->axes);
}

/* The loss of a confident prediction, and its gradient, come from the small weights of the other
 * classes, which the total of all weights would round away. */
static Node *hard_cross_entropy(const Loss *loss, const ReducedAxes *classes) {
    const OpCall *call = loss->call;
    Node *labels = call->operands[1];
    Shape batch = shape_without(&classes->shape, classes->axes);
    if (!shape_equal(&batch, &labels->type.shape))
        return call_fail(call, FRIT_ERROR_VALUE, "the labels must have shape %s",
                         shape_text(&batch).chars);
    labels = kept(loss, labels);
    Node *is_label = labels ? match_labels(call, labels, classes->count) : NULL;
    Node *shifted = shift_down(classes, kept(loss, as_float_array(call->operands[0])));
    Node *labelled = stop_gradient(build_reduce(OP_ADD, masked(is_label, shifted), classes->axes));
    Node *weights = build_unary(OP_EXP, relative_to(classes, shifted, is_label));
    Node *others =
        build_reduce(OP_ADD, build_select(is_label, zeros_like(weights), weights), classes->axes);
    return subtract(build_unary(OP_LOG1P, add(others, build_unary(OP_EXPM1, labelled))), labelled);
}

frit_value *frit_cross_entropy_with(frit_value *logits, frit_value *labels,
                                    const frit_loss_options *options) {
    OpCall call = CALL("cross_entropy", logits, labels);
    ReducedAxes classes;
    Loss loss;
    if (!reduction_begin(&call, FRIT_AXES(-1), false, &classes) ||
        !begin_loss(&call, options, shape_without(&classes.shape, classes.axes), &loss))
        return NULL;
    return end_loss(&loss, node_is_float(labels) ? soft_cross_entropy(&loss, &classes)
                                                 : hard_cross_entropy(&loss, &classes));
}

frit_value *frit_binary_cross_entropy_with(frit_value *logits, frit_value *labels,
                                           const frit_loss_options *options) {
    OpCall call = CALL("binary_cross_entropy", logits, labels);
    Node *pair[2];
    Loss loss;
    if (!begin_elementwise(&call, options, &loss, pair))
        return NULL;
    Node *if_true = weighted(pair[1], frit_softplus(negate(pair[0])));
    Node *if_false = weighted(subtract(ones_like(pair[1]), pair[1]), frit_softplus(pair[0]));
    return end_loss(&loss, add(if_true, if_false));
}

frit_value *frit_mean_squared_error_with(frit_value *predictions, frit_value *targets,
                                         const frit_loss_options *options) {
    OpCall call = CALL("mean_squared_error", predictions, targets);
    Node *pair[2];
    Loss loss;
    if (!begin_elementwise(&call, options, &loss, pair))
        return NULL;
    Node *error = subtract(pair[0], pair[1]);
    return end_loss(&loss, real_part(multiply(error, conjugate(error))));
}

frit_value *frit_huber_loss_with(frit_value *predictions, frit_value *targets, double delta,
                                 const frit_loss_options *options) {
    OpCall call = CALL("huber_loss", predictions, targets);
    Node *pair[2];
    Loss loss;
    if (!call_require(&call, delta >= 0, FRIT_ERROR_VALUE, "delta must be at least 0") ||
        !begin_elementwise(&call, options, &loss, pair))
        return NULL;
    Node *error = subtract(pair[0], pair[1]);
    Node *slope = build_select(
        less(error, build_like(error, -delta)), build_like(error, -delta),
        build_select(less(build_like(error, delta), error), build_like(error, delta), error));
    /* The product rule would multiply a change of 0 in the slope by an infinite error. */
    Node *path =
        add(scale(square(slope), 0.5), multiply(stop_gradient(slope), subtract(error, slope)));
    Node *losses = multiply(slope, subtract(error, scale(slope, 0.5)));
    return end_loss(&loss, differentiated_as(losses, path));
}

frit_value *frit_cross_entropy(frit_value *logits, frit_value *labels) {
    return frit_cross_entropy_with(logits, labels, NULL);
}

frit_value *frit_binary_cross_entropy(frit_value *logits, frit_value *labels) {
    return frit_binary_cross_entropy_with(logits, labels, NULL);
}

frit_value *frit_mean_squared_error(frit_value *predictions, frit_value *targets) {
    return frit_mean_squared_error_with(predictions, targets, NULL);
}

frit_value *frit_huber_loss(frit_value *predictions, frit_value *targets, double delta) {
    return frit_huber_loss_with(predictions, targets, delta, NULL);
}
