/* What frit/control.h refuses, and that tracing can go on afterwards. */
#include "evaluate.h"

#include <frit/evaluate.h>

TestSuite(control_errors, .init = open_graph, .fini = close_graph);

static frit_value *yes(void) {
    return frit_variable(frit_bool(graph, true));
}

static frit_region *scan_of(frit_value **carry) {
    return frit_scan_begin(graph, 2, false, carry, carry != NULL);
}

static void fail_a_check(void) {
    frit_check(frit_logical_not(yes()), FRIT_ERROR_VALUE, "a check was kept");
}

/* No region is left open, and a new one works. */
static void expect_usable_graph(void) {
    frit_value *x = FLOATS(1, 2);
    frit_region *scan = scan_of(&x);
    x = frit_add(x, x);
    frit_scan_end(scan, &x, NULL, 0);
    EXPECT(x, 4, 8);
}

Test(control_errors, bad_beginnings) {
    frit_value *one = frit_int(graph, 1);
    frit_value *x = FLOATS(1, 2);
    frit_value *carry[] = {x, x};
    EXPECT_REFUSED(frit_scan_begin(graph, -1, false, carry, 2), FRIT_ERROR_VALUE, "not -1");
    cr_expect(!carry[0] && !carry[1]);
    EXPECT_REFUSED(frit_scan_begin(graph, INT64_MAX, true, NULL, 0), FRIT_ERROR_VALUE, "2^48");
    EXPECT_REFUSED(scan_of(carry), FRIT_ERROR_VALUE, "scan: entry 0 of the carries is NULL");
    EXPECT_REFUSED(frit_scan_begin(graph, 1, false, NULL, 1), FRIT_ERROR_VALUE, "is NULL");
    EXPECT_REFUSED(frit_scan_begin(graph, 1, false, carry, -1), FRIT_ERROR_VALUE, "is -1");
    EXPECT_REFUSED(frit_for_begin(one, frit_float(graph, 2), NULL, 0), FRIT_ERROR_TYPE, "integer");
    EXPECT_REFUSED(frit_for_begin(INTS(1), one, NULL, 0), FRIT_ERROR_TYPE, "int32[1]");
    EXPECT_REFUSED(frit_for_begin(one, NULL, NULL, 0), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_while_begin(one, 5, NULL, 0), FRIT_ERROR_TYPE, "bool scalar, not int64[]");
    EXPECT_REFUSED(frit_while_begin(yes(), -2, NULL, 0), FRIT_ERROR_VALUE, "max_steps");
    EXPECT_REFUSED(frit_cond_begin(frit_isnan(x)), FRIT_ERROR_TYPE, "not bool[2]");

    frit_graph *other = frit_graph_new();
    carry[0] = frit_float(other, 1);
    EXPECT_REFUSED(scan_of(carry), FRIT_ERROR_VALUE, "another graph");
    frit_graph_free(other);
    expect_usable_graph();
}

Test(control_errors, null_is_passed_along) {
    frit_value *x = FLOATS(1);
    frit_value *list[] = {x, x, x, x, x};
    cr_expect_null(frit_scan_begin(NULL, 1, false, &list[0], 1));
    cr_expect_null(frit_for_begin(NULL, NULL, NULL, 0));
    cr_expect_null(frit_while_begin(NULL, 1, &list[1], 1));
    cr_expect_null(frit_cond_begin(NULL));
    cr_expect_null(frit_checkpoint_begin(NULL));
    cr_expect_null(frit_scan_element(NULL, x));
    cr_expect_null(frit_loop_position(NULL));
    frit_scan_end(NULL, NULL, &list[2], 1);
    frit_for_end(NULL, NULL);
    frit_while_end(NULL, NULL, NULL);
    frit_cond_else(NULL, &x, 1);
    frit_cond_end(NULL, &list[3], 1);
    frit_checkpoint_end(NULL, &list[4], 1);
    frit_region_abandon(NULL);
    for (int i = 0; i < COUNT_OF(list); i++)
        cr_expect_null(list[i]);
    expect_usable_graph();
}

static void end_scan_with(frit_value *next, frit_value *y) {
    frit_value *x = FLOATS(1, 2);
    frit_scan_end(scan_of(&x), &next, &y, 1);
    cr_expect(!next && !y);
}

