#include "runtime/record.h"

#include "base/error.h"
#include "runtime/lock.h"
#include "runtime/poison.h"

#include <stdlib.h>

enum { CACHE_LINE = 64, MOST_IDLE = 4096 };

typedef struct IdleRecord {
    struct IdleRecord *next;
} IdleRecord;

/* Guarded by runtime_lock. */
static IdleRecord *idle_records;
static int idle_count;

static IdleRecord *reuse_record(void) {
    IdleRecord *record = idle_records;
    if (record) {
        ASAN_UNPOISON_MEMORY_REGION(record, RECORD_BYTES);
        idle_records = record->next;
        idle_count--;
    }
    return record;
}

void *record_new(void) {
    runtime_lock();
    void *record = reuse_record();
    runtime_unlock();
    if (!record)
        record = aligned_alloc(CACHE_LINE, RECORD_BYTES);
    if (!record)
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %d bytes for a handle", RECORD_BYTES);
    return record;
}

void record_free(void *record) {
    runtime_lock();
    if (idle_count < MOST_IDLE) {
        IdleRecord *idle = record;
        idle->next = idle_records;
        idle_records = idle;
        idle_count++;
        ASAN_POISON_MEMORY_REGION(idle + 1, RECORD_BYTES - sizeof *idle);
    } else {
        free(record);
    }
    runtime_unlock();
}

void records_release(void) {
    runtime_lock();
    while (idle_records)
        free(reuse_record());
    runtime_unlock();
}
