/* The rules of the stand-in driver: each misuse is refused, and work waits until it must run. */
#include "standin/by_hand.h"

#include <cublasLt.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(driver, .init = start_driver, .fini = expect_no_fault);

enum { GRANULE = 2 << 20 };

static CUfunction increment(void) {
    return kernel_of(load(ptx_kernel("atom.add.u32 %r0, [%a], 1;")), "k");
}

static int32_t *pinned(int32_t value) {
    void *memory = NULL;
    MUST(cuMemHostAlloc(&memory, sizeof value, 0));
    return memcpy(memory, &value, sizeof value);
}

Test(driver, work_runs_only_when_it_is_waited_for) {
    int32_t *number = pinned(1);
    CUdeviceptr data = upload(NULL, 4);
    CUevent copied = NULL;
    MUST(cuEventCreate(&copied, 0));
    MUST(cuMemcpyHtoDAsync(data, number, 4, stream));
    *number = 10;
    MUST(cuEventRecord(copied, stream));
    MUST(start_kernel(increment(), 1, 1, data));
    MUST(cuMemcpyDtoHAsync(number, data, 4, stream));
    cr_expect_eq(cuEventQuery(copied), CUDA_ERROR_NOT_READY);
    MUST(cuEventSynchronize(copied));
    cr_expect_eq(standin_count("kernels"), 0);
    MUST(cuStreamSynchronize(stream));
    cr_expect_eq(*number, 11);
    cr_expect_eq(standin_count("waits"), 2);
    cr_expect_eq(standin_count("bytes_to_device") + standin_count("bytes_to_host"), 8);
}

Test(driver, another_stream_sees_work_only_through_an_event) {
    int32_t *number = pinned(0);
    CUdeviceptr data = upload(&(int32_t){5}, 4);
    CUevent uploaded = NULL;
    MUST(cuEventCreate(&uploaded, 0));
    MUST(cuEventRecord(uploaded, stream));
    for (int waits = 0; waits < 2; waits++) {
        if (waits)
            MUST(cuStreamWaitEvent(CU_STREAM_LEGACY, uploaded, 0));
        MUST(cuMemcpyDtoHAsync(number, data, 4, CU_STREAM_LEGACY));
        MUST(cuStreamSynchronize(CU_STREAM_LEGACY));
        cr_expect_eq(*number, waits ? 5 : -1);
    }
}

Test(driver, everything_belongs_to_a_context) {
    CUfunction kernel = increment();
    CUdeviceptr data = upload(NULL, 4);
    MUST(cuCtxPopCurrent(NULL));
    REFUSED(cuMemAlloc(&data, 4), "no context is current");
    push_device(1);
    REFUSED(cuStreamSynchronize(stream), "stream is of another context");
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    REFUSED(start_kernel(kernel, 1, 1, data), "function is of another context");
    REFUSED(run_kernel(increment(), 1, 1, data), "no such access");
}

Test(driver, a_forked_child_may_not_call) {
    pid_t child = fork();
    if (child == 0)
        _exit(cuStreamSynchronize(stream) && strstr(standin_fault(), "forked") ? 0 : 1);
    int status = -1;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_expect_eq(status, 0);
}

Test(driver, a_cubin_loads_only_on_its_architecture) {
    const char *cubin = compile_cuda("extern \"C\" __global__ void k() {}", 75);
    CUmodule module = NULL;
    REFUSED(cuModuleLoadData(&module, cubin), "sm_75 cannot run on sm_90");
    push_device(1);
    MUST(cuModuleLoadData(&module, cubin));
}

Test(driver, launches_have_limits) {
    CUfunction kernel = increment();
    CUdeviceptr data = upload(NULL, 4);
    void *parameters[] = {&data};
    REFUSED(start_kernel(kernel, 0, 1, data), "grid");
    REFUSED(start_kernel(kernel, 1, 1025, data), "block");
    REFUSED(cuLaunchKernel(kernel, 1, 65536, 1, 1, 1, 1, 0, stream, parameters, NULL), "grid");
    REFUSED(cuLaunchKernel(kernel, 1, 1, 1, 64, 32, 1, 0, stream, parameters, NULL), "threads");
    REFUSED(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 65536, stream, parameters, NULL), "shared");
    MUST(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536));
    MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 65536, stream, parameters, NULL));
    cr_expect_eq(standin_count("launches"), 1);
}

Test(driver, a_module_must_outlive_its_kernels) {
    CUmodule module = load(ptx_kernel(""));
    MUST(start_kernel(kernel_of(module, "k"), 1, 1, 0));
    MUST(cuModuleUnload(module));
    REFUSED(cuStreamSynchronize(stream), "unloaded");
    REFUSED(cuModuleUnload(module), "not a live module");
}

Test(driver, a_graph_replays_with_the_parameters_it_had_at_launch) {
    CUfunction kernel = increment();
    CUdeviceptr data = upload((int32_t[]){0, 0}, 8);
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUgraphNode root = NULL;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    MUST(start_kernel(kernel, 1, 1, data));
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphGetRootNodes(graph, &root, &(size_t){1}));
    MUST(cuGraphInstantiate(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, stream));
    MUST(cuGraphLaunch(executable, stream));
    CUDA_KERNEL_NODE_PARAMS other = {
        kernel, 1, 1, 1, 5, 1, 1, .kernelParams = (void *[]){&(CUdeviceptr){data + 4}}};
    MUST(cuGraphExecKernelNodeSetParams(executable, root, &other));
    MUST(cuGraphLaunch(executable, stream));
    int32_t numbers[2];
    download(numbers, data, sizeof numbers);
    cr_expect(numbers[0] == 2 && numbers[1] == 5);
    cr_expect_eq(standin_count("launches"), 0);
    cr_expect_eq(standin_count("graph_launches"), 3);
    MUST(cuGraphDestroy(graph));
    REFUSED(cuGraphExecKernelNodeSetParams(executable, root, &other), "not a live node");
}

