#ifndef FRIT_PASSES_THIN_HISTORIES_H
#define FRIT_PASSES_THIN_HISTORIES_H

#include "ir/graph/graph.h"

/* Takes a simplified graph. If a loop that ends when it chooses keeps its carries for a gradient,
 * and room for all the steps that it might take is large, this rebuilds the graph in the empty
 * graph `thinned` with checkpoints in their place, and returns true. That then wants simplifying.
 * No value changes, beyond the order of a sum. Call it inside an arena_run on `arena`. */
bool thin_histories(Arena *arena, const Graph *graph, Graph *thinned);

#endif
