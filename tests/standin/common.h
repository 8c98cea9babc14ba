/* What every part of the stand-in uses: settings, counts, faults and growable lists. */
#ifndef FRIT_TESTS_STANDIN_COMMON_H
#define FRIT_TESTS_STANDIN_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* New memory holds this byte: a NaN in any float, and -1 in any integer. */
enum { POISON = 0xff };

/* standin.h describes the fields of both. */
typedef struct Settings {
    int64_t devices, architecture, driver_version, memory, virtual_memory, cublas;
    int64_t multiprocessors, cooperative;
    int64_t fail_allocation, fail_call, reverse, races, watchdog, patience, quiet, trace;
} Settings;

typedef struct Counts {
    int64_t faults, launches, graph_launches, instantiations, kernels, matmuls, instructions;
    int64_t waits, allocations, host_allocations, bytes_allocated;
    int64_t bytes_to_device, bytes_to_host, bytes_on_device, bytes_loaded, bytes_stored;
    int64_t modules, streams, events, graphs;
} Counts;

extern Settings settings;
extern Counts counts;

/* One recursive lock guards all state. */
void lock_standin(void);
void unlock_standin(void);

void report_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory. These abort if the host has none. */
void *allocate(size_t bytes);
void *duplicate(const void *data, size_t bytes);
void *make_room(void *items, int count, size_t item_bytes);

double from_float16(uint64_t bits);

#define LIST(Item)   \
    struct {         \
        Item *items; \
        int count;   \
    }

#define APPEND(list, ...)                                                           \
    do {                                                                            \
        (list).items = make_room((list).items, (list).count, sizeof *(list).items); \
        (list).items[(list).count] = (__VA_ARGS__);                                 \
        (list).count++;                                                             \
    } while (0)

static inline uint64_t round_up(uint64_t number, uint64_t step) {
    return (number + step - 1) / step * step;
}

#endif
