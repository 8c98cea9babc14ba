/* The public side of the ODE solvers. */
#include "ops/ode/ode.h"

#include <inttypes.h>

static const OdeMethod *const methods[] = {[FRIT_ODE_TSIT5] = &tsit5_method,
                                           [FRIT_ODE_RK4] = &rk4_method,
                                           [FRIT_ODE_ROSENBROCK] = &rosenbrock_method};

/* The arguments of a public function. */
typedef struct OdeRequest {
    frit_ode_field field;
    void *user;
    Node *const *u0;
    int count;
    Node *ts;
    const frit_ode_options *options;
    Node **solution;
    frit_ode_report *report; /* NULL if a failure fails the call */
} OdeRequest;

static bool check_options(const Problem *problem) {
    const OpCall *call = &problem->call;
    const frit_ode_options *options = problem->options;
    Node *stops = options->stops;
    if (stops && call_check_list(call, "stops", &stops, 1))
        call_assert(call, equal(stops, stops), FRIT_ERROR_VALUE, "a stop is NaN");
    if (problem->adapts && options->max_steps < 0)
        call_fail(call, FRIT_ERROR_VALUE, "max_steps is negative: %" PRId64, options->max_steps);
    if (!problem->adapts && options->substeps < 1)
        call_fail(call, FRIT_ERROR_VALUE, "substeps must be positive, not %" PRId64,
                  options->substeps);
    call_require(call, problem->adapts || !options->event_count, FRIT_ERROR_VALUE,
                 "events need an adaptive method");
    call_require(call, !options->mass_matrix || problem->method == &rosenbrock_method,
                 FRIT_ERROR_VALUE, "a mass matrix needs the method rosenbrock");
    return problem->graph && !problem->graph->status;
}

typedef struct Solving {
    Problem problem;
    const OdeRequest *request;
    int first_effect;
} Solving;

static void build_solve(void *context) {
    Solving *s = context;
    Problem *problem = &s->problem;
    find_switches(problem);
    analyse_function(problem, &problem->field, problem->count);
    analyse_events(problem);
    take_mass_matrix(problem);
    SolveOutcome outcome = (problem->adapts ? solve_adaptive : solve_fixed)(problem);
    stop_if_failed(&problem->arena, problem->graph);
    if (problem->reports)
        *s->request->report = report_failure(problem, &outcome, s->first_effect);
    else
        require_success(problem, &outcome);
    for (int i = 0; i < problem->count; i++)
        s->request->solution[i] = outcome.solution[i];
}

static void solve_real(const OdeRequest *r) {
    Graph *graph = frit_value_graph(r->ts || !r->u0 || r->count < 1 ? r->ts : r->u0[0]);
    bool is_known = r->options && (unsigned)r->options->method < (unsigned)COUNT_OF(methods);
    const OdeMethod *method = is_known ? methods[r->options->method] : NULL;
    Solving s = {{.call = call_on_graph(method ? method->name : "ode_solve", graph),
                  .graph = graph,
                  .options = r->options,
                  .method = method,
                  .adapts = method && method->error_order,
                  .reports = r->report != NULL,
                  .count = r->count},
                 r,
                 graph ? graph->effects.count : 0};
    Problem *problem = &s.problem;
    call_require(&problem->call, method, FRIT_ERROR_VALUE,
                 "the options are NULL, or name no method");
    if (method &&
        call_require(&problem->call, r->field && r->solution, FRIT_ERROR_VALUE,
                     "the field or the list for the solution is NULL") &&
        check_options(problem) && begin_problem(problem, r->field, r->user, r->u0, r->ts) &&
        trace_events(problem))
        graph_run(graph, &problem->arena, build_solve, &s);
    end_problem(problem, r->u0, r->solution);
}

/* ---- A complex state is solved as a real one, in which the imaginary parts come last ---- */

/* The user's callbacks: the field as an affect, or an event's. */
typedef struct ComplexCallback {
    const OpCall *call; /* whose operands are the first state */
    frit_ode_event given;
} ComplexCallback;

static void take_apart(const OpCall *call, Node *const *arrays, Node **parts) {
    for (int i = 0, next = call->count; i < call->count; i++) {
        bool is_split = node_is_complex(call->operands[i]);
        parts[i] = is_split ? frit_real(arrays[i]) : arrays[i];
        if (is_split)
            parts[next++] = frit_imag(arrays[i]);
    }
}

