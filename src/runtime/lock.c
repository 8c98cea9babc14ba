/* The process-wide lock, and the fork handlers that hand it to a child in a usable state. */
#include "runtime/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static int deferring_threads;
static int waiting_forks;
static _Thread_local int defer_depth;

void runtime_lock(void) {
    pthread_mutex_lock(&mutex);
}

void runtime_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

void runtime_wait(void) {
    pthread_cond_wait(&changed, &mutex);
}

void runtime_notify(void) {
    pthread_cond_broadcast(&changed);
}

void fork_defer(void) {
    if (defer_depth++)
        return;
    runtime_lock();
    while (waiting_forks) /* or overlapping compiles could put a fork off for ever */
        runtime_wait();
    deferring_threads++;
    runtime_unlock();
}

void fork_allow(void) {
    if (--defer_depth)
        return;
    runtime_lock();
    deferring_threads--;
    runtime_notify();
    runtime_unlock();
}

static void before_fork(void) {
    runtime_lock();
    waiting_forks++;
    while (deferring_threads > (defer_depth > 0))
        runtime_wait();
}

static void resume_parent(void) {
    waiting_forks--;
    runtime_notify();
    runtime_unlock();
}

static void resume_child(void) {
    waiting_forks = 0;
    pthread_cond_init(&changed, NULL); /* its waiters do not exist here */
    runtime_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, resume_parent, resume_child);
}
