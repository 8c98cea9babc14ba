/* One call of an op from Python: its converted arguments, and what a row of ops.def may use. */
#ifndef FRIT_PYTHON_OP_H
#define FRIT_PYTHON_OP_H

#include "trace/trace.h"

enum { MAX_PARAMETERS = 10 };

/* ops.def says which member goes with each letter. */
typedef struct Argument {
    union {
        frit_value *value;
        frit_value **values;
        int64_t *integers;
        double *reals;
        frit_subscript *subscripts;
        const char *text;
        PyObject *object;
        frit_dtype dtype;
        frit_shape shape;
        frit_axes axes;
        frit_window window;
        int64_t integer;
        int small;
        double real;
        bool truth;
    };
    int count;
} Argument;

typedef struct OpCall {
    const char *name;
    Trace *trace;         /* NULL for a direct call */
    frit_value **results; /* NULL unless the op gives a list */
    int result_count;
    bool gives_weak;
    struct Scratch *scratch;
    /* A direct call sets its operands aside, each with the place for its value. */
    bool needs_trace;
    int operand_count;
    PyObject *operands[FRIT_MAX_OPERANDS];
    frit_value **slots[FRIT_MAX_OPERANDS];
} OpCall;

/* It fails by failing the graph, or by setting an exception. */
typedef frit_value *(*OpBuilder)(OpCall *call, frit_graph *graph, const Argument *a);

typedef struct OpRow {
    const char *name;
    const char *parameters;
    OpBuilder build;
    int function; /* the number of an elementwise one, for a row with no builder */
    bool is_direct;
    bool is_elementwise, may_view; /* as in a frit_operation */
} OpRow;

/* The rows of ops.def, and then one with no name. */
extern const OpRow op_rows[];

frit_value *op_build(const OpRow *row, OpCall *call, frit_graph *graph, const Argument *a);
void op_call_end(OpCall *call);

/* Zeroed memory that lasts for the call, or NULL with an exception. */
void *op_scratch(OpCall *call, size_t count, size_t size);

/* Makes the op give a list of `count` values. Returns the room for them, or NULL as above. */
frit_value **op_results(OpCall *call, int count);

/* Converts an object as the letter says. trace_value(call->trace, object) does it for operands. */
bool op_parse(OpCall *call, char letter, PyObject *object, Argument *argument);

/* direct.c. The first sets a row's flags. The second gives NULL with no exception if the call needs
 * a trace after all. */
void choose_direct_use(OpRow *row);
PyObject *call_directly(const OpRow *row, PyObject *const *args);

#endif
