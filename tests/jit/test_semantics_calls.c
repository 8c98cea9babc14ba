/* What users can rely on when they call compiled code: layouts, donation, failures, the cache, and
 * the state of the process. */
#include "base/integer.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(calls, .fini = release_test_objects);

enum { MILLION = 1000000 };

static frit_value *twice(frit_value *x) {
    return frit_multiply(frit_int(frit_value_graph(x), 2), x);
}

/* 0, 1, 2, ... */
static frit_buffer *counting(frit_shape shape) {
    Array array = array_new((Type){FRIT_FLOAT32, shape});
    for (int64_t i = 0; i < array_elements(&array); i++)
        array_set_number(&array, i, (double)i);
    return test_upload(&array);
}

static const void *address_of(const frit_buffer *buffer) {
    const void *address = NULL;
    frit_buffer_free(frit_buffer_lend(buffer, FRIT_STREAM_NONE, &address));
    cr_assert(address, "%s", frit_last_error());
    return address;
}

/* On the CPU the memory is read-only, so a write in place would crash. */
Test(calls, any_layout_gives_the_same_result) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    static const struct {
        int offset;
        int64_t strides[2];
        const char *result;
    } layouts[] = {
        {0, {8, 4}, "float32[2, 2] 0 2 4 6"}, {12, {-8, -4}, "float32[2, 2] 6 4 2 0"},
        {0, {4, 8}, "float32[2, 2] 0 4 2 6"}, {4, {16, 8}, "float32[2, 2] 2 6 10 14"},
        {8, {0, 4}, "float32[2, 2] 4 6 4 6"}, {65, {8, 4}, "float32[2, 2] 0 2 4 6"},
    };
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(page, MAP_FAILED);
    memcpy(page, numbers, sizeof numbers);
    memcpy(page + 65, numbers, sizeof numbers);
    cr_assert_eq(mprotect(page, 4096, PROT_READ), 0);
    const Array whole = {{FRIT_UINT8, FRIT_SHAPE(4096)}, page};
    const char *memory = test_device_is_gpu() ? address_of(test_upload(&whole)) : page;
    int usable = COUNT_OF(layouts) - test_device_is_gpu(); /* a GPU refuses the unaligned one */
    for (int donate = 0; donate < 2; donate++) {
        frit_graph *graph = test_graph();
        frit_value *x = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(2, 2));
        if (donate)
            frit_donate(x);
        frit_output(graph, twice(x));
        frit_program *program = test_compile(graph, 1, false);
        for (int i = 0; i < usable; i++) {
            frit_buffer *view = test_adopt(frit_buffer_borrow_on(
                test_device(), FRIT_STREAM_NONE, FRIT_FLOAT32, FRIT_SHAPE(2, 2),
                memory + layouts[i].offset, layouts[i].strides, NULL, NULL));
            expect_buffer(test_run(program, &view)[0], layouts[i].result);
        }
    }
}

Test(calls, a_result_outlives_later_calls) {
    frit_buffer *state = test_buffer("float32[2] 1 2");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, state);
    frit_output(graph, x);
    frit_output(graph, twice(x));
    frit_update(x, twice(x));
    frit_program *program = test_compile(graph, 1, false);
    frit_buffer **first = test_run(program, &state);
    frit_buffer *snapshot = test_adopt(frit_buffer_share(state));
    test_run(program, &state);
    expect_buffer(state, "float32[2] 4 8");
    expect_buffer(snapshot, "float32[2] 2 4");
    expect_buffer(first[0], "float32[2] 1 2");
    expect_buffer(first[1], "float32[2] 2 4");
}

static void expect_shift_in_place(int64_t length, int threads) {
    frit_buffer *buffer = counting(FRIT_SHAPE(length));
    const void *memory = address_of(buffer);
    frit_value *x = input_like(test_graph(), buffer);
    frit_donate(x);
    frit_value *head = frit_slice(x, &(frit_range){0, -1, 1}, 1);
    frit_value *shifted = frit_slice_set(x, &(frit_range){1, INT64_MAX, 1}, 1, head);
    frit_buffer *result = test_evaluate(shifted, threads, &buffer);
    const float *numbers = (const float *)buffer_contents(result).data;
    int64_t wrong = 0;
    for (int64_t i = 0; i < length; i++)
        wrong += numbers[i] != (float)max64(0, i - 1);
    cr_expect_eq(wrong, 0);
    cr_expect_eq(address_of(result), memory, "the result is not in the donated memory");
}

