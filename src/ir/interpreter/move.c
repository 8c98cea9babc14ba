/* The interpreter's views and indexing ops, which copy elements without looking at them. */
#include "base/integer.h"
#include "ir/interpreter/parts.h"

#include <string.h>

/* Runs the statement with `size` as a constant, so that each memcpy of an element is one move. */
#define WITH_CONSTANT_SIZE(dtype, statement) \
    switch (dtype_size(dtype)) {             \
        SIZE_CASE(1, statement)              \
        SIZE_CASE(2, statement)              \
        SIZE_CASE(4, statement)              \
        SIZE_CASE(16, statement)             \
    default:                                 \
        SIZE_CASE(8, statement)              \
    }
#define SIZE_CASE(bytes, statement) \
    case bytes: {                   \
        const int size = bytes;     \
        statement;                  \
        break;                      \
    }

ArrayView view_dense(const void *data, const Shape *shape) {
    ArrayView view = {.data = data};
    shape_strides(shape, view.strides);
    return view;
}

bool view_is_dense(const ArrayView *view, const Shape *shape) {
    ArrayView dense = view_dense(view->data, shape);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && view->strides[axis] != dense.strides[axis])
            return false;
    return true;
}

/* The stride of `extent` elements that are `step` apart. A step that is never taken may be huge. */
static int64_t stride_by(int64_t stride, int64_t step, int64_t extent) {
    return extent > 1 ? stride * step : 0;
}

/* As view_strides, for the elements that a spacing picks. */
static int64_t space_strides(const Spacing *spacing, const Shape *picked, const int64_t *whole,
                             int64_t *strides) {
    int64_t skipped = 0;
    for (int axis = 0; axis < picked->rank; axis++) {
        skipped += spacing->start[axis] * whole[axis];
        strides[axis] = stride_by(whole[axis], spacing->step[axis], picked->dims[axis]);
    }
    return skipped;
}

int64_t view_strides(const Node *node, const int64_t *operand, int64_t *strides) {
    const Shape *from = &node->operands[0]->type.shape;
    const Shape *to = &node->type.shape;
    if (node->op == OP_SLICE)
        return space_strides(&node->spacing, to, operand, strides);
    if (node->op == OP_WINDOW) {
        int slid = node->window.axis;
        Sliding sliding = node->window.sliding;
        for (int axis = 0; axis < to->rank; axis++)
            strides[axis] = operand[axis - (axis > slid)];
        strides[slid] = stride_by(operand[slid], sliding.stride, to->dims[slid]);
        strides[slid + 1] = stride_by(operand[slid], sliding.dilation, to->dims[slid + 1]);
        return 0;
    }
    for (int axis = 0, source = from->rank - to->rank; axis < to->rank; axis++, source++) {
        if (node->op == OP_TRANSPOSE)
            strides[axis] = operand[node->transpose.permutation[axis]];
        else
            strides[axis] = source >= 0 && from->dims[source] != 1 ? operand[source] : 0;
    }
    return 0;
}

ArrayView view_through(const Node *node, const ArrayView *operand) {
    if (node_keeps_order(node) || !node_elements(node))
        return view_dense(operand->data, &node->type.shape);
    ArrayView view = {.data = operand->data};
    view.data += view_strides(node, operand->strides, view.strides) * dtype_size(node->type.dtype);
    return view;
}

Cursor cursor_along(const Shape *shape, const int64_t *strides, AxisSet axes) {
    Cursor cursor = {.shape = FRIT_SHAPE(1), .strides = {1}};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->dims[axis];
        if (!axis_in(axes, axis) || extent == 1)
            continue;
        int last = cursor.shape.rank - 1;
        if (cursor.shape.dims[last] != 1 && cursor.strides[last] != strides[axis] * extent)
            cursor.shape.dims[last = cursor.shape.rank++] = 1;
        cursor.shape.dims[last] *= extent;
        cursor.strides[last] = strides[axis];
    }
    return cursor;
}

static Cursor cursor_over(const Shape *shape, const ArrayView *view) {
    return cursor_along(shape, view->strides, all_axes(shape->rank));
}

