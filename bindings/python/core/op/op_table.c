/* The rows of ops.def as functions, and the ops that need more than an expression. */
#include "op/callback.h"
#include "op/control.h"
#include "op/op.h"
#include "op/solvers.h"

static frit_value *refuse(frit_graph *graph, const char *message) {
    frit_graph_fail(graph, FRIT_ERROR_VALUE, message);
    return NULL;
}

static frit_value *roll(frit_graph *graph, const Argument *a) {
    if (a[1].count != (a[2].axes.count < 0 ? 1 : a[2].axes.count))
        return refuse(graph, "roll: there must be one shift for each axis");
    return frit_roll(a[0].value, a[1].integers, a[2].axes);
}

/* x, k, axis. It gives the values and their positions. */
static frit_value *top_k(OpCall *call, const Argument *a) {
    frit_value **results = op_results(call, 2);
    if (results)
        results[0] = frit_top_k(a[0].value, a[1].integer, a[2].small, &results[1]);
    return NULL;
}

/* x, size, the parts that are wanted */
static frit_value *unique(OpCall *call, const Argument *a) {
    frit_unique_parts found = frit_unique(a[0].value, a[1].integer);
    frit_value *parts[] = {found.values, found.indices, found.inverse, found.counts};
    frit_value **results = op_results(call, a[2].count);
    for (int i = 0; results && i < a[2].count; i++)
        results[i] = parts[(uint64_t)a[2].integers[i] % Py_ARRAY_LENGTH(parts)];
    return NULL;
}

static frit_value *give_members(OpCall *call, const void *members, size_t bytes) {
    frit_value **results = op_results(call, (int)(bytes / sizeof *results));
    if (results)
        memcpy((void *)results, members, bytes);
    return NULL;
}

/* Gives the members of a struct of values. */
#define MEMBERS(Struct, ...) give_members(call, (Struct[]){__VA_ARGS__}, sizeof(Struct))

/* y, xs */
static frit_value *grad(OpCall *call, const Argument *a) {
    frit_value **gradients = op_results(call, a[1].count);
    if (gradients)
        frit_grad(a[0].value, a[1].values, a[1].count, gradients);
    return NULL;
}

/* ys, cotangents, xs */
static frit_value *vjp(OpCall *call, const Argument *a) {
    if (a[0].count != a[1].count)
        return refuse(call->trace->graph, "vjp: there must be one cotangent for each result");
    frit_value **gradients = op_results(call, a[2].count);
    if (gradients)
        frit_vjp(a[0].values, a[1].values, a[0].count, a[2].values, a[2].count, gradients);
    return NULL;
}

/* xs, tangents, ys */
static frit_value *jvp(OpCall *call, const Argument *a) {
    if (a[0].count != a[1].count)
        return refuse(call->trace->graph, "jvp: there must be one tangent for each primal");
    frit_value **changes = op_results(call, a[2].count);
    if (changes)
        frit_jvp(a[0].values, a[1].values, a[0].count, a[2].values, a[2].count, changes);
    return NULL;
}

typedef void (*Jacobian)(frit_value *const *ys, int y_count, frit_value *const *xs, int x_count,
                         frit_value **blocks);

/* ys, xs */
static frit_value *jacobian(OpCall *call, const Argument *a, Jacobian find) {
    int count = 0;
    if (__builtin_mul_overflow(a[0].count, a[1].count, &count))
        return refuse(call->trace->graph, "the Jacobian has too many blocks");
    frit_value **blocks = op_results(call, count);
    if (blocks)
        find(a[0].values, a[0].count, a[1].values, a[1].count, blocks);
    return NULL;
}

/* ys, xs. It gives those of the first that are computed from the second. */
static frit_value *dependents(OpCall *call, const Argument *a) {
    frit_value **found = op_results(call, a[0].count);
    call->result_count = 0;
    for (int i = 0; found && i < a[0].count; i++)
        if (frit_depends_on(a[0].values[i], a[1].values, a[1].count))
            found[call->result_count++] = a[0].values[i];
    return NULL;
}

/* A loss's two operands are followed by its mask and its reduction. */
#define LOSS_OPTIONS(a) (&(frit_loss_options){(a)[2].value, (frit_loss_reduction)(a)[3].small})

/* arrays. They become the op's results, for a collective to replace. */
static frit_value **to_send(OpCall *call, const Argument *a) {
    frit_value **values = op_results(call, a[0].count);
    for (int i = 0; values && i < a[0].count; i++)
        values[i] = a[0].values[i];
    call->trace->communicates = true;
    return values;
}

/* condition, message. It gives an empty list. */
static frit_value *require(OpCall *call, const Argument *a) {
    if (op_results(call, 0))
        frit_check(a[0].value, FRIT_ERROR_UNSUPPORTED, a[1].text);
    return NULL;
}

/* x, scale, bias, mean, variance, axis, epsilon, momentum. It gives y, mean and variance. */
static frit_value *batch_norm_train(OpCall *call, const Argument *a) {
    frit_value **results = op_results(call, 3);
    if (!results)
        return NULL;
    results[1] = a[3].value;
    results[2] = a[4].value;
    results[0] = frit_batch_norm_train(a[0].value, a[1].value, a[2].value, &results[1], &results[2],
                                       a[5].small, a[6].real, a[7].real);
    return NULL;
}

