/* The CPU as a device. */
#include "runtime/call.h"
#include "runtime/cpu/pool.h"
#include "runtime/settings.h"

#include <string.h>

static frit_status cpu_write(Storage *target, const void *data, size_t bytes) {
    if (data)
        memmove(target->data, data, bytes);
    else
        memset(target->data, 0, bytes);
    return FRIT_OK;
}

static frit_status cpu_read(void *data, const frit_buffer *source) {
    if (source->layout == LAYOUT_STRIDED)
        strided_gather(data, source->storage->data, &source->type, source->strides);
    else
        memmove(data, source->storage->data, type_bytes(&source->type));
    return FRIT_OK;
}

static frit_status cpu_copy(Storage *target, const frit_buffer *source) {
    return cpu_read(target->data, source);
}

typedef struct ExchangeState {
    const Executable *executable;
    char *workspace;
    frit_status status;
} ExchangeState;

static bool take_part(void *call, int64_t kind) {
    ExchangeState *state = call;
    if (kind == SYNC_COMMIT) {
        state->status = state->executable->has_collectives ? transaction_commit() : FRIT_OK;
    } else {
        const Exchange *exchange = &state->executable->exchanges.items[sync_exchange(0) - kind];
        char *message = state->workspace + exchange->offset;
        state->status = exchange->site ? call_back(exchange->site, message)
                                       : transaction_exchange(exchange, message);
    }
    return !state->status;
}

static frit_status cpu_execute(Call *call) {
    const Executable *executable = call->executable;
    Storage *workspace = NULL;
    if (executable->workspace_bytes) {
        workspace = pool_allocate(&cpu_device, executable->workspace_bytes);
        if (!workspace)
            return frit_last_status();
    }
    ExchangeState state = {executable, workspace ? workspace->data : NULL, FRIT_OK};
    Launch code = executable->launch;
    code.take_part = take_part;
    code.call = &state;
    int64_t result = launch(&code, call->table, state.workspace, call->token);
    storage_release(workspace);
    return state.status ? state.status : entry_status(executable, result);
}

static const DeviceKind cpu_kind = {
    .array_alignment = 1,
    .allocate = pool_allocate,
    .free = pool_free,
    .write = cpu_write,
    .read = cpu_read,
    .copy = cpu_copy,
    .execute = cpu_execute,
    .memory_stats = pool_stats,
    .memory_set_limit = pool_set_limit,
    .memory_release = pool_release,
};

Device cpu_device = {.kind = &cpu_kind, .name = "cpu"};

__attribute__((constructor)) static void measure_memory(void) {
    cpu_device.total_bytes = usable_memory();
}
