/* A loop that never ends can be cancelled, however it is shared among threads. */
#include "base/integer.h"
#include "ir/target.h"
#include "native/native.h"
#include "runtime/program.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(cancel, .fini = release_test_objects, .timeout = 120);

enum { SMALL = 4, LARGE = 1 << 16 };

static frit_value *forever(frit_value *x) {
    frit_value *yes = frit_bool(frit_value_graph(x), true);
    frit_region *loop = frit_while_begin(yes, FRIT_UNBOUNDED, &x, 1);
    x = frit_cos(x);
    frit_while_end(loop, yes, &x);
    return x;
}

/* The pause lets the loop get under way, but the test holds without it. */
static void *cancel_soon(void *token) {
    usleep(20000);
    frit_cancel(token);
    return NULL;
}

/* The graph's one argument, of `size` zeros, is to be replaced by `y`. */
static void expect_cancellation(frit_value *x, frit_value *y, int size, int threads) {
    frit_update(x, y);
    const Program *program = test_compile(frit_value_graph(x), threads, false);
    cr_assert_eq(program->executable.launch.threads, size == LARGE ? threads : 1);
    float *argument = NEW_ARRAY(test_arena(), float, size);
    void *workspace = aligned_alloc(CACHE_LINE, program->executable.workspace_bytes);
    Launch code = program->executable.launch;
    code.keep_team = true;
    CancelToken token = {0};
    pthread_t canceller;
    cr_assert_eq(pthread_create(&canceller, NULL, cancel_soon, &token), 0);
    cr_expect_eq(launch(&code, (void *[]){argument, argument}, workspace, &token), ENTRY_CANCELLED);
    pthread_join(canceller, NULL);
    free(workspace);
    cr_expect_arr_eq(argument, NEW_ARRAY(test_arena(), float, size), size * sizeof(float));
}

static frit_value *new_argument(int size) {
    return frit_input(test_graph(), FRIT_FLOAT32, FRIT_SHAPE(size));
}

Test(cancel, a_loop_on_one_thread_or_on_all) {
    frit_value *small = new_argument(SMALL);
    expect_cancellation(small, forever(small), SMALL, 3);
    frit_value *large = new_argument(LARGE);
    expect_cancellation(large, forever(large), LARGE, 3);
}

static int64_t cancel_at_once(CallContext *context, int64_t kind) {
    (void)context, (void)kind;
    return ENTRY_CANCELLED;
}

Test(cancel, native_functions_poll) {
    enum { LENGTH = 4 * POLLED_ELEMENTS };
    float *x = NEW_ARRAY(test_arena(), float, LENGTH);
    int64_t *result = NEW_ARRAY(test_arena(), int64_t, LENGTH);
    int64_t *scratch = NEW_ARRAY(test_arena(), int64_t, LENGTH);
    CallContext context = {.sync = cancel_at_once};
    for (int64_t polls = 0; polls < 2; polls++) {
        for (int64_t mode = 0; mode <= SORT_GIVES_POSITIONS; mode++) {
            NativeJob sort = {FRIT_FLOAT32, LENGTH, LENGTH, mode, 1 + mode % 2, polls, 1, 0};
            NativeJob scan = {FRIT_FLOAT32, LENGTH, 1, mode, 1, polls, 1, 0};
            cr_expect_eq(native_sort(&sort, 0, &context, result, x, x, NULL), -polls);
            cr_expect_eq(native_scan(&scan, 0, &context, result, x, x, NULL), -polls);
        }
        /* Zeros serve as a table. One long row polls between passes, and short columns between
         * strips. */
        for (int64_t n = 16; n <= LENGTH / 4; n *= LENGTH / 64) {
            NativeJob fft = {FRIT_COMPLEX64, n, n, 0, 1, polls, 1, LENGTH / 4 / n};
            cr_expect_eq(native_fft(&fft, 0, &context, result, x, x, scratch), -polls);
        }
    }
}

/* While one thread is in the inner loop, the others wait at a barrier of the outer one. */
Test(cancel, a_small_loop_inside_a_large_one) {
    for (int threads = 1; threads <= 3; threads += 2) {
        frit_value *x = new_argument(LARGE);
        frit_value *y = x;
        frit_region *scan = frit_scan_begin(frit_value_graph(x), 2, false, &y, 1);
        y = frit_exp(frit_add(y, forever(frit_mean(y, FRIT_ALL_AXES, false))));
        frit_scan_end(scan, &y, NULL, 0);
        expect_cancellation(x, y, LARGE, threads);
    }
}
