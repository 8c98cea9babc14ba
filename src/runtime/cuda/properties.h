/* What the JIT asks of the CUDA runtime in order to describe a target. */
#ifndef FRIT_RUNTIME_CUDA_PROPERTIES_H
#define FRIT_RUNTIME_CUDA_PROPERTIES_H

#include <frit/core.h>

typedef struct CudaProperties {
    int ordinal;
    int architecture;
    int multiprocessors;
    int driver_version; /* 13000 for 13.0 */
} CudaProperties;

/* Describes the device "cuda" or "cuda:N", or fails with what is missing. It makes no context. */
frit_status cuda_properties(const char *name, CudaProperties *properties);

/* Whether a plan may have matmul steps. This loads cuBLASLt, which is slow, so ask only when there
 * is a use for it. It needs no driver. */
bool cuda_has_blas(void);
/* The same for a GPU that is older than sm_75, which later versions do not serve. */
bool cuda_has_blas_before_turing(void);

#endif
