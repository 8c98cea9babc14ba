/* Hunting NaNs, on the device under test. */
#include "support/calls.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

static void hunt(void) {
    frit_set_debug_nans(true);
}

TestSuite(nans, .init = hunt, .fini = release_test_objects);
TestSuite(nan_setting, .fini = release_test_objects);

/* A GPU reports a failure when the result is read. */
static void expect_provenance(frit_value *value, frit_buffer *argument, const char *message) {
    frit_graph *graph = frit_value_graph(value);
    frit_output(graph, frit_sum(value, FRIT_ALL_AXES, false));
    frit_buffer *result = NULL;
    frit_status status = frit_program_run(test_compile(graph, 2, false), &argument, 1, &result, 1);
    if (!status)
        status = frit_buffer_item(test_adopt(result), &(double){0});
    cr_assert_eq(status, FRIT_ERROR_NAN, "%s", frit_last_error());
    cr_expect(strstr(frit_last_error(), message), "%s", frit_last_error());
}

static frit_value *at_line(int line, frit_value *value) {
    frit_graph_set_location(frit_value_graph(value), "model.c", line);
    return value;
}

Test(nans, the_first_op_is_named_with_its_line) {
    frit_buffer *argument = test_buffer("float32[2,2] 1 -1 2 3");
    frit_value *x = input_like(test_graph(), argument);
    frit_value *roots = frit_sqrt(at_line(4, x));
    frit_value *logs = frit_log(at_line(5, x));
    expect_provenance(frit_matmul(frit_exp(logs), roots), argument,
                      "a NaN was made by sqrt, in a float32[2, 2] (at model.c:4)");
}

Test(nans, an_argument_is_named) {
    frit_buffer *argument = test_buffer("float64[2] 1 nan");
    expect_provenance(frit_log(input_like(test_graph(), argument)), argument,
                      "a NaN came in through argument 0, in a float64[2]");
}

Test(nans, an_arm_that_is_not_selected_accuses_nobody) {
    frit_buffer *argument = test_buffer("float32[2] 1 -1");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, argument);
    frit_value *safe = frit_where(frit_less(frit_negative(x), x), frit_log(x), x);
    expect_buffer(test_evaluate(safe, 1, &argument), "float32[2] 0 -1");

    x = input_like(test_graph(), argument);
    safe = frit_where(frit_less(frit_negative(x), x), frit_log(x), x);
    expect_provenance(frit_sqrt(safe), argument, "made by sqrt");
}

Test(nans, a_later_step_of_a_loop_is_caught) {
    frit_buffer *argument = test_buffer("float32[2] 9 99");
    frit_graph *graph = test_graph();
    frit_value *state = input_like(graph, argument);
    frit_region *loop = frit_scan_begin(graph, 8, false, &state, 1);
    state = frit_log(at_line(2, frit_add(at_line(1, state), frit_sin(state))));
    frit_scan_end(loop, &state, NULL, 0);
    expect_provenance(state, argument, "made by log, in a float32[2] (at model.c:2)");
}

Test(nans, a_failed_call_leaves_an_updated_argument_alone) {
    skip_on_gpu("its failures come later");
    frit_buffer *argument = test_buffer("float32[2] 4 -1");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, argument);
    frit_update(x, frit_sqrt(x));
    cr_expect_eq(frit_program_run(test_compile(graph, 1, false), &argument, 1, NULL, 0),
                 FRIT_ERROR_NAN);
    expect_buffer(argument, "float32[2] 4 -1");
}

static void trace_root(const frit_trace *trace) {
    frit_output(trace->graph, frit_sqrt(trace->arguments[0]));
}

static frit_status call_on_negative(frit_function *function) {
    frit_buffer *argument = test_buffer("float32[1] -1");
    frit_buffer *result = NULL;
    frit_status status = frit_function_call(function, &argument, 1, &result, 1);
    frit_buffer_free(result);
    return status;
}

Test(nan_setting, a_function_follows_it_unless_its_options_decide) {
    frit_options *options = frit_options_new();
    cr_assert_eq(frit_options_set_debug_nans(options, false), FRIT_OK);
    frit_function *follows = frit_function_new(trace_root, NULL, NULL);
    frit_function *decided = frit_function_new(trace_root, NULL, options);
    setenv("FRIT_DEBUG_NANS", "yes", 1);
    cr_expect_eq(call_on_negative(follows), FRIT_ERROR_VALUE);
    cr_expect(strstr(frit_last_error(), "FRIT_DEBUG_NANS is \"yes\""));
    setenv("FRIT_DEBUG_NANS", "1", 1);
    cr_expect_eq(call_on_negative(follows), FRIT_ERROR_NAN);
    cr_expect_eq(call_on_negative(decided), FRIT_OK);
    frit_set_debug_nans(false);
    cr_expect_eq(call_on_negative(follows), FRIT_OK);
    cr_expect_eq(frit_options_set_debug_nans(NULL, true), FRIT_ERROR_VALUE);
    frit_function_free(follows);
    frit_function_free(decided);
    frit_options_free(options);
}
