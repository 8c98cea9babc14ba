/* A GPU's pool: storage and scratch from the heap, and what to give up when memory is short. */
#include "base/integer.h"
#include "runtime/cuda/gpu.h"
#include "runtime/record.h"

_Static_assert(sizeof(CudaStorage) <= RECORD_BYTES, "storage on a GPU is described by a record");

static void drop_scratch(Gpu *gpu) {
    if (gpu->scratch)
        heap_give(&gpu->heap, gpu->scratch);
    gpu->scratch = NULL;
}

frit_status gpu_trim(Gpu *gpu) {
    drop_scratch(gpu);
    if (heap_can_trim(&gpu->heap) && gpu_wait(gpu))
        return frit_last_status();
    heap_trim(&gpu->heap);
    return FRIT_OK;
}

/* A request that fails keeps nothing, so that it does not starve others who share the card. */
static HeapRange *take_range(Gpu *gpu, size_t wanted) {
    Device *device = &gpu->device;
    if (account_open(device))
        return NULL;
    if (wanted > INT64_MAX / 2)
        return account_refuse(device, wanted, false);
    size_t bytes = (size_t)round_up(max64((int64_t)wanted, 1), CUDA_BLOCK_ALIGNMENT);
    if (device->account.usage.in_use + bytes > device->account.limit)
        return account_refuse(device, bytes, true);
    HeapRange *range = NULL;
    HeapResult result = heap_take(&gpu->heap, bytes, false, &range);
    if (result == HEAP_OVER_LIMIT || result == HEAP_FULL)
        result = gpu_trim(gpu) ? HEAP_FAILED : heap_take(&gpu->heap, bytes, true, &range);
    if ((result == HEAP_OVER_LIMIT || result == HEAP_FULL) && !gpu_trim(gpu))
        account_refuse(device, bytes, result == HEAP_OVER_LIMIT);
    return range;
}

HeapRange *gpu_allocate(Gpu *gpu, size_t bytes) {
    HeapRange *range = take_range(gpu, bytes);
    if (range)
        account_take(&gpu->device.account, range->bytes);
    return range;
}

void gpu_free(Gpu *gpu, HeapRange *range) {
    Account *account = &gpu->device.account;
    account->usage.in_use -= range->bytes;
    heap_give(&gpu->heap, range);
    if (account->usage.reserved > account->limit) /* the limit was lowered while it was in use */
        gpu_trim(gpu);
}

frit_status gpu_reserve_scratch(Gpu *gpu, size_t bytes) {
    if (!gpu->scratch || gpu->scratch->bytes < bytes) {
        drop_scratch(gpu);
        gpu->scratch = take_range(gpu, bytes);
    }
    if (!gpu->scratch)
        return frit_last_status();
    account_take(&gpu->device.account, bytes); /* for the peak */
    gpu->device.account.usage.in_use -= bytes;
    return FRIT_OK;
}

Storage *cuda_allocate(Device *device, size_t bytes) {
    Gpu *gpu = gpu_of(device);
    CudaStorage *block = record_new();
    if (!block)
        return NULL;
    HeapRange *range = NULL;
    if (!gpu_enter(gpu)) {
        range = gpu_allocate(gpu, bytes);
        gpu_leave(gpu, FRIT_OK);
    }
    if (!range) {
        record_free(block);
        return NULL;
    }
    *block = (CudaStorage){.storage = {.references = 1,
                                       .data = pointer_to(range->address),
                                       .capacity = range->bytes,
                                       .device = device},
                           .range = range};
    return &block->storage;
}

void cuda_free(Storage *storage) {
    Gpu *gpu = gpu_of(storage->device);
    CudaStorage *block = (CudaStorage *)storage;
    if (storage->borrowed) {
        gpu_return_loan(gpu, block);
        return;
    }
    if (gpu_enter_quietly(gpu)) {
        gpu_free(gpu, block->range);
        gpu_leave(gpu, FRIT_OK);
    }
    record_free(block);
}

/* The three calls below make no context, which would itself take memory, if there is none yet. */

frit_status cuda_memory_stats(Device *device, frit_memory_usage *usage) {
    pthread_mutex_lock(&gpu_of(device)->lock);
    *usage = device->account.usage;
    pthread_mutex_unlock(&gpu_of(device)->lock);
    return FRIT_OK;
}

frit_status cuda_memory_set_limit(Device *device, size_t bytes) {
    Gpu *gpu = gpu_of(device);
    pthread_mutex_lock(&gpu->lock);
    device->account.limit = bytes;
    bool is_over = device->account.usage.reserved > bytes;
    pthread_mutex_unlock(&gpu->lock);
    if (!is_over)
        return FRIT_OK;
    return gpu_enter(gpu) ? frit_last_status() : gpu_leave(gpu, gpu_trim(gpu));
}

frit_status cuda_memory_release(Device *device) {
    Gpu *gpu = gpu_of(device);
    if (!gpu_is_open(gpu))
        return FRIT_OK;
    /* Loans go back first, since they may be views that keep frit's own buffers alive. */
    if (gpu_enter(gpu) || gpu_leave_and_return_loans(gpu, gpu_wait(gpu)) || gpu_enter(gpu))
        return frit_last_status();
    if (gpu_wait(gpu))
        return gpu_leave(gpu, frit_last_status());
    gpu_free_staging(gpu);
    gpu_drop_constants(gpu);
    return gpu_leave(gpu, gpu_trim(gpu));
}
