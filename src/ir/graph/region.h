/* Loops, the one kind of control flow. A conditional is a loop of at most one step.
 *
 * A `loop` node's operands pair with the inputs of its body, a graph of its own:
 *
 *     position    operand                    the body's input
 *     0           the most steps to take     the number of the step
 *     1           whether to start           true
 *     2, ...      a first or captured value  the same, at the start of the step
 *
 * An input with an update is carried from each step to the next, and the loop stops early if the
 * one at position 1 turns false. A `result` is the last value of an input, or for position 0 the
 * number of steps taken. A `history` stacks one of the body's outputs over the loop's capacity;
 * entries past the steps taken are unspecified.
 *
 * A body is traced in the enclosing graph, inside a scope, and lifted out when the region ends. A
 * body has no effects: its checks become a carried status, and its other effects a carried token.
 * Both are checked after the loop. Nothing else reads the token, so a copy of the loop, as in a
 * derivative, repeats no effect. */
#ifndef FRIT_IR_GRAPH_REGION_H
#define FRIT_IR_GRAPH_REGION_H

#include "ir/graph/graph.h"

enum { LOOP_COUNTER, LOOP_RUNNING, LOOP_FIRST_VALUE };
enum { UNBOUNDED = -1, MAX_NESTING = 64 };

typedef struct Carry {
    Node *initial; /* from outside the region; NULL for zeros */
    Node *current; /* what the body sees */
    Node *next;    /* for the tracer to set; if NULL or `current`, the value does not change */
    Node *equal;   /* if set, a value from outside that the body is to find in `current` */
} Carry;

typedef struct Substitution {
    Node *from, *to;
} Substitution;

/* Belongs to its graph. */
typedef struct Region {
    Scope scope; /* first, so that an open scope leads to its region */
    Graph *graph;
    int first_node, first_effect;
    Passed passed; /* the graph's, from before the region */

    int64_t capacity;   /* a bound on the steps, known at compile time; or UNBOUNDED */
    bool recomputes;    /* a gradient works the body out again, rather than keep its values */
    bool stands_alone;  /* for compiling: copy views and scalars in, and move array constants out */
    VEC(Carry) carries; /* by position */
    NodeVec outputs;
    NodeVec checks;    /* of a suspended region, that can fail */
    int status, token; /* the positions of those carries, or 0 */
    VEC(Substitution) substitutions;
    Node *last_capture; /* if set, the loop's last operand, whether or not the body uses it */
} Region;

/* These return NULL after failing the graph, and pass NULL along. */

/* Opens a scope. `bound` is an int64 scalar and `running` a bool one. */
Region *region_begin(Node *bound, Node *running, int64_t capacity);

/* Adds a carry at the next position, and returns its current value. */
Node *region_carry(Region *region, Node *initial);
/* Adds a carry that starts as zeros and becomes `next`, and returns its position. */
int region_yield(Region *region, Node *next);
/* Adds an output, and returns its number. */
int region_output(Region *region, Node *value);
/* Has the body use `to`, which is older, wherever it would use `from`. */
void region_substitute(Region *region, Node *from, Node *to);

/* Closes the scope, whatever has failed, and returns the loop. */
Node *region_end(Region *region);
/* The same in two halves. Between them the carries may be given other first and next values, and
 * other regions may be traced. */
void region_suspend(Region *region);
Node *region_finish(Region *region);
/* Closes the scope, and any inside it, and forgets their checks. */
void region_abandon(Region *region);

/* Calls `work`, which adds to the graph, in an arena_run, and then frees the arena. A failure of
 * the work fails the graph. Regions that it left open are abandoned, and the graph's location is
 * restored. Nothing is run if the graph has failed already. */
void graph_run(Graph *graph, Arena *arena, void (*work)(void *context), void *context);

