/* Loops and conditionals against closed forms and plain C, both interpreted and compiled. */
#include "ir/interpreter/interpret.h"
#include "support/device.h"
#include "support/harness.h"

#include <criterion/criterion.h>
#include <frit/frit.h>
#include <string.h>

static Reference reference;
static Graph *graph;

static void open_graph(void) {
    graph = frit_graph_new();
    reference = (Reference){.graph = graph};
}

static void close_graph(void) {
    frit_graph_free(graph);
}

TestSuite(control, .init = open_graph, .fini = close_graph);

/* An argument, so that the compiler cannot know it. Texts are as in support/array.h. */
static Node *given(const char *text) {
    return reference_input(&reference, array_parse(text));
}

static Node *integer(int64_t value) {
    return frit_int(graph, value);
}

static Node *number(double value) {
    return frit_float(graph, value);
}

static Node *gradient(Node *y, Node *x) {
    frit_grad(frit_sum(y, FRIT_ALL_AXES, false), &x, 1, &x);
    return x;
}

static void expect_agreement(void) {
    Configuration configurations[] = {{.threads = 1},
                                      {.threads = 3, .free_barriers = true, .loop_kernels = 1}};
    cr_assert_eq(frit_graph_status(graph), FRIT_OK, "%s", frit_last_error());
    const char *fault = find_interpreter_fault(&reference);
    for (int i = 0; i < 2 && !fault; i++) {
        if (test_device_is_gpu())
            configurations[i].target = test_device();
        fault = find_fault(&reference, &configurations[i]);
    }
    cr_expect_null(fault, "%s", fault);
}

static const Node *first_failed_check(void) {
    VEC_EACH (check, graph->effects)
        if (!array_get(&reference_value(&reference, (*check)->operands[0])->value, 0))
            return *check;
    return NULL;
}

/* Adds a result. expect_success then holds the interpreter and compiled code to it. */
static void expect(Node *value, const char *text) {
    cr_assert(value, "%s", frit_last_error());
    frit_output(graph, value);
    expect_array(&reference_value(&reference, value)->value, text, 1e-14, text);
}

static void expect_success(void) {
    cr_expect_null(first_failed_check());
    expect_agreement();
}

/* It then starts a new graph. */
static void expect_failure(Node *value, frit_status status, const char *message) {
    frit_output(graph, value);
    const Node *check = first_failed_check();
    cr_assert(check, "\"%s\" did not fail", message);
    cr_expect_eq(check->check.status, status);
    cr_expect(strstr(check->check.message, message), "%s", check->check.message);
    expect_agreement();
    close_graph();
    open_graph();
}

static Node *running_sums(Node *xs, bool reverse, Node **total) {
    frit_region *scan = frit_scan_begin(graph, xs->type.shape.dims[0], reverse, total, 1);
    Node *sums = *total = frit_add(*total, frit_scan_element(scan, xs));
    frit_scan_end(scan, total, &sums, 1);
    return sums;
}

Test(control, a_scan_stacks_its_outputs_by_position) {
    Node *xs = given("int32[4] 1 2 3 4");
    Node *totals[] = {given("int32[] 10"), given("int32[] 10")};
    expect(running_sums(xs, false, &totals[0]), "int32[4] 11 13 16 20");
    expect(running_sums(xs, true, &totals[1]), "int32[4] 20 19 17 14");
    expect(totals[0], "int32[] 20");
    expect(totals[1], "int32[] 20");
    expect_success();
}

Test(control, a_scan_of_no_steps_or_of_one) {
    Node *start = given("float64[2] 1 2");
    Node *totals[] = {start, start};
    expect(running_sums(given("float64[0, 2]"), true, &totals[0]), "float64[0, 2]");
    expect(running_sums(given("float64[1, 2] 3 4"), false, &totals[1]), "float64[1, 2] 4 6");
    expect(totals[0], "float64[2] 1 2");
    expect(gradient(frit_square(totals[0]), start), "float64[2] 2 4");
    expect(gradient(frit_square(totals[1]), start), "float64[2] 8 12");
    expect_success();
}

static Node *fibonacci(Node *lower, Node *upper) {
    Node *pair[] = {integer(0), integer(1)};
    frit_region *loop = frit_for_begin(lower, upper, pair, 2);
    Node *next[] = {pair[1], frit_add(pair[0], pair[1])};
    frit_for_end(loop, next);
    return frit_astype(next[0], FRIT_INT64);
}

