/* Convolution and pooling. Ownership, errors and threads are as in frit/ops.h.
 *
 * An image is [batch, length, channels], [batch, height, width, channels] or [batch, depth, height,
 * width, channels]. A filter has the same spatial axes, then the input channels of one group, then
 * all the output channels. As is usual, "convolution" does not flip the filter. */
#ifndef FRIT_CONVOLUTION_H
#define FRIT_CONVOLUTION_H

#include <frit/graph.h>

/* In the lists of a window, which leave out the depth. */
#define FRIT_MAX_SPATIAL_AXES 2

typedef enum frit_padding {
    FRIT_PADDING_EXPLICIT, /* `before` and `after`, which by default are none */
    /* Enough for ceil(extent / stride) results, with any odd element at the end. */
    FRIT_PADDING_SAME,
} frit_padding;

/* How a window slides along each spatial axis. Zeros, or a NULL window, give the defaults:
 *
 *     frit_conv(x, w, &(frit_window){.stride = {2, 2}, .padding = FRIT_PADDING_SAME}, 1) */
typedef struct frit_window {
    int64_t stride[FRIT_MAX_SPATIAL_AXES];   /* by default 1; for pooling, the window's size */
    int64_t dilation[FRIT_MAX_SPATIAL_AXES]; /* from one tap to the next; by default 1 */
    frit_padding padding;
    int64_t before[FRIT_MAX_SPATIAL_AXES], after[FRIT_MAX_SPATIAL_AXES]; /* not negative */
    struct {
        int64_t stride, dilation, before, after;
    } depth; /* the same, read only for an image that has a depth */
} frit_window;

/* The channels of `x` and of the result are each cut into `groups` runs, which do not mix. The two
 * operands are promoted to one type, which is not bool. The padded image must hold one window. */
FRIT_API frit_value *frit_conv(frit_value *x, frit_value *filter, const frit_window *window,
                               int64_t groups);

/* The gradient of frit_conv by its image: `x` is shaped as that convolution's result, and so the
 * filter's last two axes are the result's channels of one group, then all those of `x`.
 *
 * Along an axis, the result has extent * stride elements for FRIT_PADDING_SAME, and otherwise
 * (extent - 1) * stride + (taps - 1) * dilation + 1 - before - after + output_padding. The last has
 * an entry below the stride for each spatial axis, or is NULL for zeros. */
FRIT_API frit_value *frit_conv_transpose(frit_value *x, frit_value *filter,
                                         const frit_window *window, int64_t groups,
                                         const int64_t *output_padding);

/* `size` has an entry for each spatial axis of `x`. */

/* NaN if any element of the window is. Padding is the lowest value. The gradient goes to the first
 * of the greatest elements. */
FRIT_API frit_value *frit_max_pool(frit_value *x, const int64_t *size, const frit_window *window);

/* Integers give a weak float. `count_include_pad` averages padding in as zeros; otherwise the
 * mean is over the elements of the image, and NaN for a window that has none. */
FRIT_API frit_value *frit_avg_pool(frit_value *x, const int64_t *size, const frit_window *window,
                                   bool count_include_pad);

#endif
