/* What each thread keeps for itself: its latest failure and its floating-point mode. */
#include "base/error.h"
#include "base/system/float_mode.h"

#include <criterion/criterion.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <string.h>

Test(error, may_quote_the_one_before) {
    cr_expect_eq(fail(FRIT_ERROR_TYPE, "inner %d", 1), FRIT_ERROR_TYPE);
    fail(FRIT_ERROR_VALUE, "outer: %s", frit_last_error());
    cr_expect_eq(frit_last_status(), FRIT_ERROR_VALUE);
    cr_expect_str_eq(frit_last_error(), "outer: inner 1");
}

Test(error, a_long_message_is_cut) {
    fail(FRIT_ERROR_VALUE, "%5000s", "");
    cr_expect_eq(strlen(frit_last_error()), ERROR_CAPACITY - 1);
}

static void *fail_elsewhere(void *status_at_start) {
    *(frit_status *)status_at_start = frit_last_status();
    fail(FRIT_ERROR_INDEX, "theirs");
    return NULL;
}

Test(error, belongs_to_its_thread) {
    fail(FRIT_ERROR_VALUE, "mine");
    frit_status theirs = FRIT_ERROR_INTERNAL;
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, fail_elsewhere, &theirs), 0);
    pthread_join(thread, NULL);
    cr_expect_eq(theirs, FRIT_OK);
    cr_expect_str_eq(frit_last_error(), "mine");
}

static bool underflow_gives_zero(void) {
    volatile float least = FLT_MIN;
    volatile float half = least / 2;
    return half == 0;
}

Test(float_mode, nests) {
    FloatMode outer = float_mode_enter(true);
    cr_expect(underflow_gives_zero());
    FloatMode inner = float_mode_enter(false);
    cr_expect_not(underflow_gives_zero());
    float_mode_restore(inner);
    cr_expect(underflow_gives_zero());
    float_mode_restore(outer);
    cr_expect_not(underflow_gives_zero());
}

Test(float_mode, hides_the_exceptions_raised_inside) {
    feclearexcept(FE_ALL_EXCEPT);
    FloatMode saved = float_mode_enter(true);
    (void)underflow_gives_zero();
    float_mode_restore(saved);
    cr_expect_eq(fetestexcept(FE_ALL_EXCEPT), 0);
}
