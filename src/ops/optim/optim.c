/* Making optimisers, checking their arguments, and taking each part's step in turn. */
#include "ops/optim/optim.h"

#include "ir/graph/formula.h"
#include "ops/promote.h"

#include <frit/ops.h>
#include <frit/transforms.h>

/* A copy that lives as long as the graph, or NULL if that has failed. */
static void *keep(Graph *graph, const void *original, size_t size) {
    void *copy = arena_copy(&graph->arena, original, size);
    if (!copy)
        graph_adopt_failure(graph);
    return graph->status ? NULL : copy;
}

static frit_optimizer *from_parts(Graph *graph, const ChainPart *parts, int count) {
    frit_optimizer optimizer = {graph, keep(graph, parts, (size_t)count * sizeof *parts), count};
    return keep(graph, &optimizer, sizeof optimizer);
}

static Node *as_setting(const OpCall *call, Node *value) {
    if (node_rank(value))
        return call_fail(call, FRIT_ERROR_VALUE, "hyperparameters must be scalars");
    return convert(call, value, FRIT_FLOAT64);
}

frit_optimizer *optimizer_new(const UpdateRule *rule, Node *const *settings, int count) {
    OpCall call = call_begin(rule->name, settings, count);
    if (!call.graph)
        return NULL;
    ChainPart part = {.rule = rule};
    for (int i = 0; i < count; i++)
        part.settings[i] = as_setting(&call, settings[i]);
    return from_parts(call.graph, &part, 1);
}

frit_optimizer *frit_count_steps(frit_graph *graph) {
    static const UpdateRule rule = {"count_steps", .counts_steps = true};
    return graph ? from_parts(graph, &(ChainPart){.rule = &rule}, 1) : NULL;
}

frit_optimizer *frit_chain(frit_optimizer *const *parts, int count) {
    if (!parts || count < 1)
        return fail_null(FRIT_ERROR_VALUE, "chain: the list of parts is %s",
                         parts ? "empty" : "NULL");
    Graph *graph = NULL;
    for (int i = 0; i < count && !graph; i++)
        graph = parts[i] ? parts[i]->graph : NULL;
    if (!graph)
        return NULL;
    OpCall call = call_on_graph("chain", graph);
    ChainPart all[MAX_PARTS];
    int total = 0;
    for (int i = 0; i < count && !graph->status; i++) {
        if (!parts[i] || parts[i]->graph != graph)
            call_fail(&call, FRIT_ERROR_VALUE, "part %d is %s", i,
                      parts[i] ? "of another graph" : "NULL");
        else if (total + parts[i]->part_count > MAX_PARTS)
            call_fail(&call, FRIT_ERROR_LIMIT, "there are more than %d parts", MAX_PARTS);
        else
            for (int j = 0; j < parts[i]->part_count; j++)
                all[total++] = parts[i]->parts[j];
    }
    return from_parts(graph, all, total);
}

frit_optimizer *frit_with_schedule(const frit_optimizer *optimizer, frit_schedule schedule,
                                   void *user) {
    OpCall call = call_on_graph("with_schedule", optimizer ? optimizer->graph : NULL);
    if (!optimizer || !call_require(&call, schedule, FRIT_ERROR_VALUE, "the schedule is NULL"))
        return NULL;
    frit_optimizer *copy = from_parts(call.graph, optimizer->parts, optimizer->part_count);
    bool has_rate = false;
    for (int i = 0; copy && i < copy->part_count; i++) {
        ChainPart *part = &copy->parts[i];
        RateSchedule added = {schedule, user, part->schedules};
        if (part->rule->has_rate)
            part->schedules = keep(call.graph, &added, sizeof added);
        has_rate |= part->rule->has_rate;
    }
    call_require(&call, has_rate, FRIT_ERROR_VALUE, "the optimiser has no learning rate");
    return call.graph->status ? NULL : copy;
}