Test(calls, a_donated_argument_may_overlap_its_result) {
    expect_shift_in_place(4, 1);
    expect_shift_in_place(MILLION, 1);
    expect_shift_in_place(MILLION, 3);
}

Test(calls, a_matrix_is_updated_with_its_own_square) {
    frit_buffer *matrix = test_buffer("float32[2, 2] 1 2 3 4");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, matrix);
    frit_update(x, frit_matrix_transpose(frit_matmul(x, x)));
    test_run(test_compile(graph, 2, false), &matrix);
    expect_buffer(matrix, "float32[2, 2] 7 15 10 22");
}

static frit_program *compile_swap(void) {
    frit_graph *graph = test_graph();
    frit_value *a = frit_input(graph, FRIT_INT32, FRIT_SHAPE(2));
    frit_value *b = frit_input(graph, FRIT_INT32, FRIT_SHAPE(2));
    frit_donate(a);
    frit_donate(b);
    frit_output(graph, b);
    frit_output(graph, a);
    return test_compile(graph, 1, false);
}

Test(calls, donated_arguments_come_back_swapped_and_are_spent) {
    frit_program *swap = compile_swap();
    frit_buffer *arguments[] = {test_buffer("int32[2] 1 2"), test_buffer("int32[2] 3 4")};
    frit_buffer **results = test_run(swap, arguments);
    expect_buffer(results[0], "int32[2] 3 4");
    expect_buffer(results[1], "int32[2] 1 2");
    frit_buffer *unused[2];
    cr_expect_eq(frit_program_run(swap, arguments, 2, unused, 2), FRIT_ERROR_VALUE);
    cr_expect_eq(frit_buffer_read(arguments[0], (int32_t[2]){0}, 8), FRIT_ERROR_VALUE);
}

Test(calls, donating_a_buffer_twice_is_an_error) {
    frit_buffer *x = test_buffer("int32[2] 1 2");
    frit_buffer *unused[2];
    cr_expect_eq(frit_program_run(compile_swap(), (frit_buffer *[]){x, x}, 2, unused, 2),
                 FRIT_ERROR_VALUE);
    expect_buffer(x, "int32[2] 1 2");
}

Test(calls, an_updated_buffer_may_also_be_read_as_another_argument) {
    frit_buffer *buffer = test_buffer("float32[4] 1 2 3 4");
    frit_graph *graph = test_graph();
    frit_value *a = input_like(graph, buffer);
    frit_value *b = input_like(graph, buffer);
    frit_update(a, frit_add(twice(a), frit_flip(b, FRIT_ALL_AXES)));
    test_run(test_compile(graph, 1, false), (frit_buffer *[]){buffer, buffer});
    expect_buffer(buffer, "float32[4] 6 7 8 9");
}

/* On a GPU, the failure may come to light only when the result is read. */
static void expect_failure(const frit_program *program, frit_buffer *const *arguments,
                           frit_status status, const char *words) {
    frit_buffer *result = arguments[0];
    frit_status outcome =
        frit_program_run(program, arguments, frit_program_argument_count(program), &result, 1);
    if (!outcome && test_device_is_gpu()) {
        size_t bytes = frit_buffer_bytes(test_adopt(result));
        outcome = frit_buffer_read(result, NEW_ARRAY(test_arena(), char, bytes), bytes);
    } else {
        cr_expect_null(result);
    }
    cr_expect_eq(outcome, status);
    cr_expect(strstr(frit_last_error(), words), "\"%s\" lacks \"%s\"", frit_last_error(), words);
}

/* The failing op comes last, and the writes in place do not depend on it. */
Test(calls, a_failed_call_leaves_its_arguments_as_they_were) {
    static const char *const bad_indices[] = {"int64[2] 0 1000000", "int64[2] -1000001 0",
                                              "int64[2] 0x100000000 0x8000000000000000"};
    frit_buffer *arguments[] = {counting(FRIT_SHAPE(MILLION)), counting(FRIT_SHAPE(MILLION)), NULL};
    Array before = buffer_contents(arguments[0]);
    frit_graph *graph = test_graph();
    frit_value *donated = input_like(graph, arguments[0]);
    frit_value *updated = input_like(graph, arguments[1]);
    frit_donate(donated);
    frit_output(graph, twice(donated));
    frit_update(updated, twice(updated));
    frit_take(twice(updated), frit_input(graph, FRIT_INT64, FRIT_SHAPE(2)), 0);
    frit_program *program = test_compile(graph, 3, false);
    for (int i = 0; i < COUNT_OF(bad_indices); i++) {
        arguments[2] = test_buffer(bad_indices[i]);
        expect_failure(program, arguments, FRIT_ERROR_INDEX, "take");
        for (int j = 0; j < 2; j++)
            cr_assert_eq(
                memcmp(buffer_contents(arguments[j]).data, before.data, type_bytes(&before.type)),
                0);
    }
    arguments[2] = test_buffer("int64[2] -1000000 999999");
    cr_expect_eq(((const float *)buffer_contents(test_run(program, arguments)[0]).data)[21], 42);
}