Test(driver, a_capture_allows_no_allocation_wait_or_pageable_copy) {
    CUdeviceptr data = upload(NULL, 4);
    CUgraph graph = NULL;
    REFUSED(cuStreamBeginCapture(CU_STREAM_LEGACY, CU_STREAM_CAPTURE_MODE_GLOBAL), "legacy");
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    REFUSED(cuMemAlloc(&data, 4), "during a capture");
    REFUSED(cuStreamSynchronize(stream), "during a capture");
    REFUSED(cuCtxSynchronize(), "during a capture");
    REFUSED(cuMemcpyHtoDAsync(data, "abc", 4, stream), "during a capture");
    cr_expect_eq(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    cr_expect_eq(standin_count("graphs"), 0);
}

static CUresult fill_and_wait(CUdeviceptr address, size_t bytes) {
    MUST(cuMemsetD8Async(address, 0, bytes, stream));
    return cuStreamSynchronize(stream);
}

Test(driver, virtual_memory_has_its_rules) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory = 0;
    CUdeviceptr start = 0;
    REFUSED(cuMemCreate(&memory, 4096, &properties, 0), "granularity");
    MUST(cuMemCreate(&memory, 2 * GRANULE, &properties, 0));
    MUST(cuMemAddressReserve(&start, 4 * GRANULE, 0, 0, 0));
    REFUSED(cuMemMap(start + 3 * GRANULE, 2 * GRANULE, 0, memory, 0), "not reserved");
    MUST(cuMemMap(start, 2 * GRANULE, 0, memory, 0));
    MUST(cuMemRelease(memory));
    REFUSED(fill_and_wait(start, 1), "no such access");
    MUST(cuMemSetAccess(start, 2 * GRANULE, &access, 1));
    MUST(fill_and_wait(start, 2 * GRANULE));
    REFUSED(fill_and_wait(start + 2 * GRANULE - 1, 2), "out of bounds");
    REFUSED(cuMemUnmap(start, GRANULE), "whole mappings");
    REFUSED(cuMemAddressFree(start, 4 * GRANULE), "still mapped");
    cr_expect_eq(standin_count("bytes_allocated"), 2 * GRANULE);

    MUST(cuMemsetD8Async(start, 0, 1, stream));
    MUST(cuMemUnmap(start, 2 * GRANULE));
    REFUSED(cuStreamSynchronize(stream), "out of bounds");
    cr_expect_eq(standin_count("bytes_allocated"), 0);
    MUST(standin_set("virtual_memory", 0));
    REFUSED(cuMemCreate(&memory, GRANULE, &properties, 0), "no virtual memory");
}

Test(driver, memory_runs_out_on_demand) {
    CUdeviceptr data = 0;
    MUST(standin_set("memory", 1000));
    MUST(cuMemAlloc(&data, 1000));
    cr_expect_eq(cuMemAlloc(&(CUdeviceptr){0}, 1), CUDA_ERROR_OUT_OF_MEMORY);
    MUST(cuMemFree(data));
    REFUSED(cuMemFree(data), "not such an allocation");
    MUST(standin_set("fail_allocation", 2));
    MUST(cuMemAlloc(&data, 1));
    cr_expect_eq(cuMemAlloc(&data, 1), CUDA_ERROR_OUT_OF_MEMORY);
    MUST(cuMemAlloc(&data, 1));
}

static cublasLtMatrixLayout_t layout(uint64_t rows, uint64_t columns, int64_t leading) {
    cublasLtMatrixLayout_t made = NULL;
    MUST(cublasLtMatrixLayoutCreate(&made, CUDA_R_32F, rows, columns, leading));
    return made;
}

/* By columns, A holds [1 2 3] and [4 5 6], with a gap between them, and B holds [1 10 100]. */
Test(driver, cublas_is_column_major_and_holds_callers_to_their_word) {
    char *a = (char *)upload((float[]){1, 2, 3, -1, 4, 5, 6}, 28);
    char *b = (char *)upload((float[]){1, 10, 100}, 12);
    char *d = (char *)upload(NULL, 12);
    cublasLtMatrixLayout_t as = layout(3, 2, 4), bs = layout(3, 1, 3), ds = layout(2, 1, 2);
    cublasLtHandle_t handle = NULL;
    cublasLtMatmulDesc_t operation = NULL;
    cublasLtMatmulPreference_t preference = NULL;
    cublasLtMatmulHeuristicResult_t choice;
    MUST(cublasLtCreate(&handle));
    MUST(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    MUST(cublasLtMatmulPreferenceCreate(&preference));
    int found = 0;
    REFUSED(cublasLtMatmulAlgoGetHeuristic(handle, operation, as, bs, ds, ds, preference, 1,
                                           &choice, &found),
            "does not fit");
    MUST(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                        &(int32_t){CUBLAS_OP_T}, sizeof(int32_t)));
    MUST(cublasLtMatmulAlgoGetHeuristic(handle, operation, as, bs, ds, ds, preference, 1, &choice,
                                        &found));
    const float two = 2, zero = 0;
    REFUSED(cublasLtMatmul(handle, operation, &two, a, as, b, bs, &zero, d + 4, ds, d + 4, ds,
                           &choice.algo, NULL, 0, stream),
            "less aligned");
    MUST(cublasLtMatmul(handle, operation, &two, a, as, b, bs, &zero, d, ds, d, ds, &choice.algo,
                        NULL, 0, stream));
    float product[2];
    download(product, (CUdeviceptr)d, sizeof product);
    cr_expect(product[0] == 642 && product[1] == 1308);
}
