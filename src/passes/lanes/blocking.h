/* What the steps of blocking share.
 *
 * 1. find_dimensions finds which axes of different arrays are the same dimension.
 * 2. find_forms takes one dimension as the lanes, and says what a block would hold of each value.
 * 3. cut_out chooses the nodes that go inside the loop over blocks.
 * 4. build_blocks copies the graph with that loop in it. */
#ifndef FRIT_PASSES_LANES_BLOCKING_H
#define FRIT_PASSES_LANES_BLOCKING_H

#include "ir/graph/region.h"

/* In place of an axis. */
enum {
    AXIS_ABSENT = -1, /* the array does not vary along the dimension */
    AXIS_MIXED = -2,  /* it does, but not with one position for each */
};

/* A set of axes that ops match position for position, as a tree for union-find. */
typedef struct Dimension {
    struct Dimension *parent;
} Dimension;

/* What a block holds of a value. An op on several of the first four gives the latest. */
typedef enum Form {
    FORM_SHARED, /* the whole, which is the same in every block */
    FORM_BOUND,  /* what follows from when its own lanes end, such as its number of steps */
    FORM_SUM,    /* a term: the value is the sum over the blocks */
    FORM_TOTAL,  /* the same for another reduction, of which no use can be made in the block */
    FORM_LANES,  /* its own lanes */
} Form;

typedef struct LaneFacts {
    Dimension dimensions[FRIT_MAX_RANK];
    int counts_along;       /* the axis along which each element is its own position, if any */
    struct LaneGraph *body; /* of a loop */

    /* From find_forms. */
    int axis; /* of the lanes */
    Form form;
    bool is_local; /* a block can compute it, from operands that are local or earlier in level */
    bool follows;  /* it is a loop with lanes, or is local and uses one of its own level */
    int level;     /* how often, on the way to it, a loop's results are needed for all the lanes */

    /* From cut_out. A node may be computed on both sides. */
    bool is_inside, is_outside;
    bool is_import, is_export; /* it is computed on one side, and passed to the other */
} LaneFacts;

/* A graph, or the body of a loop. */
typedef struct LaneGraph {
    const Graph *graph;
    const int *uses;  /* by id */
    LaneFacts *facts; /* by id */
    bool is_body;
} LaneGraph;

static inline LaneFacts *lane_facts(const LaneGraph *g, const Node *node) {
    return &g->facts[node->id];
}

LaneGraph *find_dimensions(Arena *arena, const Graph *graph);
Dimension *dimension_of(const LaneGraph *g, const Node *node, int axis);
/* The axis of operand `i` that has the same positions as this axis of the node. */
int source_axis(const LaneGraph *g, const Node *node, int i, int axis);

void find_forms(LaneGraph *g, const Dimension *lanes);

/* Marks the sides of the nodes, for the loops of one level. False if that needs a value outside
 * which the blocks cannot give. */
bool cut_out(const LaneGraph *g, int level);

/* The copy belongs to `owner`. `block` is less than `lanes`. */
Graph *build_blocks(Arena *arena, Graph *owner, const LaneGraph *g, int64_t lanes, int64_t block);

#endif
