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
    return graph_add(graph, &(Node){.op = OP_RULE,
                                    .type.dtype = FRIT_FLOAT32,
                                    .operand_count = count,
                                    .operands = operands,
                                    .rule = {body, result_count}});
}

Node *build_custom(Node *value, Node *rule, int result) {
    if (!value)
        return NULL;
    return graph_add(value->graph, &(Node){.op = OP_CUSTOM,
                                           .type = value->type,
                                           .operand_count = 2,
                                           .operands = (Node *[]){value, rule},
                                           .custom.result = result});
}
