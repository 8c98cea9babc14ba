/* Compiled programs, and running one on arrays. */
#include "call/call.h"

#include <time.h>

/* Taking the GIL back from a busy thread costs milliseconds, so a shorter call keeps it. */
enum { BRIEF_NANOSECONDS = 50000, UNTIMED_RUNS = 15, STACK_SLOTS = 256 };

struct Program {
    PyObject ob_base;
    frit_program *program;
    Layout *results;
    PyObject *callbacks; /* as in a Trace */
    const char *gpu;     /* where it runs, or NULL for the CPU */
    bool *is_donated;    /* for each argument */
    bool donates;        /* any of them */
    int argument_count, result_count;
    ArrayType *result_types;
    bool has_steady_time; /* so the time of one run foretells the next */
    bool is_brief;        /* when it was last timed */
    int untimed_runs;     /* that are left until it is timed again */
};

static frit_program *compile_graph(const Trace *trace, const char *target, bool keep_source) {
    frit_options *options = frit_options_new();
    frit_program *program = NULL;
    if (options && !(target && frit_options_set_target(options, target)) &&
        !frit_options_set_keep_source(options, keep_source) &&
        !frit_options_set_keep_subnormals(options, !trace->flush_subnormals))
        program = frit_compile(trace->graph, options);
    frit_options_free(options);
    return program;
}

/* Notes what each call would otherwise ask the library. */
static bool describe(Program *program, const Trace *trace) {
    const frit_program *compiled = program->program;
    program->argument_count = trace->input_count;
    program->result_count = frit_program_result_count(compiled);
    program->has_steady_time = !program->gpu && !frit_program_has_dynamic_work(compiled);
    program->is_donated = PyMem_New(bool, (size_t)program->argument_count);
    program->result_types = PyMem_New(ArrayType, (size_t)program->result_count);
    if (!program->is_donated || !program->result_types)
        return PyErr_NoMemory() != NULL;
    for (int i = 0; i < program->argument_count; i++) {
        program->is_donated[i] = trace->is_donated[i];
        program->donates |= trace->is_donated[i];
    }
    for (int i = 0; i < program->result_count; i++)
        program->result_types[i] = (ArrayType){.dtype = frit_program_result_dtype(compiled, i),
                                               .shape = frit_program_result_shape(compiled, i)};
    return true;
}

PyObject *program_compile(Trace *trace, Layout *results, const char *target, bool keep_source) {
    Program *program = (Program *)ProgramType.tp_alloc(&ProgramType, 0);
    if (!program)
        return NULL;
    program->results = (Layout *)Py_NewRef(results);
    program->callbacks = Py_XNewRef(trace->callbacks);
    program->gpu = is_gpu(trace->device) ? trace->device : NULL;
    PyThreadState *thread = PyEval_SaveThread();
    program->program = compile_graph(trace, target ? target : program->gpu, keep_source);
    PyEval_RestoreThread(thread);
    if (!program->program)
        raise_failure();
    if (!program->program || !describe(program, trace))
        Py_CLEAR(program);
    return (PyObject *)program;
}

frit_program *program_handle(const Program *program) {
    return program->program;
}

/* ---- Running ---- */

typedef struct Run {
    Program *program;
    Array *const *arguments;
    int count;
    bool keeps_gil;
    frit_buffer **buffers; /* for each argument, while the run holds it */
    frit_buffer **results;
    PyObject **leaves; /* for each result */
    int result_count;
} Run;

/* A donated array gives up its handle. Without the GIL, any other array may be changed or donated
 * by another thread, so the run has a share of it. Shares come first, as an array may be both. */
static bool take_buffers(Run *run) {
    const bool *is_donated = run->program->is_donated;
    for (int i = 0; i < run->count; i++) {
        Array *array = run->arguments[i];
        if (is_donated[i]) {
            run->buffers[i] = NULL;
            continue;
        }
        run->buffers[i] = run->keeps_gil && array->buffer ? array->buffer : array_contents(array);
        if (!run->buffers[i]) {
            run->count = i; /* the rest hold nothing to return */
            return false;
        }
    }
    for (int i = 0; run->program->donates && i < run->count; i++) {
        Array *array = run->arguments[i];
        if (!is_donated[i])
            continue;
        if (!array->buffer)
            return raise_donated(array) != NULL;
        run->buffers[i] = array->buffer;
        array->buffer = NULL;
    }
    return true;
}

/* Host arrays go to the GPU for this call. The run never borrows an array's own handle there. */
static bool upload_buffers(Run *run) {
    for (int i = 0; i < run->count; i++) {
        const Array *array = run->arguments[i];
        if (array->device == run->program->gpu || (array->is_weak && !array->shape.rank))
            continue;
        frit_buffer *moved = move_buffer(frit_buffer_share(run->buffers[i]), run->program->gpu);
        if (!moved)
            return false;
        frit_buffer_free(run->buffers[i]);
        run->buffers[i] = moved;
    }
    return true;
}