static Cursor cursor_dense(int64_t count) {
    return (Cursor){.shape = FRIT_SHAPE(count), .strides = {1}};
}

static int64_t row_stride(const Cursor *cursor) {
    return cursor->strides[cursor->shape.rank - 1];
}

static int64_t rest_of_row(const Cursor *cursor) {
    return cursor->shape.dims[cursor->shape.rank - 1] - cursor->position[cursor->shape.rank - 1];
}

void cursor_list(Cursor *cursor, int64_t *offsets, int count) {
    for (int64_t done = 0, length = 0; done < count; done += length) {
        int64_t first = cursor->offset;
        int64_t stride = row_stride(cursor);
        length = min64(count - done, rest_of_row(cursor));
        for (int64_t i = 0; i < length; i++)
            offsets[done + i] = first + i * stride;
        cursor_advance(cursor, length);
    }
}

static inline void copy_row(char *restrict to, int64_t to_stride, const char *restrict from,
                            int64_t from_stride, int64_t count, int size) {
    if (to_stride == 1 && from_stride == 1) {
        memcpy(to, from, (size_t)(count * size));
    } else if (to_stride == 1 && !from_stride) {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, from, (size_t)size);
    } else {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
    }
}

/* Copies the next `count` elements that one cursor visits to the next that another does. */
static void copy(frit_dtype dtype, char *to, Cursor *writer, const char *from, Cursor *reader,
                 int64_t count) {
    while (count) {
        int64_t length = min64(count, min64(rest_of_row(writer), rest_of_row(reader)));
        WITH_CONSTANT_SIZE(dtype, copy_row(to + writer->offset * size, row_stride(writer),
                                           from + reader->offset * size, row_stride(reader), length,
                                           size));
        cursor_advance(writer, length);
        cursor_advance(reader, length);
        count -= length;
    }
}

static void copy_out(frit_dtype dtype, char *to, const char *from, Cursor *reader, int64_t count) {
    Cursor writer = cursor_dense(count);
    copy(dtype, to, &writer, from, reader, count);
}

void view_copy(const ArrayView *view, const Type *type, char *result) {
    Cursor reader = cursor_over(&type->shape, view);
    copy_out(type->dtype, result, view->data, &reader, shape_elements(&type->shape));
}

/* The inverse of view_copy, for a view of a result. */
static void view_fill(const ArrayView *view, const Type *type, const char *elements) {
    int64_t count = shape_elements(&type->shape);
    Cursor writer = cursor_over(&type->shape, view);
    Cursor reader = cursor_dense(count);
    copy(type->dtype, (char *)view->data, &writer, elements, &reader, count);
}

void chunk_read(Chunk *chunk, frit_dtype dtype, const char *data, Cursor *cursor, int count) {
    if (row_stride(cursor) == 1 && rest_of_row(cursor) >= count) {
        chunk_load(chunk, dtype, data + cursor->offset * dtype_size(dtype), count);
        cursor_advance(cursor, count);
        return;
    }
    char adjacent[sizeof *chunk];
    copy_out(dtype, adjacent, data, cursor, count);
    chunk_load(chunk, dtype, adjacent, count);
}

static inline void pick(char *to, const char *from, const int64_t *offsets, int count,
                        int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, from + offsets[i] * size, (size_t)size);
}

void chunk_pick(Chunk *chunk, frit_dtype dtype, const char *data, const int64_t *offsets,
                int count) {
    char adjacent[sizeof *chunk];
    WITH_CONSTANT_SIZE(dtype, pick(adjacent, data, offsets, count, size));
    chunk_load(chunk, dtype, adjacent, count);
}

/* The real or the imaginary parts of a complex array, as `part` is 0 or 1. */
static ArrayView view_of_part(const void *data, frit_dtype dtype, int part) {
    return (ArrayView){(const char *)data + (ptrdiff_t)part * dtype_size(dtype), {2}};
}

