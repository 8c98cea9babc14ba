/* Results whose derivative the user gives.
 *
 * Each result is a `custom` node, whose operands are its value and a `rule` that all of them share.
 * A rule has no value that matters. Its operands are floats, but for the captures:
 *
 *     a scalar zero, arguments, closure, results, captures
 *
 * Its body takes seeds, then the results and captures. In a backward rule the seeds are a cotangent
 * for each result, and it gives a gradient for each argument. In a forward rule they are a tangent
 * for each argument, and it gives a change for each result. The closure is whatever else the
 * results depend on, which has no derivative.
 *
 * The tangent of a rule is one with no body, whose operands are a zero, the tangents of the
 * arguments and closure, and then the rule. It can be transposed, but never evaluated. */
#ifndef FRIT_IR_GRAPH_CUSTOM_H
#define FRIT_IR_GRAPH_CUSTOM_H

#include "ir/graph/graph.h"

/* Where each kind of a rule's operands starts. */
typedef struct RuleParts {
    int arguments, closure, results, captures;
} RuleParts;

RuleParts rule_parts(const Node *rule);

/* The position of the operand whose type an input or an output of the body has. */
int rule_input_model(const Node *rule, int input);
int rule_output_model(const Node *rule, int output);

static inline bool is_forward_rule(const Node *node) {
    return node->op == OP_RULE && node->rule.tangent_count;
}

static inline int rule_seed_count(const Node *rule) {
    return is_forward_rule(rule) ? rule->rule.tangent_count : rule->rule.result_count;
}

static inline bool is_rule_tangent(const Node *node) {
    return node->op == OP_RULE && !node->rule.body;
}

static inline Node *rule_of_tangent(const Node *tangent) {
    return tangent->operands[tangent->operand_count - 1];
}

/* Sets the first of `operands` itself. `tangent_count` is 0 unless the rule is forward. */
Node *build_rule(Graph *graph, Graph *body, int result_count, int tangent_count, Node **operands,
                 int count);
Node *build_custom(Node *value, Node *rule, int result);

#endif
