/* The public side of the ODE solvers: checking what they are given. */
#include "ops/ode/ode.h"

#include <inttypes.h>

static const OdeMethod *const methods[] = {
    [FRIT_ODE_TSIT5] = &tsit5_method, [FRIT_ODE_RK4] = &rk4_method};

static bool adapts(const Problem *problem) {
    return problem->method->error_order > 0;
}

static bool check_state(const Problem *problem, Node *const *u0) {
    const OpCall *call = &problem->call;
    if (!call_check_list(call, "state's arrays", u0, problem->count) ||
        !call_require(call, u0 && problem->count > 0, FRIT_ERROR_VALUE, "the state has no arrays"))
        return false;
    for (int i = 0; i < problem->count; i++)
        if (!node_is_float(u0[i]) && !frit_value_is_weak(u0[i]))
            return call_refuse(call, FRIT_ERROR_TYPE, "array %d of the state is %s, not a float", i,
                               type_text(&u0[i]->type).chars);
    return true;
}

static bool check_times(const Problem *problem, Node *ts) {
    if (!call_check_list(&problem->call, "times", &ts, 1) || !ts)
        return false;
    if (node_rank(ts) != 1 || !node_elements(ts))
        call_fail(&problem->call, FRIT_ERROR_VALUE,
                  "the times must be a vector that is not empty, not %s",
                  type_text(&ts->type).chars);
    return !problem->graph->status;
}

static bool check_options(const Problem *problem) {
    const OpCall *call = &problem->call;
    const frit_ode_options *options = problem->options;
    Node *stops = options->stops;
    if (stops && call_check_list(call, "stops", &stops, 1))
        call_assert(call, equal(stops, stops), FRIT_ERROR_VALUE, "a stop is NaN");
    if (adapts(problem) && options->max_steps < 0)
        call_fail(call, FRIT_ERROR_VALUE, "max_steps is negative: %" PRId64, options->max_steps);
    if (!adapts(problem) && options->substeps < 1)
        call_fail(call, FRIT_ERROR_VALUE, "substeps must be positive, not %" PRId64,
                  options->substeps);
    return !problem->graph->status;
}

static bool holds_float64(Node *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (frit_value_dtype(values[i]) == FRIT_FLOAT64 && !frit_value_is_weak(values[i]))
            return true;
    return false;
}

/* Gives the state's weak arrays this type. Time is float32 only if the times and the state are. */
static void settle_types(Problem *problem, Node *const *u0, Node *ts, frit_dtype for_weak) {
    const OpCall *call = &problem->call;
    frit_dtype time =
        working_dtype(frit_value_dtype(ts)) == FRIT_FLOAT32 ? FRIT_FLOAT32 : FRIT_FLOAT64;
    problem->u0 = call_new_list(call, problem->count);
    for (int i = 0; problem->u0 && i < problem->count; i++) {
        frit_dtype dtype = frit_value_is_weak(u0[i]) ? for_weak : working_dtype(u0[i]->type.dtype);
        problem->u0[i] = convert(call, u0[i], dtype);
        time = dtype == FRIT_FLOAT64 ? dtype : time;
    }
    problem->ts = convert(call, ts, time);
    problem->time_count = node_elements(ts);
}

/* A weak array of the state is float32, unless it meets a float64 one: in the state, in the times,
 * or in the field, which is then traced again. */
static bool take_field(Problem *problem, Node *const *u0, Node *ts, frit_ode_field field,
                       void *user) {
    bool is_wide = holds_float64(u0, problem->count) || holds_float64(&ts, 1);
    for (;; is_wide = true) {
        settle_types(problem, u0, ts, is_wide ? FRIT_FLOAT64 : FRIT_FLOAT32);
        State rates = call_new_list(&problem->call, problem->count);
        if (!trace_field(problem, field, user, adapts(problem), rates))
            return false;
        bool widens = false;
        for (int i = 0; i < problem->count; i++)
            widens |= frit_value_is_weak(u0[i]) && holds_float64(&rates[i], 1);
        if (is_wide || !widens)
            return true;
    }
}

