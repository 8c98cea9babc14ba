/* Ahead of time: graphs compiled into a library that needs neither frit nor LLVM to run.
 *
 * The suffix of `path` says what is written: ".so" a shared library, ".a" a static one, ".o" one
 * object file. A header for C and C++ goes beside it, with ".h" for that suffix, and documents each
 * function. Both files appear, or after a failure neither changes. Linking takes the system's C
 * compiler: FRIT_CC if that is set, or else cc (aarch64-linux-gnu-gcc and the like to cross).
 *
 * A function's `name` is its C symbol, and so must be an identifier. If it is NULL, the name is the
 * file's and the graph's: a graph called "predict" in "model.so" is model_predict, and one that has
 * no name is model_run. Parameters are named after the graph's arguments and results. A result
 * that has the name and type of a donated argument is no parameter, but updates that one in place.
 * frit/exported.h has the types that a caller sees.
 *
 * The options give the target, and the most threads that a call can use. */
#ifndef FRIT_EXPORT_H
#define FRIT_EXPORT_H

#include <frit/program.h>

/* Writes a library of one function. */
FRIT_API frit_status frit_export(const frit_graph *graph, const frit_options *options,
                                 const char *path, const char *name);

/* A library of several functions, in the making. One thread at a time may use it. */
typedef struct frit_library frit_library;

FRIT_API frit_library *frit_library_new(const frit_options *options);
FRIT_API void frit_library_free(frit_library *library);

/* Compiles the graph, which is not needed afterwards. A failure leaves the library as it was. */
FRIT_API frit_status frit_library_add(frit_library *library, const frit_graph *graph,
                                      const char *name);

/* Functions share the weights that they have in common. This may be called again. */
FRIT_API frit_status frit_library_save(const frit_library *library, const char *path);

#endif
