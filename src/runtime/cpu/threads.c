/* The thread setting, and parallel work outside programs. */
#include "runtime/cpu/threads.h"

#include "base/error.h"
#include "runtime/cpu/entry.h"

#include <frit/resources.h>

static atomic_int setting; /* 0 until the default has been read */
static atomic_bool is_chosen;
static Sharing sharing = {1, 1};

void threads_share(Sharing among) {
    sharing = among;
    if (!is_chosen)
        setting = 0;
}

frit_status frit_set_threads(int threads) {
    if (threads < 0 || threads > FRIT_MAX_THREADS)
        return fail(FRIT_ERROR_VALUE,
                    "set_threads: %d is neither a count from 1 to %d, nor 0 for the default",
                    threads, FRIT_MAX_THREADS);
    is_chosen = threads != 0;
    frit_status status = threads ? FRIT_OK : default_threads(sharing, &threads);
    atomic_store(&setting, threads);
    return status;
}

int frit_get_threads(void) {
    int current = atomic_load_explicit(&setting, memory_order_relaxed);
    int threads = 0;
    if (current || default_threads(sharing, &threads))
        return current;
    return atomic_compare_exchange_strong(&setting, &current, threads) ? threads : current;
}

void run_in_parallel(int count, int threads, void (*work)(int index, void *context),
                     void *context) {
    if (threads <= 1 || count <= 1 || !can_start_threads()) {
        for (int index = 0; index < count; index++)
            work(index, context);
        return;
    }
#pragma omp parallel for schedule(dynamic) num_threads(threads < count ? threads : count)
    for (int index = 0; index < count; index++)
        work(index, context);
}
