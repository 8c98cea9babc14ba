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

/* The time after `number` steps of an interval. The last ends exactly. */
static Node *time_within_interval(const Problem *problem, Node *interval, Node *number, Node **h) {
    int64_t substeps = problem->options->substeps;
    Node *from = build_entry(problem->ts, interval);
    Node *to = build_entry(problem->ts, offset_by(interval, 1));
    *h = divide(subtract(to, from), build_like(from, (double)substeps));
    return build_select(equal(number, build_int64(problem->graph, substeps)), to,
                        add(from, multiply(spread_like(number, *h), *h)));
}

Node *time_after(const Problem *problem, Node *steps) {
    Node *substeps = build_int64(problem->graph, problem->options->substeps);
    Node *interval = at_most(divide(steps, substeps), (double)problem->time_count - 2);
    Node *h = NULL;
    return time_within_interval(problem, interval, subtract(steps, multiply(interval, substeps)),
                                &h);
}

/* The states at the times, and how many of them are finite. One that is not stays so. */
static SolveOutcome read_outcome(Problem *problem, State last, State later) {
    SolveOutcome outcome = {.solution = new_state(problem)};
    Node *is_good = build_bool(problem->graph, true);
    Node *good_times = NULL;
    for (int i = 0; i < problem->count; i++) {
        Node *pieces[] = {frit_expand_dims(problem->u0[i], FRIT_AXES(0)), later[i]};
        Node *states = outcome.solution[i] = build_concat(pieces, 2, 0);
        stop_if_failed(&problem->arena, problem->graph);
        is_good = both(is_good, reduce_all(OP_MIN, is_finite(last[i])));
        good_times = combine_optional(
            OP_AND, good_times,
            build_reduce(OP_MIN, is_finite(states), all_axes(node_rank(states)) & ~1U));
    }
    Node *reached =
        at_least(offset_by(reduce_all(OP_ADD, build_cast(good_times, FRIT_INT64)), -1), 0);
    outcome.status = masked(is_not(is_good), status_node(problem, FRIT_ODE_DIVERGED));
    outcome.t_final = build_entry(problem->ts, reached);
    outcome.steps = multiply(reached, build_int64(problem->graph, problem->options->substeps));
    return outcome;
}

SolveOutcome take_equal_steps(Problem *problem, EqualStep *step, const void *context, Node **values,
                              int count) {
    Graph *graph = problem->graph;
    int64_t substeps = problem->options->substeps;
    frit_region *outer = frit_scan_begin(graph, problem->time_count - 1, false, values, count);
    Node *interval = frit_loop_position(outer);
    frit_region *inner = frit_scan_begin(graph, substeps, false, values, count);
    stop_if_failed(&problem->arena, graph);
    Node *number = frit_loop_position(inner);
    Node *h = NULL;
    Node *end = time_within_interval(problem, interval, offset_by(number, 1), &h);
    Node *t = add(build_entry(problem->ts, interval), multiply(spread_like(number, h), h));
    Stretch whole = whole_stretch(t, end);
    whole.h = h;
    step(problem, &whole, add(multiply(interval, build_int64(graph, substeps)), number), values,
         context);
    frit_scan_end(inner, values, NULL, 0);
    State later = arena_copy(&problem->arena, values, (size_t)problem->count * sizeof *values);
    frit_scan_end(outer, values, later, problem->count);
    stop_if_failed(&problem->arena, graph);
    SolveOutcome outcome = read_outcome(problem, values, later);
    outcome.loop = later[0]->operands[0];
    return outcome;
}

static void take_step(Problem *problem, const Stretch *stretch, Node *number, Node **u,
                      const void *context) {
    (void)number;
    (void)context;
    State next = problem->in_time.list.count
                     ? step_in_parts(problem, u, stretch->t, stretch->next.t)
                     : step_over(problem, stretch, u);
    for (int i = 0; i < problem->count; i++)
        u[i] = next[i];
}

/* Ranks might cut a step differently, and would then reach a collective unequally often. */
static void refuse_collectives(Problem *problem) {
    VEC_EACH (node, problem->field.graph->nodes)
        if (node_holds(*node, OP_COLLECTIVE))
            call_fail(&problem->call, FRIT_ERROR_UNSUPPORTED,
                      "a field that switches in time cannot hold a collective");
}

SolveOutcome solve_fixed(Problem *problem) {
    if (problem->in_time.list.count)
        refuse_collectives(problem);
    State u = arena_copy(&problem->arena, problem->u0, (size_t)problem->count * sizeof *u);
    return take_equal_steps(problem, take_step, NULL, u, problem->count);
}
