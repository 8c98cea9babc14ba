/* Keeps a fork out of LLVM and NVRTC, whose locks a child would inherit with nobody to release
 * them.
 *
 * A fork takes two locks, always in this order: this gate, and then runtime_lock. Other fork
 * handlers run only in the child, and take none. */
#ifndef FRIT_BASE_SYSTEM_FORK_H
#define FRIT_BASE_SYSTEM_FORK_H

/* A fork waits while any thread is between these two, and a thread waits to enter while a fork
 * does. So a thread that is inside may neither enter again, nor wait for one that has yet to enter.
 */
void fork_defer(void);
void fork_allow(void);

/* The priorities of the constructors that register the two. A fork starts with the later one. */
#define FORK_LOCK_PRIORITY 101
#define FORK_GATE_PRIORITY 102

#endif