/* These two trace a copy of a loop, with the same positions and outputs. The first opens it on new
 * operands and stores what stands for the body's inputs in `copies`, which is by id in the body.
 * Once the caller has filled in the other nodes, the second sets the updates and the outputs. The
 * caller may add carries between the two and outputs after them, and ends the region. */
Region *region_begin_copy(const Node *loop, Node *const *operands, Node **copies);
void region_connect_copy(Region *region, const Graph *body, Node *const *copies);

/* A region can also be traced into a graph that is no loop's body. It has no counter or condition,
 * and keeps its checks as effects. */
Region *region_open(Graph *graph);
/* Adds an input, and returns what stands for it. */
Node *region_parameter(Region *region, Type type);
/* Closes the scope, whatever has failed, and returns the graph, which the region's own graph frees.
 * Its inputs are the parameters, and then the values from outside that this stores in `captures`.
 */
Graph *region_close(Region *region, NodeVec *captures);
/* An empty graph that `owner` frees. */
Graph *graph_new_body(Graph *owner);

static inline Node *region_current(const Region *region, int position) {
    return region && position < region->carries.count ? region->carries.items[position].current
                                                      : NULL;
}

static inline void region_set_next(Region *region, int position, Node *next) {
    if (region && position < region->carries.count)
        region->carries.items[position].next = next;
}

/* True if every check so far has passed. What node_needs_checks names runs only then. */
Node *checks_passed(Graph *graph);

/* Takes checks away from the effects from number `first` on, and returns whether they would all
 * have passed. It takes those that depend on `cause`, or all if that is NULL. */
Node *catch_checks(Arena *arena, Graph *graph, int first, const Node *cause);

/* The body's input at a position, and its value for the next step: NULL unless it is a carry. */
static inline Node *body_input(const Node *loop, int position) {
    return loop->loop.body->inputs.items[position].node;
}

static inline Node *body_update(const Node *loop, int position) {
    return loop->loop.body->inputs.items[position].update;
}

/* The node of the body that a `result` is the last value of, or that a `history` stacks. */
static inline Node *body_source(const Node *node) {
    const Node *loop = node->operands[0];
    return node->op == OP_RESULT ? body_input(loop, node->result.position)
                                 : loop->loop.body->outputs.items[node->history.output];
}

/* The lesser of the loop's capacity and `bound`, if that is a constant; INT64_MAX if neither limits
 * it. */
int64_t most_loop_steps(const Node *loop, const Node *bound);

Node *build_result(Node *loop, int position);
Type history_type(const Node *loop, int output);
Node *build_history(Node *loop, int output);
/* The history of any node of the loop's body, which becomes one of its outputs. A node with no room
 * for another axis is flattened, which adds a node to the body. */
Node *build_history_of(Node *loop, Node *value);
/* The entry of a history, or of any array, at an int64 scalar position on its first axis. */
Node *build_entry(Node *stack, Node *position);

/* Copies the live nodes of `body` into `graph`, with `inputs` in place of its inputs. Returns the
 * copies by id. Call it inside an arena_run. */
Node **graph_inline(Arena *arena, Graph *graph, const Graph *body, Node *const *inputs);

/* Whether the node's op has one of these flags, or it is a loop that holds such a node. */
bool node_holds(const Node *node, unsigned flags);

/* Whether the node may act on what a failed check leaves: it is a loop that might then never end,
 * or it calls back. */
bool node_needs_checks(const Node *node);

/* Which edges a mark spreads along. */
typedef bool (*EdgeFilter)(const Node *user, const Node *operand);

/* Spread marks, by node id, through a body and from each step to the next, until nothing changes:
 * to what depends on a marked node, or to what a marked node depends on. NULL allows every edge. */
void spread_forward(const Graph *body, EdgeFilter filter, bool *marks);
void spread_backward(const Graph *body, EdgeFilter filter, bool *marks);

/* Marks the counter, the carries and the exchanges, and all that depends on a marked node. */
void mark_varying(const Graph *body, bool *marks);

#endif
