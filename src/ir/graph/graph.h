/* The tensor graph: hash-consed nodes with static shapes.
 *
 * A graph is closed: its nodes refer only to its own nodes and inputs, and its arguments, results
 * and effects are listed apart. So a graph can serve as a loop's body.
 *
 * Nothing is simplified as a graph is built. Like the public ops, the builders here return NULL
 * after failing the graph, and pass NULL along. */
#ifndef FRIT_IR_GRAPH_GRAPH_H
#define FRIT_IR_GRAPH_GRAPH_H

#include "base/callback.h"
#include "base/hash.h"
#include "base/shape.h"
#include "base/text.h"
#include "ir/op.h"

#include <frit/graph.h>

typedef struct frit_graph Graph;
typedef struct frit_value Node;
typedef VEC(Node *) NodeVec;

enum { MAX_NODES = 1 << 22 };

typedef struct Location {
    const char *file; /* NULL if unknown */
    int line;
    const char *derivative_of; /* the op on that line whose derivative this is part of, or NULL */
} Location;

/* Orders by file and line, as strcmp does. */
int location_compare(const Location *a, const Location *b);

typedef struct LocationText {
    char chars[ERROR_CAPACITY];
} LocationText;

/* How a message ends: " (at file:line)", or nothing if the place is unknown. */
LocationText location_suffix(const Location *location);

/* The derivative of a `composite` node, whose operands are its value and then its arguments.
 * `tangents` has an entry for each operand, NULL where the tangent is zero. The result must be
 * linear in them. */
typedef struct CompositeRule {
    const char *name; /* graph files keep it for good */
    int argument_count;
    Node *(*derivative)(Node *composite, Node *const *tangents);
    /* If NULL, each argument has the type of the value. If not, vmap puts its lanes first. */
    bool (*takes)(const Node *composite);
} CompositeRule;

/* The three arrays of a convolution (ir/graph/convolution.h). */
typedef enum Role { ROLE_IMAGE, ROLE_FILTER, ROLE_RESPONSE, ROLE_COUNT } Role;

/* An evenly spaced selection along each axis. A step may be negative, but is not zero. */
typedef struct Spacing {
    int64_t start[FRIT_MAX_RANK];
    int64_t step[FRIT_MAX_RANK];
} Spacing;

/* Along one axis, tap t at position p is element p * stride + t * dilation - before. */
typedef struct Sliding {
    int64_t stride, dilation; /* positive */
    int64_t before;           /* 0 in a `window` */
} Sliding;

typedef struct Collective {
    Op combine; /* of an `all_reduce` */
    int root;   /* of the others */
} Collective;

/* A constant's elements. From this size, its copies in later graphs and in programs share them. */
enum { LEAST_SHARED_BYTES = 1 << 12 };

typedef struct Elements {
    const void *data;
    SharedBlock *block; /* that holds them, if they are shared; otherwise NULL */
    uint64_t hash;      /* of those in a block */
} Elements;

/* The extent of a region that is being traced. Its nodes are merged only with each other. */
typedef struct Scope {
    struct Scope *outer;
    int depth;
    bool is_closed;   /* its nodes can no longer be operands */
    bool may_diverge; /* ranks might take different numbers of steps in it */
} Scope;

struct frit_value {
    Graph *graph;
    int id; /* its position in the graph, which is after that of every operand */
    Op op;
    Type type;
    int operand_count;
    Node *const *operands;
    /* The attributes: what the op needs besides its operands and its result's type. Only the member
     * for `op` may be read. The table in ir/graph/field.c describes each. */
    /* clang-format off */
    union {
        Spacing spacing;       /* slice, pad. The largest is first, so that {0} clears all. */
        Collective collective; /* all_reduce, from_root, to_root */
        const Callback *callback;
        struct { int position; } reply;                       /* among its callback's results */
        struct { int position; } input;
        Elements constant;
        struct { int axis; } iota, concat;
        struct { int permutation[FRIT_MAX_RANK]; } transpose; /* of each axis, in the operand */
        struct { int axis; Sliding sliding; } window;
        struct { Op combine; } scatter;                       /* OP_SELECT to replace */
        struct { Op combine; AxisSet axes; bool bounds_lanes; } reduce; /* see build_lane_bound */
        struct { Role role; Sliding sliding[2]; } convolve;   /* the role is its result's */
        struct { int axis, mode, parts, interleaved; } routine; /* see ir/routine/routine.h */
        struct { Graph *body; int64_t capacity; bool recomputes; } loop; /* as in a Region */
        struct { int position; } result;                      /* among the loop's operands */
        struct { int output; } history;                       /* of the loop's body */
        struct { const CompositeRule *rule; AxisSet axes; } composite;
        struct { Graph *body; int result_count, tangent_count; } rule;
        struct { int result; } custom;                        /* of its rule */
        struct { frit_status status; const char *message; } check;
    };
    /* clang-format on */
    const Node *filler; /* the constant of one real number that it is a view of, if any */
    const Scope *scope; /* NULL outside any region */
    Location location;  /* no part of its identity */
};

typedef struct GraphInput {
    Node *node;
    bool donated;
    Node *update;     /* what the argument holds after a call, or NULL if it does not change */
    const char *name; /* or NULL */
} GraphInput;

/* The conjunction of the conditions of a graph's first few checks. */
typedef struct Passed {
    Node *all;
    int checks;
} Passed;

