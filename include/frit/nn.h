/* Activations, layers, losses and initial weights. Convolution and pooling are in
 * frit/convolution.h, and dropout in frit/random.h. Ownership, errors and threads are as in
 * frit/ops.h. */
#ifndef FRIT_NN_H
#define FRIT_NN_H

#include <frit/graph.h>

/* ---- Activations ---- */

/* NaN stays NaN. The gradient at 0 is 0. */
FRIT_API frit_value *frit_relu(frit_value *x);

/* From here on, integers and bools give weak floats. */
FRIT_API frit_value *frit_sigmoid(frit_value *x);
FRIT_API frit_value *frit_log_sigmoid(frit_value *x);
FRIT_API frit_value *frit_softplus(frit_value *x);
FRIT_API frit_value *frit_silu(frit_value *x);
/* `approximate` chooses the form with tanh over the exact one with erf. */
FRIT_API frit_value *frit_gelu(frit_value *x, bool approximate);
/* Below zero, these are `slope` * x and `alpha` * (exp(x) - 1). */
FRIT_API frit_value *frit_leaky_relu(frit_value *x, frit_value *slope);
FRIT_API frit_value *frit_elu(frit_value *x, frit_value *alpha);

/* None of these overflows. An element of -inf has weight 0. */
FRIT_API frit_value *frit_softmax(frit_value *x, frit_axes axes);
FRIT_API frit_value *frit_log_softmax(frit_value *x, frit_axes axes);
FRIT_API frit_value *frit_logsumexp(frit_value *x, frit_axes axes, bool keepdims);

/* ---- Embeddings ---- */

/* A label or index is an integer. One that is negative or too great makes the call of the compiled
 * program fail with FRIT_ERROR_INDEX. */

/* Adds a last axis for the classes. */
FRIT_API frit_value *frit_one_hot(frit_value *labels, int64_t classes, frit_dtype dtype);
/* The row of `table` for each index. The gradient adds into those rows alone. */
FRIT_API frit_value *frit_embedding(frit_value *table, frit_value *indices);

/* ---- Normalisation ---- */

/* Each divides by sqrt(variance + epsilon), where the variance is the biased one, and then
 * multiplies by `scale` and adds `bias`. Either of those may be NULL. */

/* Statistics are taken over `axes`. `scale` and `bias` are broadcast to `x`. frit_rms_norm does not
 * subtract the mean, and uses the mean square as the variance. */
FRIT_API frit_value *frit_layer_norm(frit_value *x, frit_value *scale, frit_value *bias,
                                     frit_axes axes, double epsilon);
FRIT_API frit_value *frit_rms_norm(frit_value *x, frit_value *scale, frit_axes axes,
                                   double epsilon);

/* `axis` holds the channels, and the four vectors have an element for each. For inference, `x` is
 * normalised by the running `mean` and `variance`. */
FRIT_API frit_value *frit_batch_norm(frit_value *x, frit_value *scale, frit_value *bias,
                                     frit_value *mean, frit_value *variance, int axis,
                                     double epsilon);
/* For training, it is normalised by its own statistics over the other axes. Each running statistic
 * is replaced with momentum * itself + (1 - momentum) * that of `x`, through which no derivative
 * passes; or with NULL after a failure. */
FRIT_API frit_value *frit_batch_norm_train(frit_value *x, frit_value *scale, frit_value *bias,
                                           frit_value **mean, frit_value **variance, int axis,
                                           double epsilon, double momentum);

/* ---- Attention ---- */

/* Zeros, or NULL options, let every query see every key. Queries and keys both count from 0. */
typedef struct frit_attention_options {
    frit_value *scale; /* of the scores, a scalar; by default 1 / sqrt(depth) */
    frit_value *bias;  /* added to the scaled scores; broadcast to [batch, heads, queries, keys] */
    frit_value *mask;  /* bools, broadcast likewise: whether a query sees a key */
    frit_value *query_lengths, *key_lengths; /* integers, [batch]: what follows is padding */
    bool is_causal;                          /* query i sees keys up to i */
    bool is_local;                           /* query i sees keys from i - before to i + after */
    int64_t before, after;
} frit_attention_options;

