/* The loop of an adaptive solve.
 *
 * Each step of the loop is one attempt, traced twice. The first trace gives the values and the
 * tangents, and decides whether to accept. The second, its path (ir/graph/stand_in.h), gives only
 * gradients. It has a length of zero if the attempt is rejected, so that an overflow there cannot
 * reach a gradient. It runs only in the backward pass, so a gradient keeps no more than the state
 * for each step. */
#include "ops/ode/ode.h"

/* The loop's carries. Those that a problem has no use for are NULL. */
typedef struct Carried {
    TimeCursor cursor;
    Node *size; /* of the next attempt, without a sign */
    Node *saved, *sampled;
    Node *status;
    Node *at_limit; /* how many attempts were as long as stability allows */
    Node *is_fresh; /* the state has been set, or its algebraic equations may have switched */
    Node *event_count, *event_time;
    EventWatch watch;
    State u, rates, solution;
} Carried;

typedef VEC(Node **) CarrySlots;

/* Where the carries are, in the order of their positions. */
static CarrySlots slots_of(Problem *problem, Carried *c) {
    Node **scalars[] = {&c->cursor.t,    &c->cursor.clock, &c->cursor.passed,
                        &c->size,        &c->saved,        &c->sampled,
                        &c->status,      &c->at_limit,     &c->is_fresh,
                        &c->event_count, &c->event_time,   &c->watch.side,
                        &c->watch.last,  &c->watch.slack,  &c->watch.is_on_surface};
    State *lists[] = {&c->u, &c->rates, &c->solution};
    CarrySlots slots = {0};
    stop_if_failed(&problem->arena, problem->graph);
    for (int k = 0; k < COUNT_OF(scalars); k++)
        if (*scalars[k])
            (void)VEC_PUSH(&problem->arena, slots, scalars[k]);
    for (int k = 0; k < COUNT_OF(lists); k++) {
        if (!*lists[k])
            continue;
        *lists[k] = arena_copy(&problem->arena, *lists[k], (size_t)problem->count * sizeof(Node *));
        for (int i = 0; i < problem->count; i++)
            (void)VEC_PUSH(&problem->arena, slots, &(*lists[k])[i]);
    }
    return slots;
}

/* NULL if `old` is. */
static Node *if_accepted(Node *accepted, Node *tried, Node *old) {
    return old ? build_select(build_broadcast(accepted, old->type.shape), tried, old) : NULL;
}

/* A step starts with the rates that the last one ended with, if there are any. */
static Arc try_step(Problem *problem, const Stretch *stretch, State u, State last_rates) {
    Stretch start = *stretch;
    start.is_checked = !last_rates;
    State rates = rates_at(problem, &start, u, start.t);
    for (int i = 0; last_rates && i < problem->count; i++)
        rates[i] = differentiated_as(last_rates[i], rates[i]);
    return (Arc){stretch->t, stretch->h, u, rates,
                 problem->method->attempt(problem, stretch, u, rates)};
}

static Arc retrace_step(Problem *problem, Stretch stretch, State u, Node *accepted) {
    stretch.h = masked(accepted, stretch.h);
    stretch.is_checked = false;
    State rates = rates_at(problem, &stretch, u, stretch.t);
    return (Arc){stretch.t, stretch.h, u, rates,
                 problem->method->attempt(problem, &stretch, u, rates)};
}

/* An attempt, and what is to be carried on from it. */
typedef struct Advance {
    SolverState progress;
    Node *has_arrived; /* it was accepted, and no event came before its end */
    Carried next;
} Advance;

static void count_if(Node **count, Node *flag) {
    *count = add(*count, spread_like(flag, *count));
}

static void set_status_if(const Problem *problem, Carried *next, Node *flag,
                          frit_ode_status status) {
    next->status = build_select(flag, status_node(problem, status), next->status);
}

