/* A GPU's part in a two-phase commit. MPI knows nothing of streams, so the host waits for the
 * device. */
#include "runtime/cuda/gpu.h"

frit_status gpu_exchange(Gpu *gpu, const Exchange *exchange, CUdeviceptr message) {
    if (job_has_one_rank())
        return transaction_exchange(exchange, NULL);
    if (exchange_takes_device_memory(exchange))
        return gpu_wait(gpu) ? frit_last_status()
                             : transaction_exchange(exchange, pointer_to(message));
    size_t bytes = (size_t)(exchange->elements * dtype_size(exchange->dtype));
    Storage *stage = storage_new(&cpu_device, bytes);
    bool failed = !stage || gpu_download(gpu, stage->data, message, bytes) ||
                  transaction_exchange(exchange, stage->data) ||
                  gpu_upload(gpu, message, stage->data, bytes);
    storage_release(stage);
    return failed ? frit_last_status() : FRIT_OK;
}

/* Statuses are settled only after a failure. Settling may clear this call's, which the kernels
 * that follow a successful commit still have to read. */
frit_status gpu_commit(Gpu *gpu, CUdeviceptr status, const Outcome *outcome) {
    uint32_t word = CUDA_STATUS_FINE;
    if (!job_has_one_rank() && gpu_download(gpu, &word, status, sizeof word))
        return frit_last_status();
    return word == CUDA_STATUS_FINE ? transaction_commit() : deferred_report(gpu, outcome);
}
