/* The arithmetic of states, and the fixed-step solver. */
#include "ops/ode.h"

#include "ir/formula.h"
#include "ir/region.h"
#include "ops/promote.h"

#include <frit/control.h>
#include <frit/ops.h>
#include <inttypes.h>

State new_state(const Problem *problem) {
    return call_new_list(&problem->call, problem->count);
}

static bool take_state(Problem *problem, Node *const *u0, frit_dtype *time) {
    const Call *call = &problem->call;
    if (!call_check_list(call, "state's arrays", u0, problem->count) ||
        !call_require(call, u0 && problem->count > 0, FRIT_ERROR_VALUE, "the state has no arrays"))
        return false;
    problem->u0 = new_state(problem);
    for (int i = 0; problem->u0 && i < problem->count; i++) {
        if (!dtype_is(u0[i]->type.dtype, KIND_FLOAT))
            return call_fail(call, FRIT_ERROR_TYPE, "array %d of the state is %s, not a float", i,
                             type_text(&u0[i]->type).chars) != NULL;
        problem->u0[i] = as_array(u0[i]);
        if (frit_value_dtype(problem->u0[i]) == FRIT_FLOAT64)
            *time = FRIT_FLOAT64;
    }
    return !call->graph->status;
}

bool problem_begin(Problem *problem, const char *name, Node *const *u0, Node *ts, Node **solution) {
    Graph *graph = frit_value_graph(ts || !u0 || problem->count < 1 ? ts : u0[0]);
    const Call *call = &problem->call;
    problem->call = call_on_graph(name, graph);
    frit_dtype time = FRIT_FLOAT32;
    bool is_sound = take_state(problem, u0, &time) && call_check_list(call, "times", &ts, 1) &&
                    call_require(call, problem->field && solution, FRIT_ERROR_VALUE,
                                 "the field or the list for the solution is NULL");
    clear_list(solution, problem->count);
    if (!is_sound)
        return false;
    if (node_rank(ts) != 1 || !node_elements(ts))
        return call_fail(call, FRIT_ERROR_VALUE,
                         "the times must be a vector that is not empty, not %s",
                         type_text(&ts->type).chars) != NULL;
    problem->ts = build_cast(ts, time);
    problem->time_count = node_elements(ts);
    return !graph->status;
}

State rates_at(const Problem *problem, State u, Node *t) {
    const Call *call = &problem->call;
    State rates = new_state(problem);
    if (call->graph->status)
        return NULL;
    problem->field(u, t, rates, problem->count, problem->user);
    if (call->graph->status || !call_check_list(call, "field's rates", rates, problem->count))
        return NULL;
    for (int i = 0; i < problem->count; i++) {
        if (!shape_equal(&rates[i]->type.shape, &u[i]->type.shape))
            call_fail(call, FRIT_ERROR_VALUE, "array %d of the state is %s, but its rate is %s", i,
                      type_text(&u[i]->type).chars, type_text(&rates[i]->type).chars);
        rates[i] = convert(call, rates[i], u[i]->type.dtype);
    }
    return rates;
}

State step_by(const Problem *problem, State u, Node *h, const double *weights, const State *rates,
              int count) {
    State result = new_state(problem);
    for (int i = 0; result && i < problem->count; i++) {
        Node *sum = NULL;
        for (int j = 0; j < count; j++) {
            if (weights[j] == 0)
                continue;
            Node *term = scale(part(problem, rates[j], i), weights[j]);
            sum = sum ? add(sum, term) : term;
        }
        result[i] = multiply(spread_like(h, sum), sum);
        if (u)
            result[i] = add(part(problem, u, i), result[i]);
    }
    return result;
}

static State classical_step(const Problem *problem, State u, Node *t, Node *h) {
    static const double nodes[] = {0.5, 0.5, 1};
    static const double weights[] = {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};
    State rates[4] = {rates_at(problem, u, t)};
    for (int stage = 0; stage < 3; stage++) {
        State trial = step_by(problem, u, h, &nodes[stage], &rates[stage], 1);
        rates[stage + 1] = rates_at(problem, trial, add(t, scale(h, nodes[stage])));
    }
    return step_by(problem, u, h, weights, rates, 4);
}

static void cross_interval(const Problem *problem, State u, Node *from, Node *to,
                           int64_t substeps) {
    Node *h = divide(subtract(to, from), build_like(from, (double)substeps));
    frit_region *loop = frit_scan_begin(problem->call.graph, substeps, false, u, problem->count);
    Node *t = add(from, multiply(spread_like(frit_loop_position(loop), h), h));
    State next = classical_step(problem, u, t, h);
    for (int i = 0; i < problem->count; i++)
        u[i] = part(problem, next, i);
    frit_scan_end(loop, u, NULL, 0);
}

void frit_ode_rk4(frit_ode_field field, void *user, frit_value *const *u0, int count,
                  frit_value *ts, int64_t substeps, frit_value **solution) {
    Problem problem = {.field = field, .user = user, .count = count};
    if (!problem_begin(&problem, "ode_rk4", u0, ts, solution))
        return;
    if (substeps < 1)
        call_fail(&problem.call, FRIT_ERROR_VALUE, "substeps must be positive, not %" PRId64,
                  substeps);
    State u = new_state(&problem);
    if (!u)
        return;
    for (int i = 0; i < count; i++)
        u[i] = problem.u0[i];
    frit_region *scan =
        frit_scan_begin(problem.call.graph, problem.time_count - 1, false, u, count);
    Node *interval = frit_loop_position(scan);
    cross_interval(&problem, u, build_entry(problem.ts, interval),
                   build_entry(problem.ts, offset_by(interval, 1)), substeps);
    for (int i = 0; i < count; i++)
        solution[i] = u[i];
    frit_scan_end(scan, u, solution, count);
    for (int i = 0; i < count; i++) {
        frit_check(frit_isfinite(u[i]), FRIT_ERROR_VALUE, "ode_rk4: the state is not finite");
        Node *pieces[] = {frit_expand_dims(problem.u0[i], FRIT_AXES(0)), solution[i]};
        solution[i] = build_concat(pieces, 2, 0);
    }
    if (problem.call.graph->status)
        clear_list(solution, count);
}
