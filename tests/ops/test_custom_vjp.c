/* Custom gradients, and forward mode's side of them. */
#include "evaluate.h"
#include "ir/graph/formula.h"

TestSuite(custom_vjp, .init = open_graph, .fini = close_graph);

/* `x` times `factor`, which it closes over. The gradient is the cotangent, but at most `limit`. */
static Node *clipped(Node *x, Node *factor, Node *limit) {
    frit_region *custom = frit_custom_vjp_begin(graph, &x, 1);
    Node *y = factor ? frit_multiply(x, factor) : x;
    Node *cotangent = NULL;
    frit_custom_vjp_backward(custom, &y, 1, &cotangent);
    frit_custom_vjp_end(custom, (Node *[]){frit_minimum(cotangent, limit)}, &y);
    return y;
}

Test(custom_vjp, the_rule_sees_the_sum_of_a_results_cotangents) {
    Node *x = DOUBLES(1, 2, 3);
    Node *y = clipped(x, NULL, frit_float(graph, 5));
    EXPECT(y, 1, 2, 3);
    EXPECT(gradient(square(y), x), 2, 4, 5);
}

Test(custom_vjp, the_rule_is_applied_in_each_lane_before_the_sum) {
    Node *shared = DOUBLES(1);
    Node *lanes[] = {DOUBLES(1, 5, 9), DOUBLES(2, 3, 20)};
    frit_region *map = frit_vmap_begin(graph, -1, lanes, NULL, 2);
    Node *y = frit_multiply(clipped(shared, NULL, lanes[1]), lanes[0]);
    frit_vmap_end(map, &y, NULL, 1);
    EXPECT(gradient(y, shared), 1 + 3 + 9);
}

Test(custom_vjp, holds_at_each_step_of_a_loop) {
    Node *x = DOUBLES(1);
    Node *limit = DOUBLES(5);
    Node *y = x;
    frit_region *scan = frit_scan_begin(graph, 4, false, &y, 1);
    y = clipped(scale(y, 3), NULL, limit);
    frit_scan_end(scan, &y, NULL, 0);
    EXPECT(y, 81);
    EXPECT(gradient(y, x), 15);
    EXPECT(gradient(gradient(y, x), limit), 3);
}

Test(custom_vjp, takes_and_gives_values_that_are_not_floats) {
    Node *x = DOUBLES(1, 2);
    Node *other = DOUBLES(7);
    Node *arguments[] = {INTS(3, 4), x, other};
    frit_region *custom = frit_custom_vjp_begin(graph, arguments, 3);
    Node *results[] = {arguments[0], square(arguments[1]), negate(arguments[1])};
    Node *cotangents[3];
    frit_custom_vjp_backward(custom, results, 3, cotangents);
    Node *sum = frit_add(frit_add(cotangents[0], cotangents[1]), cotangents[2]);
    frit_custom_vjp_end(custom, (Node *[]){NULL, frit_multiply(sum, results[0]), NULL}, results);
    EXPECT(results[0], 3, 4);
    EXPECT(gradient(results[2], x), 3, 4);
    EXPECT(gradient(add(results[1], results[2]), x), 6, 8);
    EXPECT(gradient(results[1], other), 0);
}

Test(custom_vjp, a_value_that_it_closes_over_has_no_gradient) {
    Node *x = DOUBLES(1, 2);
    Node *factor = DOUBLES(3, 3);
    Node *limit = frit_float(graph, 0.5);
    Node *y = clipped(x, factor, limit);
    EXPECT(gradient(y, x), 0.5, 0.5);
    EXPECT_REFUSED(gradient(y, factor), FRIT_ERROR_UNSUPPORTED, "closes over a float64[2]");
    EXPECT_REFUSED(gradient(clipped(x, x, limit), x), FRIT_ERROR_UNSUPPORTED, "closes over");
    EXPECT(gradient(clipped(x, frit_stop_gradient(x), limit), x), 0.5, 0.5);
}

Test(custom_vjp, forward_mode_is_refused_only_where_it_is_needed) {
    Node *x = DOUBLES(2);
    Node *carry[] = {x, x};
    frit_region *scan = frit_scan_begin(graph, 2, false, carry, 2);
    carry[0] = square(carry[0]);
    carry[1] = clipped(carry[1], NULL, frit_float(graph, 1));
    frit_scan_end(scan, carry, NULL, 0);
    Node *change = NULL;
    EXPECT_REFUSED(frit_jvp(&x, &x, 1, &carry[1], 1, &change), FRIT_ERROR_UNSUPPORTED,
                   "no forward-mode derivative");
    cr_expect_null(change);
    frit_jvp(&x, &x, 1, &carry[0], 1, &change);
    EXPECT(change, 64);
    EXPECT(gradient(change, x), 128);
    EXPECT_REFUSED(frit_jvp(&x, (Node *[]){FLOATS(1)}, 1, &x, 1, &change), FRIT_ERROR_TYPE,
                   "tangent 0 is float32[1], but its variable is float64[1]");
}

Test(custom_vjp, refuses_bad_requests) {
    Node *x = DOUBLES(1);
    EXPECT_REFUSED(clipped(x, NULL, DOUBLES(1, 2)), FRIT_ERROR_TYPE,
                   "gradient 0 is float64[2], but its argument is float64[1]");
    cr_expect_null(graph->scope);
    frit_region *custom = frit_custom_vjp_begin(graph, &x, 1);
    EXPECT_REFUSED(frit_custom_vjp_end(custom, &x, &x), FRIT_ERROR_VALUE, "has not been called");
    EXPECT_REFUSED(frit_custom_vjp_backward(custom, (Node *[]){x}, 1, NULL), FRIT_ERROR_VALUE,
                   "NULL");
    EXPECT_REFUSED(frit_vmap_end(custom, (Node *[]){x}, NULL, 1), FRIT_ERROR_VALUE,
                   "that of a custom_vjp");
    EXPECT_REFUSED(frit_custom_vjp_begin(graph, NULL, 1), FRIT_ERROR_VALUE, "NULL");
}

Test(custom_vjp, a_rule_that_reads_its_result_is_pulled_back_inside_a_later_loop) {
    Node *x = DOUBLES(3);
    Node *argument = x;
    frit_region *custom = frit_custom_vjp_begin(graph, &argument, 1);
    Node *y = scale(argument, 2);
    Node *cotangent = NULL;
    frit_custom_vjp_backward(custom, &y, 1, &cotangent);
    frit_custom_vjp_end(custom, (Node *[]){frit_multiply(cotangent, y)}, &y);

    Node *carry = DOUBLES(1);
    frit_region *scan = frit_scan_begin(graph, 2, false, &carry, 1);
    carry = gradient(frit_multiply(y, carry), x);
    frit_scan_end(scan, &carry, NULL, 0);
    EXPECT(carry, 6 * 6);
}
