/* Stopping calls. The programs here would run for hours, so a test that ends has stopped one. */
#include "ir/interpreter/interpret.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static frit_cancel_token *token;

static void finish(void) {
    frit_cancel_token_free(token);
    release_test_objects();
}

TestSuite(cancel, .fini = finish, .timeout = 120);

static void use_token(frit_cancel_check check, void *user) {
    frit_cancel_token_free(token);
    token = frit_cancel_token_new(check, user);
    cr_assert_null(frit_cancel_token_use(token));
}

static bool always(void *user) {
    (void)user;
    return true;
}

static frit_value *total(frit_value *x) {
    return frit_sum(x, FRIT_ALL_AXES, false);
}

/* An array that depends on the scalar, and takes no memory. */
static frit_value *ramp(frit_value *x, frit_shape shape, int axis) {
    return frit_add(x, frit_iota(frit_value_graph(x), FRIT_FLOAT32, shape, axis));
}

/* Ends only if `x` is negative. */
static frit_value *loop_over(frit_value *x, frit_value *(*step)(frit_value *)) {
    frit_value *zero = frit_float(frit_value_graph(x), 0);
    frit_region *loop = frit_while_begin(frit_greater_equal(x, zero), FRIT_UNBOUNDED, &x, 1);
    x = frit_abs(frit_tanh(step(x)));
    frit_while_end(loop, frit_greater_equal(x, zero), &x);
    return x;
}

static frit_value *wide_sum(frit_value *x) {
    return total(frit_tanh(ramp(x, FRIT_SHAPE(1 << 18), 0)));
}

static frit_value *endless_loop(frit_value *x) {
    return loop_over(x, frit_negative);
}

static frit_value *endless_wide_loop(frit_value *x) {
    return loop_over(x, wide_sum);
}

static frit_value *nested_loops(frit_value *x) {
    return loop_over(x, endless_loop);
}

static frit_value *huge_sum(frit_value *x) {
    return total(frit_tanh(ramp(x, FRIT_SHAPE((int64_t)1 << 44), 0)));
}

static frit_value *huge_sum_in_a_loop(frit_value *x) {
    return loop_over(x, huge_sum);
}

static frit_value *sums_of_huge_rows(frit_value *x) {
    frit_shape shape = FRIT_SHAPE(4, (int64_t)1 << 42);
    frit_value *terms = frit_tanh(frit_multiply(ramp(x, shape, 0), ramp(x, shape, 1)));
    return frit_max(frit_sum(terms, FRIT_AXES(1), false), FRIT_ALL_AXES, false);
}

static frit_value *huge_product(frit_value *x) {
    const int64_t depth = (int64_t)1 << 36;
    frit_value *rows = frit_broadcast_to(ramp(x, FRIT_SHAPE(depth), 0), FRIT_SHAPE(64, depth));
    return total(frit_matmul(rows, frit_matrix_transpose(rows)));
}

/* The first argument is counted up in place, and the second donated. The result does not fit its
 * memory, or the long kernel would be the one that overwrites it. */
static frit_program *compile(frit_value *(*work)(frit_value *), int threads) {
    frit_graph *graph = test_graph();
    frit_value *calls = frit_input(graph, FRIT_INT32, FRIT_SHAPE(2));
    frit_value *x = frit_input(graph, FRIT_FLOAT32, FRIT_SCALAR);
    frit_value *result = work(x);
    frit_donate(x);
    frit_output(graph, frit_astype(result, FRIT_FLOAT64));
    frit_value *is_number = frit_astype(frit_equal(result, result), FRIT_INT32);
    frit_update(calls, frit_add(calls, is_number));
    return test_compile(graph, threads, false);
}

static void expect_cancelled(const frit_program *program) {
    frit_buffer *arguments[] = {test_buffer("int32[2] 5 6"), test_buffer("float32[] 1")};
    frit_buffer *result = arguments[0];
    cr_assert_eq(frit_program_run(program, arguments, 2, &result, 1), FRIT_ERROR_CANCELLED, "%s",
                 frit_last_error());
    cr_expect_null(result);
    expect_buffer(arguments[0], "int32[2] 5 6");
    expect_buffer(arguments[1], "float32[] 1");
}

