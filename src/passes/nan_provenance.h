#ifndef FRIT_PASSES_NAN_PROVENANCE_H
#define FRIT_PASSES_NAN_PROVENANCE_H

#include "ir/graph/graph.h"

/* Rebuilds a simplified graph in the empty graph `checked`, with the same values, and with checks
 * that fail if a result or an update holds a NaN, or if one of its own checks fails for one. The
 * check that fails says where the NaN was made.
 *
 * Call it inside an arena_run on `arena`, and simplify what it leaves. */
void add_nan_provenance(Arena *arena, const Graph *graph, Graph *checked);

#endif
