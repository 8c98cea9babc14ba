/* Events: finding the first zero of the conditions along a step's polynomial, and ending there.
 *
 * A step may hold any number of zeros: that of a falling ball has no error, and so grows without
 * bound. So the search walks along it in intervals of its own, each so short that the values and
 * slopes at its ends leave no room for a zero. The intervals close in on a zero by the secant
 * method, until they are neighbouring floats. That time gets its derivatives from the implicit
 * function theorem.
 *
 * After an event its condition is zero only to within rounding, so its sign says nothing. The side
 * that it counts as being on is carried, and is taken from its slope. */
#include "ir/graph/adaptive.h"
#include "ops/ode/ode.h"

#include <inttypes.h>

/* ---- Tracing ---- */

static bool check_events(const Problem *problem) {
    const frit_ode_options *options = problem->options;
    const OpCall *call = &problem->call;
    if (options->event_count < 0 || !options->events)
        return call_refuse(call, FRIT_ERROR_VALUE,
                           "the list of events is NULL, or its count negative");
    if (options->max_events < 0 || options->max_events > MAX_ELEMENTS)
        return call_refuse(call, FRIT_ERROR_VALUE,
                           "max_events must be from 1 to 2^48, not %" PRId64, options->max_events);
    for (int k = 0; k < options->event_count; k++) {
        const frit_ode_event *event = &options->events[k];
        if (!event->condition || event->direction < -1 || event->direction > 1)
            return call_refuse(call, FRIT_ERROR_VALUE,
                               "event %d needs a condition, and a direction of -1, 0 or 1", k);
    }
    return true;
}

static bool trace_conditions(Problem *problem) {
    const OpCall *call = &problem->call;
    int count = problem->options->event_count;
    Node **values = call_new_list(call, count);
    Tracing tracing = begin_function(problem);
    for (int k = 0; k < count && !problem->graph->status; k++) {
        const frit_ode_event *event = &problem->options->events[k];
        Node *value = event->condition(tracing.u, tracing.t, problem->count, event->user);
        if (call_check_list(call, "conditions", &value, 1) &&
            (node_elements(value) != 1 || !node_is_float(value)))
            call_fail(call, FRIT_ERROR_TYPE,
                      "the condition of event %d is %s, but must be one float, which is zero at "
                      "the event",
                      k, type_text(&value->type).chars);
        values[k] = build_reshape(convert(call, value, problem->ts->type.dtype), FRIT_SHAPE(1));
    }
    if (!problem->graph->status)
        region_output(tracing.region, count > 1 ? build_concat(values, count, 0) : values[0]);
    return end_function(tracing, &problem->conditions);
}

static bool trace_affect(Problem *problem, const frit_ode_event *event, StateFunction *affect) {
    State next = call_new_list(&problem->call, problem->count);
    Tracing tracing = begin_function(problem);
    if (!problem->graph->status)
        event->affect(tracing.u, tracing.t, next, problem->count, event->user);
    give_state(problem, tracing.region, "new value", next);
    return end_function(tracing, affect);
}

bool trace_events(Problem *problem) {
    const frit_ode_options *options = problem->options;
    if (!options->event_count)
        return true;
    if (!check_events(problem) || !trace_conditions(problem))
        return false;
    problem->affects = NEW_ARRAY(&problem->graph->arena, StateFunction, options->event_count);
    if (!problem->affects)
        return graph_adopt_failure(problem->graph) != NULL;
    for (int k = 0; k < options->event_count; k++)
        if (options->events[k].affect &&
            !trace_affect(problem, &options->events[k], &problem->affects[k]))
            return false;
    return true;
}

void analyse_events(Problem *problem) {
    if (problem->options->event_count)
        analyse_function(problem, &problem->conditions, 1);
    for (int k = 0; k < problem->options->event_count; k++)
        if (problem->affects[k].graph)
            analyse_function(problem, &problem->affects[k], problem->count);
}

int64_t most_events(const Problem *problem) {
    enum { USUAL = 1024 };
    for (int k = 0; k < problem->options->event_count; k++)
        if (problem->affects[k].graph)
            return problem->options->max_events ? problem->options->max_events : USUAL;
    return 0;
}

