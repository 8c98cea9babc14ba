/* The standard normal distribution, as formulas that keep their precision in its tails. */
#ifndef FRIT_OPS_RANDOM_GAUSSIAN_H
#define FRIT_OPS_RANDOM_GAUSSIAN_H

#include "ir/graph/graph.h"

Node *normal_density(Node *x);
Node *normal_cdf(Node *x);

/* The normal draw that a uniform one in [0, 1) stands for. It is finite. */
Node *normal_of_unit(Node *unit);

/* The x below which lies a `share`, in [0, 1), of the mass between `low` and `high`. The bounds
 * have the share's type, and shapes that broadcast to its shape. */
Node *truncated_normal_quantile(Node *share, Node *low, Node *high);

#endif
