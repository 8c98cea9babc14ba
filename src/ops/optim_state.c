/* The initial state of each optimiser as buffers, laid out as optim.c expects. It is made before
 * any graph exists, through the public API alone. */
#include "base/error.h"

#include <frit/device.h>
#include <frit/optim.h>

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

static frit_status zero_state(const char *name, bool counts_steps, int slots,
                              frit_buffer *const *parameters, int count, frit_buffer **state) {
    int total = 0;
    if (count < 0 || __builtin_mul_overflow(count, slots, &total) ||
        __builtin_add_overflow(total, (int)counts_steps, &total))
        return fail(FRIT_ERROR_VALUE, "%s: the number of parameters is %d", name, count);
    if (!state)
        return total ? fail(FRIT_ERROR_VALUE, "%s: the list of state is NULL", name) : FRIT_OK;
    for (int i = 0; i < total; i++)
        state[i] = NULL;
    for (int i = 0; i < count; i++)
        if (!parameters || !parameters[i])
            return fail(FRIT_ERROR_VALUE, "%s: parameter %d is NULL", name, i);

    const char *device = count ? frit_buffer_device(parameters[0]) : "cpu";
    if (!device)
        return frit_last_status();
    int made = 0;
    if (counts_steps)
        state[made++] = frit_buffer_new_on(device, FRIT_INT64, FRIT_SCALAR, NULL);
    for (int slot = 0; slot < slots; slot++)
        for (int i = 0; i < count; i++)
            state[made++] = frit_buffer_new_on(device, frit_buffer_dtype(parameters[i]),
                                               frit_buffer_shape(parameters[i]), NULL);
    return keep_all_or_none(state, total);
}

frit_status frit_momentum_state(frit_buffer *const *parameters, int count, frit_buffer **state) {
    return zero_state("momentum_state", false, 1, parameters, count, state);
}

frit_status frit_adam_state(frit_buffer *const *parameters, int count, frit_buffer **state) {
    return zero_state("adam_state", true, 2, parameters, count, state);
}
