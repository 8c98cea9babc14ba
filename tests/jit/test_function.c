/* The function cache: what compiles anew, and who waits for whom. */
#include "../runtime/handmade.h"

#include <frit/frit.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int traces;

static void twice(const frit_trace *trace) {
    traces++;
    frit_output(trace->graph, frit_add(trace->arguments[0], trace->arguments[0]));
}

/* Calls a function of one argument and one result, and frees both. */
static frit_status call_on(frit_function *function, frit_buffer *argument) {
    frit_buffer *result = NULL;
    frit_status status = frit_function_call(function, &argument, 1, &result, 1);
    free_buffers((frit_buffer *[]){argument, result}, 2);
    return status;
}

static frit_buffer *zeros(int64_t length) {
    return frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(length), NULL);
}

Test(function, each_signature_compiles_once) {
    frit_function *function = frit_function_new(twice, NULL, NULL);
    for (int round = 0; round < 3; round++) {
        frit_buffer *arguments[] = {zeros(4),
                                    zeros(5),
                                    frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(4, 1), NULL),
                                    frit_buffer_new(FRIT_INT32, FRIT_SHAPE(4), NULL),
                                    frit_buffer_new(FRIT_FLOAT64, FRIT_SCALAR, NULL),
                                    frit_buffer_from_float(round)};
        for (int i = 0; i < 6; i++)
            cr_assert_eq(call_on(function, arguments[i]), FRIT_OK, "%s", frit_last_error());
    }
    cr_expect(traces == 6 && frit_function_compiles(function) == 6);
    cr_expect_eq(frit_function_calls(function), 18);
    frit_function_free(function);
}

Test(function, the_thread_setting_counts_unless_options_fix_it) {
    frit_options *options = frit_options_new();
    frit_options_set_threads(options, 2);
    frit_function *following = frit_function_new(twice, NULL, NULL);
    frit_function *fixed = frit_function_new(twice, NULL, options);
    frit_options_free(options);
    for (int round = 0; round < 4; round++) {
        frit_set_threads(1 + round % 2);
        cr_assert(!call_on(following, zeros(4)) && !call_on(fixed, zeros(4)));
    }
    cr_expect(frit_function_compiles(following) == 2 && frit_function_compiles(fixed) == 1);
    setenv("FRIT_THREADS", "many", 1);
    frit_set_threads(0);
    EXPECT_ERROR(call_on(following, zeros(4)), FRIT_ERROR_VALUE, "FRIT_THREADS");
    frit_function_free(following);
    frit_function_free(fixed);
}

static void scale(const frit_trace *trace) {
    frit_value *factor = trace->statics ? frit_float(trace->graph, *(const double *)trace->statics)
                                        : trace->arguments[1];
    frit_output(trace->graph, frit_multiply(trace->arguments[0], factor));
}

Test(function, static_bytes_choose_programs_that_outlive_the_function) {
    frit_function *function = frit_function_new(scale, NULL, NULL);
    frit_buffer *x = vector(1, 2, 3, 4);
    const double factors[] = {3, 0.0, -0.0, 3};
    frit_program *programs[4];
    for (int i = 0; i < 4; i++) {
        double factor = factors[i];
        programs[i] = frit_function_program(function, &x, 1, &factor, sizeof factor);
    }
    cr_expect(programs[0] == programs[3] && frit_function_compiles(function) == 3);
    frit_function_free(function);
    frit_buffer *result = NULL;
    cr_assert_eq(frit_program_run(programs[0], &x, 1, &result, 1), FRIT_OK);
    cr_expect(holds(result, 3, 6, 9, 12));
    for (int i = 0; i < 4; i++)
        frit_program_free(programs[i]);
    free_buffers((frit_buffer *[]){x, result}, 2);
}

Test(function, a_host_number_is_a_weak_run_time_input) {
    frit_function *function = frit_function_new(scale, NULL, NULL);
    for (int factor = 2; factor < 5; factor++) {
        frit_buffer *in[] = {vector(1, 0, 0, 0), frit_buffer_from_float(factor)};
        frit_buffer *result = NULL;
        cr_assert_eq(frit_function_call(function, in, 2, &result, 1), FRIT_OK);
        cr_expect(holds(result, (float)factor, 0, 0, 0));
        free_buffers((frit_buffer *[]){in[0], in[1], result}, 3);
    }
    cr_expect_eq(frit_function_compiles(function), 1);
    frit_function_free(function);
}

static void fail_at_first(const frit_trace *trace) {
    if (traces == 0)
        frit_graph_fail(trace->graph, FRIT_ERROR_TYPE, "not yet");
    twice(trace);
}

