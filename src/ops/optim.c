/* Optimisers. A method says what state it keeps and how it takes a step; the rest is shared. */
#include "ir/formula.h"
#include "ops/promote.h"

#include <frit/ops.h>
#include <frit/optim.h>
#include <frit/transforms.h>

enum { MAX_SETTINGS = 4 };

/* The lists of one step. A method reads the state and then overwrites it. */
typedef struct Step {
    Node *const *gradients;
    Node *const *parameters; /* may be NULL */
    int count;
    Node **updates;
    Node **state;
} Step;

/* The state is an int64 count of steps if the method keeps one, then each slot in turn, which has
 * an array like each parameter. All of it starts at zero. */
typedef struct Method {
    const char *name;
    bool counts_steps;
    int slots;
    void (*step)(Node *const *settings, const Step *step);
} Method;

struct frit_optimizer {
    const Method *method;
    Graph *graph;
    Node *settings[MAX_SETTINGS]; /* float64 scalars, in the order that the constructor has them */
};

/* Settings are combined as float64 scalars, and meet an array only at the end. */
static Node *scalar_like(Node *scalar, const Node *x) {
    return x ? build_broadcast(build_cast(scalar, x->type.dtype), x->type.shape) : NULL;
}

static Node *times(Node *scalar, Node *x) {
    return multiply(scalar_like(scalar, x), x);
}

static Node *complement(Node *x) {
    return subtract(ones_like(x), x);
}

static void step_sgd(Node *const *settings, const Step *step) {
    for (int i = 0; i < step->count; i++)
        step->updates[i] = times(negate(settings[0]), step->gradients[i]);
}

static void step_momentum(Node *const *settings, const Step *step) {
    Node **velocities = step->state;
    for (int i = 0; i < step->count; i++) {
        velocities[i] = add(times(settings[1], velocities[i]), step->gradients[i]);
        step->updates[i] = times(negate(settings[0]), velocities[i]);
    }
}

static Node *moving_average(Node *decay, Node *average, Node *sample) {
    return add(times(decay, average), times(complement(decay), sample));
}

/* With bias corrections c1 and c2, (m / c1) / (sqrt(v / c2) + epsilon) is
 * (sqrt(c2) / c1) * m / (sqrt(v) + epsilon * sqrt(c2)): one root and one division an element. */
static void step_adam(Node *const *settings, const Step *step) {
    Node *beta1 = settings[1];
    Node *beta2 = settings[2];
    step->state[0] = offset_by(step->state[0], 1);
    Node *taken = build_cast(step->state[0], FRIT_FLOAT64);
    Node *c1 = complement(build_binary(OP_POW, beta1, taken));
    Node *root_c2 = build_unary(OP_SQRT, complement(build_binary(OP_POW, beta2, taken)));
    Node *rate = negate(divide(multiply(settings[0], root_c2), c1));
    Node *epsilon = multiply(settings[3], root_c2);

    Node **first = step->state + 1;
    Node **second = first + step->count;
    for (int i = 0; i < step->count; i++) {
        first[i] = moving_average(beta1, first[i], step->gradients[i]);
        second[i] = moving_average(beta2, second[i], square(step->gradients[i]));
        Node *norm = add(build_unary(OP_SQRT, second[i]), scalar_like(epsilon, second[i]));
        step->updates[i] = divide(times(rate, first[i]), norm);
    }
}

static const Method sgd = {"sgd", .step = step_sgd};
static const Method sgd_momentum = {"sgd", .slots = 1, .step = step_momentum};
static const Method adam = {"adam", .counts_steps = true, .slots = 2, .step = step_adam};

static frit_optimizer *new_optimizer(const Method *method, Node *const *settings, int count) {
    Call call = call_begin(method->name, settings, count);
    if (!call.graph)
        return NULL;
    frit_optimizer optimizer = {.method = method, .graph = call.graph};
    for (int i = 0; i < count; i++) {
        if (!call_require(&call, !node_rank(settings[i]), FRIT_ERROR_VALUE,
                          "hyperparameters must be scalars"))
            return NULL;
        optimizer.settings[i] = convert(&call, settings[i], FRIT_FLOAT64);
    }
    frit_optimizer *copy = arena_copy(&call.graph->arena, &optimizer, sizeof optimizer);
    if (!copy)
        graph_adopt_failure(call.graph);
    return call.graph->status ? NULL : copy;
}

frit_optimizer *frit_sgd(frit_value *learning_rate, frit_value *momentum) {
    Node *settings[] = {learning_rate, momentum};
    return momentum ? new_optimizer(&sgd_momentum, settings, 2) : new_optimizer(&sgd, settings, 1);
}

frit_optimizer *frit_adam(frit_value *learning_rate, frit_value *beta1, frit_value *beta2,
                          frit_value *epsilon) {
    Graph *graph = frit_value_graph(learning_rate);
    Node *settings[] = {learning_rate, beta1 ? beta1 : frit_float(graph, 0.9),
                        beta2 ? beta2 : frit_float(graph, 0.999),
                        epsilon ? epsilon : frit_float(graph, 1e-8)};
    return new_optimizer(&adam, settings, 4);
}

