/* Ending a step where the field switches in time.
 *
 * Bisection finds the two neighbouring floats between which the field changes, so each step reads
 * it on its own side. The end of such a step has the derivative of the switch's time, by the
 * implicit function theorem. Crossings at one time are passed one by one, with steps of no length
 * between. */
#include "ir/graph/adaptive.h"
#include "ops/ode/ode.h"
#include "passes/autodiff/autodiff.h"

static Node **read_switches(Problem *problem, Node *t) {
    return evaluate_field(problem, problem->in_time.needed, NULL, NULL, t);
}

/* The times just before and just after a switch. If there is none, both are the end of the search.
 */
typedef struct Bracket {
    Node *before, *after;
} Bracket;

static Bracket bisect(Problem *problem, Node *from, Node *to) {
    enum { HALVINGS = 64 }; /* more than a float64 has digits; only a switch at 0 needs them all */
    Node **start = read_switches(problem, from);
    Node *is_found = any_flips(problem, &problem->in_time, start, read_switches(problem, to));
    Region *region = region_begin(build_int64(problem->graph, HALVINGS), is_found, HALVINGS);
    Node *before = region_carry(region, from);
    Node *after = region_carry(region, to);
    Node *middle = add(before, scale(subtract(after, before), 0.5));
    Node *has_flipped =
        any_flips(problem, &problem->in_time, start, read_switches(problem, middle));
    region_set_next(region, LOOP_RUNNING,
                    both(not_equal(middle, before), not_equal(middle, after)));
    region_set_next(region, LOOP_FIRST_VALUE, build_select(has_flipped, before, middle));
    region_set_next(region, LOOP_FIRST_VALUE + 1, build_select(has_flipped, middle, after));
    Node *loop = region_end(region);
    return (Bracket){decision(build_select(is_found, build_result(loop, LOOP_FIRST_VALUE), to)),
                     decision(build_result(loop, LOOP_FIRST_VALUE + 1))};
}

Node *slope_in_time(Problem *problem, TimeFunction *function, const void *context, Node *t,
                    Node **value) {
    t = build_unary(OP_VARIABLE, t);
    *value = function(t, context);
    Node *one = ones_like(t);
    Node *slope = NULL;
    stop_if_failed(&problem->arena, problem->graph);
    push_forward(&(Pushforward){problem->graph, &t, &one, 1, value, 1, &slope});
    return slope ? slope : zeros_like(*value);
}

/* Each of Newton's steps from the root doubles the orders that are right. */
Node *as_root(Problem *problem, TimeFunction *gap, const void *context, Node *t) {
    Node *root = t;
    for (int round = 0; round < 2; round++) {
        Node *value = NULL;
        Node *slope = slope_in_time(problem, gap, context, root, &value);
        Node *shift = newton_shift(subtract(value, stop_gradient(value)), slope);
        root = differentiated_as(t, subtract(root, shift));
    }
    return root;
}

typedef struct Crossing {
    Problem *problem;
    const Crossings *all;
    Node *number;
} Crossing;

static Node *gap_at(Node *t, const void *context) {
    const Crossing *c = context;
    return gap_of(c->problem, c->all, c->number, read_switches(c->problem, t));
}

/* The bracket's end that is the crossing, with the derivatives of a root of the gap. */
static Node *crossing_time(Problem *problem, Bracket bracket, const Crossings *crossings,
                           Node *number) {
    Crossing crossing = {problem, crossings, number};
    Node *is_on_it = is_zero(gap_at(bracket.before, &crossing));
    return differentiated_as(build_select(is_on_it, bracket.before, bracket.after),
                             as_root(problem, gap_at, &crossing, bracket.before));
}

Stretch whole_stretch(Node *t, Node *end) {
    return (Stretch){.t = t,
                     .h = subtract(end, t),
                     .earliest = stop_gradient(smaller(t, end)),
                     .latest = stop_gradient(larger(t, end)),
                     .is_checked = true,
                     .next = {end, stop_gradient(end), NULL}};
}

static Node *later_of(Node *direction, Node *a, Node *b) {
    return build_select(precedes(direction, a, b), b, a);
}

Stretch stretch_toward(Problem *problem, TimeCursor cursor, Node *target, Node *direction) {
    if (!problem->in_time.list.count) {
        Stretch stretch = whole_stretch(cursor.t, target);
        stretch.is_cut = build_bool(problem->graph, false);
        stretch.next.passed = cursor.passed;
        return stretch;
    }
    Bracket bracket =
        bisect(problem, cursor.clock, later_of(direction, cursor.clock, stop_gradient(target)));
    Node **before = read_switches(problem, bracket.before);
    Crossings crossings =
        find_crossings(problem, &problem->in_time, before, read_switches(problem, bracket.after));
    Node *number = next_crossing(&crossings, cursor.passed);
    Node *crossing = crossing_time(problem, bracket, &crossings, number);
    crossing = differentiated_as(later_of(direction, cursor.t, crossing), crossing);

    Node *is_cut = not_equal(bracket.before, bracket.after);
    Node *end = build_select(is_cut, crossing, target);
    Node *has_more = less(number, crossings.last);
    Stretch stretch = {.t = cursor.t,
                       .h = subtract(end, cursor.t),
                       .earliest = smaller(cursor.clock, bracket.before),
                       .latest = larger(cursor.clock, bracket.before),
                       .is_checked = true,
                       .is_cut = is_cut,
                       .next = {end, build_select(has_more, bracket.before, bracket.after),
                                masked(has_more, number)}};
    return having_passed(problem, stretch, &crossings, cursor.passed);
}
