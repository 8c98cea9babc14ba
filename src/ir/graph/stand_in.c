#include "ir/graph/stand_in.h"

#include "ir/graph/formula.h"

static Node *derive_stand_in(Node *node, Node *const *tangents) {
    (void)node;
    if (tangents[0] && tangents[1])
        return transposed_as(tangents[0], tangents[1]);
    return tangents[0] ? tangents[0] : tangents[1];
}

const CompositeRule stand_in_rule = {"stand_in", 1, derive_stand_in, NULL};

Node *transposed_as(Node *value, Node *path) {
    return path ? build_composite(&stand_in_rule, value, &path, 1) : NULL;
}

Node *differentiated_as(Node *value, Node *path) {
    return transposed_as(stop_gradient(value), path);
}

bool is_stand_in(const Node *node) {
    return node->op == OP_COMPOSITE && node->composite.rule == &stand_in_rule;
}
