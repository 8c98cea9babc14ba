/* Matmul steps, through cuBLASLt. */
#ifndef FRIT_RUNTIME_CUDA_BLAS_H
#define FRIT_RUNTIME_CUDA_BLAS_H

#include "runtime/cuda/gpu.h"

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

#endif
