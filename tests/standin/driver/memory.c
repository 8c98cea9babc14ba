/* Device and pinned memory, and the translation of addresses. A device address means nothing to the
 * host, and is never used twice unless the caller maps it again. */
#include "driver/memory.h"

#include "ptx/ptx.h"
#include "standin.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 1 << 16, GAP = 1 << 21, ALLOCATION_ALIGNMENT = 256 };

typedef struct Range {
    uint64_t start, end;
} Range;

static LIST(Region) regions;
static LIST(Range) forbidden_ranges;
static int64_t bytes_held[MAX_DEVICES];

uint64_t claim_addresses(uint64_t bytes, uint64_t alignment) {
    static uint64_t next = UINT64_C(1) << 56;
    uint64_t start = round_up(next + GAP, 2 * alignment) + alignment; /* no better than promised */
    next = start + bytes;
    return start;
}

static void count_held(int device, int64_t bytes) {
    bytes_held[device] += bytes;
    counts.bytes_allocated += bytes;
}

Storage *storage_new(int device, size_t bytes) {
    if (device >= 0 &&
        ((settings.fail_allocation && --settings.fail_allocation == 0) ||
         bytes > (size_t)settings.memory || bytes_held[device] + (int64_t)bytes > settings.memory))
        return NULL;
    char *host = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (host == MAP_FAILED)
        return NULL;
    if (device >= 0) {
        count_held(device, (int64_t)bytes);
        counts.allocations++;
    }
    Storage storage = {host, bytes, device, 1, allocate(bytes / PAGE + 1)};
    return duplicate(&storage, sizeof storage);
}

void storage_release(Storage *storage) {
    if (--storage->references)
        return;
    if (storage->device >= 0)
        count_held(storage->device, -(int64_t)storage->bytes);
    munmap(storage->host, storage->bytes);
    free(storage->poisoned);
    free(storage);
}

/* Returns the bytes of the page that starts at `offset`. */
static size_t touch_page(Storage *storage, size_t offset) {
    size_t bytes = storage->bytes - offset < PAGE ? storage->bytes - offset : PAGE;
    if (!storage->poisoned[offset / PAGE])
        memset(storage->host + offset, POISON, bytes);
    storage->poisoned[offset / PAGE] = true;
    return bytes;
}

/* Storage that the host writes to directly, and that belongs to no device. */
static Storage *host_storage_new(size_t bytes) {
    Storage *storage = storage_new(-1, bytes);
    for (size_t offset = 0; storage && offset < bytes; offset += PAGE)
        touch_page(storage, offset);
    return storage;
}

void region_add(Region region) {
    APPEND(regions, region);
}

void region_remove(Region *region) {
    storage_release(region->storage);
    *region = regions.items[--regions.count];
}

Region *region_at(uint64_t address) {
    for (int i = 0; i < regions.count; i++)
        if (address - regions.items[i].start < regions.items[i].bytes)
            return &regions.items[i];
    return NULL;
}

bool any_region_overlaps(uint64_t start, uint64_t bytes) {
    for (int i = 0; i < regions.count; i++)
        if (regions.items[i].start < start + bytes &&
            start < regions.items[i].start + regions.items[i].bytes)
            return true;
    return false;
}

/* Narrows `range` to what is allowed around `address`, or returns false. */
static bool avoid_forbidden(uint64_t address, Range *range) {
    for (int i = 0; i < forbidden_ranges.count; i++) {
        Range forbidden = forbidden_ranges.items[i];
        if (forbidden.start <= address && address < forbidden.end)
            return false;
        if (forbidden.end <= address && forbidden.end > range->start)
            range->start = forbidden.end;
        if (forbidden.start > address && forbidden.start < range->end)
            range->end = forbidden.start;
    }
    return true;
}

const char *find_span(int device, uint64_t address, bool write, Span *span) {
    const Region *region = region_at(address);
    if (!region)
        return "is out of bounds of all memory that is allocated or mapped";
    if (!((write ? region->writers : region->readers) >> device & 1))
        return "is memory to which this device has no such access";
    uint64_t page = address - (address - region->start) % PAGE;
    Range range = {page, page + touch_page(region->storage, page - region->start)};
    if (!avoid_forbidden(address, &range))
        return "is out of bounds, in memory that the test forbade";
    char *host = region->storage->host + (range.start - region->start);
    *span = (Span){range.start, range.end - range.start, host};
    return NULL;
}

void standin_forbid(uint64_t address, uint64_t bytes) {
    lock_standin();
    APPEND(forbidden_ranges, (Range){address, address + bytes});
    unlock_standin();
}

void standin_allow(void) {
    lock_standin();
    forbidden_ranges.count = 0;
    unlock_standin();
}

void add_module_data(uint64_t address, const void *data, size_t bytes) {
    Storage *storage = bytes ? host_storage_new(bytes) : NULL;
    unsigned owner = 1U << current_device();
    if (storage) {
        memcpy(storage->host, data, bytes);
        region_add((Region){MODULE_DATA, address, bytes, storage, owner, owner});
    }
}

void remove_module_data(uint64_t address) {
    if (region_at(address))
        region_remove(region_at(address));
}

bool is_pinned(const void *memory) {
    const Region *region = region_at((uintptr_t)memory);
    return region && region->kind == PINNED;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    ENTER(NEEDS_CONTEXT | CREATES | BREAKS_CAPTURE);
    if (!bytes)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0");
    Storage *storage = storage_new(current_device(), bytes);
    if (!storage)
        return CUDA_ERROR_OUT_OF_MEMORY;
    unsigned owner = 1U << current_device();
    *address = claim_addresses(bytes, ALLOCATION_ALIGNMENT);
    region_add((Region){ALLOCATED, *address, bytes, storage, owner, owner});
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    ENTER(NEEDS_CONTEXT | CREATES | BREAKS_CAPTURE);
    if (!bytes || flags & ~(unsigned)(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0, or the flags are unknown");
    Storage *storage = host_storage_new(bytes);
    if (!storage)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *memory = storage->host;
    region_add((Region){PINNED, (uintptr_t)storage->host, bytes, storage, ~0U, ~0U});
    counts.host_allocations++;
    return CUDA_SUCCESS;
}

/* Freeing waits for the device. */
static CUresult free_region(uint64_t address, RegionKind kind) {
    (void)finish_device(current_device());
    Region *region = region_at(address);
    if (!region || region->start != address || region->kind != kind)
        return refuse(CUDA_ERROR_INVALID_VALUE, "0x%" PRIx64 " is not such an allocation", address);
    region_remove(region);
    return sticky_error;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT | BREAKS_CAPTURE | WAITS);
    return free_region(address, ALLOCATED);
}

CUresult cuMemFreeHost(void *memory) {
    ENTER(NEEDS_CONTEXT | BREAKS_CAPTURE | WAITS);
    return free_region((uintptr_t)memory, PINNED);
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    ENTER(NEEDS_CONTEXT);
    int64_t left = settings.memory - bytes_held[current_device()];
    *free_bytes = left > 0 ? (size_t)left : 0;
    *total_bytes = (size_t)settings.memory;
    return CUDA_SUCCESS;
}

/* Asking about an unknown address is how a program tells host memory from a device's. */
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER(0);
    const Region *region = region_at(address);
    if (!region)
        return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(unsigned *)value = region->kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)value = region->storage->device < 0 ? 0 : region->storage->device;
    else
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "unknown attribute %d", attribute);
    return CUDA_SUCCESS;
}
