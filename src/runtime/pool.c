/* The memory pool, its limit and its statistics.
 *
 * A block is a Storage followed by its data. It is made at the size that was asked for, to the
 * cache line, and when idle it waits in a size class for a request that it fits. */
#include "runtime/pool.h"

#include "base/error.h"
#include "base/integer.h"
#include "runtime/lock.h"
#include "runtime/settings.h"

#include <frit/resources.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Recycling would hide a use after free from AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

enum {
    CLASS_BITS = 3, /* eight classes to a doubling, so reuse wastes under an eighth */
    CLASS_COUNT = 64 << CLASS_BITS,
    MAPPED_BYTES = 256 << 10, /* blocks from this size up are mappings of their own */
    HUGE_PAGE = 2 << 20,
    STAGGER_STEP = 9 * POOL_ALIGNMENT, /* an odd number of lines, to visit every cache set */
    STAGGER_RANGE = 4096,
    IDLE_SLACK = 32 << 20, /* idle bytes that are allowed on top of twice the recent peak */
    IDLE_RECORDS = 4096,
};

_Static_assert(sizeof(Storage) <= POOL_ALIGNMENT, "a block's header is one cache line");

typedef struct IdleRecord {
    struct IdleRecord *next;
} IdleRecord;

/* Guarded by runtime_lock, which the static functions below expect to be held. */
static struct {
    frit_memory_usage usage;
    size_t recent_peak; /* since the last release */
    size_t limit;       /* 0 until the default has been read; SIZE_MAX for none */
    size_t stagger;
    Storage *idle[CLASS_COUNT];
    IdleRecord *records;
    int record_count;
} pool;

