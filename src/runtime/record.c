#include "runtime/record.h"

#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>

enum { CACHE_LINE = 64, MOST_IDLE = 4096 };

typedef struct IdleRecord {
    struct IdleRecord *next;
} IdleRecord;

/* Each thread keeps its own, since a call makes and frees a handle for every result. */
typedef struct FreeList {
    IdleRecord *records;
    int count;
    bool is_watched; /* so that it is emptied when the thread ends */
} FreeList;

static _Thread_local FreeList own_list;
static pthread_key_t watcher;
static bool has_watcher;

static IdleRecord *take_from(FreeList *list) {
    IdleRecord *record = list->records;
    if (record) {
        ASAN_UNPOISON_MEMORY_REGION(record, RECORD_BYTES);
        list->records = record->next;
        list->count--;
    }
    return record;
}

static void empty_list(void *argument) {
    FreeList *list = argument;
    while (list->records)
        free(take_from(list));
    list->is_watched = false;
}

__attribute__((constructor)) static void watch_threads(void) {
    has_watcher = !pthread_key_create(&watcher, empty_list);
}

void *record_new(void) {
    void *record = take_from(&own_list);
    if (!record)
        record = aligned_alloc(CACHE_LINE, RECORD_BYTES);
    if (!record)
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %d bytes for a handle", RECORD_BYTES);
    return record;
}

void record_free(void *record) {
    FreeList *list = &own_list;
    if (!list->is_watched)
        list->is_watched = has_watcher && !pthread_setspecific(watcher, list);
    if (!list->is_watched || list->count == MOST_IDLE) {
        free(record);
        return;
    }
    IdleRecord *idle = record;
    idle->next = list->records;
    list->records = idle;
    list->count++;
    ASAN_POISON_MEMORY_REGION(idle + 1, RECORD_BYTES - sizeof *idle);
}

void records_release(void) {
    empty_list(&own_list);
}
