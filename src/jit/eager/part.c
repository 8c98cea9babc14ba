/* Reading and storing the part of a buffer that positions and ranges pick, with no graph. */
#include "base/error.h"
#include "base/progression.h"
#include "runtime/buffer.h"

#include <frit/evaluate.h>
#include <inttypes.h>
#include <string.h>

/* In bytes, from the first element of the whole. */
typedef struct BufferPart {
    Type type;
    int64_t offset;
    int64_t strides[FRIT_MAX_RANK];
} BufferPart;

static frit_status validate_subscripts(const char *who, const frit_buffer *buffer,
                                       const frit_subscript *subscripts, int count, int *unnamed) {
    if (buffer_verify(who, buffer))
        return frit_last_status();
    if (buffer->storage->device != &cpu_device)
        return fail(FRIT_ERROR_UNSUPPORTED, "%s: the buffer is not on the CPU", who);
    if (count < 0 || (count && !subscripts))
        return fail(FRIT_ERROR_VALUE, "%s: the subscripts are NULL, or their count negative", who);
    int of_kind[FRIT_SUBSCRIPT_ELLIPSIS + 1] = {0};
    for (int i = 0; i < count; i++) {
        frit_subscript_kind kind = subscripts[i].kind;
        if ((unsigned)kind > FRIT_SUBSCRIPT_ELLIPSIS || kind == FRIT_SUBSCRIPT_ARRAY)
            return fail(FRIT_ERROR_UNSUPPORTED, "%s: subscript %d is an array, or of no kind", who,
                        i);
        if (kind == FRIT_SUBSCRIPT_RANGE && !subscripts[i].range.step)
            return fail(FRIT_ERROR_VALUE, "%s: the step of subscript %d is zero", who, i);
        of_kind[kind]++;
    }
    int rank = buffer->type.shape.rank - of_kind[FRIT_SUBSCRIPT_POSITION];
    *unnamed = rank - of_kind[FRIT_SUBSCRIPT_RANGE];
    if (*unnamed < 0 || of_kind[FRIT_SUBSCRIPT_ELLIPSIS] > 1 ||
        of_kind[FRIT_SUBSCRIPT_NEW_AXIS] > FRIT_MAX_RANK - rank)
        return fail(FRIT_ERROR_INDEX, "%s: too many indices, ellipses or new axes for %s", who,
                    type_text(&buffer->type).chars);
    return FRIT_OK;
}

static void add_axis(BufferPart *part, int64_t extent, int64_t stride) {
    part->strides[part->type.shape.rank] = stride;
    part->type.shape.dims[part->type.shape.rank++] = extent;
}

/* `whole` has the strides of the buffer, or of the copy that will take its place. */
static frit_status find_part(const char *who, const Type *type, const int64_t *whole,
                             const frit_subscript *subscripts, int count, int unnamed,
                             BufferPart *part) {
    const int64_t *extents = type->shape.dims;
    memset(part, 0, sizeof *part); /* with its padding, since the type may serve as statics */
    part->type.dtype = type->dtype;
    int axis = 0;
    for (int i = 0; i < count; i++) {
        if (subscripts[i].kind == FRIT_SUBSCRIPT_NEW_AXIS) {
            add_axis(part, 1, 0);
        } else if (subscripts[i].kind == FRIT_SUBSCRIPT_ELLIPSIS) {
            for (int end = axis + unnamed; axis < end; axis++)
                add_axis(part, extents[axis], whole[axis]);
        } else if (subscripts[i].kind == FRIT_SUBSCRIPT_RANGE) {
            Progression picked = range_resolve(subscripts[i].range, extents[axis]);
            add_axis(part, picked.length, picked.length > 1 ? picked.step * whole[axis] : 0);
            part->offset += picked.length ? picked.start * whole[axis] : 0;
            axis++;
        } else {
            int64_t position = subscripts[i].position;
            if (position < -extents[axis] || position >= extents[axis])
                return fail(FRIT_ERROR_INDEX,
                            "%s: index %" PRId64 " is out of range for axis %d of %s", who,
                            position, axis, type_text(type).chars);
            part->offset += (position < 0 ? position + extents[axis] : position) * whole[axis];
            axis++;
        }
    }
    for (; axis < type->shape.rank; axis++)
        add_axis(part, extents[axis], whole[axis]);
    return FRIT_OK;
}

frit_buffer *frit_buffer_index(const frit_buffer *buffer, const frit_subscript *subscripts,
                               int count) {
    int unnamed = 0;
    int64_t strides[FRIT_MAX_RANK] = {0};
    BufferPart part;
    if (validate_subscripts("buffer_index", buffer, subscripts, count, &unnamed))
        return NULL;
    if (buffer->layout == LAYOUT_STRIDED)
        memcpy(strides, buffer->strides, sizeof strides);
    else
        dense_strides(&buffer->type, strides);
    if (find_part("buffer_index", &buffer->type, strides, subscripts, count, unnamed, &part))
        return NULL;
    frit_buffer *view = buffer_view(buffer, &part.type, part.offset, part.strides);
    if (view)
        view->weak = buffer->weak && dtype_holds_weak(part.type.dtype);
    return view;
}

bool frit_buffer_is_view(const frit_buffer *buffer) {
    return buffer && buffer->storage && buffer_is_view(buffer);
}

static frit_value *build_full(frit_graph *graph, frit_value *const *operands, void *type) {
    (void)graph;
    return frit_full(operands[0], ((const Type *)type)->dtype, ((const Type *)type)->shape);
}

/* The values as a dense array of this type, which keeps any memory that it shares from changing. */
static frit_buffer *converted(const frit_operand *values, Type *type) {
    const frit_buffer *given = values->buffer;
    if (given && buffer_verify("buffer_assign", given))
        return NULL;
    if (given && given->storage->device != &cpu_device)
        return fail_null(FRIT_ERROR_UNSUPPORTED, "buffer_assign: the values are not on the CPU");
    if (given && type_equal(&given->type, type) && !given->storage->borrowed)
        return frit_buffer_share(given);
    frit_operation full = {.build = build_full,
                           .statics = type,
                           .statics_size = offsetof(Type, shape.dims) +
                                           (size_t)type->shape.rank * sizeof(int64_t),
                           .user = type};
    return frit_apply(&full, values, 1);
}

frit_status frit_buffer_assign(frit_buffer *buffer, const frit_subscript *subscripts, int count,
                               const frit_operand *values) {
    int unnamed = 0;
    int64_t strides[FRIT_MAX_RANK] = {0};
    BufferPart part;
    if (validate_subscripts("buffer_assign", buffer, subscripts, count, &unnamed))
        return frit_last_status();
    if (!values)
        return fail(FRIT_ERROR_VALUE, "buffer_assign: the values are NULL");
    dense_strides(&buffer->type, strides);
    if (find_part("buffer_assign", &buffer->type, strides, subscripts, count, unnamed, &part))
        return frit_last_status();
    frit_buffer *contents = converted(values, &part.type);
    frit_status status = contents ? buffer_store(buffer, &part.type, part.offset, part.strides,
                                                 contents->storage->data)
                                  : frit_last_status();
    frit_buffer_free(contents);
    return status;
}
