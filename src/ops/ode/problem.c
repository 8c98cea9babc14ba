/* The state and the times of an equation: checking them, and settling their types. */
#include "ops/ode/ode.h"

static bool check_state(const Problem *problem, Node *const *u0) {
    const OpCall *call = &problem->call;
    if (!call_check_list(call, "state's arrays", u0, problem->count) ||
        !call_require(call, u0 && problem->count > 0, FRIT_ERROR_VALUE, "the state has no arrays"))
        return false;
    for (int i = 0; i < problem->count; i++)
        if (node_is_complex(u0[i]) || (!node_is_float(u0[i]) && !frit_value_is_weak(u0[i])))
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
        if (!trace_field(problem, field, user, rates))
            return false;
        bool widens = false;
        for (int i = 0; i < problem->count; i++)
            widens |= frit_value_is_weak(u0[i]) && holds_float64(&rates[i], 1);
        if (is_wide || !widens)
            return true;
    }
}

bool begin_problem(Problem *problem, frit_ode_field field, void *user, Node *const *u0, Node *ts) {
    return check_state(problem, u0) && check_times(problem, ts) &&
           take_field(problem, u0, ts, field, user);
}

void end_problem(const Problem *problem, Node *const *u0, Node **solution) {
    for (int i = 0; !frit_graph_status(problem->graph) && i < problem->count; i++)
        if (dtype_is_half(u0[i]->type.dtype))
            solution[i] = build_cast(solution[i], u0[i]->type.dtype);
    clear_on_failure(&problem->call, solution, problem->count);
}

void check_order(const Problem *problem) {
    Node *ts = problem->ts;
    Node *direction =
        direction_of(build_entry(ts, build_int64(problem->graph, 0)),
                     build_entry(ts, build_int64(problem->graph, problem->time_count - 1)));
    Node *gaps = frit_diff(ts, 0, 1);
    call_assert(&problem->call, frit_isfinite(ts), FRIT_ERROR_VALUE, "a time is not finite");
    call_assert(&problem->call,
                less_equal(zeros_like(gaps), multiply(gaps, spread_like(direction, gaps))),
                FRIT_ERROR_VALUE, "the times are out of order");
}
