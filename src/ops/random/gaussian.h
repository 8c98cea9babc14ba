/* The standard normal distribution, as formulas that keep their precision in its tails. */
#ifndef FRIT_OPS_RANDOM_GAUSSIAN_H
#define FRIT_OPS_RANDOM_GAUSSIAN_H

#include "ir/graph/graph.h"

Node *normal_density(Node *x);
Node *normal_cdf(Node *x);

/* The x at which 2 normal_cdf(x) - 1 is `level`, which is inside (-1, 1). */
Node *normal_quantile(Node *level);

/* The x below which lies a `share`, in [0, 1), of the mass between `low` and `high`. The bounds
 * have the share's type, and shapes that broadcast to its shape. */
Node *truncated_normal_quantile(Node *share, Node *low, Node *high);

/* The greatest float below 1. */
double below_one(frit_dtype dtype);

#endif