static int step_counts(const ChainPart *part) {
    return (part->schedules != NULL) + part->rule->counts_steps;
}

static int state_size(const ChainPart *part, int count) {
    return step_counts(part) + part->rule->slots * count;
}

int frit_optimizer_state_count(const frit_optimizer *optimizer, int count) {
    if (!optimizer || count < 0 || count > MAX_NODES)
        return 0;
    int total = 0;
    for (int i = 0; i < optimizer->part_count; i++)
        total += state_size(&optimizer->parts[i], count);
    return total;
}

int frit_optimizer_state_parameter(const frit_optimizer *optimizer, int count, int entry) {
    if (entry < 0 || entry >= frit_optimizer_state_count(optimizer, count))
        return -1;
    const ChainPart *part = optimizer->parts;
    for (; entry >= state_size(part, count); part++)
        entry -= state_size(part, count);
    return entry < step_counts(part) ? -1 : (entry - step_counts(part)) % count;
}

/* A NULL optimiser fails the graph of the first of `values`, unless that has failed already. */
static OpCall begin(const frit_optimizer *optimizer, Node *const *values, int count) {
    if (optimizer) {
        int last = optimizer->part_count - 1; /* a counted rule goes by the rule's name */
        bool is_chain = last > !optimizer->parts->rule->step;
        return call_on_graph(is_chain ? "chain" : optimizer->parts[last].rule->name,
                             optimizer->graph);
    }
    if (values && count > 0)
        frit_graph_fail(frit_value_graph(values[0]), FRIT_ERROR_VALUE, "the optimiser is NULL");
    return (OpCall){0};
}

/* The type of an entry of the state. `models` are shaped like the parameters. Beside one of 16
 * bits it is float32: a square of 1e-4 is 0 in float16, and bfloat16 cannot decay by 0.999. */
static Type state_type(const frit_optimizer *optimizer, Node *const *models, int count, int entry) {
    int model = frit_optimizer_state_parameter(optimizer, count, entry);
    if (model < 0)
        return (Type){.dtype = FRIT_INT64};
    return (Type){working_dtype(models[model]->type.dtype), models[model]->type.shape};
}

static bool check_models(const OpCall *call, const frit_optimizer *optimizer, const char *what,
                         Node *const *models, int count, int state_count) {
    if (!call_check_list(call, what, models, count))
        return false;
    for (int i = 0; i < count; i++)
        if (!dtype_is(models[i]->type.dtype, KIND_FLOAT))
            return call_refuse(call, FRIT_ERROR_TYPE,
                               "entry %d of the %s is %s, not an array of real floats", i, what,
                               type_text(&models[i]->type).chars);
    int wanted = frit_optimizer_state_count(optimizer, count);
    if (state_count != wanted)
        return call_refuse(call, FRIT_ERROR_VALUE, "%d %s take %d arrays of state, not %d", count,
                           what, wanted, state_count);
    return true;
}

static bool check_state(const OpCall *call, const frit_optimizer *optimizer, Node *const *gradients,
                        int count, Node *const *state, int state_count) {
    if (!call_check_list(call, "state", state, state_count))
        return false;
    for (int i = 0; i < state_count; i++) {
        Type wanted = state_type(optimizer, gradients, count, i);
        const Type *given = &state[i]->type;
        if (node_rank(state[i]) == 1 && frit_optimizer_state_parameter(optimizer, count, i) < 0)
            wanted.shape = (Shape){1, {count}}; /* a count of steps for each parameter */
        if (!type_equal(given, &wanted))
            return call_refuse(call,
                               given->dtype == wanted.dtype ? FRIT_ERROR_VALUE : FRIT_ERROR_TYPE,
                               "entry %d of the state must be %s, not %s", i,
                               type_text(&wanted).chars, type_text(given).chars);
    }
    return true;
}

