/* The runtime's own two kernels. They are PTX, which the driver compiles for any GPU, so that
 * moving data needs no NVRTC. */
#include "base/integer.h"
#include "runtime/cuda/gpu.h"

enum { GATHER_THREADS = 256, GATHER_BLOCKS_PER_MULTIPROCESSOR = 8 };

#define PTX_HEADER ".version 6.0\n.target sm_50\n.address_size 64\n"

_Static_assert(PROLOGUE_WORDS * sizeof(uint64_t) == 2048 && sizeof(ErrorStatus) == 16 &&
                   sizeof(StatusPage) == 64528 && sizeof(StatusSetup) == 40 && FRIT_MAX_RANK == 8,
               "the PTX has these figures written out");

static const char prologue_text[] =
    PTX_HEADER ".visible .entry frit_begin(\n"
               "  .param .u64 target,\n"
               "  .param .u64 setup,\n"
               "  .param .u64 count,\n"
               "  .param .align 8 .b8 words[2048]\n"
               ")\n"
               "{\n"
               "  .reg .pred %p<8>;\n"
               "  .reg .b32 %r<8>;\n"
               "  .reg .b64 %rd<16>;\n"
               /* Each thread stores one word. */
               "  mov.u32 %r1, %tid.x;\n"
               "  cvt.u64.u32 %rd1, %r1;\n"
               "  ld.param.u64 %rd2, [count];\n"
               "  setp.ge.u64 %p1, %rd1, %rd2;\n"
               "  @%p1 bra $L_stored;\n"
               "  shl.b64 %rd1, %rd1, 3;\n"
               "  mov.b64 %rd2, words;\n"
               "  add.s64 %rd2, %rd2, %rd1;\n"
               "  ld.param.u64 %rd3, [%rd2];\n"
               "  ld.param.u64 %rd4, [target];\n"
               "  add.s64 %rd4, %rd4, %rd1;\n"
               "  st.global.u64 [%rd4], %rd3;\n"
               "$L_stored:\n"
               "  bar.sync 0;\n"
               /* The first thread goes on, with the setup in rd5 and its status in rd6. */
               "  setp.ne.u32 %p1, %r1, 0;\n"
               "  @%p1 bra $L_done;\n"
               "  ld.param.u64 %rd5, [setup];\n"
               "  setp.eq.u64 %p2, %rd5, 0;\n"
               "  @%p2 bra $L_done;\n"
               "  ld.global.u64 %rd6, [%rd5];\n"
               /* If the status holds an earlier call's own failure, log it after the page. */
               "  ld.global.u32 %r2, [%rd6];\n"
               "  add.s32 %r3, %r2, 1;\n"
               "  setp.le.u32 %p3, %r3, 1;\n"
               "  @%p3 bra $L_logged;\n"
               "  ld.global.u64 %rd7, [%rd5+8];\n"
               "  ld.global.u64 %rd8, [%rd7];\n"
               "  add.s64 %rd9, %rd8, 1;\n"
               "  st.global.u64 [%rd7], %rd9;\n"
               "  shl.b64 %rd8, %rd8, 4;\n"
               "  add.s64 %rd7, %rd7, %rd8;\n"
               "  ld.global.u64 %rd9, [%rd6];\n"
               "  st.global.u64 [%rd7+64528], %rd9;\n"
               "  ld.global.u64 %rd9, [%rd6+8];\n"
               "  st.global.u64 [%rd7+64536], %rd9;\n"
               "$L_logged:\n"
               /* The new status is (r4, r5, rd10): fine, or the earliest failure it inherits. */
               "  mov.u32 %r4, -1;\n"
               "  ld.global.u32 %r5, [%rd5+16];\n"
               "  ld.global.u64 %rd10, [%rd5+24];\n"
               "  ld.global.u64 %rd11, [%rd5+32];\n"
               "$L_next:\n"
               "  setp.eq.u64 %p5, %rd11, 0;\n"
               "  @%p5 bra $L_decided;\n"
               "  add.s64 %rd11, %rd11, -1;\n"
               "  ld.global.u64 %rd12, [%rd5+40];\n"
               "  add.s64 %rd5, %rd5, 8;\n"
               "  ld.global.u32 %r6, [%rd12];\n"
               "  setp.eq.s32 %p6, %r6, -1;\n"
               "  @%p6 bra $L_next;\n"
               "  ld.global.u64 %rd13, [%rd12+8];\n"
               "  setp.ge.u64 %p7, %rd13, %rd10;\n"
               "  @%p7 bra $L_next;\n"
               "  mov.u32 %r4, 0;\n"
               "  ld.global.u32 %r5, [%rd12+4];\n"
               "  add.s32 %r5, %r5, %r6;\n"
               "  mov.b64 %rd10, %rd13;\n"
               "  bra $L_next;\n"
               "$L_decided:\n"
               "  st.global.u32 [%rd6], %r4;\n"
               "  st.global.u32 [%rd6+4], %r5;\n"
               "  st.global.u64 [%rd6+8], %rd10;\n"
               "$L_done:\n"
               "  ret;\n"
               "}\n";

