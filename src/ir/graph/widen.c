#include "ir/graph/widen.h"

#include "ir/graph/build.h"
#include "ir/graph/part.h"

bool accumulates_halves(const Node *pattern) {
    Op op = pattern->op;
    bool accumulates = op == OP_REDUCE || op == OP_DOT || op == OP_CONVOLVE ||
                       op == OP_ALL_REDUCE || op == OP_TO_ROOT || op_has(op, OP_ROUTINE) ||
                       (op == OP_SCATTER && pattern->scatter.combine != OP_SELECT);
    for (int i = 0; accumulates && i < pattern->operand_count; i++)
        if (dtype_is_half(pattern->operands[i]->type.dtype))
            return true;
    return false;
}

/* Each place is rounded once in any case, so the rest of the array need not be touched. */
static Node *change_distinct_places(const Node *scatter) {
    Node *x = scatter->operands[0];
    Node *const *indices = scatter->operands + 2;
    int count = scatter->operand_count - 2;
    Node *changed = build_binary(scatter->scatter.combine, build_gather(x, indices, count),
                                 scatter->operands[1]);
    return build_scatter(OP_SELECT, x, changed, indices, count);
}

Node *build_widened(Graph *graph, const Node *pattern) {
    if (pattern->op == OP_SCATTER && has_distinct_places(pattern))
        return change_distinct_places(pattern);
    Node **operands = NEW_ARRAY(&graph->arena, Node *, pattern->operand_count);
    if (!operands)
        return graph_adopt_failure(graph);
    for (int i = 0; i < pattern->operand_count; i++)
        operands[i] = widened(pattern->operands[i]);
    Type type = {working_dtype(pattern->type.dtype), pattern->type.shape};
    return build_cast(build_node(pattern, type, operands, pattern->operand_count),
                      pattern->type.dtype);
}

Node *widened(Node *x) {
    return x ? build_cast(x, working_dtype(x->type.dtype)) : NULL;
}

const Node *widening_under_views(const Node *node) {
    enum { MOST_VIEWS = 16 };
    for (int views = 0; views < MOST_VIEWS && op_is(node->op, CLASS_VIEW); views++)
        node = node->operands[0];
    return is_widening(node) ? node : NULL;
}
