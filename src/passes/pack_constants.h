/* Weight packing: a large constant is stored, once, in the order in which the program reads it.
 *
 * That is row-major for most readers. For the right operand of a CPU's dot it is in panels, as
 * [panel][depth][one cache line of columns]. Any register tile streams through those in place, so
 * the order depends on no schedule, and an importer can hold its weights that way already. */
#ifndef FRIT_PASSES_PACK_CONSTANTS_H
#define FRIT_PASSES_PACK_CONSTANTS_H

#include "ir/graph/graph.h"

/* It needs what simplify_before_packing leaves. If any constant is worth reordering, this rebuilds
 * the graph in the empty graph `copy`, and returns true. Call it inside an arena_run on `arena`.
 */
bool pack_constants(Arena *arena, const Graph *graph, bool makes_panels, Graph *copy);

#endif
