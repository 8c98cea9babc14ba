#ifndef FRIT_PASSES_SPLIT_COMPLEX_H
#define FRIT_PASSES_SPLIT_COMPLEX_H

#include "ir/graph/graph.h"

/* Whether the graph or a loop in it has a complex node. */
bool has_complex(const Graph *graph);

/* Rebuilds a simplified graph, whose routines are lowered, in the empty graph `split`, with no
 * complex node. A complex argument or result becomes a real array of the same bytes. The result
 * must be simplified again. Call it inside an arena_run on `arena`. */
void split_complex(Arena *arena, const Graph *graph, Graph *split);

#endif
