/* The initial state of an optimiser as buffers. It needs no graph. */
#include "base/error.h"
#include "ops/optim/optim.h"

#include <frit/device.h>

static frit_status keep_all_or_none(frit_buffer **buffers, int count) {
    bool complete = true;
    for (int i = 0; i < count; i++)
        complete &= buffers[i] != NULL;
    if (complete)
        return FRIT_OK;
    for (int i = 0; i < count; i++) {
        frit_buffer_free(buffers[i]);
        buffers[i] = NULL;
    }
    return frit_last_status();
}

static frit_status zero_state(const char *name, const frit_optimizer *optimizer,
                              frit_buffer *const *parameters, int count, frit_buffer **state,
                              int state_count) {
    for (int i = 0; state && i < state_count; i++)
        state[i] = NULL;
    if (!optimizer)
        return fail(FRIT_ERROR_VALUE, "%s: the optimiser is NULL", name);
    if (count < 0 || count > MAX_NODES)
        return fail(FRIT_ERROR_VALUE, "%s: the number of parameters is %d", name, count);
    if (state_count != frit_optimizer_state_count(optimizer, count))
        return fail(FRIT_ERROR_VALUE, "%s: %d parameters take %d arrays of state, not %d", name,
                    count, frit_optimizer_state_count(optimizer, count), state_count);
    if (!state)
        return state_count ? fail(FRIT_ERROR_VALUE, "%s: the list of state is NULL", name)
                           : FRIT_OK;
    for (int i = 0; i < count; i++)
        if (!parameters || !parameters[i])
            return fail(FRIT_ERROR_VALUE, "%s: parameter %d is NULL", name, i);

    const char *device = count ? frit_buffer_device(parameters[0]) : "cpu";
    if (!device)
        return frit_last_status();
    for (int i = 0; i < state_count; i++) {
        int model = optimizer_state_model(optimizer, count, i);
        state[i] = model < 0 ? frit_buffer_new_on(device, FRIT_INT64, FRIT_SCALAR, NULL)
                             : frit_buffer_new_on(device, frit_buffer_dtype(parameters[model]),
                                                  frit_buffer_shape(parameters[model]), NULL);
    }
    return keep_all_or_none(state, state_count);
}

frit_status frit_optimizer_state(const frit_optimizer *optimizer, frit_buffer *const *parameters,
                                 int count, frit_buffer **state, int state_count) {
    return zero_state("optimizer_state", optimizer, parameters, count, state, state_count);
}

static frit_status method_state(const char *name, const Method *method,
                                frit_buffer *const *parameters, int count, frit_buffer **state) {
    frit_optimizer optimizer = {.parts = &(Part){.method = method}, .part_count = 1};
    return zero_state(name, &optimizer, parameters, count, state,
                      frit_optimizer_state_count(&optimizer, count));
}

frit_status frit_momentum_state(frit_buffer *const *parameters, int count, frit_buffer **state) {
    return method_state("momentum_state", &momentum_method, parameters, count, state);
}

frit_status frit_adam_state(frit_buffer *const *parameters, int count, frit_buffer **state) {
    return method_state("adam_state", &adam_method, parameters, count, state);
}