Test(control, a_for_loop_takes_constant_or_traced_bounds) {
    expect(fibonacci(integer(0), integer(30)), "int64[] 832040");
    expect(fibonacci(given("int8[] -100"), given("uint8[] 0")), "int64[] 3736710778780434371");
    expect(fibonacci(given("int32[] 5"), integer(2)), "int64[] 0");
    expect(fibonacci(integer(5), integer(2)), "int64[] 0");
    expect_success();
}

static Node *collatz_steps(Node *start, int64_t max_steps) {
    Node *carry[] = {start, frit_zeros(graph, FRIT_INT64, FRIT_SCALAR)};
    frit_region *loop = frit_while_begin(frit_not_equal(start, integer(1)), max_steps, carry, 2);
    frit_region *cond =
        frit_cond_begin(frit_astype(frit_remainder(carry[0], integer(2)), FRIT_BOOL));
    frit_cond_else(cond, (Node *[]){frit_add(frit_multiply(carry[0], integer(3)), integer(1))}, 1);
    carry[0] = frit_floor_divide(carry[0], integer(2));
    frit_cond_end(cond, carry, 1);
    carry[1] = frit_add(frit_loop_position(loop), integer(1));
    frit_while_end(loop, frit_not_equal(carry[0], integer(1)), carry);
    return carry[1];
}

Test(control, a_while_loop_may_use_all_of_its_steps_but_no_more) {
    expect_failure(collatz_steps(given("int64[] 27"), 110), FRIT_ERROR_LIMIT, "max_steps, 110");
    expect_failure(collatz_steps(given("int64[] 2"), 0), FRIT_ERROR_LIMIT, "max_steps, 0");
    expect(collatz_steps(given("int64[] 27"), 111), "int64[] 111");
    expect(collatz_steps(given("int64[] 27"), FRIT_UNBOUNDED), "int64[] 111");
    expect(collatz_steps(given("int64[] 6"), INT64_MAX), "int64[] 8");
    expect(collatz_steps(given("int64[] 1"), 0), "int64[] 0");
    expect_success();
}

Test(control, an_inner_loop_is_bounded_by_the_outer_position) {
    uint64_t expected = 0;
    for (int64_t i = 2; i < 9; i++)
        for (int64_t j = -1; j < i; j++)
            expected = 3 * expected + (uint64_t)(i * j);
    Node *total = given("int64[] 0");
    frit_region *outer = frit_for_begin(integer(2), integer(9), &total, 1);
    frit_region *inner = frit_for_begin(integer(-1), frit_loop_position(outer), &total, 1);
    total = frit_add(frit_multiply(total, integer(3)),
                     frit_multiply(frit_loop_position(outer), frit_loop_position(inner)));
    frit_for_end(inner, &total);
    frit_for_end(outer, &total);
    expect(total, test_format("int64[] %lld", (long long)expected));
    expect_success();
}

Test(control, host_numbers_take_the_type_that_they_meet) {
    Node *yes = given("bool[] 1");
    Node *results[] = {given("float64[] 2"), number(0.5), number(0.1)};
    frit_region *cond = frit_cond_begin(yes);
    frit_cond_else(cond, (Node *[]){number(0.1), integer(3), given("float64[] 4")}, 3);
    frit_cond_end(cond, results, 3);
    expect(results[0], "float64[] 0.1");
    cr_expect(frit_value_is_weak(results[1]) && !frit_value_is_weak(results[0]));
    expect(results[1], "float64[] 3");
    expect(results[2], "float64[] 4");

    Node *carry[] = {number(1), given("float64[] 1"), number(0)};
    Node *term = given("float32[] 1.5");
    frit_region *scan = frit_scan_begin(graph, 2, false, carry, 3);
    carry[2] = frit_add(carry[2], term);
    carry[0] = frit_multiply(carry[0], integer(3));
    carry[1] = number(0.1);
    frit_scan_end(scan, carry, NULL, 0);
    cr_expect(frit_value_is_weak(carry[0]));
    expect(carry[0], "float64[] 9");
    expect(carry[2], "float32[] 3");
    expect(carry[1], "float64[] 0.1");
    expect_success();
}

/* Two checks in each of four steps. */
static Node *checked_steps(const char *first, const char *second, bool reverse) {
    Node *conditions[] = {given(first), given(second)};
    frit_region *scan = frit_scan_begin(graph, 4, reverse, NULL, 0);
    frit_check(frit_scan_element(scan, conditions[0]), FRIT_ERROR_VALUE, "first");
    frit_check(frit_scan_element(scan, conditions[1]), FRIT_ERROR_INDEX, "second");
    frit_scan_end(scan, NULL, NULL, 0);
    frit_check(given("bool[] 0"), FRIT_ERROR_TYPE, "after");
    return conditions[0];
}