/* `axes` holds an extent and a stride for each axis, from the innermost out. */
static const char gather_text[] =
    PTX_HEADER ".visible .entry frit_gather(\n"
               "  .param .u64 target,\n"
               "  .param .u64 source,\n"
               "  .param .u64 count,\n"
               "  .param .u64 size,\n"
               "  .param .align 8 .b8 axes[128]\n"
               ")\n"
               "{\n"
               "  .reg .pred %p<8>;\n"
               "  .reg .b32 %r<8>;\n"
               "  .reg .b64 %rd<16>;\n"
               /* rd1 is the element, and rd2 the number of threads. */
               "  mov.u32 %r1, %ctaid.x;\n"
               "  mov.u32 %r2, %ntid.x;\n"
               "  mov.u32 %r3, %tid.x;\n"
               "  mov.u32 %r4, %nctaid.x;\n"
               "  mad.lo.s32 %r1, %r1, %r2, %r3;\n"
               "  cvt.u64.u32 %rd1, %r1;\n"
               "  mul.wide.u32 %rd2, %r4, %r2;\n"
               "  ld.param.u64 %rd3, [count];\n"
               "  ld.param.u64 %rd4, [size];\n"
               "$L_element:\n"
               "  setp.ge.u64 %p1, %rd1, %rd3;\n"
               "  @%p1 bra $L_done;\n"
               /* Peel indices off rd5 until none is left, moving the address in rd6. */
               "  mov.b64 %rd5, %rd1;\n"
               "  ld.param.u64 %rd6, [source];\n"
               "  mov.b64 %rd7, axes;\n"
               "$L_axis:\n"
               "  setp.eq.u64 %p2, %rd5, 0;\n"
               "  @%p2 bra $L_copy;\n"
               "  ld.param.u64 %rd8, [%rd7];\n"
               "  ld.param.u64 %rd9, [%rd7+8];\n"
               "  rem.u64 %rd10, %rd5, %rd8;\n"
               "  div.u64 %rd5, %rd5, %rd8;\n"
               "  mad.lo.s64 %rd6, %rd10, %rd9, %rd6;\n"
               "  add.s64 %rd7, %rd7, 16;\n"
               "  bra $L_axis;\n"
               "$L_copy:\n"
               "  ld.param.u64 %rd11, [target];\n"
               "  mad.lo.s64 %rd11, %rd1, %rd4, %rd11;\n"
               "  setp.eq.u64 %p3, %rd4, 1;\n"
               "  @%p3 ld.global.u8 %r5, [%rd6];\n"
               "  @%p3 st.global.u8 [%rd11], %r5;\n"
               "  setp.eq.u64 %p4, %rd4, 2;\n"
               "  @%p4 ld.global.u16 %r5, [%rd6];\n"
               "  @%p4 st.global.u16 [%rd11], %r5;\n"
               "  setp.eq.u64 %p5, %rd4, 4;\n"
               "  @%p5 ld.global.u32 %r5, [%rd6];\n"
               "  @%p5 st.global.u32 [%rd11], %r5;\n"
               "  setp.eq.u64 %p6, %rd4, 8;\n"
               "  @%p6 ld.global.u64 %rd12, [%rd6];\n"
               "  @%p6 st.global.u64 [%rd11], %rd12;\n"
               "  add.s64 %rd1, %rd1, %rd2;\n"
               "  bra $L_element;\n"
               "$L_done:\n"
               "  ret;\n"
               "}\n";

CUfunction runtime_kernel(Gpu *gpu, RuntimeKernel which) {
    static const char *const names[RUNTIME_KERNEL_COUNT] = {"frit_begin", "frit_gather"};
    static const char *const texts[RUNTIME_KERNEL_COUNT] = {prologue_text, gather_text};
    if (gpu->kernels[which])
        return gpu->kernels[which];
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    if (driver_check(driver.module_load(&module, texts[which]), "compile the runtime's kernels"))
        return NULL;
    if (driver_check(driver.module_function(&kernel, module, names[which]), "find a kernel")) {
        driver.module_unload(module);
        return NULL;
    }
    return gpu->kernels[which] = kernel;
}

frit_status queue_gather(Gpu *gpu, CUdeviceptr target, CUdeviceptr source, const Type *type,
                         const int64_t *strides) {
    CUfunction kernel = runtime_kernel(gpu, KERNEL_GATHER);
    if (!kernel)
        return frit_last_status();
    int64_t count = shape_elements(&type->shape);
    int64_t size = dtype_size(type->dtype);
    int64_t axes[FRIT_MAX_RANK][2] = {{0}};
    for (int i = 0, axis = type->shape.rank - 1; axis >= 0; i++, axis--) {
        axes[i][0] = type->shape.dims[axis];
        axes[i][1] = strides[axis];
    }
    int64_t blocks =
        min64(ceil_div(count, GATHER_THREADS),
              (int64_t)GATHER_BLOCKS_PER_MULTIPROCESSOR * gpu->properties.multiprocessors);
    void *parameters[] = {&target, &source, &count, &size, axes};
    return gpu_queued(gpu,
                      driver.launch(kernel, (unsigned)blocks, 1, 1, GATHER_THREADS, 1, 1, 0,
                                    gpu->stream, parameters, NULL),
                      "gather a strided array");
}
