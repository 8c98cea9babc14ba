/* Traces: a graph, the contents of its inputs where they are known, and which trace is current.
 *
 * There is one rule for traced arrays: they can be used only while their trace is the thread's
 * current one. Transforms that nest all add to that one graph. */
#include "call/call.h"

/* Work on less than this is over before another thread could make use of the GIL. */
enum { BRIEF_BYTES = 1 << 14 };

_Thread_local Trace *current_trace;

Trace *trace_new(TraceKind kind, PyObject *name) {
    Trace *trace = (Trace *)TraceType.tp_alloc(&TraceType, 0);
    if (!trace)
        return NULL;
    trace->kind = kind;
    trace->name = Py_NewRef(name);
    trace->graph = frit_graph_new();
    if (!trace->graph) {
        Py_DECREF(trace);
        return raise_failure();
    }
    return trace;
}

static void trace_dealloc(Trace *trace) {
    for (int i = 0; i < trace->input_count; i++)
        frit_buffer_free(trace->inputs[i]);
    PyMem_Free((void *)trace->inputs);
    PyMem_Free(trace->is_donated);
    frit_graph_free(trace->graph);
    Py_DECREF(trace->name);
    Py_XDECREF(trace->on_capture);
    Py_XDECREF(trace->callbacks);
    Py_TYPE(trace)->tp_free(trace);
}

bool trace_check(Trace *trace) {
    if (!frit_graph_take_error(trace->graph))
        return true;
    raise_failure();
    return false;
}

static bool require_open_body(const Array *array) {
    const Body *body = array->trace->body;
    while (body && body->number != array->body)
        body = body->outer;
    if (body || !array->body)
        return true;
    return raise_at_user_line(TracerError,
                              "this array was traced in a loop, branch, checkpoint or ODE field, "
                              "and escaped from it; return it from there instead of storing it") !=
           NULL;
}

bool require_current_trace(const Array *array) {
    if (array->trace == current_trace)
        return require_open_body(array);
    raise_at_user_line(
        TracerError,
        array->trace->is_entered
            ? "this array belongs to a trace of %U that is in progress elsewhere, such as on "
              "another thread; do all the work of a traced function on the thread that called it"
            : "this array was traced in %U, and escaped from it; return it from that function "
              "instead of storing it",
        array->trace->name);
    return false;
}

static bool make_room_for_input(Trace *trace) {
    if (trace->input_count < trace->input_capacity)
        return true;
    int capacity = 2 * trace->input_capacity + 4;
    void *inputs = PyMem_Realloc((void *)trace->inputs, (size_t)capacity * sizeof(frit_buffer *));
    if (inputs)
        trace->inputs = (frit_buffer **)inputs;
    bool *is_donated = inputs ? PyMem_Realloc(trace->is_donated, (size_t)capacity) : NULL;
    if (!is_donated)
        return PyErr_NoMemory() != NULL;
    trace->is_donated = is_donated;
    trace->input_capacity = capacity;
    return true;
}

static frit_value *weakened(frit_value *x) {
    return holds_weak_arrays(frit_value_dtype(x)) ? frit_as_weak(x) : frit_as_number(x);
}

/* An input whose contents are not known yet. */
static frit_value *add_input(Trace *trace, frit_dtype dtype, frit_shape shape, bool is_weak) {
    if (!make_room_for_input(trace))
        return NULL;
    frit_value *input = frit_input(trace->graph, dtype, shape);
    if (is_weak)
        input = weakened(input);
    if (!trace_check(trace))
        return NULL;
    trace->inputs[trace->input_count] = NULL;
    trace->is_donated[trace->input_count++] = false;
    return input;
}

/* Takes the buffer. */
static frit_value *add_known_input(Trace *trace, frit_buffer *buffer) {
    frit_value *input = add_input(trace, frit_buffer_dtype(buffer), frit_buffer_shape(buffer),
                                  frit_buffer_is_weak(buffer));
    if (!input) {
        frit_buffer_free(buffer);
        return NULL;
    }
    trace->inputs[trace->input_count - 1] = buffer;
    trace->input_bytes += frit_buffer_bytes(buffer);
    return input;
}