static Node *has_fired(Node *fired, int event) {
    return build_reshape(slice_along(fired, 0, event, 1), FRIT_SCALAR);
}

Node *ends_solve(const Problem *problem, Node *fired) {
    Node *ends = NULL;
    for (int k = 0; k < problem->options->event_count; k++)
        if (!problem->affects[k].graph)
            ends = combine_optional(OP_OR, ends, has_fired(fired, k));
    return ends;
}

/* ---- The search ---- */

typedef struct EventSearch {
    Problem *problem;
    const Arc *arc;
    Node *direction; /* of time */
    Node *chosen;    /* for a root, the one event whose condition counts */
    bool is_checked;
} EventSearch;

/* The conditions at one time, and how fast they change as the solve goes on. */
typedef struct EventReading {
    Node *values, *slopes;
} EventReading;

static Node *conditions_at(Node *t, const void *context) {
    const EventSearch *s = context;
    State u = state_on_arc(s->problem, s->arc, subtract(t, s->arc->t));
    Stretch plain = {.is_checked = s->is_checked, .is_literal = true};
    return values_of(s->problem, &s->problem->conditions, 1, &plain, u, t)[0];
}

static EventReading read_at(const EventSearch *s, Node *t) {
    Node *values = NULL;
    Node *slopes = slope_in_time(s->problem, conditions_at, s, t, &values);
    return (EventReading){stop_gradient(values),
                          stop_gradient(multiply(slopes, spread_like(s->direction, slopes)))};
}

/* With the state's own velocity, which Rosenbrock's polynomial has only to within its error. */
static EventReading read_start(EventSearch s, Stretch stretch) {
    Arc arc = *s.arc;
    arc.attempt.dense = arena_copy(&s.problem->arena, arc.attempt.dense,
                                   (size_t)s.problem->method->dense_count * sizeof(State));
    stretch.is_checked = s.is_checked = false;
    arc.attempt.dense[0] = velocity_at(s.problem, &stretch, arc.u, arc.t);
    s.arc = &arc;
    return read_at(&s, stop_gradient(arc.t));
}

static Node *for_each(Node *flag, const Node *like) {
    return like ? build_broadcast(flag, like->type.shape) : NULL;
}

/* 0 for NaN. */
static Node *sign_of(Node *x) {
    return build_select(is_positive(x), ones_like(x), masked(is_negative(x), build_like(x, -1)));
}

EventWatch first_watch(const Problem *problem) {
    Type type = {problem->ts->type.dtype, FRIT_SHAPE(problem->options->event_count)};
    Node *zeros = build_filled(problem->graph, type, 0);
    return (EventWatch){zeros, build_like(zeros, NAN), zeros, is_positive(zeros)};
}

/* Takes the sides anew for the conditions that a new state has moved. One that fired without having
 * left zero keeps its side: it fires until max_events ends the solve, where a ball at rest would
 * otherwise fall through its floor. */
static EventWatch after_jump(EventWatch watch, EventReading start, Node *is_fresh) {
    Node *has_moved = both(for_each(is_fresh, watch.last), not_equal(start.values, watch.last));
    Node *is_near = less_equal(absolute(start.values), watch.slack);
    Node *heading = sign_of(start.slopes);
    heading = build_select(either(watch.is_on_surface, is_zero(heading)), watch.side, heading);
    watch.side =
        build_select(has_moved, build_select(is_near, heading, sign_of(start.values)), watch.side);
    watch.is_on_surface = build_select(has_moved, is_near, watch.is_on_surface);
    return watch;
}

/* For each event, whether it is wanted by a condition that leaves this side. */
static Node *is_wanted(const Problem *problem, Node *side) {
    int count = problem->options->event_count;
    Node *wanted = NULL;
    for (int k = 0; k < count; k++) {
        Node *own = slice_along(side, 0, k, 1);
        own = less_equal(scale(own, problem->options->events[k].direction), zeros_like(own));
        wanted = wanted ? build_concat((Node *[]){wanted, own}, 2, 0) : own;
    }
    return wanted;
}

