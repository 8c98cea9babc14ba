/* Evaluating a graph's nodes on demand, each with its error bounds. */
#include "support/reference.h"

#include "base/system/float_mode.h"
#include "ir/graph/build.h"
#include "ir/interpreter/interpret.h"

Node *reference_input(Reference *reference, Array contents) {
    (void)VEC_PUSH(test_arena(), reference->inputs, contents);
    return build_input(reference->graph, contents.type);
}

Expected *expected_zeros(Type type) {
    Expected *zeros = NEW(test_arena(), Expected);
    *zeros = (Expected){.value = array_new(type), .exact = true};
    zeros->errors = NEW_ARRAY(test_arena(), double, array_elements(&zeros->value));
    return zeros;
}

/* An infinity or a NaN is either certain or not. */
static void settle_errors(Expected *expected) {
    expected->exact = true;
    for (int64_t i = 0; i < array_elements(&expected->value); i++) {
        double *error = &expected->errors[i];
        if (!isfinite(*error))
            *error = UNKNOWN;
        else if (*error > 0 && !isfinite(array_number(&expected->value, i)))
            *error = 0;
        expected->exact &= *error == 0;
    }
}

static Expected *evaluate(Reference *reference, const Node *node) {
    Arena *arena = test_arena();
    const Expected **operands = NEW_ARRAY(arena, const Expected *, node->operand_count);
    const void **contents = NEW_ARRAY(arena, const void *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = reference_value(reference, node->operands[i]);
        contents[i] = operands[i]->value.data;
    }
    Expected *expected = expected_zeros(node->type);
    if (node->op == OP_INPUT) {
        expected->value = reference->inputs.items[node->input.position];
    } else if (node->op == OP_LOOP) {
        expected->steps = follow_loop(reference, node, operands);
    } else if (node->op == OP_RESULT || node->op == OP_HISTORY) {
        read_steps(operands[0]->steps, node, expected);
    } else if (node->op != OP_PARAMETER) {
        FloatMode saved = float_mode_enter(reference->flush_subnormals);
        interpret_node(node, contents, expected->value.data);
        float_mode_restore(saved);
        bound_errors(node, operands, reference->flush_subnormals, expected);
    }
    settle_errors(expected);
    return expected;
}

void reference_assume(Reference *reference, const Node *node, const Expected *value) {
    while (reference->nodes.count <= node->id)
        (void)VEC_PUSH(test_arena(), reference->nodes, NULL);
    reference->nodes.items[node->id] = value;
}

const Expected *reference_value(Reference *reference, const Node *node) {
    if (node->id >= reference->nodes.count || !reference->nodes.items[node->id])
        reference_assume(reference, node, evaluate(reference, node));
    return reference->nodes.items[node->id];
}

bool expected_allows(const Expected *expected, int64_t i, Scalar actual) {
    frit_dtype dtype = expected->value.type.dtype;
    double error = expected->errors[i];
    if (error == 0)
        return scalars_match(dtype, actual, array_get(&expected->value, i));
    return error == UNKNOWN ||
           fabs(scalar_to_double(dtype, actual) - array_number(&expected->value, i)) <= error;
}

int64_t expected_sharp_elements(const Expected *expected) {
    int64_t count = array_elements(&expected->value);
    double scale = 1e-30;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(array_number(&expected->value, i)))
            scale += fabs(array_number(&expected->value, i)) / (double)count;
    int64_t sharp = 0;
    for (int64_t i = 0; i < count; i++)
        sharp += expected->errors[i] <= scale / 100;
    return sharp;
}

NodeVec results_of(const Graph *graph) {
    NodeVec results = {0};
    VEC_EACH (output, graph->outputs)
        (void)VEC_PUSH(test_arena(), results, *output);
    VEC_EACH (input, graph->inputs)
        if (input->update)
            (void)VEC_PUSH(test_arena(), results, input->update);
    return results;
}
