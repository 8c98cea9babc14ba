/* Finding a device by name, and the calls that serve every device's memory and queue. */
#include "runtime/device.h"

#include "base/error.h"
#include "runtime/settings.h"

#include <frit/device.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ORDINAL_DIGITS = 6 };

Device *device_named(const char *who, const char *name) {
    static const char prefix[] = "cuda:";
    if (!name)
        return fail_null(FRIT_ERROR_VALUE, "%s: the device is NULL", who);
    if (strcmp(name, "cpu") == 0)
        return &cpu_device;
    if (strcmp(name, "cuda") == 0)
        return cuda_own_device();
    if (strncmp(name, prefix, strlen(prefix)) == 0) {
        const char *number = name + strlen(prefix);
        size_t digits = strspn(number, "0123456789");
        if (digits && digits <= MAX_ORDINAL_DIGITS && !number[digits])
            return cuda_device((int)strtol(number, NULL, 10));
    }
    return fail_null(
        FRIT_ERROR_VALUE,
        "%s: there is no device \"%s\"; devices are named \"cpu\", \"cuda\", \"cuda:1\" and so on",
        who, name);
}

const char *frit_device_name(const char *device) {
    const Device *found = device_named("device_name", device);
    return found ? found->name : NULL;
}

frit_status frit_synchronize(const char *device) {
    Device *found = device_named("synchronize", device);
    if (!found)
        return frit_last_status();
    return found->kind->queue ? found->kind->queue->synchronize(found) : FRIT_OK;
}

frit_status frit_device_stream(const char *device, intptr_t *stream) {
    Device *found = device_named("device_stream", device);
    if (!found)
        return frit_last_status();
    if (!stream)
        return fail(FRIT_ERROR_VALUE, "device_stream: `stream` is NULL");
    *stream = FRIT_STREAM_NONE;
    return found->kind->queue ? found->kind->queue->stream(found, stream) : FRIT_OK;
}

frit_status account_open(Device *device) {
    Account *account = &device->account;
    return account->limit ? FRIT_OK : default_memory_limit(device->total_bytes, &account->limit);
}

void *account_refuse(const Device *device, size_t wanted, bool is_over_limit) {
    const Account *account = &device->account;
    char allowed[32] = "no limit set";
    char reserved[64] = "";
    if (account->limit != SIZE_MAX)
        snprintf(allowed, sizeof allowed, "%zu allowed", account->limit);
    if (is_over_limit && account->usage.in_use + wanted <= account->limit)
        snprintf(reserved, sizeof reserved, "; whole pages count, and %zu are reserved",
                 account->usage.reserved);
    return fail_null(FRIT_ERROR_MEMORY, "%s on %s: wanted %zu bytes, with %zu in use and %s%s",
                     is_over_limit ? "over the memory limit" : "out of memory", device->name,
                     wanted, account->usage.in_use, allowed, reserved);
}

frit_status frit_memory_stats(const char *device, frit_memory_usage *usage) {
    Device *found = device_named("memory_stats", device);
    if (!found)
        return frit_last_status();
    if (!usage)
        return fail(FRIT_ERROR_VALUE, "memory_stats: `usage` is NULL");
    return found->kind->memory_stats(found, usage);
}

frit_status frit_memory_set_limit(const char *device, size_t bytes) {
    Device *found = device_named("memory_set_limit", device);
    if (!found || (!bytes && default_memory_limit(found->total_bytes, &bytes)))
        return frit_last_status();
    return found->kind->memory_set_limit(found, bytes);
}

frit_status frit_memory_set_fraction(const char *device, double fraction) {
    Device *found = device_named("memory_set_fraction", device);
    if (!found)
        return frit_last_status();
    if (!(fraction > 0 && fraction <= 1))
        return fail(FRIT_ERROR_VALUE,
                    "a fraction of a device's memory must be above 0 and at most 1, not %g",
                    fraction);
    return found->kind->memory_set_limit(found, fraction_of(found->total_bytes, fraction));
}

frit_status frit_memory_release(const char *device) {
    Device *found = device_named("memory_release", device);
    return found ? found->kind->memory_release(found) : frit_last_status();
}