static void build_solve(void *context) {
    Problem *problem = context;
    find_switches(problem, adapts(problem));
    analyse_field(problem);
    (adapts(problem) ? solve_adaptive : solve_fixed)(problem);
}

static void solve_real(frit_ode_field field, void *user, frit_value *const *u0, int count,
                       frit_value *ts, const frit_ode_options *options, frit_value **solution) {
    Graph *graph = frit_value_graph(ts || !u0 || count < 1 ? ts : u0[0]);
    bool is_known = options && (unsigned)options->method < (unsigned)COUNT_OF(methods);
    const OdeMethod *method = is_known ? methods[options->method] : NULL;
    Problem problem = {.call = call_on_graph(method ? method->name : "ode_solve", graph),
                       .graph = graph,
                       .options = options,
                       .method = method,
                       .count = count,
                       .solution = solution};
    const OpCall *call = &problem.call;
    call_require(call, method, FRIT_ERROR_VALUE, "the options are NULL, or name no method");
    if (method &&
        call_require(call, field && solution, FRIT_ERROR_VALUE,
                     "the field or the list for the solution is NULL") &&
        check_state(&problem, u0) && check_times(&problem, ts) && check_options(&problem) &&
        take_field(&problem, u0, ts, field, user)) {
        graph_run(graph, &problem.arena, build_solve, &problem);
        for (int i = 0; !frit_graph_status(graph) && i < count; i++)
            if (dtype_is_half(u0[i]->type.dtype))
                solution[i] = build_cast(solution[i], u0[i]->type.dtype);
    }
    clear_on_failure(call, solution, count);
}

/* A state with complex arrays is solved as a real one, in which their imaginary parts come last. */
typedef struct ComplexState {
    OpCall call; /* whose operands are the first state */
    frit_ode_field field;
    void *user;
} ComplexState;

static void take_apart(const ComplexState *s, Node *const *arrays, Node **parts) {
    for (int i = 0, next = s->call.count; i < s->call.count; i++) {
        bool is_split = node_is_complex(s->call.operands[i]);
        parts[i] = is_split ? frit_real(arrays[i]) : arrays[i];
        if (is_split)
            parts[next++] = frit_imag(arrays[i]);
    }
}

static void put_together(const ComplexState *s, Node *const *parts, Node **arrays) {
    for (int i = 0, next = s->call.count; i < s->call.count; i++)
        arrays[i] =
            node_is_complex(s->call.operands[i]) ? frit_complex(parts[i], parts[next++]) : parts[i];
}

static void field_of_parts(frit_value *const *u, frit_value *t, frit_value **rates, int count,
                           void *user) {
    const ComplexState *s = user;
    (void)count;
    Node **whole = call_new_list(&s->call, 2 * s->call.count);
    if (!whole)
        return;
    put_together(s, u, whole);
    s->field(whole, t, whole + s->call.count, s->call.count, s->user);
    take_apart(s, whole + s->call.count, rates);
}

void frit_ode_solve(frit_ode_field field, void *user, frit_value *const *u0, int count,
                    frit_value *ts, const frit_ode_options *options, frit_value **solution) {
    int parts = count;
    for (int i = 0; u0 && i < count; i++)
        parts += u0[i] && node_is_complex(u0[i]);
    if (parts == count || !field || !solution) {
        solve_real(field, user, u0, count, ts, options, solution);
        return;
    }
    ComplexState s = {call_begin("ode_solve", u0, count), field, user};
    Node **real = call_new_list(&s.call, 2 * parts);
    if (real) {
        take_apart(&s, u0, real);
        solve_real(field_of_parts, &s, real, parts, ts, options, real + parts);
        put_together(&s, real + parts, solution);
    }
    clear_on_failure(&s.call, solution, count);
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
