/* The list of CUDA devices, and entering one. */
#include "runtime/cuda/gpu.h"

#include "base/integer.h"

#include <frit/device.h>
#include <stdio.h>
#include <stdlib.h>

static const DeviceKind cuda_kind = {
    .array_alignment = CUDA_ARRAY_ALIGNMENT,
    .allocate = cuda_allocate,
    .free = cuda_free,
    .write = cuda_write,
    .read = cuda_read,
    .copy = cuda_copy,
    .execute = cuda_execute,
    .memory_stats = cuda_memory_stats,
    .memory_set_limit = cuda_memory_set_limit,
    .memory_release = cuda_memory_release,
    .queue = &(const DeviceQueue){.stream = cuda_stream,
                                  .synchronize = cuda_synchronize,
                                  .settle = cuda_settle,
                                  .verify = cuda_verify,
                                  .accept = cuda_accept,
                                  .lend = cuda_lend,
                                  .take_back = cuda_take_back},
};

static _Atomic(Gpu *) gpus; /* one for each of the driver's devices, never freed */

static frit_status describe(Gpu *gpu, int ordinal) {
    int major = 0;
    int minor = 0;
    int can_map = 0;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } questions[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &gpu->properties.multiprocessors},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, &can_map},
    };
    CUresult result = driver.device_get(&gpu->handle, ordinal);
    for (int i = 0; i < COUNT_OF(questions) && !result; i++)
        result = driver.device_attribute(questions[i].value, questions[i].attribute, gpu->handle);
    if (!result)
        result = driver.device_memory(&gpu->device.total_bytes, gpu->handle);
    gpu->device.kind = &cuda_kind;
    snprintf(gpu->device.name, sizeof gpu->device.name, "cuda:%d", ordinal);
    gpu->properties.ordinal = ordinal;
    gpu->properties.architecture = 10 * major + minor;
    gpu->properties.driver_version = driver.version;
    gpu->heap = (Heap){.device = &gpu->device, .ordinal = ordinal, .can_map = can_map};
    gpu->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return driver_check(result, "describe a device");
}

/* Threads may race to make the list, which holds nothing of the driver's yet. */
static Gpu *list_gpus(void) {
    Gpu *known = gpus;
    if (known)
        return known;
    Gpu *list = allocate_zeroed((size_t)driver.devices * sizeof *list, "the CUDA devices");
    frit_status status = list ? FRIT_OK : FRIT_ERROR_MEMORY;
    for (int i = 0; i < driver.devices && !status; i++)
        status = describe(&list[i], i);
    if (!status && atomic_compare_exchange_strong(&gpus, &known, list))
        return list;
    free(list);
    return known;
}

Device *cuda_device(int ordinal) {
    if (driver_open())
        return NULL;
    if (ordinal >= driver.devices)
        return fail_null(FRIT_ERROR_VALUE, "there is no device \"cuda:%d\": the driver finds %d",
                         ordinal, driver.devices);
    Gpu *list = list_gpus();
    return list ? &list[ordinal].device : NULL;
}

Device *cuda_own_device(void) {
    return driver_open() ? NULL : cuda_device(local_rank_or_zero() % driver.devices);
}

int frit_cuda_device_count(void) {
    return driver_open() ? 0 : driver.devices;
}

frit_status cuda_properties(const char *name, CudaProperties *properties) {
    Device *device = device_named("target", name);
    if (!device)
        return frit_last_status();
    if (device->kind != &cuda_kind)
        return fail(FRIT_ERROR_VALUE, "\"%s\" is not a CUDA device", name);
    *properties = gpu_of(device)->properties;
    return FRIT_OK;
}

/* The primary context is shared with other libraries, so it is never reset or released. What could
 * not be made is tried again at the next entry. */
static CUresult push_context(Gpu *gpu) {
    CUresult result = CUDA_SUCCESS;
    if (!gpu->context)
        result = driver.context_retain(&gpu->context, gpu->handle);
    if (!result)
        result = driver.context_push(gpu->context);
    if (result || gpu->order)
        return result;
    if (!gpu->stream)
        result = driver.stream_create(&gpu->stream, CU_STREAM_NON_BLOCKING);
    if (!result && !gpu->capture_stream)
        result = driver.stream_create(&gpu->capture_stream, CU_STREAM_NON_BLOCKING);
    if (!result)
        result = driver.event_create(&gpu->order, CU_EVENT_DISABLE_TIMING);
    if (result)
        driver.context_pop(&(CUcontext){NULL});
    return result;
}

static CUresult lock_and_push(Gpu *gpu) {
    pthread_mutex_lock(&gpu->lock);
    CUresult result = push_context(gpu);
    if (result)
        pthread_mutex_unlock(&gpu->lock);
    return result;
}

bool gpu_is_open(Gpu *gpu) {
    pthread_mutex_lock(&gpu->lock);
    bool is_open = gpu->context != NULL;
    pthread_mutex_unlock(&gpu->lock);
    return is_open;
}

frit_status gpu_enter(Gpu *gpu) {
    if (driver_is_inherited())
        return driver_open();
    return driver_check(lock_and_push(gpu), "open the device");
}

bool gpu_enter_quietly(Gpu *gpu) {
    return !driver_is_inherited() && !lock_and_push(gpu);
}

/* If the context cannot be made current, the next call of the driver says why. */
void gpu_return(Gpu *gpu) {
    pthread_mutex_lock(&gpu->lock);
    (void)driver.context_push(gpu->context);
}

frit_status gpu_leave(Gpu *gpu, frit_status status) {
    driver.context_pop(&(CUcontext){NULL});
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

frit_status gpu_queued(Gpu *gpu, CUresult result, const char *action) {
    gpu->is_busy = true;
    return driver_check(result, action);
}

frit_status gpu_wait(Gpu *gpu) {
    if (gpu->is_busy && driver_check(driver.stream_synchronize(gpu->stream), "finish queued work"))
        return frit_last_status();
    gpu->is_busy = false;
    return FRIT_OK;
}
