/* The safetensors format: the length of a header in eight bytes; that header, which is JSON and
 * gives each array's type, shape and range of bytes; and the arrays, with no gap between them. */
#include "base/quote.h"
#include "files/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As the format's own library has them. */
enum { MAX_HEADER_BYTES = 100 * 1000 * 1000, MAX_NESTING = 128 };

typedef struct Tensor {
    const char *name;
    Type type;
    uint64_t begin, end; /* from the end of the header */
    frit_buffer *buffer; /* once it has been read */
} Tensor;

typedef struct Transfer {
    Arena arena;
    const char *path;
    frit_archive *archive;
    VEC(Tensor) tensors;
    Source source;
    Draft draft;
} Transfer;

/* Pointers to the tensors, in the order of `compare`. */
static Tensor **sorted_tensors(Transfer *t, int (*compare)(const void *, const void *)) {
    Tensor **sorted = NEW_ARRAY(&t->arena, Tensor *, t->tensors.count);
    for (int i = 0; i < t->tensors.count; i++)
        sorted[i] = &t->tensors.items[i];
    qsort((void *)sorted, (size_t)t->tensors.count, sizeof *sorted, compare);
    return sorted;
}

/* ---- Writing ---- */

/* This order aligns every array, for readers that map the file. */
static int widest_first(const void *left, const void *right) {
    const Tensor *a = *(Tensor *const *)left;
    const Tensor *b = *(Tensor *const *)right;
    int order = dtype_size(b->type.dtype) - dtype_size(a->type.dtype);
    return order ? order : (a > b) - (a < b);
}

static void print_header(Text *text, const Transfer *t) {
    int metadata_count = frit_archive_metadata_count(t->archive);
    text_append(text, "{");
    for (int i = 0; i < metadata_count; i++) {
        const char *key = frit_archive_metadata_key(t->archive, i);
        text_append(text, "%s", i ? "," : "\"__metadata__\":{");
        text_append_quoted(text, key);
        text_append(text, ":");
        text_append_quoted(text, frit_archive_metadata(t->archive, key));
    }
    text_append(text, "%s", metadata_count ? "}" : "");
    VEC_EACH (tensor, t->tensors) {
        text_append(text, "%s", metadata_count || tensor != t->tensors.items ? "," : "");
        text_append_quoted(text, tensor->name);
        text_append(text, ":{\"dtype\":\"%s\",\"shape\":%s,",
                    encodings[tensor->type.dtype].safetensors_name,
                    shape_text(&tensor->type.shape).chars);
        text_append(text, "\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", tensor->begin,
                    tensor->end);
    }
    text_append(text, "}%*s", (int)(7 - text->length % 8), "");
}

static void save(void *context) {
    Transfer *t = context;
    for (int i = 0; i < frit_archive_count(t->archive); i++) {
        const char *name = frit_archive_name(t->archive, i);
        (void)VEC_PUSH(&t->arena, t->tensors,
                       (Tensor){.name = name, .type = archive_find(t->archive, name)->type});
    }
    Tensor **order = sorted_tensors(t, widest_first);
    for (int i = 0; i < t->tensors.count; i++) {
        order[i]->begin = i ? order[i - 1]->end : 0;
        order[i]->end = order[i]->begin + type_bytes(&order[i]->type);
    }
    Text header = {.arena = &t->arena};
    print_header(&header, t);
    if (header.length > MAX_HEADER_BYTES)
        arena_fail(&t->arena, FRIT_ERROR_LIMIT,
                   "the names and metadata are over the limit of %d bytes", MAX_HEADER_BYTES);

    arena_require(&t->arena, draft_open(&t->draft, t->path));
    arena_require(&t->arena, draft_write(&t->draft, &(uint64_t){header.length}, sizeof(uint64_t)));
    arena_require(&t->arena, draft_write(&t->draft, header.chars, header.length));
    for (int i = 0; i < t->tensors.count; i++)
        arena_require(&t->arena,
                      elements_write(&t->draft, archive_find(t->archive, order[i]->name)));
}

