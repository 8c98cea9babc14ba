/* Automatic differentiation by linearisation and transposition, as in Radul et al., "You Only
 * Linearize Once: Tangents Transpose to Gradients" (2023).
 *
 * Each op has one rule, which gives the tangent of its result from those of its operands. That is
 * forward mode. Reverse mode applies the same rules to placeholder tangents, and then transposes
 * the linear ops that they built, from last to first.
 *
 * It needs a graph as traced, markers included. It leaves the derivatives as more nodes of that
 * graph, so they can be differentiated again. Throughout, a tangent or cotangent of NULL is zero.
 *
 * A complex cotangent c stands for the function real(c * t) of a tangent t, as in JAX. So a
 * gradient is the conjugate of the direction of steepest ascent.
 */
#ifndef FRIT_PASSES_AUTODIFF_AUTODIFF_H
#define FRIT_PASSES_AUTODIFF_AUTODIFF_H

#include "ir/graph/graph.h"

/* The tangent of a float node, given one for each operand, of which at least one is not zero. The
 * rule may overwrite `tangents`. All that it builds on them must have a transpose. */
typedef Node *(*DerivativeRule)(Node *node, Node **tangents);

DerivativeRule derivative_rule(Op op);

/* Whether the op is always linear in all its float operands together. */
bool is_linear_op(Op op);

/* A `result` or `history` of a loop, or a `custom` of a rule, and its cotangent. */
typedef struct LoopUse {
    const Node *node;
    Node *cotangent;
} LoopUse;

/* A node that is linear in some of its operands, and the cotangent of its result. */
typedef struct Transposition {
    Arena *arena;
    const Node *node;
    Node *cotangent;
    const LoopUse *uses; /* for a loop or a rule, in place of a cotangent */
    int use_count;
    const bool *linear; /* for each operand */
    /* For find_shares to set: each linear operand's share of the cotangent. For a loop it starts as
     * the cotangent that the operand has so far, so that the backward loop adds into that array
     * rather than into zeros. */
    Node **shares;
} Transposition;

void find_shares(const Transposition *step);

/* The rules for control flow. */
Node *derive_loop(Node *node, Node **tangents);
Node *derive_result(Node *node, Node **tangents);
Node *derive_history(Node *node, Node **tangents);
void transpose_loop(const Transposition *step);

/* By position, the tangent that a loop starts with: the one given, or zeros for a float that comes
 * to depend on one that is; or else NULL. */
Node **first_tangents(Arena *arena, const Node *loop, Node *const *tangents);

/* A copy of an adaptive loop that controls the error of its derivatives too. With
 * `follows_tangents`, those are the derivatives along `tangents`; without, those by every operand
 * that has a tangent. */
Node *probed_loop(const Node *loop, Node *const *tangents, bool follows_tangents);
/* Fails the call if such a loop, or its tangent, runs out of steps. */
void check_probed_loop(Node *loop);

/* The rules for custom derivatives. */
Node *derive_rule(Node *node, Node **tangents);
Node *derive_custom(Node *node, Node **tangents);
void transpose_rule(const Transposition *step);
/* The change of each of the rule's results, or NULL if none changes. */
Node **apply_forward_rule(Arena *arena, Node *rule, Node *const *tangents);

/* A node that keeps the graph from being linear in its first `count` inputs, or else NULL. */
const Node *find_nonlinear(Arena *arena, const Graph *graph, int count);

/* Fails the graph if one of these tangents passes through a custom gradient or a pure callback,
 * which have none. */
void refuse_custom_tangents(Graph *graph, Node **tangents, int count);
void refuse_underived(Graph *graph);

/* Whether a change in the operand can change its user, as far as derivatives go. */
bool derivative_flows(const Node *user, const Node *operand);

/* Arithmetic on tangents that may be zero. */
Node *tangent_add(Node *a, Node *b);
Node *tangent_subtract(Node *a, Node *b);
Node *tangent_multiply(Node *tangent, Node *factor);
/* The real or imaginary part of a complex cotangent, as `op` says; NULL if that is known to be 0.
 */
Node *cotangent_part(Op op, Node *cotangent);
/* As tangent_add, but one that is zero outside a small part is scattered into the other. */
Node *cotangent_add(Node *sum, Node *term);

/* The elements of a derivative that no selection has made zero (support.c). */
typedef struct Support {
    bool is_known;
    Node *mask; /* NULL for every element */
    bool leaks; /* whether there may be NaN outside the mask */
} Support;

/* Of the nodes from `first` on. Earlier ones count as having every element. */
typedef struct Supports {
    Arena *arena;
    int first;
    VEC(Support) of_nodes;
} Supports;

/* The derivative, with zeros outside its support. It may be NULL. */
Node *confine(Supports *supports, Node *derivative);

/* The mask of its support; NULL for every element. */
Node *support_mask(Supports *supports, const Node *derivative);

typedef struct Pushforward {
    Graph *graph;
    Node *const *inputs;
    Node *const *tangents; /* each of its input's type, or NULL */
    int input_count;
    Node *const *outputs;
    int output_count;
    Node **changes; /* set to the tangent of each output */
} Pushforward;

/* Forward mode. It fails as pull_back does. */
void push_forward(const Pushforward *request);

typedef struct Pullback {
    Graph *graph;
    Node *const *outputs;
    Node *const *cotangents; /* each of its output's type */
    int output_count;
    Node *const *inputs; /* floats */
    int input_count;
    Node **gradients; /* set for each input; may be `inputs` */
    Node **masks;     /* unless NULL, set to the support_mask of each gradient */
} Pullback;

/* Reverse mode. The new nodes carry the location of the node that they derive from. On failure,
 * this fails the graph and the gradients mean nothing. */
void pull_back(const Pullback *request);

#endif
