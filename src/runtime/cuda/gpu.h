/* One CUDA device, and what the files of the CUDA runtime ask of each other.
 *
 * All of frit's work for a device goes to one stream, in the order in which threads take the
 * device's lock. So memory can be reused as soon as the work that uses it has been queued, and all
 * programs can share one workspace. Unless it says otherwise, a function that takes a Gpu must be
 * called between gpu_enter and gpu_leave, and one that serves DeviceKind enters by itself. */
#ifndef FRIT_RUNTIME_CUDA_GPU_H
#define FRIT_RUNTIME_CUDA_GPU_H

#include "base/cuda_plan.h"
#include "runtime/call.h"
#include "runtime/cuda/deferred_errors.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/heap.h"
#include "runtime/cuda/properties.h"

#include <pthread.h>
#include <sys/queue.h>

enum { STAGING_CHUNKS = 4 };

/* A ring of page-locked host memory, through which uploads pass without waiting for the device. */
typedef struct Staging {
    char *memory;
    CUevent drained[STAGING_CHUNKS]; /* follows the last copy out of each chunk */
    int chunk;
    size_t used; /* of that chunk */
} Staging;

/* A loan is borrowed storage that frit has freed, but that queued work may still be reading. */
typedef struct CudaStorage {
    Storage storage;
    HeapRange *range; /* unless it is borrowed */
    CUevent last_use; /* of borrowed memory that waits to be given back */
    struct CudaStorage *next_loan;
} CudaStorage;

typedef enum RuntimeKernel { KERNEL_PROLOGUE, KERNEL_GATHER, RUNTIME_KERNEL_COUNT } RuntimeKernel;

typedef struct Gpu {
    Device device;
    CudaProperties properties;
    CUdevice handle;

    pthread_mutex_t lock; /* guards the rest, and is taken before runtime_lock */
    CUcontext context;    /* the primary one, from the first entry on */
    CUstream stream;
    CUstream capture_stream; /* apart, since other libraries may use `stream` at any time */
    CUevent order;           /* makes one stream wait for another */
    bool is_busy;            /* work was queued since the last wait */

    Heap heap;
    HeapRange *scratch; /* every call's frame and workspace; between calls it counts as idle */
    LIST_HEAD(, CudaLoad) loads;
    Staging staging;
    DeferredErrors errors;
    CUfunction kernels[RUNTIME_KERNEL_COUNT];
    cublasLtHandle_t blas;
    CudaStorage *first_loan, *last_loan; /* waiting to be given back, oldest first */
} Gpu;

static inline Gpu *gpu_of(Device *device) {
    return (Gpu *)device;
}

/* gpu.c */

/* Whether the device was ever entered. Call it without entering. */
bool gpu_is_open(Gpu *gpu);

/* Takes the lock and makes the context current on this thread. */
frit_status gpu_enter(Gpu *gpu);
/* The same for finalisers, which leave the thread's last error alone. */
bool gpu_enter_quietly(Gpu *gpu);
/* Enters again, for a call that has left for a while and must end. */
void gpu_return(Gpu *gpu);
/* Returns `status`. */
frit_status gpu_leave(Gpu *gpu, frit_status status);

/* Notes that a call which queues work was made, and checks its result as driver_check does. */
frit_status gpu_queued(Gpu *gpu, CUresult result, const char *action);
/* Waits for all that was queued. */
frit_status gpu_wait(Gpu *gpu);

/* memory.c */

/* Memory that counts as in use, or NULL with an error. */
HeapRange *gpu_allocate(Gpu *gpu, size_t bytes);
void gpu_free(Gpu *gpu, HeapRange *range);
/* Makes gpu->scratch at least this large, for the call that is about to be queued. */
frit_status gpu_reserve_scratch(Gpu *gpu, size_t bytes);
/* Gives all idle memory back to the driver. */
frit_status gpu_trim(Gpu *gpu);

