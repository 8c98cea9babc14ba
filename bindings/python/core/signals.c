/* Lets Ctrl-C, or any signal whose handler raises, stop a long call.
 *
 * No signal's disposition is touched. The call now and then lets Python run the handlers that are
 * pending, so one that returns leaves the call running, and an ignored signal does nothing. */
#include "core.h"

#include <pthread.h>

static frit_cancel_token *token;
static unsigned long main_thread; /* the only one on which Python runs handlers */

static bool handler_raises(void *Py_UNUSED(user)) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
}

LongCall long_call_begin(void) {
    bool is_main = PyThread_get_thread_ident() == main_thread;
    frit_cancel_token *outer = frit_cancel_token_use(is_main ? token : NULL);
    return (LongCall){PyEval_SaveThread(), outer};
}

void long_call_end(LongCall call) {
    if (!call.thread)
        return;
    frit_cancel_token_reset(frit_cancel_token_use(call.outer));
    PyEval_RestoreThread(call.thread);
}

static void become_main_thread(void) {
    main_thread = PyThread_get_thread_ident();
}

bool signals_init(void) {
    PyObject *find = import_attribute("threading", "main_thread");
    PyObject *thread = find ? PyObject_CallNoArgs(find) : NULL;
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    main_thread = ident ? PyLong_AsUnsignedLong(ident) : 0;
    Py_XDECREF(find);
    Py_XDECREF(thread);
    Py_XDECREF(ident);
    if (PyErr_Occurred())
        return false;
    token = frit_cancel_token_new(handler_raises, NULL);
    if (!token || pthread_atfork(NULL, NULL, become_main_thread))
        return PyErr_NoMemory() != NULL;
    return true;
}