Test(control_errors, bad_ends_of_loops) {
    frit_value *x = FLOATS(1, 2);
    EXPECT_REFUSED(end_scan_with(DOUBLES(1, 2), x), FRIT_ERROR_TYPE,
                   "carry 0 is float32[2] before a step, but after it float64[2]");
    EXPECT_REFUSED(end_scan_with(frit_float(graph, 1), x), FRIT_ERROR_TYPE, "float32[]");
    EXPECT_REFUSED(end_scan_with(NULL, x), FRIT_ERROR_VALUE, "carries is NULL");
    EXPECT_REFUSED(end_scan_with(x, NULL), FRIT_ERROR_VALUE, "outputs is NULL");
    EXPECT_REFUSED(end_scan_with(x, frit_reshape(x, FRIT_SHAPE(1, 1, 1, 1, 1, 1, 1, 2))),
                   FRIT_ERROR_LIMIT, "rank");
    EXPECT_REFUSED(frit_while_end(frit_while_begin(yes(), 5, NULL, 0), x, NULL), FRIT_ERROR_TYPE,
                   "bool scalar");
    EXPECT_REFUSED(frit_while_end(frit_while_begin(yes(), 5, NULL, 0), NULL, NULL),
                   FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_checkpoint_end(frit_checkpoint_begin(graph), NULL, 1), FRIT_ERROR_VALUE,
                   "NULL");
    EXPECT_REFUSED(frit_for_end(scan_of(NULL), NULL), FRIT_ERROR_VALUE, "that of a scan");
    expect_usable_graph();
}

Test(control_errors, an_input_that_is_added_in_a_body_is_outside_it) {
    frit_value *x = FLOATS(1, 2);
    frit_region *scan = scan_of(&x);
    frit_value *factor = frit_input(graph, FRIT_FLOAT32, FRIT_SCALAR);
    x = frit_multiply(x, factor);
    frit_scan_end(scan, &x, NULL, 0);
    frit_value *total = frit_add(frit_sum(x, FRIT_ALL_AXES, false), factor);

    frit_buffer *three = frit_buffer_new(FRIT_FLOAT32, FRIT_SCALAR, &(float){3});
    frit_buffer *result = NULL;
    double item = 0;
    cr_assert(!frit_evaluate(graph, &three, 1, &total, 1, &result), "%s", frit_last_error());
    cr_expect(!frit_buffer_item(result, &item) && item == 9 + 18 + 3);
    frit_buffer_free(result);
    frit_buffer_free(three);
}

Test(control_errors, a_body_goes_on_after_its_error_is_taken) {
    frit_value *x = FLOATS(1, 2);
    frit_region *scan = scan_of(&x);
    EXPECT_REFUSED(frit_scan_element(scan, FLOATS(1, 2, 3)), FRIT_ERROR_VALUE, "the length, 2");
    EXPECT_REFUSED(frit_scan_element(scan, yes()), FRIT_ERROR_VALUE, "first axis");
    EXPECT_REFUSED(frit_scan_element(scan, NULL), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_output(graph, x), FRIT_ERROR_VALUE, "inside a loop");
    EXPECT_REFUSED(end_scan_with(INTS(1), x), FRIT_ERROR_TYPE, "carry 0");
    x = frit_multiply(x, frit_scan_element(scan, FLOATS(3, 5)));
    frit_scan_end(scan, &x, NULL, 0);
    EXPECT(x, 15, 30);
}

static frit_region *second_branch(frit_value *first_result) {
    frit_region *cond = frit_cond_begin(yes());
    frit_cond_else(cond, &first_result, 1);
    return cond;
}

