/* Teams of threads: the barrier, cancelling, the floating-point state, and forks. */
#include "base/system/fork.h"
#include "handmade.h"
#include "runtime/cpu/threads.h"

#include <fenv.h>
#include <float.h>
#include <omp.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_TEAM = 67, ROUNDS = 200 };

typedef struct Board {
    int marks[MAX_TEAM];
    atomic_int errors;
    atomic_int team;
    CancelToken token;
    int cancel_round; /* 0 for never */
    bool dawdle;
} Board;

/* In each round every thread writes its mark, and then must see everyone's. */
static int64_t take_rounds(void *const *table, void *workspace, CallContext *context,
                           int64_t thread, int64_t threads) {
    (void)table;
    Board *board = workspace;
    board->team = (int)threads;
    for (int round = 1; round <= ROUNDS; round++) {
        if (thread == round % threads && board->dawdle && round % 50 == 0)
            usleep(10000); /* long enough for the others to fall asleep */
        if (thread == threads - 1 && round == board->cancel_round)
            board->token.is_cancelled = true;
        board->marks[thread] = round;
        if (context->sync(context, round <= ROUNDS / 2))
            return ENTRY_CANCELLED;
        for (int other = 0; other < threads; other++)
            board->errors += board->marks[other] != round;
        board->errors += context->sync(context, false) != 0;
    }
    return ENTRY_DONE;
}

static int64_t play(Board *board, int threads) {
    Launch code = {.entry = take_rounds, .threads = threads, .keep_team = true};
    return launch(&code, NULL, board, &board->token);
}

Test(launch, the_barrier_holds_for_any_team) {
    const int teams[] = {1, 2, 3,
                         7, 9, MAX_TEAM}; /* up to three levels of counters, some not full */
    for (int i = 0; i < 6; i++) {
        Board board = {.dawdle = true};
        cr_expect_eq(play(&board, teams[i]), ENTRY_DONE);
        cr_expect(board.errors == 0 && board.team == teams[i]);
    }
}

Test(launch, all_threads_leave_together_and_only_while_they_may) {
    for (int threads = 1; threads <= 3; threads++) {
        Board early = {.cancel_round = 10};
        cr_expect_eq(play(&early, threads), ENTRY_CANCELLED);
        for (int thread = 0; thread < threads; thread++)
            cr_expect_eq(early.marks[thread], 10);
        Board late = {.cancel_round = ROUNDS / 2 + 1};
        cr_expect_eq(play(&late, threads), ENTRY_DONE);
        cr_expect_eq(early.errors + late.errors, 0);
    }
}

/* The last thread never comes unless it is told to stop, which only the caller can find out. */
static int64_t wait_long(void *const *table, void *workspace, CallContext *context, int64_t thread,
                         int64_t threads) {
    (void)table;
    if (thread == threads - 1) {
        *(atomic_bool *)workspace = true;
        while (!context->sync(context, SYNC_POLL))
            usleep(100);
    }
    return context->sync(context, SYNC_LONG_WAIT);
}

static bool has_begun(void *flag) {
    return *(atomic_bool *)flag;
}

Test(launch, the_caller_watches_until_every_counter_is_full) {
    for (int threads = 2; threads <= MAX_TEAM; threads += 13) {
        atomic_bool flag = false;
        CancelToken token = {.check = has_begun, .user = &flag};
        Launch code = {.entry = wait_long, .threads = threads, .keep_team = true};
        cr_expect_eq(launch(&code, NULL, &flag, &token), ENTRY_CANCELLED);
    }
}

Test(launch, openmp_may_grant_fewer_threads) {
    Board boards[2] = {0};
    omp_set_max_active_levels(1);
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 2; i++)
        play(&boards[i], 4);
    for (int i = 0; i < 2; i++)
        cr_expect(boards[i].team == 1 && boards[i].marks[0] == ROUNDS && !boards[i].errors);
}

static bool keeps_subnormals(void) {
    volatile float least_normal = FLT_MIN;
    volatile float half = least_normal / 2;
    return half * 2 == FLT_MIN;
}

static bool rounds_upward(void) {
    volatile float tiny = 1e-10F;
    return 1 + tiny > 1;
}

static int64_t count_modes(void *const *table, void *workspace, CallContext *context,
                           int64_t thread, int64_t threads) {
    (void)table;
    atomic_int *counts = workspace;
    counts[0] += keeps_subnormals();
    counts[1] += rounds_upward();
    return context->sync(context, thread < threads);
}

Test(launch, every_thread_gets_the_float_mode_and_then_its_own_back) {
    for (int threads = 1; threads <= 3; threads += 2)
        for (int flush = 0; flush < 2; flush++) {
#pragma omp parallel num_threads(threads)
            {
                fesetround(FE_UPWARD);
                feclearexcept(FE_ALL_EXCEPT);
            }
            atomic_int counts[2] = {0};
            launch(&(Launch){.entry = count_modes,
                             .threads = threads,
                             .flush_subnormals = flush,
                             .keep_team = true},
                   NULL, counts, NULL);
            int restored = 0;
#pragma omp parallel num_threads(threads) reduction(+ : restored)
            restored += !fetestexcept(FE_ALL_EXCEPT) && keeps_subnormals() && rounds_upward();
            cr_expect(counts[0] == (flush ? 0 : threads) && counts[1] == 0);
            cr_expect_eq(restored, threads);
        }
}

static void add_index(int index, void *sum) {
    *(atomic_int *)sum += index + 1;
}

static bool sums_in_parallel(void) {
    atomic_int sum = 0;
    run_in_parallel(100, 3, add_index, &sum);
    return sum == 5050;
}

static atomic_bool stop;
static atomic_int deferring;

static void *keep_locks_busy(void *unused) {
    while (!stop) {
        fork_defer();
        deferring++;
        frit_buffer_free(frit_buffer_from_int(1));
        deferring--;
        fork_allow();
        for (int i = 0; i < 100; i++)
            frit_buffer_free(frit_buffer_from_int(1));
    }
    return unused;
}

static bool child_works(void) {
    alarm(60);
    Board board = {0};
    return !deferring && play(&board, 3) == ENTRY_DONE && board.team == 1 && sums_in_parallel() &&
           frit_buffer_from_int(1);
}

Test(launch, a_forked_child_runs_on_one_thread) {
    cr_assert(sums_in_parallel());
    frit_buffer *warm[] = {frit_buffer_from_int(1), frit_buffer_from_int(1),
                           frit_buffer_from_int(1)};
    free_buffers(warm, 3); /* a sanitizer's malloc is not safe across a fork */
    pthread_t busy[2];
    for (int i = 0; i < 2; i++)
        cr_assert_eq(pthread_create(&busy[i], NULL, keep_locks_busy, NULL), 0);
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (child == 0)
            _exit(!child_works());
        int status = 0;
        cr_expect(waitpid(child, &status, 0) == child && status == 0, "status %d", status);
    }
    stop = true;
    for (int i = 0; i < 2; i++)
        pthread_join(busy[i], NULL);
    Board board = {0};
    cr_expect(play(&board, 3) == ENTRY_DONE && board.team == 3, "the parent keeps its team");
}
