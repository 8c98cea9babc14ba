/* The settings, counts and faults that tests reach through standin.h. */
#include "common.h"

#include "standin.h"

#include <ctype.h>
#include <cuda.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Settings settings = {
    .devices = 3,
    .driver_version = CUDA_VERSION,
    .memory = INT64_C(4) << 30,
    .virtual_memory = 1,
    .cublas = 1,
    .cooperative = 1,
    .races = 1,
    .watchdog = INT64_C(1) << 35,
    .patience = 2,
};
Counts counts;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static char first_fault[1024];

typedef struct Named {
    const char *name;
    int64_t *value;
} Named;

#define NAMED(group, field) {#field, &(group).field}

static const Named named_settings[] = {
    NAMED(settings, devices),         NAMED(settings, architecture),
    NAMED(settings, driver_version),  NAMED(settings, memory),
    NAMED(settings, virtual_memory),  NAMED(settings, cublas),
    NAMED(settings, fail_allocation), NAMED(settings, fail_call),
    NAMED(settings, reverse),         NAMED(settings, races),
    NAMED(settings, watchdog),        NAMED(settings, patience),
    NAMED(settings, quiet),           NAMED(settings, trace),
    NAMED(settings, multiprocessors), NAMED(settings, cooperative),
};

static const Named named_counts[] = {
    NAMED(counts, faults),           NAMED(counts, launches),        NAMED(counts, graph_launches),
    NAMED(counts, instantiations),   NAMED(counts, kernels),         NAMED(counts, matmuls),
    NAMED(counts, instructions),     NAMED(counts, waits),           NAMED(counts, allocations),
    NAMED(counts, host_allocations), NAMED(counts, bytes_allocated), NAMED(counts, bytes_to_device),
    NAMED(counts, bytes_to_host),    NAMED(counts, bytes_on_device), NAMED(counts, bytes_loaded),
    NAMED(counts, bytes_stored),     NAMED(counts, modules),         NAMED(counts, streams),
    NAMED(counts, events),           NAMED(counts, graphs),
};

static int64_t *find(const Named *table, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(table[i].name, name) == 0)
            return table[i].value;
    return NULL;
}

/* Another thread may have held the lock at the fork. */
static void renew_lock(void) {
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void start(void) {
    pthread_atfork(NULL, NULL, renew_lock);
    for (int i = 0; i < LENGTH(named_settings); i++) {
        char variable[64];
        (void)snprintf(variable, sizeof variable, "STANDIN_%s", named_settings[i].name);
        for (char *letter = variable; *letter; letter++)
            *letter = (char)toupper(*letter);
        const char *text = getenv(variable);
        if (text)
            *named_settings[i].value = strtoll(text, NULL, 0);
    }
}

void lock_standin(void) {
    pthread_mutex_lock(&lock);
}

void unlock_standin(void) {
    pthread_mutex_unlock(&lock);
}

int standin_set(const char *name, int64_t value) {
    lock_standin();
    int64_t *setting = find(named_settings, LENGTH(named_settings), name);
    if (setting)
        *setting = value;
    unlock_standin();
    return setting ? 0 : -1;
}

int64_t standin_count(const char *name) {
    lock_standin();
    const int64_t *count = find(named_counts, LENGTH(named_counts), name);
    int64_t value = count ? *count : -1;
    unlock_standin();
    return value;
}

const char *standin_fault(void) {
    return counts.faults ? first_fault : "";
}

void report_fault(const char *format, ...) {
    char text[sizeof first_fault];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (counts.faults++ == 0)
        memcpy(first_fault, text, sizeof text);
    if (!settings.quiet)
        (void)fprintf(stderr, "stand-in fault: %s\n", text);
}

static void *or_abort(void *memory) {
    if (!memory)
        abort();
    return memory;
}

void *allocate(size_t bytes) {
    return or_abort(calloc(1, bytes ? bytes : 1));
}

void *duplicate(const void *data, size_t bytes) {
    return bytes ? memcpy(allocate(bytes), data, bytes) : NULL;
}

/* A list's capacity is not stored: it doubles whenever the count is a power of two. */
void *make_room(void *items, int count, size_t item_bytes) {
    if (count & (count - 1))
        return items;
    return or_abort(realloc(items, (count ? 2 * (size_t)count : 1) * item_bytes));
}

double from_float16(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent == 31 ? (fraction > 0 ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits & 0x8000 ? -size : size;
}
