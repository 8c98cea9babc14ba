/* Reads what `jax.export` serialises, which is a FlatBuffer around the bytecode.
 *
 * A table starts with the distance back to a list that says where in it each field lies. Strings,
 * vectors and other tables are reached by offsets forward. */
#include "base/integer.h"
#include "base/text.h"
#include "stablehlo/module.h"

#include <stdlib.h>
#include <string.h>

/* The fields that frit reads, of the export and of an argument's type. */
enum {
    EXPORT_NAME = 1,
    EXPORT_ARGUMENTS = 3,
    EXPORT_PLATFORMS = 9,
    EXPORT_BYTECODE = 13,
    EXPORT_KEPT = 15,
    EXPORT_TYPES = 19,
    EXPORT_ARGUMENT_TYPES = 22, /* places in the types, which newer files have for the arguments */
};
enum { VALUE_SHAPE = 1, VALUE_DTYPE };
enum { OFFSET_SIZE = 4 };

/* A place in the file. None is at 0, which stands for a field that is left out. */
typedef int64_t Offset;

static Bytes bytes_at(Bytes file, Offset at) {
    take_bytes(&file, (uint64_t)at);
    return file;
}

static int64_t number_at(Bytes file, Offset at, int size) {
    Bytes bytes = bytes_at(file, at);
    return (int64_t)take_fixed(&bytes, size);
}

static Offset follow(Bytes file, Offset at) {
    return at + number_at(file, at, OFFSET_SIZE);
}

static Offset field_of(Bytes file, Offset table, int field) {
    enum { HEADER = 4, ENTRY = 2 };
    Offset list = table - (int32_t)number_at(file, table, OFFSET_SIZE);
    int64_t entry = HEADER + ENTRY * field;
    int64_t place = entry < number_at(file, list, ENTRY) ? number_at(file, list + entry, ENTRY) : 0;
    return place ? table + place : 0;
}

typedef struct FlatVector {
    Offset first;
    int count;
} FlatVector;

/* A string is one too. `at` holds the offset to it. */
static FlatVector vector_at(Bytes file, Offset at) {
    if (!at)
        return (FlatVector){0};
    Offset start = follow(file, at);
    Bytes bytes = bytes_at(file, start);
    return (FlatVector){start + OFFSET_SIZE, as_count(&bytes, take_fixed(&bytes, OFFSET_SIZE))};
}

static const char *string_at(Bytes file, Offset at) {
    enum { LONGEST = 256 };
    FlatVector chars = vector_at(file, at);
    Bytes bytes = bytes_at(file, chars.first);
    int length = (int)min64(chars.count, LONGEST);
    return arena_format(file.arena, "%.*s", length, take_bytes(&bytes, (uint64_t)length).at);
}

/* Only an argument that `main` does not use has this type, and so any will do for what frit lacks.
 */
static Type type_at(Bytes file, Offset table) {
    enum { THREEFRY_KEY = 27, LAST_KEY = 29 };
    static const frit_dtype dtypes[] = {FRIT_BOOL,      FRIT_INT8,       FRIT_INT16,   FRIT_INT32,
                                        FRIT_INT64,     FRIT_UINT8,      FRIT_UINT16,  FRIT_UINT32,
                                        FRIT_UINT64,    FRIT_FLOAT16,    FRIT_FLOAT32, FRIT_FLOAT64,
                                        FRIT_COMPLEX64, FRIT_COMPLEX128, FRIT_BFLOAT16};
    Offset field = field_of(file, table, VALUE_DTYPE);
    int64_t code = field ? number_at(file, field, 1) : 0;
    Type type = {.dtype = code < COUNT_OF(dtypes) ? dtypes[code] : FRIT_BOOL};
    FlatVector extents = vector_at(file, field_of(file, table, VALUE_SHAPE));
    for (int i = 0; i < extents.count && i < FRIT_MAX_RANK; i++)
        type.shape.dims[type.shape.rank++] =
            strtoll(string_at(file, extents.first + OFFSET_SIZE * i), NULL, 10);
    if (code >= THREEFRY_KEY && code <= LAST_KEY && type.shape.rank < FRIT_MAX_RANK) {
        type.dtype = FRIT_UINT32;
        type.shape.dims[type.shape.rank++] = code == THREEFRY_KEY ? 2 : 4;
    }
    return type;
}

static void read_argument_types(Bytes file, Offset root, JaxExport *export) {
    FlatVector places = vector_at(file, field_of(file, root, EXPORT_ARGUMENT_TYPES));
    FlatVector types =
        vector_at(file, field_of(file, root, places.count ? EXPORT_TYPES : EXPORT_ARGUMENTS));
    for (int64_t i = 0; i < (places.count ? places.count : types.count); i++) {
        int64_t place = places.count ? number_at(file, places.first + 4 * i, 4) : i;
        int64_t index = as_index(&file, (uint64_t)place, types.count);
        Type type = type_at(file, follow(file, types.first + OFFSET_SIZE * index));
        (void)VEC_PUSH(file.arena, export->arguments, type);
    }
}

JaxExport read_jax_export(Bytes file) {
    Offset root = follow(file, 0);
    FlatVector code = vector_at(file, field_of(file, root, EXPORT_BYTECODE));
    Bytes rest = bytes_at(file, code.first);
    JaxExport export = {.bytecode = take_bytes(&rest, (uint64_t)code.count),
                        .name = string_at(file, field_of(file, root, EXPORT_NAME)),
                        .platform = -1};
    FlatVector platforms = vector_at(file, field_of(file, root, EXPORT_PLATFORMS));
    for (int64_t i = 0; platforms.count > 1 && i < platforms.count; i++) {
        const char *name = string_at(file, platforms.first + OFFSET_SIZE * i);
        if (!i || !strcmp(name, "cpu") || !strcmp(name, "frit"))
            export.platform = (int)i;
    }
    read_argument_types(file, root, &export);
    FlatVector kept = vector_at(file, field_of(file, root, EXPORT_KEPT));
    for (int64_t i = 0; i < kept.count; i++) {
        uint64_t place = (uint64_t)number_at(file, kept.first + 2 * i, 2);
        int index = as_index(&file, place, export.arguments.count);
        (void)VEC_PUSH(file.arena, export.kept, index);
    }
    return export;
}
