/* Control flow: calls a Python function between the two ends of a region. */
#include "op/control.h"

frit_value **extended(OpCall *call, frit_value *const *values, int count, int spare) {
    frit_value **copy =
        (frit_value **)op_scratch(call, (size_t)count + (size_t)spare, sizeof(frit_value *));
    for (int i = 0; copy && i < count; i++)
        copy[i] = values[i];
    return copy;
}

/* Traces the function, unless the op has failed already. It must give at least `wanted` results. */
static bool trace_function(OpCall *call, PyObject *function, frit_value *const *values, int count,
                           int wanted, Argument *results) {
    Trace *trace = call->trace;
    if (PyErr_Occurred() || frit_graph_status(trace->graph))
        return false;
    if (trace != current_trace)
        return PyErr_Format(PyExc_RuntimeError, "%s needs a trace", call->name) != NULL;
    PyObject *arrays = list_of_arrays(trace, values, count);
    PyObject *returned = arrays ? PyObject_CallOneArg(function, arrays) : NULL;
    bool ok = returned && op_parse(call, 'X', returned, results);
    Py_XDECREF(arrays);
    Py_XDECREF(returned);
    if (ok && results->count < wanted)
        return PyErr_Format(PyExc_TypeError, "%s: the body gave %d arrays, not %d", call->name,
                            results->count, wanted) != NULL;
    if (ok)
        locate_user_line(trace->graph);
    return ok;
}

bool trace_body(OpCall *call, PyObject *function, frit_value *const *values, int count, int wanted,
                Argument *results) {
    Trace *trace = call->trace;
    Body body = {++trace->body_count, trace->body};
    trace->body = &body;
    bool ok = trace_function(call, function, values, count, wanted, results);
    trace->body = body.outer;
    return ok;
}

static frit_value *abandon(frit_region *region) {
    frit_region_abandon(region);
    return NULL;
}

static frit_value *give(OpCall *call, frit_value **values, int count) {
    call->results = values;
    call->result_count = count;
    return NULL;
}

frit_value *trace_scan(OpCall *call, const Argument *a) {
    int count = a[1].count;
    frit_value **seen = extended(call, a[1].values, count, a[2].count);
    if (!seen)
        return NULL;
    frit_region *scan = frit_scan_begin(call->trace->graph, a[3].integer, a[4].truth, seen, count);
    for (int i = 0; i < a[2].count; i++)
        seen[count + i] = frit_scan_element(scan, a[2].values[i]);
    Argument next = {0};
    if (!trace_body(call, a[0].object, seen, count + a[2].count, count, &next))
        return abandon(scan);
    frit_scan_end(scan, next.values, next.values + count, next.count - count);
    return give(call, next.values, next.count);
}

frit_value *trace_for(OpCall *call, const Argument *a) {
    int count = a[1].count;
    frit_value **seen = extended(call, a[1].values, count, 1);
    if (!seen)
        return NULL;
    frit_region *loop = frit_for_begin(a[2].value, a[3].value, seen, count);
    seen[count] = frit_loop_position(loop);
    Argument next = {0};
    if (!trace_body(call, a[0].object, seen, count + 1, count, &next))
        return abandon(loop);
    frit_for_end(loop, next.values);
    return give(call, next.values, count);
}

frit_value *trace_while(OpCall *call, const Argument *a) {
    int count = a[1].count;
    frit_region *loop = frit_while_begin(a[2].value, a[3].integer, a[1].values, count);
    Argument next = {0};
    if (!trace_body(call, a[0].object, a[1].values, count, count + 1, &next))
        return abandon(loop);
    frit_while_end(loop, next.values[count], next.values);
    return give(call, next.values, count);
}

frit_value *trace_cond(OpCall *call, const Argument *a) {
    frit_region *cond = frit_cond_begin(a[2].value);
    Argument results = {0};
    if (!trace_body(call, a[0].object, NULL, 0, 0, &results))
        return abandon(cond);
    frit_cond_else(cond, results.values, results.count);
    if (!trace_body(call, a[1].object, NULL, 0, 0, &results))
        return abandon(cond);
    frit_cond_end(cond, results.values, results.count);
    return give(call, results.values, results.count);
}

frit_value *trace_checkpoint(OpCall *call, const Argument *a) {
    frit_region *checkpoint = frit_checkpoint_begin(call->trace->graph);
    Argument results = {0};
    if (!trace_body(call, a[0].object, NULL, 0, 0, &results))
        return abandon(checkpoint);
    frit_checkpoint_end(checkpoint, results.values, results.count);
    return give(call, results.values, results.count);
}

static const int *axes_of(OpCall *call, const Argument *list, int count) {
    if (list->count != count)
        return (int *)PyErr_Format(PyExc_TypeError, "vmap: %d axes for %d arrays", list->count,
                                   count);
    int *axes = op_scratch(call, (size_t)count, sizeof *axes);
    for (int i = 0; axes && i < count; i++)
        axes[i] = (int)list->integers[i];
    return axes;
}

frit_value *trace_vmap(OpCall *call, const Argument *a) {
    int count = a[1].count;
    const int *axes = axes_of(call, &a[2], count);
    if (!axes)
        return NULL;
    frit_region *map = frit_vmap_begin(call->trace->graph, a[3].integer, a[1].values, axes, count);
    Argument results = {0};
    Argument out_axes = {0};
    if (!trace_body(call, a[0].object, a[1].values, count, 0, &results) ||
        !op_parse(call, 'I', a[4].object, &out_axes))
        return abandon(map);
    axes = axes_of(call, &out_axes, results.count);
    if (!axes)
        return abandon(map);
    frit_vmap_end(map, results.values, axes, results.count);
    return give(call, results.values, results.count);
}

static frit_value *trace_forward_and_backward(OpCall *call, const Argument *a) {
    int count = a[2].count;
    frit_region *custom = frit_custom_vjp_begin(call->trace->graph, a[2].values, count);
    Argument results = {0};
    if (!trace_function(call, a[0].object, a[2].values, count, 0, &results))
        return abandon(custom);
    frit_value **cotangents = extended(call, NULL, 0, results.count);
    if (!cotangents)
        return abandon(custom);
    frit_custom_vjp_backward(custom, results.values, results.count, cotangents);
    Argument gradients = {0};
    if (!trace_body(call, a[1].object, cotangents, results.count, count, &gradients))
        return abandon(custom);
    frit_custom_vjp_end(custom, gradients.values, results.values);
    return give(call, results.values, results.count);
}

/* An array that escaped from the forward function would take a gradient around the rule. */
frit_value *trace_custom_vjp(OpCall *call, const Argument *a) {
    Trace *trace = call->trace;
    Body body = {++trace->body_count, trace->body};
    trace->body = &body;
    trace_forward_and_backward(call, a);
    trace->body = body.outer;
    return NULL;
}

frit_value *trace_custom_jvp(OpCall *call, const Argument *a) {
    int count = a[1].count;
    frit_value **seen = extended(call, a[1].values, count, count);
    if (!seen)
        return NULL;
    frit_region *custom = frit_custom_jvp_begin(call->trace->graph, seen, count, seen + count);
    Argument given = {0};
    if (!trace_body(call, a[0].object, seen, 2 * count, 0, &given))
        return abandon(custom);
    frit_custom_jvp_end(custom, given.values, given.values + given.count / 2, given.count / 2);
    return give(call, given.values, given.count / 2);
}
