/* Functions: a tracer, and a cache of its programs. */
#include "ir/graph/build.h"
#include "jit/cache/lookup.h"
#include "jit/cache/settings.h"
#include "jit/options.h"

#include <frit/function.h>
#include <stdlib.h>

struct frit_function {
    frit_tracer tracer;
    void *user;
    Options options;
    ProgramCache *cache;
    _Atomic int64_t requests; /* unlike the cache's count of calls, with those that wait or fail */
};

static void trace(const frit_function *function, const frit_cache_key *key, frit_graph *graph,
                  frit_value **inputs) {
    for (int i = 0; i < key->argument_count; i++) {
        inputs[i] = build_input(graph, key->arguments[i]->type);
        if (key->arguments[i]->weak)
            inputs[i] = build_unary(OP_WEAK, inputs[i]);
    }
    if (!frit_graph_status(graph))
        function->tracer(&(frit_trace){graph, inputs, key->argument_count, key->statics,
                                       key->statics_size, function->user});
}

/* Arrays on a GPU decide the target, unless the options name a CUDA architecture. */
static frit_status choose_options(const frit_lookup *lookup, Options *options) {
    const Device *device = lookup->internal.device;
    options->threads = lookup->threads;
    frit_options_set_debug_nans(options, lookup->debug_nans);
    if (!device || device == &cpu_device || targets_architecture(options))
        return FRIT_OK;
    return frit_options_set_target(options, device->name);
}

static frit_status apply_recompile_policy(frit_lookup *lookup) {
    frit_recompile action = frit_lookup_review(lookup);
    if (action == FRIT_RECOMPILE_DEFAULT || action == FRIT_RECOMPILE_ALLOW)
        return action ? FRIT_OK : FRIT_ERROR_VALUE;
    char message[ERROR_CAPACITY];
    frit_lookup_explain(lookup, NULL, NULL, message, sizeof message);
    if (action == FRIT_RECOMPILE_ERROR)
        return fail(FRIT_ERROR_VALUE, "%s", message);
    give_warning(message);
    return FRIT_OK;
}

static Program *trace_and_compile(frit_lookup *lookup, void *context) {
    const frit_function *function = context;
    const frit_cache_key *key = lookup->internal.key;
    Options options = function->options;
    if (apply_recompile_policy(lookup) || choose_options(lookup, &options))
        return NULL;
    size_t bytes = ((size_t)key->argument_count + 1) * sizeof(frit_value *);
    frit_value **inputs = (frit_value **)allocate_zeroed(bytes, "a trace");
    frit_graph *graph = inputs ? frit_graph_new() : NULL;
    Program *program = NULL;
    if (graph) {
        trace(function, key, graph, inputs);
        program = frit_graph_status(graph) ? NULL : frit_compile(graph, &options);
    }
    frit_graph_free(graph);
    free((void *)inputs);
    if (!program || program->arguments.count == key->argument_count)
        return program;
    frit_program_free(program);
    return fail_null(FRIT_ERROR_VALUE, "the tracer added inputs of its own to the %d of the call",
                     key->argument_count);
}

__attribute__((always_inline)) static inline frit_status
look_up(frit_lookup *lookup, frit_function *function, frit_cache_key *key) {
    if (!function) {
        fail(FRIT_ERROR_VALUE, "the function is NULL");
        return FRIT_ERROR_VALUE;
    }
    atomic_fetch_add_explicit(&function->requests, 1, memory_order_relaxed);
    key->options = &function->options;
    frit_lookup_step step = begin_lookup(lookup, function->cache, key);
    return step == FRIT_LOOKUP_FOUND ? FRIT_OK
                                     : find_or_make(lookup, step, trace_and_compile, function);
}

frit_function *frit_function_new(frit_tracer tracer, void *user, const frit_options *options) {
    if (!tracer)
        return fail_null(FRIT_ERROR_VALUE, "function_new: the tracer is NULL");
    frit_function *function = allocate_zeroed(sizeof *function, "a function");
    if (!function || options_copy(options, &function->options) ||
        !(function->cache = frit_program_cache_new(function->options.recompile, NULL))) {
        free(function);
        return NULL;
    }
    function->tracer = tracer;
    function->user = user;
    return function;
}

void frit_function_free(frit_function *function) {
    if (function)
        frit_program_cache_free(function->cache);
    free(function);
}

frit_status frit_function_call(frit_function *function, frit_buffer *const *arguments,
                               int argument_count, frit_buffer **results, int result_count) {
    frit_cache_key key = {.arguments = arguments, .argument_count = argument_count};
    frit_lookup lookup;
    if (look_up(&lookup, function, &key))
        return call_failed(results, result_count);
    frit_status status =
        program_run(lookup.program, lookup.internal.device, arguments, results, result_count);
    finish_call(function->cache, lookup.internal.held);
    return status;
}

frit_program *frit_function_program(frit_function *function, frit_buffer *const *arguments,
                                    int argument_count, const void *statics, size_t statics_size) {
    frit_cache_key key = {arguments, argument_count, statics, .statics_size = statics_size};
    frit_lookup lookup;
    if (look_up(&lookup, function, &key))
        return NULL;
    Program *program = program_retain(lookup.program);
    frit_lookup_end(&lookup, true);
    return program;
}

int64_t frit_function_compiles(const frit_function *function) {
    return function ? function->cache->compiles : 0;
}

int64_t frit_function_disk_hits(const frit_function *function) {
    return function ? function->cache->disk_hits : 0;
}

int64_t frit_function_calls(const frit_function *function) {
    return function ? function->requests : 0;
}
