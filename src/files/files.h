/* What the readers and writers of files share. */
#ifndef FRIT_FILES_FILES_H
#define FRIT_FILES_FILES_H

#include "base/system/file.h"
#include "files/scanner.h"
#include "ir/graph/graph.h"
#include "runtime/buffer.h"

#include <frit/files.h>

/* ---- archive.c ---- */

typedef struct NameEntry {
    const char *key;
    void *value;
} NameEntry;

/* A map from text, in the order of insertion. Zeroed, it is empty. */
typedef struct NameMap {
    VEC(NameEntry *) entries;
    HashSet by_key;
} NameMap;

NameEntry *name_map_find(const NameMap *map, const char *key);
/* Copies the key, which is not yet in the map. False if memory ran out. */
bool name_map_add(Arena *arena, NameMap *map, const char *key, void *value);

/* The archive's own handle, or NULL, which is no error. */
const frit_buffer *archive_find(const frit_archive *archive, const char *name);

/* ---- elements.c ---- */

/* What files call an element type. */
typedef struct Encoding {
    const char *safetensors_name;
    const char *npy_name; /* less the byte order */
} Encoding;

extern const Encoding encodings[DTYPE_COUNT];

/* A new buffer on the CPU, or NULL with an error. */
frit_buffer *elements_read(Source *source, Type type, bool is_big_endian);

/* Row-major and little-endian, from any device and layout. */
frit_status elements_write(Draft *draft, const frit_buffer *buffer);

/* ---- foreign.c ---- */

#define FORMAT_SAFETENSORS "a safetensors file"
#define FORMAT_NPY "a .npy file"
#define FORMAT_GRAPH "a graph file"

/* Whether it is bytecode, or what `jax.export` makes, which has bytecode inside. */
bool is_stablehlo(const char *bytes, size_t size);

/* After a failure to read `source` as one of those: if it has the signature of another format, the
 * error becomes one that names that. */
void name_foreign_format(const Source *source, const char *expected);

/* ---- graph_parse.c and attribute_parse.c ---- */

/* A graph whose every node has been verified, or NULL with an error that cites `name`. */
Graph *graph_parse(const char *name, const char *text, size_t length, const frit_archive *weights);

/* A constant's data: one literal, or unless it is a scalar, a flat list of them. */
const void *scan_elements(Scanner *scanner, const Type *type);

/* Sets the attributes of a node that has its op and type, from fields in any order. */
void scan_fields(Scanner *scanner, Node *node);

#endif
