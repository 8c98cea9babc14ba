/* A call like the one before takes no lock. Any other searches the list, and on a miss either
 * compiles or waits for the thread that is already compiling the same signature. */
#include "jit/cache/recent.h"

#include "runtime/lock.h"

#include <frit/cache.h>
#include <pthread.h>
#include <stdlib.h>

enum { MAX_NESTED_TRACES = 64 };

/* A trace and compile in progress, on the stack of the thread that does it. */
typedef struct Job {
    Recent *recent;
    const Signature *signature;
    ProgramMaker make;
    void *context;
    pthread_t thread;
    struct Job *next;
    /* What it has made, and owns until that is in the cache. */
    Program *program;
    Signature *copy;
    int capacity;
} Job;

static Job *jobs; /* guarded by runtime_lock */

/* Only the thread that forked lives on in the child, so nobody may wait for the others. */
static void drop_orphaned_jobs(void) {
    for (Job **link = &jobs; *link;) {
        if (pthread_equal((*link)->thread, pthread_self()))
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, drop_orphaned_jobs);
}

/* ---- With the lock held ---- */

static Variant *put_first(Recent *recent, Variant *variant) {
    variant->next = recent->latest;
    recent->latest = variant;
    return variant;
}

static Variant *find(Recent *recent, const Signature *signature, uint64_t hash) {
    for (Variant *variant = recent->latest, *before = NULL; variant;
         before = variant, variant = variant->next) {
        if (variant->hash != hash || !signature_equal(variant->signature, signature))
            continue;
        if (!before)
            return variant;
        before->next = variant->next;
        return put_first(recent, variant);
    }
    return NULL;
}

static Variant *add(Job *job, uint64_t hash) {
    Variant *variant = job->recent->spare;
    if (variant) {
        job->recent->spare = variant->next;
    } else if (!(variant = calloc(1, sizeof *variant))) {
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for a cache", sizeof *variant);
        return NULL;
    }
    variant->hash = hash;
    variant->signature = job->copy;
    variant->program = job->program;
    job->copy = NULL;
    job->program = NULL;
    return put_first(job->recent, variant);
}

/* Unlinks the variants past the first `capacity`, and returns them as a list. One that a call is
 * using stays until a later compile. */
static Variant *take_surplus(Recent *recent, int capacity) {
    Variant *surplus = NULL;
    int position = 1;
    for (Variant *kept = recent->latest; kept->next; position++) {
        Variant *variant = kept->next;
        if (position < capacity || variant->users) {
            kept = variant;
            continue;
        }
        kept->next = variant->next;
        variant->next = surplus;
        surplus = variant;
    }
    return surplus;
}

typedef enum Turn { TURN_GO, TURN_WAIT, TURN_FAIL } Turn;

/* A thread that is inside a tracer never waits, since the thread that it would wait for may be
 * waiting for it; at worst, a program is compiled twice. */
static Turn find_turn(const Job *job) {
    int depth = 0;
    bool is_taken = false;
    for (const Job *other = jobs; other; other = other->next) {
        bool is_own = pthread_equal(other->thread, job->thread);
        bool is_same =
            other->recent == job->recent && signature_equal(other->signature, job->signature);
        if (is_own && is_same) {
            fail(FRIT_ERROR_VALUE, "a tracer called its function with the signature being traced");
            return TURN_FAIL;
        }
        depth += is_own;
        is_taken |= is_same;
    }
    if (depth >= MAX_NESTED_TRACES) {
        fail(FRIT_ERROR_LIMIT, "traces are nested more than %d deep", MAX_NESTED_TRACES);
        return TURN_FAIL;
    }
    return is_taken && depth == 0 ? TURN_WAIT : TURN_GO;
}

/* Gives up the lock while it works. */
static bool run_job(Job *job) {
    job->next = jobs;
    jobs = job;
    runtime_unlock();
    job->capacity = frit_cache_get_programs();
    job->copy = job->capacity ? signature_copy(job->signature) : NULL;
    job->program = job->copy ? job->make(job->signature, job->context) : NULL;
    runtime_lock();
    Job **link = &jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    runtime_notify();
    return job->program != NULL;
}

static Variant *find_or_make(Job *job, uint64_t hash) {
    for (;;) {
        Variant *variant = find(job->recent, job->signature, hash);
        if (variant || job->program)
            return variant ? variant : add(job, hash);
        Turn turn = find_turn(job);
        if (turn == TURN_WAIT)
            runtime_wait();
        else if (turn == TURN_FAIL || !run_job(job))
            return NULL;
    }
}

/* ---- Without it ---- */

static void empty(Variant *variant) {
    frit_program_free(variant->program);
    free(variant->signature);
}

static void recycle(Recent *recent, Variant *list) {
    for (Variant *next = NULL; list; list = next) {
        next = list->next;
        empty(list);
        runtime_lock();
        list->next = recent->spare;
        recent->spare = list;
        runtime_unlock();
    }
}

/* Variants live as long as the cache, so even a stale one can be counted on. The latest is never
 * emptied; so if it is still the latest once it is counted, take_surplus will see the count. */
static Variant *acquire_latest(Recent *recent, const Signature *signature) {
    Variant *variant = recent->latest;
    if (!variant)
        return NULL;
    variant->users++;
    if (recent->latest == variant && signature_equal(variant->signature, signature))
        return variant;
    recent_release(variant);
    return NULL;
}

static Variant *acquire_any(Job *job) {
    uint64_t hash = signature_hash(job->signature);
    runtime_lock();
    Variant *variant = find_or_make(job, hash);
    if (variant)
        variant->users++;
    Variant *surplus = variant && job->capacity ? take_surplus(job->recent, job->capacity) : NULL;
    runtime_unlock();
    recycle(job->recent, surplus);
    frit_program_free(job->program);
    free(job->copy);
    return variant;
}

Variant *recent_acquire(Recent *recent, const Signature *signature, ProgramMaker make,
                        void *context) {
    Variant *variant = acquire_latest(recent, signature);
    if (variant)
        return variant;
    return acquire_any(&(Job){recent, signature, make, context, .thread = pthread_self()});
}

bool recent_describe_change(Recent *recent, const Signature *signature, char *text, size_t size) {
    runtime_lock();
    const Variant *latest = recent->latest;
    bool differs = latest && !signature_equal(latest->signature, signature);
    if (differs)
        signature_describe_change(latest->signature, signature, text, size);
    runtime_unlock();
    return differs;
}

void recent_free(Recent *recent) {
    recycle(recent, recent->latest);
    for (Variant *variant = recent->spare, *next = NULL; variant; variant = next) {
        next = variant->next;
        free(variant);
    }
}