/* softmax(scale * query . key + bias) . value, for each head:
 *
 *     query  [batch, queries, heads, depth]        value  [batch, keys, key heads, value depth]
 *     key    [batch, keys, key heads, depth]       result [batch, queries, heads, value depth]
 *
 * All may lack the batch axis. Each key head serves a run of heads / key heads query heads. A query
 * that sees no key, or whose scores are all -inf, gives zeros. Keys and values that a query does
 * not see cannot change its result, even if they are NaN; a bias of -inf hides them too. Memory
 * grows linearly with the lengths, in derivatives too. */
FRIT_API frit_value *frit_dot_product_attention(frit_value *query, frit_value *key,
                                                frit_value *value,
                                                const frit_attention_options *options);

/* ---- Losses ---- */

/* The mean over examples, with the classes on the last axis of `logits`. Integer labels have its
 * other axes, and are checked as by frit_one_hot. Float labels have its shape, and weigh each
 * class. */
FRIT_API frit_value *frit_cross_entropy(frit_value *logits, frit_value *labels);

/* The rest are means over all elements. The first two operands have one shape, unless the second
 * is a scalar. */

/* Each label is the probability, from 0 to 1, that sigmoid(logit) should give. */
FRIT_API frit_value *frit_binary_cross_entropy(frit_value *logits, frit_value *labels);
FRIT_API frit_value *frit_mean_squared_error(frit_value *predictions, frit_value *targets);
/* Half the squared error, continued linearly beyond an error of `delta`. */
FRIT_API frit_value *frit_huber_loss(frit_value *predictions, frit_value *targets, double delta);

typedef enum frit_loss_reduction {
    FRIT_LOSS_MEAN, /* over the terms that the mask keeps; 0 if it keeps none */
    FRIT_LOSS_SUM,
    FRIT_LOSS_TERMS, /* the array of them, with zeros where the mask is false */
} frit_loss_reduction;

/* A loss has a term for each element, or in cross-entropy for each example. Zeros, or NULL options,
 * give the mean of all. */
typedef struct frit_loss_options {
    /* Bools, broadcast to the terms. Where it is false the operands may hold anything, such as NaN
     * or a label out of range, and their gradients are zero. */
    frit_value *mask;
    frit_loss_reduction reduction;
} frit_loss_options;

FRIT_API frit_value *frit_cross_entropy_with(frit_value *logits, frit_value *labels,
                                             const frit_loss_options *options);
FRIT_API frit_value *frit_binary_cross_entropy_with(frit_value *logits, frit_value *labels,
                                                    const frit_loss_options *options);
FRIT_API frit_value *frit_mean_squared_error_with(frit_value *predictions, frit_value *targets,
                                                  const frit_loss_options *options);
FRIT_API frit_value *frit_huber_loss_with(frit_value *predictions, frit_value *targets,
                                          double delta, const frit_loss_options *options);

/* ---- Initial weights ---- */

typedef enum frit_fan {
    FRIT_FAN_IN, /* the inputs that reach one output */
    FRIT_FAN_OUT,
    FRIT_FAN_AVERAGE,
    FRIT_FAN_GEOMETRIC_AVERAGE,
} frit_fan;

typedef enum frit_distribution {
    FRIT_DISTRIBUTION_TRUNCATED_NORMAL, /* cut at two standard deviations */
    FRIT_DISTRIBUTION_NORMAL,
    FRIT_DISTRIBUTION_UNIFORM,
} frit_distribution;

/* The parts of a weight's shape. The other axes are the taps of a filter, and count in both fans.
 */
typedef struct frit_fan_axes {
    frit_axes in, out, batch;
} frit_fan_axes;

/* Random floats of mean 0 and variance scale / fan, as jax.nn.initializers draws them. He's
 * initialiser has scale 2 and FRIT_FAN_IN, LeCun's 1 and FRIT_FAN_IN, and Glorot's 1 and
 * FRIT_FAN_AVERAGE. With NULL `axes`, the last two are the inputs and the outputs. */
FRIT_API frit_value *frit_variance_scaling(frit_value *key, frit_dtype dtype, frit_shape shape,
                                           double scale, frit_fan fan,
                                           frit_distribution distribution,
                                           const frit_fan_axes *axes);

#endif