/* query, key, value, then the options. The local window is two sizes, or none. */
static frit_value *attention(const Argument *a) {
    bool is_local = a[9].count == 2;
    frit_attention_options options = {.scale = a[3].value,
                                      .bias = a[4].value,
                                      .mask = a[5].value,
                                      .query_lengths = a[6].value,
                                      .key_lengths = a[7].value,
                                      .is_causal = a[8].truth,
                                      .is_local = is_local,
                                      .before = is_local ? a[9].integers[0] : 0,
                                      .after = is_local ? a[9].integers[1] : 0};
    return frit_dot_product_attention(a[0].value, a[1].value, a[2].value, &options);
}

/* a loaded graph, its arguments. It gives the results, and then the arguments that were updated. */
static frit_value *graph_call(OpCall *call, frit_graph *graph, const Argument *a) {
    const frit_graph *callee = loaded_graph(a[0].object);
    int count = frit_graph_result_count(callee);
    int updates = 0;
    for (int i = 0; i < frit_graph_argument_count(callee); i++)
        updates += frit_graph_argument_update(callee, i) != NULL;
    frit_value **results = callee ? op_results(call, count + updates) : NULL;
    if (!results)
        return NULL;
    frit_graph_call(graph, callee, a[1].values, a[1].count, results, count);
    for (int i = 0; i < a[1].count; i++)
        if (frit_graph_argument_update(callee, i) && !frit_graph_status(graph))
            results[count++] = a[1].values[i];
    return NULL;
}

static frit_optimizer *named_optimizer(const char *name, const Argument *s) {
    if (!strcmp(name, "sgd"))
        return frit_sgd(s[0].value, s[1].value);
    if (!strcmp(name, "nesterov"))
        return frit_nesterov(s[0].value, s[1].value);
    if (!strcmp(name, "adam"))
        return frit_adam(s[0].value, s[1].value, s[2].value, s[3].value);
    if (!strcmp(name, "adamw"))
        return frit_adamw(s[0].value, s[1].value, s[2].value, s[3].value, s[4].value);
    if (!strcmp(name, "rmsprop"))
        return frit_rmsprop(s[0].value, s[1].value, s[2].value, s[3].value);
    if (!strcmp(name, "clip_by_global_norm"))
        return frit_clip_by_global_norm(s[0].value);
    return !strcmp(name, "add_decayed_weights") ? frit_add_decayed_weights(s[0].value) : NULL;
}

/* A tuple of parts, chained. Each is a tuple: the name of its function in frit/optim.h, whether it
 * must count its steps, and its hyperparameters. */
static frit_optimizer *parse_optimizer(OpCall *call, PyObject *tuple) {
    Py_ssize_t length = PyTuple_Size(tuple);
    frit_optimizer **parts =
        length < 0 ? NULL : (frit_optimizer **)op_scratch(call, 2 * (size_t)length, sizeof *parts);
    int count = 0;
    for (Py_ssize_t i = 0; parts && i < length; i++) {
        int counts_steps = false;
        PyObject *given[5] = {0};
        Argument settings[5] = {0};
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(tuple, i), "spO|OOOO", &call->name, &counts_steps,
                              &given[0], &given[1], &given[2], &given[3], &given[4]))
            return NULL;
        for (int j = 0; j < 5 && given[j]; j++)
            if (!op_parse(call, 'x', given[j], &settings[j]))
                return NULL;
        frit_optimizer *part = named_optimizer(call->name, settings);
        if (counts_steps && !frit_optimizer_state_count(part, 0))
            parts[count++] = frit_count_steps(call->trace->graph);
        parts[count++] = part;
    }
    return parts ? frit_chain(parts, count) : NULL;
}

/* parts, parameters. It gives the state. */
static frit_value *optimizer_init(OpCall *call, const Argument *a) {
    frit_optimizer *optimizer = parse_optimizer(call, a[0].object);
    int state_count = frit_optimizer_state_count(optimizer, a[1].count);
    frit_value **state = optimizer ? op_results(call, state_count) : NULL;
    if (state)
        frit_optimizer_init(optimizer, a[1].values, a[1].count, state, state_count);
    return NULL;
}

/* parts, gradients, state, parameters or an empty list. It gives the updates, then the new state.
 */
static frit_value *optimizer_update(OpCall *call, const Argument *a) {
    frit_optimizer *optimizer = parse_optimizer(call, a[0].object);
    frit_value **updates = optimizer ? op_results(call, a[1].count + a[2].count) : NULL;
    if (!updates)
        return NULL;
    frit_value **state = updates + a[1].count;
    for (int i = 0; i < a[2].count; i++)
        state[i] = a[2].values[i];
    frit_value *const *parameters = a[3].count == a[1].count ? a[3].values : NULL;
    frit_optimizer_update(optimizer, a[1].values, parameters, a[1].count, updates, state,
                          a[2].count);
    return NULL;
}

#define OP(name, parameters, ...)                                                         \
    static frit_value *build_##name(OpCall *call, frit_graph *graph, const Argument *a) { \
        _Static_assert(sizeof(parameters) - 1 <= MAX_PARAMETERS, "too many parameters");  \
        (void)call;                                                                       \
        (void)graph;                                                                      \
        return __VA_ARGS__;                                                               \
    }
#include "op/ops.def"
#undef OP

const OpRow op_rows[] = {
#define OP(name, parameters, ...) {#name, parameters, .build = build_##name},
#include "op/ops.def"
#undef OP
    {0},
};
