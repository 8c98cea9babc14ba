/* Ops as Python callables. During a trace a call adds to its graph. Otherwise it is direct, or
 * else it makes a trace of its own and evaluates that. */
#include "op/op.h"

#include <stdalign.h>

typedef struct Op {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    OpRow row;
    int parameter_count;
} Op;

typedef struct Scratch {
    struct Scratch *next;
    alignas(max_align_t) char bytes[];
} Scratch;

void *op_scratch(OpCall *call, size_t count, size_t size) {
    Scratch *scratch = count <= INT_MAX ? PyMem_Calloc(1, sizeof *scratch + count * size) : NULL;
    if (!scratch)
        return PyErr_NoMemory();
    scratch->next = call->scratch;
    call->scratch = scratch;
    return scratch->bytes;
}

frit_value **op_results(OpCall *call, int count) {
    call->results = (frit_value **)op_scratch(call, (size_t)count, sizeof(frit_value *));
    call->result_count = count;
    return call->results;
}

void op_call_end(OpCall *call) {
    while (call->scratch) {
        Scratch *next = call->scratch->next;
        PyMem_Free(call->scratch);
        call->scratch = next;
    }
    for (int i = 0; i < call->operand_count; i++)
        Py_DECREF(call->operands[i]);
}

frit_value *op_build(const OpRow *row, OpCall *call, frit_graph *graph, const Argument *a) {
    if (row->build) {
        frit_value *value = row->build(call, graph, a);
        return call->gives_weak ? frit_as_weak(value) : value;
    }
    frit_value *operands[MAX_PARAMETERS];
    int count = frit_elementwise_arity(row->function);
    for (int i = 0; i < count; i++)
        operands[i] = a[i].value;
    return frit_elementwise_apply(row->function, operands, count);
}

static frit_value *build(const Op *op, OpCall *call, PyObject *const *args, int count) {
    Argument a[MAX_PARAMETERS] = {0};
    for (int i = 0; i < count; i++)
        if (!op_parse(call, op->row.parameters[i], args[i], &a[i]))
            return NULL;
    return op_build(&op->row, call, call->trace->graph, a);
}

/* A C op that is given nothing but NULL, or an empty list, has no graph to fail. */
static bool is_built(const OpCall *call, frit_value *value) {
    if (PyErr_Occurred()) {
        (void)frit_graph_take_error(call->trace->graph);
        return false;
    }
    if (!trace_check(call->trace))
        return false;
    bool is_complete = value || call->results;
    for (int i = 0; call->results && i < call->result_count; i++)
        is_complete &= call->results[i] != NULL;
    if (!is_complete)
        raise_at_user_line(PyExc_ValueError, "%s: needs at least one array", call->name);
    return is_complete;
}

static PyObject *traced_results(const OpCall *call, frit_value *value) {
    if (!call->results)
        return (PyObject *)array_of_value(call->trace, value);
    return list_of_arrays(call->trace, call->results, call->result_count);
}

static PyObject *concrete_results(const OpCall *call, frit_value *value) {
    if (call->results)
        return trace_evaluate_list(call->trace, call->results, call->result_count);
    frit_buffer *buffer = NULL;
    if (trace_evaluate(call->trace, &value, 1, &buffer))
        return raise_failure();
    Array *result = array_of_buffer(buffer);
    /* What is made of host arrays alone goes where it is needed, as they do. */
    if (result && call->trace->input_count && !call->trace->device)
        result->device = NULL;
    return (PyObject *)result;
}

static PyObject *op_call(PyObject *self, PyObject *const *args, size_t flags, PyObject *names) {
    const Op *op = (Op *)self;
    int count = op->parameter_count;
    if (PyVectorcall_NARGS(flags) != count || (names && PyTuple_GET_SIZE(names)))
        return raise_at_user_line(PyExc_TypeError, "%s takes %d positional argument%s",
                                  op->row.name, count, count == 1 ? "" : "s");
    Trace *trace = current_trace;
    PyObject *results = !trace && op->row.is_direct ? call_directly(&op->row, args) : NULL;
    if (results || PyErr_Occurred())
        return results;
    if (trace)
        locate_user_line(trace->graph);
    OpCall call = {.name = op->row.name, .trace = trace ? trace : trace_new(TRACE_ONE_OP, self)};
    if (!call.trace)
        return NULL;
    frit_value *value = build(op, &call, args, count);
    if (is_built(&call, value))
        results = trace ? traced_results(&call, value) : concrete_results(&call, value);
    op_call_end(&call);
    if (!trace)
        Py_DECREF(call.trace);
    return results;
}

static PyObject *op_repr(const Op *op) {
    return PyUnicode_FromFormat("<frit op %s>", op->row.name);
}

static PyTypeObject OpType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "frit._core.Op",
    .tp_basicsize = sizeof(Op),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Op, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_repr = (reprfunc)op_repr,
};

static bool add_op(PyObject *ops, OpRow row) {
    Op *op = PyObject_New(Op, &OpType);
    if (!op)
        return false;
    op->vectorcall = op_call;
    op->row = row;
    op->parameter_count = (int)strlen(row.parameters);
    choose_direct_use(&op->row);
    bool ok = PyModule_AddObjectRef(ops, row.name, (PyObject *)op) == 0;
    Py_DECREF(op);
    return ok;
}

static bool add_elementwise(PyObject *ops, PyObject *arities, int function) {
    static const char *const parameters[] = {"", "x", "xx", "xxx"};
    const char *name = frit_elementwise_name(function);
    int arity = frit_elementwise_arity(function);
    PyObject *number = PyLong_FromLong(arity);
    bool ok = number && PyDict_SetItemString(arities, name, number) == 0 &&
              add_op(ops, (OpRow){name, parameters[arity], .function = function});
    Py_XDECREF(number);
    return ok;
}

bool ops_init(PyObject *module) {
    PyObject *ops = PyType_Ready(&OpType) == 0 ? PyModule_New("frit._core.ops") : NULL;
    PyObject *arities = ops ? PyDict_New() : NULL;
    bool ok = arities != NULL;
    for (int function = 0; ok && function < frit_elementwise_count(); function++)
        ok = add_elementwise(ops, arities, function);
    for (const OpRow *row = op_rows; ok && row->name; row++)
        ok = add_op(ops, *row);
    ok = ok && PyModule_AddObjectRef(module, "ops", ops) == 0 &&
         PyModule_AddObjectRef(module, "elementwise", arities) == 0;
    Py_XDECREF(ops);
    Py_XDECREF(arities);
    return ok;
}
