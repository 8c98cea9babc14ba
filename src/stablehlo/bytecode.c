/* Reads version 6 of MLIR's bytecode: a few tables, and then the operations, which refer to the
 * tables and to values by number. */
#include "base/text.h"
#include "stablehlo/module.h"

#include <string.h>

#define MAGIC "ML\xefR"

enum { BYTECODE_VERSION = 6 };

enum {
    SECTION_STRINGS,
    SECTION_DIALECTS,
    SECTION_ENCODINGS,
    SECTION_ENCODING_SIZES,
    SECTION_OPERATIONS,
    SECTION_PROPERTIES = 8,
    SECTION_COUNT,
};

/* The parts that an operation has. */
enum {
    HAS_DICTIONARY = 1,
    HAS_RESULTS = 2,
    HAS_OPERANDS = 4,
    HAS_SUCCESSORS = 8,
    HAS_REGIONS = 16,
    HAS_USE_ORDERS = 32,
    HAS_PROPERTIES = 64,
};

typedef struct BytecodeReader {
    Portable *module;
    Arena *arena;
    VEC(const char *) dialects;
    /* For the values of the open regions, their numbers in the function. The bytecode counts them
     * from `base`, where the innermost region starts that uses nothing from outside. */
    IntVec visible;
    int base;
    int value_count; /* in the function so far */
    int depth;
} BytecodeReader;

bool is_bytecode(const void *bytes, size_t size) {
    return size >= strlen(MAGIC) && !memcmp(bytes, MAGIC, strlen(MAGIC));
}

/* ---- Tables ---- */

/* Padding to an alignment has a byte of its own. */
static Bytes take_section(Bytes *bytes, int *id) {
    enum { IS_ALIGNED = 0x80, PADDING = 0xCB };
    int mark = (int)take_fixed(bytes, 1);
    uint64_t length = take_varint(bytes);
    if (mark & IS_ALIGNED)
        take_varint(bytes);
    while (mark & IS_ALIGNED && bytes_left(bytes) > length && *bytes->at == PADDING)
        bytes->at++;
    *id = as_index(bytes, (uint64_t)(mark & ~IS_ALIGNED), SECTION_COUNT);
    return take_bytes(bytes, length);
}

/* Their lengths come first, from the last to the first. */
static void read_strings(Portable *module, Bytes bytes) {
    int count = module->strings.count = take_count(&bytes);
    module->strings.items = NEW_ARRAY(module->arena, const char *, count);
    for (int i = count - 1; i >= 0; i--) {
        int length = take_count(&bytes);
        if (!length || bytes.end[-1])
            malformed_module(module->arena, "a string does not end");
        bytes.end -= length;
        module->strings.items[i] = (const char *)bytes.end;
    }
}

static const char *take_name(const Portable *module, Bytes *bytes, bool *flag) {
    return module->strings.items[as_index(bytes, take_flagged(bytes, flag), module->strings.count)];
}

static Dialect dialect_named(const char *name) {
    return !strcmp(name, "vhlo")      ? DIALECT_VHLO
           : !strcmp(name, "builtin") ? DIALECT_BUILTIN
                                      : DIALECT_OTHER;
}

static void read_names(BytecodeReader *r, Bytes bytes) {
    bool flag = false;
    for (int count = take_count(&bytes); count; count--) {
        const char *dialect = take_name(r->module, &bytes, &flag);
        (void)VEC_PUSH(r->arena, r->dialects, dialect);
        if (flag) /* it has a version */
            take_section(&bytes, &(int){0});
    }
    take_varint(&bytes); /* the number of names */
    while (bytes_left(&bytes)) {
        const char *dialect = r->dialects.items[take_index(&bytes, r->dialects.count)];
        for (int count = take_count(&bytes); count; count--) {
            const char *name = take_name(r->module, &bytes, &flag);
            OperationName whole = {dialect_named(dialect),
                                   arena_format(r->arena, "%.32s.%.64s", dialect, name)};
            (void)VEC_PUSH(r->arena, r->module->names, whole);
        }
    }
}

