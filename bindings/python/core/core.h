/* What the files of the extension module frit._core share.
 *
 *     array/     the array type, and conversions to and from other libraries
 *     trace/     graphs that are being traced
 *     op/        the library's ops as Python callables
 *     tree/      flattening and rebuilding nested containers
 *     call/      the call path of a compiled function
 *     wrappers/  thin wrappers of the rest of the C API
 *
 * Everything here needs the GIL. As in Python's own API, a function that fails sets an exception,
 * and returns NULL or false. */
#ifndef FRIT_PYTHON_CORE_H
#define FRIT_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <frit/frit.h>

/* What the module's headers declare, it defines. Saying so spares each use a trip through the GOT.
 */
#pragma GCC visibility push(hidden)

/* Method tables hold functions of several signatures. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* ---- module.c ---- */

PyObject *import_attribute(const char *module_name, const char *name);
/* A tuple of what `item` makes of each index. */
PyObject *tuple_of(const void *source, int count, PyObject *(*item)(const void *, int));

/* ---- errors.c ---- */

extern PyObject *TracerError;

/* Raises the C library's latest failure on this thread. Returns NULL. */
void *raise_failure(void);
/* None, or that failure. */
PyObject *none_unless(frit_status status);
/* Raises an exception whose message ends with the user's line. Returns NULL. */
void *raise_at_user_line(PyObject *type, const char *format, ...);
/* Makes the graph cite the innermost line that is neither frit's nor NumPy's. */
void locate_user_line(frit_graph *graph);
bool errors_init(PyObject *module);

/* ---- signals.c ---- */

/* A stretch without the GIL. On the main thread, a long call in it runs Python's signal handlers,
 * and is cancelled if one raises. */
typedef struct LongCall {
    PyThreadState *thread; /* NULL if it has not begun, which makes ending it do nothing */
    frit_cancel_token *outer;
} LongCall;

LongCall long_call_begin(void);
void long_call_end(LongCall call);
bool signals_init(void);

/* ---- op/ ---- */

bool ops_init(PyObject *module);

/* ---- wrappers/ ---- */

/* What load_graph has put in a capsule. */
const frit_graph *loaded_graph(PyObject *capsule);
bool cache_init(PyObject *module);
bool command_init(PyObject *module);
bool distributed_init(PyObject *module);
bool files_init(PyObject *module);
bool library_init(PyObject *module);

#pragma GCC visibility pop

#endif