Test(function, a_failed_trace_is_not_cached) {
    frit_function *function = frit_function_new(fail_at_first, NULL, NULL);
    EXPECT_ERROR(call_on(function, zeros(4)), FRIT_ERROR_TYPE, "not yet");
    cr_expect_eq(frit_function_compiles(function), 0);
    cr_expect_eq(call_on(function, zeros(4)), FRIT_OK);
    frit_function_free(function);
}

static void add_an_input(const frit_trace *trace) {
    frit_output(trace->graph, frit_input(trace->graph, FRIT_FLOAT32, FRIT_SCALAR));
}

Test(function, bad_input_is_named) {
    frit_function *function = frit_function_new(add_an_input, NULL, NULL);
    EXPECT_ERROR(status_of(frit_function_new(NULL, NULL, NULL)), FRIT_ERROR_VALUE, "tracer");
    EXPECT_ERROR(call_on(NULL, zeros(4)), FRIT_ERROR_VALUE, "function is NULL");
    EXPECT_ERROR(call_on(function, NULL), FRIT_ERROR_VALUE, "argument 0 is NULL");
    EXPECT_ERROR(frit_function_call(function, NULL, -1, NULL, 0), FRIT_ERROR_VALUE, "negative");
    EXPECT_ERROR(status_of(frit_function_program(function, NULL, 0, NULL, 8)), FRIT_ERROR_VALUE,
                 "static bytes");
    EXPECT_ERROR(call_on(function, zeros(4)), FRIT_ERROR_VALUE, "inputs of its own");
    frit_function_free(function);
}

static frit_function *shared;

/* Calls its own function, on a length that is greater by *user, until that would be 0. */
static void recur(const frit_trace *trace) {
    int64_t length = frit_value_shape(trace->arguments[0]).dims[0] + *(int *)trace->user;
    if (length && call_on(shared, zeros(length)))
        frit_graph_fail(trace->graph, frit_last_status(), frit_last_error());
    twice(trace);
}

Test(function, a_tracer_may_call_its_own_function) {
    int change = -1;
    shared = frit_function_new(recur, &change, NULL);
    cr_expect_eq(call_on(shared, zeros(3)), FRIT_OK);
    cr_expect_eq(frit_function_compiles(shared), 3);
    change = 0;
    EXPECT_ERROR(call_on(shared, zeros(9)), FRIT_ERROR_VALUE, "signature being traced");
    change = 1;
    EXPECT_ERROR(call_on(shared, zeros(9)), FRIT_ERROR_LIMIT, "nested more than 64");
    frit_function_free(shared);
}

/* Takes the length, and leaves the status. */
static void *call_shared(void *length) {
    *(int *)length = (int)call_on(shared, zeros(*(int *)length));
    return NULL;
}

static void call_from_threads(int *lengths, int count) {
    pthread_t threads[16];
    for (int i = 0; i < count; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, call_shared, &lengths[i]), 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void wait_for_twelve_calls(const frit_trace *trace) {
    while (frit_function_calls(shared) < 12)
        usleep(1000);
    twice(trace);
}

Test(function, threads_that_want_one_program_compile_it_once) {
    shared = frit_function_new(wait_for_twelve_calls, NULL, NULL);
    int lengths[12] = {1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3};
    call_from_threads(lengths, 12);
    for (int i = 0; i < 12; i++)
        cr_expect_eq(lengths[i], FRIT_OK);
    cr_expect_eq(traces, 3);
    frit_function_free(shared);
}

static void need_the_other_length(const frit_trace *trace) {
    for (traces++; traces < 2;)
        usleep(1000);
    if (call_on(shared, zeros(3 - frit_value_shape(trace->arguments[0]).dims[0])))
        frit_graph_fail(trace->graph, frit_last_status(), frit_last_error());
}

Test(function, tracers_that_need_each_other_fail_rather_than_wait) {
    shared = frit_function_new(need_the_other_length, NULL, NULL);
    int lengths[] = {1, 2};
    call_from_threads(lengths, 2);
    cr_expect(lengths[0] == FRIT_ERROR_VALUE && lengths[1] == FRIT_ERROR_VALUE);
    frit_function_free(shared);
}

static atomic_bool is_tracing;
static atomic_bool has_forked;

static void wait_for_fork(const frit_trace *trace) {
    for (is_tracing = true; !has_forked;)
        usleep(1000);
    twice(trace);
}

Test(function, a_child_does_not_wait_for_its_parents_trace) {
    shared = frit_function_new(wait_for_fork, NULL, NULL);
    int length = 4;
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, call_shared, &length), 0);
    while (!is_tracing)
        usleep(1000);
    pid_t child = fork();
    has_forked = true;
    if (child == 0) {
        alarm(60);
        _exit(call_on(shared, zeros(4)));
    }
    int status = 0;
    cr_expect(waitpid(child, &status, 0) == child && status == 0, "status %d", status);
    pthread_join(thread, NULL);
    cr_expect_eq(length, FRIT_OK);
    frit_function_free(shared);
}