int frit_optimizer_state_count(const frit_optimizer *optimizer, int count) {
    if (!optimizer || count < 0 || count > MAX_NODES)
        return 0;
    return optimizer->method->counts_steps + optimizer->method->slots * count;
}

/* A NULL optimiser fails the graph of the first of `values`, unless that has failed already. */
static Call begin(const frit_optimizer *optimizer, Node *const *values, int count) {
    if (optimizer)
        return call_on_graph(optimizer->method->name, optimizer->graph);
    if (values && count > 0)
        frit_graph_fail(frit_value_graph(values[0]), FRIT_ERROR_VALUE, "the optimiser is NULL");
    return (Call){0};
}

/* The type of an entry of the state. `models` are shaped like the parameters. */
static Type state_type(const frit_optimizer *optimizer, Node *const *models, int count, int entry) {
    int slotted = entry - optimizer->method->counts_steps;
    return slotted < 0 ? (Type){.dtype = FRIT_INT64} : models[slotted % count]->type;
}

static bool check_models(const Call *call, const frit_optimizer *optimizer, const char *what,
                         Node *const *models, int count, int state_count) {
    if (!call_check_list(call, what, models, count))
        return false;
    for (int i = 0; i < count; i++)
        if (!dtype_is(models[i]->type.dtype, KIND_FLOAT) || frit_value_is_weak(models[i]))
            return call_fail(call, FRIT_ERROR_TYPE, "entry %d of the %s is not an array of floats",
                             i, what) != NULL;
    int wanted = frit_optimizer_state_count(optimizer, count);
    if (state_count != wanted)
        return call_fail(call, FRIT_ERROR_VALUE, "%d %s take %d arrays of state, not %d", count,
                         what, wanted, state_count) != NULL;
    return true;
}

static bool check_step(const Call *call, const frit_optimizer *optimizer, const Step *step,
                       int state_count) {
    if (!check_models(call, optimizer, "gradients", step->gradients, step->count, state_count) ||
        !call_check_list(call, "state", step->state, state_count) ||
        (step->parameters && !call_check_list(call, "parameters", step->parameters, step->count)))
        return false;
    for (int i = 0; i < state_count; i++) {
        Type wanted = state_type(optimizer, step->gradients, step->count, i);
        const Type *given = &step->state[i]->type;
        if (!type_equal(given, &wanted))
            return call_fail(call,
                             given->dtype == wanted.dtype ? FRIT_ERROR_VALUE : FRIT_ERROR_TYPE,
                             "entry %d of the state must be %s, not %s", i,
                             type_text(&wanted).chars, type_text(given).chars) != NULL;
    }
    return call_require(call, step->updates || !step->count, FRIT_ERROR_VALUE,
                        "the list of updates is NULL");
}

void frit_optimizer_init(const frit_optimizer *optimizer, frit_value *const *parameters, int count,
                         frit_value **state, int state_count) {
    Call call = begin(optimizer, parameters, count);
    if (check_models(&call, optimizer, "parameters", parameters, count, state_count) &&
        call_require(&call, state || !state_count, FRIT_ERROR_VALUE, "the list of state is NULL"))
        for (int i = 0; i < state_count; i++)
            state[i] = build_filled(call.graph, state_type(optimizer, parameters, count, i), 0);
    if (!call.graph || call.graph->status)
        clear_list(state, state_count);
}

void frit_optimizer_update(const frit_optimizer *optimizer, frit_value *const *gradients,
                           frit_value *const *parameters, int count, frit_value **updates,
                           frit_value **state, int state_count) {
    Call call = begin(optimizer, gradients, count);
    Step step = {gradients, parameters, count, updates, state};
    if (check_step(&call, optimizer, &step, state_count))
        optimizer->method->step(optimizer->settings, &step);
    if (!call.graph || call.graph->status) {
        clear_list(updates, count);
        clear_list(state, state_count);
    }
}

void frit_minimize(const frit_optimizer *optimizer, frit_value *loss, frit_value *const *parameters,
                   int count, frit_value *const *state, int state_count) {
    Call call = begin(optimizer, parameters, count);
    if (!check_models(&call, optimizer, "parameters", parameters, count, state_count) ||
        !call_check_list(&call, "state", state, state_count))
        return;
    Node **updates = call_new_list(&call, count);
    Node **new_state = call_new_list(&call, state_count);
    if (!updates || !new_state)
        return;
    for (int i = 0; i < state_count; i++)
        new_state[i] = state[i];
    frit_grad(loss, parameters, count, updates);
    frit_optimizer_update(optimizer, updates, parameters, count, updates, new_state, state_count);
    for (int i = 0; i < count; i++)
        frit_update(parameters[i], add(parameters[i], updates[i]));
    for (int i = 0; i < state_count; i++)
        frit_update(state[i], new_state[i]);
}
