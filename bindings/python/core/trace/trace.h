/* Traces: the graph that a thread's ops add to, and what can be asked of one. */
#ifndef FRIT_PYTHON_TRACE_TRACE_H
#define FRIT_PYTHON_TRACE_TRACE_H

#include "array/array.h"

#pragma GCC visibility push(hidden)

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
    bool communicates; /* so evaluating it may wait for other ranks, or call back */
    bool is_entered;
    bool was_evaluated;    /* so the host may have seen the contents of its inputs */
    bool flush_subnormals; /* an option of whatever is compiled from it */
    PyObject *callbacks;   /* a list of the functions that its graph calls; or NULL */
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

/* ---- diagnostics.c ---- */

/* A tuple of what frit/_core.pyi calls KernelFields. */
PyObject *describe_kernels(const frit_program *program);
/* Methods of a trace whose graph has its results. */
PyObject *trace_explain(Trace *trace, PyObject *args);
PyObject *trace_profile(Trace *trace, PyObject *args);
bool diagnostics_init(PyObject *module);

#pragma GCC visibility pop

#endif
