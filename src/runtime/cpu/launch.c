/* Runs an entry point on a team of OpenMP threads, and gives them a barrier. Exported libraries
 * hold this file without the rest of the runtime, so it may need only libc and OpenMP. One that has
 * work for a single thread builds it without OpenMP. */
#include "base/system/clock.h"
#include "base/system/float_mode.h"
#include "runtime/cpu/entry.h"
#include "runtime/cpu/stall.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#endif

enum {
    CACHE_LINE = 64,
    SPIN_NANOSECONDS = 30000,    /* a waiting thread spins for this long, */
    YIELD_NANOSECONDS = 2000000, /* offers its core to others until this, and then sleeps */
    NAP_NANOSECONDS = 100000,    /* at a time, if it must watch for a cancel */
    SPINS_PER_CLOCK_READ = 16,
    PHASE_CANCELLED = 1, /* the low bit of a barrier's phase; the rest counts barriers passed */
    PHASE_STEP = 2,
};

typedef struct Counter {
    alignas(CACHE_LINE) atomic_int arrived;
} Counter;

/* A combining tree with one phase counter (Mellor-Crummey and Scott). A few threads share each
 * counter, and the last of them to arrive goes on to the counter above. Waiters poll `phase`, so it
 * has a line of its own that arrivals do not disturb. */
typedef struct Barrier {
    alignas(CACHE_LINE) atomic_uint phase;
    atomic_int sleepers;
} Barrier;

/* One thread of the team, as it sees the call. */
typedef struct Member {
    CallContext context;
    const Launch *code;
    Barrier *barrier;
    Counter *counters; /* the barrier's, a level at a time from the leaves */
    Watch watch;
    atomic_bool *is_stopping; /* shared: some thread has seen a cancel, or a vote fail */
    int thread, threads;
    unsigned phase;
    int64_t waited; /* nanoseconds spent at barriers */
} Member;

static bool is_forked_child;

static void note_fork(void) {
    is_forked_child = true;
}

/* This runs at load, as the host may have started OpenMP's threads before any call of ours. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

bool can_start_threads(void) {
    return !is_forked_child;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static bool spin_past(Barrier *barrier, unsigned phase) {
    for (int spin = 0; spin < SPINS_PER_CLOCK_READ; spin++) {
        if (atomic_load_explicit(&barrier->phase, memory_order_acquire) != phase)
            return true;
        relax();
    }
    return false;
}

/* The kernel checks the phase after the count has risen, so a wake-up cannot be missed. */
static void sleep_through(Barrier *barrier, unsigned phase) {
    atomic_fetch_add(&barrier->sleepers, 1);
    syscall(SYS_futex, &barrier->phase, FUTEX_WAIT_PRIVATE, phase, NULL, NULL, 0);
    atomic_fetch_sub(&barrier->sleepers, 1);
}

static void wait_for_team(Member *member) {
    Barrier *barrier = member->barrier;
    int64_t start = clock_nanoseconds();
    while (!spin_past(barrier, member->phase)) {
        int64_t waited = clock_nanoseconds() - start;
        if (waited > YIELD_NANOSECONDS)
            sleep_through(barrier, member->phase);
        else if (waited > SPIN_NANOSECONDS)
            sched_yield();
    }
    member->waited += clock_nanoseconds() - start;
}

/* A place in the tree: one of the `count` threads or counters that arrive at a level. */
typedef struct Climb {
    Counter *level;
    int place, count;
} Climb;

static Climb begin_climb(const Member *member) {
    return (Climb){member->counters, member->thread, member->threads};
}

static Climb level_above(Climb at) {
    int counters = (int)ceil_div(at.count, BARRIER_FAN_IN);
    return (Climb){at.level + counters, at.place / BARRIER_FAN_IN, counters};
}

static atomic_int *counter_at(Climb at) {
    return &at.level[at.place / BARRIER_FAN_IN].arrived;
}

static int others_at(Climb at) {
    return (int)min64(BARRIER_FAN_IN, at.count - at.place + at.place % BARRIER_FAN_IN) - 1;
}

/* Returns whether this thread is the last of the team. */
static bool arrive(const Member *member) {
    for (Climb at = begin_climb(member); at.count > 1; at = level_above(at)) {
        if (atomic_fetch_add(counter_at(at), 1) != others_at(at))
            return false;
        atomic_store_explicit(counter_at(at), 0, memory_order_relaxed);
    }
    return true;
}

static bool others_have_arrived(const Member *member) {
    for (Climb at = begin_climb(member); at.count > 1; at = level_above(at))
        if (atomic_load(counter_at(at)) < others_at(at))
            return false;
    return true;
}

