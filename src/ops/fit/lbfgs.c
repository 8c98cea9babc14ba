/* L-BFGS, as in Nocedal and Wright, "Numerical Optimization", chapter 7.
 *
 * The line search lengthens the step while the slope stays steep, and backtracks once a trial has
 * failed. Where values no longer resolve a decrease, the slope decides: these are the approximate
 * Wolfe conditions of Hager and Zhang (2005). No test depends on the scale of the function. It ends
 * when several searches in a row make no progress, so it goes as far as the function's own noise,
 * such as that of an adaptive solve, allows. */
#include "ops/fit/fit.h"
#include "passes/autodiff/autodiff.h"

enum { MEMORY = 10, QUIET_SEARCHES = 3 };
static const double DECREASE = 1e-4, CURVATURE = 0.9; /* Wolfe's two constants */
/* A rise of this share of the value may be noise: some roundings of a float32, or a change in the
 * steps of a solve. Taken for real, it costs a fit of four rates a third more evaluations. */
static const double NOISE = 1e-6;

enum {
    X,
    VALUE,
    GRADIENT,
    REACH,
    /* The line search. The trial point is X + LENGTH * DIRECTION. */
    DIRECTION,
    LENGTH,
    GOOD_LENGTH, /* the longest that is known to decrease the value */
    HAS_BACKED,
    /* The latest changes of X and of GRADIENT, oldest first, and 1 over each pair's product or 0.
     */
    MOVES,
    TURNS,
    WEIGHTS,
    SCALE, /* of the identity that the inverse Hessian starts from */
    /* Progress is a new least value, or a gradient of half the least size. These two count from it.
     */
    LEAST_VALUE,
    LEAST_GRADIENT,
    QUIET,
    HAS_FAILED,
    CARRIES
};

typedef struct Trial {
    Node *x, *value, *gradient;
    Node *is_valid;
} Trial;

static Node *inner(Node *a, Node *b) {
    return reduce_all(OP_ADD, multiply(a, b));
}

/* The gradient is in a branch, since that of a solve that has failed would take all its steps. */
static Trial evaluate(Fit *fit, Node *x) {
    Graph *graph = fit->graph;
    int first_effect = graph->effects.count;
    Trial trial = {.x = build_unary(OP_VARIABLE, x)};
    trial.value = outputs_at(fit, fit->function, trial.x)[0];
    Node *has_value =
        both(catch_checks(&fit->arena, graph, first_effect, trial.x), is_finite(trial.value));

    Region *region = region_begin(build_int64(graph, 1), has_value, 1);
    Node *one = ones_like(trial.value);
    Node *gradient = NULL;
    stop_if_failed(&fit->arena, graph);
    pull_back(&(Pullback){graph, &trial.value, &one, 1, &trial.x, 1, &gradient, NULL});
    Node *has_gradient =
        both(catch_checks(&fit->arena, graph, region->first_effect, NULL), all_finite(gradient));
    region_yield(region, gradient);
    region_yield(region, has_gradient);
    Node *branch = region_end(region);
    trial.gradient = build_result(branch, LOOP_FIRST_VALUE);
    trial.is_valid = build_result(branch, LOOP_FIRST_VALUE + 1);
    return trial;
}

/* What a trial does to the line search. */
typedef struct LineVerdict {
    Node *accepted, *has_stalled;
    Node *is_small; /* the step to it is negligible */
} LineVerdict;

