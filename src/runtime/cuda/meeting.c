/* A GPU's part in a meeting. MPI knows nothing of streams, so the host waits for the device. */
#include "runtime/cuda/gpu.h"

frit_status gpu_exchange(Gpu *gpu, const Exchange *exchange, CUdeviceptr workspace) {
    CUdeviceptr message = workspace + (CUdeviceptr)exchange->offset;
    if (meeting_is_alone())
        return meeting_exchange(exchange, NULL);
    if (exchange_takes_device_memory(exchange))
        return gpu_wait(gpu) ? frit_last_status() : meeting_exchange(exchange, pointer_to(message));
    size_t bytes = (size_t)(exchange->elements * dtype_size(exchange->dtype));
    Storage *stage = storage_new(&cpu_device, bytes);
    bool failed = !stage || gpu_download(gpu, stage->data, message, bytes) ||
                  meeting_exchange(exchange, stage->data) ||
                  gpu_upload(gpu, message, stage->data, bytes);
    storage_release(stage);
    return failed ? frit_last_status() : FRIT_OK;
}

/* The ledger is settled only after a failure, since that may clear the status, which the kernels
 * that follow a commit read. */
frit_status gpu_commit(Gpu *gpu, CUdeviceptr status, const Outcome *outcome) {
    uint32_t word = CUDA_STATUS_FINE;
    if (!meeting_is_alone() && gpu_download(gpu, &word, status, sizeof word))
        return frit_last_status();
    return word == CUDA_STATUS_FINE ? meeting_commit() : ledger_report(gpu, outcome);
}