Test(calls, a_negative_class_label_is_an_error) {
    frit_buffer *arguments[] = {test_buffer("float32[2, 3]"), test_buffer("int32[2] 2 -1")};
    frit_graph *graph = test_graph();
    frit_value *logits = input_like(graph, arguments[0]);
    frit_output(graph, frit_cross_entropy(logits, input_like(graph, arguments[1])));
    expect_failure(test_compile(graph, 1, false), arguments, FRIT_ERROR_INDEX, "cross_entropy");
}

Test(calls, a_constant_index_out_of_range_fails_the_call) {
    frit_buffer *buffer = test_buffer("float32[3]");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, buffer);
    frit_value *index = frit_constant(graph, FRIT_INT32, FRIT_SHAPE(1), (int32_t[]){3});
    frit_output(graph, frit_scatter_set(x, &index, 1, frit_float(graph, 1)));
    expect_failure(test_compile(graph, 1, false), &buffer, FRIT_ERROR_INDEX, "scatter_set");
}

Test(calls, a_users_message_stays_text) {
    const char *message = "100%s \"sure\" %n \\ */\n";
    frit_buffer *untrue = test_buffer("bool[] 0");
    frit_graph *graph = test_graph();
    frit_graph_set_location(graph, "odd %d name.c", 9);
    frit_value *condition = input_like(graph, untrue);
    frit_check(condition, FRIT_ERROR_VALUE, message);
    frit_output(graph, condition);
    frit_program *program = test_compile(graph, 1, false);
    expect_failure(program, &untrue, FRIT_ERROR_VALUE, message);
    expect_failure(program, &untrue, FRIT_ERROR_VALUE, "odd %d name.c:9");
}

Test(calls, a_call_that_fits_works_after_running_out_of_memory) {
    frit_buffer *buffer = counting(FRIT_SHAPE(MILLION));
    frit_graph *graph = test_graph();
    frit_output(graph, twice(input_like(graph, buffer)));
    frit_program *program = test_compile(graph, 1, false);
    cr_assert_eq(frit_memory_set_limit(test_device(), 7000000), FRIT_OK);
    expect_failure(program, &buffer, FRIT_ERROR_MEMORY, "7000000");
    frit_value *greatest = frit_max(input_like(test_graph(), buffer), FRIT_ALL_AXES, false);
    expect_buffer(test_evaluate(greatest, 1, &buffer), "float32[] 999999");
}

static void trace_total(const frit_trace *trace) {
    frit_value *sum = frit_sum(trace->arguments[1], FRIT_ALL_AXES, false);
    frit_output(trace->graph, frit_add(trace->arguments[0], sum));
}

static frit_function *function_of(frit_tracer tracer) {
    frit_options *options = test_options();
    frit_function *function = frit_function_new(tracer, NULL, options);
    frit_options_free(options);
    return function;
}

static frit_buffer *call(frit_function *function, frit_buffer *a, frit_buffer *b) {
    frit_buffer *result = NULL;
    frit_function_call(function, (frit_buffer *[]){a, b}, 2, &result, 1);
    return test_adopt(result);
}

Test(calls, only_a_new_signature_compiles) {
    frit_function *function = function_of(trace_total);
    frit_buffer *batch = test_buffer("float32[2] 1 2");
    expect_buffer(call(function, test_adopt(frit_buffer_from_float(0.5)), batch), "float32[] 3.5");
    frit_buffer *total = test_adopt(frit_buffer_from_float(0));
    total = call(function, total, batch);
    cr_expect_eq(frit_function_compiles(function), 1);
    for (int step = 0; step < 3; step++)
        total = call(function, total, batch);
    expect_buffer(total, "float32[] 12");
    cr_expect_eq(frit_function_compiles(function), 2);
    expect_buffer(call(function, total, test_buffer("float32[1] 1")), "float32[] 13");
    expect_buffer(call(function, total, test_buffer("float64[2] 1 2")), "float64[] 15");
    cr_expect_eq(frit_function_compiles(function), 4);
    frit_function_free(function);
}

