/* The decision to fall back to one thread, on a simulated clock. */
#include "runtime/cpu/stall.h"

#include <criterion/criterion.h>

static const int64_t us = 1000;
static const int64_t ms = 1000000;

static StallMonitor monitor;
static int64_t now = 1000000000000;

/* Makes calls for ten seconds, and returns the share of them that ran on one thread. */
static double share_alone(int64_t pause, int64_t elapsed, int64_t work) {
    int calls = 0;
    int alone = 0;
    for (int64_t end = now + 10000 * ms; now < end; calls++) {
        now += pause;
        if (stall_is_resting(&monitor, now)) {
            now += work;
            alone++;
        } else {
            now += elapsed;
            stall_record(&monitor, now, elapsed, work);
        }
    }
    return (double)alone / calls;
}

Test(stall, a_healthy_team_is_kept) {
    cr_expect_eq(share_alone(0, 55 * us, 100 * us), 0);
}

Test(stall, uneven_work_is_no_stall) {
    cr_expect_eq(share_alone(0, 25 * us, 20 * us), 0);
    cr_expect_eq(share_alone(0, 50 * ms + 100 * us, 50 * ms), 0);
}

Test(stall, waking_after_a_pause_is_no_stall) {
    cr_expect_eq(share_alone(5 * ms, 500 * us, 50 * us), 0);
    cr_expect_eq(share_alone(100 * ms, 20 * ms, 50 * us), 0);
}

Test(stall, one_long_hiccup_is_no_stall) {
    stall_record(&monitor, now, 500 * ms, 100 * us);
    cr_expect_eq(share_alone(0, 55 * us, 100 * us), 0);
}

Test(stall, very_long_stalls_lead_to_one_thread_too) {
    cr_expect_gt(share_alone(0, 40 * ms, 100 * us), 0.99);
}

Test(stall, shared_cores_lead_to_one_thread_until_they_are_free) {
    int64_t start = now;
    cr_expect_gt(share_alone(0, 3 * ms, 100 * us), 0.99);
    cr_expect_leq(monitor.rest_end - start, 11000 * ms);
    now += 1000 * ms;
    cr_expect_eq(share_alone(0, 55 * us, 100 * us), 0);

    while (!stall_is_resting(&monitor, now))
        stall_record(&monitor, now += 3 * ms, 3 * ms, 100 * us);
    cr_expect(!stall_is_resting(&monitor, now + 25 * ms), "old trouble is forgotten");
}