struct frit_graph {
    Arena arena;
    NodeVec nodes;
    HashSet unique;
    VEC(GraphInput) inputs;
    NodeVec outputs;
    const char *name;               /* or NULL */
    VEC(const char *) output_names; /* of the first few outputs; NULL for one with no name */
    NodeVec effects;                /* in order */
    Passed passed;
    int retired_nodes; /* an evaluation leaves out the debug callbacks among so many first nodes */
    Scope *scope;      /* of the nodes that are added now */
    VEC(Graph *) bodies; /* of the loops that were made in it, which it frees */
    bool flushes_subnormals;
    bool wanted_input; /* some op would have used an input's value, if that were a constant */
    Location location;
    frit_status status;
    char error[ERROR_CAPACITY];
};

/* Fails the graph, citing its current location, unless it has failed already. Returns NULL. */
void *graph_fail(Graph *graph, frit_status status, const char *format, ...) PRINTF_LIKE(3);
/* The same with the thread's latest failure. */
void *graph_adopt_failure(Graph *graph);

/* Ends the arena_run in progress if the graph has failed. */
static inline void stop_if_failed(Arena *arena, const Graph *graph) {
    if (graph->status)
        arena_escape(arena, frit_graph_status(graph));
}

/* The same, around a builder's result, which is then not NULL. */
static inline Node *require_node(Arena *arena, const Graph *graph, Node *node) {
    if (!node)
        arena_escape(arena, frit_graph_status(graph));
    return node;
}

/* The graph of the operands. NULL if one is NULL or they are of different graphs, or if the graph
 * has failed; in the first two cases the error names `who`. */
Graph *graph_of(const char *who, Node *const *operands, int count);

/* The node like `pattern`, whose op, operands, attributes and type are set; all are copied. The
 * pattern is checked by node_verify. */
Node *graph_add(Graph *graph, const Node *pattern);

/* A node like `node`, in `graph` and on other operands. */
Node *graph_clone(Graph *graph, const Node *node, Node *const *operands);

/* The node's operands as they are in a copy of its graph, whose nodes are `copies` by id. */
Node **node_copied_operands(Arena *arena, const Node *node, Node *const *copies);

/* For a pass that builds a graph. If memory runs out, this ends the arena_run on `arena`. */
void graph_add_output(Arena *arena, Graph *graph, Node *output);

/* Gives `copy`, whose nodes are `copies` by id in `graph`, the same outputs, updates and donations.
 */
void graph_copy_results(Arena *arena, Graph *copy, const Graph *graph, Node *const *copies);

/* By id, the uses of each node: one for each live node that has it as an operand, and one for each
 * time that it is an input, an output, an update or an effect. A node with none is dead. */
int *graph_count_uses(Arena *arena, const Graph *graph);

/* For each result, the donated argument that has the same name and type, or else -1. No argument
 * comes twice. */
int *graph_find_namesakes(Arena *arena, const Graph *graph);

enum { SHOWN_OPERANDS = 4 };

/* For messages: "float32[2, 3], float32[4]", and then ", ..." if there are many. */
typedef struct OperandsText {
    char chars[SHOWN_OPERANDS * (sizeof(TypeText) + 2) + sizeof ", ..."];
} OperandsText;

OperandsText operands_text(Node *const *operands, int count);

/* Whether the node's operands, attributes and type agree; if not, the thread's failure says why. */
frit_status node_verify(const Node *node);
frit_status graph_verify(const Graph *graph);

enum { GRAPH_TEXT_VERSION = 1 };

/* A constant that is too large for the text of a graph, which gives only this name. */
typedef struct Weight {
    const char *name;
    const Node *constant;
} Weight;

typedef struct Weights {
    const char *file; /* for the text to name, or NULL */
    VEC(Weight) list; /* one that several bodies hold is there several times */
} Weights;

/* One line for each node that is live, then the results. Equal text means an equal graph. */
void graph_print(Text *text, const Graph *graph);
void graph_print_with_weights(Text *text, const Graph *graph, Weights *weights);

/* What a report calls the node's op. The string is static. */
const char *node_name(const Node *node);

/* False for views and constants, which take no instructions. */
static inline bool node_is_work(const Node *node) {
    return !op_is(node->op, CLASS_VIEW) && node->op != OP_CONSTANT;
}

static inline bool node_has_value(const Node *node) {
    return node->op != OP_LOOP && node->op != OP_RULE && node->op != OP_CALLBACK &&
           !op_is(node->op, CLASS_EFFECT);
}

/* Whether a check is that of a token, and so only keeps work alive. */
static inline bool check_is_effect(const Node *check) {
    return check->operands[0]->op == OP_ARRIVED;
}

/* What a reduction or a scatter combines elements by. For any other node, its op. */
static inline Op node_operation(const Node *node) {
    if (node->op == OP_SCATTER)
        return node->scatter.combine;
    return node->op == OP_REDUCE ? node->reduce.combine : node->op;
}

/* Of a loop or a rule; else NULL. The node's copies share it. It may gain outputs, but loses none.
 */
static inline Graph *node_body(const Node *node) {
    return node->op == OP_LOOP ? node->loop.body : node->op == OP_RULE ? node->rule.body : NULL;
}

static inline bool node_is_in_scope(const Node *node) {
    return !node->scope || !node->scope->is_closed;
}

static inline bool node_is_float(const Node *node) {
    return dtype_is(node->type.dtype, KIND_FLOAT);
}

static inline bool node_is_complex(const Node *node) {
    return dtype_is(node->type.dtype, KIND_COMPLEX);
}

/* Whether it is of a type that has derivatives. */
static inline bool node_is_inexact(const Node *node) {
    return dtype_is(node->type.dtype, KIND_INEXACT);
}

static inline int node_rank(const Node *node) {
    return node->type.shape.rank;
}

static inline int64_t node_elements(const Node *node) {
    return shape_elements(&node->type.shape);
}

#endif