static void trace_static(const frit_trace *trace) {
    Array value = array_parse(trace->statics);
    frit_output(trace->graph,
                frit_constant(trace->graph, value.type.dtype, FRIT_SCALAR, value.data));
}

Test(calls, static_arguments_that_only_compare_equal_get_their_own_programs) {
    static const char *const statics[] = {"int64[] 1", "bool[] 1", "float64[] 1", "int64[] 1"};
    frit_function *function = function_of(trace_static);
    for (int i = 0; i < COUNT_OF(statics); i++) {
        frit_program *program =
            frit_function_program(function, NULL, 0, statics[i], strlen(statics[i]) + 1);
        cr_assert(program, "%s", frit_last_error());
        expect_buffer(test_run(program, NULL)[0], statics[i]);
        frit_program_free(program);
    }
    cr_expect_eq(frit_function_compiles(function), 3);
    frit_function_free(function);
}

/* A sum that has work for several threads, and whose bits depend on its order. */
typedef struct Job {
    frit_program *program;
    frit_buffer *argument;
    double first_result;
} Job;

static double run_job(const Job *job) {
    frit_buffer *result = NULL;
    double number = -1;
    if (!frit_program_run(job->program, &job->argument, 1, &result, 1))
        frit_buffer_item(result, &number);
    frit_buffer_free(result);
    return number;
}

static Job start_job(void) {
    Job job = {.argument = counting(test_standin() ? FRIT_SHAPE(40, 40) : FRIT_SHAPE(500, 500))};
    frit_graph *graph = test_graph();
    frit_value *x = frit_softmax(frit_sqrt(input_like(graph, job.argument)), FRIT_AXES(0));
    frit_output(graph, frit_sum(frit_sqrt(x), FRIT_ALL_AXES, false));
    job.program = test_compile(graph, 3, false);
    job.first_result = run_job(&job);
    cr_assert_gt(job.first_result, 0, "%s", frit_last_error());
    return job;
}

/* Returns NULL if a result differs. */
static void *repeat_job(void *context) {
    const Job *job = context;
    for (int i = 0; i < 20; i++)
        if (run_job(job) != job->first_result)
            return NULL;
    return context;
}

Test(calls, threads_that_call_at_once_get_the_same_bits) {
    Job job = start_job();
    pthread_t threads[4];
    for (int i = 0; i < COUNT_OF(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, repeat_job, &job), 0);
    for (int i = 0; i < COUNT_OF(threads); i++) {
        void *agreed = NULL;
        pthread_join(threads[i], &agreed);
        cr_expect_not_null(agreed);
    }
}

static bool child_works(Job *job) {
    frit_graph *graph = frit_graph_new();
    frit_output(graph, twice(frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(MILLION))));
    return repeat_job(job) && frit_compile(graph, NULL);
}

Test(calls, a_forked_child_runs_and_compiles) {
    skip_on_gpu("a forked child has no GPU");
    Job job = start_job();
    pid_t child = fork();
    if (!child) {
        alarm(120);
        _exit(!child_works(&job));
    }
    int status = -1;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_expect_eq(status, 0);
}

/* No exception is raised, and an underflow is rounded up to a subnormal that counts as nonzero. */
static bool is_quietly_rounding_up(void) {
    static const volatile float least = FLT_MIN;
    bool quiet = !fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT);
    return quiet && least * least > 0;
}

Test(calls, no_thread_has_its_float_state_changed_or_used) {
    skip_on_gpu("no thread of the host computes");
    Job job = start_job();
    int changed = 0;
    /* LLVM's OpenMP hands this thread's mode to the team, and puts it back after a region. */
    fesetround(FE_UPWARD);
#pragma omp parallel num_threads(3)
    {
        fesetround(FE_UPWARD);
        feclearexcept(FE_ALL_EXCEPT);
    }
    double result = run_job(&job);
#pragma omp parallel num_threads(3) reduction(+ : changed)
    changed += !is_quietly_rounding_up();
    fesetround(FE_TONEAREST);
    cr_expect_eq(changed, 0);
    cr_expect_eq(result, job.first_result);
}
