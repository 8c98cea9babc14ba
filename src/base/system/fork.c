#include "base/system/fork.h"

#include <pthread.h>

/* A readers-writer lock. Compiles read, and a fork writes, with priority so that it cannot starve.
 */
#define GATE_OPEN PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

static pthread_rwlock_t gate = GATE_OPEN;

void fork_defer(void) {
    pthread_rwlock_rdlock(&gate);
}

void fork_allow(void) {
    pthread_rwlock_unlock(&gate);
}

static void close_gate(void) {
    pthread_rwlock_wrlock(&gate);
}

/* The lock records its writer's thread id, which is not the child's, so it cannot be unlocked. */
static void renew_gate(void) {
    gate = (pthread_rwlock_t)GATE_OPEN;
}

__attribute__((constructor(FORK_GATE_PRIORITY))) static void watch_forks(void) {
    pthread_atfork(close_gate, fork_allow, renew_gate);
}