frit_status frit_archive_save(const frit_archive *archive, const char *path) {
    if (!archive)
        return fail(FRIT_ERROR_VALUE, "the archive is NULL");
    Transfer t = {.path = path, .archive = (frit_archive *)archive};
    frit_status status = arena_run(&t.arena, save, &t);
    arena_free(&t.arena);
    return draft_close(&t.draft, status);
}

/* ---- Reading ---- */

static const char *scan_key(Scanner *s) {
    const char *key = scan_string(s, "a name in quotes");
    scan_mark(s, ':');
    return key;
}

static void scan_metadata(Transfer *t, Scanner *s) {
    if (scan_accept_word(s, "null"))
        return;
    scan_mark(s, '{');
    for (int i = 0; scan_more(s, i, '}'); i++) {
        const char *key = scan_key(s);
        arena_require(&t->arena,
                      frit_archive_set_metadata(t->archive, key, scan_string(s, "a string")));
    }
}

static frit_dtype scan_encoding(Scanner *s, const char *array) {
    const char *name = scan_string(s, "an element type");
    for (frit_dtype dtype = 0; dtype_is_valid(dtype); dtype++)
        if (!strcmp(name, encodings[dtype].safetensors_name))
            return dtype;
    scan_fail(s, FRIT_ERROR_TYPE, "\"%s\" has the element type %s, which frit lacks", array, name);
}

static void scan_range(Scanner *s, Tensor *tensor) {
    scan_mark(s, '[');
    int64_t begin = scan_integer(s, "an offset", 0, INT64_MAX);
    scan_mark(s, ',');
    tensor->begin = (uint64_t)begin;
    tensor->end = (uint64_t)scan_integer(s, "the second offset", begin, INT64_MAX);
    scan_mark(s, ']');
}

/* Any JSON value. */
static void skip_value(Scanner *s, int depth) {
    if (depth > MAX_NESTING)
        scan_fail(s, FRIT_ERROR_LIMIT, "values are nested over the limit of %d deep", MAX_NESTING);
    int open = scan_peek(s);
    if (open == '{' || open == '[') {
        scan_mark(s, (char)open);
        for (int64_t i = 0; scan_more(s, i, open == '{' ? '}' : ']'); i++) {
            if (open == '{')
                scan_key(s);
            skip_value(s, depth + 1);
        }
    } else if (scan_is_at_string(s)) {
        scan_string(s, "a string");
    } else {
        scan_word(s, "a value");
    }
}

static void require_first(Scanner *s, bool is_first, const char *array, const char *key) {
    if (!is_first)
        scan_fail(s, FRIT_ERROR_VALUE, "\"%s\" has a repeated field, \"%s\"", array, key);
}

static Tensor scan_tensor(Scanner *s, const char *name) {
    Tensor tensor = {
        .name = name, .type = {(frit_dtype)DTYPE_COUNT, {.rank = -1}}, .end = UINT64_MAX};
    Type *type = &tensor.type;
    scan_mark(s, '{');
    for (int i = 0; scan_more(s, i, '}'); i++) {
        const char *key = scan_key(s);
        if (!strcmp(key, "dtype")) {
            require_first(s, !dtype_is_valid(type->dtype), name, key);
            type->dtype = scan_encoding(s, name);
        } else if (!strcmp(key, "shape")) {
            require_first(s, type->shape.rank < 0, name, key);
            type->shape = scan_shape(s, "[]");
        } else if (!strcmp(key, "data_offsets")) {
            require_first(s, tensor.end == UINT64_MAX, name, key);
            scan_range(s, &tensor);
        } else {
            skip_value(s, 1);
        }
    }
    if (!dtype_is_valid(type->dtype) || type->shape.rank < 0 || tensor.end == UINT64_MAX)
        scan_fail(s, FRIT_ERROR_VALUE, "\"%s\" needs a dtype, a shape and data_offsets", name);
    uint64_t bytes = type_bytes(type);
    if (tensor.end - tensor.begin != bytes)
        scan_fail(s, FRIT_ERROR_VALUE,
                  "\"%s\" is %s%s, which takes %" PRIu64 " bytes, but its offsets span %" PRIu64,
                  name, encodings[type->dtype].safetensors_name, shape_text(&type->shape).chars,
                  bytes, tensor.end - tensor.begin);
    return tensor;
}

