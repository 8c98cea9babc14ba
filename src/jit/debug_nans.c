/* Whether compiles hunt NaNs: the process's setting, unless an option overrides it. */
#include "base/error.h"
#include "jit/options.h"

#include <frit/diagnostics.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic Choice setting; /* open until the variable has been read */

void frit_set_debug_nans(bool on) {
    atomic_store(&setting, on ? CHOICE_ON : CHOICE_OFF);
}

int frit_get_debug_nans(void) {
    Choice current = atomic_load_explicit(&setting, memory_order_relaxed);
    if (current != CHOICE_OPEN)
        return current == CHOICE_ON;
    const char *text = getenv("FRIT_DEBUG_NANS");
    bool on = text && strcmp(text, "1") == 0;
    if (!on && text && *text && strcmp(text, "0") != 0) {
        fail(FRIT_ERROR_VALUE, "FRIT_DEBUG_NANS is \"%s\", but must be 0 or 1", text);
        return -1;
    }
    atomic_compare_exchange_strong(&setting, &current, on ? CHOICE_ON : CHOICE_OFF);
    return setting == CHOICE_ON;
}

Choice settle_debug_nans(const Options *options) {
    if (options->debug_nans != CHOICE_OPEN)
        return options->debug_nans;
    int on = frit_get_debug_nans();
    if (on < 0)
        return CHOICE_OPEN;
    return on ? CHOICE_ON : CHOICE_OFF;
}
