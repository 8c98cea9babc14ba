/* Rematerialisation of pairwise work, so that no matrix of pairs is stored.
 *
 * Work on `x[:, None] - x[None]` is far larger than what it reads. Sums of it along one axis share
 * a kernel, but those along another, as in its gradient, cannot. Fusion would store what they have
 * in common. This pass gives each such set of sums a copy of that work, behind barriers. */
#ifndef FRIT_PASSES_RECOMPUTE_PAIRS_H
#define FRIT_PASSES_RECOMPUTE_PAIRS_H

#include "ir/graph/graph.h"

/* It needs a simplified graph. If any work is worth copying, or any sum regrouping, this rebuilds
 * the graph, still simplified, in the empty graph `copy`, and returns true. No value changes,
 * beyond the order of a sum. Call it inside an arena_run on `arena`. */
bool recompute_pairs(Arena *arena, const Graph *graph, Graph *copy);

#endif
