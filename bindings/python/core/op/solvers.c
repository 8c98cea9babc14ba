/* Solvers and scans: gives the library C callbacks that trace Python functions. */
#include "op/solvers.h"

#include "op/control.h"

/* An equation has up to two functions: a field or a condition, and a diffusion or an affect. */
typedef struct Callbacks {
    OpCall *call;
    PyObject *first, *second;
} Callbacks;

/* Calls the function on two lists, and stores `wanted` results. It fails by failing the graph. */
static void call_back(OpCall *call, PyObject *function, frit_value *const *values, int count,
                      frit_value *const *more, int more_count, frit_value **results, int wanted) {
    frit_value **seen = extended(call, values, count, more_count);
    Argument given = {0};
    for (int i = 0; seen && i < more_count; i++)
        seen[count + i] = more[i];
    if (seen && trace_body(call, function, seen, count + more_count, wanted, &given))
        memcpy((void *)results, (void *)given.values, (size_t)wanted * sizeof(frit_value *));
    else
        frit_graph_fail(call->trace->graph, FRIT_ERROR_VALUE, "a callback has failed");
}

static void trace_operator(frit_value *const *earlier, frit_value **later, int count, void *user) {
    const Callbacks *c = user;
    call_back(c->call, c->first, earlier, count, later, count, later, count);
}

static void trace_first(frit_value *const *u, frit_value *t, frit_value **results, int count,
                        void *user) {
    const Callbacks *c = user;
    call_back(c->call, c->first, u, count, &t, 1, results, count);
}

static void trace_second(frit_value *const *u, frit_value *t, frit_value **results, int count,
                         void *user) {
    const Callbacks *c = user;
    call_back(c->call, c->second, u, count, &t, 1, results, count);
}

static frit_value *trace_condition(frit_value *const *u, frit_value *t, int count, void *user) {
    const Callbacks *c = user;
    frit_value *value = NULL;
    call_back(c->call, c->first, u, count, &t, 1, &value, 1);
    return value;
}

static frit_value *trace_objective(frit_value *const *x, int count, void *user) {
    const Callbacks *c = user;
    frit_value *value = NULL;
    call_back(c->call, c->first, x, count, NULL, 0, &value, 1);
    return value;
}

frit_value *trace_associative_scan(OpCall *call, const Argument *a) {
    frit_associative_scan(trace_operator, &(Callbacks){call, .first = a[0].object}, a[1].values,
                          a[1].count, a[2].small, a[3].truth);
    call->results = a[1].values;
    call->result_count = a[1].count;
    return NULL;
}

/* NULL with an exception. */
static const frit_ode_event *events_of(OpCall *call, PyObject *pairs, const Argument *directions) {
    frit_ode_event *events = op_scratch(call, (size_t)directions->count, sizeof *events);
    Callbacks *users = op_scratch(call, (size_t)directions->count, sizeof *users);
    for (int k = 0; events && users && k < directions->count; k++) {
        PyObject *pair = PyTuple_GetItem(pairs, k);
        users[k].call = call;
        if (!pair || !PyArg_ParseTuple(pair, "OO", &users[k].first, &users[k].second))
            return NULL;
        events[k] =
            (frit_ode_event){trace_condition, users[k].second == Py_None ? NULL : trace_second,
                             (int)directions->integers[k], &users[k]};
    }
    return users ? events : NULL;
}

frit_value *trace_ode(OpCall *call, const Argument *a) {
    enum { VALUES = 5, COUNTS = 3, REPORTED = 4 };
    if (a[4].count != VALUES || a[5].count != COUNTS)
        return (frit_value *)PyErr_Format(PyExc_TypeError, "%s: wrong options", call->name);
    frit_ode_options options = {.method = (frit_ode_method)a[3].small,
                                .stops = a[4].values[0],
                                .rtol = a[4].values[1],
                                .atol = a[4].values[2],
                                .max_step = a[4].values[3],
                                .mass_matrix = a[4].values[4],
                                .max_steps = a[5].integers[0],
                                .substeps = a[5].integers[1],
                                .max_events = a[5].integers[2],
                                .events = events_of(call, a[6].object, &a[7]),
                                .event_count = a[7].count};
    int count = a[1].count;
    Callbacks field = {call, .first = a[0].object};
    frit_value **results = options.events ? op_results(call, count + REPORTED * a[8].truth) : NULL;
    if (results && a[8].truth) {
        frit_ode_report r = frit_ode_integrate(trace_first, &field, a[1].values, count, a[2].value,
                                               &options, results);
        frit_value *reported[REPORTED] = {r.success, r.status, r.t_final, r.steps};
        memcpy((void *)(results + count), (void *)reported, sizeof reported);
    } else if (results) {
        frit_ode_solve(trace_first, &field, a[1].values, count, a[2].value, &options, results);
    }
    return NULL;
}

frit_value *trace_sde(OpCall *call, const Argument *a) {
    frit_sde equation = {trace_first, trace_second, &(Callbacks){call, a[0].object, a[1].object}};
    frit_value **solution = op_results(call, a[2].count);
    if (solution)
        frit_sde_solve(&equation, a[2].values, a[2].count, a[3].value, a[4].value,
                       (frit_sde_method)a[5].small, a[6].integer, solution);
    return NULL;
}

frit_value *trace_fit(OpCall *call, const Argument *a) {
    int count = a[1].count;
    frit_value **results = op_results(call, count + 2);
    if (!results)
        return NULL;
    memcpy((void *)results, (void *)a[1].values, (size_t)count * sizeof(frit_value *));
    frit_fit_report report = (a[4].truth ? frit_optim_root : frit_optim_minimize)(
        trace_objective, &(Callbacks){call, .first = a[0].object}, results, count,
        &(frit_fit_options){a[2].value, a[3].integer});
    results[count] = report.success;
    results[count + 1] = report.steps;
    return NULL;
}
