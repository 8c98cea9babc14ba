/* Checks a call of an exported function, whatever it runs on. */
#include "export/entries/entries.h"

#include <stdio.h>

#define SAME_STATUS(name) ((int)FRIT_CALL_##name == (int)FRIT_##name)
_Static_assert(SAME_STATUS(OK) && SAME_STATUS(ERROR_VALUE) && SAME_STATUS(ERROR_INDEX) &&
                   SAME_STATUS(ERROR_OVERFLOW) && SAME_STATUS(ERROR_MEMORY) &&
                   SAME_STATUS(ERROR_UNSUPPORTED) && SAME_STATUS(ERROR_DEVICE),
               "an entry returns a frit_status");

static bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return a_bytes && b_bytes && (uintptr_t)a < (uintptr_t)b + b_bytes &&
           (uintptr_t)b < (uintptr_t)a + a_bytes;
}

static frit_status check_array(const Exported *function, void *const *arrays, int index,
                               const frit_call *call) {
    const frit_parameter *parameters = function->info.parameters;
    const frit_parameter *own = &parameters[index];
    const void *array = arrays[index];
    if (own->bytes && !array)
        return fail(FRIT_ERROR_VALUE, "%s is NULL", own->name);
    if (own->bytes && (uintptr_t)array & (uintptr_t)(function->arrays[index].alignment - 1))
        return fail(FRIT_ERROR_VALUE, "%s is not aligned as a %s", own->name, own->dtype);
    if (call->workspace &&
        overlap(array, own->bytes, call->workspace, function->info.workspace_bytes))
        return fail(FRIT_ERROR_VALUE, "%s overlaps the workspace", own->name);
    for (int other = 0; is_written(own) && other < function->info.parameter_count; other++)
        if (other != index && overlap(array, own->bytes, arrays[other], parameters[other].bytes))
            return fail(FRIT_ERROR_VALUE, "%s is written, and so cannot overlap %s", own->name,
                        parameters[other].name);
    return FRIT_OK;
}

static frit_status check_call(const Exported *function, void *const *arrays,
                              const frit_call *call) {
    const frit_exported *info = &function->info;
    if (call->threads < 0 || call->device < 0)
        return fail(FRIT_ERROR_VALUE, "the call's %s cannot be negative",
                    call->threads < 0 ? "threads" : "device");
    if (call->workspace && call->workspace_bytes < info->workspace_bytes)
        return fail(FRIT_ERROR_VALUE, "the workspace has %zu bytes, but needs %zu",
                    call->workspace_bytes, info->workspace_bytes);
    if (info->parameter_count && !arrays)
        return fail(FRIT_ERROR_VALUE, "the list of arrays is NULL");
    frit_status status = FRIT_OK;
    for (int i = 0; i < info->parameter_count && !status; i++)
        status = check_array(function, arrays, i, call);
    return status;
}

void bind_updates(const Exported *function, void **table) {
    for (int i = function->info.parameter_count; i < function->executable.array_count; i++)
        table[i] = table[function->arrays[i].replaces];
}

int call_exported(Exported *function, void *const *arrays, void **table, frit_call *call) {
    static const frit_call defaults;
    frit_status status = check_call(function, arrays, call ? call : &defaults);
    for (int i = 0; i < function->info.parameter_count && !status; i++)
        table[i] = arrays[i];
    if (!status)
        status = execute_exported(function, table, call ? call : &defaults);
    if (status && call)
        snprintf(call->error, sizeof call->error, "%s: %s", function->info.name, frit_last_error());
    return (int)status;
}
