/* For LD_PRELOAD: makes Open MPI one that takes CUDA's memory, by copying around its sums of
 * float32 on a stream that waits for no other.  */
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef int AllReduce(const void *from, void *to, int count, void *type, void *op, void *group);

AllReduce MPI_Allreduce;
int MPIX_Query_cuda_support(void);

int device_calls;

int MPIX_Query_cuda_support(void) {
    return 1;
}

static int reduce_on_device(AllReduce *reduce, const void *from, void *to, int count, void *type,
                            void *op, void *group) {
    size_t bytes = (size_t)count * sizeof(float);
    void *stage = malloc(bytes);
    CUstream stream = NULL;
    device_calls++;
    int failed = cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) ||
                 cuMemcpyDtoHAsync(stage, (CUdeviceptr)to, bytes, stream) ||
                 cuStreamSynchronize(stream) || reduce(from, stage, count, type, op, group) ||
                 cuMemcpyHtoDAsync((CUdeviceptr)to, stage, bytes, stream) ||
                 cuStreamSynchronize(stream) || cuStreamDestroy(stream);
    free(stage);
    return failed;
}

int MPI_Allreduce(const void *from, void *to, int count, void *type, void *op, void *group) {
    AllReduce *reduce = NULL;
    void *symbol = dlsym(RTLD_DEFAULT, "PMPI_Allreduce");
    memcpy((void *)&reduce, (void *)&symbol, sizeof symbol);
    CUmemorytype place = CU_MEMORYTYPE_HOST;
    if (type == dlsym(RTLD_DEFAULT, "ompi_mpi_float"))
        cuPointerGetAttribute(&place, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)to);
    return place == CU_MEMORYTYPE_DEVICE
               ? reduce_on_device(reduce, from, to, count, type, op, group)
               : reduce(from, to, count, type, op, group);
}
