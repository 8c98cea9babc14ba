/* The public side of the searches: checking what they are given, and tracing the function. */
#include "ops/fit/fit.h"

#include <inttypes.h>

typedef struct FitRequest {
    Fit fit;
    bool finds_root;
    frit_fit_function function;
    void *user;
    Node **x;
    int count;
    frit_fit_options options;
    Node **like; /* the unknowns, in the types that they are worked in */
    frit_fit_report report;
} FitRequest;

Region *begin_search(Fit *fit, Node **values, int count) {
    Region *region = region_begin(build_int64(fit->graph, fit->max_steps),
                                  build_bool(fit->graph, true), fit->max_steps);
    for (int k = 0; k < count; k++)
        values[k] = region_carry(region, values[k]);
    stop_if_failed(&fit->arena, fit->graph);
    return region;
}

Node *end_search(Region *region, Node *goes_on, Node *const *next, Node **values, int count) {
    region_set_next(region, LOOP_RUNNING, goes_on);
    for (int k = 0; k < count; k++)
        region_set_next(region, LOOP_FIRST_VALUE + k, next[k]);
    Node *loop = region_end(region);
    for (int k = 0; k < count; k++)
        values[k] = stop_gradient(build_result(loop, LOOP_FIRST_VALUE + k));
    return build_result(loop, LOOP_COUNTER);
}

static bool take_unknowns(FitRequest *r) {
    const OpCall *call = &r->fit.call;
    if (!call_check_list(call, "unknowns", r->x, r->count) ||
        !call_require(call, r->x && r->count > 0, FRIT_ERROR_VALUE, "there are no unknowns") ||
        !(r->like = call_new_list(call, r->count)))
        return false;
    for (int i = 0; i < r->count; i++) {
        Node *x = r->x[i];
        if (node_is_complex(x) || (!node_is_float(x) && !frit_value_is_weak(x)))
            return call_refuse(call, FRIT_ERROR_TYPE, "unknown %d is %s, not a real float", i,
                               type_text(&x->type).chars);
        r->like[i] = as_float_array(x);
    }
    if (r->fit.graph->status)
        return false;
    for (int i = 0; i < r->count; i++)
        r->fit.epsilon = fmax(r->fit.epsilon, epsilon_of(r->like[i]));
    return true;
}

/* Stores the unknowns that a vector holds, as weak as they were given. */
static void give_unknowns(const FitRequest *r, Node *vector, Node **x) {
    unravel(vector, r->like, r->count, x);
    for (int i = 0; i < r->count; i++)
        x[i] = as_weak_as(x[i], r->x[i]);
}

static void join_unknowns(void *context) {
    FitRequest *r = context;
    r->fit.x0 =
        stop_gradient(ravel(&r->fit.arena, r->like, r->count, common_dtype(r->like, r->count)));
}

static Node *take_value(FitRequest *r, Node *value) {
    const OpCall *call = &r->fit.call;
    const Node *x0 = r->fit.x0;
    if (r->fit.graph->status || !call_check_list(call, "function's results", &value, 1))
        return NULL;
    if (!node_is_float(value))
        return call_fail(call, FRIT_ERROR_TYPE, "the function gives %s, not a real float",
                         type_text(&value->type).chars);
    if (r->finds_root && node_elements(value) != node_elements(x0))
        return call_fail(call, FRIT_ERROR_VALUE,
                         "the function gives %" PRId64 " numbers, but there are %" PRId64
                         " unknowns",
                         node_elements(value), node_elements(x0));
    if (!r->finds_root && node_rank(value))
        return call_fail(call, FRIT_ERROR_VALUE, "the function gives %s, not a scalar",
                         type_text(&value->type).chars);
    r->fit.epsilon = fmax(r->fit.epsilon, float_epsilon(working_dtype(value->type.dtype)));
    return build_reshape(convert(call, value, x0->type.dtype),
                         r->finds_root ? x0->type.shape : FRIT_SCALAR);
}

