/* Files: arrays as safetensors or .npy, and graphs as .frit text.
 *
 * Saving is atomic: a file is written in full and then renamed into place, so a save that fails or
 * is killed leaves the old version or the new. Loading trusts nothing in a file. A failure of the
 * file system is FRIT_ERROR_FILE, and leaves its cause in errno; malformed contents are
 * FRIT_ERROR_VALUE. */
#ifndef FRIT_FILES_H
#define FRIT_FILES_H

#include <frit/buffer.h>
#include <frit/graph.h>

/* ---- Archives: named arrays and text metadata, as a safetensors file holds them ---- */

/* Any number of threads may read one at once. Text that it returns belongs to it. */
typedef struct frit_archive frit_archive;

FRIT_API frit_archive *frit_archive_new(void);
FRIT_API void frit_archive_free(frit_archive *archive);

/* Keeps the buffer's present contents, as frit_buffer_share does; it may be on any device. Names,
 * keys and values are UTF-8, and are copied. A name can be added once; a key's last value holds. */
FRIT_API frit_status frit_archive_add(frit_archive *archive, const char *name,
                                      const frit_buffer *buffer);
FRIT_API frit_status frit_archive_set_metadata(frit_archive *archive, const char *key,
                                               const char *value);

/* The arrays, in the order in which they were added or in which the file's header lists them. */
FRIT_API int frit_archive_count(const frit_archive *archive);
FRIT_API const char *frit_archive_name(const frit_archive *archive, int index);
/* A new handle, which the caller frees; NULL with an error if no array has this name. */
FRIT_API frit_buffer *frit_archive_get(const frit_archive *archive, const char *name);

FRIT_API int frit_archive_metadata_count(const frit_archive *archive);
FRIT_API const char *frit_archive_metadata_key(const frit_archive *archive, int index);
/* NULL, which is no error, if the key has no value. */
FRIT_API const char *frit_archive_metadata(const frit_archive *archive, const char *key);

FRIT_API frit_status frit_archive_save(const frit_archive *archive, const char *path);
/* Reads every array onto the CPU. */
FRIT_API frit_archive *frit_archive_load(const char *path);

/* ---- One array, in NumPy's .npy format ---- */

FRIT_API frit_status frit_buffer_save(const frit_buffer *buffer, const char *path);
/* Takes either byte order and either layout. */
FRIT_API frit_buffer *frit_buffer_load(const char *path);

/* ---- Graphs ---- */

/* Writes the graph as text. If it has large constants, they go in a safetensors file in the same
 * folder, which the text names: "model.frit" has "model.weights.safetensors" beside it. Locations
 * name their files without the folders. */
FRIT_API frit_status frit_graph_save(const frit_graph *graph, const char *path);

/* A graph that compiles and differentiates as the saved one did. Errors cite line and column. */
FRIT_API frit_graph *frit_graph_load(const char *path);

/* The same from `length` bytes of text. Constants that the text does not hold are looked up in
 * `weights`, which may be NULL; no file is opened. */
FRIT_API frit_graph *frit_graph_parse(const char *text, size_t length, const frit_archive *weights);

/* Adds the ops and checks of `callee` to `graph`, as if it were traced there on `arguments`, which
 * have its arguments' types or are host numbers. An argument that `callee` updates is replaced in
 * the list by its new value; donation has no effect. `callee` is not needed afterwards. */
FRIT_API void frit_graph_call(frit_graph *graph, const frit_graph *callee, frit_value **arguments,
                              int argument_count, frit_value **results, int result_count);

#endif
