#ifndef FRIT_PASSES_SIMPLIFY_SIMPLIFY_H
#define FRIT_PASSES_SIMPLIFY_SIMPLIFY_H

#include "ir/graph/graph.h"

/* Rebuilds the live part of `graph` in the empty graph `simple`, changing no value. It needs a
 * graph whose regions have all ended. In the result:
 *
 * - the only marker is `barrier`, and there is no `convolve`;
 * - an empty array is an input or a constant, and is an operand of nothing;
 * - every axis that a reduction removes, and each of a dot's three, has at least two elements;
 * - a broadcast repeats something, and elementwise work on broadcasts is done before them;
 * - a loop does only work that differs from step to step, and its body holds no array constant.
 *
 * Call it inside an arena_run on `arena`. */
void simplify(Arena *arena, const Graph *graph, bool flush_subnormals, Graph *simple);

/* The same, except that a single row times a large constant stays a dot, for pack_constants to see.
 * Returns whether any has, and the graph must be simplified again. */
bool simplify_before_packing(Arena *arena, const Graph *graph, bool flush_subnormals,
                             Graph *simple);

/* Whether the graph or a loop in it has a routine. */
bool has_routines(const Graph *graph);

/* Rebuilds a simplified graph with each routine lowered, as ir/routine/routine.h explains, for so
 * many threads of a CPU, or for a GPU if that is 0. The result must be simplified again. */
void lower_routines(Arena *arena, const Graph *graph, bool flush_subnormals, int threads,
                    Graph *lowered);

#endif
