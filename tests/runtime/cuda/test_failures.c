/* Checks that fail on a GPU, after their call has returned. */
#include "common.h"
#include "runtime/cuda/gpu.h"

static frit_function *step, *add;

static void make_functions(void) {
    step = frit_function_new(trace_accumulate, NULL, NULL);
    add = frit_function_new(trace_add, NULL, NULL);
}

static void free_functions(void) {
    frit_function_free(step);
    frit_function_free(add);
}

TestSuite(cuda_failures, .init = make_functions, .fini = free_functions);

static frit_status try_read(const frit_buffer *buffer) {
    return frit_buffer_read(buffer, (float[LENGTH]){0}, LENGTH * sizeof(float));
}

static void run_step(frit_buffer *total, double x) {
    frit_buffer_free(call_with_number(step, total, x));
}

Test(cuda_failures, a_result_is_void_for_good_and_the_argument_is_unchanged) {
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    frit_buffer *result = call_with_number(step, total, 5000);
    for (int i = 0; i < 2; i++)
        EXPECT_ERROR(try_read(result), FRIT_ERROR_VALUE, "huge");
    EXPECT_ERROR(status_of(frit_buffer_to_device(result, "cpu")), FRIT_ERROR_VALUE, "huge");
    frit_buffer *sum = NULL;
    EXPECT_ERROR(frit_function_call(add, ARGUMENTS(result, total), &sum, 1), FRIT_ERROR_VALUE,
                 "huge");
    cr_expect(holds(total, 0, 1, 2, 3));
    run_step(total, 1);
    cr_expect(holds(total, 1, 2, 3, 4));
    MUST(frit_synchronize("cuda"));
    MUST(frit_buffer_write(result, (float[]){7, 7, 7, 7}, 16));
    cr_expect(holds(result, 7, 7, 7, 7));
    free_buffers(ARGUMENTS(total, result));
    expect_no_faults();
}

Test(cuda_failures, a_loop_stops_at_its_first_failure) {
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    for (int i = 0; i < 200; i++)
        run_step(total, i == 10 ? -1 : i == 20 ? 5000 : 1);
    cr_expect_eq(standin_count("waits"), 0);
    EXPECT_ERROR(try_read(total), FRIT_ERROR_INDEX, "negative");
    cr_expect(holds(total, 10, 11, 12, 13));
    MUST(frit_synchronize("cuda"));
    frit_buffer_free(total);
    expect_no_faults();
}

Test(cuda_failures, they_follow_the_data_and_nothing_else) {
    frit_buffer *bad = gpu_vector(0, 1, 2, 3);
    frit_buffer *good = gpu_vector(0, 1, 2, 3);
    frit_buffer *earlier = call_with_number(step, bad, 1);
    frit_buffer *spoilt = call_with_number(step, bad, -1);
    frit_buffer *unrelated = call_with_number(step, good, 1);
    frit_buffer *derived = call(add, ARGUMENTS(unrelated, spoilt));
    frit_buffer_free(spoilt);
    frit_function_free(step);
    step = NULL;
    cr_expect(holds(earlier, 2, 4, 6, 8) && holds(unrelated, 2, 4, 6, 8));
    EXPECT_ERROR(try_read(derived), FRIT_ERROR_INDEX, "negative");
    cr_expect(holds(bad, 1, 2, 3, 4), "one failure is reported once");
    free_buffers(ARGUMENTS(bad, good, earlier, unrelated, derived));
    expect_no_faults();
}

Test(cuda_failures, a_result_outlasts_a_failed_update_of_it) {
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    frit_buffer *result = call_with_number(step, total, 1);
    run_step(result, -1);
    EXPECT_ERROR(try_read(result), FRIT_ERROR_INDEX, "negative");
    cr_expect(holds(result, 2, 4, 6, 8));
    free_buffers(ARGUMENTS(total, result));
    expect_no_faults();
}

Test(cuda_failures, those_that_no_buffer_remembers_are_not_lost) {
    for (int i = 0; i < 100; i++) {
        frit_buffer *total = gpu_vector(0, 0, 0, 0);
        run_step(total, i == 3 ? 5000 : i == 50 || i == 99 ? -1 : 1);
        frit_buffer_free(total);
    }
    EXPECT_ERROR(frit_synchronize("cuda"), FRIT_ERROR_VALUE, "huge");
    for (int i = 0; i < 2; i++)
        EXPECT_ERROR(frit_synchronize("cuda"), FRIT_ERROR_INDEX, "negative");
    MUST(frit_synchronize("cuda"));
    expect_no_faults();
}

