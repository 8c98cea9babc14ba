/* Callbacks through the C API. The Python tests cover loops, vmap and derivatives. */
#include "support/calls.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <string.h>

TestSuite(callbacks, .fini = release_test_objects);

/* Reverses a vector of float32, counts its calls, and refuses a negative number. */
static const char *reverse(const frit_host_array *arguments, int argument_count,
                           const frit_host_array *results, int result_count, void *user) {
    const float *x = arguments->data;
    int64_t length = arguments->shape.dims[0];
    ++*(int *)user;
    for (int64_t i = 0; argument_count == 1 && result_count && i < length; i++)
        ((float *)results->data)[i] = x[length - 1 - i];
    return x[0] < 0 ? "it is negative" : NULL;
}

static frit_value *reversed(frit_value *x, int *calls) {
    frit_value *result = NULL;
    frit_host_array like = {FRIT_FLOAT32, frit_value_shape(x), NULL};
    frit_pure_callback(frit_value_graph(x), reverse, calls, &x, 1, &like, &result, 1);
    return result;
}

Test(callbacks, a_program_outlives_its_graph, .init = cr_redirect_stdout) {
    frit_buffer *argument = test_buffer("int32[2, 2] 1 2 3 -4");
    frit_graph *graph = frit_graph_new();
    frit_value *x = input_like(graph, argument);
    char format[] = "{} and {}.";
    frit_debug_print(
        graph, format,
        (frit_value *[]){x, frit_constant(graph, FRIT_COMPLEX64, FRIT_SCALAR, (float[]){0.5F, -2})},
        2);
    memset(format, 0, sizeof format);
    frit_program *program = test_compile(graph, 2, false);
    frit_graph_free(graph);
    test_run(program, &argument);
    test_run(program, &argument);
    cr_expect_stdout_eq_str("[[1, 2], [3, -4]] and 0.5-2i.\n[[1, 2], [3, -4]] and 0.5-2i.\n");
}

Test(callbacks, a_failure_changes_no_argument) {
    frit_buffer *good = test_buffer("float32[3] 1 2 3");
    frit_buffer *bad = test_buffer("float32[3] -1 2 3");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, good);
    int calls = 0;
    frit_graph_set_location(graph, "model.c", 7);
    frit_update(x, frit_add(x, frit_multiply(x, reversed(x, &calls))));
    frit_program *program = test_compile(graph, 2, false);
    test_run(program, &good);
    expect_buffer(good, "float32[3] 4 6 6");
    cr_expect_eq(frit_program_run(program, &bad, 1, NULL, 0), FRIT_ERROR_CALLBACK);
    cr_expect_str_eq(frit_last_error(), "a callback failed: it is negative (at model.c:7)");
    expect_buffer(bad, "float32[3] -1 2 3");
    cr_expect_eq(calls, 2);
}

Test(callbacks, an_evaluation_calls_back_until_they_are_retired) {
    frit_buffer *argument = test_buffer("float32[1] 1");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, argument);
    int calls = 0;
    frit_debug_callback(graph, reverse, &calls, &x, 1);
    for (int round = 0; round < 3; round++) {
        if (round == 2)
            frit_graph_retire_callbacks(graph);
        cr_assert_eq(frit_evaluate(graph, &argument, 1, NULL, 0, NULL), FRIT_OK);
    }
    cr_expect_eq(calls, 2);
}

Test(callbacks, a_called_graph_waits_for_the_callers_checks) {
    frit_buffer *argument = test_buffer("float32[1] 1");
    frit_graph *callee = test_graph();
    int calls = 0;
    frit_output(callee, reversed(input_like(callee, argument), &calls));
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, argument);
    frit_value *result = NULL;
    frit_check(frit_less(x, x), FRIT_ERROR_VALUE, "never");
    frit_graph_call(graph, callee, &x, 1, &result, 1);
    frit_output(graph, result);
    frit_buffer *output = NULL;
    cr_expect_eq(frit_program_run(test_compile(graph, 1, false), &argument, 1, &output, 1),
                 FRIT_ERROR_VALUE);
    cr_expect_eq(calls, 0);
}

static void expect_refusal(frit_graph *graph, const char *word) {
    cr_expect_neq(frit_graph_take_error(graph), FRIT_OK, "%s", word);
    cr_expect_not_null(strstr(frit_last_error(), word), "%s", frit_last_error());
}

Test(callbacks, mistakes_are_named) {
    frit_graph *graph = test_graph();
    frit_value *x = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(2));
    frit_value *result = x;
    frit_debug_print(graph, "{} {}", &x, 1);
    expect_refusal(graph, "2 places for 1 values");
    frit_debug_callback(graph, NULL, NULL, &x, 1);
    expect_refusal(graph, "function is NULL");
    frit_debug_callback(graph, reverse, NULL, &x, -1);
    expect_refusal(graph, "arguments");
    frit_pure_callback(graph, reverse, NULL, &x, 1, NULL, &result, 1);
    expect_refusal(graph, "results is NULL");
    frit_host_array like = {FRIT_FLOAT32, FRIT_SHAPE(-1), NULL};
    frit_pure_callback(graph, reverse, NULL, &x, 1, &like, &result, 1);
    expect_refusal(graph, "negative");
    cr_expect_null(result);
}