/* What the two ends of an interval say of each condition within it. */
typedef struct IntervalVerdict {
    Node *crosses, *fires;
    Node *is_clear;   /* of any zero that is wanted, or that the sides would miss */
    Node *next_share; /* of the interval, to try if it is not clear */
} IntervalVerdict;

/* A cubic with these ends strays from its chord by at most a quarter of `bend`. */
static IntervalVerdict judge(const Problem *problem, EventReading from, EventReading to, Node *side,
                             Node *width) {
    Node *rise = subtract(to.values, from.values);
    Node *bend = larger(absolute(subtract(rise, multiply(spread_like(width, rise), from.slopes))),
                        absolute(subtract(rise, multiply(spread_like(width, rise), to.slopes))));
    Node *is_bent = less(absolute(rise), scale(bend, 2));
    Node *is_over = is_not(is_positive(multiply(side, to.values)));
    Node *is_close = either(less(smaller(absolute(from.values), absolute(to.values)), bend),
                            is_negative(multiply(from.values, to.values)));
    Node *is_doubtful = both(is_bent, is_close);
    Node *has_left =
        either(is_positive(multiply(side, from.values)), is_negative(multiply(side, to.slopes)));
    IntervalVerdict verdict = {.crosses = both(both(is_over, has_left), is_not(is_nan(to.values)))};
    verdict.fires = both(verdict.crosses, is_wanted(problem, side));
    verdict.is_clear = is_not(reduce_all(OP_MAX, either(is_doubtful, verdict.fires)));

    /* The secant's zero may be a little late, and must not be tried for ever. */
    Node *secant = at_most(negate(divide(from.values, rise)), 0.99);
    Node *half = build_like(secant, 0.5);
    Node *shares =
        build_select(verdict.fires, build_select(is_nan(secant), half, secant), ones_like(half));
    verdict.next_share = reduce_all(OP_MIN, build_select(is_doubtful, half, shares));
    return verdict;
}

Sighting find_event(Problem *problem, const Stretch *stretch, const Arc *arc, EventWatch watch,
                    Node *is_fresh, Node *accepted) {
    enum { TIME = LOOP_FIRST_VALUE, WIDTH, VALUES, SLOPES, SIDE, IS_ON_SURFACE, FIRED, SLACK };
    /* If they run out, the step ends where the search has come to. Halving takes about 100. */
    enum { MOST_INTERVALS = 512 };
    Node *start = stop_gradient(arc->t);
    Node *end = stop_gradient(stretch->next.t);
    EventSearch s = {problem, arc, direction_of(start, end), .is_checked = true};
    EventReading from = read_start(s, *stretch);
    watch = after_jump(watch, from, is_fresh);
    Node *length = absolute(subtract(end, start));
    Node *none = zeros_like(watch.is_on_surface);
    Node *zeros = zeros_like(watch.side);

    Region *region = region_begin(build_int64(problem->graph, MOST_INTERVALS),
                                  both(accepted, is_positive(length)), MOST_INTERVALS);
    Node *t = region_carry(region, start);
    /* This share of the least step rounds to the next float. */
    Node *least = scale(least_step(t, length), 0.6);
    Node *width = larger(region_carry(region, length), least);
    from.values = region_carry(region, from.values);
    from.slopes = region_carry(region, from.slopes);
    Node *side = region_carry(region, watch.side);
    Node *is_on_surface = region_carry(region, watch.is_on_surface);
    region_carry(region, none);
    region_carry(region, zeros);
    Node *later = add(t, multiply(s.direction, width));
    later = build_select(precedes(s.direction, later, end), later, end);
    width = smaller(width, absolute(subtract(end, t)));
    EventReading to = read_at(&s, later);
    IntervalVerdict verdict = judge(problem, from, to, side, absolute(subtract(later, t)));

    Node *moves = either(verdict.is_clear, less_equal(width, least));
    Node *each_moves = for_each(moves, side);
    Node *fired = both(each_moves, verdict.fires);
    Node *flips = both(verdict.crosses, is_not(fired));
    Node *next_side =
        build_select(is_zero(side), sign_of(to.values), build_select(flips, negate(side), side));
    Node *is_off = is_positive(multiply(next_side, to.values));
    region_set_next(region, LOOP_RUNNING,
                    is_not(both(moves, either(equal(later, end), reduce_all(OP_MAX, fired)))));
    region_set_next(region, TIME, build_select(moves, later, t));
    region_set_next(region, WIDTH,
                    multiply(width, build_select(moves, build_like(width, 2), verdict.next_share)));
    region_set_next(region, VALUES, build_select(each_moves, to.values, from.values));
    region_set_next(region, SLOPES, build_select(each_moves, to.slopes, from.slopes));
    region_set_next(region, SIDE, build_select(each_moves, next_side, side));
    region_set_next(region, IS_ON_SURFACE, both(is_on_surface, is_not(both(each_moves, is_off))));
    region_set_next(region, FIRED, fired);
    region_set_next(region, SLACK,
                    masked(fired, scale(add(absolute(from.values), absolute(to.values)), 2)));
    Node *loop = region_end(region);

    Node *last = stop_gradient(build_result(loop, VALUES));
    fired = is_positive(decision(build_cast(build_result(loop, FIRED), FRIT_FLOAT32)));
    return (Sighting){
        decision(build_result(loop, TIME)),
        fired,
        {stop_gradient(build_result(loop, SIDE)), build_select(fired, build_like(last, NAN), last),
         stop_gradient(build_result(loop, SLACK)), build_result(loop, IS_ON_SURFACE)}};
}

