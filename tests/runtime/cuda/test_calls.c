/* Calls on a GPU: what they cost, and on which device and thread they may be made. */
#include "common.h"

#include <cuda.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

Test(cuda_calls, a_steady_step_is_one_graph_launch) {
    enum { STEPS = 4100 }; /* more than there are statuses */
    static const char *const constant[] = {"launches",         "instantiations", "waits",
                                           "allocations",      "bytes_to_host",  "bytes_to_device",
                                           "host_allocations", "bytes_on_device"};
    frit_function *step = frit_function_new(trace_accumulate, NULL, NULL);
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    frit_buffer *result = call_with_number(step, total, 0);
    int64_t before[8];
    for (int i = 0; i < 8; i++)
        before[i] = standin_count(constant[i]);
    float sum = 0;
    for (int i = 0; i < STEPS; i++) {
        frit_buffer *next = call_with_number(step, total, i % 7);
        frit_buffer_free(result);
        result = next;
        sum += (float)(i % 7);
        if (i == 1000) /* later, the queue fills and is run */
            cr_expect_eq(standin_count("kernels"), 0, "the host was meant to be far ahead");
    }
    for (int i = 0; i < 8; i++)
        cr_expect_eq(standin_count(constant[i]), before[i], "%s", constant[i]);
    cr_expect_eq(standin_count("graph_launches"), 1 + STEPS);
    cr_expect(holds(total, sum, sum + 1, sum + 2, sum + 3));
    cr_expect(holds(result, 2 * sum, 2 * sum + 2, 2 * sum + 4, 2 * sum + 6));
    cr_expect_eq(frit_function_compiles(step), 1);
    free_buffers(ARGUMENTS(total, result));
    frit_function_free(step);
    cr_expect_eq(standin_count("graphs"), 0);
    expect_no_faults();
}

Test(cuda_calls, new_batches_and_results_need_no_wait_and_no_new_graph) {
    enum { STEPS = 50 };
    frit_function *add = frit_function_new(trace_add, NULL, NULL);
    frit_buffer *base = gpu_vector(0, 100, 200, 300);
    frit_buffer *results[STEPS];
    for (int i = 0; i < STEPS; i++) {
        frit_buffer *batch = gpu_vector((float)i, 1, 2, (float)-i);
        results[i] = call(add, ARGUMENTS(base, batch));
        frit_buffer_free(batch);
    }
    cr_expect_eq(standin_count("waits"), 0);
    cr_expect_eq(standin_count("instantiations"), 1);
    for (int i = 0; i < STEPS; i++)
        cr_expect(holds(results[i], (float)i, 101, 202, 300 - (float)i), "step %d", i);
    free_buffers(results, STEPS);
    frit_buffer_free(base);
    frit_function_free(add);
    expect_no_faults();
}

static void trace_sum_of_all(const frit_trace *trace) {
    frit_value *sum = trace->arguments[0];
    for (int i = 1; i < trace->argument_count; i++)
        sum = frit_add(sum, trace->arguments[i]);
    frit_check(frit_less(sum, frit_float(trace->graph, 1e6)), FRIT_ERROR_VALUE, "huge");
    frit_output(trace->graph, sum);
}

Test(cuda_calls, a_table_may_outgrow_a_kernels_parameters) {
    enum { COUNT = 300 };
    frit_function *sum = frit_function_new(trace_sum_of_all, NULL, NULL);
    frit_buffer *arguments[COUNT];
    for (int i = 0; i < COUNT; i++)
        arguments[i] = i % 2 ? frit_buffer_from_float(i) : gpu_vector(0, 1, 2, 3);
    frit_buffer *first = call(sum, arguments, COUNT);
    MUST(frit_buffer_write(arguments[COUNT - 1], &(double){1e6}, sizeof(double)));
    frit_buffer *second = call(sum, arguments, COUNT);
    cr_expect(holds(first, 22500, 22650, 22800, 22950));
    EXPECT_ERROR(frit_buffer_read(second, (float[LENGTH]){0}, 16), FRIT_ERROR_VALUE, "huge");
    free_buffers(arguments, COUNT);
    free_buffers(ARGUMENTS(first, second));
    frit_function_free(sum);
    expect_no_faults();
}