static void read_encodings(BytecodeReader *r, Bytes sizes, Bytes contents) {
    Portable *module = r->module;
    int attribute_count = take_count(&sizes);
    take_varint(&sizes); /* the number of types */
    while (bytes_left(&sizes)) {
        Dialect dialect = dialect_named(r->dialects.items[take_index(&sizes, r->dialects.count)]);
        for (int count = take_count(&sizes); count; count--) {
            bool is_binary = false;
            Bytes bytes = take_bytes(&contents, take_flagged(&sizes, &is_binary));
            Encoded encoded = {is_binary ? dialect : DIALECT_OTHER, bytes};
            if (module->attributes.count < attribute_count)
                (void)VEC_PUSH(r->arena, module->attributes, encoded);
            else
                (void)VEC_PUSH(r->arena, module->types, encoded);
        }
    }
}

static void read_properties(Portable *module, Bytes bytes) {
    for (int count = bytes_left(&bytes) ? take_count(&bytes) : 0; count; count--) {
        Bytes one = take_bytes(&bytes, take_varint(&bytes));
        (void)VEC_PUSH(module->arena, module->properties, one);
    }
}

/* ---- Operations ---- */

/* The order of a value's uses means nothing here. */
static void skip_use_orders(Bytes *bytes, int value_count) {
    for (int lists = value_count > 1 ? take_count(bytes) : 1; lists; lists--) {
        if (value_count > 1)
            take_varint(bytes);
        for (int uses = as_count(bytes, take_flagged(bytes, &(bool){0})); uses; uses--)
            take_varint(bytes);
    }
}

/* The numbers that a region has yet to give to its values. */
typedef struct Unnumbered {
    int next, end;
} Unnumbered;

static Definitions define(BytecodeReader *r, Bytes *bytes, Unnumbered *numbers) {
    int count = take_count(bytes);
    if (count > numbers->end - numbers->next)
        malformed_module(r->arena, "a region has more values than it says");
    numbers->next += count;
    return (Definitions){count, numbers->next - count, NEW_ARRAY(r->arena, int, count)};
}

static void read_region(BytecodeReader *r, Bytes *bytes, OperationList *list);

static void read_regions(BytecodeReader *r, Bytes *bytes, Operation *op) {
    enum { FUNCTION_DEPTH = 2 };
    bool is_isolated = false;
    op->region_count = as_count(bytes, take_flagged(bytes, &is_isolated));
    op->regions = NEW_ARRAY(r->arena, OperationList, op->region_count);
    Bytes section = is_isolated ? take_section(bytes, &(int){0}) : (Bytes){0};
    int base = r->base;
    if (++r->depth > DEEPEST_REGION)
        arena_fail(r->arena, FRIT_ERROR_LIMIT,
                   "the StableHLO's regions are nested over the limit of %d deep", DEEPEST_REGION);
    if (r->depth == FUNCTION_DEPTH)
        r->value_count = 0;
    if (is_isolated || r->depth == FUNCTION_DEPTH)
        r->base = r->visible.count;
    for (int i = 0; i < op->region_count; i++)
        read_region(r, is_isolated ? &section : bytes, &op->regions[i]);
    op->value_count = r->value_count;
    r->base = base;
    r->depth--;
}

