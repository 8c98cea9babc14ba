/* Equal steps from each time to the next. One that holds a switch is taken in parts. */
#include "ops/ode/ode.h"

#include <frit/control.h>

static State step_over(Problem *problem, const Stretch *stretch, State u) {
    State rates = rates_at(problem, stretch, u, stretch->t);
    return problem->method->attempt(problem, stretch, u, rates).u;
}

static State step_in_parts(Problem *problem, State u, Node *t, Node *end) {
    enum { TIME = LOOP_FIRST_VALUE, CLOCK, PASSED, FIRST_ARRAY };
    enum { PERIODIC_SWITCHES = 256 }; /* in one step; a gradient has room for as many states */
    int64_t capacity = problem->in_time.expected + PERIODIC_SWITCHES;
    Node *direction = stop_gradient(direction_of(t, end));
    TimeCursor first = {t, stop_gradient(t), build_int64(problem->graph, 0)};
    Region *region = region_begin(build_int64(problem->graph, capacity),
                                  build_bool(problem->graph, true), capacity);
    stop_if_failed(&problem->arena, problem->graph);
    region->recomputes = true;
    TimeCursor cursor = {.t = region_carry(region, first.t)};
    cursor.clock = region_carry(region, first.clock);
    cursor.passed = region_carry(region, first.passed);
    State state = new_state(problem);
    for (int i = 0; i < problem->count; i++)
        state[i] = region_carry(region, u[i]);

    Stretch stretch = stretch_toward(problem, cursor, end, direction);
    state = step_over(problem, &stretch, state);
    region_set_next(region, LOOP_RUNNING, stretch.is_cut);
    region_set_next(region, TIME, stretch.next.t);
    region_set_next(region, CLOCK, stretch.next.clock);
    region_set_next(region, PASSED, stretch.next.passed);
    for (int i = 0; i < problem->count; i++)
        region_set_next(region, FIRST_ARRAY + i, state[i]);
    Node *loop = region_end(region);
    call_assert(&problem->call, is_not(build_result(loop, LOOP_RUNNING)), FRIT_ERROR_LIMIT,
                "the field switches too often within one step; raise substeps");
    for (int i = 0; i < problem->count; i++)
        state[i] = build_result(loop, FIRST_ARRAY + i);
    return state;
}

static void cross_interval(Problem *problem, State u, Node *from, Node *to) {
    int64_t substeps = problem->options->substeps;
    Node *h = divide(subtract(to, from), build_like(from, (double)substeps));
    frit_region *loop = frit_scan_begin(problem->graph, substeps, false, u, problem->count);
    Node *number = frit_loop_position(loop);
    Node *t = add(from, multiply(spread_like(number, h), h));
    number = offset_by(number, 1);
    Node *end = build_select(equal(number, build_int64(problem->graph, substeps)), to,
                             add(from, multiply(spread_like(number, h), h)));
    Stretch whole = whole_stretch(t, end);
    whole.h = h;
    State next = problem->in_time.list.count ? step_in_parts(problem, u, t, end)
                                             : step_over(problem, &whole, u);
    for (int i = 0; i < problem->count; i++)
        u[i] = next[i];
    frit_scan_end(loop, u, NULL, 0);
}

/* Ranks might cut a step differently, and would then reach a collective unequally often. */
static void refuse_collectives(Problem *problem) {
    VEC_EACH (node, problem->field.graph->nodes)
        if (node_holds(*node, OP_COLLECTIVE))
            call_fail(&problem->call, FRIT_ERROR_UNSUPPORTED,
                      "a field that switches in time cannot hold a collective");
}

void solve_fixed(Problem *problem) {
    if (problem->in_time.list.count)
        refuse_collectives(problem);
    int count = problem->count;
    State u = arena_copy(&problem->arena, problem->u0, (size_t)count * sizeof *u);
    frit_region *scan = frit_scan_begin(problem->graph, problem->time_count - 1, false, u, count);
    stop_if_failed(&problem->arena, problem->graph);
    Node *interval = frit_loop_position(scan);
    cross_interval(problem, u, build_entry(problem->ts, interval),
                   build_entry(problem->ts, offset_by(interval, 1)));
    State later = arena_copy(&problem->arena, u, (size_t)count * sizeof *u);
    frit_scan_end(scan, u, later, count);
    for (int i = 0; i < count; i++) {
        call_assert(&problem->call, frit_isfinite(u[i]), FRIT_ERROR_VALUE,
                    "the state is not finite");
        Node *pieces[] = {frit_expand_dims(problem->u0[i], FRIT_AXES(0)), later[i]};
        problem->solution[i] = build_concat(pieces, 2, 0);
    }
}
