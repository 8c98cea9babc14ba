/* Small axes live in registers: scalar replacement of aggregates, on the tensor graph.
 *
 * An axis of a few elements, such as a state vector or a coordinate, is unrolled: an array that has
 * it becomes one array, a component, for each position along it. Stacks, slices, sums and products
 * over that axis are then plain arithmetic on components, which fuses, and vectors run over the
 * long axes that are left. */
#ifndef FRIT_PASSES_SMALL_AXES_SMALL_AXES_H
#define FRIT_PASSES_SMALL_AXES_SMALL_AXES_H

#include "ir/graph/graph.h"

/* The second is for tests, whose arrays are seldom large enough for the first. */
typedef enum UnrollPolicy { UNROLL_WHERE_IT_PAYS, UNROLL_EVERYWHERE } UnrollPolicy;

/* It needs a simplified graph. If any axis is to be unrolled, this rebuilds the graph in the empty
 * graph `unrolled`, which then wants simplifying, and returns true. No value changes, beyond the
 * order of a sum. Call it inside an arena_run on `arena`. */
bool unroll_small_axes(Arena *arena, const Graph *graph, UnrollPolicy policy, Graph *unrolled);

#endif
