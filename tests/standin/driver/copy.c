/* Copies and fills. Pinned memory is read or written only when the copy runs. */
#include "driver/driver.h"
#include "ptx/ptx.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct Copy {
    uint64_t target, source; /* of which one may be a host's address */
    size_t bytes;
} Copy;

/* A larger copy from pageable memory may hold the host until the stream has caught up. */
enum { MOST_STAGED = 64 * 1024 };

/* The next piece of a range, as the host sees it; of 0 bytes after a fault. */
static Span next_piece(int device, uint64_t address, size_t bytes, bool write) {
    Span span;
    const char *reason = find_span(device, address, write, &span);
    if (reason) {
        report_fault("a copy, fill or matmul %s 0x%" PRIx64 ", which %s",
                     write ? "writes" : "reads", address, reason);
        return (Span){0};
    }
    uint64_t skipped = address - span.start;
    return (Span){address, span.bytes - skipped < bytes ? span.bytes - skipped : bytes,
                  span.host + skipped};
}

bool read_device(int device, void *to, uint64_t from, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        Span piece = next_piece(device, from + done, bytes - done, false);
        if (!piece.bytes)
            return false;
        memcpy((char *)to + done, piece.host, piece.bytes);
        done += piece.bytes;
    }
    return true;
}

bool write_device(int device, uint64_t to, const void *from, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        Span piece = next_piece(device, to + done, bytes - done, true);
        if (!piece.bytes)
            return false;
        memcpy(piece.host, (const char *)from + done, piece.bytes);
        done += piece.bytes;
    }
    return true;
}

bool fill_device(int device, uint64_t to, int byte, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        Span piece = next_piece(device, to + done, bytes - done, true);
        if (!piece.bytes)
            return false;
        memset(piece.host, byte, piece.bytes);
        done += piece.bytes;
    }
    return true;
}

/* The bytes follow the Copy. */
static bool run_from_stage(void *data, int device) {
    const Copy *copy = data;
    return write_device(device, copy->target, copy + 1, copy->bytes);
}

static bool run_to_pageable(void *data, int device) {
    const Copy *copy = data;
    return read_device(device, (void *)(uintptr_t)copy->target, copy->source, copy->bytes);
}

static bool run_direct(void *data, int device) {
    const Copy *copy = data;
    for (size_t done = 0; done < copy->bytes;) {
        Span piece = next_piece(device, copy->source + done, copy->bytes - done, false);
        if (!piece.bytes || !write_device(device, copy->target + done, piece.host, piece.bytes))
            return false;
        done += piece.bytes;
    }
    return true;
}

static bool run_fill(void *data, int device) {
    const Copy *copy = data;
    return fill_device(device, copy->target, (int)copy->source, copy->bytes);
}

static CUresult issue_copy(CUstream stream, bool (*run)(void *, int), Copy copy) {
    return issue(stream, (Work){run, duplicate(&copy, sizeof copy), sizeof copy});
}

static CUresult resolve_for_pageable(CUstream *stream) {
    CUresult result = resolve_stream(stream);
    return !result && (*stream)->capture ? break_capture((*stream)->capture) : result;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    counts.bytes_to_device += (int64_t)bytes;
    if (is_pinned(source))
        return issue_copy(stream, run_direct, (Copy){target, (uintptr_t)source, bytes});
    CUresult result = resolve_for_pageable(&stream);
    if (result)
        return result;
    counts.waits += bytes > MOST_STAGED;
    Copy *copy = allocate(sizeof *copy + bytes);
    *copy = (Copy){target, 0, bytes};
    if (bytes)
        memcpy(copy + 1, source, bytes);
    return issue(stream, (Work){run_from_stage, copy, sizeof *copy + bytes});
}

/* A copy to pageable memory may block, but the manual does not promise that it is then complete. */
CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    counts.bytes_to_host += (int64_t)bytes;
    Copy copy = {(uintptr_t)target, source, bytes};
    if (is_pinned(target))
        return issue_copy(stream, run_direct, copy);
    counts.waits++;
    CUresult result = resolve_for_pageable(&stream);
    return result ? result : issue_copy(stream, run_to_pageable, copy);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    if (target - source < bytes || source - target < bytes)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the source and the target overlap");
    counts.bytes_on_device += (int64_t)bytes;
    return issue_copy(stream, run_direct, (Copy){target, source, bytes});
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char byte, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return issue_copy(stream, run_fill, (Copy){target, byte, bytes});
}
