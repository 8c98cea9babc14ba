/* Explanations and profiles as plain tuples, which frit/_diagnostics.py gives names to. */
#include "trace/trace.h"

/* A file's name need not be UTF-8. */
static PyObject *text_object(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *op_at(const void *kernel, int index) {
    return text_object(((const frit_kernel_info *)kernel)->ops[index]);
}

static PyObject *line_at(const void *kernel, int index) {
    const frit_source_line *line = &((const frit_kernel_info *)kernel)->lines[index];
    return Py_BuildValue("Ni", text_object(line->file), line->line);
}

static PyObject *kernel_fields(const frit_kernel_info *kernel) {
    if (!kernel)
        return Py_NewRef(Py_None);
    PyObject *ops = tuple_of(kernel, kernel->op_count, op_at);
    PyObject *lines = ops ? tuple_of(kernel, kernel->line_count, line_at) : NULL;
    return Py_BuildValue("ssNNidd", kernel->summary, kernel->kind, ops, lines, kernel->loop,
                         kernel->flops, kernel->bytes);
}

static PyObject *kernel_at(const void *program, int index) {
    return kernel_fields(frit_program_kernel_info(program, index));
}

PyObject *describe_kernels(const frit_program *program) {
    return tuple_of(program, frit_program_kernel_count(program), kernel_at);
}

/* The options for a trace's graph, or NULL with an exception. Other threads run while the graph is
 * read, so it must be past changing. */
static frit_options *options_for(const Trace *trace, const char *target) {
    if (trace->is_entered)
        return (void *)PyErr_Format(PyExc_RuntimeError, "the trace of %U is in use", trace->name);
    if (!target)
        target = is_gpu(trace->device) ? trace->device : "cpu";
    frit_options *options = frit_options_new();
    if (options && !frit_options_set_target(options, target) &&
        !frit_options_set_keep_subnormals(options, !trace->flush_subnormals))
        return options;
    frit_options_free(options);
    return raise_failure();
}

PyObject *trace_explain(Trace *trace, PyObject *args) {
    const char *view = NULL;
    const char *target = NULL;
    frit_options *options =
        PyArg_ParseTuple(args, "sz:explain", &view, &target) ? options_for(trace, target) : NULL;
    if (!options)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    char *text = frit_explain(trace->graph, options, view);
    PyEval_RestoreThread(thread);
    PyObject *result = text ? text_object(text) : raise_failure();
    frit_text_free(text);
    frit_options_free(options);
    return result;
}

static PyObject *row_fields(const frit_profile_row *row) {
    return Py_BuildValue("sNddddd", row->name, kernel_fields(row->kernel), row->runs, row->seconds,
                         row->share, row->flops, row->bytes);
}

static PyObject *kernel_row_at(const void *profile, int index) {
    return row_fields(frit_profile_kernel(profile, index));
}

static PyObject *kind_row_at(const void *profile, int index) {
    return row_fields(frit_profile_kind(profile, index));
}

static PyObject *profile_fields(const frit_profile *profile) {
    PyObject *kernels = tuple_of(profile, frit_profile_kernel_count(profile), kernel_row_at);
    PyObject *kinds =
        kernels ? tuple_of(profile, frit_profile_kind_count(profile), kind_row_at) : NULL;
    PyObject *report = kinds ? text_object(frit_profile_report(profile)) : NULL;
    return Py_BuildValue("dNNNs", frit_profile_seconds(profile), kernels, kinds, report,
                         frit_profile_trace(profile));
}

static PyObject *run_profile(const Trace *trace, frit_buffer **buffers, int count, int calls) {
    frit_options *options = options_for(trace, NULL);
    if (!options)
        return NULL;
    LongCall call = long_call_begin();
    frit_profile *profile = frit_profile_new(trace->graph, options, buffers, count, calls);
    long_call_end(call);
    PyObject *result = profile ? profile_fields(profile) : raise_failure();
    frit_profile_free(profile);
    frit_options_free(options);
    return result;
}

static frit_buffer *contents_of(PyObject *operand) {
    return is_array(operand) ? array_contents((Array *)operand) : operand_buffer(operand, false);
}

PyObject *trace_profile(Trace *trace, PyObject *args) {
    PyObject *operands = NULL;
    int calls = 0;
    if (!PyArg_ParseTuple(args, "O!i:profile", &PyTuple_Type, &operands, &calls))
        return NULL;
    int wanted = (int)PyTuple_GET_SIZE(operands);
    frit_buffer **buffers = PyMem_New(frit_buffer *, (size_t)wanted);
    if (!buffers)
        return PyErr_NoMemory();
    int count = 0;
    while (count < wanted && (buffers[count] = contents_of(PyTuple_GET_ITEM(operands, count))))
        count++;
    PyObject *result = count == wanted ? run_profile(trace, buffers, count, calls) : NULL;
    for (int i = 0; i < count; i++)
        frit_buffer_free(buffers[i]);
    PyMem_Free((void *)buffers);
    return result;
}

static PyObject *set_debug_nans(PyObject *Py_UNUSED(module), PyObject *args) {
    int on = false;
    if (!PyArg_ParseTuple(args, "p:set_debug_nans", &on))
        return NULL;
    frit_set_debug_nans(on);
    return Py_NewRef(Py_None);
}

static PyObject *get_debug_nans(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    int on = frit_get_debug_nans();
    return on < 0 ? raise_failure() : PyBool_FromLong(on);
}

static PyMethodDef functions[] = {
    {"set_debug_nans", set_debug_nans, METH_VARARGS,
     "Sets whether compiled functions raise FloatingPointError rather than return a NaN."},
    {"get_debug_nans", get_debug_nans, METH_NOARGS, "Whether compiled functions hunt NaNs."},
    {0},
};

bool diagnostics_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