/* Sets the carries of a search that goes on. */
static LineVerdict judge(const Fit *fit, const Trial *trial, Node *is_first, Node *const *now,
                         Node **next) {
    Node *length = now[LENGTH];
    Node *first_slope = inner(now[GRADIENT], now[DIRECTION]);
    Node *slope = inner(trial->gradient, now[DIRECTION]);
    Node *foreseen = multiply(length, first_slope);
    Node *rise = subtract(trial->value, now[VALUE]);
    Node *is_level = less_equal(rise, scale(absolute(now[VALUE]), NOISE));
    Node *decreases = either(less_equal(rise, scale(foreseen, DECREASE)),
                             both(is_level, less_equal(slope, scale(first_slope, -CURVATURE))));
    decreases = both(trial->is_valid, either(is_first, decreases));
    Node *is_steep = less(slope, scale(first_slope, CURVATURE));

    /* To the minimum of a parabola, but by a factor of 2 to 10. */
    Node *share = at_most(divide(foreseen, scale(subtract(foreseen, rise), 2)), 0.5);
    Node *tenth = build_like(share, 0.1);
    share = build_select(both(trial->is_valid, less(tenth, share)), share, tenth);
    Node *good = masked(less(now[GOOD_LENGTH], length), now[GOOD_LENGTH]);
    next[LENGTH] = build_select(decreases, scale(length, 4), larger(multiply(length, share), good));
    next[GOOD_LENGTH] = build_select(decreases, length, good);
    next[HAS_BACKED] = either(now[HAS_BACKED], is_not(decreases));
    Node *is_small = is_negligible(times(length, now[DIRECTION]), now[X], now[REACH], fit->tol);
    return (LineVerdict){both(decreases, either(now[HAS_BACKED], is_not(is_steep))),
                         both(is_not(decreases), both(is_small, is_zero(good))), is_small};
}

static Node *appended(Node *rows, Node *row) {
    return build_concat(
        (Node *[]){slice_along(rows, 0, 1, MEMORY - 1), frit_expand_dims(row, FRIT_AXES(0))}, 2, 0);
}

/* A search that stalls forgets all pairs, so the next is down the gradient. */
static void remember(const Trial *trial, LineVerdict verdict, Node *is_first, Node *const *now,
                     Node **next) {
    Node *move = subtract(trial->x, now[X]);
    Node *turn = subtract(trial->gradient, now[GRADIENT]);
    Node *product = inner(move, turn);
    Node *weight = divide(ones_like(product), product);
    /* The square of the turn alone would overflow or vanish long before the product does. */
    Node *unit = divide(turn, spread_like(largest_of(turn), turn));
    Node *scale_now = divide(inner(move, unit), inner(turn, unit));
    Node *is_convex = both(verdict.accepted, both(both(is_positive(weight), is_finite(weight)),
                                                  is_positive(scale_now)));
    next[MOVES] = choose(is_convex, appended(now[MOVES], move), now[MOVES]);
    next[TURNS] = choose(is_convex, appended(now[TURNS], turn), now[TURNS]);
    next[WEIGHTS] = choose(is_convex, appended(now[WEIGHTS], weight),
                           choose(verdict.has_stalled, zeros_like(now[WEIGHTS]), now[WEIGHTS]));
    Node *unit_step = divide(ones_like(product), at_least(largest_of(trial->gradient),
                                                          least_normal(frit_value_dtype(product))));
    next[SCALE] = build_select(is_first, unit_step, build_select(is_convex, scale_now, now[SCALE]));
}

/* The two-loop recursion. */
static Node *direction_from(Fit *fit, Node *const *state) {
    Node *pairs = build_int64(fit->graph, MEMORY);
    Node *always = build_bool(fit->graph, true);
    Node *downhill = negate(state[GRADIENT]);
    Region *region = region_begin(pairs, always, MEMORY);
    Node *q = region_carry(region, downhill);
    Node *i = offset_by(negate(region_current(region, LOOP_COUNTER)), MEMORY - 1);
    Node *part = multiply(build_entry(state[WEIGHTS], i), inner(build_entry(state[MOVES], i), q));
    region_set_next(region, LOOP_FIRST_VALUE,
                    subtract(q, times(part, build_entry(state[TURNS], i))));
    region_output(region, part);
    Node *back = region_end(region);
    Node *parts = reverse_along(build_history(back, 0), 0);
    q = times(state[SCALE], build_result(back, LOOP_FIRST_VALUE));

    region = region_begin(pairs, always, MEMORY);
    q = region_carry(region, q);
    i = region_current(region, LOOP_COUNTER);
    part = multiply(build_entry(state[WEIGHTS], i), inner(build_entry(state[TURNS], i), q));
    region_set_next(
        region, LOOP_FIRST_VALUE,
        add(q, times(subtract(build_entry(parts, i), part), build_entry(state[MOVES], i))));
    q = build_result(region_end(region), LOOP_FIRST_VALUE);
    return choose(both(all_finite(q), is_positive(inner(q, downhill))), q,
                  times(state[SCALE], downhill));
}

