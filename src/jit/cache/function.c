/* Functions: a tracer, a cache of its programs, and a watch on how often it compiles. */
#include "ir/graph/build.h"
#include "jit/cache/recent.h"
#include "jit/cache/settings.h"
#include "jit/options.h"

#include <frit/function.h>
#include <frit/resources.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct frit_function {
    frit_tracer tracer;
    void *user;
    Options options;
    Recent programs;
    _Atomic int64_t compiles;
    _Atomic int64_t disk_hits;
    _Atomic int64_t calls;
    atomic_bool has_warned;
};

static void trace(const frit_function *function, const Signature *signature, frit_graph *graph,
                  frit_value **inputs) {
    for (int i = 0; i < signature->argument_count; i++) {
        const Type *type = &signature->arguments[i]->type;
        inputs[i] = build_input(graph, *type);
        if (signature->arguments[i]->weak)
            inputs[i] = build_unary(OP_WEAK, inputs[i]);
    }
    if (!frit_graph_status(graph))
        function->tracer(&(frit_trace){graph, inputs, signature->argument_count, signature->statics,
                                       signature->statics_size, function->user});
}

/* Arrays on a GPU decide the target, unless the options name a CUDA architecture. */
static frit_status choose_options(const frit_function *function, const Signature *signature,
                                  Options *options) {
    *options = function->options;
    options->threads = signature->threads;
    options->debug_nans = signature->debug_nans;
    if (!signature->device || signature->device == &cpu_device || targets_architecture(options))
        return FRIT_OK;
    return frit_options_set_target(options, signature->device->name);
}

static Program *trace_and_compile(frit_function *function, const Signature *signature) {
    Options options;
    if (choose_options(function, signature, &options))
        return NULL;
    size_t bytes = ((size_t)signature->argument_count + 1) * sizeof(frit_value *);
    frit_value **inputs = (frit_value **)malloc(bytes);
    if (!inputs)
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for a trace", bytes);
    frit_graph *graph = inputs ? frit_graph_new() : NULL;
    Program *program = NULL;
    if (graph) {
        trace(function, signature, graph, inputs);
        program = frit_graph_status(graph) ? NULL : frit_compile(graph, &options);
    }
    frit_graph_free(graph);
    free((void *)inputs);
    if (program && program->arguments.count != signature->argument_count) {
        fail(FRIT_ERROR_VALUE, "the tracer added inputs of its own to the %d of the call",
             signature->argument_count);
        frit_program_free(program);
        return NULL;
    }
    return program;
}

static frit_status review_recompile(frit_function *function, const Signature *signature) {
    frit_recompile policy =
        function->options.recompile ? function->options.recompile : frit_cache_get_recompile();
    char change[ERROR_CAPACITY / 2];
    if (!policy)
        return FRIT_ERROR_VALUE;
    if (!recent_describe_change(&function->programs, signature, change, sizeof change))
        return FRIT_OK;
    if (policy == FRIT_RECOMPILE_ERROR)
        return fail(FRIT_ERROR_VALUE, "the function may not compile again, but %s", change);
    int64_t count = function->compiles + 1;
    if (policy == FRIT_RECOMPILE_WARN && count >= FRIT_RECOMPILE_WARNING_COUNT &&
        !atomic_exchange(&function->has_warned, true)) {
        char message[ERROR_CAPACITY];
        snprintf(message, sizeof message,
                 "a function has needed %" PRId64 " compiles, this one because %s", count, change);
        give_warning(message);
    }
    return FRIT_OK;
}

static Program *make_program(const Signature *signature, void *context) {
    frit_function *function = context;
    if (review_recompile(function, signature))
        return NULL;
    Program *program = trace_and_compile(function, signature);
    function->compiles += program != NULL;
    function->disk_hits += frit_program_is_from_disk(program);
    return program;
}

/* The caller releases the variant. `signature` comes with all but its settings and device. */
static Variant *lookup(frit_function *function, Signature *signature) {
    if (!function) {
        fail(FRIT_ERROR_VALUE, "the function is NULL");
        return NULL;
    }
    atomic_fetch_add_explicit(&function->calls, 1, memory_order_relaxed);
    signature->threads = function->options.threads ? function->options.threads : frit_get_threads();
    signature->debug_nans = settle_debug_nans(&function->options);
    if (!signature->threads || !signature->debug_nans ||
        buffers_validate(signature->arguments, signature->argument_count, &signature->device))
        return NULL;
    return recent_acquire(&function->programs, signature, make_program, function);
}

frit_function *frit_function_new(frit_tracer tracer, void *user, const frit_options *options) {
    if (!tracer) {
        fail(FRIT_ERROR_VALUE, "function_new: the tracer is NULL");
        return NULL;
    }
    frit_function *function = calloc(1, sizeof *function);
    if (!function) {
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for a function", sizeof *function);
        return NULL;
    }
    if (options_copy(options, &function->options)) {
        free(function);
        return NULL;
    }
    function->tracer = tracer;
    function->user = user;
    return function;
}

void frit_function_free(frit_function *function) {
    if (!function)
        return;
    recent_free(&function->programs);
    free(function);
}

frit_status frit_function_call(frit_function *function, frit_buffer *const *arguments,
                               int argument_count, frit_buffer **results, int result_count) {
    Signature signature = {.arguments = arguments, .argument_count = argument_count};
    Variant *variant = lookup(function, &signature);
    if (!variant)
        return call_failed(results, result_count);
    frit_status status =
        program_run(variant->program, signature.device, arguments, results, result_count);
    recent_release(variant);
    return status;
}

frit_program *frit_function_program(frit_function *function, frit_buffer *const *arguments,
                                    int argument_count, const void *statics, size_t statics_size) {
    if (statics_size && !statics) {
        fail(FRIT_ERROR_VALUE, "function_program: the %zu static bytes are NULL", statics_size);
        return NULL;
    }
    Variant *variant = lookup(function, &(Signature){arguments, argument_count, 0, statics,
                                                     statics_size, NULL, TOGGLE_UNSET});
    if (!variant)
        return NULL;
    Program *program = program_retain(variant->program);
    recent_release(variant);
    return program;
}

int64_t frit_function_compiles(const frit_function *function) {
    return function ? function->compiles : 0;
}

int64_t frit_function_disk_hits(const frit_function *function) {
    return function ? function->disk_hits : 0;
}

int64_t frit_function_calls(const frit_function *function) {
    return function ? function->calls : 0;
}
