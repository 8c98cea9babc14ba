/* Joining a job, and this process's place in it. The collectives are rows of ops.def. */
#include "core.h"

static PyObject *without_gil(frit_status (*call)(void)) {
    PyThreadState *thread = PyEval_SaveThread();
    frit_status status = call();
    PyEval_RestoreThread(thread);
    return none_unless(status);
}

static PyObject *init(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return without_gil(frit_distributed_init);
}

static PyObject *finalize(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return without_gil(frit_distributed_finalize);
}

static PyObject *end_job(PyObject *Py_UNUSED(module), PyObject *args) {
    int status = 0;
    if (PyArg_ParseTuple(args, "i:abort", &status))
        frit_distributed_abort(status);
    return NULL;
}

static PyObject *place(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    if (frit_distributed_rank() < 0)
        return raise_failure();
    return Py_BuildValue("iiii", frit_distributed_rank(), frit_distributed_size(),
                         frit_distributed_local_rank(), frit_distributed_local_size());
}

static PyMethodDef functions[] = {
    {"distributed_init", init, METH_NOARGS, NULL},
    {"distributed_finalize", finalize, METH_NOARGS, NULL},
    {"distributed_abort", end_job, METH_VARARGS, NULL},
    {"distributed_place", place, METH_NOARGS, NULL},
    {0},
};

bool distributed_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