static void release_team(const Member *member, bool cancelled) {
    Barrier *barrier = member->barrier;
    atomic_store(&barrier->phase, (member->phase + PHASE_STEP) | (cancelled ? PHASE_CANCELLED : 0));
    if (atomic_load(&barrier->sleepers))
        syscall(SYS_futex, &barrier->phase, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static bool finds_reason_to_stop(Member *member, int64_t kind) {
    if (kind == SYNC_COMMIT || kind <= sync_exchange(0))
        return member->watch.is_caller && !member->code->take_part(member->code->call, kind);
    return watch_poll(&member->watch);
}

/* A thread that is told to stop leaves work undone, so the call fails even if the token is reset.
 */
static bool should_cancel(Member *member, int64_t kind) {
    if (kind == SYNC_WAIT)
        return false;
    if (!atomic_load(member->is_stopping) && finds_reason_to_stop(member, kind))
        atomic_store(member->is_stopping, true);
    return atomic_load(member->is_stopping);
}

/* Only the calling thread runs the token's check, and what it finds after arriving would come too
 * late for the others. So at a long wait it arrives last, and polls until then. */
static void watch_until_last(Member *member) {
    int64_t start = clock_nanoseconds();
    int64_t waited = 0;
    while (!others_have_arrived(member)) {
        should_cancel(member, SYNC_POLL);
        waited = clock_nanoseconds() - start;
        if (waited > YIELD_NANOSECONDS)
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
        else if (waited > SPIN_NANOSECONDS)
            sched_yield();
    }
    member->waited += waited;
}

static int64_t sync_alone(CallContext *context, int64_t kind) {
    return should_cancel((Member *)context, kind) ? ENTRY_CANCELLED : ENTRY_DONE;
}

/* The last thread to arrive decides for all whether to stop, so they cannot disagree. */
static int64_t sync_team(CallContext *context, int64_t kind) {
    Member *member = (Member *)context;
    Barrier *barrier = member->barrier;
    if (kind == SYNC_LONG_WAIT && member->watch.is_caller)
        watch_until_last(member);
    int64_t own_answer = sync_alone(context, kind);
    if (kind == SYNC_POLL || kind <= sync_exchange(0))
        return own_answer;
    if (arrive(member))
        release_team(member, kind != SYNC_WAIT && atomic_load(member->is_stopping));
    else
        wait_for_team(member);
    member->phase = atomic_load_explicit(&barrier->phase, memory_order_relaxed);
    return member->phase & PHASE_CANCELLED ? ENTRY_CANCELLED : ENTRY_DONE;
}

static int64_t enter(const Launch *code, void *const *table, void *workspace, Member *member) {
    member->context.sync = member->threads > 1 ? sync_team : sync_alone;
    member->context.observer = code->observer;
    member->code = code;
    FloatMode mode = float_mode_enter(code->flush_subnormals);
    int64_t result =
        code->entry(table, workspace, &member->context, member->thread, member->threads);
    float_mode_restore(mode);
    return result;
}

#ifdef _OPENMP
static StallMonitor monitor;

static int counters_for(int threads) {
    int counters = 0;
    while (threads > 1)
        counters += threads = (int)ceil_div(threads, BARRIER_FAN_IN);
    return counters;
}

static int64_t launch_team(const Launch *code, void *const *table, void *workspace,
                           CancelToken *token, atomic_bool *is_stopping) {
    int count = counters_for(code->threads);
    Counter counters[count];
    for (int i = 0; i < count; i++)
        atomic_init(&counters[i].arrived, 0);
    Barrier barrier = {0};
    int64_t result = ENTRY_DONE;
    _Atomic int64_t work = 0;
    int64_t start = clock_nanoseconds();
#pragma omp parallel num_threads(code->threads)
    {
        int64_t joined = clock_nanoseconds();
        int thread = omp_get_thread_num();
        Member member = {.barrier = &barrier,
                         .counters = counters,
                         .watch = {.token = token, .is_caller = thread == 0},
                         .is_stopping = is_stopping,
                         .thread = thread,
                         .threads = omp_get_num_threads()};
        int64_t own_result = enter(code, table, workspace, &member);
        if (thread == 0)
            result = own_result;
        atomic_fetch_add_explicit(&work, clock_nanoseconds() - joined - member.waited,
                                  memory_order_relaxed);
    }
    int64_t end = clock_nanoseconds();
    stall_record(&monitor, end, end - start, work);
    return result;
}

static bool wants_team(const Launch *code) {
    return code->threads > 1 && can_start_threads() &&
           (code->keep_team || !stall_is_resting(&monitor, clock_nanoseconds()));
}
#else
#define wants_team(code) false
#define launch_team(...) ENTRY_DONE
#endif

int64_t launch(const Launch *code, void *const *table, void *workspace, CancelToken *token) {
    atomic_bool is_stopping = false;
    Member alone = {
        .watch = {.token = token, .is_caller = true}, .is_stopping = &is_stopping, .threads = 1};
    int64_t result = wants_team(code) ? launch_team(code, table, workspace, token, &is_stopping)
                                      : enter(code, table, workspace, &alone);
    /* No barrier follows the last stage, to report that it was cut short. */
    return is_stopping ? ENTRY_CANCELLED : result;
}
