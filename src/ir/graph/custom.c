/* The nodes of a custom gradient.  */
#include "ir/graph/custom.h"

#include "ir/graph/build.h"

RuleParts rule_parts(const Node *rule) {
    const Graph *body = rule->rule.body;
    int result_count = rule->rule.result_count;
    int results = rule->operand_count - (body->inputs.count - result_count);
    return (RuleParts){1, 1 + body->outputs.count, results, results + result_count};
}

Node *build_rule(Graph *graph, Graph *body, int result_count, Node **operands, int count) {
    operands[0] = build_scalar(graph, FRIT_FLOAT32, 0);
    return build_node(&(Node){.op = OP_RULE, .rule = {body, result_count}},
                      (Type){.dtype = FRIT_FLOAT32}, operands, count);
}

Node *build_custom(Node *value, Node *rule, int result) {
    Node pattern = {.op = OP_CUSTOM, .custom.result = result};
    return value ? build_node(&pattern, value->type, (Node *[]){value, rule}, 2) : NULL;
}
