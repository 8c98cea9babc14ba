/* Devices: where buffers live and programs run.
 *
 * A device is named "cpu", or "cuda:N" for the driver's GPU number N; "cuda" means "cuda:0", or a
 * rank's own GPU (frit/distributed.h). Naming one that cannot be used is an error that says what is
 * missing. A call runs on the device of its arrays, which must all be on the same one; host numbers
 * go anywhere.
 *
 * Work on a GPU is queued, and a call returns before it is done. Reading a buffer waits for it, and
 * reports a failure of any call that the buffer's contents depend on.
 *
 * These may be called from any thread. A child forked after the process has used CUDA gets an error
 * from whatever needs a GPU, but may free what it inherited. */
#ifndef FRIT_DEVICE_H
#define FRIT_DEVICE_H

#include <frit/buffer.h>

/* How many CUDA devices there are. If none, frit_last_error says why. */
FRIT_API int frit_cuda_device_count(void);

/* The device's full name, as in "cuda:0" for "cuda", or NULL with an error. It is never freed. */
FRIT_API const char *frit_device_name(const char *device);

/* Waits for all the work that frit has queued on the device. Fails with the earliest failure of a
 * call that has not been reported yet, if there is one. */
FRIT_API frit_status frit_synchronize(const char *device);

/* The full name of the buffer's device, which is never freed. Fails on a donated buffer. */
FRIT_API const char *frit_buffer_device(const frit_buffer *buffer);

/* frit_buffer_new on any device. `data` is in host memory, and is not needed after the call. */
FRIT_API frit_buffer *frit_buffer_new_on(const char *device, frit_dtype dtype, frit_shape shape,
                                         const void *data);

/* A new buffer with the same contents on `device`: a copy, or frit_buffer_share if it is there
 * already. A weak float stays weak; any other host number becomes an ordinary scalar. */
FRIT_API frit_buffer *frit_buffer_to_device(const frit_buffer *buffer, const char *device);

/* Streams are given as DLPack gives them: a CUstream cast to an integer, or one of these. */
#define FRIT_STREAM_NONE ((intptr_t)-1) /* the caller sees to the order of work */
#define FRIT_STREAM_LEGACY ((intptr_t)1)
#define FRIT_STREAM_PER_THREAD ((intptr_t)2)

/* The stream on which frit queues all its work for the device; FRIT_STREAM_NONE for the CPU. */
FRIT_API frit_status frit_device_stream(const char *device, intptr_t *stream);

/* frit_buffer_borrow for memory of any device. Later work of frit's waits for what is queued on
 * `stream` now. On a GPU, `release` is put off until the work that reads the memory is done: it is
 * called by some later call on the device, from any thread, and at the latest by frit_synchronize.
 */
FRIT_API frit_buffer *frit_buffer_borrow_on(const char *device, intptr_t stream, frit_dtype dtype,
                                            frit_shape shape, const void *data,
                                            const int64_t *strides, void (*release)(void *owner),
                                            void *owner);

/* Lends the contents to other code, which must not write them. Sets `data` to their row-major
 * address on the buffer's device, and returns a handle that keeps them there until it is freed.
 * Work that is queued on `stream` from now on sees them complete, and work that is queued there
 * before the handle is freed may still read them. This waits for the device only if the contents
 * depend on a check that may yet fail. */
FRIT_API frit_buffer *frit_buffer_lend(const frit_buffer *buffer, intptr_t stream,
                                       const void **data);

#endif