Storage *cuda_allocate(Device *device, size_t bytes);
void cuda_free(Storage *storage);
frit_status cuda_memory_stats(Device *device, frit_memory_usage *usage);
frit_status cuda_memory_set_limit(Device *device, size_t bytes);
frit_status cuda_memory_release(Device *device);

/* load.c */

/* Frees the constants of the programs that are not running. Their next calls upload them again. */
void gpu_drop_constants(Gpu *gpu);

/* transfer.c */

frit_status gpu_upload(Gpu *gpu, CUdeviceptr target, const void *data, size_t bytes);
/* Waits for the copy, and so for all earlier work. */
frit_status gpu_download(Gpu *gpu, void *data, CUdeviceptr source, size_t bytes);
frit_status gpu_copy(Gpu *gpu, CUdeviceptr target, CUdeviceptr source, size_t bytes);
frit_status gpu_clear(Gpu *gpu, CUdeviceptr target, size_t bytes);
/* With no upload in flight. */
void gpu_free_staging(Gpu *gpu);

frit_status cuda_write(Storage *target, const void *data, size_t bytes);
frit_status cuda_read(void *data, const frit_buffer *source);
frit_status cuda_copy(Storage *target, const frit_buffer *source);

/* interop.c */

/* Makes later work wait for what is queued on another stream now. */
frit_status gpu_follow(Gpu *gpu, intptr_t stream);
/* Gives back borrowed memory as soon as the work that is queued now is done. It enters itself. */
void gpu_return_loan(Gpu *gpu, CudaStorage *loan);
/* gpu_leave, and then calls the owners of the loans that are no longer in use. */
frit_status gpu_leave_and_return_loans(Gpu *gpu, frit_status status);

frit_status cuda_stream(Device *device, intptr_t *stream);
frit_status cuda_accept(const frit_buffer *borrowed, intptr_t stream);
frit_status cuda_lend(Device *device, intptr_t stream);
void cuda_take_back(Device *device, Reader reader);

/* kernels.c */

/* The kernel, loaded on first need, or NULL with an error. */
CUfunction runtime_kernel(Gpu *gpu, RuntimeKernel which);

enum { PROLOGUE_WORDS = 256 };

/* The parameters of KERNEL_PROLOGUE, which runs as one block of PROLOGUE_WORDS threads. It stores
 * `count` of the words at `target`, and then acts on the StatusSetup (deferred_errors.h) at
 * `setup`, unless that is 0. The driver copies parameters when work is queued, so the host may run
 * any distance ahead. */
typedef struct Prologue {
    CUdeviceptr target;
    CUdeviceptr setup;
    uint64_t count;
    uint64_t words[PROLOGUE_WORDS];
} Prologue;

/* Queues a copy of the strided elements at `source` to `target`, in row-major order. */
frit_status queue_gather(Gpu *gpu, CUdeviceptr target, CUdeviceptr source, const Type *type,
                         const int64_t *strides);

/* blas.c */

typedef struct BlasCall {
    cublasLtMatmulAlgo_t algorithm;
    size_t workspace_bytes;
    CUdeviceptr left, right, product, workspace;
} BlasCall;

/* Sets the call's algorithm and the workspace that it needs. */
frit_status blas_choose(Gpu *gpu, const CudaMatmul *matmul, BlasCall *call);

/* Queues a call, whose addresses have been set since it was chosen. */
frit_status blas_queue(const Gpu *gpu, const CudaMatmul *matmul, const BlasCall *call,
                       CUstream stream);

/* two_phase_commit.c */

frit_status gpu_exchange(Gpu *gpu, const Exchange *exchange, CUdeviceptr message);
/* Takes the final vote. `status` is the device address of the call's status word. */
frit_status gpu_commit(Gpu *gpu, CUdeviceptr status, const Outcome *outcome);

/* deferred_errors.c and execute.c */

frit_status cuda_settle(Device *device, const frit_buffer *buffer);
frit_status cuda_verify(const frit_buffer *buffer);
frit_status cuda_synchronize(Device *device);
frit_status cuda_execute(Call *call);

#endif
