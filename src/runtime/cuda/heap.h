/* A GPU's memory, cut into ranges of any size: best fit from binned free lists, with coalescing.
 *
 * Ranges lie side by side in large spans of addresses, and memory is mapped under them one granule
 * (2 MiB, as a rule) at a time, when a range first needs it. Any granule that no range touches can
 * be given back, so free memory is never too scattered to serve a large request. On a device that
 * cannot map memory, each span is a plain allocation, and can only be given back whole.
 *
 * The heap keeps the device's count of reserved bytes, within its limit. */
#ifndef FRIT_RUNTIME_CUDA_HEAP_H
#define FRIT_RUNTIME_CUDA_HEAP_H

#include "runtime/cuda/api.h"
#include "runtime/device.h"

typedef struct HeapRange {
    CUdeviceptr address;
    size_t bytes;
    bool is_free;
    struct HeapSpan *span;
    struct HeapRange *below, *above;   /* its neighbours in the span; no two free ones adjoin */
    struct HeapRange *previous, *next; /* in its bin, while it is free */
} HeapRange;

enum { HEAP_BINS = 64 };

typedef struct Heap {
    Device *device;
    int ordinal;
    bool can_map;
    size_t granule;             /* 0 until the first request */
    HeapRange *bins[HEAP_BINS]; /* the free ranges, by the highest bit of their size */
} Heap;

typedef enum HeapResult {
    HEAP_DONE,
    HEAP_OVER_LIMIT,
    HEAP_FULL,   /* the driver has no more */
    HEAP_FAILED, /* for another reason; only this one sets the thread's error */
} HeapResult;

/* Takes the smallest free range that fits, or if `frugal`, the one that needs the least new memory.
 * `bytes` is a positive multiple of the alignment that all ranges are to have. */
HeapResult heap_take(Heap *heap, size_t bytes, bool frugal, HeapRange **taken);

/* Makes no call to the driver. */
void heap_give(Heap *heap, HeapRange *range);

/* Whether heap_trim would give anything back. */
bool heap_can_trim(const Heap *heap);

/* Gives the driver all the memory that no range needs. No work may be in flight. */
void heap_trim(Heap *heap);

#endif