static void put_together(const OpCall *call, Node *const *parts, Node **arrays) {
    for (int i = 0, next = call->count; i < call->count; i++)
        arrays[i] =
            node_is_complex(call->operands[i]) ? frit_complex(parts[i], parts[next++]) : parts[i];
}

static void field_of_parts(frit_value *const *u, frit_value *t, frit_value **rates, int count,
                           void *user) {
    const ComplexCallback *c = user;
    (void)count;
    Node **whole = call_new_list(c->call, 2 * c->call->count);
    if (!whole)
        return;
    put_together(c->call, u, whole);
    c->given.affect(whole, t, whole + c->call->count, c->call->count, c->given.user);
    take_apart(c->call, whole + c->call->count, rates);
}

static frit_value *condition_of_parts(frit_value *const *u, frit_value *t, int count, void *user) {
    const ComplexCallback *c = user;
    (void)count;
    Node **whole = call_new_list(c->call, c->call->count);
    if (!whole)
        return NULL;
    put_together(c->call, u, whole);
    return c->given.condition(whole, t, c->call->count, c->given.user);
}

static const frit_ode_event *events_of_parts(const OpCall *call, const frit_ode_options *options) {
    if (!options->events || options->event_count < 1)
        return NULL;
    frit_ode_event *events = NEW_ARRAY(&call->graph->arena, frit_ode_event, options->event_count);
    ComplexCallback *users = NEW_ARRAY(&call->graph->arena, ComplexCallback, options->event_count);
    if (!events || !users)
        return graph_adopt_failure(call->graph);
    for (int k = 0; k < options->event_count; k++) {
        frit_ode_event given = options->events[k];
        users[k] = (ComplexCallback){call, given};
        events[k] =
            (frit_ode_event){given.condition ? condition_of_parts : NULL,
                             given.affect ? field_of_parts : NULL, given.direction, &users[k]};
    }
    return events;
}

static void solve(const OdeRequest *r) {
    int parts = r->count;
    for (int i = 0; r->u0 && i < r->count; i++)
        parts += r->u0[i] && node_is_complex(r->u0[i]);
    if (parts == r->count || !r->field || !r->solution || !r->options) {
        solve_real(r);
        return;
    }
    OpCall call = call_begin("ode_solve", r->u0, r->count);
    Node **real = call_new_list(&call, 2 * parts);
    if (real && call_require(&call, !r->options->mass_matrix, FRIT_ERROR_TYPE,
                             "a mass matrix needs a real state")) {
        ComplexCallback field = {&call, {.affect = r->field, .user = r->user}};
        frit_ode_options options = *r->options;
        options.events = events_of_parts(&call, r->options);
        take_apart(&call, r->u0, real);
        solve_real(&(OdeRequest){field_of_parts, &field, real, parts, r->ts, &options, real + parts,
                                 r->report});
        put_together(&call, real + parts, r->solution);
    }
    clear_on_failure(&call, r->solution, r->count);
}

void frit_ode_solve(frit_ode_field field, void *user, frit_value *const *u0, int count,
                    frit_value *ts, const frit_ode_options *options, frit_value **solution) {
    solve(&(OdeRequest){field, user, u0, count, ts, options, solution, NULL});
}

frit_ode_report frit_ode_integrate(frit_ode_field field, void *user, frit_value *const *u0,
                                   int count, frit_value *ts, const frit_ode_options *options,
                                   frit_value **solution) {
    frit_ode_report report = {0};
    solve(&(OdeRequest){field, user, u0, count, ts, options, solution, &report});
    return report.success && !report.success->graph->status ? report : (frit_ode_report){0};
}

void frit_ode_tsit5(frit_ode_field field, void *user, frit_value *const *u0, int count,
                    frit_value *ts, frit_value *rtol, frit_value *atol, int64_t max_steps,
                    frit_value **solution) {
    frit_ode_options options = {FRIT_ODE_TSIT5, .rtol = rtol, .atol = atol, .max_steps = max_steps};
    frit_ode_solve(field, user, u0, count, ts, &options, solution);
}

void frit_ode_rk4(frit_ode_field field, void *user, frit_value *const *u0, int count,
                  frit_value *ts, int64_t substeps, frit_value **solution) {
    frit_ode_options options = {FRIT_ODE_RK4, .substeps = substeps};
    frit_ode_solve(field, user, u0, count, ts, &options, solution);
}
