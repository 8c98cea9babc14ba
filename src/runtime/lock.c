/* The process-wide lock, and the fork handlers that hand it to a child in a usable state. */
#include "runtime/lock.h"

#include "base/system/fork.h"

#include <pthread.h>
#include <stdint.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void runtime_lock(void) {
    pthread_mutex_lock(&mutex);
}

void runtime_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

bool runtime_wait(int milliseconds) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t nanoseconds = now.tv_nsec + (milliseconds > 0 ? milliseconds : 0) * INT64_C(1000000);
    struct timespec end = {now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return pthread_cond_timedwait(&changed, &mutex, &end) == 0;
}

void runtime_notify(void) {
    pthread_cond_broadcast(&changed);
}

static void resume_child(void) {
    pthread_cond_init(&changed, NULL); /* its waiters do not exist here */
    runtime_unlock();
}

__attribute__((constructor(FORK_LOCK_PRIORITY))) static void watch_forks(void) {
    pthread_atfork(runtime_lock, runtime_unlock, resume_child);
}
