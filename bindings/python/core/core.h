/* What the files of the extension module frit._core share.
 *
 * Everything here needs the GIL. As in Python's own API, a function that fails sets an exception,
 * and returns NULL or false. */
#ifndef FRIT_PYTHON_CORE_H
#define FRIT_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <frit/frit.h>

/* All that follows is defined in this module. Saying so spares each use a trip through the GOT. */
#pragma GCC visibility push(hidden)

/* Method tables hold functions of several signatures. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

typedef struct Trace Trace;

typedef struct ArrayType {
    frit_dtype dtype;
    bool is_weak;
    frit_shape shape;
} ArrayType;

/* An array is concrete if it has a buffer, traced if it has a value, and otherwise donated. */
typedef struct Array {
    PyObject ob_base;
    frit_buffer *buffer;
    frit_value *value;
    const char *device;   /* of the buffer; NULL for host memory that goes where it is needed */
    frit_buffer *donated; /* the spent handle, which a late failure on a GPU brings back */
    Trace *trace;         /* owns the value */
    uint64_t body;        /* the number of the trace's body that made the value, or 0 */
    frit_dtype dtype;
    bool is_weak;
    bool is_argument;
    frit_shape shape;
    uint64_t version; /* counts the assignments to it */
    PyObject *alias;  /* for frit._semantics.views, which makes no cycle through it */
    PyObject *weak_references;
} Array;

/* ---- module.c ---- */

PyObject *import_attribute(const char *module_name, const char *name);
/* A tuple of what `item` makes of each index. */
PyObject *tuple_of(const void *source, int count, PyObject *(*item)(const void *, int));

/* ---- errors.c ---- */

extern PyObject *TracerError;

/* Raises the C library's latest failure on this thread. Returns NULL. */
void *raise_failure(void);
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

/* ---- convert.c ---- */

/* NumPy's object for the type; a borrowed reference. */
PyObject *dtype_object(frit_dtype dtype);
/* The same for an array's. Weak floats show a float64 of their own, which makes weak arrays again,
 * so that `zeros(n, dtype=x.dtype)` does not widen a model. */
PyObject *array_dtype_object(const Array *array);
bool is_weak_dtype(const PyObject *object);
bool parse_dtype(PyObject *object, frit_dtype *dtype);

bool is_host_number(PyObject *object);
bool is_operand(PyObject *object);

/* A new handle on the contents of an operand that is not traced. A host number gives a weak scalar.
 * Host memory is borrowed unless `copy` is true. */
frit_buffer *operand_buffer(PyObject *operand, bool copy);
/* Frees the buffer, and gives one with the same contents in dense memory of its own. */
frit_buffer *own_copy(frit_buffer *buffer);
bool convert_init(PyObject *module);

/* ---- array.c ---- */

extern PyTypeObject *array_type; /* the class of every array */

static inline bool is_array(PyObject *object) {
    return Py_IS_TYPE(object, array_type);
}

/* These pass NULL along. The first takes the buffer, even if it fails. */
Array *array_of_buffer(frit_buffer *buffer);
Array *array_of_value(Trace *trace, frit_value *value);
/* array_of_buffer, for a caller that need not ask what the buffer holds, or where. */
Array *array_of_typed_buffer(frit_buffer *buffer, const ArrayType *type, const char *device);
PyObject *list_of_arrays(Trace *trace, frit_value *const *values, int count);

/* A new handle on the contents. A traced array is evaluated, if it can be. */
frit_buffer *array_contents(Array *array);
/* Fails if another library that took the contents would silently cut a derivative. */
bool require_no_derivative(const Array *array);
/* Whether the array has a buffer, perhaps because the call that it was donated to has failed. */
bool array_is_concrete(Array *array);
void *raise_donated(const Array *array);
PyObject *shape_object(const frit_shape *shape);
bool array_init(PyObject *module);

/* ---- distributed.c ---- */

bool distributed_init(PyObject *module);

/* ---- device.c ---- */

extern const char *cpu_name;

static inline bool is_gpu(const char *device) {
    return device && device != cpu_name;
}