/* Ends the attempt at its first event, if it has one. */
static void meet_events(const Controller *c, const Stretch *stretch, const Carried *now,
                        Advance *a) {
    Problem *problem = c->problem;
    SolverState *progress = &a->progress;
    Node *accepted = progress->accepted;
    Node *end = stop_gradient(stretch->next.t);
    Sighting sighting =
        find_event(problem, stretch, &progress->tried, now->watch, now->is_fresh, accepted);
    Stretch unchecked = *stretch;
    unchecked.is_checked = false;
    Landing tried = land(problem, stretch, &progress->tried, &sighting, accepted);
    Landing path = land(problem, &unchecked, &progress->path, &sighting, accepted);
    progress->tried.attempt.u = tried.u;
    progress->path.attempt.u = path.u;

    Carried *next = &a->next;
    Node *has_fired = reduce_all(OP_MAX, sighting.fired);
    a->has_arrived = both(accepted, equal(sighting.t, end));
    next->cursor.t = differentiated_as(sighting.t, transposed_as(tried.t, path.t));
    next->cursor.clock = build_select(a->has_arrived, next->cursor.clock, sighting.t);
    next->watch = sighting.next;
    next->is_fresh = either(next->is_fresh, has_fired);
    next->event_time = build_select(has_fired, sighting.t, now->event_time);
    progress->event_time = now->event_time;
    /* As a ball comes to rest the steps shrink with its bounces, or rounding would swamp those. */
    Node *taken = stop_gradient(absolute(subtract(sighting.t, stretch->t)));
    Node *fitting = smaller(
        next->size, larger(scale(taken, 10), scale(stop_gradient(absolute(stretch->h)), 0.2)));
    next->size = build_select(has_fired, fitting, next->size);

    count_if(&next->event_count, has_fired);
    set_status_if(problem, next,
                  less(build_int64(problem->graph, most_events(problem)), next->event_count),
                  FRIT_ODE_MAX_EVENTS);
    progress->is_halted = ends_solve(problem, sighting.fired);
    if (progress->is_halted)
        set_status_if(problem, next, progress->is_halted, FRIT_ODE_EVENT);
}

/* Puts back what a rejected attempt must not change. */
static void keep_if_accepted(Problem *problem, const Carried *now, Advance *a) {
    Carried *next = &a->next;
    Node *accepted = a->progress.accepted;
    const Arc *tried = &a->progress.tried;
    next->cursor = (TimeCursor){if_accepted(accepted, next->cursor.t, now->cursor.t),
                                if_accepted(accepted, next->cursor.clock, now->cursor.clock),
                                if_accepted(accepted, next->cursor.passed, now->cursor.passed)};
    next->is_fresh = if_accepted(accepted, next->is_fresh, now->is_fresh);
    next->watch =
        (EventWatch){if_accepted(accepted, next->watch.side, now->watch.side),
                     if_accepted(accepted, next->watch.last, now->watch.last),
                     if_accepted(accepted, next->watch.slack, now->watch.slack),
                     if_accepted(accepted, next->watch.is_on_surface, now->watch.is_on_surface)};
    next->u = new_state(problem);
    next->rates = now->rates ? new_state(problem) : NULL;
    for (int i = 0; i < problem->count; i++) {
        next->u[i] = transposed_as(if_accepted(accepted, tried->attempt.u[i], tried->u[i]),
                                   a->progress.path.attempt.u[i]);
        if (now->rates)
            next->rates[i] =
                stop_gradient(if_accepted(accepted, tried->attempt.rates[i], now->rates[i]));
    }
}

static Advance attempt_step(const Controller *c, const Stretch *stretch, const Carried *now,
                            Node *is_forced) {
    Problem *problem = c->problem;
    Node *length = stop_gradient(absolute(stretch->h));
    Node *may_shrink = less(scale(least_step(stop_gradient(stretch->t), c->span), 2), length);
    State u = made_consistent(problem, stretch, now->u, now->is_fresh);
    Arc tried = try_step(problem, stretch, u, now->rates);
    Node *error = error_of(c, &tried, may_shrink);
    Node *accepted = less_equal(error, ones_like(error));
    Arc path = retrace_step(problem, *stretch, u, accepted);
    Node *jumped = has_jumped(problem, stretch, &tried);
    jumped = jumped ? both(accepted, jumped) : NULL;
    tried.attempt.u = with_saltation(problem, stretch, &tried, jumped);
    path.attempt.u = with_saltation(problem, stretch, &path, jumped);

    Advance a = {{tried, path, accepted, .direction = c->direction}, accepted, *now};
    a.next.cursor = stretch->next;
    /* A size of a few roundings of the time may round up to the length that has just failed. */
    Node *basis = build_select(accepted, length, smaller(length, now->size));
    /* A step that was cut short says little about a longer one, so the size does not fall after it.
     */
    a.next.size = larger(next_size(c, basis, error), masked(both(accepted, is_forced), now->size));
    a.next.status =
        masked(is_not(either(accepted, may_shrink)), status_node(problem, FRIT_ODE_DIVERGED));
    if (now->is_fresh)
        a.next.is_fresh = both(stretch->is_cut, build_bool(problem->graph, problem->mass.matrix));
    if (tried.attempt.is_at_limit)
        count_if(&a.next.at_limit, tried.attempt.is_at_limit);
    return a;
}

