/* What becomes of a solve that fails: an error, or a report.
 *
 * A report must keep such a solve out of derivatives. A zero cotangent would not do: zero times
 * what a diverging state leaves is NaN, and under vmap that is added to the gradient of every
 * shared parameter. So derivatives are those of a copy of the loop, which starts only if the first
 * has succeeded. Without derivatives the copy is dead. */
#include "ops/ode/ode.h"

#include <inttypes.h>

static Node *lacks_status(const Problem *problem, const SolveOutcome *outcome,
                          frit_ode_status status) {
    return not_equal(outcome->status, status_node(problem, status));
}

void require_success(Problem *problem, const SolveOutcome *outcome) {
    const OpCall *call = &problem->call;
    Node *is_finite = lacks_status(problem, outcome, FRIT_ODE_DIVERGED);
    if (!problem->adapts) {
        call_assert(call, is_finite, FRIT_ERROR_VALUE, "the state is not finite");
        return;
    }
    call_assert(call, is_finite, FRIT_ERROR_VALUE,
                "no step is short enough to keep the state finite and within tolerance%s%s",
                problem->ts->type.dtype == FRIT_FLOAT32 ? " (times in float64 allow shorter ones)"
                                                        : "",
                problem->mass.matrix ? "; or the algebraic equations have no solution near the "
                                       "state, or an index over 1"
                                     : "");
    int64_t max_steps = problem->options->max_steps;
    call_assert(call, lacks_status(problem, outcome, FRIT_ODE_MAX_STEPS), FRIT_ERROR_LIMIT,
                "the solve needs more than max_steps, %" PRId64, max_steps);
    if (problem->method == &tsit5_method)
        call_assert(call, lacks_status(problem, outcome, FRIT_ODE_STIFF), FRIT_ERROR_LIMIT,
                    "the solve needs more than max_steps, %" PRId64
                    ", and the problem looks stiff: use the method rosenbrock",
                    max_steps);
    if (most_events(problem))
        call_assert(call, lacks_status(problem, outcome, FRIT_ODE_MAX_EVENTS), FRIT_ERROR_LIMIT,
                    "there are more than max_events, %" PRId64
                    ". They may come ever faster, as those of a ball that comes to rest do",
                    most_events(problem));
}

/* By id from the loop on, the nodes as they are if the loop takes steps only when `starts`. */
static Node **copy_from_loop(Problem *problem, const Node *loop, Node *starts) {
    Graph *graph = problem->graph;
    int count = graph->nodes.count - loop->id;
    Node **copies = NEW_ARRAY(&problem->arena, Node *, count);
    for (int offset = 0; offset < count; offset++) {
        Node *node = copies[offset] = graph->nodes.items[loop->id + offset];
        if (op_is(node->op, CLASS_EFFECT) || !node->operand_count)
            continue;
        Node **operands = NEW_ARRAY(&problem->arena, Node *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++) {
            int at = node->operands[i]->id - loop->id;
            operands[i] = at < 0 ? node->operands[i] : copies[at];
        }
        if (node == loop)
            operands[LOOP_RUNNING] = both(operands[LOOP_RUNNING], starts);
        copies[offset] = graph_clone(graph, node, operands);
    }
    return copies;
}

typedef struct Rerun {
    const Node *loop;
    Node **copies;
    Node *success;
    Node *factor; /* 1, or NaN if the steps that suit a derivative have run out */
} Rerun;

static Node *copy_of(const Rerun *rerun, Node *node) {
    return node->id < rerun->loop->id ? node : rerun->copies[node->id - rerun->loop->id];
}

static Node *differentiated_by(const Rerun *rerun, Node *value) {
    Node *path = masked(build_broadcast(rerun->success, value->type.shape), copy_of(rerun, value));
    return differentiated_as(value, multiply(path, spread_like(rerun->factor, path)));
}

static Node *is_success(const Problem *problem, Node *status) {
    return less_equal(status, status_node(problem, FRIT_ODE_EVENT));
}

frit_ode_report report_failure(Problem *problem, SolveOutcome *outcome, int first_effect) {
    Node *is_valid = catch_checks(&problem->arena, problem->graph, first_effect, NULL);
    Node *status = build_select(is_valid, outcome->status, status_node(problem, FRIT_ODE_INVALID));
    Rerun rerun = {outcome->loop, .success = is_success(problem, status)};
    rerun.copies = copy_from_loop(problem, outcome->loop, rerun.success);
    Node *t_final = outcome->t_final;
    rerun.factor = build_select(is_success(problem, copy_of(&rerun, outcome->status)),
                                ones_like(t_final), build_like(t_final, NAN));

    Node *ts = problem->ts;
    Node *start = build_entry(ts, build_int64(problem->graph, 0));
    Node *end = build_entry(ts, build_int64(problem->graph, problem->time_count - 1));
    Node *is_reached = is_not(precedes(direction_of(start, end), spread_like(t_final, ts), ts));
    is_reached = either(both(is_reached, spread_like(is_valid, is_reached)),
                        spread_like(rerun.success, is_reached));
    for (int i = 0; i < problem->count; i++) {
        Node *states = outcome->solution[i];
        outcome->solution[i] =
            build_select(spread(is_reached, states->type.shape, all_axes(node_rank(states)) & ~1U),
                         differentiated_by(&rerun, states), build_like(states, NAN));
    }
    return (frit_ode_report){
        rerun.success, status,
        build_select(is_valid, differentiated_by(&rerun, t_final), stop_gradient(start)),
        outcome->steps};
}
