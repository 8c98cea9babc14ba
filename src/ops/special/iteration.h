/* A loop in which each element of a vector goes on until it is done, as a series does until it has
 * converged. A step must leave an element that is done as it is. Its result then depends on no
 * other element, and a CPU can take a block of them at a time (passes/lanes/lanes.h). */
#ifndef FRIT_OPS_SPECIAL_ITERATION_H
#define FRIT_OPS_SPECIAL_ITERATION_H

#include "ir/graph/region.h"

/* The elements as a vector. */
Node *flattened(Node *x);
/* The reverse, in the type and shape of `like`. */
Node *unflattened(Node *x, const Node *like);

/* `state` points to `count` carries, of which the first is a bool vector: which elements go on.
 * Beginning replaces each with what a step sees. Ending takes their next values, and replaces them
 * with the last. */
Region *iteration_begin(Node **const *state, int count, int64_t most_steps);
void iteration_end(Region *region, Node **const *state, int count);

#endif
