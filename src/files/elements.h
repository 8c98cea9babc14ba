/* The elements of an array, between a file and a buffer. */
#ifndef FRIT_FILES_ELEMENTS_H
#define FRIT_FILES_ELEMENTS_H

#include "base/system/file.h"
#include "runtime/buffer.h"

/* A kind of element that files hold, and the type that it is read as. */
typedef struct Encoding {
    const char *safetensors_name;
    const char *npy_name; /* less the byte order; NULL if NumPy has no such type */
    frit_dtype dtype;
    uint32_t (*widen)(uint16_t bits); /* for a float of 16 bits */
} Encoding;

enum { ENCODING_COUNT = DTYPE_COUNT + 2 };

/* encodings[dtype] is how that type is written. The 16-bit floats, which are only read, follow. */
extern const Encoding encodings[ENCODING_COUNT];

static inline uint64_t encoded_bytes(const Encoding *encoding, const Shape *shape) {
    return (uint64_t)shape_elements(shape) *
           (uint64_t)(encoding->widen ? 2 : dtype_size(encoding->dtype));
}

/* A new buffer on the CPU, or NULL with an error. */
frit_buffer *elements_read(Source *source, const Encoding *encoding, Shape shape,
                           bool is_big_endian);

/* Row-major and little-endian, from any device and layout. */
frit_status elements_write(Draft *draft, const frit_buffer *buffer);

#endif