Test(cuda_failures, any_number_of_them_may_go_unread) {
    enum { COUNT = STATUS_SLOTS + 100 }; /* so that the log is read in two parts */
    for (int i = 0; i < COUNT; i++) {
        frit_buffer *total = gpu_vector(0, 0, 0, 0);
        run_step(total, i == COUNT - 10 ? 5000 : -1);
        frit_buffer_free(total);
    }
    for (int i = 0; i < COUNT; i++)
        cr_assert_eq(frit_synchronize("cuda"),
                     i == COUNT - 10 ? FRIT_ERROR_VALUE : FRIT_ERROR_INDEX);
    MUST(frit_synchronize("cuda"));
    expect_no_faults();
}

static void trace_named_check(const frit_trace *trace) {
    frit_value *x = trace->arguments[1];
    frit_check(frit_greater_equal(x, frit_float(trace->graph, 0)), FRIT_ERROR_INDEX, trace->user);
    trace_add(trace);
}

Test(cuda_failures, a_message_lasts_as_long_as_its_program_or_its_failure) {
    frit_buffer *x = gpu_vector(0, 1, 2, 3);
    char *messages[] = {"first", "second", "third"};
    frit_function *functions[3];
    frit_buffer *results[3];
    for (int i = 0; i < 3; i++) {
        if (i == 2) /* whose check's number the third then takes */
            frit_function_free(functions[0]);
        functions[i] = frit_function_new(trace_named_check, messages[i], NULL);
        results[i] = call_with_number(functions[i], x, -1);
    }
    frit_function_free(functions[1]);
    frit_function_free(functions[2]);
    cr_expect_null(gpu_of(x->storage->device)->errors.blocks);
    for (int i = 0; i < 3; i++)
        EXPECT_ERROR(try_read(results[i]), FRIT_ERROR_INDEX, messages[i]);
    free_buffers(results, 3);
    frit_buffer_free(x);
    expect_no_faults();
}

Test(cuda_failures, any_number_of_results_may_go_unread) {
    enum { COUNT = STATUS_SLOTS + 100, FAILING = COUNT - 50 };
    static frit_buffer *results[COUNT];
    frit_buffer *total = gpu_vector(0, 0, 0, 0);
    for (int i = 0; i < COUNT; i++)
        results[i] = call_with_number(step, total, i == FAILING ? -1 : 1);
    cr_expect_eq(standin_count("bytes_to_host"), sizeof(StatusPage), "it settles once, when full");
    cr_expect(holds(results[0], 2, 2, 2, 2));
    cr_expect(holds(results[FAILING - 1], 2 * FAILING, 2 * FAILING, 2 * FAILING, 2 * FAILING));
    EXPECT_ERROR(try_read(results[FAILING]), FRIT_ERROR_INDEX, "negative");
    EXPECT_ERROR(try_read(results[COUNT - 1]), FRIT_ERROR_INDEX, "negative");
    free_buffers(results, COUNT);
    frit_buffer_free(total);
    expect_no_faults();
}

static void trace_donating_add(const frit_trace *trace) {
    frit_value *x = trace->arguments[1];
    frit_check(frit_greater_equal(x, frit_float(trace->graph, 0)), FRIT_ERROR_INDEX, "negative");
    frit_donate(trace->arguments[0]);
    trace_add(trace);
}

Test(cuda_failures, a_donated_argument_comes_back) {
    frit_function *donating = frit_function_new(trace_donating_add, NULL, NULL);
    frit_buffer *first = gpu_vector(0, 1, 2, 3);
    frit_buffer *second = call_with_number(donating, first, 1);
    frit_buffer *third = call_with_number(donating, second, -1);
    frit_buffer *fourth = call_with_number(donating, third, 1);
    cr_expect_eq(standin_count("bytes_on_device"), 0, "each call was meant to work in place");
    EXPECT_ERROR(try_read(fourth), FRIT_ERROR_INDEX, "negative");
    MUST(frit_buffer_write(fourth, (float[]){7, 7, 7, 7}, 16));
    EXPECT_ERROR(try_read(first), FRIT_ERROR_VALUE, "donated");
    EXPECT_ERROR(try_read(third), FRIT_ERROR_INDEX, "negative");
    frit_buffer *retried = call_with_number(donating, second, 10);
    cr_expect(holds(retried, 11, 12, 13, 14));
    free_buffers(ARGUMENTS(first, second, third, fourth, retried));
    frit_function_free(donating);
    cr_expect_eq(gpu_usage().in_use, 0);
    expect_no_faults();
}
