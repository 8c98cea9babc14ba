/* A caching allocator with segregated free lists. A block is a Storage followed by its data. It is
 * made at the size that was asked for, to the cache line, and when idle it waits in a size class
 * for a request that it fits. */
#include "runtime/cpu/pool.h"

#include "base/integer.h"
#include "runtime/lock.h"
#include "runtime/record.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CLASS_BITS = 3, /* eight classes to a doubling, so reuse wastes under an eighth */
    CLASS_COUNT = 64 << CLASS_BITS,
    MAPPED_BYTES = 256 << 10, /* blocks from this size up are mappings of their own */
    HUGE_PAGE = 2 << 20,
    STAGGER_STEP = 9 * POOL_ALIGNMENT, /* an odd number of lines, to visit every cache set */
    STAGGER_RANGE = 4096,
    IDLE_SLACK = 32 << 20, /* idle bytes that are allowed on top of twice the recent peak */
};

_Static_assert(sizeof(Storage) <= POOL_ALIGNMENT, "a block's header is one cache line");

/* Guarded by runtime_lock, which the static functions below expect to be held. */
static struct {
    size_t recent_peak; /* since the last release */
    size_t stagger;
    Storage *idle[CLASS_COUNT];
} pool;
static Account *const account = &cpu_device.account;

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
    *block = (Storage){.data = start + POOL_ALIGNMENT,
                       .capacity = capacity,
                       .device = &cpu_device,
                       .mapped_bytes = mapped_bytes};
    account->usage.reserved += capacity;
    return block;
}

static void block_free(Storage *block) {
    ASAN_UNPOISON_MEMORY_REGION(block->data, block->capacity);
    account->usage.reserved -= block->capacity;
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

/* Under a limit the size must be exact, or the slack could get a call that fits refused. */
static Storage *reuse_block(size_t capacity) {
    bool exact = account->limit != SIZE_MAX;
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

/* The pool grows only here, so this is where idle blocks are bounded; a loop over ever larger
 * shapes would otherwise keep them all. Dropping every idle block costs a steady program one more
 * allocation of each that it really uses. */
static Storage *grow(size_t capacity) {
    if (account->usage.in_use + capacity > account->limit)
        return account_refuse(&cpu_device, capacity, true);
    size_t idle = account->usage.reserved - account->usage.in_use;
    if (account->usage.reserved + capacity > account->limit ||
        idle > IDLE_SLACK + 2 * pool.recent_peak)
        free_idle_blocks();
    Storage *block = block_new(capacity);
    if (!block) {
        free_idle_blocks();
        block = block_new(capacity);
    }
    return block ? block : account_refuse(&cpu_device, capacity, false);
}

static Storage *take_block(size_t bytes) {
    if (!account->limit && account_open(&cpu_device))
        return NULL;
    if (bytes > INT64_MAX / 2)
        return account_refuse(&cpu_device, bytes, false);
    size_t capacity = (size_t)round_up(max64((int64_t)bytes, 1), POOL_ALIGNMENT);
    Storage *block = reuse_block(capacity);
    if (!block)
        block = grow(capacity);
    if (!block)
        return NULL;
    atomic_init(&block->references, 1);
    account_take(account, block->capacity);
    if (account->usage.in_use > pool.recent_peak)
        pool.recent_peak = account->usage.in_use;
    return block;
}

Storage *pool_allocate(Device *device, size_t bytes) {
    (void)device;
    runtime_lock();
    Storage *block = take_block(bytes);
    runtime_unlock();
    return block;
}

void pool_free(Storage *storage) {
    if (storage->borrowed) {
        storage_return(storage);
        return;
    }
    runtime_lock();
    account->usage.in_use -= storage->capacity;
    if (account->usage.reserved > account->limit) { /* the limit was lowered while it was in use */
        block_free(storage);
    } else {
        ASAN_POISON_MEMORY_REGION(storage->data, storage->capacity);
        Storage **list = idle_list(storage->capacity);
        storage->next_idle = *list;
        *list = storage;
    }
    runtime_unlock();
}

frit_status pool_stats(Device *device, frit_memory_usage *usage) {
    runtime_lock();
    *usage = device->account.usage;
    runtime_unlock();
    return FRIT_OK;
}

frit_status pool_set_limit(Device *device, size_t bytes) {
    runtime_lock();
    device->account.limit = bytes;
    if (device->account.usage.reserved > bytes)
        free_idle_blocks();
    runtime_unlock();
    return FRIT_OK;
}

frit_status pool_release(Device *device) {
    runtime_lock();
    free_idle_blocks();
    pool.recent_peak = device->account.usage.in_use;
    runtime_unlock();
    records_release();
    malloc_trim(0);
    return FRIT_OK;
}
