/* What a buffer handle holds. */
#ifndef FRIT_RUNTIME_BUFFER_H
#define FRIT_RUNTIME_BUFFER_H

#include "base/shape.h"
#include "runtime/pool.h"

#include <frit/buffer.h>

/* Only borrowed storage has a layout other than the first, which is what compiled code reads. */
typedef enum BufferLayout { LAYOUT_DENSE, LAYOUT_UNALIGNED, LAYOUT_STRIDED } BufferLayout;

/* What each call reads comes first, to share a cache line. */
typedef struct frit_buffer {
    Storage *storage; /* NULL once donated */
    BufferLayout layout;
    int claim; /* 1 + its position, while a call that will change it is being prepared */
    bool weak;
    Type type;
    int64_t strides[FRIT_MAX_RANK]; /* for LAYOUT_STRIDED */
} Buffer;

/* A handle with no storage yet, or NULL with an error. */
Buffer *buffer_handle(const Type *type);

/* Makes the buffer hold dense `storage` (or none), whose reference it takes. */
void buffer_set_storage(Buffer *buffer, Storage *storage);

/* New storage that holds the buffer's contents densely, or NULL with an error. */
Storage *buffer_copy_storage(const Buffer *buffer);

/* Fails unless there are `count` buffers, none of them NULL or donated. */
frit_status buffers_validate(Buffer *const *arguments, int count);

/* type_equal, inline because every call asks it of every argument. */
static inline bool buffer_has_type(const Buffer *buffer, const Type *type) {
    if (buffer->type.dtype != type->dtype || buffer->type.shape.rank != type->shape.rank)
        return false;
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (buffer->type.shape.dims[axis] != type->shape.dims[axis])
            return false;
    return true;
}

#endif
