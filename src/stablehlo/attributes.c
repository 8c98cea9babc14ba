/* Decodes VHLO's types and attributes, and MLIR's own for names and locations. Each starts with a
 * code for its kind. */
#include "base/integer.h"
#include "ir/graph/build.h"
#include "stablehlo/module.h"

#include <string.h>

/* ---- Types ---- */

enum {
    TYPE_COMPLEX = 1,
    TYPE_TENSOR = 20,
    TYPE_TOKEN = 22,
};

/* By code: a type of frit's, or else what to call it. */
static const struct {
    const char *lack;
    frit_dtype dtype;
    bool is_known;
} element_types[] = {
#define KNOWN(type) {.dtype = FRIT_##type, .is_known = true}
#define LACKED(name) {.lack = (name)}
    [0] = KNOWN(BOOL),
    [2] = KNOWN(BFLOAT16),
    [3] = KNOWN(FLOAT16),
    [4] = KNOWN(FLOAT32),
    [5] = KNOWN(FLOAT64),
    [6] = LACKED("float8_e4m3fn"),
    [7] = LACKED("float8_e5m2"),
    [10] = LACKED("int4"),
    [11] = KNOWN(INT8),
    [12] = KNOWN(INT16),
    [13] = KNOWN(INT32),
    [14] = KNOWN(INT64),
    [15] = LACKED("uint4"),
    [16] = KNOWN(UINT8),
    [17] = KNOWN(UINT16),
    [18] = KNOWN(UINT32),
    [19] = KNOWN(UINT64),
    [21] = LACKED("shapes with bounds"),
    [23] = LACKED("tuples"),
    [24] = LACKED("quantised integers"),
    [25] = LACKED("shapes that are not fixed"),
    [27] = LACKED("float8_e4m3fnuz"),
    [28] = LACKED("float8_e5m2fnuz"),
    [29] = LACKED("float8_e4m3b11fnuz"),
    [30] = LACKED("quantised integers"),
    [31] = LACKED("int2"),
    [32] = LACKED("uint2"),
    [35] = LACKED("float8_e4m3"),
    [36] = LACKED("float8_e3m4"),
    [37] = LACKED("float4_e2m1fn"),
    [38] = LACKED("float6_e2m3fn"),
    [39] = LACKED("float6_e3m2fn"),
    [40] = LACKED("float8_e8m0fnu"),
    [41] = LACKED("buffers"),
    [42] = LACKED("futures"),
#undef KNOWN
#undef LACKED
};

/* Its code, or UINT64_MAX if it is of another dialect. */
static uint64_t open_encoded(const Encoded *encoded, Dialect dialect, Bytes *bytes) {
    *bytes = encoded->bytes;
    return encoded->dialect == dialect ? take_varint(bytes) : UINT64_MAX;
}

static uint64_t take_type(const Portable *module, Bytes *from, Bytes *bytes) {
    return open_encoded(&module->types.items[take_index(from, module->types.count)], DIALECT_VHLO,
                        bytes);
}

static const char *lack_of(uint64_t code) {
    const char *lack = code < (uint64_t)COUNT_OF(element_types) ? element_types[code].lack : NULL;
    return lack ? lack : "a type that is not StableHLO's";
}

static const char *take_dtype(const Portable *module, Bytes *from, frit_dtype *dtype) {
    Bytes bytes;
    uint64_t code = take_type(module, from, &bytes);
    bool is_complex = code == TYPE_COMPLEX;
    if (is_complex)
        code = take_type(module, &bytes, &(Bytes){0});
    if (code >= (uint64_t)COUNT_OF(element_types) || !element_types[code].is_known)
        return lack_of(code);
    frit_dtype part = element_types[code].dtype;
    *dtype = is_complex ? dtype_complex(part) : part;
    return dtype_real(*dtype) == part ? NULL : "complex numbers of such parts";
}

