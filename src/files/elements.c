/* The elements of an array, between a file and a buffer. */
#include "files/files.h"

#include <string.h>

const Encoding encodings[DTYPE_COUNT] = {
    [FRIT_BOOL] = {"BOOL", "b1"},     [FRIT_INT8] = {"I8", "i1"},
    [FRIT_INT16] = {"I16", "i2"},     [FRIT_INT32] = {"I32", "i4"},
    [FRIT_INT64] = {"I64", "i8"},     [FRIT_UINT8] = {"U8", "u1"},
    [FRIT_UINT16] = {"U16", "u2"},    [FRIT_UINT32] = {"U32", "u4"},
    [FRIT_UINT64] = {"U64", "u8"},    [FRIT_FLOAT32] = {"F32", "f4"},
    [FRIT_FLOAT64] = {"F64", "f8"},   [FRIT_FLOAT16] = {"F16", "f2"},
    [FRIT_BFLOAT16] = {"BF16", "V2"}, /* as NumPy saves that of ml_dtypes */
    [FRIT_COMPLEX64] = {"C64", "c8"}, [FRIT_COMPLEX128] = {"C128", "c16"},
};

static void reverse_each(char *data, size_t count, size_t size) {
    for (char *element = data; element < data + count * size; element += size) {
        uint64_t bits = 0;
        memcpy(&bits, element, size);
        bits = __builtin_bswap64(bits) >> (64 - 8 * size);
        memcpy(element, &bits, size);
    }
}

frit_buffer *elements_read(Source *source, Type type, bool is_big_endian) {
    frit_buffer *buffer = buffer_handle(&type);
    buffer = buffer ? buffer_complete(buffer, storage_new(&cpu_device, type_bytes(&type))) : NULL;
    size_t count = (size_t)shape_elements(&type.shape);
    if (!buffer || !count)
        return buffer;
    char *data = buffer->storage->data;
    size_t bytes = type_bytes(&type);
    if (source_read(source, data, bytes)) {
        frit_buffer_free(buffer);
        return NULL;
    }
    size_t size = (size_t)dtype_size(dtype_real(type.dtype));
    if (is_big_endian)
        reverse_each(data, bytes / size, size);
    return buffer;
}

frit_status elements_write(Draft *draft, const frit_buffer *buffer) {
    if (buffer_verify("save", buffer))
        return frit_last_status();
    Storage *storage = buffer_row_major(buffer, &cpu_device);
    frit_status status =
        storage ? draft_write(draft, storage->data, type_bytes(&buffer->type)) : frit_last_status();
    storage_release(storage);
    return status;
}
