/* Counter-based random numbers, shaped like jax.random, whose keys and bits they share.
 *
 * A key is a uint32[2] value, and a draw is a function of its key alone: the same key gives the
 * same numbers, on any number of threads. Derive a new key for each draw. The numbers are not fit
 * for cryptography. Ownership, errors and threads are as in frit/ops.h. */
#ifndef FRIT_RANDOM_H
#define FRIT_RANDOM_H

#include <frit/graph.h>

/* The key for an integer scalar. */
FRIT_API frit_value *frit_random_key(frit_value *seed);
/* Stores `count` new keys; NULL after a failure. */
FRIT_API void frit_random_split(frit_value *key, int count, frit_value **keys);
/* The same keys as the rows of one uint32[count, 2] array. */
FRIT_API frit_value *frit_random_split_array(frit_value *key, int64_t count);
/* A new key for an integer scalar, such as the number of the step. */
FRIT_API frit_value *frit_random_fold_in(frit_value *key, frit_value *data);

/* `dtype` is an unsigned type. */
FRIT_API frit_value *frit_random_bits(frit_value *key, frit_dtype dtype, frit_shape shape);

/* In the rest, the parameters of a distribution are broadcast to `shape`. */

/* Floats from `low` up to `high`. NULL gives 0 and 1. */
FRIT_API frit_value *frit_random_uniform(frit_value *key, frit_dtype dtype, frit_shape shape,
                                         frit_value *low, frit_value *high);
/* Floats of mean 0 and variance 1. */
FRIT_API frit_value *frit_random_normal(frit_value *key, frit_dtype dtype, frit_shape shape);
/* The same, but only those between `low` and `high`, however far out they are. */
FRIT_API frit_value *frit_random_truncated_normal(frit_value *key, frit_dtype dtype,
                                                  frit_shape shape, frit_value *low,
                                                  frit_value *high);
/* Normal vectors along a last axis, after `shape`, to which the batches of `mean` and `covariance`
 * broadcast. They are NaN unless the covariance is positive definite. */
FRIT_API frit_value *frit_random_multivariate_normal(frit_value *key, frit_dtype dtype,
                                                     frit_shape shape, frit_value *mean,
                                                     frit_value *covariance);
/* Floats from the exponential distribution of mean 1, and from the standard Gumbel one. */
FRIT_API frit_value *frit_random_exponential(frit_value *key, frit_dtype dtype, frit_shape shape);
FRIT_API frit_value *frit_random_gumbel(frit_value *key, frit_dtype dtype, frit_shape shape);
/* Floats from the gamma distribution of mean and variance `a`, and from the beta distribution. A
 * negative parameter gives NaN. They have first derivatives by the parameters, which are those of a
 * quantile (implicit reparameterisation), but no second ones. */
FRIT_API frit_value *frit_random_gamma(frit_value *key, frit_dtype dtype, frit_shape shape,
                                       frit_value *a);
FRIT_API frit_value *frit_random_beta(frit_value *key, frit_dtype dtype, frit_shape shape,
                                      frit_value *a, frit_value *b);
/* Integers from the Poisson distribution. The call of the compiled program fails for a mean that is
 * negative or not finite, and for a count that does not fit the type. */
FRIT_API frit_value *frit_random_poisson(frit_value *key, frit_dtype dtype, frit_shape shape,
                                         frit_value *mean);
/* int64 positions along an axis of `logits`, with the probabilities of their softmax. The other
 * axes are broadcast to `shape`. */
FRIT_API frit_value *frit_random_categorical(frit_value *key, frit_shape shape, frit_value *logits,
                                             int axis);
/* Bools, true with the given probability. */
FRIT_API frit_value *frit_random_bernoulli(frit_value *key, frit_shape shape,
                                           frit_value *probability);
/* Integers in [low, high), or `low` if there are none. */
FRIT_API frit_value *frit_random_randint(frit_value *key, frit_dtype dtype, frit_shape shape,
                                         frit_value *low, frit_value *high);

/* `x` in a random order along an axis. With `independent`, each line along it has its own. */
FRIT_API frit_value *frit_random_permutation(frit_value *key, frit_value *x, int axis,
                                             bool independent);
/* Int64 positions below `count`, which differ unless `replace`. `weights` is NULL, or a vector of
 * `count` to which their chances are in proportion. The call fails if a weight is negative or not
 * finite, or if too few are positive. */
FRIT_API frit_value *frit_random_choice(frit_value *key, int64_t count, frit_shape shape,
                                        bool replace, frit_value *weights);

/* Zeroes each element of `x` with probability `rate`, and divides the others by 1 - rate. A rate
 * outside [0, 1] makes the call of the compiled program fail. */
FRIT_API frit_value *frit_dropout(frit_value *key, frit_value *x, frit_value *rate);

#endif