static bool check_parameters(const OpCall *call, const frit_optimizer *optimizer,
                             Node *const *gradients, Node *const *parameters, int count) {
    bool are_read = false;
    for (int i = 0; i < optimizer->part_count; i++)
        are_read |= optimizer->parts[i].rule->reads_parameters;
    if (!parameters)
        return call_require(call, !are_read || !count, FRIT_ERROR_VALUE,
                            "weight decay needs the parameters");
    if (!call_check_list(call, "parameters", parameters, count))
        return false;
    for (int i = 0; are_read && i < count; i++)
        if (!shape_equal(&parameters[i]->type.shape, &gradients[i]->type.shape))
            return call_refuse(call, FRIT_ERROR_VALUE, "parameter %d is %s, but its gradient is %s",
                               i, type_text(&parameters[i]->type).chars,
                               type_text(&gradients[i]->type).chars);
    return true;
}

/* Multiplies the part's learning rate by its schedules, and counts the step. */
static void follow_schedules(const OpCall *call, ChainPart *part, Node **taken) {
    for (const RateSchedule *schedule = part->schedules; schedule; schedule = schedule->next) {
        Node *factor = schedule->trace(frit_as_number(*taken), schedule->user);
        if (!call_require(call, factor && factor->graph == call->graph && !node_rank(factor),
                          FRIT_ERROR_VALUE, "a schedule must give a scalar of the step's graph"))
            return;
        part->settings[0] = multiply(part->settings[0], as_setting(call, factor));
    }
    *taken = offset_by(*taken, 1);
}

static void take_step(const OpCall *call, const frit_optimizer *optimizer, OptimizerStep step) {
    for (int i = 0; i < optimizer->part_count && !call->graph->status; i++) {
        ChainPart part = optimizer->parts[i];
        if (part.schedules)
            follow_schedules(call, &part, step.state++);
        if (part.rule->counts_steps)
            *step.state = offset_by(*step.state, 1);
        if (part.rule->step)
            part.rule->step(part.settings, &step);
        if (step.state)
            step.state += part.rule->counts_steps + part.rule->slots * step.count;
    }
}

void frit_optimizer_init(const frit_optimizer *optimizer, frit_value *const *parameters, int count,
                         frit_value **state, int state_count) {
    OpCall call = begin(optimizer, parameters, count);
    if (check_models(&call, optimizer, "parameters", parameters, count, state_count) &&
        call_require(&call, state || !state_count, FRIT_ERROR_VALUE, "the list of state is NULL"))
        for (int i = 0; i < state_count; i++)
            state[i] = build_filled(call.graph, state_type(optimizer, parameters, count, i), 0);
    clear_on_failure(&call, state, state_count);
}

void frit_optimizer_update(const frit_optimizer *optimizer, frit_value *const *gradients,
                           frit_value *const *parameters, int count, frit_value **updates,
                           frit_value **state, int state_count) {
    OpCall call = begin(optimizer, gradients, count);
    if (check_models(&call, optimizer, "gradients", gradients, count, state_count) &&
        check_state(&call, optimizer, gradients, count, state, state_count) &&
        check_parameters(&call, optimizer, gradients, parameters, count) &&
        call_require(&call, updates || !count, FRIT_ERROR_VALUE, "the list of updates is NULL")) {
        Node **changes = call_new_list(&call, count);
        for (int i = 0; changes && i < count; i++)
            changes[i] = as_float_array(gradients[i]);
        take_step(&call, optimizer, (OptimizerStep){count, parameters, changes, state});
        for (int i = 0; changes && i < count; i++)
            updates[i] = as_made_from(changes[i], &gradients[i], 1);
    }
    clear_on_failure(&call, updates, count);
    clear_on_failure(&call, state, state_count);
}

void frit_minimize(const frit_optimizer *optimizer, frit_value *loss, frit_value *const *parameters,
                   int count, frit_value *const *state, int state_count) {
    OpCall call = begin(optimizer, parameters, count);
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
