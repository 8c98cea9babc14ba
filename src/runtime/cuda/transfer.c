/* Copies to, from and within a GPU, all on its stream. */
#include "base/integer.h"
#include "runtime/cuda/gpu.h"

#include <string.h>

enum { CHUNK_BYTES = 2 << 20, STAGING_ALIGNMENT = 64 };

void gpu_free_staging(Gpu *gpu) {
    Staging *staging = &gpu->staging;
    if (staging->memory)
        driver.host_free(staging->memory);
    for (int i = 0; i < STAGING_CHUNKS; i++)
        if (staging->drained[i])
            driver.event_destroy(staging->drained[i]);
    *staging = (Staging){0};
}

static frit_status open_staging(Gpu *gpu) {
    Staging *staging = &gpu->staging;
    void *memory = NULL;
    CUresult result = driver.host_allocate(&memory, (size_t)STAGING_CHUNKS * CHUNK_BYTES, 0);
    staging->memory = result ? NULL : memory;
    for (int i = 0; i < STAGING_CHUNKS && !result; i++)
        result = driver.event_create(&staging->drained[i], CU_EVENT_DISABLE_TIMING);
    if (result)
        gpu_free_staging(gpu);
    return driver_check(result, "allocate host memory for uploads");
}

/* This waits only when the host is a whole ring ahead of the device. */
static frit_status advance_chunk(Gpu *gpu) {
    Staging *staging = &gpu->staging;
    int next = (staging->chunk + 1) % STAGING_CHUNKS;
    CUresult result = driver.event_record(staging->drained[staging->chunk], gpu->stream);
    if (!result)
        result = driver.event_query(staging->drained[next]);
    if (result == CUDA_ERROR_NOT_READY)
        result = driver.event_synchronize(staging->drained[next]);
    if (!result) {
        staging->chunk = next;
        staging->used = 0;
    }
    return gpu_queued(gpu, result, "finish an upload");
}

/* Straight from the caller's memory, the driver might wait for the stream, or, if that memory is
 * page-locked, read it after the caller has changed it. */
frit_status gpu_upload(Gpu *gpu, CUdeviceptr target, const void *data, size_t bytes) {
    Staging *staging = &gpu->staging;
    if (!staging->memory && open_staging(gpu))
        return frit_last_status();
    for (size_t done = 0; done < bytes;) {
        size_t piece = (size_t)min64((int64_t)(bytes - done), CHUNK_BYTES);
        if (staging->used + piece > CHUNK_BYTES && advance_chunk(gpu))
            return frit_last_status();
        char *stage = staging->memory + (size_t)staging->chunk * CHUNK_BYTES + staging->used;
        memcpy(stage, (const char *)data + done, piece);
        staging->used += (size_t)round_up((int64_t)piece, STAGING_ALIGNMENT);
        if (gpu_queued(gpu, driver.copy_to_device(target + done, stage, piece, gpu->stream),
                       "copy to the device"))
            return frit_last_status();
        done += piece;
    }
    return FRIT_OK;
}

frit_status gpu_download(Gpu *gpu, void *data, CUdeviceptr source, size_t bytes) {
    CUresult result = driver.copy_to_host(data, source, bytes, gpu->stream);
    return gpu_queued(gpu, result, "copy from the device") ? frit_last_status() : gpu_wait(gpu);
}

frit_status gpu_copy(Gpu *gpu, CUdeviceptr target, CUdeviceptr source, size_t bytes) {
    return gpu_queued(gpu, driver.copy_on_device(target, source, bytes, gpu->stream),
                      "copy on the device");
}

frit_status gpu_clear(Gpu *gpu, CUdeviceptr target, size_t bytes) {
    return gpu_queued(gpu, driver.fill(target, 0, bytes, gpu->stream), "clear memory");
}

frit_status cuda_write(Storage *target, const void *data, size_t bytes) {
    Gpu *gpu = gpu_of(target->device);
    CUdeviceptr address = address_of(target->data);
    if (gpu_enter(gpu))
        return frit_last_status();
    return gpu_leave(gpu,
                     data ? gpu_upload(gpu, address, data, bytes) : gpu_clear(gpu, address, bytes));
}

frit_status cuda_copy(Storage *target, const frit_buffer *source) {
    Gpu *gpu = gpu_of(target->device);
    CUdeviceptr to = address_of(target->data);
    CUdeviceptr from = address_of(source->storage->data);
    if (gpu_enter(gpu))
        return frit_last_status();
    if (source->layout == LAYOUT_STRIDED)
        return gpu_leave(gpu, queue_gather(gpu, to, from, &source->type, source->strides));
    return gpu_leave(gpu, gpu_copy(gpu, to, from, type_bytes(&source->type)));
}

frit_status cuda_read(void *data, const frit_buffer *source) {
    Device *device = source->storage->device;
    Gpu *gpu = gpu_of(device);
    Storage *dense = buffer_row_major(source, device);
    frit_status status = dense ? gpu_enter(gpu) : frit_last_status();
    if (dense && !status)
        status = gpu_leave_and_return_loans(
            gpu, gpu_download(gpu, data, address_of(dense->data), type_bytes(&source->type)));
    storage_release(dense);
    return status;
}
