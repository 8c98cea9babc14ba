/* The runtime's own two kernels. */
#ifndef FRIT_RUNTIME_CUDA_KERNELS_H
#define FRIT_RUNTIME_CUDA_KERNELS_H

#include "base/shape.h"
#include "runtime/cuda/api.h"

struct Gpu;

typedef enum RuntimeKernel { KERNEL_PROLOGUE, KERNEL_GATHER, RUNTIME_KERNEL_COUNT } RuntimeKernel;

/* The kernel, loaded on first need, or NULL with an error. */
CUfunction runtime_kernel(struct Gpu *gpu, RuntimeKernel which);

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
frit_status queue_gather(struct Gpu *gpu, CUdeviceptr target, CUdeviceptr source, const Type *type,
                         const int64_t *strides);

#endif
