#include "runtime/record.h"

#include "base/error.h"
#include "runtime/poison.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

enum { CACHE_LINE = 64, MOST_IDLE = 4096 };

typedef struct IdleRecord {
    struct IdleRecord *next;
} IdleRecord;

/* Each thread keeps its own, since a call makes and frees a handle for every result. */
typedef struct Shelf {
    IdleRecord *records;
    int count;
    bool is_watched; /* so that it is emptied when the thread ends */
} Shelf;

static _Thread_local Shelf own_shelf;
static pthread_key_t watcher;
static bool has_watcher;

static IdleRecord *take_from(Shelf *shelf) {
    IdleRecord *record = shelf->records;
    if (record) {
        ASAN_UNPOISON_MEMORY_REGION(record, RECORD_BYTES);
        shelf->records = record->next;
        shelf->count--;
    }
    return record;
}

static void empty_shelf(void *argument) {
    Shelf *shelf = argument;
    while (shelf->records)
        free(take_from(shelf));
    shelf->is_watched = false;
}

__attribute__((constructor)) static void watch_threads(void) {
    has_watcher = !pthread_key_create(&watcher, empty_shelf);
}

void *record_new(void) {
    void *record = take_from(&own_shelf);
    if (!record)
        record = aligned_alloc(CACHE_LINE, RECORD_BYTES);
    if (!record)
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %d bytes for a handle", RECORD_BYTES);
    return record;
}

void record_free(void *record) {
    Shelf *shelf = &own_shelf;
    if (!shelf->is_watched)
        shelf->is_watched = has_watcher && !pthread_setspecific(watcher, shelf);
    if (!shelf->is_watched || shelf->count == MOST_IDLE) {
        free(record);
        return;
    }
    IdleRecord *idle = record;
    idle->next = shelf->records;
    shelf->records = idle;
    shelf->count++;
    ASAN_POISON_MEMORY_REGION(idle + 1, RECORD_BYTES - sizeof *idle);
}

void records_release(void) {
    empty_shelf(&own_shelf);
}
