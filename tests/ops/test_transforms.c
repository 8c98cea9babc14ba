/* Gradients: the awkward points, higher orders, and the machinery. Values are closed forms. */
#include "evaluate.h"
#include "ir/graph/build.h"
#include "passes/autodiff/autodiff.h"

TestSuite(transforms, .init = open_graph, .fini = close_graph);

/* Any tolerance but 0 lets a zero have either sign. */
#define EXPECT_SLOPES(value, ...) EXPECT_NEAR(value, 1e-14, __VA_ARGS__)

static frit_value *element(frit_value *x, int index) {
    return frit_take(x, frit_int(graph, index), 0);
}

Test(transforms, every_op_from_floats_to_a_float_has_a_derivative) {
    for (int op = 0; op < OP_COUNT; op++) {
        const OpInfo *info = &op_table[op];
        bool needs_rule =
            info->operand_count && (info->kinds & KIND_INEXACT) && !(info->flags & OP_COMPARES);
        cr_expect_eq(derivative_rule(op) != NULL, needs_rule, "%s", info->name);
    }
}

Test(transforms, every_math_function_has_a_formula_for_its_derivative) {
    frit_value *x = DOUBLES(0.5);
    for (int op = 0; op < OP_COUNT; op++) {
        if (!op_has(op, OP_MATH))
            continue;
        Node *y = op_table[op].operand_count == 1 ? build_unary(op, x) : build_binary(op, x, x);
        cr_assert(derivative_rule(op)(y, (Node *[]){x, x}), "%s", frit_last_error());
    }
}

Test(transforms, ties_share) {
    frit_value *x = DOUBLES(1, 3, 3, 3, 3);
    EXPECT_SLOPES(gradient(frit_max(x, FRIT_ALL_AXES, false), x), 0, 0.25, 0.25, 0.25, 0.25);
    EXPECT_SLOPES(gradient(frit_minimum(x, DOUBLES(2, 3, 2, 4, 3)), x), 1, 0.5, 0, 1, 0.5);
    EXPECT_SLOPES(gradient(frit_maximum(x, x), x), 1, 1, 1, 1, 1);
}

Test(transforms, products_with_zeros) {
    frit_value *x = DOUBLES(0, 2, 3);
    frit_value *first = gradient(frit_prod(x, FRIT_ALL_AXES, false), x);
    EXPECT_SLOPES(first, 6, 0, 0);
    EXPECT_SLOPES(gradient(element(first, 1), x), 3, 0, 0);
    frit_value *two = DOUBLES(0, 5, 0, 7, 2);
    first = gradient(frit_prod(two, FRIT_ALL_AXES, false), two);
    EXPECT_SLOPES(first, 0, 0, 0, 0, 0);
    EXPECT_SLOPES(gradient(element(first, 0), two), 0, 0, 70, 0, 0);
}

Test(transforms, corners_at_zero) {
    frit_value *x = DOUBLES(0, 0, 0, -2);
    frit_value *n = DOUBLES(0, 1, 2, 3);
    EXPECT_SLOPES(gradient(frit_pow(x, n), x), 0, 1, 0, 12);
    EXPECT_SLOPES(gradient(frit_pow(x, n), n), 0, 0, 0, NAN);
    EXPECT_SLOPES(gradient(frit_abs(x), x), 0, 0, 0, -1);
    EXPECT_SLOPES(gradient(frit_hypot(x, x), x), 0, 0, 0, -M_SQRT2);
    EXPECT_SLOPES(gradient(frit_remainder(n, frit_int(graph, 2)), n), 1, 1, 1, 1);
}

Test(transforms, only_the_last_of_duplicate_updates_counts) {
    frit_value *x = frit_variable(counting(FRIT_SHAPE(3, 2)));
    frit_value *rows = INTS(2, 0, 2);
    frit_value *values = frit_variable(counting(FRIT_SHAPE(3, 2)));
    frit_value *y = frit_multiply(frit_scatter_set(x, &rows, 1, values),
                                  frit_reshape(DOUBLES(1, 2, 3, 4, 5, 6), FRIT_SHAPE(3, 2)));
    EXPECT_SLOPES(gradient(y, values), 0, 0, 1, 2, 5, 6);
    EXPECT_SLOPES(gradient(y, x), 0, 0, 3, 4, 0, 0);
}

Test(transforms, higher_orders) {
    frit_value *x = DOUBLES(0.7);
    frit_value *y = frit_multiply(frit_exp(x), frit_sin(x));
    for (int order = 1; order <= 5; order++) {
        y = gradient(y, x);
        EXPECT_NEAR(y, 1e-12, pow(M_SQRT2, order) * exp(0.7) * sin(0.7 + order * M_PI_4));
    }
    EXPECT_SLOPES(gradient(gradient(frit_logaddexp(x, DOUBLES(0.7)), x), x), 0.25);
}

/* The Hessian of |A x|^2 is 2 A'A. */
Test(transforms, second_order_through_matmul) {
    frit_value *x = DOUBLES(1, -1, 2);
    frit_value *first = gradient(frit_square(frit_matmul(counting(FRIT_SHAPE(2, 3)), x)), x);
    EXPECT_SLOPES(gradient(element(first, 1), x), 24, 34, 44);
}