const char *decode_type(const Portable *module, int index, Type *type) {
    Bytes bytes;
    uint64_t code = open_encoded(&module->types.items[index], DIALECT_VHLO, &bytes);
    *type = (Type){FRIT_BOOL, FRIT_SHAPE(0)};
    if (code != TYPE_TENSOR)
        return code == TYPE_TOKEN ? NULL : lack_of(code);
    int rank = take_count(&bytes);
    if (rank > FRIT_MAX_RANK)
        return "arrays of over 8 axes";
    type->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        if ((type->shape.dims[axis] = take_signed_varint(&bytes)) < 0)
            return "shapes that are not fixed";
    const char *lack = take_dtype(module, &bytes, &type->dtype);
    if (!lack)
        arena_require(module->arena, type_validate(type, "the StableHLO"));
    return lack;
}

/* ---- Attributes ---- */

enum {
    VHLO_ARRAY = 1,
    VHLO_DICTIONARY = 6,
    VHLO_INTEGER = 9,
    VHLO_STRING = 14,
    VHLO_TENSOR = 15,
    /* The codes of a bool and of the enumerations, as bits. */
    VHLO_ENUMERATIONS = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 5 | 1 << 7 | 1 << 11 | 1 << 12 | 1 << 16,
};

enum {
    BUILTIN_DICTIONARY = 1,
    BUILTIN_STRING,
    BUILTIN_CALL_SITE = 10,
    BUILTIN_LINE,
    BUILTIN_NAME = 14,
    BUILTIN_LINE_RANGE = 22,
};

static uint64_t open_attribute(const Portable *module, int attribute, Dialect dialect,
                               Bytes *bytes) {
    if (attribute < 0)
        malformed_module(module->arena, "an attribute is missing");
    return open_encoded(&module->attributes.items[attribute], dialect, bytes);
}

static void require_kind(const Portable *module, bool holds) {
    if (!holds)
        malformed_module(module->arena, "an attribute is of the wrong kind");
}

static int take_attribute(const Portable *module, Bytes *bytes) {
    return take_index(bytes, module->attributes.count);
}

int64_t attribute_integer(const Portable *module, int attribute) {
    Bytes bytes;
    uint64_t code = open_attribute(module, attribute, DIALECT_VHLO, &bytes);
    if (code < 32 && VHLO_ENUMERATIONS >> code & 1)
        return (int64_t)take_varint(&bytes);
    frit_dtype dtype = FRIT_BOOL;
    require_kind(module, code == VHLO_INTEGER && !take_dtype(module, &bytes, &dtype) &&
                             dtype_is(dtype, KIND_INTEGER));
    int64_t bits =
        dtype_size(dtype) == 1 ? (int64_t)take_fixed(&bytes, 1) : take_signed_varint(&bytes);
    return scalar_to_int(dtype, scalar_from_int(dtype, bits));
}

const char *attribute_string(const Portable *module, int attribute) {
    Bytes bytes;
    require_kind(module,
                 open_attribute(module, attribute, DIALECT_VHLO, &bytes) == VHLO_STRING ||
                     open_attribute(module, attribute, DIALECT_BUILTIN, &bytes) == BUILTIN_STRING);
    return module->strings.items[take_index(&bytes, module->strings.count)];
}

typedef struct DenseTensor {
    Type type;
    const void *data;
    bool is_splat; /* it has one element for all */
} DenseTensor;

/* Bools are packed in bits, and one byte of ones makes all of them true. */
static const void *unpacked(const Portable *module, Bytes bits, int64_t count) {
    uint8_t *bools = NEW_ARRAY(module->arena, uint8_t, count);
    for (int64_t i = 0; i < count; i++)
        bools[i] = bits.at[i / 8] >> i % 8 & 1;
    return bools;
}

