/* Evaluating a graph's nodes on demand, each with its error bounds. */
#include "support/reference.h"

#include "base/float_mode.h"
#include "ir/build.h"
#include "ir/interpret.h"

Node *reference_input(Reference *reference, Array contents) {
    (void)VEC_PUSH(test_arena(), reference->inputs, contents);
    return build_input(reference->graph, contents.type);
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
    Expected *expected = NEW(arena, Expected);
    expected->errors = NEW_ARRAY(arena, double, node_elements(node));
    if (node->op == OP_INPUT) {
        expected->value = reference->inputs.items[node->attributes.index];
    } else {
        expected->value = array_new(node->type);
        FloatMode saved = float_mode_enter(reference->flush_subnormals);
        interpret_node(node, contents, expected->value.data);
        float_mode_restore(saved);
        bound_errors(node, operands, reference->flush_subnormals, expected);
    }
    settle_errors(expected);
    return expected;
}

const Expected *reference_value(Reference *reference, const Node *node) {
    while (reference->nodes.count <= node->id)
        (void)VEC_PUSH(test_arena(), reference->nodes, NULL);
    if (!reference->nodes.items[node->id])
        reference->nodes.items[node->id] = evaluate(reference, node);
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
