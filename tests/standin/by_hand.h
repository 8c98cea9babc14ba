/* Shorthand for the stand-in's own tests, which call the driver with no frit in between. */
#ifndef FRIT_TESTS_STANDIN_BY_HAND_H
#define FRIT_TESTS_STANDIN_BY_HAND_H

#include "standin/standin.h"
#include "support/array.h"

#include <criterion/criterion.h>
#include <cuda.h>
#include <nvrtc.h>
#include <string.h>

#define MUST(call) cr_assert_eq((int)(call), 0, "%s: %s", #call, standin_fault())

/* Expects the call to fail, with a fault that mentions `text`. */
#define REFUSED(call, text)                                                             \
    do {                                                                                \
        cr_expect_neq((int)(call), 0, "%s succeeded", #call);                           \
        cr_expect(strstr(standin_fault(), text), "%s: \"%s\"", #call, standin_fault()); \
        standin_forgive();                                                              \
    } while (0)

/* Of device 0, whose context is current. */
static CUstream stream;

static inline void push_device(int device) {
    CUcontext context = NULL;
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuCtxPushCurrent(context));
}

static inline void start_driver(void) {
    MUST(standin_set("quiet", 1));
    MUST(cuInit(0));
    push_device(0);
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

static inline void expect_no_fault(void) {
    standin_finish();
    cr_expect_str_empty(standin_fault());
}

static inline char *compile_cuda(const char *source, int architecture) {
    const char *options[] = {test_format("-arch=sm_%d", architecture), "--fmad=false"};
    nvrtcProgram program = NULL;
    size_t bytes = 0;
    MUST(nvrtcCreateProgram(&program, source, "test.cu", 0, NULL, NULL));
    if (nvrtcCompileProgram(program, 2, options)) {
        MUST(nvrtcGetProgramLogSize(program, &bytes));
        char *log = NEW_ARRAY(test_arena(), char, bytes);
        MUST(nvrtcGetProgramLog(program, log));
        cr_assert_fail("%s", log);
    }
    MUST(nvrtcGetCUBINSize(program, &bytes));
    char *cubin = NEW_ARRAY(test_arena(), char, bytes);
    MUST(nvrtcGetCUBIN(program, cubin));
    MUST(nvrtcDestroyProgram(&program));
    return cubin;
}

static inline CUmodule load(const char *image) {
    CUmodule module = NULL;
    MUST(cuModuleLoadData(&module, image));
    return module;
}

static inline CUfunction kernel_of(CUmodule module, const char *name) {
    CUfunction function = NULL;
    MUST(cuModuleGetFunction(&function, module, name));
    return function;
}

/* PTX for `void k(void *data)`, with that address in %a, the thread's index in %t, and spare
 * registers %p0.., %r0.. and %d0.. of 1, 32 and 64 bits. */
static inline const char *ptx_kernel(const char *body) {
    return test_format(".version 7.0\n.target sm_75\n.address_size 64\n"
                       ".visible .entry k(.param .u64 data) {\n"
                       ".reg .pred %%p<4>; .reg .b32 %%t, %%r<8>; .reg .b64 %%a, %%d<8>;\n"
                       "ld.param.u64 %%a, [data]; mov.u32 %%t, %%tid.x;\n%s\nret;\n}\n",
                       body);
}

/* Device memory that holds `data`, or poison for NULL. */
static inline CUdeviceptr upload(const void *data, size_t bytes) {
    CUdeviceptr address = 0;
    MUST(cuMemAlloc(&address, bytes));
    if (data)
        MUST(cuMemcpyHtoDAsync(address, data, bytes, stream));
    return address;
}

static inline void download(void *data, CUdeviceptr address, size_t bytes) {
    MUST(cuMemcpyDtoHAsync(data, address, bytes, stream));
    MUST(cuStreamSynchronize(stream));
}

/* Launches a kernel that takes one pointer. */
static inline CUresult start_kernel(CUfunction kernel, unsigned blocks, unsigned threads,
                                    CUdeviceptr data) {
    return cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, (void *[]){&data}, NULL);
}

static inline CUresult run_kernel(CUfunction kernel, unsigned blocks, unsigned threads,
                                  CUdeviceptr data) {
    CUresult result = start_kernel(kernel, blocks, threads, data);
    return result ? result : cuStreamSynchronize(stream);
}

#endif
