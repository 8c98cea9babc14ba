/* The nodes of a custom derivative. */
#include "ir/graph/custom.h"

#include "ir/graph/build.h"

RuleParts rule_parts(const Node *rule) {
    const Graph *body = rule->rule.body;
    int arguments = is_forward_rule(rule) ? rule->rule.tangent_count : body->outputs.count;
    int results = rule->operand_count - (body->inputs.count - rule_seed_count(rule));
    return (RuleParts){1, 1 + arguments, results, results + rule->rule.result_count};
}

int rule_input_model(const Node *rule, int input) {
    RuleParts parts = rule_parts(rule);
    if (input >= rule_seed_count(rule))
        return parts.results + input - rule_seed_count(rule);
    return (is_forward_rule(rule) ? parts.arguments : parts.results) + input;
}

int rule_output_model(const Node *rule, int output) {
    RuleParts parts = rule_parts(rule);
    return (is_forward_rule(rule) ? parts.results : parts.arguments) + output;
}

Node *build_rule(Graph *graph, Graph *body, int result_count, int tangent_count, Node **operands,
                 int count) {
    operands[0] = build_scalar(graph, FRIT_FLOAT32, 0);
    return build_node(&(Node){.op = OP_RULE, .rule = {body, result_count, tangent_count}},
                      (Type){.dtype = FRIT_FLOAT32}, operands, count);
}

Node *build_custom(Node *value, Node *rule, int result) {
    Node pattern = {.op = OP_CUSTOM, .custom.result = result};
    return value ? build_node(&pattern, value->type, (Node *[]){value, rule}, 2) : NULL;
}