static void return_buffers(Run *run, bool succeeded) {
    if (run->keeps_gil && !run->program->donates) /* all were only borrowed */
        return;
    for (int i = 0; i < run->count; i++) {
        if (!run->buffers[i])
            continue;
        Array *array = run->arguments[i];
        bool is_donated = run->program->is_donated[i];
        if (is_donated && !succeeded && !array->buffer)
            array->buffer = run->buffers[i];
        else if (is_donated && is_gpu(array->device) && !array->buffer && !array->donated)
            array->donated = run->buffers[i];
        else if (is_donated || !run->keeps_gil)
            frit_buffer_free(run->buffers[i]);
    }
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool execute(Run *run) {
    Program *program = run->program;
    bool is_timed = program->has_steady_time && !program->untimed_runs;
    LongCall call = run->keeps_gil ? (LongCall){0} : long_call_begin();
    int64_t start = is_timed ? nanoseconds() : 0;
    frit_status status = frit_program_run_moving(program->program, run->buffers, run->count,
                                                 run->results, run->result_count);
    int64_t end = is_timed ? nanoseconds() : 0;
    long_call_end(call);
    if (status)
        return raise_failure() != NULL;
    if (is_timed) {
        program->is_brief = end - start < BRIEF_NANOSECONDS;
        program->untimed_runs = program->is_brief ? UNTIMED_RUNS : 0;
    } else if (program->untimed_runs) {
        program->untimed_runs--;
    }
    return true;
}

static PyObject *rebuild_results(Run *run) {
    const ArrayType *types = run->program->result_types;
    const char *device = run->program->gpu ? run->program->gpu : cpu_name;
    bool ok = true;
    for (int i = 0; i < run->result_count; i++) {
        Array *array = array_of_typed_buffer(run->results[i], &types[i], device);
        if (array && holds_weak_arrays(array->dtype))
            array->is_weak = frit_buffer_is_weak(array->buffer);
        run->leaves[i] = (PyObject *)array;
        ok &= array != NULL;
    }
    if (ok)
        return layout_rebuild(run->program->results, run->leaves);
    for (int i = 0; i < run->result_count; i++)
        Py_XDECREF(run->leaves[i]);
    return NULL;
}

PyObject *program_call(Program *program, Array *const *arguments, int count) {
    if (count != program->argument_count)
        return PyErr_Format(PyExc_RuntimeError, "the arguments changed while they were traced");
    int result_count = program->result_count;
    size_t slots = (size_t)count + 2 * (size_t)result_count;
    void *stack[STACK_SLOTS];
    void **memory = slots <= STACK_SLOTS ? stack : PyMem_New(void *, slots);
    if (!memory)
        return PyErr_NoMemory();
    Run run = {.program = program,
               .arguments = arguments,
               .count = count,
               .keeps_gil = program->is_brief,
               .buffers = (frit_buffer **)memory,
               .results = (frit_buffer **)memory + count,
               .leaves = (PyObject **)memory + count + result_count,
               .result_count = result_count};
    bool succeeded = take_buffers(&run) && (!program->gpu || upload_buffers(&run)) && execute(&run);
    return_buffers(&run, succeeded);
    PyObject *tree = succeeded ? rebuild_results(&run) : NULL;
    if (memory != stack)
        PyMem_Free((void *)memory);
    return tree;
}

/* ---- The Python class ---- */

static int program_traverse(Program *program, visitproc visit, void *arg) {
    Py_VISIT(program->results);
    Py_VISIT(program->callbacks);
    return 0;
}

static void program_dealloc(Program *program) {
    PyObject_GC_UnTrack(program);
    frit_program_free(program->program);
    PyMem_Free(program->is_donated);
    PyMem_Free(program->result_types);
    Py_XDECREF(program->results);
    Py_XDECREF(program->callbacks);
    Py_TYPE(program)->tp_free(program);
}

static PyObject *get_kernels(const Program *program, void *Py_UNUSED(closure)) {
    return describe_kernels(program->program);
}

static PyObject *get_peak_bytes(const Program *program, void *Py_UNUSED(closure)) {
    return PyLong_FromSize_t(frit_program_peak_bytes(program->program));
}

static PyObject *get_report(const Program *program, void *Py_UNUSED(closure)) {
    return PyUnicode_FromFormat("%s", frit_program_report(program->program));
}

static PyObject *get_source(const Program *program, void *Py_UNUSED(closure)) {
    const char *source = frit_program_source(program->program);
    return source ? PyUnicode_FromFormat("%s", source) : raise_failure();
}

static PyGetSetDef program_attributes[] = {
    {"kernels", (getter)get_kernels, NULL, NULL, NULL},
    {"peak_bytes", (getter)get_peak_bytes, NULL, NULL, NULL},
    {"report", (getter)get_report, NULL, NULL, NULL},
    {"source", (getter)get_source, NULL, NULL, NULL},
    {0},
};

PyTypeObject ProgramType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "frit._core.Program",
    .tp_basicsize = sizeof(Program),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)program_traverse,
    .tp_dealloc = (destructor)program_dealloc,
    .tp_getset = program_attributes,
};