/* As Array.device, for any operand and its buffer. */
const char *operand_device(PyObject *operand, const frit_buffer *buffer);
/* Makes `common` the device that both it and `device` allow; NULL allows any. */
bool join_device(const char **common, const char *device);

/* These take the buffer, even if they fail, and pass NULL along. The second gives memory that
 * frit_buffer_data can show. */
frit_buffer *move_buffer(frit_buffer *buffer, const char *device);
frit_buffer *host_dense(frit_buffer *buffer);

/* Around a call that may wait for a GPU. */
PyThreadState *release_gil_for(const char *device);
void retake_gil(PyThreadState *thread);
bool device_init(PyObject *module);

/* ---- lend.c, dlpack.c ---- */

extern PyBufferProcs array_buffer_procs;
PyObject *array_to_numpy(Array *array, PyObject *args, PyObject *kwargs);
PyObject *array_reduce(Array *array, PyObject *unused);

PyObject *array_dlpack(Array *array, PyObject *args, PyObject *kwargs);
PyObject *array_dlpack_device(Array *array, PyObject *unused);
/* Borrows the memory of an object that has __dlpack__. */
frit_buffer *dlpack_borrow(PyObject *producer);

/* ---- trace.c ---- */

typedef enum TraceKind {
    TRACE_COMPILED, /* concrete operands become constants */
    TRACE_EAGER,    /* they become inputs, whose contents the trace keeps */
    TRACE_ONE_OP,   /* the same, but it ends before host memory can change, so that is not copied */
} TraceKind;

/* A call, in progress, of the function that is a loop's body or a branch. */
typedef struct Body {
    uint64_t number; /* from 1, within its trace */
    const struct Body *outer;
} Body;

struct Trace {
    PyObject ob_base;
    TraceKind kind;
    PyObject *name; /* of the traced function */
    frit_graph *graph;
    const char *device;   /* where it runs, or NULL while nothing has decided that */
    frit_buffer **inputs; /* for each input of the graph, its contents or NULL */
    bool *is_donated;     /* for each input */
    int input_count;
    int input_capacity;
    size_t input_bytes;
    const Body *body; /* the innermost, or NULL */
    uint64_t body_count;
    bool communicates; /* so evaluating it may wait for other ranks */
    bool is_entered;
    bool was_evaluated;    /* so the host may have seen the contents of its inputs */
    bool flush_subnormals; /* an option of whatever is compiled from it */
    PyObject *on_capture;  /* see captured_value; or NULL */
    Trace *outer;          /* what was current when it was entered */
};

static inline uint64_t trace_body_number(const Trace *trace) {
    return trace->body ? trace->body->number : 0;
}

/* The trace that this thread's ops add to, or NULL. */
extern _Thread_local Trace *current_trace;

extern PyTypeObject TraceType;

Trace *trace_new(TraceKind kind, PyObject *name);
/* The operand as a value of the trace's graph. */
frit_value *trace_value(Trace *trace, PyObject *operand);
/* False, with an exception, if the graph has failed. The graph forgets the failure. */
bool trace_check(Trace *trace);
/* Fails unless the array, which is traced, belongs to the current trace and to no body that has
 * returned. */
bool require_current_trace(const Array *array);
/* frit_evaluate on the trace's inputs. It sets no exception. */
frit_status trace_evaluate(Trace *trace, frit_value *const *values, int count,
                           frit_buffer **results);
/* The same, as a list of concrete arrays. */
PyObject *trace_evaluate_list(Trace *trace, frit_value *const *values, int count);
bool trace_init(PyObject *module);

/* ---- hooks.c ---- */

/* Shows a concrete operand to whoever watches the trace's captures, and gives the value that they
 * put in its place. NULL with no exception leaves it a constant. */
frit_value *captured_value(Trace *trace, PyObject *operand);
/* An exact ndarray for a subclass's instance or an object with __array__, if nothing is lost. */
PyObject *plain_array(PyObject *foreign);
/* After a failure to read the array's contents: if they are not known yet, words the exception for
 * `use`, one of those in frit/_base/unknown.py. Returns NULL. */
