/* NumPy's .npy format: a signature, a version, the length of a header, that header, which is a
 * Python dict, and the elements. */
#include "files/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SIGNATURE "\x93NUMPY"

enum { SIGNATURE_BYTES = sizeof SIGNATURE - 1, ALIGNMENT = 64, MAX_HEADER_BYTES = 1 << 16 };

frit_status frit_buffer_save(const frit_buffer *buffer, const char *path) {
    if (buffer_verify("buffer_save", buffer))
        return frit_last_status();
    const Type *type = &buffer->type;
    TypeText shape = shape_text(&type->shape);
    char header[sizeof shape + 2 * (size_t)ALIGNMENT] = SIGNATURE "\1";
    int start = SIGNATURE_BYTES + 4;
    int end = start + snprintf(header + start, sizeof header - (size_t)start,
                               "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                               dtype_size(type->dtype) > 1 ? '<' : '|',
                               encodings[type->dtype].npy_name, (int)strlen(shape.chars) - 2,
                               shape.chars + 1, type->shape.rank == 1 ? "," : "");
    while ((end + 1) % ALIGNMENT)
        header[end++] = ' ';
    header[end++] = '\n';
    memcpy(header + start - 2, &(uint16_t){(uint16_t)(end - start)}, 2);

    Draft draft;
    bool failed = draft_open(&draft, path) || draft_write(&draft, header, (size_t)end) ||
                  elements_write(&draft, buffer);
    return draft_close(&draft, failed ? frit_last_status() : FRIT_OK);
}

typedef struct Loading {
    Arena arena;
    Source source;
    uint64_t left; /* of the file's bytes */
    bool is_big_endian, is_column_major;
    Type type;
} Loading;

static void *take(Loading *l, uint64_t bytes) {
    if (bytes > l->left)
        arena_fail(&l->arena, FRIT_ERROR_VALUE, "%s is truncated, or not a .npy file",
                   l->source.path);
    void *data = arena_alloc(&l->arena, bytes, 1);
    arena_require(&l->arena, source_read(&l->source, data, bytes));
    l->left -= bytes;
    return data;
}

static frit_dtype scan_encoding(Loading *l, Scanner *s) {
    const char *name = scan_string(s, "a plain element type");
    l->is_big_endian = *name == '>';
    bool may_be_number = *name && strchr("<>|=", *name) && strncmp(name, "|V", 2) != 0;
    for (frit_dtype dtype = 0; may_be_number && dtype_is_valid(dtype); dtype++)
        if (!strcmp(name + 1, encodings[dtype].npy_name))
            return dtype;
    scan_fail(s, FRIT_ERROR_TYPE, "frit lacks the element type '%s'", name);
}

static bool scan_truth(Scanner *s) {
    bool truth = scan_accept_word(s, "True");
    if (!truth && !scan_accept_word(s, "False"))
        scan_expected(s, "True or False");
    return truth;
}

static void scan_header(Loading *l, Scanner *s) {
    bool has_order = false;
    l->type = (Type){(frit_dtype)DTYPE_COUNT, {.rank = -1}};
    scan_mark(s, '{');
    for (int i = 0; scan_more(s, i, '}'); i++) {
        const char *key = scan_string(s, "a key in quotes");
        scan_mark(s, ':');
        if (!strcmp(key, "descr") && !dtype_is_valid(l->type.dtype)) {
            l->type.dtype = scan_encoding(l, s);
        } else if (!strcmp(key, "shape") && l->type.shape.rank < 0) {
            l->type.shape = scan_shape(s, "()");
        } else if (!strcmp(key, "fortran_order") && !has_order) {
            l->is_column_major = scan_truth(s);
            has_order = true;
        } else {
            scan_fail(s, FRIT_ERROR_VALUE, "the key '%s' is unknown or repeated", key);
        }
    }
    if (!dtype_is_valid(l->type.dtype) || l->type.shape.rank < 0 || !has_order)
        scan_fail(s, FRIT_ERROR_VALUE, "it needs 'descr', 'fortran_order' and 'shape'");
    if (scan_peek(s) != EOF)
        scan_expected(s, "the end of the header");
}

static void read_header(void *context) {
    Loading *l = context;
    const char *path = l->source.path;
    l->left = l->source.size;
    const char *start = take(l, SIGNATURE_BYTES + 2);
    int version = (unsigned char)start[SIGNATURE_BYTES];
    if (memcmp(start, SIGNATURE, SIGNATURE_BYTES) != 0 || version < 1 || version > 3)
        arena_fail(&l->arena, FRIT_ERROR_VALUE, "%s is not a .npy file of version 1 to 3", path);
    frit_dtype field = version == 1 ? FRIT_UINT16 : FRIT_UINT32;
    uint64_t length = scalar_load(field, take(l, frit_dtype_size(field)));
    if (length > MAX_HEADER_BYTES)
        arena_fail(&l->arena, FRIT_ERROR_LIMIT, "%s has a header over the limit of %d bytes", path,
                   MAX_HEADER_BYTES);
    Scanner scanner = scanner_begin(&l->arena, path, take(l, length), length);
    scan_header(l, &scanner);

    uint64_t bytes = type_bytes(&l->type);
    if (bytes != l->left)
        arena_fail(&l->arena, FRIT_ERROR_VALUE,
                   "%s is %s: its array takes %" PRIu64 " bytes, and it has %" PRIu64, path,
                   bytes > l->left ? "truncated" : "inconsistent", bytes, l->left);
}

/* Takes a buffer whose memory is column-major. */
static frit_buffer *to_row_major(frit_buffer *buffer) {
    const Type *type = &buffer->type;
    int64_t strides[FRIT_MAX_RANK] = {dtype_size(type->dtype)};
    for (int axis = 1; axis < type->shape.rank; axis++)
        strides[axis] = strides[axis - 1] * type->shape.dims[axis - 1];
    frit_buffer *view =
        frit_buffer_borrow(type->dtype, type->shape, buffer->storage->data, strides, NULL, NULL);
    frit_buffer *copy = view ? frit_buffer_copy(view) : NULL;
    frit_buffer_free(view);
    frit_buffer_free(buffer);
    return copy;
}

frit_buffer *frit_buffer_load(const char *path) {
    Loading l = {0};
    frit_buffer *buffer = NULL;
    if (!source_open(&l.source, path) && !arena_run(&l.arena, read_header, &l))
        buffer = elements_read(&l.source, l.type, l.is_big_endian);
    if (!buffer)
        name_foreign_format(&l.source, FORMAT_NPY);
    source_close(&l.source);
    arena_free(&l.arena);
    return buffer && l.is_column_major ? to_row_major(buffer) : buffer;
}
