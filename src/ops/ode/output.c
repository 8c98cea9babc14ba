/* The states at the times that were asked for, from the polynomial that each step follows. */
#include "ops/ode/ode.h"

State first_solution(Problem *problem) {
    State solution = new_state(problem);
    for (int i = 0; i < problem->count; i++) {
        Node *row = frit_expand_dims(problem->u0[i], FRIT_AXES(0));
        Shape shape = frit_value_shape(row);
        shape.dims[0] = problem->time_count;
        solution[i] = build_broadcast(row, shape);
    }
    return solution;
}

/* A step covers both its ends, so that one of no length still gives a slope by the time. But the
 * time of an event belongs to the step before. */
static Node *is_covered(const SolverState *progress, Node *times) {
    Node *is_early = precedes(progress->direction, times, spread_like(progress->tried.t, times));
    if (progress->event_time)
        is_early = either(is_early, equal(times, spread_like(progress->event_time, times)));
    Node *is_late = precedes(progress->direction, spread_like(progress->later, times), times);
    is_late = both(is_late, spread_like(is_not(progress->is_last), is_late));
    return both(spread_like(progress->accepted, is_late), is_not(either(is_early, is_late)));
}

/* Since the start of the step. Time stands still once an event has ended the solve. */
static Node *elapsed_at(const SolverState *progress, Node *times) {
    if (progress->is_halted) {
        Node *later = spread_like(progress->later, times);
        Node *is_late = precedes(progress->direction, later, times);
        times =
            build_select(both(spread_like(progress->is_halted, is_late), is_late), later, times);
    }
    return subtract(times, spread_like(progress->tried.t, times));
}

/* Repeats a value for each time along the axes of an array of the state, in that array's type. */
static Node *along_state(Node *x, const Node *like, frit_dtype dtype) {
    if (!x || !like)
        return NULL;
    AxisSet own = ~all_axes(node_rank(x)) & all_axes(node_rank(like));
    return spread(build_cast(x, dtype), like->type.shape, own);
}

/* Array `i` of the state, at a scalar or a vector of times since the start of the arc. */
static Node *follow_arc(const Problem *problem, const Arc *arc, int i, Node *elapsed,
                        const Node *like) {
    frit_dtype dtype = problem->u0[i]->type.dtype;
    Node *h = build_select(is_zero(arc->h), ones_like(arc->h), arc->h);
    Node *x = along_state(divide(elapsed, spread_like(h, elapsed)), like, dtype);
    int degree = problem->method->dense_count - 1;
    Node *slope = spread_like(arc->attempt.dense[degree][i], like);
    while (degree--)
        slope = add(multiply(slope, x), spread_like(arc->attempt.dense[degree][i], like));
    return add(spread_like(arc->u[i], like), multiply(along_state(elapsed, like, dtype), slope));
}

State state_on_arc(Problem *problem, const Arc *arc, Node *elapsed) {
    State u = new_state(problem);
    for (int i = 0; i < problem->count; i++)
        u[i] = follow_arc(problem, arc, i, elapsed, problem->u0[i]);
    return u;
}

static Node *interpolate(const Problem *problem, const SolverState *progress, int i, Node *elapsed,
                         const Node *like) {
    return transposed_as(follow_arc(problem, &progress->tried, i, elapsed, like),
                         follow_arc(problem, &progress->path, i, elapsed, like));
}

/* A small solution of a few times is rewritten whole at each step under a mask, which fuses with
 * the step. With 40 times an inner loop is already faster, and for an ensemble three times as fast.
 */
static void save_all_at_once(const Problem *problem, const SolverState *progress, State solution) {
    Node *ts = problem->ts;
    Node *covered = is_covered(progress, ts);
    Node *elapsed = masked(covered, elapsed_at(progress, ts));
    for (int i = 0; i < problem->count; i++)
        solution[i] =
            build_select(along_state(covered, solution[i], FRIT_BOOL),
                         interpolate(problem, progress, i, elapsed, solution[i]), solution[i]);
}

static Node *save_one_by_one(const Problem *problem, const SolverState *progress, State solution,
                             Node *saved) {
    Node *left = subtract(build_int64(problem->graph, problem->time_count), saved);
    Region *region = region_begin(left, is_covered(progress, build_entry(problem->ts, saved)),
                                  problem->time_count);
    Node *at = add(saved, region_current(region, LOOP_COUNTER));
    Node *elapsed = elapsed_at(progress, build_entry(problem->ts, at));
    for (int i = 0; i < problem->count; i++) {
        Node *value = interpolate(problem, progress, i, elapsed, problem->u0[i]);
        region_set_next(region, LOOP_FIRST_VALUE + i,
                        build_scatter(OP_SELECT, region_carry(region, solution[i]), value, &at, 1));
    }
    region_set_next(region, LOOP_RUNNING,
                    is_covered(progress, build_entry(problem->ts, offset_by(at, 1))));
    Node *loop = region_end(region);
    for (int i = 0; i < problem->count; i++)
        solution[i] = build_result(loop, LOOP_FIRST_VALUE + i);
    return add(saved, build_result(loop, LOOP_COUNTER));
}

static bool has_small_solution(const Problem *problem) {
    enum { SMALL = 1024, FEW_TIMES = 8 };
    int64_t elements = 0;
    for (int i = 0; i < problem->count; i++)
        elements += min64(node_elements(problem->u0[i]), SMALL + 1);
    return problem->time_count <= problem->method->dense_count ||
           (problem->time_count <= FEW_TIMES && elements <= SMALL / problem->time_count);
}

Node *save_progress(Problem *problem, const SolverState *progress, State solution, Node *saved) {
    if (!has_small_solution(problem))
        return save_one_by_one(problem, progress, solution, saved);
    save_all_at_once(problem, progress, solution);
    return saved;
}
