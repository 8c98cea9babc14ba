/* frit_evaluate, on work that is interpreted and on work that is compiled. */
#include "support/calls.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

TestSuite(evaluate, .fini = release_test_objects);

enum { LARGE = 1 << 23 };

static void expect_error(const char *part) {
    cr_expect(strstr(frit_last_error(), part), "%s", frit_last_error());
}

static frit_buffer *evaluate_one(frit_value *value, frit_buffer *const *arguments, int count) {
    frit_buffer *result = NULL;
    cr_assert_eq(frit_evaluate(frit_value_graph(value), arguments, count, &value, 1, &result),
                 FRIT_OK, "%s", frit_last_error());
    return test_adopt(result);
}

Test(evaluate, leaves_the_graph_and_its_arguments_alone) {
    frit_graph *graph = test_graph();
    frit_buffer *argument = test_buffer("float32[3] 1 2 3");
    frit_value *x = input_like(graph, argument);
    frit_value *square = frit_multiply(x, x);
    frit_update(x, square);
    expect_buffer(evaluate_one(square, &argument, 1), "float32[3] 1 4 9");
    expect_buffer(evaluate_one(frit_add(square, x), &argument, 1), "float32[3] 2 6 12");
    expect_buffer(evaluate_one(frit_float(graph, 0.5), &argument, 1), "float64[] 0.5");
    expect_buffer(argument, "float32[3] 1 2 3");
}

Test(evaluate, reads_any_layout) {
    const int32_t numbers[] = {1, 2, 3};
    frit_buffer *reversed = test_adopt(
        frit_buffer_borrow(FRIT_INT32, FRIT_SHAPE(3), numbers + 2, (int64_t[]){-4}, NULL, NULL));
    frit_value *x = input_like(test_graph(), reversed);
    expect_buffer(evaluate_one(frit_negative(x), &reversed, 1), "int32[3] -3 -2 -1");
    frit_buffer *copy = test_adopt(frit_buffer_copy(reversed));
    cr_expect_arr_eq(frit_buffer_data(copy), ((int32_t[]){3, 2, 1}), sizeof numbers);
}

Test(evaluate, needs_only_the_arguments_that_a_value_depends_on) {
    frit_graph *graph = test_graph();
    frit_buffer *arguments[] = {test_buffer("int32[2] 5 6"), NULL};
    frit_value *known = input_like(graph, arguments[0]);
    frit_value *picked = frit_take(known, frit_input(graph, FRIT_INT32, FRIT_SCALAR), 0);
    expect_buffer(evaluate_one(frit_square(known), arguments, 2), "int32[2] 25 36");
    frit_buffer *result = arguments[0];
    cr_expect_eq(frit_evaluate(graph, arguments, 2, &picked, 1, &result), FRIT_ERROR_UNSUPPORTED);
    cr_expect_null(result);
}

/* The sum of `factor` times each number below `count`, with a check on `position` at `line`. */
static frit_status sum_multiples(int64_t count, int64_t factor, int64_t position, int line,
                                 double *sum) {
    frit_graph *graph = test_graph();
    frit_graph_set_location(graph, "user.c", line);
    frit_buffer *index = test_adopt(frit_buffer_new(FRIT_INT64, FRIT_SCALAR, &position));
    frit_value *numbers = frit_iota(graph, FRIT_INT64, FRIT_SHAPE(count), 0);
    frit_take(numbers, input_like(graph, index), 0);
    frit_value *total =
        frit_sum(frit_multiply(numbers, frit_int(graph, factor)), FRIT_ALL_AXES, false);
    frit_buffer *result = NULL;
    frit_status status = frit_evaluate(graph, &index, 1, &total, 1, &result);
    return status ? status : frit_buffer_item(test_adopt(result), sum);
}

Test(evaluate, graphs_of_one_structure_keep_their_constants_and_lines) {
    const int64_t counts[] = {10, LARGE};
    for (int size = 0; size < 2; size++)
        for (int factor = 3; factor <= 4; factor++) {
            int64_t count = counts[size];
            double sum = 0;
            cr_expect_eq(sum_multiples(count, factor, 0, 3, &sum), FRIT_OK);
            cr_expect_eq(sum, (double)(factor * count * (count - 1)) / 2);
            cr_expect_eq(sum_multiples(count, factor, count, factor, &sum), FRIT_ERROR_INDEX);
            expect_error(factor == 3 ? "user.c:3" : "user.c:4");
        }
}

/* Adds `last`, the end of a long constant, at each step. */
static double add_repeatedly(int64_t steps, double last) {
    frit_graph *graph = test_graph();
    frit_value *total = frit_zeros(graph, FRIT_FLOAT64, FRIT_SCALAR);
    frit_region *loop = frit_scan_begin(graph, steps, false, &total, 1);
    frit_value *terms =
        frit_constant(graph, FRIT_FLOAT64, FRIT_SHAPE(40), (double[40]){[39] = last});
    frit_value *inner = total = frit_add(total, frit_sum(terms, FRIT_ALL_AXES, false));
    frit_buffer *result = NULL;
    cr_expect_eq(frit_evaluate(graph, NULL, 0, &inner, 1, &result), FRIT_ERROR_UNSUPPORTED);
    frit_scan_end(loop, &total, NULL, 0);
    cr_expect_eq(frit_evaluate(graph, NULL, 0, &inner, 1, &result), FRIT_ERROR_VALUE);
    double sum = 0;
    cr_expect_eq(frit_buffer_item(evaluate_one(total, NULL, 0), &sum), FRIT_OK);
    return sum;
}

Test(evaluate, loops_of_one_structure_keep_their_constants) {
    cr_expect_eq(add_repeatedly(3, 2), 6);
    cr_expect_eq(add_repeatedly(10000, 2), 20000);
    cr_expect_eq(add_repeatedly(10000, 3), 30000);
}

Test(evaluate, refuses_bad_input) {
    frit_graph *graph = test_graph();
    frit_buffer *argument = test_buffer("float32[2] 1 2");
    frit_value *x = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(3));
    frit_value *foreign = frit_float(test_graph(), 1);
    frit_buffer *unknown = NULL;
    frit_buffer *result = NULL;
    cr_expect_eq(frit_evaluate(NULL, NULL, 0, &x, 1, &result), FRIT_ERROR_VALUE);
    cr_expect_eq(frit_evaluate(graph, NULL, 0, &x, 1, &result), FRIT_ERROR_VALUE);
    expect_error("takes 1 arguments");
    cr_expect_eq(frit_evaluate(graph, &argument, 1, &x, 1, &result), FRIT_ERROR_VALUE);
    expect_error("float32[2]");
    cr_expect_eq(frit_evaluate(graph, &unknown, 1, &foreign, 1, &result), FRIT_ERROR_VALUE);
    expect_error("another graph");
    cr_expect_eq(frit_evaluate(graph, &unknown, 1, &x, 1, NULL), FRIT_ERROR_VALUE);
}
