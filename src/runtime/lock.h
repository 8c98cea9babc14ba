/* The one lock on frit's process-wide state. A fork takes it, so a child finds that state whole. */
#ifndef FRIT_RUNTIME_LOCK_H
#define FRIT_RUNTIME_LOCK_H

#include <stdbool.h>

/* Held briefly, and never while the user's code or the compiler runs. It is not recursive. */
void runtime_lock(void);
void runtime_unlock(void);

/* With the lock held: gives it up until some runtime_notify, or for no reason, and retakes it.
 * False if the time ran out first. */
bool runtime_wait(int milliseconds);
void runtime_notify(void);

#endif