/* Takes the buffer. */
static frit_value *add_constant(Trace *trace, frit_buffer *buffer) {
    frit_value *constant = frit_constant_of(trace->graph, buffer);
    if (frit_buffer_is_weak(buffer))
        constant = weakened(constant);
    frit_buffer_free(buffer);
    return trace_check(trace) ? constant : NULL;
}

frit_value *trace_value(Trace *trace, PyObject *operand) {
    const Array *array = is_array(operand) ? (Array *)operand : NULL;
    if (array && array->value)
        return require_current_trace(array) ? array->value : NULL;
    frit_value *stand_in = captured_value(trace, operand);
    if (stand_in || PyErr_Occurred())
        return stand_in;
    frit_buffer *buffer = operand_buffer(operand, trace->kind == TRACE_EAGER && !trace->body);
    if (!buffer)
        return NULL;
    if (trace->kind == TRACE_COMPILED || (!array && frit_buffer_is_weak(buffer)))
        return add_constant(trace, buffer);
    /* A graph cannot gain an input inside a loop or a branch. */
    if (join_device(&trace->device, operand_device(operand, buffer)))
        return trace->body ? add_constant(trace, buffer) : add_known_input(trace, buffer);
    frit_buffer_free(buffer);
    return NULL;
}

/* Brings the inputs that are in host memory to the trace's GPU. */
static frit_status upload_inputs(Trace *trace) {
    for (int i = 0; i < trace->input_count; i++) {
        frit_buffer *input = trace->inputs[i];
        if (!input || frit_buffer_device(input) == trace->device)
            continue;
        frit_buffer *moved = frit_buffer_to_device(input, trace->device);
        if (!moved)
            return frit_last_status();
        trace->inputs[i] = moved;
        frit_buffer_free(input);
    }
    return FRIT_OK;
}

static bool is_brief(const Trace *trace, frit_value *const *values, int count) {
    double bytes = (double)trace->input_bytes;
    for (int i = 0; i < count; i++) {
        frit_shape shape = frit_value_shape(values[i]);
        double size = (double)frit_dtype_size(frit_value_dtype(values[i]));
        for (int axis = 0; axis < shape.rank; axis++)
            size *= (double)shape.dims[axis];
        bytes += size;
    }
    return trace->kind == TRACE_ONE_OP && !is_gpu(trace->device) && !trace->communicates &&
           bytes < BRIEF_BYTES;
}

frit_status trace_evaluate(Trace *trace, frit_value *const *values, int count,
                           frit_buffer **results) {
    if (is_gpu(trace->device) && upload_inputs(trace))
        return frit_last_status();
    if (trace->kind == TRACE_COMPILED) /* they are for its calls */
        frit_graph_retire_callbacks(trace->graph);
    LongCall call = is_brief(trace, values, count) ? (LongCall){0} : long_call_begin();
    frit_status status =
        frit_evaluate(trace->graph, trace->inputs, trace->input_count, values, count, results);
    long_call_end(call);
    trace->was_evaluated |= !status;
    if (!status)
        frit_graph_retire_callbacks(trace->graph);
    return status;
}

PyObject *trace_evaluate_list(Trace *trace, frit_value *const *values, int count) {
    frit_buffer **results = PyMem_New(frit_buffer *, (size_t)count);
    if (!results)
        return PyErr_NoMemory();
    PyObject *list =
        trace_evaluate(trace, values, count, results) ? raise_failure() : PyList_New(count);
    for (int i = 0; i < count; i++) {
        Array *array = list ? array_of_buffer(results[i]) : NULL;
        if (array)
            PyList_SET_ITEM(list, i, (PyObject *)array);
        else if (list)
            Py_CLEAR(list);
        else
            frit_buffer_free(results[i]);
    }
    PyMem_Free((void *)results);
    return list;
}

/* ---- The Python class ---- */

