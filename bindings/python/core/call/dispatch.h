/* One call of a compiled function, until it has a program. */
#ifndef FRIT_PYTHON_DISPATCH_H
#define FRIT_PYTHON_DISPATCH_H

#include "call/call.h"
#include "tree/layout.h"

typedef struct Dispatcher {
    PyObject ob_base;
    PyObject *statics;    /* a frozenset of the positions and names of static arguments */
    PyObject *attributes; /* as a flattening's */
    frit_program_cache *cache;
} Dispatcher;

/* The data of each program in the cache is a tuple of these. */
enum {
    KEPT_OBJECTS, /* a tuple of the objects of the call's flattening, whose words are the key */
    KEPT_VERSION, /* a Version of frit/_state/guards.py */
    KEPT_CALL,    /* a Call of frit/_tracing/recompiles.py */
};

/* The fields of a Version. */
enum { VERSION_PROGRAM, VERSION_CHECK, VERSION_CAPTURED, VERSION_ATTRIBUTES };

typedef struct Dispatch {
    Dispatcher *function;
    PyObject *args;
    PyObject *kwargs; /* or NULL */
    frit_cache_key key;
    frit_lookup lookup;
    Flattening flat; /* it owns a reference to its `attributes` */
} Dispatch;

/* ---- dispatch.c ---- */

/* Flattens the call again, with its objects opened for these attributes, and updates the key. */
bool flatten_again(Dispatch *call, PyObject *attributes);
/* Sets the key's hash. It fails if a static argument has none. */
bool hash_objects(Dispatch *call);

/* ---- compile.c ---- */

/* For a lookup that is to compile: applies the recompile policy, compiles, and adds the program.
 * `stale` is a list of the data of those for the call's signature whose guards failed, or NULL. */
bool compile_call(Dispatch *call, PyObject *stale);
bool compile_init(PyObject *module);

#endif
