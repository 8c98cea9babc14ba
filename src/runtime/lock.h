/* The one lock on frit's process-wide state, and what keeps that state whole across a fork. */
#ifndef FRIT_RUNTIME_LOCK_H
#define FRIT_RUNTIME_LOCK_H

/* Held briefly, and never while the user's code or the compiler runs. It is not recursive. */
void runtime_lock(void);
void runtime_unlock(void);

/* With the lock held: gives it up until some runtime_notify, or for no reason, and retakes it. */
void runtime_wait(void);
void runtime_notify(void);

/* A fork waits while any thread is between these two, so that the child inherits none of LLVM's
 * locks held. Pairs may nest, and any number of threads may be inside one. */
void fork_defer(void);
void fork_allow(void);

#endif
