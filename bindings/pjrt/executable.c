/* Compiling and running. JAX compiles every op that it runs eagerly, so a brief graph is kept as
 * it is and goes to frit_apply, whose kernels serve any shape. */
#include "plugin.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* It stands for a loaded executable too. */
struct Executable {
    atomic_int references;
    Client *client;
    char *name;
    /* One of these. */
    frit_program *program;
    frit_graph *graph;
    uint64_t serial; /* tells graphs apart for frit_apply, as an address that is reused would not */
    int argument_count, result_count;
    bool *donates;
    /* By result, but that the extents of all are end to end. */
    int *element_types;
    int64_t *extents;
    size_t *ranks, *memory_lengths;
    const char **memories;
    int64_t argument_bytes, result_bytes, donated_bytes;
};

static Executable *subject_of(void *arguments) {
    return ((Query *)arguments)->subject;
}

static Failure *refuse_for_memory(void) {
    return failure_new(CODE_RESOURCE_EXHAUSTED, "out of memory for a program's lists");
}

/* ---- Compiling ---- */

static void release(Executable *e) {
    if (!e || atomic_fetch_sub(&e->references, 1) > 1)
        return;
    frit_program_free(e->program);
    frit_graph_free(e->graph);
    free(e->name);
    free(e->donates);
    free(e->element_types);
    free(e->extents);
    free(e->ranks);
    free(e->memory_lengths);
    free((void *)e->memories);
    free(e);
}

static int64_t bytes_of(const frit_value *value) {
    frit_shape shape = frit_value_shape(value);
    int64_t bytes = (int64_t)frit_dtype_size(frit_value_dtype(value));
    for (int axis = 0; axis < shape.rank; axis++)
        bytes *= shape.dims[axis];
    return bytes;
}

static bool describe(Executable *e, const frit_graph *graph) {
    e->argument_count = frit_graph_argument_count(graph);
    e->result_count = frit_graph_result_count(graph);
    size_t room = (size_t)e->result_count + 1;
    if (!(e->name = strdup(frit_graph_name(graph) ? frit_graph_name(graph) : "main")) ||
        !(e->donates = calloc((size_t)e->argument_count + 1, sizeof *e->donates)) ||
        !(e->element_types = calloc(room, sizeof *e->element_types)) ||
        !(e->extents = calloc(room * FRIT_MAX_RANK, sizeof *e->extents)) ||
        !(e->ranks = calloc(room, sizeof *e->ranks)) ||
        !(e->memory_lengths = calloc(room, sizeof *e->memory_lengths)) ||
        !(e->memories = (const char **)calloc(room, sizeof *e->memories)))
        return false;
    for (int i = 0; i < e->argument_count; i++) {
        int64_t bytes = bytes_of(frit_graph_argument(graph, i));
        e->donates[i] = frit_graph_argument_is_donated(graph, i);
        e->argument_bytes += bytes;
        e->donated_bytes += e->donates[i] ? bytes : 0;
    }
    for (int i = 0, next = 0; i < e->result_count; i++) {
        const frit_value *result = frit_graph_result(graph, i);
        frit_shape shape = frit_value_shape(result);
        e->element_types[i] = element_type_of(frit_value_dtype(result));
        e->ranks[i] = (size_t)shape.rank;
        for (int axis = 0; axis < shape.rank; axis++)
            e->extents[next++] = shape.dims[axis];
        e->memories[i] = "device";
        e->memory_lengths[i] = strlen(e->memories[i]);
        e->result_bytes += bytes_of(result);
    }
    return true;
}

static Failure *prepare(Executable *e) {
    static atomic_uint_fast64_t serials;
    if (!describe(e, e->graph))
        return refuse_for_memory();
    e->serial = serials++;
    if (e->client->is_cpu && frit_graph_is_brief(e->graph))
        return NULL;
    frit_options *options = frit_options_new();
    if (options && !frit_options_set_target(options, e->client->device))
        e->program = frit_compile(e->graph, options);
    frit_options_free(options);
    frit_graph_free(e->graph);
    e->graph = NULL;
    return e->program ? NULL : latest_failure();
}

