#include "runtime/cuda/heap.h"

#include "base/error.h"
#include "base/integer.h"
#include "runtime/cuda/driver.h"
#include "runtime/record.h"

#include <stdlib.h>

enum { PLAIN_GRANULE = 2 << 20 }; /* what the driver rounds plain allocations up to */

_Static_assert(sizeof(HeapRange) <= RECORD_BYTES, "a range is a record");

typedef struct HeapSpan {
    CUdeviceptr address;
    bool is_mapped[]; /* for each granule */
} HeapSpan;

/* Granules of one span, from `first` up to `end`. */
typedef struct Granules {
    size_t first, end;
} Granules;

static Granules touched_by(const Heap *heap, const HeapRange *range, size_t bytes) {
    size_t offset = range->address - range->span->address;
    return (Granules){offset / heap->granule, (offset + bytes - 1) / heap->granule + 1};
}

static bool is_whole_span(const HeapRange *range) {
    return !range->below && !range->above;
}

/* What a free range could give back. */
static Granules spare_in(const Heap *heap, const HeapRange *range) {
    if (!heap->can_map && !is_whole_span(range))
        return (Granules){0, 0};
    size_t offset = range->address - range->span->address;
    return (Granules){(offset + heap->granule - 1) / heap->granule,
                      (offset + range->bytes) / heap->granule};
}

/* The memory that must be mapped before the first `bytes` of a range can be used. */
static size_t missing_bytes(const Heap *heap, const HeapRange *range, size_t bytes) {
    Granules granules = touched_by(heap, range, bytes);
    size_t missing = 0;
    for (size_t i = granules.first; i < granules.end; i++)
        missing += !range->span->is_mapped[i];
    return missing * heap->granule;
}

static int bin_of(size_t bytes) {
    return 63 - __builtin_clzll(bytes);
}

static void add_to_bin(Heap *heap, HeapRange *range) {
    HeapRange **bin = &heap->bins[bin_of(range->bytes)];
    range->is_free = true;
    range->previous = NULL;
    range->next = *bin;
    if (*bin)
        (*bin)->previous = range;
    *bin = range;
}

static void remove_from_bin(Heap *heap, HeapRange *range) {
    range->is_free = false;
    *(range->previous ? &range->previous->next : &heap->bins[bin_of(range->bytes)]) = range->next;
    if (range->next)
        range->next->previous = range->previous;
}

static HeapRange *smallest_fit(const Heap *heap, size_t bytes) {
    HeapRange *best = NULL;
    for (int bin = bin_of(bytes); bin < HEAP_BINS && !best; bin++)
        for (HeapRange *range = heap->bins[bin]; range; range = range->next) {
            if (range->bytes == bytes)
                return range;
            if (range->bytes > bytes && (!best || range->bytes < best->bytes))
                best = range;
        }
    return best;
}

static HeapRange *cheapest_fit(const Heap *heap, size_t bytes) {
    HeapRange *best = NULL;
    size_t least = SIZE_MAX;
    for (int bin = bin_of(bytes); bin < HEAP_BINS; bin++)
        for (HeapRange *range = heap->bins[bin]; range; range = range->next) {
            size_t cost = range->bytes >= bytes ? missing_bytes(heap, range, bytes) : SIZE_MAX;
            if (cost < least) {
                least = cost;
                best = range;
            }
        }
    return best;
}

static HeapResult interpret(CUresult result, const char *action) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return HEAP_FULL;
    return driver_check(result, action) ? HEAP_FAILED : HEAP_DONE;
}

static bool limit_allows(const Heap *heap, size_t more) {
    const Account *account = &heap->device->account;
    return !more || account->usage.reserved + more <= account->limit;
}

static CUmemAllocationProp device_memory(const Heap *heap) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, heap->ordinal}};
}

/* Some devices offer mapping and then refuse it; they get plain allocations. */
static void choose_granule(Heap *heap) {
    CUmemAllocationProp properties = device_memory(heap);
    if (heap->can_map &&
        !driver.granularity(&heap->granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM))
        return;
    heap->can_map = false;
    heap->granule = PLAIN_GRANULE;
}

/* A mapping keeps its memory alive, so the handle is not needed afterwards. */
static CUresult map_granule(const Heap *heap, CUdeviceptr address) {
    CUmemAllocationProp properties = device_memory(heap);
    CUmemGenericAllocationHandle memory = 0;
    CUresult result = driver.memory_create(&memory, heap->granule, &properties, 0);
    if (result)
        return result;
    result = driver.map(address, heap->granule, 0, memory, 0);
    if (!result) {
        CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        result = driver.set_access(address, heap->granule, &access, 1);
        if (result)
            driver.unmap(address, heap->granule);
    }
    driver.memory_release(memory);
    return result;
}

