/* What the steps of fusion share.
 *
 * 1. choose_roots decides which nodes are computed once, by one kernel. Every other node is
 *    recomputed, or for a view merely indexed, wherever it is used.
 * 2. group_roots gathers roots that can share a loop. A root that only its own group reads is
 *    never stored.
 * 3. push_indices turns each group into a kernel.
 *
 * plan_exchanges comes before these, and push_exchanges after. updates.c decides, around the first,
 * which arrays are changed in place. */
#ifndef FRIT_PASSES_FUSE_FUSION_H
#define FRIT_PASSES_FUSE_FUSION_H

#include "ir/kernel/kernel.h"

typedef struct Group {
    /* The first dot or reduction, whose operands give the domain; or a node that is written in
     * pieces, which is alone in its group but for a loop's results. NULL if all members are
     * elementwise. */
    const Node *anchor;
    NodeVec members;
    int64_t row;               /* its length, if there may be several passes over each; or 0 */
    int size;                  /* about the instructions of its body */
    int level;                 /* above that of every group that it reads */
    bool is_read;              /* by another group */
    int round;                 /* of exchanges, that it follows */
    int epoch;                 /* of all its members */
    struct Group *merged_into; /* set if it has become a part of another */
    Part merged_as;            /* where its inner part went */
} Group;

typedef struct NodeFacts {
    int uses;
    bool is_root;
    bool is_written_in_pieces; /* by kernels of its own, which each store a part or all */
    int cost;                  /* of recomputing it from roots, inputs and constants */
    int size;                  /* the same, but of the code: views count too */
    Group *group;
    Part part;               /* where in its group's kernel a root is computed */
    int passes;              /* over a row of that kernel, before it is known */
    const Node *modified_by; /* a scatter or a loop's result that reuses its buffer */
    bool is_contended;       /* it has other readers, which must come before that one */
    const Node *first_to_go; /* of the contended arrays that computing it loads */
    int epoch;               /* as updates.c explains */
    int outside_reads;       /* by other groups */
    Buffer *buffer;          /* NULL if it is never in memory */
    Inst *value;             /* a root's element, in the body of its group's kernel */
    const Kernel *noted_by;  /* the latest kernel to list it among its nodes */
    int round;               /* of exchanges, that it follows */
    int ready;               /* the round that its users follow */
    Buffer *const *parts;    /* of a callback's message */
} NodeFacts;

/* What must be reached in the order of the trace: an exchange, or a loop that has one. */
typedef struct SyncPoint {
    NodeVec nodes; /* as those of an exchange kernel, and likewise the parts */
    BufferVec parts;
    const Node *loop;
} SyncPoint;

typedef struct Fusion {
    Arena *arena;
    const Graph *graph;
    NodeFacts *facts; /* by node id */
    VEC(Group *) groups;
    KernelList *list;
    VEC(SyncPoint) sync_points; /* in order */
} Fusion;

/* In the units of NodeFacts.size. Kernels of bounded size keep compile time linear, and bound every
 * recursion over a body. In a loop there is room for a whole step of an adaptive solver on a few
 * states, which can then update its carries in place. */
enum { LARGEST_ROOT = 256, LARGEST_GROUP = 640, LARGEST_GROUP_IN_LOOP = 4096 };

static inline NodeFacts *facts_of(const Fusion *fusion, const Node *node) {
    return &fusion->facts[node->id];
}

/* In memory from the start. */
static inline bool is_given(const Node *node) {
    return node->op == OP_INPUT || (node->op == OP_CONSTANT && node_elements(node) > 1);
}

/* Whether element i of the node, in row-major order, needs only element i of each operand. */
static inline bool keeps_order(const Node *node) {
    return op_is(node->op, CLASS_ELEMENTWISE) || node->op == OP_RESHAPE || node->op == OP_BARRIER ||
           node->op == OP_CHECK || op_has(node->op, OP_COLLECTIVE);
}

void plan_exchanges(Fusion *fusion);
void plan_updates(Fusion *fusion);
void choose_roots(Fusion *fusion);
/* Gives up the updates in place that some reader turns out to follow. */
void settle_updates(Fusion *fusion);
void group_roots(Fusion *fusion);
void push_indices(Fusion *fusion, const Group *group);
void push_exchanges(Fusion *fusion);
/* The kernels that copy a callback's operands into its message. */
void push_callback(Fusion *fusion, const Group *group);

/* For choose_roots: stores what the node needs of arrays that are overwritten by its time. */
void store_early_reads(const Fusion *fusion, const Node *node);
/* Whether a scatter or a loop changes its operand at this position in place. */
bool is_modified_at(const Fusion *fusion, const Node *user, int position);

/* A kernel of the group that computes `value` into `buffer`. */
void push_copy(Fusion *fusion, const Group *group, const Node *value, Buffer *buffer);
KernelList *fuse_body(Arena *arena, const Graph *body);
void push_loop(Fusion *fusion, const Group *group);
void push_routine(Fusion *fusion, const Node *routine);
/* The node whose buffer a routine reads for this operand. */
const Node *stored_operand(const Fusion *fusion, const Node *routine, int position);
/* Whether the loop needs its operand at this position as a buffer. */
bool loop_reads_from_memory(const Node *loop, int position);

#endif
