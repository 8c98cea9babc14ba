/* Buffers. One thread may delete a buffer that another reads, so work is done on a handle of its
 * own, which is taken under a lock. */
#include "plugin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { ELEMENT_TOKEN = 23 };

static const int element_types[] = {
    [FRIT_BOOL] = 1,      [FRIT_INT8] = 2,       [FRIT_INT16] = 3,       [FRIT_INT32] = 4,
    [FRIT_INT64] = 5,     [FRIT_UINT8] = 6,      [FRIT_UINT16] = 7,      [FRIT_UINT32] = 8,
    [FRIT_UINT64] = 9,    [FRIT_FLOAT16] = 10,   [FRIT_FLOAT32] = 11,    [FRIT_FLOAT64] = 12,
    [FRIT_BFLOAT16] = 13, [FRIT_COMPLEX64] = 14, [FRIT_COMPLEX128] = 15,
};

int element_type_of(frit_dtype dtype) {
    return element_types[dtype];
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void lock_buffers(void) {
    pthread_mutex_lock(&lock);
}

void unlock_buffers(void) {
    pthread_mutex_unlock(&lock);
}

Failure *refuse_deleted(void) {
    return failure_new(CODE_INVALID_ARGUMENT, "the buffer has been deleted or donated");
}

Buffer *buffer_wrap(Client *client, frit_buffer *contents) {
    Buffer *buffer = contents ? malloc(sizeof *buffer) : NULL;
    if (buffer)
        *buffer = (Buffer){client, frit_buffer_dtype(contents), frit_buffer_shape(contents),
                           .contents = contents};
    else
        frit_buffer_free(contents);
    return buffer;
}

void buffer_destroy(Buffer *buffer) {
    if (!buffer)
        return;
    frit_buffer_free(buffer->contents);
    frit_buffer_free(buffer->lent);
    free(buffer);
}

static Failure *give_wrapped(Client *client, frit_buffer *contents, Buffer **buffer) {
    if (!contents)
        return latest_failure();
    *buffer = buffer_wrap(client, contents);
    return *buffer ? NULL : failure_new(CODE_RESOURCE_EXHAUSTED, "out of memory for a buffer");
}

static Failure *share(const Buffer *buffer, frit_buffer **handle) {
    lock_buffers();
    bool is_deleted = !buffer->contents;
    *handle = is_deleted ? NULL : frit_buffer_share(buffer->contents);
    unlock_buffers();
    return is_deleted ? refuse_deleted() : *handle ? NULL : latest_failure();
}

static Buffer *subject_of(void *arguments) {
    return ((Query *)arguments)->subject;
}

/* ---- Copies ---- */

/* It always copies, since NumPy's array may change once the call returns. */
static Failure *from_host(void *arguments) {
    FromHost *a = arguments;
    frit_dtype dtype = FRIT_BOOL;
    while (dtype < FRIT_COMPLEX128 && element_types[dtype] != a->element_type)
        dtype++;
    frit_shape shape = {(int)a->extents.count, {0}};
    if (a->element_type == ELEMENT_TOKEN) {
        dtype = FRIT_BOOL;
        shape = FRIT_SHAPE(0);
    } else if (element_types[dtype] != a->element_type) {
        return failure_new(CODE_UNIMPLEMENTED,
                           "frit lacks floats of under 16 bits, and integers of under 8");
    } else if (a->extents.count > FRIT_MAX_RANK) {
        return failure_new(CODE_UNIMPLEMENTED, "frit lacks arrays of over 8 axes");
    } else if (shape.rank) {
        memcpy(shape.dims, a->extents.items, a->extents.count * sizeof *shape.dims);
    }
    frit_buffer *view = frit_buffer_borrow(dtype, shape, a->data,
                                           a->strides.count ? a->strides.items : NULL, NULL, NULL);
    frit_buffer *copy = !view               ? NULL
                        : a->client->is_cpu ? frit_buffer_copy(view)
                                            : frit_buffer_to_device(view, a->client->device);
    frit_buffer_free(view);
    a->done = ready_event();
    return give_wrapped(a->client, copy, &a->buffer);
}

static size_t bytes_of(const Buffer *buffer) {
    size_t bytes = frit_dtype_size(buffer->dtype);
    for (int axis = 0; axis < buffer->shape.rank; axis++)
        bytes *= (size_t)buffer->shape.dims[axis];
    return bytes;
}

/* Its last entries are the axes of a row-major array, from the minor to the major. */
static const int64_t descending_axes[FRIT_MAX_RANK] = {7, 6, 5, 4, 3, 2, 1, 0};

static List row_major_order(const Buffer *buffer) {
    return (List){descending_axes + FRIT_MAX_RANK - buffer->shape.rank, (size_t)buffer->shape.rank};
}

static bool is_row_major(const Layout *layout, const Buffer *buffer) {
    List own = row_major_order(buffer);
    return !layout || !own.count || !bytes_of(buffer) ||
           (layout->kind == LAYOUT_TILED && layout->tiled.minor_to_major.count == own.count &&
            !memcmp(layout->tiled.minor_to_major.items, own.items, own.count * sizeof(int64_t)));
}

static Failure *to_host(void *arguments) {
    ToHost *a = arguments;
    size_t bytes = bytes_of(a->buffer);
    a->done = ready_event();
    if (!a->data) {
        a->size = bytes;
        return NULL;
    }
    if (a->size < bytes || !is_row_major(a->layout, a->buffer))
        return failure_new(CODE_UNIMPLEMENTED, "frit copies only whole arrays, in row-major order");
    frit_buffer *handle = NULL;
    Failure *failure = share(a->buffer, &handle);
    if (!failure && frit_buffer_read(handle, a->data, bytes))
        failure = latest_failure();
    frit_buffer_free(handle);
    return failure;
}

/* JAX asks for this when it wants memory that it can donate, or that has another address. */
static Failure *copy(void *arguments) {
    CopyBuffer *a = arguments;
    frit_buffer *handle = NULL;
    Failure *failure = share(a->buffer, &handle);
    if (!failure)
        failure = give_wrapped(a->buffer->client, frit_buffer_copy(handle), &a->copy);
    frit_buffer_free(handle);
    return failure;
}

/* ---- Lifetime ---- */

static Failure *destroy(void *arguments) {
    buffer_destroy(subject_of(arguments));
    return NULL;
}

static Failure *discard(void *arguments) {
    Buffer *buffer = subject_of(arguments);
    lock_buffers();
    frit_buffer *contents = buffer->contents;
    buffer->contents = NULL;
    unlock_buffers();
    frit_buffer_free(contents);
    return NULL;
}

static Failure *is_deleted(void *arguments) {
    ((Query *)arguments)->truth = !subject_of(arguments)->contents;
    return NULL;
}

static Failure *lend(void *arguments) {
    Buffer *buffer = subject_of(arguments);
    lock_buffers();
    if (buffer->contents && !buffer->lent)
        buffer->lent = frit_buffer_lend(buffer->contents, FRIT_STREAM_NONE, &buffer->address);
    Failure *failure = !buffer->contents ? refuse_deleted()
                       : buffer->lent    ? NULL
                                         : latest_failure();
    buffer->loans += !failure;
    unlock_buffers();
    return failure;
}

static Failure *take_back(void *arguments) {
    Buffer *buffer = subject_of(arguments);
    lock_buffers();
    if (buffer->loans && !--buffer->loans) {
        frit_buffer_free(buffer->lent);
        buffer->lent = NULL;
    }
    unlock_buffers();
    return NULL;
}

static Failure *address(void *arguments) {
    Failure *failure = lend(arguments);
    if (failure)
        return failure;
    ((Query *)arguments)->object = (void *)subject_of(arguments)->address;
    return take_back(arguments);
}

static Failure *when_ready(void *arguments) {
    const Client *client = subject_of(arguments)->client;
    ((Query *)arguments)->object = ready_event();
    return !client->is_cpu && frit_synchronize(client->device) ? latest_failure() : NULL;
}

/* ---- Descriptions ---- */

static Failure *element_type(void *arguments) {
    ((Query *)arguments)->number = element_types[subject_of(arguments)->dtype];
    return NULL;
}

static Failure *dimensions(void *arguments) {
    const frit_shape *shape = &subject_of(arguments)->shape;
    ((Query *)arguments)->list = (List){shape->dims, (size_t)shape->rank};
    return NULL;
}

static Failure *dynamic_dimensions(void *arguments) {
    ((Query *)arguments)->list = (List){0};
    return NULL;
}

static Failure *layout(void *arguments) {
    BufferLayout *a = arguments;
    a->layout = (Layout){.tiled.minor_to_major = row_major_order(a->buffer), .kind = LAYOUT_TILED};
    return NULL;
}

static Failure *size_in_bytes(void *arguments) {
    ((Query *)arguments)->size = bytes_of(subject_of(arguments));
    return NULL;
}

static Failure *home(void *arguments) {
    ((Query *)arguments)->object = subject_of(arguments)->client;
    return NULL;
}

static Failure *is_on_cpu(void *arguments) {
    ((Query *)arguments)->truth = subject_of(arguments)->client->is_cpu;
    return NULL;
}

void add_buffer_entries(Entry **entries) {
    entries[CLIENT_BUFFER_FROM_HOST_BUFFER] = from_host;
    entries[BUFFER_TO_HOST_BUFFER] = to_host;
    entries[BUFFER_COPY_TO_DEVICE] = copy;
    entries[BUFFER_COPY_TO_MEMORY] = copy;
    entries[BUFFER_DESTROY] = destroy;
    entries[BUFFER_DELETE] = discard;
    entries[BUFFER_IS_DELETED] = is_deleted;
    entries[BUFFER_INCREASE_EXTERNAL_REFERENCE_COUNT] = lend;
    entries[BUFFER_DECREASE_EXTERNAL_REFERENCE_COUNT] = take_back;
    entries[BUFFER_UNSAFE_POINTER] = address;
    entries[BUFFER_OPAQUE_DEVICE_MEMORY_DATA_POINTER] = address;
    entries[BUFFER_READY_EVENT] = when_ready;
    entries[BUFFER_ELEMENT_TYPE] = element_type;
    entries[BUFFER_DIMENSIONS] = dimensions;
    entries[BUFFER_UNPADDED_DIMENSIONS] = dimensions;
    entries[BUFFER_DYNAMIC_DIMENSION_INDICES] = dynamic_dimensions;
    entries[BUFFER_GET_MEMORY_LAYOUT] = layout;
    entries[BUFFER_ON_DEVICE_SIZE_IN_BYTES] = size_in_bytes;
    entries[BUFFER_DEVICE] = home;
    entries[BUFFER_MEMORY] = home;
    entries[BUFFER_IS_ON_CPU] = is_on_cpu;
}