/* Replaces the carries with their next values, and returns whether the loop goes on. */
static Node *trace_step(const Controller *c, Carried *now, Node *is_out_of_steps) {
    Problem *problem = c->problem;
    Aim aim = take_aim(c, stop_gradient(now->cursor.t), now->size, now->sampled);
    /* As the time moves with the first, a switch or an event, the step keeps its length. */
    Stretch stretch = stretch_toward(problem, now->cursor,
                                     differentiated_as(aim.time, now->cursor.t), c->direction);
    Advance a = attempt_step(c, &stretch, now, either(stretch.is_cut, aim.is_sample));
    if (problem->options->event_count)
        meet_events(c, &stretch, now, &a);
    keep_if_accepted(problem, now, &a);

    Node *is_on_aim = both(a.has_arrived, is_not(stretch.is_cut));
    Node *has_finished = both(is_on_aim, equal(aim.time, c->end));
    a.progress.is_last = combine_optional(OP_OR, has_finished, a.progress.is_halted);
    a.progress.later = a.next.cursor.t;
    a.next.saved = save_progress(problem, &a.progress, a.next.solution, now->saved);
    count_if(&a.next.sampled, both(is_on_aim, aim.is_sample));
    Node *goes_on = both(is_not(has_finished), is_zero(a.next.status));
    /* A derivative fails the call if its loop is still running when it ends. */
    if (problem->reports) {
        set_status_if(problem, &a.next, both(goes_on, is_out_of_steps), FRIT_ODE_MAX_STEPS);
        goes_on = both(goes_on, is_not(is_out_of_steps));
    }
    *now = a.next;
    return goes_on;
}

/* max_steps, plus the steps that are forced to end at a sample time, a switch or an event. */
static int64_t most_attempts(const Problem *problem) {
    int64_t forced = problem->in_time.expected + most_events(problem) +
                     (problem->field.reads_time ? problem->time_count - 1 : 0);
    return min64(problem->options->max_steps, INT64_MAX - forced) + forced;
}

static Carried first_carried(const Controller *c) {
    Problem *problem = c->problem;
    Stretch whole = whole_stretch(c->start, c->end);
    State rates = rates_at(problem, &whole, problem->u0, c->start);
    for (int i = 0; i < problem->count; i++)
        rates[i] = stop_gradient(rates[i]);
    Node *zero = build_int64(problem->graph, 0);
    bool has_events = problem->options->event_count;
    bool is_smooth = !problem->in_time.list.count && !has_events;
    Carried first = {.cursor = {build_entry(problem->ts, zero), c->start, zero},
                     .size = first_size(c, &whole, rates),
                     .saved = zero,
                     .sampled = zero,
                     .status = status_node(problem, FRIT_ODE_FINISHED),
                     .at_limit = zero,
                     .u = problem->u0,
                     .rates = is_smooth && problem->method->ends_with_rates ? rates : NULL,
                     .solution = first_solution(problem)};
    if (has_events || problem->mass.matrix)
        first.is_fresh = build_bool(problem->graph, true);
    if (has_events) {
        first.event_count = zero;
        first.event_time = build_like(c->start, NAN);
        first.watch = first_watch(problem);
    }
    return first;
}

static SolveOutcome read_outcome(const Problem *problem, Node *loop, Carried *last) {
    Node *steps = build_result(loop, LOOP_COUNTER);
    set_status_if(problem, last, build_result(loop, LOOP_RUNNING), FRIT_ODE_MAX_STEPS);
    /* A quarter is enough, since a stiff problem may spend most steps on its fast phases. */
    Node *is_stiff = both(equal(last->status, status_node(problem, FRIT_ODE_MAX_STEPS)),
                          less(steps, scale(last->at_limit, 4)));
    set_status_if(problem, last, is_stiff, FRIT_ODE_STIFF);
    Node *end = build_entry(problem->ts, build_int64(problem->graph, problem->time_count - 1));
    return (SolveOutcome){loop, last->solution, last->status,
                          build_select(is_zero(last->status), end, last->cursor.t), steps};
}

SolveOutcome solve_adaptive(Problem *problem) {
    Controller c = new_controller(problem);
    Carried carried = first_carried(&c);
    int64_t capacity = most_attempts(problem);
    Region *region = region_begin(build_int64(problem->graph, capacity),
                                  build_bool(problem->graph, problem->time_count > 1), capacity);
    CarrySlots slots = slots_of(problem, &carried);
    region->recomputes = true;
    VEC_EACH (slot, slots)
        **slot = region_carry(region, **slot);
    Node *is_out_of_steps =
        equal(region_current(region, LOOP_COUNTER), build_int64(problem->graph, capacity - 1));
    region_set_next(region, LOOP_RUNNING, trace_step(&c, &carried, is_out_of_steps));
    slots = slots_of(problem, &carried);
    for (int k = 0; k < slots.count; k++)
        region_set_next(region, LOOP_FIRST_VALUE + k, *slots.items[k]);
    Node *loop = region_end(region);
    for (int k = 0; k < slots.count; k++)
        *slots.items[k] = build_result(loop, LOOP_FIRST_VALUE + k);
    return read_outcome(problem, loop, &carried);
}