static Failure *compile(void *arguments) {
    Compile *a = arguments;
    Executable *e = calloc(1, sizeof *e);
    if (!e)
        return refuse_for_memory();
    e->references = 1;
    e->client = a->client;
    e->graph = frit_stablehlo_parse(a->source->code.items, a->source->code.count, a->client->host);
    Failure *failure = e->graph ? prepare(e) : latest_failure();
    if (failure)
        release(e);
    else
        a->executable = e;
    return failure;
}

/* ---- Running ---- */

static frit_value *call_graph(frit_graph *graph, frit_value *const *operands, void *user) {
    const Executable *e = user;
    frit_value *arguments[FRIT_MAX_OPERANDS] = {0};
    frit_value *result = NULL;
    for (int i = 0; i < e->argument_count; i++)
        arguments[i] = operands[i];
    frit_graph_set_keep_subnormals(graph, false);
    frit_graph_call(graph, e->graph, arguments, e->argument_count, &result, 1);
    return result;
}

static bool run(Executable *e, frit_buffer **arguments, frit_buffer **results) {
    if (e->program)
        return !frit_program_run_moving(e->program, arguments, e->argument_count, results,
                                        e->result_count);
    frit_operand operands[FRIT_MAX_OPERANDS];
    for (int i = 0; i < e->argument_count; i++)
        operands[i] = (frit_operand){.buffer = arguments[i]};
    frit_operation operation = {call_graph, &e->serial, sizeof e->serial, .user = e};
    return (results[0] = frit_apply(&operation, operands, e->argument_count)) != NULL;
}

static bool is_donated(const Execute *a, size_t position) {
    const int64_t *kept = a->options ? a->options->kept.items : NULL;
    bool donates = a->executable->donates[position];
    for (size_t i = 0; donates && kept && i < a->options->kept.count; i++)
        donates = (size_t)kept[i] != position;
    return donates;
}

/* A donated argument gives up its own handle, after all others have been shared. */
static Failure *take_arguments(const Execute *a, frit_buffer **handles) {
    Failure *failure = NULL;
    lock_buffers();
    for (int donating = 0; donating < 2; donating++) {
        for (size_t i = 0; !failure && i < a->argument_count; i++) {
            Buffer *buffer = a->arguments[0][i];
            if (is_donated(a, i) != donating)
                continue;
            if (!buffer->contents)
                failure = refuse_deleted();
            else if (!(handles[i] =
                           donating ? buffer->contents : frit_buffer_share(buffer->contents)))
                failure = latest_failure();
            else if (donating)
                buffer->contents = NULL;
        }
    }
    unlock_buffers();
    return failure;
}

/* A call that fails has changed nothing. */
static void give_back(const Execute *a, frit_buffer **handles) {
    lock_buffers();
    for (size_t i = 0; i < a->argument_count; i++) {
        if (handles[i] && is_donated(a, i)) {
            a->arguments[0][i]->contents = handles[i];
            handles[i] = NULL;
        }
    }
    unlock_buffers();
}

static Failure *give_results(const Execute *a, frit_buffer **results) {
    const Executable *e = a->executable;
    bool has_all = true;
    for (int i = 0; i < e->result_count; i++)
        has_all &= (a->results[0][i] = buffer_wrap(e->client, results[i])) != NULL;
    for (int i = 0; !has_all && i < e->result_count; i++)
        buffer_destroy(a->results[0][i]);
    if (has_all && a->done)
        a->done[0] = ready_event();
    return has_all ? NULL : refuse_for_memory();
}

static Failure *execute(void *arguments) {
    const Execute *a = arguments;
    Executable *e = a->executable;
    if (a->device_count != 1 || a->argument_count != (size_t)e->argument_count)
        return failure_new(CODE_INVALID_ARGUMENT,
                           "the program takes another number of devices or of arguments");
    frit_buffer **handles =
        (frit_buffer **)calloc(a->argument_count + (size_t)e->result_count + 1, sizeof *handles);
    if (!handles)
        return refuse_for_memory();
    frit_buffer **results = handles + e->argument_count;
    Failure *failure = take_arguments(a, handles);
    if (!failure && !run(e, handles, results))
        failure = latest_failure();
    if (failure)
        give_back(a, handles);
    else
        failure = give_results(a, results);
    for (int i = 0; i < e->argument_count; i++)
        frit_buffer_free(handles[i]);
    free((void *)handles);
    return failure;
}

