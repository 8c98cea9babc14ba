/* Buffers: the arrays that programs read and write.
 *
 * A buffer is a handle on reference-counted storage. Changing one (by frit_buffer_write, or as an
 * updated or donated argument) first copies storage that is shared or borrowed, so no other buffer
 * and no memory of the caller's ever changes. Any number of threads may read a buffer at once; a
 * thread that changes or frees one needs the handle to itself. */
#ifndef FRIT_BUFFER_H
#define FRIT_BUFFER_H

#include <frit/core.h>

typedef struct frit_buffer frit_buffer;

/* A copy of the row-major `data`, or zeros if `data` is NULL, on the CPU. See also frit/device.h.
 */
FRIT_API frit_buffer *frit_buffer_new(frit_dtype dtype, frit_shape shape, const void *data);

/* Borrows `data` without copying; frit never writes to it. `strides` are in bytes, of any sign and
 * alignment, or NULL for row-major. `release`, unless NULL, is called with `owner` when frit has no
 * more use for the memory; it is not called if this fails. */
FRIT_API frit_buffer *frit_buffer_borrow(frit_dtype dtype, frit_shape shape, const void *data,
                                         const int64_t *strides, void (*release)(void *owner),
                                         void *owner);

/* Host numbers, as run-time arguments: weakly typed scalars held as complex128, float64, int64 and
 * bool. */
FRIT_API frit_buffer *frit_buffer_from_complex(double re, double im);
FRIT_API frit_buffer *frit_buffer_from_float(double number);
FRIT_API frit_buffer *frit_buffer_from_int(int64_t number);
FRIT_API frit_buffer *frit_buffer_from_bool(bool truth);

/* A second handle on the same contents, which keeps them when the first is changed or freed. */
FRIT_API frit_buffer *frit_buffer_share(const frit_buffer *buffer);

/* The same contents, row-major in new memory of its device. It is not weakly typed. */
FRIT_API frit_buffer *frit_buffer_copy(const frit_buffer *buffer);

FRIT_API void frit_buffer_free(frit_buffer *buffer);

FRIT_API frit_dtype frit_buffer_dtype(const frit_buffer *buffer);
FRIT_API frit_shape frit_buffer_shape(const frit_buffer *buffer);
FRIT_API size_t frit_buffer_bytes(const frit_buffer *buffer);
/* Whether it is a host number, or a result that was a weak float. frit_function traces either as
 * weak again. */
FRIT_API bool frit_buffer_is_weak(const frit_buffer *buffer);

/* The row-major contents, valid until the buffer is changed or freed. Fails on a donated buffer,
 * on a borrowed one of another layout, and on one that is not on the CPU. A view (frit/evaluate.h)
 * of another layout makes a copy the first time. */
FRIT_API const void *frit_buffer_data(const frit_buffer *buffer);

/* Copy the whole contents out or in, row-major. `bytes` must be frit_buffer_bytes. */
FRIT_API frit_status frit_buffer_read(const frit_buffer *buffer, void *data, size_t bytes);
FRIT_API frit_status frit_buffer_write(frit_buffer *buffer, const void *data, size_t bytes);

/* Copies row-major data of this shape into a part of a buffer on the CPU. Along each axis, element
 * i goes to starts[axis] + i * steps[axis]. A failure changes nothing. */
FRIT_API frit_status frit_buffer_write_part(frit_buffer *buffer, const int64_t *starts,
                                            const int64_t *steps, frit_shape shape,
                                            const void *data, size_t bytes);

/* The only element of a buffer, converted to double. */
FRIT_API frit_status frit_buffer_item(const frit_buffer *buffer, double *item);

#endif
