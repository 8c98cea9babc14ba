/* Stochastic equations, in equal steps. */
#include "ops/ode/ode.h"
#include "ops/random/generator.h"

#include <frit/sde.h>
#include <inttypes.h>

typedef struct Stochastic {
    Problem problem;
    frit_sde_method method;
    StateFunction diffusion;
    /* The motion's components: those that general noises share, then one for each element that has
     * its own. */
    Brownian motion;
    int64_t shared;
    Node **solution;
} Stochastic;

static bool is_general(const Node *diffusion, const Node *u) {
    if (node_rank(diffusion) != node_rank(u) + 1)
        return false;
    Shape leading = shape_without(&diffusion->type.shape, 1U << node_rank(u));
    return shape_equal(&leading, &u->type.shape);
}

/* One array's diffusion, with a scalar spread over its shape. This counts its components. */
static Node *take_diffusion(Stochastic *s, int i, Node *given) {
    const OpCall *call = &s->problem.call;
    const Node *u = s->problem.u0[i];
    if (node_is_complex(given) || !(is_general(given, u) || !node_rank(given) ||
                                    shape_equal(&given->type.shape, &u->type.shape)))
        return call_fail(
            call, FRIT_ERROR_VALUE,
            "array %d of the state is %s, but its diffusion is %s. That must be a real "
            "scalar, or have the same shape, or have one more axis for the noises",
            i, type_text(&u->type).chars, type_text(&given->type).chars);
    if (!is_general(given, u)) {
        s->motion.type.shape.dims[0] += node_elements(u);
        return convert_to(call, given, u->type);
    }
    int64_t noises = given->type.shape.dims[node_rank(u)];
    if (s->shared >= 0 && noises != s->shared)
        return call_fail(call, FRIT_ERROR_VALUE,
                         "the diffusions have %" PRId64 " and %" PRId64 " noises", s->shared,
                         noises);
    s->motion.type.shape.dims[0] += s->shared < 0 ? noises : 0;
    s->shared = noises;
    return convert(call, given, u->type.dtype);
}

static bool trace_diffusion(Stochastic *s, const frit_sde *equation) {
    Problem *problem = &s->problem;
    State given = call_new_list(&problem->call, problem->count);
    Tracing tracing = begin_function(problem);
    if (!problem->graph->status)
        equation->diffusion(tracing.u, tracing.t, given, problem->count, equation->user);
    s->motion.type = (Type){common_dtype(problem->u0, problem->count), FRIT_SHAPE(0)};
    s->shared = -1;
    if (!problem->graph->status &&
        call_check_list(&problem->call, "diffusions", given, problem->count))
        for (int i = 0; i < problem->count; i++)
            region_output(tracing.region, take_diffusion(s, i, given[i]));
    s->shared = max64(s->shared, 0);
    return end_function(tracing, &s->diffusion);
}

/* f h + g dW */
static State change_at(const Stochastic *s, const Stretch *stretch, State u, Node *t, Node *noise) {
    Problem *problem = s->motion.problem;
    State change = rates_at(problem, stretch, u, t);
    State diffusion = values_of(problem, &s->diffusion, problem->count, stretch, u, t);
    int64_t next = s->shared;
    for (int i = 0; i < problem->count; i++) {
        Node *g = diffusion[i];
        bool is_shared = is_general(g, problem->u0[i]);
        Node *w = build_cast(
            slice_along(noise, 0, is_shared ? 0 : next, is_shared ? s->shared : node_elements(g)),
            g->type.dtype);
        next += is_shared ? 0 : node_elements(g);
        Node *shock = is_shared
                          ? build_reduce(OP_ADD, multiply(g, build_broadcast(w, g->type.shape)),
                                         1U << (node_rank(g) - 1))
                          : multiply(g, build_reshape(w, g->type.shape));
        change[i] = add(multiply(spread_like(stretch->h, change[i]), change[i]), shock);
    }
    return change;
}

static void take_step(Problem *problem, const Stretch *stretch, Node *number, Node **values,
                      const void *context) {
    const Stochastic *s = context;
    Node *noise = brownian_increment(&s->motion, number, &values[problem->count]);
    State changes[2] = {change_at(s, stretch, values, stretch->t, noise)};
    State next = step_by(problem, values, NULL, (double[]){1}, changes, 1);
    if (s->method == FRIT_SDE_HEUN) {
        changes[1] = change_at(s, stretch, next, stretch->next.t, noise);
        next = step_by(problem, values, NULL, (double[]){0.5, 0.5}, changes, 2);
    }
    for (int i = 0; i < problem->count; i++)
        values[i] = next[i];
}

static void build_solve(void *context) {
    Stochastic *s = context;
    Problem *problem = &s->problem;
    analyse_function(problem, &problem->field, problem->count);
    analyse_function(problem, &s->diffusion, problem->count);
    check_order(problem);
    Node **values = NEW_ARRAY(&problem->arena, Node *, problem->count + 1);
    for (int i = 0; i < problem->count; i++)
        values[i] = problem->u0[i];
    values[problem->count] = first_pending(&s->motion);
    SolveOutcome outcome = take_equal_steps(problem, take_step, s, values, problem->count + 1);
    require_success(problem, &outcome);
    for (int i = 0; i < problem->count; i++)
        s->solution[i] = outcome.solution[i];
}

/* A draw is keyed by 32 bits, and the trees have twice as many nodes as there are steps. */
static bool check_steps(const Problem *problem) {
    int64_t substeps = problem->options->substeps;
    if (substeps < 1 || substeps > INT32_MAX / max64(problem->time_count - 1, 1))
        return call_refuse(&problem->call, FRIT_ERROR_VALUE,
                           "substeps is %" PRId64
                           ", but must be positive, and give under 2^31 steps in all",
                           substeps);
    return true;
}

void frit_sde_solve(const frit_sde *equation, frit_value *const *u0, int count, frit_value *ts,
                    frit_value *key, frit_sde_method method, int64_t substeps,
                    frit_value **solution) {
    OpCall of_key = CALL("sde_solve", key);
    Graph *graph = frit_value_graph(key ? key : ts);
    Stochastic s = {.problem = {.call = call_on_graph("sde_solve", graph),
                                .graph = graph,
                                .options = &(frit_ode_options){.substeps = substeps},
                                .count = count},
                    .method = method,
                    .motion = {.problem = &s.problem, .key = key},
                    .solution = solution};
    const OpCall *call = &s.problem.call;
    bool is_whole = equation && equation->drift && equation->diffusion && solution && key;
    call_require(call, is_whole, FRIT_ERROR_VALUE,
                 "the equation, a callback, the key or the list for the solution is NULL");
    if (is_whole && check_key(&of_key) &&
        call_require(call, (unsigned)method <= FRIT_SDE_HEUN, FRIT_ERROR_VALUE,
                     "the method is not a frit_sde_method") &&
        begin_problem(&s.problem, equation->drift, equation->user, u0, ts) &&
        check_steps(&s.problem) && trace_diffusion(&s, equation))
        graph_run(graph, &s.problem.arena, build_solve, &s);
    end_problem(&s.problem, u0, solution);
}