/* ---- Lifetime and descriptions ---- */

static Failure *destroy(void *arguments) {
    release(subject_of(arguments));
    return NULL;
}

static Failure *share(void *arguments) {
    subject_of(arguments)->references++;
    ((Query *)arguments)->object = subject_of(arguments);
    return NULL;
}

static Failure *is_deleted(void *arguments) {
    ((Query *)arguments)->truth = false;
    return NULL;
}

static Failure *name(void *arguments) {
    return give_text(arguments, subject_of(arguments)->name);
}

static Failure *give_one(void *arguments) {
    ((Query *)arguments)->size = 1;
    return NULL;
}

static Failure *result_count(void *arguments) {
    ((Query *)arguments)->size = (size_t)subject_of(arguments)->result_count;
    return NULL;
}

static Failure *result_types(void *arguments) {
    const Executable *e = subject_of(arguments);
    ((Query *)arguments)->list = (List){e->element_types, (size_t)e->result_count};
    return NULL;
}

static Failure *give_lists(Query *query, const void *items, const size_t *lengths) {
    query->lists.count = (size_t)subject_of(query)->result_count;
    query->lists.items = items;
    query->lists.lengths = lengths;
    return NULL;
}

static Failure *result_shapes(void *arguments) {
    return give_lists(arguments, subject_of(arguments)->extents, subject_of(arguments)->ranks);
}

static Failure *result_memories(void *arguments) {
    const Executable *e = subject_of(arguments);
    return give_lists(arguments, (const void *)e->memories, e->memory_lengths);
}

static Failure *devices(void *arguments) {
    return give_clients(arguments, subject_of(arguments)->client);
}

static Failure *replica_and_partition(void *arguments) {
    static const int first[2] = {0, 0};
    ((Query *)arguments)->list = (List){first, 1};
    return NULL;
}

/* A DeviceAssignmentProto: one replica of one computation, on device 0. */
static Failure *assignment(void *arguments) {
    static const char message[] = {0x08, 1, 0x10, 1, 0x1a, 3, 0x0a, 1, 0};
    Serialised *a = arguments;
    *a = (Serialised){a->header, a->subject, {message, sizeof message}, NULL, free};
    return NULL;
}

static Failure *memory_needed(void *arguments) {
    CompiledMemory *a = arguments;
    const Executable *e = a->executable;
    int64_t workspace = e->program ? (int64_t)frit_program_workspace_bytes(e->program) : 0;
    *a = (CompiledMemory){a->header,
                          a->executable,
                          {0, e->argument_bytes, e->result_bytes, e->donated_bytes, workspace},
                          .peak = e->program ? (int64_t)frit_program_peak_bytes(e->program)
                                             : e->argument_bytes + e->result_bytes};
    return NULL;
}

void add_executable_entries(Entry **entries) {
    entries[CLIENT_COMPILE] = compile;
    entries[LOADED_EXECUTE] = execute;
    entries[LOADED_DESTROY] = destroy;
    entries[LOADED_DELETE] = give_nothing;
    entries[LOADED_IS_DELETED] = is_deleted;
    entries[LOADED_GET_EXECUTABLE] = share;
    entries[LOADED_ADDRESSABLE_DEVICES] = devices;
    entries[LOADED_ADDRESSABLE_DEVICE_LOGICAL_IDS] = replica_and_partition;
    entries[LOADED_GET_DEVICE_ASSIGNMENT] = assignment;
    entries[EXECUTABLE_DESTROY] = destroy;
    entries[EXECUTABLE_NAME] = name;
    entries[EXECUTABLE_NUM_REPLICAS] = give_one;
    entries[EXECUTABLE_NUM_PARTITIONS] = give_one;
    entries[EXECUTABLE_NUM_OUTPUTS] = result_count;
    entries[EXECUTABLE_OUTPUT_ELEMENT_TYPES] = result_types;
    entries[EXECUTABLE_OUTPUT_DIMENSIONS] = result_shapes;
    entries[EXECUTABLE_OUTPUT_MEMORY_KINDS] = result_memories;
    entries[EXECUTABLE_GET_COMPILED_MEMORY_STATS] = memory_needed;
}
