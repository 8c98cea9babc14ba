/* The derivative of a step in which the field jumps with the state, as `where(u < 1, 2, 0.5)` does.
 *
 * The error's control makes such a step short, so the states are right. But the time of the jump
 * moves with the state, and the step's own derivative knows nothing of that. This adds the missing
 * term, which is known as the saltation: the jump in the rates, times the change in its time. */
#include "ir/graph/adaptive.h"
#include "ops/ode/ode.h"
#include "passes/autodiff/autodiff.h"

/* A place on the straight line through a step. */
typedef struct JumpSite {
    State u;
    Node *t;
} JumpSite;

static JumpSite place_along(Problem *problem, const Arc *arc, Node *fraction) {
    State ends[] = {arc->attempt.u, arc->u};
    return (JumpSite){step_by(problem, arc->u, fraction, (double[]){1, -1}, ends, 2),
                      add(arc->t, multiply(fraction, arc->h))};
}

static Node **read_switches(Problem *problem, const Stretch *stretch, JumpSite place) {
    return evaluate_field(problem, problem->in_state.needed, stretch, place.u,
                          time_within(stretch, place.t));
}

static Crossings crossings_of(Problem *problem, const Stretch *stretch, const Arc *arc) {
    Node **before = read_switches(problem, stretch, (JumpSite){arc->u, arc->t});
    Node **after = read_switches(problem, stretch, (JumpSite){arc->attempt.u, add(arc->t, arc->h)});
    return find_crossings(problem, &problem->in_state, before, after);
}

static State rates_having_passed(Problem *problem, const Stretch *stretch,
                                 const Crossings *crossings, Node *passed, JumpSite place) {
    Stretch held = having_passed(problem, *stretch, crossings, passed);
    held.is_checked = false;
    return velocity_at(problem, &held, place.u, place.t);
}

static State difference(Problem *problem, State a, State b) {
    return step_by(problem, NULL, NULL, (double[]){1, -1}, (State[]){a, b}, 2);
}

static Node *total_size(Problem *problem, State x) {
    State sizes = new_state(problem);
    for (int i = 0; i < problem->count; i++)
        sizes[i] = absolute(x[i]);
    return total_of(problem, sizes);
}

/* Most switches leave the field continuous, as that of `where(u > 0, u, 0.1 * u)` does, and a
 * network crosses many in each step. The two sides' rates then meet within the step; at a jump they
 * stay apart. */
Node *has_jumped(Problem *problem, const Stretch *stretch, const Arc *arc) {
    if (!problem->in_state.list.count)
        return NULL;
    Crossings crossings = crossings_of(problem, stretch, arc);
    State apart[3];
    for (int i = 0; i < 3; i++) {
        JumpSite place = place_along(problem, arc, build_like(arc->h, 0.5 * i));
        State before =
            rates_having_passed(problem, stretch, &crossings, zeros_like(crossings.last), place);
        State after = rates_having_passed(problem, stretch, &crossings, crossings.last, place);
        apart[i] = difference(problem, after, before);
    }
    Node *change = add(total_size(problem, difference(problem, apart[0], apart[1])),
                       total_size(problem, difference(problem, apart[2], apart[1])));
    return is_positive(decision(subtract(total_size(problem, apart[1]), change)));
}

/* Zero, with the derivative of the time at which the crossing is reached at these rates. */
static Node *delay_of(Problem *problem, const Stretch *stretch, const Crossings *crossings,
                      Node *number, JumpSite place, State rates) {
    int count = problem->count;
    Node **inputs = NEW_ARRAY(&problem->arena, Node *, count + 1);
    Node **tangents = NEW_ARRAY(&problem->arena, Node *, count + 1);
    for (int i = 0; i <= count; i++) {
        inputs[i] = i < count ? place.u[i] : place.t;
        tangents[i] = i < count ? rates[i] : ones_like(place.t);
    }
    Node **reading = evaluate_field(problem, problem->in_state.needed, NULL, place.u,
                                    time_within(stretch, place.t));
    Node *gap = gap_of(problem, crossings, number, reading);
    Node *slope = NULL;
    stop_if_failed(&problem->arena, problem->graph);
    push_forward(&(Pushforward){problem->graph, inputs, tangents, count + 1, &gap, 1, &slope});
    return slope ? negate(newton_shift(subtract(gap, stop_gradient(gap)), stop_gradient(slope)))
                 : zeros_like(gap);
}

State with_saltation(Problem *problem, const Stretch *stretch, const Arc *arc, Node *jumped) {
    if (!jumped)
        return arc->attempt.u;
    Crossings crossings = crossings_of(problem, stretch, arc);
    int64_t capacity = problem->in_state.expected;
    Region *region = region_begin(build_int64(problem->graph, capacity), jumped, capacity);
    stop_if_failed(&problem->arena, problem->graph);
    region->recomputes = true;
    Node *passed = region_parameter(region, (Type){.dtype = FRIT_INT64});
    Node *number = next_crossing(&crossings, passed);
    JumpSite place = place_along(problem, arc, build_like(arc->h, 0.5));
    State before = rates_having_passed(problem, stretch, &crossings, passed, place);
    State after = rates_having_passed(problem, stretch, &crossings, number, place);
    /* One crossing changes the state that the next is reached from. */
    State sum = new_state(problem);
    for (int i = 0; i < problem->count; i++) {
        sum[i] = region_parameter(region, problem->u0[i]->type);
        place.u[i] = add(place.u[i], sum[i]);
    }
    Node *delay = delay_of(problem, stretch, &crossings, number, place, before);
    State jump = difference(problem, before, after);
    for (int i = 0; i < problem->count; i++)
        region_set_next(region, LOOP_FIRST_VALUE + 1 + i,
                        add(sum[i], multiply(spread_like(delay, sum[i]), stop_gradient(jump[i]))));
    region_set_next(region, LOOP_FIRST_VALUE, number);
    region_set_next(region, LOOP_RUNNING, less(number, crossings.last));
    Node *loop = region_end(region);

    State u = new_state(problem);
    for (int i = 0; i < problem->count; i++)
        u[i] =
            differentiated_as(arc->attempt.u[i],
                              add(arc->attempt.u[i], build_result(loop, LOOP_FIRST_VALUE + 1 + i)));
    return u;
}
