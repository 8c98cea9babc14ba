/* Keeps a derivative that a selection has made zero from becoming NaN, by a forward dataflow
 * analysis of the nodes that derivative rules build.
 *
 * In `where(x > 0, sqrt(x), 0)`, the branch that is not taken has an infinite or NaN slope, and
 * zero times that is NaN. So each tangent and cotangent has a support: a mask of the elements that
 * the selections before it let through. The mask is applied again after a product that could put
 * NaN outside it. */
#include "ir/graph/formula.h"
#include "passes/autodiff/autodiff.h"

/* Every rule's result is confined, so a search only has to pass through the nodes of one rule. */
enum { DEEPEST_SEARCH = 32 };

/* Whether zero times this factor, and zero divided by it, are surely zero. */
static bool is_harmless(const Node *factor) {
    Scalar value = 0;
    return node_is_filled(factor, &value) && isnormal(scalar_to_double(factor->type.dtype, value));
}

static Node *intersect(Node *a, Node *b) {
    return a == b ? a : combine_optional(OP_AND, a, b);
}

static Support unite(Support a, Support b) {
    if (!a.mask || !b.mask)
        return (Support){0};
    return (Support){.mask = a.mask == b.mask ? a.mask : either(a.mask, b.mask),
                     .leaks = a.leaks || b.leaks};
}

static Support selected(Node *condition, Support x) {
    return (Support){.mask = intersect(condition, x.mask), .leaks = x.leaks && x.mask != condition};
}

static Support scaled(Support x, const Node *factor) {
    x.leaks |= x.mask && !is_harmless(factor);
    return x;
}

/* The same view of the mask, or for a sum, whether it holds any of the terms. */
static Support arranged(const Node *node, Support x) {
    Node pattern = *node;
    pattern.type.dtype = FRIT_BOOL;
    pattern.operands = &x.mask;
    if (node->op == OP_REDUCE)
        pattern.reduce.combine = OP_MAX;
    x.mask = x.mask ? graph_add(node->graph, &pattern) : NULL;
    return x;
}

static Support support_of(Supports *supports, const Node *node, int depth);

static Support work_out(Supports *supports, const Node *node, int depth) {
    Node *const *x = node->operands;
    Support of[3] = {{0}};
    for (int i = 0; i < node->operand_count && i < 3; i++)
        of[i] = support_of(supports, x[i], depth + 1);
    switch (node->op) {
    case OP_SELECT:
        if (is_zeros(x[2]))
            return selected(x[0], of[1]);
        return is_zeros(x[1]) ? selected(is_not(x[0]), of[2]) : unite(of[1], of[2]);
    case OP_ADD:
    case OP_SUB:
        return unite(of[0], of[1]);
    case OP_MUL:
        return (Support){.mask = intersect(of[0].mask, of[1].mask),
                         .leaks = scaled(of[0], x[1]).leaks || scaled(of[1], x[0]).leaks};
    case OP_DIV:
        return scaled(of[0], x[1]);
    case OP_COMPLEX:
        return is_zeros(x[0]) ? of[1] : is_zeros(x[1]) ? of[0] : unite(of[0], of[1]);
    case OP_REAL:
    case OP_IMAG:
    case OP_NEG:
    case OP_CAST:
        return of[0];
    case OP_REDUCE:
        return node->reduce.combine == OP_ADD ? arranged(node, of[0]) : (Support){0};
    default:
        return op_is(node->op, CLASS_VIEW) ? arranged(node, of[0]) : (Support){0};
    }
}

static Support support_of(Supports *supports, const Node *node, int depth) {
    int index = node->id - supports->first;
    if (index < 0 || depth > DEEPEST_SEARCH || !node_is_inexact(node))
        return (Support){0};
    while (supports->of_nodes.count <= index)
        (void)VEC_PUSH(supports->arena, supports->of_nodes, (Support){0});
    if (!supports->of_nodes.items[index].is_known) {
        Support support = work_out(supports, node, depth);
        support.is_known = true;
        supports->of_nodes.items[index] = support;
    }
    return supports->of_nodes.items[index];
}

Node *confine(Supports *supports, Node *derivative) {
    Support support = derivative ? support_of(supports, derivative, 0) : (Support){0};
    return support.leaks ? masked(support.mask, derivative) : derivative;
}

Node *support_mask(Supports *supports, const Node *derivative) {
    return support_of(supports, derivative, 0).mask;
}
