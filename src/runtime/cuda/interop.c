/* Memory that is shared with other libraries, whose work runs on other streams.
 *
 * Each side's pool reuses memory as soon as it is freed, trusting its own stream to keep order. So
 * memory that changes hands needs the streams ordered twice: when it is lent, and when it returns.
 */
#include "runtime/cuda/gpu.h"

#include <frit/device.h>

static CUstream stream_of(intptr_t stream) {
    return pointer_to((CUdeviceptr)stream);
}

/* Later work on `follower` waits for what is queued on `leader` now. */
static CUresult order_streams(Gpu *gpu, CUstream leader, CUstream follower) {
    if (leader == follower)
        return CUDA_SUCCESS;
    gpu->is_busy = true;
    CUresult result = driver.event_record(gpu->order, leader);
    return result ? result : driver.stream_wait_event(follower, gpu->order, 0);
}

frit_status gpu_follow(Gpu *gpu, intptr_t stream) {
    return driver_check(order_streams(gpu, stream_of(stream), gpu->stream),
                        "wait for the lender's stream");
}

frit_status cuda_stream(Device *device, intptr_t *stream) {
    Gpu *gpu = gpu_of(device);
    if (gpu_enter(gpu))
        return frit_last_status();
    *stream = (intptr_t)gpu->stream;
    return gpu_leave(gpu, FRIT_OK);
}

/* A kernel that followed a bad pointer would end all CUDA work in the process. */
static frit_status check_residence(const Gpu *gpu, const frit_buffer *buffer) {
    const void *data = buffer->storage->data;
    int64_t size = dtype_size(buffer->type.dtype);
    bool is_aligned = (uintptr_t)data % (uintptr_t)size == 0;
    for (int axis = 0; buffer->layout == LAYOUT_STRIDED && axis < buffer->type.shape.rank; axis++)
        is_aligned &= buffer->type.shape.dims[axis] == 1 || buffer->strides[axis] % size == 0;
    if (!is_aligned)
        return fail(FRIT_ERROR_VALUE, "buffer_borrow: on a GPU, the elements of %s must be aligned",
                    type_text(&buffer->type).chars);
    int ordinal = -1;
    if (driver.pointer_attribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address_of(data)) ||
        ordinal != gpu->properties.ordinal)
        return fail(FRIT_ERROR_VALUE, "buffer_borrow: the data of %s is not in the memory of %s",
                    type_text(&buffer->type).chars, gpu->device.name);
    return FRIT_OK;
}

frit_status cuda_accept(const frit_buffer *borrowed, intptr_t stream) {
    Gpu *gpu = gpu_of(borrowed->storage->device);
    if (gpu_enter(gpu))
        return frit_last_status();
    frit_status status = type_bytes(&borrowed->type) ? check_residence(gpu, borrowed) : FRIT_OK;
    gpu->is_busy = true; /* the lender may have made the stream wait */
    if (!status && stream != FRIT_STREAM_NONE)
        status = gpu_follow(gpu, stream);
    return gpu_leave(gpu, status);
}

frit_status cuda_lend(Device *device, intptr_t stream) {
    Gpu *gpu = gpu_of(device);
    if (gpu_enter(gpu))
        return frit_last_status();
    CUresult result = order_streams(gpu, gpu->stream, stream_of(stream));
    return gpu_leave(gpu, driver_check(result, "make the borrower's stream wait"));
}

/* Only the legacy stream is sure to exist still, and to be the same on this thread. For any other
 * borrower, this waits for the whole context. */
void cuda_take_back(Device *device, Reader reader) {
    Gpu *gpu = gpu_of(device);
    if (!gpu_enter_quietly(gpu))
        return;
    if (reader != READER_LEGACY_STREAM ||
        order_streams(gpu, stream_of(FRIT_STREAM_LEGACY), gpu->stream))
        driver.context_synchronize();
    gpu_leave(gpu, FRIT_OK);
}

/* Without an event, the only way to know that the work is done is to wait for it. */
static void mark_last_use(Gpu *gpu, CudaStorage *loan) {
    loan->last_use = NULL;
    if (!gpu->is_busy)
        return;
    if (driver.event_create(&loan->last_use, CU_EVENT_DISABLE_TIMING))
        loan->last_use = NULL;
    if (!loan->last_use || driver.event_record(loan->last_use, gpu->stream))
        driver.stream_synchronize(gpu->stream);
}

void gpu_return_loan(Gpu *gpu, CudaStorage *loan) {
    if (!loan->storage.release || !gpu_enter_quietly(gpu)) {
        storage_return(&loan->storage);
        return;
    }
    mark_last_use(gpu, loan);
    loan->next_loan = NULL;
    *(gpu->first_loan ? &gpu->last_loan->next_loan : &gpu->first_loan) = loan;
    gpu->last_loan = loan;
    gpu_leave_and_return_loans(gpu, FRIT_OK);
}

static bool is_due(const CudaStorage *loan) {
    return !loan->last_use || driver.event_query(loan->last_use) != CUDA_ERROR_NOT_READY;
}

/* After a failure nothing is returned, since an owner may call frit and so replace its message. */
frit_status gpu_leave_and_return_loans(Gpu *gpu, frit_status status) {
    CudaStorage *due = gpu->first_loan;
    int count = 0;
    for (; !status && gpu->first_loan && is_due(gpu->first_loan); count++) {
        if (gpu->first_loan->last_use)
            driver.event_destroy(gpu->first_loan->last_use);
        gpu->first_loan = gpu->first_loan->next_loan;
    }
    gpu_leave(gpu, status);
    for (; count; count--) {
        CudaStorage *loan = due;
        due = loan->next_loan;
        storage_return(&loan->storage);
    }
    return status;
}