Test(control, the_earliest_failure_is_reported) {
    const char *early = "bool[4] 1 0 1 1";
    const char *late = "bool[4] 1 1 0 1";
    const char *never = "bool[4] 1 1 1 1";
    expect_failure(checked_steps(late, early, false), FRIT_ERROR_INDEX, "second");
    expect_failure(checked_steps(late, early, true), FRIT_ERROR_VALUE, "first");
    expect_failure(checked_steps(late, late, false), FRIT_ERROR_VALUE, "first");
    expect_failure(checked_steps(never, never, false), FRIT_ERROR_TYPE, "after");
}

static Node *entry_or_zero(Node *xs, Node *index, Node *is_wanted) {
    frit_region *cond = frit_cond_begin(is_wanted);
    frit_cond_else(cond, (Node *[]){frit_take(xs, index, 0)}, 1);
    Node *result = integer(0);
    frit_cond_end(cond, &result, 1);
    return result;
}

Test(control, only_the_branch_that_is_taken_can_fail) {
    expect_failure(entry_or_zero(given("int32[2] 5 6"), given("int32[] 2"), given("bool[] 1")),
                   FRIT_ERROR_INDEX, "take");
    expect(entry_or_zero(given("int32[2] 5 6"), given("int32[] 2"), given("bool[] 0")),
           "int32[] 0");
    frit_region *empty = frit_for_begin(integer(0), given("int32[] 0"), NULL, 0);
    frit_check(frit_bool(graph, false), FRIT_ERROR_VALUE, "unreachable");
    frit_for_end(empty, NULL);
    expect_success();
}

/* It never ends if `x` is negative. */
static Node *halve_to_zero(Node *x) {
    frit_region *loop = frit_while_begin(frit_not_equal(x, integer(0)), FRIT_UNBOUNDED, &x, 1);
    x = frit_floor_divide(x, integer(2));
    frit_while_end(loop, frit_not_equal(x, integer(0)), &x);
    return x;
}

static void check_sign(Node *x) {
    frit_check(frit_greater_equal(x, integer(0)), FRIT_ERROR_VALUE, "negative");
}

Test(control, no_endless_loop_runs_after_a_check_has_failed, .timeout = 120) {
    Node *x = given("int32[] -5");
    check_sign(x);
    expect_failure(halve_to_zero(x), FRIT_ERROR_VALUE, "negative");

    x = given("int32[] 1");
    frit_region *loop = frit_while_begin(frit_bool(graph, true), FRIT_UNBOUNDED, &x, 1);
    x = frit_subtract(x, integer(1));
    check_sign(x);
    frit_while_end(loop, frit_bool(graph, true), &x);
    expect_failure(x, FRIT_ERROR_VALUE, "negative");

    x = given("int32[] 1");
    loop = frit_scan_begin(graph, 5, false, &x, 1);
    x = frit_subtract(x, frit_add(halve_to_zero(x), integer(1)));
    check_sign(x);
    frit_scan_end(loop, &x, NULL, 0);
    expect_failure(x, FRIT_ERROR_VALUE, "negative");
}

static Node *power(Node *x, int64_t exponent) {
    Node *product = frit_ones(graph, x->type.dtype, x->type.shape);
    frit_region *loop = frit_for_begin(integer(0), integer(exponent), &product, 1);
    product = frit_multiply(product, x);
    frit_for_end(loop, &product);
    return product;
}

Test(control, derivatives_of_a_power_to_every_order) {
    Node *half = given("float32[] 0.5");
    expect(gradient(power(half, 2), half), "float32[] 1");
    const char *derivatives[] = {"float64[2] 32 -4", "float64[2] 48 12", "float64[2] 48 -24",
                                 "float64[2] 24 24", "float64[2] 0 0"};
    Node *x = given("float64[2] 2 -1");
    Node *y = power(x, 4);
    for (int order = 0; order < 5; order++)
        expect(y = gradient(y, x), derivatives[order]);
    expect_success();
}

