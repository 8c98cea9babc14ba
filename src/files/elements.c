/* The elements of an array, between a file and a buffer. */
#include "files/files.h"

#include <string.h>

static uint32_t widen_float16(uint16_t bits) {
    uint32_t sign = (bits & 0x8000U) << 16;
    uint32_t exponent = bits >> 10 & 0x1fU;
    uint32_t fraction = bits & 0x3ffU;
    if (!exponent)
        return sign | (uint32_t)scalar_from_double(FRIT_FLOAT32, fraction * 0x1p-24);
    return sign | (exponent == 0x1f ? 0xff : exponent + 127 - 15) << 23 | fraction << 13;
}

static uint32_t widen_bfloat16(uint16_t bits) {
    return (uint32_t)bits << 16;
}

const Encoding encodings[ENCODING_COUNT] = {
    {"BOOL", "b1", FRIT_BOOL, NULL},
    {"I8", "i1", FRIT_INT8, NULL},
    {"I16", "i2", FRIT_INT16, NULL},
    {"I32", "i4", FRIT_INT32, NULL},
    {"I64", "i8", FRIT_INT64, NULL},
    {"U8", "u1", FRIT_UINT8, NULL},
    {"U16", "u2", FRIT_UINT16, NULL},
    {"U32", "u4", FRIT_UINT32, NULL},
    {"U64", "u8", FRIT_UINT64, NULL},
    {"F32", "f4", FRIT_FLOAT32, NULL},
    {"F64", "f8", FRIT_FLOAT64, NULL},
    {"F16", "f2", FRIT_FLOAT32, widen_float16},
    {"BF16", NULL, FRIT_FLOAT32, widen_bfloat16},
};

static void reverse_each(char *data, size_t count, size_t size) {
    for (char *element = data; element < data + count * size; element += size) {
        uint64_t bits = 0;
        memcpy(&bits, element, size);
        bits = __builtin_bswap64(bits) >> (64 - 8 * size);
        memcpy(element, &bits, size);
    }
}

/* From the last, so that none is overwritten before it is read. */
static void widen_each(char *data, size_t count, uint32_t (*widen)(uint16_t bits)) {
    while (count--) {
        uint16_t narrow = 0;
        memcpy(&narrow, data + count * sizeof narrow, sizeof narrow);
        uint32_t wide = widen(narrow);
        memcpy(data + count * sizeof wide, &wide, sizeof wide);
    }
}

frit_buffer *elements_read(Source *source, const Encoding *encoding, Shape shape,
                           bool is_big_endian) {
    Type type = {encoding->dtype, shape};
    frit_buffer *buffer = buffer_handle(&type);
    buffer = buffer ? buffer_complete(buffer, storage_new(&cpu_device, type_bytes(&type))) : NULL;
    size_t count = (size_t)shape_elements(&shape);
    if (!buffer || !count)
        return buffer;
    char *data = buffer->storage->data;
    size_t bytes = encoded_bytes(encoding, &shape);
    if (source_read(source, data, bytes)) {
        frit_buffer_free(buffer);
        return NULL;
    }
    if (is_big_endian)
        reverse_each(data, count, bytes / count);
    if (encoding->widen)
        widen_each(data, count, encoding->widen);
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