Test(control_errors, bad_branches) {
    frit_value *x = FLOATS(1, 2);
    EXPECT_REFUSED(frit_cond_end(second_branch(x), (frit_value *[]){FLOATS(1)}, 1), FRIT_ERROR_TYPE,
                   "result 0 is float32[2] in the first branch, but in the second float32[1]");
    EXPECT_REFUSED(frit_cond_end(second_branch(x), (frit_value *[]){x, x}, 2), FRIT_ERROR_TYPE,
                   "1 and 2 results");
    EXPECT_REFUSED(frit_cond_end(second_branch(frit_int(graph, 1)), (frit_value *[]){NULL}, 1),
                   FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(second_branch(NULL), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_cond_else(second_branch(x), &x, 1), FRIT_ERROR_VALUE, "two branches");
    EXPECT_REFUSED(frit_cond_end(frit_cond_begin(yes()), NULL, 0), FRIT_ERROR_VALUE,
                   "frit_cond_else");
    expect_usable_graph();
}

Test(control_errors, regions_end_once_and_in_order) {
    frit_region *outer = scan_of(NULL);
    frit_region *inner = scan_of(NULL);
    EXPECT_REFUSED(frit_scan_end(outer, NULL, NULL, 0), FRIT_ERROR_VALUE, "order");
    EXPECT_REFUSED(frit_scan_end(inner, NULL, NULL, 0), FRIT_ERROR_VALUE, "has ended");
    EXPECT_REFUSED(frit_loop_position(outer), FRIT_ERROR_VALUE, "has ended");
    EXPECT_REFUSED(frit_scan_element(outer, FLOATS(1, 2)), FRIT_ERROR_VALUE, "has ended");

    /* Ending it again leaves a later region alone. */
    frit_value *x = FLOATS(1, 2);
    frit_region *later = scan_of(&x);
    EXPECT_REFUSED(frit_scan_end(outer, NULL, NULL, 0), FRIT_ERROR_VALUE, "has ended");
    frit_region_abandon(outer);
    x = frit_add(x, x);
    frit_scan_end(later, &x, NULL, 0);
    EXPECT(x, 4, 8);
}

Test(control_errors, inner_values_cannot_be_used_afterwards) {
    const char *message = "was made in a loop or branch that has ended";
    frit_value *x = FLOATS(1, 2);
    frit_region *scan = scan_of(&x);
    frit_value *inner = x;
    frit_value *condition = yes();
    frit_scan_end(scan, &x, NULL, 0);
    EXPECT_REFUSED(frit_exp(inner), FRIT_ERROR_VALUE, message);
    EXPECT_REFUSED(frit_output(graph, inner), FRIT_ERROR_VALUE, message);
    EXPECT_REFUSED(frit_check(condition, FRIT_ERROR_VALUE, "?"), FRIT_ERROR_VALUE, message);
    EXPECT_REFUSED(frit_cond_begin(condition), FRIT_ERROR_VALUE, message);
    EXPECT_REFUSED(scan_of((frit_value *[]){inner}), FRIT_ERROR_VALUE, message);
    EXPECT_REFUSED(end_scan_with(inner, x), FRIT_ERROR_VALUE, message);
    EXPECT_REFUSED(gradient(x, inner), FRIT_ERROR_VALUE, message);

    frit_region *cond = frit_cond_begin(yes());
    inner = frit_exp(x);
    frit_cond_else(cond, &inner, 1);
    EXPECT_REFUSED(frit_cond_end(cond, &inner, 1), FRIT_ERROR_VALUE, message);
    expect_usable_graph();
}

Test(control_errors, an_abandoned_region_leaves_nothing_behind) {
    frit_region *outer = scan_of(NULL);
    fail_a_check();
    frit_while_begin(yes(), FRIT_UNBOUNDED, NULL, 0);
    frit_region_abandon(outer);

    frit_region *cond = frit_cond_begin(yes());
    fail_a_check();
    frit_cond_else(cond, NULL, 0);
    frit_region_abandon(cond);
    expect_usable_graph();

    /* One that has ended keeps its checks. */
    cond = frit_cond_begin(yes());
    fail_a_check();
    frit_cond_else(cond, NULL, 0);
    frit_cond_end(cond, NULL, 0);
    frit_region_abandon(cond);
    EXPECT_FAILED_CALL(FLOATS(1), FRIT_ERROR_VALUE, "a check was kept");
}

Test(control_errors, an_open_region_is_not_compiled_and_its_checks_are_not_run) {
    frit_output(graph, FLOATS(1));
    frit_value *x = FLOATS(1);
    scan_of(&x);
    fail_a_check();
    cr_expect_null(frit_compile(graph, NULL));
    cr_expect(strstr(frit_last_error(), "begun but not ended"));

    frit_buffer *result = NULL;
    cr_expect_eq(frit_evaluate(graph, NULL, 0, &x, 1, &result), FRIT_ERROR_UNSUPPORTED);
    cr_expect(strstr(frit_last_error(), "a step of a loop"));
    cr_expect_eq(frit_evaluate(graph, NULL, 0, (frit_value *[]){yes()}, 1, &result), FRIT_OK);
    frit_buffer_free(result);
}

Test(control_errors, nesting_has_a_limit) {
    frit_region *outermost = frit_checkpoint_begin(graph);
    for (int depth = 2; depth <= 64; depth++)
        cr_assert(scan_of(NULL));
    EXPECT_REFUSED(scan_of(NULL), FRIT_ERROR_LIMIT, "64 deep");
    frit_region_abandon(outermost);
    expect_usable_graph();
}

static frit_value *squared_while(frit_value *x, int64_t max_steps) {
    frit_region *loop = frit_while_begin(yes(), max_steps, &x, 1);
    x = frit_square(x);
    frit_while_end(loop, frit_logical_not(yes()), &x);
    return x;
}

Test(control_errors, a_gradient_needs_a_bound_that_memory_could_hold) {
    frit_value *x = FLOATS(3, 5);
    frit_value *y = squared_while(x, FRIT_UNBOUNDED);
    EXPECT_REFUSED(gradient(y, x), FRIT_ERROR_VALUE, "max_steps");
    EXPECT_REFUSED(gradient(squared_while(x, INT64_MAX), x), FRIT_ERROR_LIMIT, "max_steps");

    frit_value *z = x;
    frit_region *outer = scan_of(&z);
    z = squared_while(z, FRIT_UNBOUNDED);
    frit_scan_end(outer, &z, NULL, 0);
    EXPECT_REFUSED(gradient(z, x), FRIT_ERROR_VALUE, "max_steps");
    EXPECT(gradient(frit_multiply(frit_stop_gradient(y), x), x), 9, 25);
}