static Storage **idle_list(size_t capacity) {
    int exponent = 63 - __builtin_clzll(capacity);
    size_t fraction = capacity >> (exponent - CLASS_BITS) & ((1U << CLASS_BITS) - 1);
    return &pool.idle[(size_t)exponent << CLASS_BITS | fraction];
}

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Maps whole pages, and starts on a huge page if they would fill one. */
static char *map_pages(size_t bytes) {
    size_t spare = bytes >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *mapping =
        mmap(NULL, bytes + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    if (!spare)
        return mapping;
    size_t lead = -(uintptr_t)mapping % HUGE_PAGE;
    if (lead)
        munmap(mapping, lead);
    munmap(mapping + lead + bytes, spare - lead);
    madvise(mapping + lead, bytes, MADV_HUGEPAGE);
    return mapping + lead;
}

/* Mappings start at different offsets, or arrays walked in step would compete for a cache set. */
static Storage *block_new(size_t capacity) {
    size_t bytes = POOL_ALIGNMENT + capacity;
    size_t mapped_bytes = 0;
    char *start = NULL;
    if (capacity < MAPPED_BYTES) {
        start = aligned_alloc(POOL_ALIGNMENT, bytes);
    } else {
        pool.stagger = (pool.stagger + STAGGER_STEP) % STAGGER_RANGE;
        mapped_bytes = (size_t)round_up((int64_t)(pool.stagger + bytes), (int64_t)page_bytes());
        char *mapping = map_pages(mapped_bytes);
        start = mapping ? mapping + pool.stagger : NULL;
    }
    if (!start)
        return NULL;
    Storage *block = (Storage *)start;
    *block = (Storage){
        .data = start + POOL_ALIGNMENT, .capacity = capacity, .mapped_bytes = mapped_bytes};
    pool.usage.reserved += capacity;
    return block;
}

static void block_free(Storage *block) {
    ASAN_UNPOISON_MEMORY_REGION(block->data, block->capacity);
    pool.usage.reserved -= block->capacity;
    if (block->mapped_bytes)
        munmap((char *)block - (uintptr_t)block % STAGGER_RANGE, block->mapped_bytes);
    else
        free(block);
}

static void free_idle_blocks(void) {
    for (int size_class = 0; size_class < CLASS_COUNT; size_class++)
        while (pool.idle[size_class]) {
            Storage *block = pool.idle[size_class];
            pool.idle[size_class] = block->next_idle;
            block_free(block);
        }
}

/* Under a limit nothing may be wasted, or a job that fits could be refused. */
static Storage *reuse_block(size_t capacity) {
    bool exact = pool.limit != SIZE_MAX;
    for (Storage **link = idle_list(capacity); *link; link = &(*link)->next_idle) {
        Storage *block = *link;
        if (exact ? block->capacity == capacity : block->capacity >= capacity) {
            *link = block->next_idle;
            ASAN_UNPOISON_MEMORY_REGION(block->data, block->capacity);
            return block;
        }
    }
    return NULL;
}

static Storage *out_of_memory(size_t wanted, const char *obstacle) {
    if (pool.limit == SIZE_MAX)
        fail(FRIT_ERROR_MEMORY, "%s: wanted %zu bytes, with %zu in use and no limit set", obstacle,
             wanted, pool.usage.in_use);
    else
        fail(FRIT_ERROR_MEMORY, "%s: wanted %zu bytes, with %zu in use and %zu allowed", obstacle,
             wanted, pool.usage.in_use, pool.limit);
    return NULL;
}

/* The pool grows only here, so this is where idle blocks are bounded. Dropping all of them costs
 * a steady program one more allocation of each block that it really uses. */
static Storage *grow(size_t capacity) {
    if (pool.usage.in_use + capacity > pool.limit)
        return out_of_memory(capacity, "over the memory limit");
    size_t idle = pool.usage.reserved - pool.usage.in_use;
    if (pool.usage.reserved + capacity > pool.limit || idle > IDLE_SLACK + 2 * pool.recent_peak)
        free_idle_blocks();
    Storage *block = block_new(capacity);
    if (!block) {
        free_idle_blocks();
        block = block_new(capacity);
    }
    return block ? block : out_of_memory(capacity, "out of memory");
}

static Storage *take_block(size_t bytes) {
    if (!pool.limit && default_memory_limit(&pool.limit))
        return NULL;
    if (bytes > INT64_MAX / 2)
        return out_of_memory(bytes, "out of memory");
    size_t capacity = (size_t)round_up(max64((int64_t)bytes, 1), POOL_ALIGNMENT);
    Storage *block = reuse_block(capacity);
    if (!block)
        block = grow(capacity);
    if (!block)
        return NULL;
    atomic_init(&block->references, 1);
    pool.usage.in_use += block->capacity;
    if (pool.usage.in_use > pool.recent_peak)
        pool.recent_peak = pool.usage.in_use;
    if (pool.usage.in_use > pool.usage.peak)
        pool.usage.peak = pool.usage.in_use;
    return block;
}

static void return_block(Storage *block) {
    pool.usage.in_use -= block->capacity;
    if (pool.usage.reserved > pool.limit) { /* the limit was lowered while it was in use */
        block_free(block);
        return;
    }
    ASAN_POISON_MEMORY_REGION(block->data, block->capacity);
    Storage **list = idle_list(block->capacity);
    block->next_idle = *list;
    *list = block;
}

static IdleRecord *reuse_record(void) {
    IdleRecord *record = pool.records;
    if (record) {
        ASAN_UNPOISON_MEMORY_REGION(record, POOL_RECORD_BYTES);
        pool.records = record->next;
        pool.record_count--;
    }
    return record;
}

void *record_new(void) {
    runtime_lock();
    void *record = reuse_record();
    runtime_unlock();
    if (!record)
        record = aligned_alloc(POOL_ALIGNMENT, POOL_RECORD_BYTES);
    if (!record)
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %d bytes for a handle", POOL_RECORD_BYTES);
    return record;
}

void record_free(void *record) {
    runtime_lock();
    if (pool.record_count < IDLE_RECORDS) {
        IdleRecord *idle = record;
        idle->next = pool.records;
        pool.records = idle;
        pool.record_count++;
        ASAN_POISON_MEMORY_REGION(idle + 1, POOL_RECORD_BYTES - sizeof *idle);
    } else {
        free(record);
    }
    runtime_unlock();
}

Storage *storage_new(size_t bytes) {
    runtime_lock();
    Storage *block = take_block(bytes);
    runtime_unlock();
    return block;
}

Storage *storage_borrow(const void *data, void (*release)(void *owner), void *owner) {
    Storage *storage = record_new();
    if (storage)
        *storage = (Storage){.references = 1,
                             .borrowed = true,
                             .data = (void *)data,
                             .release = release,
                             .owner = owner};
    return storage;
}

Storage *storage_retain(Storage *storage) {
    atomic_fetch_add_explicit(&storage->references, 1, memory_order_relaxed);
    return storage;
}

void storage_release(Storage *storage) {
    if (!storage)
        return;
    if (!storage_is_exclusive(storage) && atomic_fetch_sub(&storage->references, 1) > 1)
        return;
    if (storage->borrowed) {
        if (storage->release)
            storage->release(storage->owner);
        record_free(storage);
        return;
    }
    runtime_lock();
    return_block(storage);
    runtime_unlock();
}

static frit_status check_device(const char *who, const char *device) {
    if (!device)
        return fail(FRIT_ERROR_VALUE, "%s: the device is NULL; it must be \"cpu\"", who);
    if (strcmp(device, "cpu") != 0)
        return fail(FRIT_ERROR_VALUE, "%s: there is no device \"%s\", only \"cpu\"", who, device);
    return FRIT_OK;
}

frit_status frit_memory_stats(const char *device, frit_memory_usage *usage) {
    if (check_device("memory_stats", device))
        return frit_last_status();
    if (!usage)
        return fail(FRIT_ERROR_VALUE, "memory_stats: `usage` is NULL");
    runtime_lock();
    *usage = pool.usage;
    runtime_unlock();
    return FRIT_OK;
}

frit_status frit_memory_set_limit(const char *device, size_t bytes) {
    if (check_device("memory_set_limit", device) || (!bytes && default_memory_limit(&bytes)))
        return frit_last_status();
    runtime_lock();
    pool.limit = bytes;
    if (pool.usage.reserved > pool.limit)
        free_idle_blocks();
    runtime_unlock();
    return FRIT_OK;
}

frit_status frit_memory_release(const char *device) {
    if (check_device("memory_release", device))
        return frit_last_status();
    runtime_lock();
    free_idle_blocks();
    while (pool.records)
        free(reuse_record());
    pool.recent_peak = pool.usage.in_use;
    runtime_unlock();
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    return FRIT_OK;
}
