/* The thread setting, and threads for work other than running a program. */
#ifndef FRIT_RUNTIME_CPU_THREADS_H
#define FRIT_RUNTIME_CPU_THREADS_H

#include "runtime/settings.h"

/* Makes the default a share of the machine. No other thread may be using frit. */
void threads_share(Sharing among);

/* Calls `work` once for each index below `count`, on up to `threads` threads. With one thread, and
 * in a forked child, it starts no others. */
void run_in_parallel(int count, int threads, void (*work)(int index, void *context), void *context);

#endif
