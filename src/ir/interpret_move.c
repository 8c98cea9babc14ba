/* The interpreter's views and indexing ops, which copy elements without looking at them. */
#include "base/integer.h"
#include "ir/interpret_parts.h"

#include <string.h>

static Cursor dense_cursor(const Shape *shape) {
    Cursor cursor = {.shape = *shape};
    shape_strides(shape, cursor.strides);
    return cursor;
}

/* Visits the elements of `whole` that the spacing picks. */
static Cursor spaced_cursor(const Shape *whole, const Spacing *spacing, const Shape *picked) {
    Cursor cursor = dense_cursor(whole);
    cursor.shape = *picked;
    for (int axis = 0; axis < picked->rank; axis++) {
        cursor.offset += spacing->start[axis] * cursor.strides[axis];
        cursor.strides[axis] *= spacing->step[axis];
    }
    return cursor;
}

/* Inlined with a constant size, this is a typed loop. */
static inline void copy_sized(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                              int64_t count, int size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
}

static void copy_row(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int size) {
    if (size == 1)
        copy_sized(to, to_stride, from, from_stride, count, 1);
    else if (size == 2)
        copy_sized(to, to_stride, from, from_stride, count, 2);
    else if (size == 4)
        copy_sized(to, to_stride, from, from_stride, count, 4);
    else
        copy_sized(to, to_stride, from, from_stride, count, 8);
}

/* The cursors have one shape. */
static void copy(frit_dtype dtype, char *to, Cursor writer, const char *from, Cursor reader) {
    int size = dtype_size(dtype);
    int64_t to_stride = 0;
    int64_t from_stride = 0;
    int64_t length = cursor_take_row(&writer, &to_stride);
    cursor_take_row(&reader, &from_stride);
    for (int64_t rows = length ? shape_elements(&writer.shape) : 0; rows > 0; rows--) {
        copy_row(to + writer.offset * size, to_stride, from + reader.offset * size, from_stride,
                 length, size);
        cursor_advance(&writer);
        cursor_advance(&reader);
    }
}

/* Visits the operand's element for each of the result's. */
static Cursor view_cursor(const Node *node) {
    const Shape *from = &node->operands[0]->type.shape;
    const Shape *to = &node->type.shape;
    if (node->op == OP_RESHAPE)
        return dense_cursor(to);
    if (node->op == OP_SLICE)
        return spaced_cursor(from, &node->attributes.spacing, to);
    Cursor source = dense_cursor(from);
    Cursor cursor = {.shape = *to};
    if (node->op == OP_WINDOW) {
        int slid = node->attributes.index;
        for (int axis = 0; axis < to->rank; axis++)
            cursor.strides[axis] = source.strides[axis - (axis > slid)];
        cursor.strides[slid] *= to->dims[slid] > 1 ? node->attributes.sliding[0].stride : 0;
        cursor.strides[slid + 1] *=
            to->dims[slid + 1] > 1 ? node->attributes.sliding[0].dilation : 0;
        return cursor;
    }
    for (int axis = 0; axis < from->rank; axis++) {
        if (node->op == OP_TRANSPOSE)
            cursor.strides[axis] = source.strides[node->attributes.permutation[axis]];
        else if (from->dims[axis] != 1)
            cursor.strides[to->rank - from->rank + axis] = source.strides[axis];
    }
    return cursor;
}

void interpret_view(const Node *node, const char *x, char *result) {
    copy(node->type.dtype, result, dense_cursor(&node->type.shape), x, view_cursor(node));
}

void interpret_pad(const Node *node, const char *x, const char *filler, char *result) {
    const Shape *inner = &node->operands[0]->type.shape;
    copy_row(result, 1, filler, 0, node_elements(node), dtype_size(node->type.dtype));
    copy(node->type.dtype, result,
         spaced_cursor(&node->type.shape, &node->attributes.spacing, inner), x,
         dense_cursor(inner));
}

void interpret_concat(const Node *node, const void *const *pieces, char *result) {
    int axis = node->attributes.index;
    Cursor writer = dense_cursor(&node->type.shape);
    for (int i = 0; i < node->operand_count; i++) {
        writer.shape = node->operands[i]->type.shape;
        copy(node->type.dtype, result, writer, pieces[i], dense_cursor(&writer.shape));
        writer.offset += writer.shape.dims[axis] * writer.strides[axis];
    }
}

/* A gather or scatter sees its first operand as a list of windows: the blocks that are left when
 * the indexed axes are fixed. */
typedef struct Windows {
    const Shape *shape;
    const void *const *indices;
    int index_count;
    int64_t positions; /* the elements of each index array */
    int64_t length;    /* the elements of a window */
    int64_t bytes;
} Windows;

static Windows windows_of(const Node *node, const void *const *operands, int first_index) {
    Windows windows = {.shape = &node->operands[0]->type.shape,
                       .indices = operands + first_index,
                       .index_count = node->operand_count - first_index,
                       .positions = node_elements(node->operands[first_index])};
    Shape window = shape_without(windows.shape, all_axes(windows.index_count));
    windows.length = shape_elements(&window);
    windows.bytes = windows.length * dtype_size(node->type.dtype);
    return windows;
}

/* In bytes. */
static int64_t window_offset(const Windows *windows, int64_t position) {
    int64_t window = 0;
    for (int axis = 0; axis < windows->index_count; axis++) {
        const int64_t *indices = windows->indices[axis];
        int64_t extent = windows->shape->dims[axis];
        window = window * extent + clamp64(indices[position], 0, extent - 1);
    }
    return window * windows->bytes;
}

void interpret_gather(const Node *node, const void *const *operands, char *result) {
    if (!node_elements(node->operands[0])) {
        memset(result, 0, type_bytes(&node->type));
        return;
    }
    const char *x = operands[0];
    Windows windows = windows_of(node, operands, 1);
    for (int64_t i = 0; i < windows.positions; i++)
        memcpy(result + i * windows.bytes, x + window_offset(&windows, i), (size_t)windows.bytes);
}

void interpret_scatter(const Node *node, const void *const *operands, char *result) {
    const char *update = operands[1];
    Windows windows = windows_of(node, operands, 2);
    memcpy(result, operands[0], type_bytes(&node->type));
    for (int64_t i = 0; i < windows.positions; i++, update += windows.bytes) {
        char *window = result + window_offset(&windows, i);
        if (node->attributes.combine == OP_ADD)
            interpret_accumulate(node->type.dtype, window, update, windows.length);
        else
            memcpy(window, update, (size_t)windows.bytes);
    }
}
