/* The initial state of an optimiser as buffers. */
#include "base/error.h"
#include "ops/optim/optim.h"

#include <frit/device.h>
#include <frit/ops.h>

frit_status frit_optimizer_state(const frit_optimizer *optimizer, frit_buffer *const *parameters,
                                 int count, frit_buffer **state, int state_count) {
    for (int i = 0; state && i < state_count; i++)
        state[i] = NULL;
    if (!optimizer)
        return fail(FRIT_ERROR_VALUE, "optimizer_state: the optimiser is NULL");
    if (count < 0 || count > MAX_NODES)
        return fail(FRIT_ERROR_VALUE, "optimizer_state: the number of parameters is %d", count);
    if (state_count != frit_optimizer_state_count(optimizer, count))
        return fail(FRIT_ERROR_VALUE,
                    "optimizer_state: %d parameters take %d arrays of state, not %d", count,
                    frit_optimizer_state_count(optimizer, count), state_count);
    if (!state)
        return state_count ? fail(FRIT_ERROR_VALUE, "optimizer_state: the list of state is NULL")
                           : FRIT_OK;
    for (int i = 0; i < count; i++)
        if (!parameters || !parameters[i])
            return fail(FRIT_ERROR_VALUE, "optimizer_state: parameter %d is NULL", i);

    const char *device = count ? frit_buffer_device(parameters[0]) : "cpu";
    bool is_complete = device != NULL;
    for (int i = 0; is_complete && i < state_count; i++) {
        int model = frit_optimizer_state_parameter(optimizer, count, i);
        state[i] =
            model < 0
                ? frit_buffer_new_on(device, FRIT_INT64, FRIT_SCALAR, NULL)
                : frit_buffer_new_on(device, working_dtype(frit_buffer_dtype(parameters[model])),
                                     frit_buffer_shape(parameters[model]), NULL);
        is_complete = state[i] != NULL;
    }
    for (int i = 0; !is_complete && i < state_count; i++) {
        frit_buffer_free(state[i]);
        state[i] = NULL;
    }
    return is_complete ? FRIT_OK : frit_last_status();
}

/* The state does not depend on the settings, so any number serves as each. */
static frit_status state_without_graph(bool is_adam, frit_buffer *const *parameters, int count,
                                       frit_buffer **state) {
    frit_graph *graph = frit_graph_new();
    frit_value *any = frit_float(graph, 0);
    frit_optimizer *optimizer = is_adam ? frit_adam(any, any, any, any) : frit_sgd(any, any);
    frit_status status = frit_optimizer_state(optimizer, parameters, count, state,
                                              frit_optimizer_state_count(optimizer, count));
    frit_graph_free(graph);
    return status;
}

frit_status frit_momentum_state(frit_buffer *const *parameters, int count, frit_buffer **state) {
    return state_without_graph(false, parameters, count, state);
}

frit_status frit_adam_state(frit_buffer *const *parameters, int count, frit_buffer **state) {
    return state_without_graph(true, parameters, count, state);
}