static PyObject *trace_construct(PyTypeObject *Py_UNUSED(type), PyObject *args,
                                 PyObject *Py_UNUSED(kwargs)) {
    PyObject *name = NULL;
    int is_eager = false;
    int flush_subnormals = false;
    if (!PyArg_ParseTuple(args, "Up|p:Trace", &name, &is_eager, &flush_subnormals))
        return NULL;
    Trace *trace = trace_new(is_eager ? TRACE_EAGER : TRACE_COMPILED, name);
    if (trace)
        trace->flush_subnormals = flush_subnormals;
    return (PyObject *)trace;
}

static PyObject *trace_enter(Trace *trace, PyObject *Py_UNUSED(unused)) {
    if (trace->is_entered)
        return PyErr_Format(PyExc_RuntimeError, "the trace of %U is in use", trace->name);
    trace->is_entered = true;
    trace->outer = current_trace;
    current_trace = (Trace *)Py_NewRef(trace);
    return Py_NewRef(trace);
}

static bool require_current(const Trace *trace) {
    if (trace != current_trace)
        PyErr_Format(PyExc_RuntimeError, "the trace of %U is not the current one", trace->name);
    return trace == current_trace;
}

/* When NumPy fails to store a traced element, it hides the reason behind an error of its own. */
static PyObject *raise_hidden_cause(PyObject *error) {
    PyObject *cause =
        Py_IS_TYPE(error, (PyTypeObject *)PyExc_ValueError) ? PyException_GetCause(error) : NULL;
    bool is_hidden = cause && Py_IS_TYPE(cause, (PyTypeObject *)TracerError);
    if (is_hidden) {
        PyException_SetCause(error, NULL);
        PyErr_SetObject(TracerError, cause);
    }
    Py_XDECREF(cause);
    return is_hidden ? NULL : Py_NewRef(Py_None);
}

static PyObject *trace_exit(Trace *trace, PyObject *args) {
    PyObject *kind = NULL;
    PyObject *error = NULL;
    PyObject *traceback = NULL;
    if (!PyArg_ParseTuple(args, "OOO:__exit__", &kind, &error, &traceback) ||
        !require_current(trace))
        return NULL;
    current_trace = trace->outer;
    trace->outer = NULL;
    trace->is_entered = false;
    Py_DECREF(trace);
    return raise_hidden_cause(error);
}

static PyObject *trace_input(Trace *trace, PyObject *args) {
    PyObject *operand = NULL;
    int donate = false;
    if (!PyArg_ParseTuple(args, "Op:input", &operand, &donate) || !require_current(trace))
        return NULL;
    Array *like = is_array(operand) ? (Array *)Py_NewRef(operand)
                                    : array_of_buffer(operand_buffer(operand, false));
    if (!like)
        return NULL;
    frit_value *input = join_device(&trace->device, operand_device(operand, like->buffer))
                            ? add_input(trace, like->dtype, like->shape, like->is_weak)
                            : NULL;
    if (input && donate && (like->shape.rank || !like->is_weak)) {
        frit_donate(input);
        trace->is_donated[trace->input_count - 1] = true;
    }
    Py_DECREF(like);
    Array *array = array_of_value(trace, input);
    if (array)
        array->is_argument = true;
    return (PyObject *)array;
}

static PyObject *trace_known_input(Trace *trace, PyObject *operand) {
    frit_buffer *buffer = require_current(trace) ? operand_buffer(operand, false) : NULL;
    Array *array = buffer ? array_of_value(trace, add_known_input(trace, buffer)) : NULL;
    if (array)
        array->body = 0; /* an input outlasts the body that first needs it */
    return (PyObject *)array;
}

static PyObject *trace_evaluate_operands(Trace *trace, PyObject *sequence) {
    PyObject *operands = require_current(trace) ? PySequence_Tuple(sequence) : NULL;
    if (!operands)
        return NULL;
    int count = (int)PyTuple_GET_SIZE(operands);
    frit_value **values = PyMem_New(frit_value *, (size_t)count);
    bool ok = values || PyErr_NoMemory();
    for (int i = 0; ok && i < count; i++)
        ok = (values[i] = trace_value(trace, PyTuple_GET_ITEM(operands, i))) != NULL;
    PyObject *list = ok ? trace_evaluate_list(trace, values, count) : NULL;
    PyMem_Free((void *)values);
    Py_DECREF(operands);
    return list;
}