static bool trace_function(FitRequest *r) {
    Fit *fit = &r->fit;
    graph_run(fit->graph, &fit->arena, join_unknowns, r);
    Node **x = call_new_list(&fit->call, r->count);
    Region *region = region_open(fit->graph);
    if (!region)
        return false;
    region->scope.may_diverge = true;
    give_unknowns(r, region_parameter(region, fit->x0->type), x);
    if (!fit->graph->status)
        region_output(region, take_value(r, r->function(x, r->count, r->user)));
    fit->function = region_close(region, &fit->captures);
    return fit->function != NULL;
}

static void take_options(FitRequest *r) {
    enum { USUAL_STEPS = 1024, LEAST_ROUNDINGS = 16 };
    Fit *fit = &r->fit;
    Node *tol = r->options.tol ? r->options.tol : frit_float(fit->graph, 1e-8);
    if (call_check_list(&fit->call, "options", &tol, 1) && (node_rank(tol) || node_is_complex(tol)))
        call_fail(&fit->call, FRIT_ERROR_VALUE, "tol must be a real scalar");
    if (r->options.max_steps < 0)
        call_fail(&fit->call, FRIT_ERROR_VALUE, "max_steps is negative: %" PRId64,
                  r->options.max_steps);
    tol = stop_gradient(convert(&fit->call, tol, fit->x0->type.dtype));
    call_assert(&fit->call, less_equal(zeros_like(tol), tol), FRIT_ERROR_VALUE,
                "tol is negative or NaN");
    fit->tol = at_least(tol, LEAST_ROUNDINGS * fit->epsilon);
    fit->max_steps = r->options.max_steps ? r->options.max_steps : USUAL_STEPS;
    stop_if_failed(&fit->arena, fit->graph);
}

/* A minimum is a root of the gradient. */
static void search(void *context) {
    FitRequest *r = context;
    Fit *fit = &r->fit;
    take_options(r);
    Graph *residuals = r->finds_root ? fit->function : gradient_of(fit, fit->function);
    arena_require(&fit->arena, frit_graph_status(residuals));
    Graph *linearised = with_jacobian(fit, residuals);
    if (r->finds_root)
        arena_require(&fit->arena, frit_graph_status(linearised));
    FitResult found = r->finds_root ? solve_by_newton(fit, linearised) : minimize_by_lbfgs(fit);
    Node **x = NEW_ARRAY(&fit->arena, Node *, r->count);
    give_unknowns(r, as_implicit(fit, residuals, linearised, found.x, found.report.success), x);
    for (int i = 0; i < r->count; i++)
        r->x[i] = dtype_is_half(r->x[i]->type.dtype) ? build_cast(x[i], r->x[i]->type.dtype) : x[i];
    r->report = found.report;
}

static frit_fit_report fit_by(const char *name, bool finds_root, frit_fit_function function,
                              void *user, Node **x, int count, const frit_fit_options *options) {
    Graph *graph = frit_value_graph(x && count > 0 ? x[0] : NULL);
    FitRequest r = {
        {.call = call_on_graph(name, graph), .graph = graph}, finds_root, function, user, x, count,
        .options = options ? *options : (frit_fit_options){0}};
    if (call_require(&r.fit.call, function, FRIT_ERROR_VALUE, "the function is NULL") && function &&
        take_unknowns(&r) && trace_function(&r))
        graph_run(graph, &r.fit.arena, search, &r);
    clear_on_failure(&r.fit.call, x, count);
    return graph && !graph->status ? r.report : (frit_fit_report){0};
}

frit_fit_report frit_optim_minimize(frit_fit_function function, void *user, frit_value **x,
                                    int count, const frit_fit_options *options) {
    return fit_by("minimize", false, function, user, x, count, options);
}

frit_fit_report frit_optim_root(frit_fit_function function, void *user, frit_value **x, int count,
                                const frit_fit_options *options) {
    return fit_by("root", true, function, user, x, count, options);
}
