/* Loop blocking for independent lanes: strip-mining and interchange, on the tensor graph.
 *
 * A loop over many lanes, such as an ensemble of trajectories, takes each step for all of them
 * before the next. If no lane needs another, this pass wraps the loop in one over blocks of lanes.
 * A block then takes all its steps while it is in cache, and stops when its own lanes have ended.
 * The work before and after the loop goes with it, and so does the loop of its gradient, so that
 * only one block's histories exist at a time. The loop over blocks has no carries, so threads can
 * share it with no barrier.
 *
 * The lanes are found by analysis, so they may come from vmap or from batching by hand. */
#ifndef FRIT_PASSES_LANES_LANES_H
#define FRIT_PASSES_LANES_LANES_H

#include "ir/graph/graph.h"
#include "ir/target.h"

/* Takes a simplified graph, which it may change. Returns NULL if no loop is worth blocking; or else
 * an equivalent graph, which must be simplified again and which lives as long as the first. */
Graph *block_lanes(Arena *arena, Graph *graph, const Target *target, int threads);

#endif
