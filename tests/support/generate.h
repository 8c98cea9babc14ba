/* Random graphs with their inputs. A family and a seed fix everything. */
#ifndef FRIT_TESTS_SUPPORT_GENERATE_H
#define FRIT_TESTS_SUPPORT_GENERATE_H

#include "support/reference.h"

typedef enum Family {
    FAMILY_MIXED,
    FAMILY_VIEWS,      /* chains of views, pads and concats */
    FAMILY_INDEXING,   /* gathers, scatters, checks and updates in place */
    FAMILY_REDUCTIONS, /* with siblings, and broadcast back onto their operands */
    FAMILY_DOTS,
    FAMILY_TRAINING, /* a network's loss, gradients and update */
    FAMILY_COUNT
} Family;

/* The caller frees the reference's graph. */
Reference generate_graph(Family family, uint64_t seed);

/* The same with only what a GPU has, whatever device is under test. */
Reference generate_graph_for_gpu(Family family, uint64_t seed);

/* As the first, with control flow and transforms among the family's steps, and on smaller arrays.
 */
Reference generate_graph_with_loops(Family family, uint64_t seed);

/* A loop that reads and changes small parts of arrays, which have one axis of this length. Nothing
 * else depends on the length, which must be at least 16. Some have gradients. */
Reference generate_updates(uint64_t seed, int64_t length);

#endif