static void read_operation(BytecodeReader *r, Bytes *bytes, Unnumbered *numbers, Operation *op) {
    const Portable *module = r->module;
    op->name = take_index(bytes, module->names.count);
    uint64_t parts = take_fixed(bytes, 1);
    op->location = take_index(bytes, module->attributes.count);
    op->dictionary = parts & HAS_DICTIONARY ? take_index(bytes, module->attributes.count) : -1;
    op->properties = parts & HAS_PROPERTIES
                         ? module->properties.items[take_index(bytes, module->properties.count)]
                         : take_bytes(bytes, 0);
    if (parts & HAS_RESULTS)
        op->results = define(r, bytes, numbers);
    for (int i = 0; i < op->results.count; i++)
        op->results.types[i] = take_index(bytes, module->types.count);
    op->operand_count = parts & HAS_OPERANDS ? take_count(bytes) : 0;
    op->operands = NEW_ARRAY(r->arena, int, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        op->operands[i] = r->visible.items[r->base + take_index(bytes, r->visible.count - r->base)];
    if (parts & HAS_SUCCESSORS)
        malformed_module(r->arena, "an op jumps to another block");
    if (parts & HAS_USE_ORDERS)
        skip_use_orders(bytes, op->results.count);
    if (parts & HAS_REGIONS)
        read_regions(r, bytes, op);
}

static void read_arguments(BytecodeReader *r, Bytes *bytes, Unnumbered *numbers,
                           OperationList *list) {
    list->arguments = define(r, bytes, numbers);
    list->argument_locations = NEW_ARRAY(r->arena, int, list->arguments.count);
    for (int i = 0; i < list->arguments.count; i++) {
        bool has_location = false;
        list->arguments.types[i] =
            as_index(bytes, take_flagged(bytes, &has_location), r->module->types.count);
        list->argument_locations[i] =
            has_location ? take_index(bytes, r->module->attributes.count) : -1;
    }
    if (take_fixed(bytes, 1))
        skip_use_orders(bytes, list->arguments.count);
}

static void read_block(BytecodeReader *r, Bytes *bytes, Unnumbered numbers, OperationList *list) {
    bool has_arguments = false;
    int count = as_count(bytes, take_flagged(bytes, &has_arguments));
    if (!count)
        malformed_module(r->arena, "a region is empty");
    if (has_arguments)
        read_arguments(r, bytes, &numbers, list);
    VEC(Operation) operations = {0};
    for (int i = 0; i < count; i++) {
        (void)VEC_PUSH(r->arena, operations, (Operation){0});
        read_operation(r, bytes, &numbers, &operations.items[i]);
    }
    list->operations = operations.items;
    list->count = count;
    if (numbers.next != numbers.end)
        malformed_module(r->arena, "a region has fewer values than it says");
}

static void read_region(BytecodeReader *r, Bytes *bytes, OperationList *list) {
    if (take_varint(bytes) != 1)
        malformed_module(r->arena, "a region is not one block");
    int count = take_count(bytes);
    if (count > MAX_NODES - r->value_count)
        arena_fail(r->arena, FRIT_ERROR_LIMIT,
                   "a function of the StableHLO is over the limit of %d values", MAX_NODES);
    Unnumbered numbers = {r->value_count, r->value_count + count};
    for (int i = 0; i < count; i++)
        (void)VEC_PUSH(r->arena, r->visible, r->value_count++);
    read_block(r, bytes, numbers, list);
    r->visible.count -= count;
}

Portable *read_bytecode(Bytes bytes) {
    Arena *arena = bytes.arena;
    if (!is_bytecode(bytes.at, bytes_left(&bytes)))
        malformed_module(arena, "it is not MLIR's bytecode");
    take_bytes(&bytes, strlen(MAGIC));
    uint64_t version = take_varint(&bytes);
    if (version != BYTECODE_VERSION)
        arena_fail(arena, FRIT_ERROR_UNSUPPORTED,
                   "the StableHLO is in version %llu of MLIR's bytecode, but frit reads only %d",
                   (unsigned long long)version, BYTECODE_VERSION);
    while (take_fixed(&bytes, 1)) /* the producer's name */
        continue;
    Bytes sections[SECTION_COUNT];
    for (int id = 0; id < SECTION_COUNT; id++)
        sections[id] = take_bytes(&bytes, 0);
    for (int id = 0; bytes_left(&bytes);) {
        Bytes section = take_section(&bytes, &id);
        sections[id] = section;
    }

    BytecodeReader r = {NEW(arena, Portable), .arena = arena};
    r.module->arena = arena;
    read_strings(r.module, sections[SECTION_STRINGS]);
    read_names(&r, sections[SECTION_DIALECTS]);
    read_encodings(&r, sections[SECTION_ENCODING_SIZES], sections[SECTION_ENCODINGS]);
    read_properties(r.module, sections[SECTION_PROPERTIES]);
    OperationList top = {0};
    read_block(&r, &sections[SECTION_OPERATIONS], (Unnumbered){0}, &top);
    if (top.count != 1 || top.operations[0].region_count != 1)
        malformed_module(arena, "it is not one module");
    r.module->location = top.operations[0].location;
    r.module->body = top.operations[0].regions;
    return r.module;
}
