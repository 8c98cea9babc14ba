/* Liveness by backward dataflow, to a fixed point in each loop. It needs any graph and changes
 * nothing. Unlike graph_count_uses it looks into loops: a carry, a captured value or an output of a
 * body is live only if something live needs it. */
#ifndef FRIT_PASSES_LIVENESS_H
#define FRIT_PASSES_LIVENESS_H

#include "ir/graph/graph.h"

typedef struct Liveness {
    bool *live;               /* by node id */
    struct Liveness **bodies; /* by the id of a live loop */
    bool *live_outputs;       /* of a body, by number */
} Liveness;

/* Call it inside an arena_run. The graph's own inputs are all live. */
Liveness *find_liveness(Arena *arena, const Graph *graph);

#endif
