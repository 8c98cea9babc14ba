/* Device memory that frit shares with other code, here the test, which has a stream of its own.
 * The stand-in runs a stream's work only when something waits for it, so a missing order shows. */
#include "common.h"

#include <cuda.h>

#define CUDA(call) cr_assert_eq(call, CUDA_SUCCESS, "%s", standin_fault())

static CUstream stream;
static CUdeviceptr memory; /* 4 KiB */
static float *pinned;      /* as much */
static frit_function *add;
static int releases;

static void open_device(void) {
    CUcontext context = NULL;
    CUDA(cuInit(0));
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    CUDA(cuCtxPushCurrent(context));
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuMemAlloc(&memory, 4096));
    CUDA(cuMemHostAlloc((void **)&pinned, 4096, 0));
    for (int i = 0; i < 1024; i++)
        pinned[i] = (float)i;
    add = frit_function_new(trace_add, NULL, NULL);
}

static void free_function(void) {
    frit_function_free(add);
}

TestSuite(cuda_interop, .init = open_device, .fini = free_function);

static void count_release(void *owner) {
    ++*(int *)owner;
}

static frit_buffer *try_borrow(frit_dtype dtype, frit_shape shape, size_t offset,
                               const int64_t *strides) {
    const void *data = (const void *)(uintptr_t)(memory + offset); // NOLINT(*-no-int-to-ptr)
    return frit_buffer_borrow_on("cuda", (intptr_t)stream, dtype, shape, data, strides,
                                 count_release, &releases);
}

Test(cuda_interop, borrowed_memory_is_read_after_the_lenders_work_and_returned_after_frits) {
    CUDA(cuMemcpyHtoDAsync(memory, pinned, 4096, stream));
    frit_buffer *x = made(try_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), 16, NULL));
    frit_buffer *sum = call(add, ARGUMENTS(x, x));
    frit_buffer_free(x);
    cr_expect_eq(releases + standin_count("waits") + standin_count("bytes_on_device"), 0);
    cr_expect(holds(sum, 8, 10, 12, 14));
    cr_expect_eq(releases, 1);
    frit_buffer_free(sum);
    expect_no_faults();
}

Test(cuda_interop, borrowed_memory_is_never_written) {
    frit_function *step = frit_function_new(trace_accumulate, NULL, NULL);
    CUDA(cuMemcpyHtoDAsync(memory, pinned, 4096, stream));
    frit_buffer *total = made(try_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), 0, NULL));
    frit_buffer *view = made(try_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), 0, NULL));
    frit_buffer_free(call_with_number(step, total, 1));
    cr_expect(holds(total, 1, 2, 3, 4) && holds(view, 0, 1, 2, 3));
    free_buffers(ARGUMENTS(total, view));
    MUST(frit_synchronize("cuda"));
    cr_expect_eq(releases, 2);
    frit_function_free(step);
    expect_no_faults();
}

Test(cuda_interop, any_layout_can_be_an_argument) {
    CUDA(cuMemcpyHtoDAsync(memory, pinned, 4096, stream));
    frit_buffer *shifted = made(try_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), 4, NULL));
    frit_buffer *reversed = made(try_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), 400, (int64_t[]){-40}));
    frit_buffer *sum = call(add, ARGUMENTS(shifted, reversed));
    cr_expect(holds(sum, 101, 92, 83, 74));
    free_buffers(ARGUMENTS(shifted, reversed, sum));
    expect_no_faults();
}

Test(cuda_interop, strided_memory_reads_as_it_does_on_the_cpu) {
    static const frit_dtype dtypes[] = {FRIT_UINT8, FRIT_INT16, FRIT_FLOAT32, FRIT_INT64};
    frit_shape shape = FRIT_SHAPE(3, 1, 7, 2, 9);
    for (int i = 0; i < 4096; i++)
        ((uint8_t *)pinned)[i] = (uint8_t)(i * 7 + i / 256);
    CUDA(cuMemcpyHtoDAsync(memory, pinned, 4096, stream));
    for (int i = 0; i < 4; i++) {
        int64_t size = (int64_t)frit_dtype_size(dtypes[i]);
        int64_t strides[] = {size, 12345, -3 * size, 0, 25 * size};
        frit_buffer *device = made(try_borrow(dtypes[i], shape, 1024, strides));
        frit_buffer *host =
            made(frit_buffer_borrow(dtypes[i], shape, pinned + 256, strides, NULL, NULL));
        char wanted[4096];
        char found[4096];
        MUST(frit_buffer_read(host, wanted, frit_buffer_bytes(host)));
        MUST(frit_buffer_read(device, found, frit_buffer_bytes(host)));
        cr_expect_arr_eq(found, wanted, frit_buffer_bytes(host));
        free_buffers(ARGUMENTS(device, host));
    }
    expect_no_faults();
}

Test(cuda_interop, what_a_kernel_could_not_read_is_refused) {
    EXPECT_ERROR(status_of(try_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), 2, NULL)), FRIT_ERROR_VALUE,
                 "aligned");
    EXPECT_ERROR(status_of(try_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), 0, (int64_t[]){6})),
                 FRIT_ERROR_VALUE, "aligned");
    float host[1] = {0};
    EXPECT_ERROR(status_of(frit_buffer_borrow_on("cuda", FRIT_STREAM_NONE, FRIT_FLOAT32,
                                                 FRIT_SCALAR, host, NULL, NULL, NULL)),
                 FRIT_ERROR_VALUE, "not in the memory of cuda:0");
    EXPECT_ERROR(status_of(frit_buffer_borrow_on("cuda", 0, FRIT_FLOAT32, FRIT_SCALAR, host, NULL,
                                                 NULL, NULL)),
                 FRIT_ERROR_VALUE, "0 is no stream");
    MUST(frit_synchronize("cuda"));
    cr_expect_eq(releases, 0);
}

static void check_export(CUstream reader) {
    frit_buffer *x = gpu_vector(0, 1, 2, 3);
    frit_buffer *sum = call(add, ARGUMENTS(x, x));
    const void *data = NULL;
    frit_buffer *lent = made(frit_buffer_lend(sum, (intptr_t)reader, &data));
    cr_expect_eq(standin_count("waits"), 0);
    CUDA(cuMemcpyDtoHAsync(pinned, (uintptr_t)data, 16, reader));
    frit_buffer_free(lent);
    cr_expect_eq(standin_count("waits"), reader != CU_STREAM_LEGACY);
    MUST(frit_buffer_write(sum, (float[]){9, 9, 9, 9}, 16));
    cr_expect(holds(sum, 9, 9, 9, 9));
    CUDA(cuStreamSynchronize(reader));
    cr_expect_arr_eq(pinned, ((float[]){0, 2, 4, 6}), 16);
    free_buffers(ARGUMENTS(x, sum));
    expect_no_faults();
}

Test(cuda_interop, lent_memory_is_read_after_it_is_written_and_before_it_is_reused) {
    check_export(stream);
}

Test(cuda_interop, on_the_legacy_stream_that_takes_no_wait) {
    check_export(CU_STREAM_LEGACY); // NOLINT(performance-no-int-to-ptr)
}

Test(cuda_interop, a_void_result_is_not_lent) {
    frit_function *step = frit_function_new(trace_accumulate, NULL, NULL);
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    frit_buffer *result = call_with_number(step, total, -1);
    const void *data = NULL;
    EXPECT_ERROR(status_of(frit_buffer_lend(result, (intptr_t)stream, &data)), FRIT_ERROR_INDEX,
                 "negative");
    free_buffers(ARGUMENTS(total, result));
    frit_function_free(step);
    expect_no_faults();
}