static void expect_finished(const frit_program *program) {
    frit_buffer *arguments[] = {test_buffer("int32[2] 5 6"), test_buffer("float32[] -2")};
    expect_buffer(test_run(program, arguments)[0], "float64[] -2");
    expect_buffer(arguments[0], "int32[2] 6 7");
}

static void stop_on_any_team(frit_value *(*work)(frit_value *)) {
    for (int threads = 1; threads <= 3; threads += 2) {
        use_token(always, NULL);
        expect_cancelled(compile(work, threads));
    }
}

Test(cancel, loops_stop) {
    stop_on_any_team(endless_loop);
    stop_on_any_team(endless_wide_loop);
    stop_on_any_team(nested_loops);
}

Test(cancel, single_kernels_stop) {
    stop_on_any_team(huge_sum);
    stop_on_any_team(sums_of_huge_rows);
    stop_on_any_team(huge_product);
    stop_on_any_team(huge_sum_in_a_loop);
}

static void *cancel_soon(void *unused) {
    usleep(20000);
    frit_cancel(token);
    return unused;
}

Test(cancel, from_another_thread) {
    frit_program *program = compile(endless_wide_loop, 2);
    use_token(NULL, NULL);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, cancel_soon, NULL), 0);
    expect_cancelled(program);
    pthread_join(thread, NULL);
}

static void on_alarm(int number) {
    (void)number;
    frit_cancel(token);
}

Test(cancel, from_a_signal_handler) {
    frit_program *program = compile(endless_loop, 1);
    use_token(NULL, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    expect_cancelled(program);
}

Test(cancel, a_token_holds_only_the_calls_that_use_it) {
    frit_program *program = compile(endless_loop, 1);
    use_token(NULL, NULL);
    expect_finished(program);
    frit_cancel(token);
    expect_cancelled(compile(frit_negative, 1));
    cr_expect_eq(frit_cancel_token_use(NULL), token);
    expect_finished(program);
    frit_cancel_token_use(token);
    frit_cancel_token_reset(token);
    expect_finished(program);
    frit_cancel(NULL);
    frit_cancel_token_reset(NULL);
}

typedef struct Checks {
    pthread_t caller;
    int count;
    bool is_wrong;
} Checks;

static bool on_the_third(void *user) {
    Checks *checks = user;
    volatile float tiny = 1e-40F;
    checks->is_wrong |= !pthread_equal(pthread_self(), checks->caller) || tiny * 2 == 0;
    return ++checks->count == 3;
}

Test(cancel, a_check_runs_on_the_callers_thread_with_subnormals) {
    Checks checks = {.caller = pthread_self()};
    use_token(on_the_third, &checks);
    expect_cancelled(compile(huge_sum, 3));
    cr_expect(checks.count == 3 && !checks.is_wrong);
}

/* A kernel that stopped early must not pass for one that finished. */
Test(cancel, the_last_kernel_reports_it_too) {
    use_token(always, NULL);
    frit_graph *graph = test_graph();
    frit_buffer *one = test_buffer("float32[] 1");
    frit_shape shape = FRIT_SHAPE(64, (int64_t)1 << 38);
    frit_value *x = input_like(graph, one);
    frit_value *sums =
        frit_sum(frit_multiply(ramp(x, shape, 0), ramp(x, shape, 1)), FRIT_AXES(1), false);
    frit_buffer *result = NULL;
    cr_expect_eq(frit_evaluate(graph, &one, 1, &sums, 1, &result), FRIT_ERROR_CANCELLED);
    cr_expect_null(result);
}

Test(cancel, the_interpreter_stops) {
    use_token(always, NULL);
    frit_graph *graph = test_graph();
    frit_output(graph, endless_loop(frit_input(graph, FRIT_FLOAT32, FRIT_SCALAR)));
    float x = 1, y = 0;
    cr_expect_eq(interpret_graph(graph, true, (const void *[]){&x}, (void *[]){&y}),
                 FRIT_ERROR_CANCELLED);
}

Test(cancel, programs_say_whether_data_decide_their_work) {
    cr_expect(frit_program_has_dynamic_work(compile(endless_loop, 1)));
    cr_expect_not(frit_program_has_dynamic_work(compile(wide_sum, 1)));
}