void interpret_complex(const Node *node, const void *const *parts, char *result) {
    Type flat = {dtype_real(node->type.dtype), FRIT_SHAPE(node_elements(node))};
    for (int k = 0; k < 2; k++) {
        ArrayView place = view_of_part(result, flat.dtype, k);
        view_fill(&place, &flat, parts[k]);
    }
}

void interpret_part(const Node *node, const void *const *operands, char *result) {
    ArrayView part = view_of_part(operands[0], node->type.dtype, node->op == OP_IMAG);
    view_copy(&part, &(Type){node->type.dtype, FRIT_SHAPE(node_elements(node))}, result);
}

void interpret_pad(const Node *node, const void *const *operands, char *result) {
    Type inner = {node->type.dtype, node->operands[0]->type.shape};
    view_copy(&(ArrayView){.data = operands[1]}, &node->type, result);
    if (!shape_elements(&inner.shape))
        return;
    ArrayView whole = view_dense(result, &node->type.shape);
    ArrayView place = {.data = result};
    place.data += space_strides(&node->spacing, &inner.shape, whole.strides, place.strides) *
                  dtype_size(inner.dtype);
    view_fill(&place, &inner, operands[0]);
}

void interpret_concat(const Node *node, const void *const *pieces, char *result) {
    int axis = node->concat.axis;
    ArrayView place = view_dense(result, &node->type.shape);
    for (int i = 0; i < node->operand_count; i++) {
        Type piece = {node->type.dtype, node->operands[i]->type.shape};
        view_fill(&place, &piece, pieces[i]);
        place.data += piece.shape.dims[axis] * place.strides[axis] * dtype_size(piece.dtype);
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

/* Lists the windows at a chunk of positions from `first`, and returns how many those are. */
static int list_windows(const Windows *windows, int64_t first, int64_t *restrict numbers) {
    int count = (int)min64(CHUNK_LENGTH, windows->positions - first);
    for (int axis = 0; axis < windows->index_count; axis++) {
        const int64_t *indices = (const int64_t *)windows->indices[axis] + first;
        int64_t extent = windows->shape->dims[axis];
        for (int i = 0; i < count; i++)
            numbers[i] = (axis ? numbers[i] * extent : 0) + clamp64(indices[i], 0, extent - 1);
    }
    return count;
}

void interpret_gather(const Node *node, const void *const *operands, char *result) {
    if (!node_elements(node->operands[0])) {
        memset(result, 0, type_bytes(&node->type));
        return;
    }
    Windows windows = windows_of(node, operands, 1);
    int64_t numbers[CHUNK_LENGTH] = {0};
    for (int64_t first = 0; first < windows.positions; first += CHUNK_LENGTH) {
        int count = list_windows(&windows, first, numbers);
        char *to = result + first * windows.bytes;
        if (windows.length == 1) {
            WITH_CONSTANT_SIZE(node->type.dtype, pick(to, operands[0], numbers, count, size));
        } else {
            pick(to, operands[0], numbers, count, windows.bytes);
        }
    }
}

static inline void put(char *to, const int64_t *offsets, const char *from, int count,
                       int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + offsets[i] * size, from + i * size, (size_t)size);
}

void interpret_scatter(const Node *node, const void *const *operands, char *result) {
    frit_dtype dtype = node->type.dtype;
    Windows windows = windows_of(node, operands, 2);
    int64_t numbers[CHUNK_LENGTH] = {0};
    memcpy(result, operands[0], type_bytes(&node->type));
    for (int64_t first = 0; first < windows.positions; first += CHUNK_LENGTH) {
        int count = list_windows(&windows, first, numbers);
        const char *updates = (const char *)operands[1] + first * windows.bytes;
        if (node->scatter.combine != OP_SELECT) {
            for (int i = 0; i < count; i++)
                interpret_accumulate(
                    node->scatter.combine, dtype_real(dtype), result + numbers[i] * windows.bytes,
                    updates + i * windows.bytes, windows.length << node_is_complex(node));
        } else if (windows.length == 1) {
            WITH_CONSTANT_SIZE(dtype, put(result, numbers, updates, count, size));
        } else {
            put(result, numbers, updates, count, windows.bytes);
        }
    }
}
