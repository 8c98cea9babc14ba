/* Whether compiles track the provenance of NaNs: the process's setting, unless an option overrides
 * it. */
#include "base/error.h"
#include "jit/options.h"

#include <frit/diagnostics.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic Toggle setting; /* unset until the variable has been read */

void frit_set_debug_nans(bool on) {
    atomic_store(&setting, on ? TOGGLE_ON : TOGGLE_OFF);
}

int frit_get_debug_nans(void) {
    Toggle current = atomic_load_explicit(&setting, memory_order_relaxed);
    if (current != TOGGLE_UNSET)
        return current == TOGGLE_ON;
    const char *text = getenv("FRIT_DEBUG_NANS");
    bool on = text && strcmp(text, "1") == 0;
    if (!on && text && *text && strcmp(text, "0") != 0) {
        fail(FRIT_ERROR_VALUE, "FRIT_DEBUG_NANS is \"%s\", but must be 0 or 1", text);
        return -1;
    }
    atomic_compare_exchange_strong(&setting, &current, on ? TOGGLE_ON : TOGGLE_OFF);
    return setting == TOGGLE_ON;
}

Toggle settle_debug_nans(const Options *options) {
    if (options->debug_nans != TOGGLE_UNSET)
        return options->debug_nans;
    int on = frit_get_debug_nans();
    if (on < 0)
        return TOGGLE_UNSET;
    return on ? TOGGLE_ON : TOGGLE_OFF;
}
