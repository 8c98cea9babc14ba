/* Activations and losses. Ownership, errors and threads are as in frit/ops.h. */
#ifndef FRIT_NN_H
#define FRIT_NN_H

#include <frit/graph.h>

/* NaN stays NaN. The gradient at 0 is 0. */
FRIT_API frit_value *frit_relu(frit_value *x);

/* From here on, integers and bools are taken as float32. */
FRIT_API frit_value *frit_sigmoid(frit_value *x);
FRIT_API frit_value *frit_softplus(frit_value *x);
FRIT_API frit_value *frit_silu(frit_value *x);
/* `approximate` chooses the form with tanh over the exact one with erf. */
FRIT_API frit_value *frit_gelu(frit_value *x, bool approximate);

/* None of these overflows. An element of -inf has weight 0. */
FRIT_API frit_value *frit_softmax(frit_value *x, frit_axes axes);
FRIT_API frit_value *frit_log_softmax(frit_value *x, frit_axes axes);
FRIT_API frit_value *frit_logsumexp(frit_value *x, frit_axes axes, bool keepdims);

/* `labels` are integers. One outside [0, classes) makes the call of the compiled program fail with
 * FRIT_ERROR_INDEX. frit_one_hot adds a last axis for the classes. frit_cross_entropy finds them on
 * the last axis of `logits`, whose other axes are those of `labels`, and gives the mean loss. */
FRIT_API frit_value *frit_one_hot(frit_value *labels, int64_t classes, frit_dtype dtype);
FRIT_API frit_value *frit_cross_entropy(frit_value *logits, frit_value *labels);

/* The mean over all elements. The two have one shape, unless `targets` is a scalar. */
FRIT_API frit_value *frit_mean_squared_error(frit_value *predictions, frit_value *targets);

#endif