void *explain_unknown(Array *array, const char *use);
/* The function by which a pickle restores a weak array. */
extern PyObject *weak_array_hook;
bool hooks_init(PyObject *module);

/* ---- op.c ---- */

bool ops_init(PyObject *module);

/* ---- flatten.c, arguments.c, layout.c ---- */

/* A growable array that starts in its owner's memory, where most stay. It must not be moved. */
enum { INLINE_WORDS = 320, INLINE_OBJECTS = 96 };

typedef struct Words {
    int64_t *items;
    Py_ssize_t count;
    Py_ssize_t capacity;
    int64_t first[INLINE_WORDS];
} Words;

typedef struct Objects {
    PyObject **items; /* owned references */
    Py_ssize_t count;
    Py_ssize_t capacity;
    PyObject *first[INLINE_OBJECTS];
} Objects;

/* A tree that is being taken apart. Its containers are written in prefix order, as words and the
 * objects that they need (classes and keys). */
typedef struct Flattening {
    Words words;
    Objects objects;
    Objects leaves;

    /* For a call's arguments: the frozenset of attributes that ordinary objects are opened for, or
     * None for all. It is NULL for a tree, where they are leaves. */
    PyObject *attributes;
    Objects opened;
    bool in_object;
} Flattening;

/* The words and objects of a flattening, kept. */
typedef struct Layout Layout;
extern PyTypeObject LayoutType;

void flattening_begin(Flattening *flat);
void flattening_end(Flattening *flat);
bool flatten(Flattening *flat, PyObject *tree);
bool words_grow(Words *words, Py_ssize_t more);
bool flattening_add_object(Flattening *flat, PyObject *object);
bool flatten_init(void);

/* Room for `count` more words, which the caller fills. */
static inline int64_t *flattening_add_words(Flattening *flat, Py_ssize_t count) {
    Words *words = &flat->words;
    if (words->count + count > words->capacity && !words_grow(words, count))
        return NULL;
    words->count += count;
    return words->items + words->count - count;
}

static inline bool flattening_add_word(Flattening *flat, int64_t word) {
    int64_t *room = flattening_add_words(flat, 1);
    if (room)
        *room = word;
    return room != NULL;
}

Layout *layout_new(const Flattening *flat);
/* The tree with these leaves, of which there are as many as were flattened. It takes their
 * references, even if it fails. */
PyObject *layout_rebuild(const Layout *layout, PyObject *const *leaves);
bool layout_init(PyObject *module);

/* ---- diagnostics.c ---- */

/* A tuple of what frit/_core.pyi calls KernelFields. */
PyObject *describe_kernels(const frit_program *program);
/* Methods of a trace whose graph has its results. */
PyObject *trace_explain(Trace *trace, PyObject *args);
PyObject *trace_profile(Trace *trace, PyObject *args);
bool diagnostics_init(PyObject *module);

/* ---- files.c, library.c, command.c ---- */

/* What load_graph has put in a capsule. */
const frit_graph *loaded_graph(PyObject *capsule);
bool command_init(PyObject *module);
bool files_init(PyObject *module);
bool library_init(PyObject *module);

/* ---- guards.c ---- */

/* What must be true of the host for a program to be used. */
typedef struct Check Check;

/* 1 if all of it is, 0 if not, and -1 after a failure. It may run Python code. */
int check_holds(Check *check);
bool guards_init(PyObject *module);

/* ---- program.c, dispatch.c ---- */

typedef struct Program Program;
extern PyTypeObject ProgramType;

/* Compiles the trace's graph, whose outputs are the leaves of `results`. */
PyObject *program_compile(Trace *trace, Layout *results, const char *target, bool keep_source);
/* Runs on the arrays, and gives the tree of results. */
PyObject *program_call(Program *program, Array *const *arguments, int count);
frit_program *program_handle(const Program *program);
bool dispatch_init(PyObject *module);
bool cache_init(PyObject *module);

#pragma GCC visibility pop

#endif