static DenseTensor attribute_tensor(const Portable *module, int attribute) {
    Bytes bytes;
    DenseTensor t = {0};
    require_kind(module,
                 open_attribute(module, attribute, DIALECT_VHLO, &bytes) == VHLO_TENSOR &&
                     !decode_type(module, take_index(&bytes, module->types.count), &t.type));
    Bytes data = take_bytes(&bytes, take_varint(&bytes));
    int64_t count = shape_elements(&t.type.shape);
    int64_t size = (int64_t)bytes_left(&data);
    t.data = data.at;
    if (t.type.dtype == FRIT_BOOL && size == ceil_div(count, 8))
        t.data = unpacked(module, data, count);
    else if (size == dtype_size(t.type.dtype))
        t.is_splat = true;
    else if ((size_t)size != type_bytes(&t.type))
        malformed_module(module->arena, "a constant has the wrong number of bytes");
    return t;
}

Node *attribute_constant(const Portable *module, int attribute, Graph *graph) {
    DenseTensor t = attribute_tensor(module, attribute);
    if (!t.is_splat)
        return build_constant(graph, t.type, t.data);
    if (t.type.dtype == FRIT_BOOL)
        return build_filled(graph, t.type, scalar_load(FRIT_BOOL, t.data) != 0);
    return build_broadcast(build_constant(graph, (Type){.dtype = t.type.dtype}, t.data),
                           t.type.shape);
}

Integers attribute_integers(const Portable *module, int attribute) {
    DenseTensor t = attribute_tensor(module, attribute);
    Integers list = {0};
    frit_dtype dtype = t.type.dtype;
    require_kind(module, dtype_is(dtype, KIND_BITS) &&
                             shape_elements(&t.type.shape) <= COUNT_OF(list.items));
    for (const char *at = t.data; list.count < shape_elements(&t.type.shape);
         at += t.is_splat ? 0 : dtype_size(dtype))
        list.items[list.count++] = scalar_to_int(dtype, scalar_load(dtype, at));
    return list;
}

int *attribute_items(const Portable *module, int array, int count) {
    Bytes bytes;
    require_kind(module, open_attribute(module, array, DIALECT_VHLO, &bytes) == VHLO_ARRAY);
    int *items = NEW_ARRAY(module->arena, int, count);
    for (int i = 0, length = take_count(&bytes); i < count; i++)
        items[i] = i < length ? take_attribute(module, &bytes) : -1;
    return items;
}

int attribute_entry(const Portable *module, int dictionary, const char *key) {
    Bytes bytes;
    if (dictionary < 0 ||
        (open_attribute(module, dictionary, DIALECT_VHLO, &bytes) != VHLO_DICTIONARY &&
         open_attribute(module, dictionary, DIALECT_BUILTIN, &bytes) != BUILTIN_DICTIONARY))
        return -1;
    for (int count = take_count(&bytes); count; count--) {
        const char *name = attribute_string(module, take_attribute(module, &bytes));
        int value = take_attribute(module, &bytes);
        if (!strcmp(name, key))
            return value;
    }
    return -1;
}

/* ---- Locations ---- */

/* JAX wraps a line in the names of its function and op, and in the calls that led to it. */
Location location_line(const Portable *module, int location) {
    enum { MOST_WRAPPINGS = 16 };
    for (int i = 0; i < MOST_WRAPPINGS; i++) {
        Bytes bytes;
        uint64_t code = open_attribute(module, location, DIALECT_BUILTIN, &bytes);
        if (code == BUILTIN_LINE || code == BUILTIN_LINE_RANGE) {
            const char *file = attribute_string(module, take_attribute(module, &bytes));
            bool has_line = code == BUILTIN_LINE || take_varint(&bytes);
            return (Location){file, has_line ? (int)(take_varint(&bytes) & INT32_MAX) : 0, NULL};
        }
        if (code != BUILTIN_NAME && code != BUILTIN_CALL_SITE)
            break;
        if (code == BUILTIN_NAME)
            take_varint(&bytes);
        location = take_attribute(module, &bytes);
    }
    return (Location){0};
}

const char *location_name(const Portable *module, int location) {
    Bytes bytes;
    if (location < 0 || open_attribute(module, location, DIALECT_BUILTIN, &bytes) != BUILTIN_NAME)
        return NULL;
    return attribute_string(module, take_attribute(module, &bytes));
}