Test(control, a_carry_of_the_highest_rank_has_a_gradient) {
    Node *x = given("float64[1, 1, 2, 1, 1, 1, 1, 1] 2 -1");
    Node *slope = gradient(power(x, 3), x);
    expect(slope, "float64[1, 1, 2, 1, 1, 1, 1, 1] 12 3");
    expect(gradient(slope, x), "float64[1, 1, 2, 1, 1, 1, 1, 1] 12 -6");
    expect_success();
}

Test(control, a_gradient_in_a_body_passes_through_an_earlier_loop) {
    Node *x = given("float64[] 2");
    Node *cube = power(x, 3);
    Node *weights = given("float64[2] 1 10");
    frit_region *scan = frit_scan_begin(graph, 2, false, NULL, 0);
    Node *slopes = gradient(frit_multiply(cube, frit_scan_element(scan, weights)), x);
    frit_scan_end(scan, NULL, &slopes, 1);
    expect(slopes, "float64[2] 12 120");
    expect(gradient(slopes, x), "float64[] 132");
    expect_success();
}

Test(control, a_carry_that_only_steps_reach_has_no_slope) {
    Node *total = frit_zeros(graph, FRIT_FLOAT64, FRIT_SHAPE(2));
    Node *x = given("float64[2] 1.5 -2.5");
    frit_region *loop = frit_for_begin(integer(0), integer(3), &total, 1);
    total = frit_add(total, frit_floor(x));
    frit_for_end(loop, &total);
    expect(total, "float64[2] 3 -9");
    frit_vjp(&total, &x, 1, &x, 1, &total);
    expect(total, "float64[2] 0 0");
    expect_success();
}

/* Heron's method, from above. */
static Node *square_root(Node *x) {
    Node *root = x;
    frit_region *loop = frit_while_begin(frit_greater(x, integer(1)), 1000, &root, 1);
    Node *next = frit_divide(frit_add(root, frit_divide(x, root)), integer(2));
    frit_while_end(loop, frit_less(next, root), &next);
    return next;
}

Test(control, a_gradient_follows_the_steps_that_a_while_loop_took) {
    Node *x = given("float64[] 16");
    Node *slope = gradient(square_root(x), x);
    expect(slope, "float64[] 0.125");
    expect(gradient(slope, x), "float64[] -0.00390625");
    Node *zero = given("float64[] 0");
    expect(gradient(square_root(zero), zero), "float64[] 1");
    expect_success();
}

static Node *root_or_square(Node *x) {
    frit_region *cond = frit_cond_begin(frit_greater(x, integer(0)));
    frit_cond_else(cond, (Node *[]){frit_sqrt(x)}, 1);
    x = frit_square(x);
    frit_cond_end(cond, &x, 1);
    return x;
}

Test(control, a_branch_that_is_not_taken_adds_no_nan_to_a_gradient) {
    Node *xs = given("float64[3] -3 0 4");
    frit_region *scan = frit_scan_begin(graph, 3, false, NULL, 0);
    Node *ys = root_or_square(frit_scan_element(scan, xs));
    frit_scan_end(scan, NULL, &ys, 1);
    Node *slopes = gradient(ys, xs);
    expect(slopes, "float64[3] -6 0 0.25");
    expect(gradient(slopes, xs), "float64[3] 2 2 -0.03125");
    Node *x = given("float64[] -3");
    expect(gradient(root_or_square(x), x), "float64[] -6");
    expect_success();
}

Test(control, of_updates_to_one_place_only_the_last_has_a_gradient) {
    Node *x = frit_zeros(graph, FRIT_FLOAT64, FRIT_SHAPE(5, 4));
    Node *indices[] = {given("int32[4] 1 3 1 1"), given("int32[4] 2 2 -2 0")};
    Node *updates = given("float64[4] 1 2 3 4");
    expect(gradient(frit_square(frit_scatter_set(x, indices, 2, updates)), updates),
           "float64[4] 0 4 6 8");
    expect_success();
}

Test(control, arguments_pass_through_loops_in_place) {
    Node *pair[] = {given("int32[4] 0 1 2 3"), given("int32[4] 4 5 6 7")};
    Node *carry[] = {pair[0], pair[1]};
    frit_region *loop = frit_for_begin(integer(0), given("int32[] 3"), carry, 2);
    Node *next[] = {frit_roll(carry[1], (int64_t[]){1}, FRIT_AXES(0)), frit_add(carry[0], pair[0])};
    frit_for_end(loop, next);
    frit_donate(pair[0]);
    frit_update(pair[1], next[1]);
    expect(next[0], "int32[4] 9 7 5 7");
    expect(next[1], "int32[4] 6 1 4 7");
    expect_success();
}