Test(cuda_calls, a_function_follows_its_arguments) {
    static const char *const devices[] = {"cpu", "cuda:0", "cuda:1", "cuda:2"};
    cr_assert_eq(frit_cuda_device_count(), 3);
    cr_expect_str_eq(frit_device_name("cuda"), "cuda:0");
    EXPECT_ERROR(status_of(frit_device_name("cuda:3")), FRIT_ERROR_VALUE, "finds 3");
    frit_function *add = frit_function_new(trace_add, NULL, NULL);
    frit_buffer *x = vector(0, 1, 2, 3);
    for (int i = 0; i < 8; i++) {
        frit_buffer *moved = made(frit_buffer_to_device(x, devices[i % 4]));
        frit_buffer_free(x);
        x = call_with_number(add, moved, 1);
        frit_buffer_free(moved);
        cr_expect_str_eq(frit_buffer_device(x), devices[i % 4]);
    }
    cr_expect(holds(x, 8, 9, 10, 11));
    cr_expect_eq(frit_function_compiles(add), 4);
    EXPECT_ERROR(status_of(frit_buffer_data(x)), FRIT_ERROR_VALUE, "is on cuda:2");
    frit_buffer_free(x);
    frit_function_free(add);
    expect_no_faults();
}

Test(cuda_calls, devices_are_never_mixed) {
    frit_function *add = frit_function_new(trace_add, NULL, NULL);
    frit_buffer *host = vector(0, 0, 0, 0);
    frit_buffer *first = gpu_vector(0, 0, 0, 0);
    frit_buffer *second = vector_on("cuda:1", 0, 0, 0, 0);
    frit_buffer *result = NULL;
    EXPECT_ERROR(frit_function_call(add, ARGUMENTS(host, first), &result, 1), FRIT_ERROR_VALUE,
                 "is on cpu, but argument 1 (float32[4]) is on cuda:0");
    EXPECT_ERROR(frit_function_call(add, ARGUMENTS(first, second), &result, 1), FRIT_ERROR_VALUE,
                 "cuda:1");
    frit_program *program = frit_function_program(add, ARGUMENTS(first, first), NULL, 0);
    EXPECT_ERROR(frit_program_run(program, ARGUMENTS(host, host), &result, 1), FRIT_ERROR_VALUE,
                 "compiled for CUDA");
    EXPECT_ERROR(frit_program_run(program, ARGUMENTS(second, second), &result, 1),
                 FRIT_ERROR_UNSUPPORTED, "sm_90, but cuda:1 is sm_75");
    frit_program_free(program);
    free_buffers(ARGUMENTS(host, first, second));
    frit_function_free(add);
    expect_no_faults();
}

Test(cuda_calls, without_arrays_the_target_chooses_the_device) {
    frit_options *options = frit_options_new();
    MUST(frit_options_set_target(options, "cuda:1"));
    frit_function *add = frit_function_new(trace_add, NULL, options);
    frit_buffer *two = frit_buffer_from_int(2);
    frit_buffer *sum = call_with_number(add, two, 0.5);
    double item = 0;
    MUST(frit_buffer_item(sum, &item));
    cr_expect_eq(item, 2.5);
    cr_expect_str_eq(frit_buffer_device(sum), "cuda:1");
    free_buffers(ARGUMENTS(two, sum));
    frit_function_free(add);
    frit_options_free(options);
    expect_no_faults();
}

Test(cuda_calls, shared_memory_is_copied_before_it_changes) {
    frit_function *step = frit_function_new(trace_accumulate, NULL, NULL);
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    frit_buffer *before = frit_buffer_share(total);
    frit_buffer_free(call(step, ARGUMENTS(total, total)));
    frit_buffer *after = frit_buffer_share(total);
    MUST(frit_buffer_write(total, (float[]){9, 9, 9, 9}, 16));
    cr_expect(holds(before, 0, 1, 2, 3) && holds(after, 0, 2, 4, 6) && holds(total, 9, 9, 9, 9));
    free_buffers(ARGUMENTS(total, before, after));
    frit_function_free(step);
    expect_no_faults();
}

