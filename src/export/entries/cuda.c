/* Runs an exported function on a GPU, as the runtime does any program. Kernels use the caller's
 * arrays where they are, if they can, and otherwise a copy. */
#include "export/entries/entries.h"
#include "runtime/cuda/gpu.h"

#include <stdlib.h>

typedef struct Placement {
    void *array; /* the caller's */
    bool is_on_gpu;
    HeapRange *copy; /* or NULL */
} Placement;

/* The driver knows nothing of ordinary host memory, and says so by failing. */
static frit_status locate(const Gpu *gpu, const frit_parameter *parameter, Placement *placement) {
    CUdeviceptr address = address_of(placement->array);
    unsigned kind = 0;
    int ordinal = gpu->properties.ordinal;
    placement->is_on_gpu =
        !driver.pointer_attribute(&kind, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) &&
        kind == CU_MEMORYTYPE_DEVICE;
    if (placement->is_on_gpu)
        driver.pointer_attribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
    if (ordinal == gpu->properties.ordinal)
        return FRIT_OK;
    return fail(FRIT_ERROR_VALUE, "%s is on cuda:%d, but the call's device is %s", parameter->name,
                ordinal, gpu->device.name);
}

static frit_status bring_in(Gpu *gpu, const frit_parameter *parameter, Placement *placement,
                            void **slot) {
    CUdeviceptr address = address_of(*slot);
    size_t bytes = parameter->bytes;
    placement->array = *slot;
    if (locate(gpu, parameter, placement))
        return frit_last_status();
    if (placement->is_on_gpu && (bytes < CUDA_ARRAY_ALIGNMENT || !(address % CUDA_ARRAY_ALIGNMENT)))
        return FRIT_OK;
    placement->copy = gpu_allocate(gpu, bytes);
    if (!placement->copy)
        return frit_last_status();
    *slot = pointer_to(placement->copy->address);
    if (parameter->role == FRIT_ROLE_RESULT)
        return FRIT_OK;
    return placement->is_on_gpu
               ? gpu_copy(gpu, placement->copy->address, address, bytes)
               : gpu_upload(gpu, placement->copy->address, placement->array, bytes);
}

static frit_status take_out(Gpu *gpu, const frit_parameter *parameter, const Placement *placement) {
    CUdeviceptr source = placement->copy->address;
    return placement->is_on_gpu
               ? gpu_copy(gpu, address_of(placement->array), source, parameter->bytes)
               : gpu_download(gpu, placement->array, source, parameter->bytes);
}

static frit_status begin(Gpu *gpu, const frit_exported *info, Placement *placements, void **table,
                         void *stream) {
    if (gpu_enter(gpu))
        return frit_last_status();
    frit_status status = gpu_follow(gpu, (intptr_t)stream);
    for (int i = 0; i < info->parameter_count && !status; i++)
        if (info->parameters[i].bytes)
            status = bring_in(gpu, &info->parameters[i], &placements[i], &table[i]);
    return gpu_leave(gpu, status);
}

static frit_status run(Device *device, const Exported *function, void **table) {
    bind_updates(function, table);
    Call call = {.executable = &function->executable, .device = device, .table = table};
    frit_status status = cuda_execute(&call);
    if (!status && call.outcome)
        status = cuda_verify(
            &(frit_buffer){.storage = &(Storage){.device = device}, .origin = call.outcome});
    outcome_release(call.outcome);
    return status;
}

/* Even after a failure, no work on the caller's arrays may be left in the queue. */
static frit_status end(Gpu *gpu, const frit_exported *info, const Placement *placements,
                       frit_status status) {
    if (status ? !gpu_enter_quietly(gpu) : gpu_enter(gpu))
        return frit_last_status();
    for (int i = 0; i < info->parameter_count; i++) {
        if (!placements[i].copy)
            continue;
        if (!status && is_written(&info->parameters[i]))
            status = take_out(gpu, &info->parameters[i], &placements[i]);
        gpu_free(gpu, placements[i].copy);
    }
    if (status)
        driver.stream_synchronize(gpu->stream);
    return gpu_leave(gpu, status ? status : gpu_wait(gpu));
}

frit_status execute_exported(Exported *function, void **table, const frit_call *call) {
    const frit_exported *info = &function->info;
    Device *device = cuda_device(call->device);
    if (!device)
        return frit_last_status();
    Placement *placements = allocate_zeroed(
        ((size_t)info->parameter_count + 1) * sizeof *placements, "a list of arrays");
    if (!placements)
        return FRIT_ERROR_MEMORY;
    frit_status status = begin(gpu_of(device), info, placements, table, call->stream);
    if (!status)
        status = run(device, function, table);
    status = end(gpu_of(device), info, placements, status);
    free(placements);
    return status;
}