static bool add_output(Trace *trace, PyObject *leaf) {
    if (!is_operand(leaf))
        return raise_at_user_line(PyExc_TypeError,
                                  "%U returned an object of type %s, but a compiled function can "
                                  "return only arrays, numbers and containers of them",
                                  trace->name, Py_TYPE(leaf)->tp_name) != NULL;
    frit_value *value = trace_value(trace, leaf);
    if (value)
        frit_output(trace->graph, value);
    return value && trace_check(trace);
}

static PyObject *trace_output(Trace *trace, PyObject *leaf) {
    return require_current(trace) && add_output(trace, leaf) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *trace_compile(Trace *trace, PyObject *args) {
    PyObject *results = NULL;
    const char *target = NULL;
    int keep_source = false;
    if (!PyArg_ParseTuple(args, "Ozp:compile", &results, &target, &keep_source) ||
        !require_current(trace))
        return NULL;
    Flattening flat;
    flattening_begin(&flat);
    bool ok = flatten(&flat, results);
    for (Py_ssize_t i = 0; ok && i < flat.leaves.count; i++)
        ok = add_output(trace, flat.leaves.items[i]);
    Layout *layout = ok ? layout_new(&flat) : NULL;
    flattening_end(&flat);
    PyObject *program = layout ? program_compile(trace, layout, target, keep_source) : NULL;
    Py_XDECREF(layout);
    return program;
}

static bool set_names(Trace *trace, PyObject *names, void (*set)(frit_graph *, int, const char *)) {
    for (int i = 0; i < PyTuple_GET_SIZE(names); i++) {
        const char *name = PyUnicode_AsUTF8(PyTuple_GET_ITEM(names, i));
        if (!name)
            return false;
        set(trace->graph, i, name);
    }
    return trace_check(trace);
}

static PyObject *trace_name(Trace *trace, PyObject *args) {
    const char *name = NULL;
    PyObject *arguments = NULL;
    PyObject *results = NULL;
    if (!PyArg_ParseTuple(args, "zO!O!:name", &name, &PyTuple_Type, &arguments, &PyTuple_Type,
                          &results) ||
        !require_current(trace))
        return NULL;
    if (name)
        frit_graph_set_name(trace->graph, name);
    bool ok = set_names(trace, arguments, frit_graph_set_argument_name) &&
              set_names(trace, results, frit_graph_set_result_name);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef trace_methods[] = {
    {"__enter__", METHOD(trace_enter), METH_NOARGS, NULL},
    {"__exit__", METHOD(trace_exit), METH_VARARGS, NULL},
    {"input", METHOD(trace_input), METH_VARARGS, NULL},
    {"known_input", METHOD(trace_known_input), METH_O, NULL},
    {"evaluate", METHOD(trace_evaluate_operands), METH_O, NULL},
    {"output", METHOD(trace_output), METH_O, NULL},
    {"name", METHOD(trace_name), METH_VARARGS, NULL},
    {"explain", METHOD(trace_explain), METH_VARARGS, NULL},
    {"profile", METHOD(trace_profile), METH_VARARGS, NULL},
    {"compile", METHOD(trace_compile), METH_VARARGS, NULL},
    {0},
};

PyTypeObject TraceType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "frit._core.Trace",
    .tp_basicsize = sizeof(Trace),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = trace_construct,
    .tp_dealloc = (destructor)trace_dealloc,
    .tp_methods = trace_methods,
};

static PyObject *get_current_trace(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return Py_NewRef(current_trace ? (PyObject *)current_trace : Py_None);
}

static PyMethodDef functions[] = {{"current_trace", get_current_trace, METH_NOARGS, NULL}, {0}};

bool trace_init(PyObject *module) {
    return PyModule_AddType(module, &TraceType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