static void scan_header(Transfer *t, Scanner *s) {
    scan_mark(s, '{');
    for (int i = 0; scan_more(s, i, '}'); i++) {
        const char *name = scan_key(s);
        if (!strcmp(name, "__metadata__"))
            scan_metadata(t, s);
        else
            (void)VEC_PUSH(&t->arena, t->tensors, scan_tensor(s, name));
    }
    if (scan_peek(s) != EOF)
        scan_expected(s, "the end of the header");
}

/* Returns the bytes that follow it. */
static uint64_t read_header(Transfer *t) {
    uint64_t length = 0;
    if (t->source.size < sizeof length)
        arena_fail(&t->arena, FRIT_ERROR_VALUE,
                   "%s is truncated, or not a safetensors file: it has only %" PRIu64 " bytes",
                   t->path, t->source.size);
    arena_require(&t->arena, source_read(&t->source, &length, sizeof length));
    if (length > MAX_HEADER_BYTES)
        arena_fail(&t->arena, FRIT_ERROR_VALUE,
                   "%s is not a safetensors file: its header would be over %d bytes long", t->path,
                   MAX_HEADER_BYTES);
    if (length > t->source.size - sizeof length)
        arena_fail(&t->arena, FRIT_ERROR_VALUE,
                   "%s is truncated: it has %" PRIu64 " bytes, and a header of %" PRIu64, t->path,
                   t->source.size, length);
    char *header = arena_alloc(&t->arena, length, 1);
    arena_require(&t->arena, source_read(&t->source, header, length));
    Scanner scanner = scanner_begin(&t->arena, t->path, header, length);
    scan_header(t, &scanner);
    return t->source.size - sizeof length - length;
}

static int by_offset(const void *left, const void *right) {
    const Tensor *a = *(Tensor *const *)left;
    const Tensor *b = *(Tensor *const *)right;
    if (a->begin != b->begin)
        return a->begin > b->begin ? 1 : -1;
    return (a->end > b->end) - (a->end < b->end);
}

static void check_ranges(Transfer *t, Tensor *const *order, uint64_t data_bytes) {
    uint64_t end = 0;
    for (int i = 0; i < t->tensors.count; end = order[i++]->end)
        if (order[i]->begin != end)
            arena_fail(&t->arena, FRIT_ERROR_VALUE, "%s is inconsistent: \"%s\" %s", t->path,
                       order[i]->name,
                       order[i]->begin < end ? "overlaps another array" : "follows a gap");
    if (end != data_bytes)
        arena_fail(&t->arena, FRIT_ERROR_VALUE,
                   "%s is %s: its arrays take %" PRIu64 " bytes, and it has %" PRIu64, t->path,
                   end > data_bytes ? "truncated" : "inconsistent", end, data_bytes);
}

static void load(void *context) {
    Transfer *t = context;
    arena_require(&t->arena, source_open(&t->source, t->path));
    uint64_t data_bytes = read_header(t);
    Tensor **order = sorted_tensors(t, by_offset);
    check_ranges(t, order, data_bytes);
    for (int i = 0; i < t->tensors.count; i++) {
        order[i]->buffer = elements_read(&t->source, order[i]->type, false);
        arena_require(&t->arena, order[i]->buffer ? FRIT_OK : frit_last_status());
    }
    VEC_EACH (tensor, t->tensors)
        if (frit_archive_add(t->archive, tensor->name, tensor->buffer))
            arena_fail(&t->arena, frit_last_status(), "%s: %s", t->path, frit_last_error());
}

frit_archive *frit_archive_load(const char *path) {
    Transfer t = {.path = path, .archive = frit_archive_new()};
    if (t.archive && arena_run(&t.arena, load, &t)) {
        name_foreign_format(&t.source, FORMAT_SAFETENSORS);
        frit_archive_free(t.archive);
        t.archive = NULL;
    }
    VEC_EACH (tensor, t.tensors)
        frit_buffer_free(tensor->buffer);
    source_close(&t.source);
    arena_free(&t.arena);
    return t.archive;
}
