/* The client, which is also its one device and that device's memory. */
#include "plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_option(const NamedValue *option, const char *name, unsigned kind) {
    return option->kind == kind && option->name.count == strlen(name) &&
           !memcmp(option->name.items, name, option->name.count);
}

/* Its options are "device", as frit names them, and "callback", the address of a frit_callback. */
static Failure *create(void *arguments) {
    CreateClient *a = arguments;
    const NamedValue *options = a->options.items;
    char device[64] = "cpu";
    Client client = {0};
    for (size_t i = 0; i < a->options.count; i++) {
        if (is_option(&options[i], "device", VALUE_STRING))
            snprintf(device, sizeof device, "%.*s", (int)options[i].count,
                     (const char *)options[i].items);
        if (is_option(&options[i], "callback", VALUE_INTEGER))
            memcpy((void *)&client.host, &options[i].integer, sizeof client.host);
    }
    client.device = frit_device_name(device);
    if (!client.device)
        return latest_failure();
    client.is_cpu = !strcmp(client.device, "cpu");
    a->client = client.self = malloc(sizeof client);
    if (!a->client)
        return failure_new(CODE_RESOURCE_EXHAUSTED, "out of memory for a client");
    *a->client = client;
    return NULL;
}

static Failure *destroy(void *arguments) {
    free(((Query *)arguments)->subject);
    return NULL;
}

static Failure *give_itself(void *arguments) {
    Query *q = arguments;
    q->object = q->subject;
    return NULL;
}

static Failure *list_itself(void *arguments) {
    return give_clients(arguments, ((Query *)arguments)->subject);
}

static Failure *give_zero(void *arguments) {
    ((Query *)arguments)->number = 0;
    return NULL;
}

static Failure *give_true(void *arguments) {
    ((Query *)arguments)->truth = true;
    return NULL;
}

static Failure *platform_name(void *arguments) {
    return give_text(arguments, "frit");
}

static Failure *platform_version(void *arguments) {
    return give_text(arguments, "frit " FRIT_VERSION);
}

static Failure *device_kind(void *arguments) {
    return give_text(arguments, ((Client *)((Query *)arguments)->subject)->device);
}

static Failure *device_label(void *arguments) {
    return give_text(arguments, "frit:0");
}

static Failure *device_text(void *arguments) {
    return give_text(arguments, "FritDevice(id=0)");
}

static Failure *memory_kind(void *arguments) {
    return give_text(arguments, "device");
}

static Failure *look_up_device(void *arguments) {
    LookUpDevice *a = arguments;
    a->device = a->client;
    return a->id ? failure_new(CODE_INVALID_ARGUMENT, "frit has one device, whose id is 0") : NULL;
}

static Failure *assign_devices(void *arguments) {
    AssignDevices *a = arguments;
    if (a->replicas != 1 || a->partitions != 1 || !a->room)
        return failure_new(CODE_INVALID_ARGUMENT, "frit runs a program on one device");
    a->ids[0] = 0;
    return NULL;
}

static Failure *description_attributes(void *arguments) {
    Query *q = arguments;
    q->lists.count = 0;
    q->lists.items = NULL;
    return NULL;
}

static Failure *device_attributes(void *arguments) {
    DeviceAttributes *a = arguments;
    a->attributes = (List){0};
    a->owner = NULL;
    a->release = free;
    return NULL;
}

static Failure *memory_statistics(void *arguments) {
    MemoryStatistics *a = arguments;
    frit_memory_usage usage;
    if (frit_memory_stats(((Client *)a->device)->device, &usage))
        return latest_failure();
    *a = (MemoryStatistics){a->header, a->device, (int64_t)usage.in_use,
                            .peak = {(int64_t)usage.peak, true},
                            .reserved = {(int64_t)usage.reserved, true}};
    return NULL;
}

void add_client_entries(Entry **entries) {
    entries[CLIENT_CREATE] = create;
    entries[CLIENT_DESTROY] = destroy;
    entries[CLIENT_PLATFORM_NAME] = platform_name;
    entries[CLIENT_PLATFORM_VERSION] = platform_version;
    entries[CLIENT_PROCESS_INDEX] = give_zero;
    entries[CLIENT_DEVICES] = list_itself;
    entries[CLIENT_ADDRESSABLE_DEVICES] = list_itself;
    entries[CLIENT_ADDRESSABLE_MEMORIES] = list_itself;
    entries[CLIENT_LOOKUP_DEVICE] = look_up_device;
    entries[CLIENT_LOOKUP_ADDRESSABLE_DEVICE] = look_up_device;
    entries[CLIENT_DEFAULT_DEVICE_ASSIGNMENT] = assign_devices;
    entries[DESCRIPTION_ID] = give_zero;
    entries[DESCRIPTION_PROCESS_INDEX] = give_zero;
    entries[DESCRIPTION_ATTRIBUTES] = description_attributes;
    entries[DESCRIPTION_KIND] = device_kind;
    entries[DESCRIPTION_DEBUG_STRING] = device_label;
    entries[DESCRIPTION_TO_STRING] = device_text;
    entries[DEVICE_GET_DESCRIPTION] = give_itself;
    entries[DEVICE_GET_ATTRIBUTES] = device_attributes;
    entries[DEVICE_IS_ADDRESSABLE] = give_true;
    entries[DEVICE_LOCAL_HARDWARE_ID] = give_zero;
    entries[DEVICE_ADDRESSABLE_MEMORIES] = list_itself;
    entries[DEVICE_DEFAULT_MEMORY] = give_itself;
    entries[DEVICE_MEMORY_STATS] = memory_statistics;
    entries[MEMORY_ID] = give_zero;
    entries[MEMORY_KIND] = memory_kind;
    entries[MEMORY_KIND_ID] = give_zero;
    entries[MEMORY_DEBUG_STRING] = memory_kind;
    entries[MEMORY_TO_STRING] = memory_kind;
    entries[MEMORY_ADDRESSABLE_BY_DEVICES] = list_itself;
}