static HeapResult back_with_memory(Heap *heap, const HeapRange *range, size_t bytes) {
    if (!limit_allows(heap, missing_bytes(heap, range, bytes)))
        return HEAP_OVER_LIMIT;
    HeapSpan *span = range->span;
    Granules granules = touched_by(heap, range, bytes);
    for (size_t i = granules.first; i < granules.end; i++) {
        if (span->is_mapped[i])
            continue;
        CUresult result = map_granule(heap, span->address + i * heap->granule);
        if (result)
            return interpret(result, "map memory");
        span->is_mapped[i] = true;
        heap->device->account.usage.reserved += heap->granule;
    }
    return HEAP_DONE;
}

/* Addresses cost nothing, so a span that is to be mapped has as many as the device has bytes. */
static HeapResult add_span(Heap *heap, size_t wanted, HeapRange **whole) {
    size_t least = heap->can_map ? heap->device->total_bytes : wanted;
    size_t bytes = (size_t)round_up((int64_t)least, (int64_t)heap->granule);
    if (!heap->can_map && !limit_allows(heap, bytes))
        return HEAP_OVER_LIMIT;
    HeapSpan *span = allocate_zeroed(sizeof *span + bytes / heap->granule * sizeof(bool),
                                     "a map of a GPU's memory");
    HeapRange *range = span ? record_new() : NULL;
    if (!range) {
        free(span);
        return HEAP_FAILED;
    }
    CUresult result = heap->can_map
                          ? driver.address_reserve(&span->address, bytes, heap->granule, 0, 0)
                          : driver.allocate(&span->address, bytes);
    if (result) {
        free(span);
        record_free(range);
        return interpret(result, "reserve memory");
    }
    for (size_t i = 0; !heap->can_map && i < bytes / heap->granule; i++) {
        span->is_mapped[i] = true;
        heap->device->account.usage.reserved += heap->granule;
    }
    *range = (HeapRange){.address = span->address, .bytes = bytes, .span = span};
    add_to_bin(heap, range);
    *whole = range;
    return HEAP_DONE;
}

/* Takes the first `bytes` of a free range, and leaves the rest free. */
static HeapResult carve(Heap *heap, HeapRange *range, size_t bytes) {
    HeapRange *rest = range->bytes > bytes ? record_new() : NULL;
    if (range->bytes > bytes && !rest)
        return HEAP_FAILED;
    remove_from_bin(heap, range);
    if (!rest)
        return HEAP_DONE;
    *rest = (HeapRange){.address = range->address + bytes,
                        .bytes = range->bytes - bytes,
                        .span = range->span,
                        .below = range,
                        .above = range->above};
    if (rest->above)
        rest->above->below = rest;
    range->above = rest;
    range->bytes = bytes;
    add_to_bin(heap, rest);
    return HEAP_DONE;
}

HeapResult heap_take(Heap *heap, size_t bytes, bool frugal, HeapRange **taken) {
    if (bytes > heap->device->total_bytes)
        return HEAP_FULL;
    if (!heap->granule)
        choose_granule(heap);
    HeapRange *range = frugal ? cheapest_fit(heap, bytes) : smallest_fit(heap, bytes);
    HeapResult result = range ? HEAP_DONE : add_span(heap, bytes, &range);
    if (!range)
        return result;
    result = back_with_memory(heap, range, bytes);
    if (!result)
        result = carve(heap, range, bytes);
    *taken = result ? NULL : range;
    return result;
}

static void absorb_above(HeapRange *range) {
    HeapRange *above = range->above;
    range->bytes += above->bytes;
    range->above = above->above;
    if (range->above)
        range->above->below = range;
    record_free(above);
}

void heap_give(Heap *heap, HeapRange *range) {
    if (range->above && range->above->is_free) {
        remove_from_bin(heap, range->above);
        absorb_above(range);
    }
    if (range->below && range->below->is_free) {
        range = range->below;
        remove_from_bin(heap, range);
        absorb_above(range);
    }
    add_to_bin(heap, range);
}

bool heap_can_trim(const Heap *heap) {
    for (int bin = 0; bin < HEAP_BINS; bin++)
        for (const HeapRange *range = heap->bins[bin]; range; range = range->next) {
            Granules spare = spare_in(heap, range);
            for (size_t i = spare.first; i < spare.end; i++)
                if (range->span->is_mapped[i])
                    return true;
        }
    return false;
}

/* These calls fail only once the context is lost, and its memory with it. */
static void trim_range(Heap *heap, HeapRange *range) {
    HeapSpan *span = range->span;
    Granules spare = spare_in(heap, range);
    for (size_t i = spare.first; i < spare.end; i++) {
        if (!span->is_mapped[i])
            continue;
        if (heap->can_map)
            driver.unmap(span->address + i * heap->granule, heap->granule);
        span->is_mapped[i] = false;
        heap->device->account.usage.reserved -= heap->granule;
    }
    if (!is_whole_span(range))
        return;
    if (heap->can_map)
        driver.address_free(span->address, range->bytes);
    else
        driver.free(span->address);
    remove_from_bin(heap, range);
    record_free(range);
    free(span);
}

void heap_trim(Heap *heap) {
    for (int bin = 0; bin < HEAP_BINS; bin++)
        for (HeapRange *range = heap->bins[bin], *next = NULL; range; range = next) {
            next = range->next;
            trim_range(heap, range);
        }
}
