/* A module of StableHLO, as it is read from MLIR's bytecode.
 *
 * Portable bytecode is in the VHLO dialect, whose ops never change: a new version of one has a new
 * name. Operations are decoded once. Attributes and types stay bytes until they are asked for.
 *
 * All of this runs inside an arena_run, which malformed bytes end with an error. */
#ifndef FRIT_STABLEHLO_MODULE_H
#define FRIT_STABLEHLO_MODULE_H

#include "ir/graph/graph.h"

/* ---- bytes.c ---- */

/* What is left to read of something. */
typedef struct Bytes {
    Arena *arena;
    const uint8_t *at, *end;
} Bytes;

static inline size_t bytes_left(const Bytes *bytes) {
    return (size_t)(bytes->end - bytes->at);
}

_Noreturn void malformed_module(Arena *arena, const char *reason);

Bytes take_bytes(Bytes *bytes, uint64_t count);
/* A little-endian number of up to 8 bytes. */
uint64_t take_fixed(Bytes *bytes, int size);
uint64_t take_varint(Bytes *bytes);
int64_t take_signed_varint(Bytes *bytes);
/* A number whose lowest bit is a flag. */
uint64_t take_flagged(Bytes *bytes, bool *flag);
/* Checks a count of things that take a byte or more each. */
int as_count(const Bytes *bytes, uint64_t count);
int take_count(Bytes *bytes);
/* Checks an index into a table. */
int as_index(const Bytes *bytes, uint64_t index, int count);
int take_index(Bytes *bytes, int count);

/* ---- bytecode.c ---- */

enum { DEEPEST_REGION = 64 };

typedef enum Dialect { DIALECT_OTHER, DIALECT_BUILTIN, DIALECT_VHLO } Dialect;

typedef struct OperationName {
    Dialect dialect;
    const char *text; /* as in "vhlo.add_v1" */
} OperationName;

/* An attribute or a type. */
typedef struct Encoded {
    Dialect dialect; /* DIALECT_OTHER if it is held as text */
    Bytes bytes;
} Encoded;

/* Values have numbers within their function, and so do those of the regions in it. */
typedef struct Definitions {
    int count, first;
    int *types;
} Definitions;

typedef struct Operation {
    int name, location;
    int dictionary;   /* of the attributes that are not the op's own, or -1 */
    Bytes properties; /* its own, in alphabetical order */
    int operand_count, region_count;
    int *operands;
    Definitions results;
    struct OperationList *regions;
    int value_count; /* of a function */
} Operation;

/* A region, which in StableHLO is one block. It is not empty. */
typedef struct OperationList {
    Definitions arguments;
    int *argument_locations; /* -1 where there is none */
    int count;
    Operation *operations;
} OperationList;

typedef struct Portable {
    Arena *arena;
    VEC(const char *) strings;
    VEC(OperationName) names;
    VEC(Encoded) attributes, types;
    VEC(Bytes) properties;
    int location;
    const OperationList *body; /* its functions */
} Portable;

bool is_bytecode(const void *bytes, size_t size);
Portable *read_bytecode(Bytes bytes);

/* ---- attributes.c ---- */

/* NULL if frit has the type, which is then stored. Otherwise it names what frit lacks. */
const char *decode_type(const Portable *module, int index, Type *type);

/* A list of integers. The longest that an op has are the pairs that pad each axis. */
typedef struct Integers {
    int count;
    int64_t items[2 * FRIT_MAX_RANK];
} Integers;

/* These take an attribute's index. The first reads bools and enumerations too. */
int64_t attribute_integer(const Portable *module, int attribute);
Integers attribute_integers(const Portable *module, int attribute);
const char *attribute_string(const Portable *module, int attribute);
Node *attribute_constant(const Portable *module, int attribute, Graph *graph);
/* The first attributes of an array, and one of a dictionary. -1 stands for none, here too. */
int *attribute_items(const Portable *module, int array, int count);
int attribute_entry(const Portable *module, int dictionary, const char *key);

/* The innermost line of a location, whose file is the module's; or none. */
Location location_line(const Portable *module, int location);
/* The name that a location has, or NULL. */
const char *location_name(const Portable *module, int location);

/* ---- jax_export.c ---- */

/* What `jax.export` puts around a module. */
typedef struct JaxExport {
    Bytes bytecode;
    const char *name;
    int platform; /* the one to run as, if `main` first takes that; or else -1 */
    /* The function's arguments. `main` has only those that it uses, after any tokens. */
    VEC(Type) arguments;
    IntVec kept;
} JaxExport;

JaxExport read_jax_export(Bytes file);

#endif
