#include "ir/graph/adaptive.h"

#include "ir/graph/formula.h"

static Node *derive_nothing(Node *node, Node *const *tangents) {
    (void)node;
    (void)tangents;
    return NULL;
}

const CompositeRule step_error_rule = {"step_error", ERROR_OPERANDS - 1, derive_nothing, NULL};
const CompositeRule decision_rule = {"decision", 0, derive_nothing, NULL};

Node *squared_error(Node *const *operands) {
    Node *after = operands[ERROR_AFTER];
    Node *size = larger(absolute(operands[ERROR_BEFORE]), absolute(after));
    Node *unit = add(operands[ERROR_ATOL], multiply(operands[ERROR_RTOL], size));
    unit = at_least(unit, least_normal(frit_value_dtype(unit)));
    return add(square(divide(operands[ERROR_ESTIMATE], unit)), scale(after, 0));
}

Node *step_error(Node *const *operands) {
    return stop_gradient(build_composite(&step_error_rule, squared_error(operands), operands + 1,
                                         ERROR_OPERANDS - 1));
}

Node *decision(Node *x) {
    return build_composite(&decision_rule, stop_gradient(x), NULL, 0);
}

bool is_step_error(const Node *node) {
    return node->op == OP_COMPOSITE && node->composite.rule == &step_error_rule;
}

bool is_decision(const Node *node) {
    return node->op == OP_COMPOSITE && node->composite.rule == &decision_rule;
}

bool is_adaptive_loop(const Node *node) {
    if (node->op == OP_LOOP)
        VEC_EACH (inner, node->loop.body->nodes)
            if (is_step_error(*inner))
                return true;
    return false;
}
