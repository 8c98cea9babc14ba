/* Gathers an array of any layout into row-major order, and scatters one back. */
#include "base/integer.h"
#include "runtime/buffer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Cache blocking: a transposed source is read in tiles of this many runs a side. Read row by row,
 * a transposed 1024 x 1024 matrix would miss the cache at every element. */
enum { TILE = 32 };

typedef struct Axis {
    int64_t extent;
    int64_t stride;
} Axis;

/* An array as contiguous runs of bytes. Axes go from the innermost outwards. */
typedef struct Runs {
    int64_t bytes;
    int rank;
    Axis axes[FRIT_MAX_RANK];
} Runs;

/* Drops axes of one element, and merges each axis that continues the one inside it. */
static Runs find_runs(const Type *type, const int64_t *strides) {
    Runs runs = {.bytes = dtype_size(type->dtype), .axes = {{1, 0}, {1, 0}}};
    for (int axis = type->shape.rank - 1; axis >= 0; axis--) {
        Axis next = {type->shape.dims[axis], strides[axis]};
        Axis *inner = runs.rank ? &runs.axes[runs.rank - 1] : NULL;
        if (next.extent == 1)
            continue;
        if (!inner && next.stride == runs.bytes)
            runs.bytes *= next.extent;
        else if (inner && next.stride == inner->stride * inner->extent)
            inner->extent *= next.extent;
        else
            runs.axes[runs.rank++] = next;
    }
    return runs;
}

void dense_strides(const Type *type, int64_t strides[FRIT_MAX_RANK]) {
    int64_t stride = dtype_size(type->dtype);
    for (int axis = type->shape.rank - 1; axis >= 0; stride *= type->shape.dims[axis--])
        strides[axis] = stride;
}

bool strided_is_dense(const Type *type, const int64_t *strides) {
    return shape_elements(&type->shape) == 0 || find_runs(type, strides).rank == 0;
}

bool strided_is_addressable(const Type *type, const int64_t *strides) {
    double span = 0;
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (type->shape.dims[axis] > 1)
            span += fabs((double)strides[axis] * (double)type->shape.dims[axis]);
    return span < 0x1p62;
}

static inline void copy_runs(char *target, int64_t target_stride, const char *source, Axis axis,
                             int64_t bytes) {
    for (int64_t i = 0; i < axis.extent; i++)
        memmove(target + i * target_stride, source + i * axis.stride, (size_t)bytes);
}

/* The axis is the source's. With a constant size, each memmove is one move. */
static void copy_row(char *target, int64_t target_stride, const char *source, Axis axis,
                     int64_t bytes) {
    if (bytes == 1)
        copy_runs(target, target_stride, source, axis, 1);
    else if (bytes == 2)
        copy_runs(target, target_stride, source, axis, 2);
    else if (bytes == 4)
        copy_runs(target, target_stride, source, axis, 4);
    else if (bytes == 8)
        copy_runs(target, target_stride, source, axis, 8);
    else
        copy_runs(target, target_stride, source, axis, bytes);
}

static void gather_plane(char *target, const char *source, const Runs *runs) {
    Axis columns = runs->axes[0];
    Axis rows = runs->axes[1];
    bool transposed = rows.stride && llabs(rows.stride) < llabs(columns.stride);
    int64_t width = transposed ? TILE : columns.extent;
    for (int64_t top = 0; top < rows.extent; top += TILE)
        for (int64_t left = 0; left < columns.extent; left += width)
            for (int64_t row = top; row < min64(top + TILE, rows.extent); row++)
                copy_row(target + (row * columns.extent + left) * runs->bytes, runs->bytes,
                         source + (row * rows.stride + left * columns.stride),
                         (Axis){min64(width, columns.extent - left), columns.stride}, runs->bytes);
}

void strided_gather(void *target, const void *source, const Type *type, const int64_t *strides) {
    int64_t total = (int64_t)type_bytes(type);
    if (!total)
        return;
    Runs runs = find_runs(type, strides);
    int64_t plane_bytes = runs.bytes * runs.axes[0].extent * runs.axes[1].extent;
    for (int64_t plane = 0; plane * plane_bytes < total; plane++) {
        int64_t offset = 0;
        int64_t rest = plane;
        for (int axis = 2; axis < runs.rank; axis++) {
            offset += rest % runs.axes[axis].extent * runs.axes[axis].stride;
            rest /= runs.axes[axis].extent;
        }
        gather_plane((char *)target + plane * plane_bytes, (const char *)source + offset, &runs);
    }
}

void strided_scatter(void *target, const void *source, const Type *type, const int64_t *strides) {
    int64_t total = (int64_t)type_bytes(type);
    Runs runs = find_runs(type, strides);
    Axis inner = runs.axes[0];
    for (int64_t row = 0, done = 0; done < total; row++) {
        int64_t offset = 0;
        int64_t rest = row;
        for (int axis = 1; axis < runs.rank; axis++) {
            offset += rest % runs.axes[axis].extent * runs.axes[axis].stride;
            rest /= runs.axes[axis].extent;
        }
        copy_row((char *)target + offset, inner.stride, (const char *)source + done,
                 (Axis){inner.extent, runs.bytes}, runs.bytes);
        done += inner.extent * runs.bytes;
    }
}
