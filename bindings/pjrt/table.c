/* The plugin's one symbol, and its errors and events. */
#include "plugin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct Failure {
    FailureCode code;
    const char *message;
};

static Failure out_of_memory = {CODE_RESOURCE_EXHAUSTED, "out of memory for an error"};

Failure *failure_new(FailureCode code, const char *message) {
    size_t size = strlen(message) + 1;
    Failure *failure = malloc(sizeof *failure + size);
    if (!failure)
        return &out_of_memory;
    *failure = (Failure){code, memcpy(failure + 1, message, size)};
    return failure;
}

Failure *latest_failure(void) {
    switch (frit_last_status()) {
    case FRIT_ERROR_MEMORY:
        return failure_new(CODE_RESOURCE_EXHAUSTED, frit_last_error());
    case FRIT_ERROR_UNSUPPORTED:
    case FRIT_ERROR_LIMIT:
        return failure_new(CODE_UNIMPLEMENTED, frit_last_error());
    case FRIT_ERROR_CANCELLED:
        return failure_new(CODE_CANCELLED, frit_last_error());
    case FRIT_ERROR_VALUE:
    case FRIT_ERROR_TYPE:
    case FRIT_ERROR_INDEX:
        return failure_new(CODE_INVALID_ARGUMENT, frit_last_error());
    default:
        return failure_new(CODE_INTERNAL, frit_last_error());
    }
}

Failure *give_nothing(void *arguments) {
    (void)arguments;
    return NULL;
}

Failure *give_text(Query *query, const char *text) {
    query->list = (List){text, strlen(text)};
    return NULL;
}

Failure *give_clients(Query *query, const Client *client) {
    query->list = (List){&client->self, 1};
    return NULL;
}

static Failure *unimplemented(void *arguments) {
    (void)arguments;
    return failure_new(CODE_UNIMPLEMENTED, "frit does not implement this part of PJRT");
}

static Failure *error_destroy(void *arguments) {
    Query *q = arguments;
    if (q->subject != &out_of_memory)
        free(q->subject);
    return NULL;
}

static Failure *error_message(void *arguments) {
    Query *q = arguments;
    return give_text(q, ((Failure *)q->subject)->message);
}

static Failure *error_code(void *arguments) {
    Query *q = arguments;
    q->number = (int)((Failure *)q->subject)->code;
    return NULL;
}

void *ready_event(void) {
    static char event;
    return &event;
}

static Failure *event_is_ready(void *arguments) {
    ((Query *)arguments)->truth = true;
    return NULL;
}

static Failure *event_on_ready(void *arguments) {
    OnReady *a = arguments;
    a->callback(NULL, a->user);
    return NULL;
}

/* The caller then writes each op as this version of StableHLO has it, or as its own does if that
 * is older. */
static Failure *plugin_attributes(void *arguments) {
    static const char name[] = "stablehlo_current_version";
    static const int64_t version[] = {1, 27, 0};
    static const NamedValue attribute = {
        {sizeof attribute, NULL}, {name, sizeof name - 1}, VALUE_INTEGERS, {version}, 3};
    ((PluginAttributes *)arguments)->attributes = (List){&attribute, 1};
    return NULL;
}

static Table table = {
    {sizeof table, NULL},
    {{sizeof table.version, NULL}, PROTOCOL_MAJOR, PROTOCOL_MINOR},
    {
        [ERROR_DESTROY] = error_destroy,
        [ERROR_MESSAGE] = error_message,
        [ERROR_GET_CODE] = error_code,
        [ERROR_FOR_EACH_PAYLOAD] = give_nothing,
        [PLUGIN_INITIALIZE] = give_nothing,
        [PLUGIN_ATTRIBUTES] = plugin_attributes,
        [EVENT_DESTROY] = give_nothing,
        [EVENT_IS_READY] = event_is_ready,
        [EVENT_ERROR] = give_nothing,
        [EVENT_AWAIT] = give_nothing,
        [EVENT_ON_READY] = event_on_ready,
    },
};

static void complete_table(void) {
    add_client_entries(table.entries);
    add_buffer_entries(table.entries);
    add_executable_entries(table.entries);
    for (int i = 0; i < ENTRY_COUNT; i++)
        if (!table.entries[i])
            table.entries[i] = unimplemented;
}

FRIT_API const Table *GetPjrtApi(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, complete_table);
    return &table;
}
