/* What simplification removes, and what it must leave. Random graphs test that values are kept. */
#include "ir/graph/build.h"
#include "support/array.h"
#include "support/tracing.h"

#include <criterion/criterion.h>

static int count_live(Op op) {
    const Graph *graph = traced_simplified();
    const int *uses = graph_count_uses(test_arena(), graph);
    int count = 0;
    VEC_EACH (node, graph->nodes)
        count += uses[(*node)->id] && (*node)->op == op;
    return count;
}

static const Node *simplified_output(void) {
    return traced_simplified()->outputs.items[0];
}

Test(simplify, folds_exact_constants) {
    frit_value *range = frit_constant(traced(), FRIT_INT32, FRIT_SHAPE(3), (int32_t[]){1, 2, 3});
    returns(frit_sum(frit_multiply(range, range), FRIT_ALL_AXES, false));
    const Node *output = simplified_output();
    cr_assert_eq(output->op, OP_CONSTANT);
    cr_expect_eq(*(const int64_t *)output->constant.data, 14);
}

Test(simplify, leaves_math_functions_to_compiled_code) {
    returns(frit_exp(frit_ones(traced(), FRIT_FLOAT32, FRIT_SHAPE(4))));
    cr_expect_eq(count_live(OP_EXP), 1);
}

Test(simplify, leaves_identities_that_fail_for_special_values) {
    frit_value *x = FLOATS(4);
    returns(frit_multiply(x, frit_float(traced(), 0)));
    returns(frit_add(x, frit_float(traced(), 0)));
    returns(frit_subtract(x, x));
    cr_expect_eq(count_live(OP_MUL) + count_live(OP_ADD) + count_live(OP_SUB), 3);
}

Test(simplify, views_cancel) {
    frit_value *x = frit_matrix_transpose(frit_matrix_transpose(FLOATS(2, 6)));
    returns(frit_reshape(frit_reshape(x, FRIT_SHAPE(3, 4)), FRIT_SHAPE(2, 6)));
    cr_expect_eq(simplified_output()->op, OP_INPUT);
}

Test(simplify, works_before_a_broadcast) {
    returns(frit_tanh(frit_broadcast_to(FLOATS(5), FRIT_SHAPE(100, 5))));
    const Node *output = simplified_output();
    cr_assert_eq(output->op, OP_BROADCAST);
    cr_expect_eq(node_elements(output->operands[0]), 5);
}

Test(simplify, a_product_with_a_vector_is_a_reduction) {
    returns(frit_matmul(FLOATS(7, 5), FLOATS(5)));
    returns(frit_matmul(FLOATS(1, 5), FLOATS(5, 3)));
    returns(frit_matmul(FLOATS(7, 1), FLOATS(1, 3)));
    cr_expect_eq(count_live(OP_DOT), 0);
    cr_expect_eq(count_live(OP_REDUCE), 2);
}

Test(simplify, a_transposed_product_is_made_the_other_way_round) {
    returns(frit_matrix_transpose(frit_matmul(FLOATS(7, 5), FLOATS(5, 3))));
    cr_expect_eq(simplified_output()->op, OP_DOT);
}

Test(simplify, transposes_cancel_across_the_work_between_them) {
    frit_value *x = frit_moveaxis(FLOATS(2, 5, 6, 3), FRIT_AXES(3), FRIT_AXES(1));
    frit_value *y = frit_relu(frit_multiply(x, FLOATS(3, 1, 1)));
    y = frit_concat((frit_value *[]){x, frit_flip(frit_add(x, y), FRIT_AXES(2))}, 2, 1);
    returns(frit_moveaxis(frit_tanh(y), FRIT_AXES(1), FRIT_AXES(3)));
    cr_expect_eq(count_live(OP_TRANSPOSE), 0);
}

Test(simplify, only_a_barrier_keeps_equal_work_apart) {
    frit_value *x = FLOATS(4);
    returns(frit_sin(x));
    returns(frit_sin(frit_stop_gradient(frit_variable(x))));
    cr_expect_eq(count_live(OP_SIN), 1);
    returns(frit_sin(frit_barrier(x)));
    cr_expect_eq(count_live(OP_SIN), 2);
}

Test(simplify, drops_only_checks_that_cannot_fail) {
    frit_value *flag = frit_input(traced(), FRIT_BOOL, FRIT_SCALAR);
    frit_check(frit_bool(traced(), true), FRIT_ERROR_VALUE, "never");
    frit_check(frit_bool(traced(), false), FRIT_ERROR_VALUE, "always");
    frit_check(flag, FRIT_ERROR_VALUE, "twice");
    frit_check(flag, FRIT_ERROR_VALUE, "twice");
    cr_expect_eq(traced_simplified()->effects.count, 3);
}

Test(simplify, a_constant_choice_drops_the_other_branch) {
    frit_value *x = FLOATS(4, 4);
    returns(frit_where(frit_zeros(traced(), FRIT_BOOL, FRIT_SCALAR), frit_matmul(x, x), x));
    cr_expect_eq(simplified_output()->op, OP_INPUT);
}