/* ---- Ending there ---- */

static Node *chosen_condition(Node *t, const void *context) {
    const EventSearch *s = context;
    return reduce_all(OP_ADD, masked(s->chosen, conditions_at(t, s)));
}

static Node *only_first(Node *flags) {
    if (!flags)
        return NULL;
    Node *numbers = build_iota(flags->graph, (Type){FRIT_INT32, flags->type.shape}, 0);
    Node *first = reduce_all(OP_MIN, build_select(flags, numbers, build_like(numbers, INT32_MAX)));
    return equal(numbers, spread_like(first, numbers));
}

/* A branch that carries the landing, which is replaced with what it sees. */
static Region *begin_branch(Problem *problem, Node *condition, Landing *landing) {
    Region *region = region_begin(build_int64(problem->graph, 1), condition, 1);
    stop_if_failed(&problem->arena, problem->graph);
    region->recomputes = true;
    State u = new_state(problem);
    for (int i = 0; i < problem->count; i++)
        u[i] = region_carry(region, landing->u[i]);
    *landing = (Landing){u, region_carry(region, landing->t)};
    return region;
}

static Landing end_branch(Problem *problem, Region *region, Landing landing) {
    for (int i = 0; i <= problem->count; i++)
        region_set_next(region, LOOP_FIRST_VALUE + i,
                        i < problem->count ? landing.u[i] : landing.t);
    Node *loop = region_end(region);
    State u = new_state(problem);
    for (int i = 0; i < problem->count; i++)
        u[i] = build_result(loop, LOOP_FIRST_VALUE + i);
    return (Landing){u, build_result(loop, LOOP_FIRST_VALUE + problem->count)};
}

Landing land(Problem *problem, const Stretch *stretch, const Arc *arc, const Sighting *sighting,
             Node *accepted) {
    Landing landing = {arc->attempt.u, stretch->next.t};
    Node *is_cut = either(reduce_all(OP_MAX, sighting->fired), not_equal(sighting->t, landing.t));
    Region *cut = begin_branch(problem, both(accepted, is_cut), &landing);
    EventSearch s = {problem, arc, .chosen = only_first(sighting->fired)};
    landing.t = as_root(problem, chosen_condition, &s, sighting->t);
    landing.u = state_on_arc(problem, arc, subtract(landing.t, arc->t));
    for (int k = 0; k < problem->options->event_count; k++) {
        if (!problem->affects[k].graph)
            continue;
        Region *affected = begin_branch(problem, has_fired(sighting->fired, k), &landing);
        landing.u = values_of(problem, &problem->affects[k], problem->count,
                              &(Stretch){.is_checked = stretch->is_checked}, landing.u, landing.t);
        landing = end_branch(problem, affected, landing);
    }
    return end_branch(problem, cut, landing);
}