static void note_progress(const Trial *trial, LineVerdict verdict, Node *is_first, Node *const *now,
                          Node **next) {
    Node *size = largest_of(next[GRADIENT]);
    Node *is_record =
        either(less(next[VALUE], now[LEAST_VALUE]), less(scale(size, 2), now[LEAST_GRADIENT]));
    Node *progresses =
        both(verdict.accepted, either(is_first, both(is_record, is_not(verdict.is_small))));
    next[LEAST_VALUE] = smaller(now[LEAST_VALUE], next[VALUE]);
    next[LEAST_GRADIENT] =
        build_select(progresses, smaller(now[LEAST_GRADIENT], size), now[LEAST_GRADIENT]);
    Node *quiet =
        add(now[QUIET], spread_like(either(verdict.accepted, verdict.has_stalled), now[QUIET]));
    next[QUIET] =
        build_select(both(verdict.accepted, is_zero(size)), build_like(quiet, QUIET_SEARCHES),
                     masked(is_not(progresses), quiet));
    next[HAS_FAILED] = both(is_not(progresses), either(now[HAS_FAILED], is_not(trial->is_valid)));
}

static Node *take_step(Fit *fit, Node *is_first, Node *const *now, Node **next) {
    Trial trial = evaluate(fit, add(now[X], times(now[LENGTH], now[DIRECTION])));
    LineVerdict verdict = judge(fit, &trial, is_first, now, next);
    next[X] = choose(verdict.accepted, trial.x, now[X]);
    next[VALUE] = choose(verdict.accepted, trial.value, now[VALUE]);
    next[GRADIENT] = choose(verdict.accepted, trial.gradient, now[GRADIENT]);
    next[REACH] = larger(now[REACH], absolute(next[X]));
    remember(&trial, verdict, is_first, now, next);
    note_progress(&trial, verdict, is_first, now, next);

    Node *has_ended = either(verdict.accepted, verdict.has_stalled);
    next[DIRECTION] = choose(has_ended, direction_from(fit, next), now[DIRECTION]);
    next[LENGTH] = build_select(has_ended, ones_like(now[LENGTH]), next[LENGTH]);
    next[GOOD_LENGTH] = masked(is_not(has_ended), next[GOOD_LENGTH]);
    next[HAS_BACKED] = both(is_not(has_ended), next[HAS_BACKED]);
    return both(either(is_not(is_first), trial.is_valid),
                less(next[QUIET], build_like(next[QUIET], QUIET_SEARCHES)));
}

FitResult minimize_by_lbfgs(Fit *fit) {
    Node *zeros = zeros_like(fit->x0);
    Node *zero = zeros_like(fit->tol);
    Node *infinity = build_like(zero, INFINITY);
    Node *no = build_bool(fit->graph, false);
    Node *rows = build_broadcast(zero, FRIT_SHAPE(MEMORY, node_elements(fit->x0)));
    Node *now[CARRIES] = {[X] = fit->x0,
                          [VALUE] = infinity,
                          [GRADIENT] = zeros,
                          [REACH] = absolute(fit->x0),
                          [DIRECTION] = zeros,
                          [LENGTH] = zero,
                          [GOOD_LENGTH] = zero,
                          [HAS_BACKED] = no,
                          [MOVES] = rows,
                          [TURNS] = rows,
                          [WEIGHTS] = build_broadcast(zero, FRIT_SHAPE(MEMORY)),
                          [SCALE] = zero,
                          [LEAST_VALUE] = infinity,
                          [LEAST_GRADIENT] = infinity,
                          [QUIET] = build_int64(fit->graph, 0),
                          [HAS_FAILED] = no};
    Node *next[CARRIES] = {0};
    Region *region = begin_search(fit, now, CARRIES);
    Node *goes_on = take_step(fit, is_zero(region_current(region, LOOP_COUNTER)), now, next);
    Node *steps = end_search(region, goes_on, next, now, CARRIES);
    Node *is_quiet = equal(now[QUIET], build_like(now[QUIET], QUIET_SEARCHES));
    return (FitResult){now[X], {both(is_quiet, is_not(now[HAS_FAILED])), steps}};
}