Test(transforms, by_intermediate_unused_and_repeated_values) {
    frit_value *x = DOUBLES(3);
    frit_value *h = frit_square(x);
    frit_value *y = frit_sum(frit_multiply(h, x), FRIT_ALL_AXES, false);
    frit_value *values[] = {x, h, DOUBLES(1), x, frit_reshape(y, FRIT_SHAPE(1))};
    frit_grad(y, values, 5, values);
    EXPECT_SLOPES(frit_concat(values, 5, 0), 27, 3, 0, 27, 0);
}

Test(transforms, markers) {
    frit_value *x = DOUBLES(3);
    frit_value *inner = frit_variable(x);
    EXPECT_SLOPES(gradient(frit_multiply(x, frit_stop_gradient(x)), x), 3);
    EXPECT_SLOPES(gradient(frit_multiply(x, frit_barrier(x)), x), 6);
    /* d/dx (x * d/dy (x + y)) is 1, unless the two derivatives are confused. */
    EXPECT_SLOPES(gradient(frit_multiply(x, gradient(frit_add(x, inner), inner)), x), 1);
}

Test(transforms, by_a_host_number) {
    frit_value *n = frit_variable(frit_float(graph, 2));
    frit_value *slope = gradient(frit_pow(DOUBLES(3), n), n);
    cr_expect(frit_value_is_weak(slope));
    EXPECT_SLOPES(slope, 9 * log(3));
}

Test(transforms, vjp_of_several_results) {
    frit_value *x = DOUBLES(1, 2);
    frit_value *ys[] = {frit_square(x), x, frit_astype(x, FRIT_INT32),
                        frit_astype(x, FRIT_FLOAT32)};
    frit_value *cotangents[] = {DOUBLES(1, 10), DOUBLES(100, 0), INTS(7, 7), FLOATS(0, 0.5)};
    frit_value *result = NULL;
    frit_vjp(ys, cotangents, 4, &x, 1, &result);
    EXPECT_SLOPES(result, 102, 40.5);
    frit_vjp(NULL, NULL, 0, &x, 1, &result);
    EXPECT_SLOPES(result, 0, 0);
    EXPECT_REFUSED(frit_vjp(ys, cotangents + 3, 1, &x, 1, &result), FRIT_ERROR_TYPE, "cotangent 0");
    cr_expect_null(result);
}

Test(transforms, bad_requests) {
    frit_value *x = DOUBLES(1, 2);
    frit_value *whole = INTS(1);
    frit_value *result = x;
    EXPECT_REFUSED(frit_grad(x, &x, 1, &result), FRIT_ERROR_VALUE, "grad(float64[2])");
    cr_expect_null(result);
    EXPECT_REFUSED(gradient(whole, x), FRIT_ERROR_TYPE, "must be a real float");
    EXPECT_REFUSED(gradient(x, whole), FRIT_ERROR_TYPE, "variable 0 is int32[1]");
    EXPECT_REFUSED(gradient(x, NULL), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(gradient(NULL, x), FRIT_ERROR_VALUE, "NULL");
    frit_graph *other = frit_graph_new();
    EXPECT_REFUSED(gradient(x, frit_float(other, 1)), FRIT_ERROR_VALUE, "another graph");
    frit_graph_free(other);
}

Test(transforms, new_nodes_keep_the_line_of_their_origin) {
    frit_value *x = DOUBLES(1);
    frit_graph_set_location(graph, "model.c", 10);
    frit_value *y = frit_sin(x);
    frit_graph_set_location(graph, "model.c", 20);
    frit_value *slope = gradient(y, x);
    cr_expect_eq(slope->location.line, 10);
    cr_expect_eq(slope->operands[1]->location.line, 10);
    cr_expect_eq(graph->location.line, 20);
}

Test(transforms, a_deep_chain_takes_a_linear_number_of_nodes) {
    enum { DEPTH = 50000 };
    frit_value *x = DOUBLES(1);
    frit_value *y = x;
    for (int i = 0; i < DEPTH; i++)
        y = frit_add(y, x);
    EXPECT(gradient(y, x), DEPTH + 1);
    cr_expect_lt(graph->nodes.count, 4 * DEPTH);
}

Test(transforms, what_reaches_a_variable) {
    frit_value *x = DOUBLES(1, 2);
    frit_value *constant = counting(FRIT_SHAPE(2));
    cr_expect(frit_reaches_variable(frit_add(constant, frit_exp(x))));
    cr_expect_not(frit_reaches_variable(constant));
    cr_expect_not(frit_reaches_variable(frit_exp(frit_stop_gradient(x))));
    cr_expect_not(frit_reaches_variable(frit_exp(frit_astype(x, FRIT_INT32))));
    cr_expect_not(frit_reaches_variable(NULL));
}

Test(transforms, a_hessian_has_a_block_for_each_two_variables) {
    Node *xs[] = {DOUBLES(1, 2), DOUBLES(3)};
    Node *y = frit_sum(frit_multiply(frit_square(xs[0]), xs[1]), FRIT_ALL_AXES, false);
    Node *blocks[4];
    frit_hessian(y, xs, 2, blocks);
    EXPECT(blocks[0], 6, 0, 0, 6);
    EXPECT(blocks[1], 2, 4);
    EXPECT(blocks[2], 2, 4);
    EXPECT(blocks[3], 0);
    cr_expect(shape_equal(&blocks[2]->type.shape, &FRIT_SHAPE(1, 2)));

    frit_hessian(y, (Node *[]){xs[0], INTS(1)}, 2, blocks);
    cr_expect_eq(frit_graph_status(graph), FRIT_ERROR_TYPE);
    cr_expect_null(blocks[3]);
}