static void *accumulate_alone(void *step) {
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    bool is_right = true;
    for (int i = 1; i <= 100; i++) {
        frit_buffer_free(call_with_number(step, total, 1));
        float sum = (float)i;
        is_right &= i % 25 || holds(total, sum, sum + 1, sum + 2, sum + 3);
    }
    frit_buffer_free(total);
    CUcontext current = NULL;
    return is_right && !cuCtxGetCurrent(&current) && !current ? step : NULL;
}

Test(cuda_calls, threads_share_a_function_and_are_left_with_no_context) {
    frit_function *step = frit_function_new(trace_accumulate, NULL, NULL);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, accumulate_alone, step), 0);
    for (int i = 0; i < 4; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        cr_expect_eq(result, step);
    }
    cr_expect_eq(standin_count("instantiations"), 1);
    frit_function_free(step);
    expect_no_faults();
}

static bool is_refused_for_fork(frit_status status) {
    return status == FRIT_ERROR_UNSUPPORTED && strstr(frit_last_error(), "forked");
}

Test(cuda_calls, a_forked_child_is_refused_at_once) {
    frit_function *add = frit_function_new(trace_add, NULL, NULL);
    frit_buffer *x = gpu_vector(0, 1, 2, 3);
    frit_buffer *y = call(add, ARGUMENTS(x, x));
    pid_t child = fork();
    if (!child) {
        frit_buffer *result = NULL;
        frit_buffer *host = vector(1, 1, 1, 1);
        bool is_right = is_refused_for_fork(frit_buffer_read(y, (float[LENGTH]){0}, 16)) &&
                        is_refused_for_fork(frit_function_call(add, ARGUMENTS(x, x), &result, 1)) &&
                        is_refused_for_fork(frit_memory_release("cuda")) &&
                        !frit_function_call(add, ARGUMENTS(host, host), &result, 1) &&
                        holds(result, 2, 2, 2, 2);
        free_buffers(ARGUMENTS(x, y));
        frit_function_free(add);
        _exit(!is_right || standin_count("faults"));
    }
    int status = -1;
    waitpid(child, &status, 0);
    cr_expect_eq(status, 0);
    cr_expect(holds(y, 0, 2, 4, 6));
    free_buffers(ARGUMENTS(x, y));
    frit_function_free(add);
    expect_no_faults();
}

Test(cuda_calls, an_old_driver_is_named) {
    standin_set("driver_version", 11080);
    EXPECT_ERROR(status_of(frit_device_name("cuda")), FRIT_ERROR_UNSUPPORTED, "CUDA 11.8");
}

Test(cuda_calls, a_driver_without_devices_is_named) {
    standin_set("devices", 0);
    cr_expect_eq(frit_cuda_device_count(), 0);
    EXPECT_ERROR(frit_synchronize("cuda"), FRIT_ERROR_UNSUPPORTED, "CUDA_ERROR_NO_DEVICE");
}

/* Whichever of the driver's calls fails, nothing changes and a second try works. */
Test(cuda_calls, each_failure_of_the_driver_is_survived) {
    frit_function *step = frit_function_new(trace_accumulate, NULL, NULL);
    frit_buffer *total = NULL;
    int failures = 0;
    for (; !total; failures += !total) {
        standin_set("fail_call", 1 + failures / 2);
        total = frit_buffer_new_on("cuda", FRIT_FLOAT32, FRIT_SHAPE(4), (float[]){0, 1, 2, 3});
    }
    cr_expect_gt(failures, 2);
    frit_buffer *result = NULL;
    for (failures = 0; !result; failures += !result) {
        standin_set("fail_call", 1 + failures / 2);
        if (frit_function_call(step, ARGUMENTS(total, total), &result, 1))
            cr_assert(frit_last_status() == FRIT_ERROR_MEMORY && holds(total, 0, 1, 2, 3), "%s",
                      frit_last_error());
    }
    cr_expect_gt(failures, 2);
    standin_set("fail_call", 0);
    cr_expect(holds(total, 0, 2, 4, 6) && holds(result, 0, 4, 8, 12));
    free_buffers(ARGUMENTS(total, result));
    frit_function_free(step);
    cr_expect_eq(gpu_usage().in_use, 0);
    cr_expect_eq(standin_count("graphs"), 0);
    expect_no_faults();
}
