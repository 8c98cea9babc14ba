/* Functions: a cache from signatures to programs, filled by tracing and compiling.
 *
 * A call like the one before takes no lock. Any other looks in a hash set, and on a miss either
 * compiles or waits for the thread that is already compiling the same signature. */
#include "base/hash.h"
#include "jit/options.h"
#include "runtime/buffer.h"
#include "runtime/lock.h"
#include "runtime/program.h"

#include <frit/function.h>
#include <frit/resources.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTED_TRACES = 64 };

/* Of each argument, only the type and the weakness count. */
typedef struct Signature {
    Buffer *const *arguments;
    int argument_count;
    int threads;
    const void *statics;
    size_t statics_size;
    Device *device; /* of the arrays, or NULL if there are none */
} Signature;

/* Immutable once it is in the cache, where it stays for as long as the function lives. */
typedef struct Variant {
    Signature signature;
    Program *program;
    struct Variant *next;
} Variant;

struct frit_function {
    frit_tracer tracer;
    void *user;
    Options options;
    _Atomic(const Variant *) latest;
    _Atomic int64_t compiles;
    _Atomic int64_t calls;
    /* Guarded by runtime_lock. */
    Arena arena;
    HashSet cache;
    Variant *variants;
};

/* A trace and compile in progress, on the stack of the thread that does it. */
typedef struct Job {
    const frit_function *function;
    const Signature *signature;
    pthread_t thread;
    struct Job *next;
} Job;

static Job *jobs; /* guarded by runtime_lock */

/* Only the thread that forked lives on in the child, so nobody may wait for the others. */
static void drop_orphaned_jobs(void) {
    for (Job **link = &jobs; *link;) {
        if (pthread_equal((*link)->thread, pthread_self()))
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, drop_orphaned_jobs);
}

static bool signature_equal(const Signature *a, const Signature *b) {
    if (a->argument_count != b->argument_count || a->threads != b->threads ||
        a->device != b->device || a->statics_size != b->statics_size)
        return false;
    for (int i = 0; i < a->argument_count; i++)
        if (a->arguments[i]->weak != b->arguments[i]->weak ||
            !buffer_has_type(a->arguments[i], &b->arguments[i]->type))
            return false;
    return !a->statics_size || memcmp(a->statics, b->statics, a->statics_size) == 0;
}

static uint64_t signature_hash(const Signature *signature) {
    uint64_t hash =
        hash_bytes((uint64_t)signature->threads, signature->statics, signature->statics_size);
    for (int i = 0; i < signature->argument_count; i++) {
        const Buffer *argument = signature->arguments[i];
        uint64_t word = 2U * argument->type.dtype + argument->weak;
        for (int axis = 0; axis < argument->type.shape.rank; axis++)
            word = hash_mix(word, (uint64_t)argument->type.shape.dims[axis]);
        hash = hash_mix(hash, word);
    }
    return hash;
}

static bool has_signature(const void *variant, const void *signature) {
    return signature_equal(&((const Variant *)variant)->signature, signature);
}

/* Copies a signature into the arena, with handles that hold no storage. */
static bool signature_keep(Arena *arena, const Signature *signature, Signature *copy) {
    int count = signature->argument_count;
    Buffer *handles = NEW_ARRAY(arena, Buffer, count + 1);
    Buffer **arguments = NEW_ARRAY(arena, Buffer *, count + 1);
    if (!handles || !arguments)
        return false;
    for (int i = 0; i < count; i++) {
        const Buffer *argument = signature->arguments[i];
        handles[i] = (Buffer){.weak = argument->weak, .type = argument->type};
        arguments[i] = &handles[i];
    }
    *copy = *signature;
    copy->arguments = arguments;
    copy->statics =
        copy->statics_size ? arena_copy(arena, signature->statics, copy->statics_size) : NULL;
    return copy->statics || !copy->statics_size;
}

/* With the lock held. The variant takes a reference of its own to the program. */
static const Variant *add_variant(frit_function *function, const Signature *signature,
                                  uint64_t hash, Program *program) {
    Variant *variant = NEW(&function->arena, Variant);
    if (!variant || !signature_keep(&function->arena, signature, &variant->signature) ||
        !hash_set_add(&function->arena, &function->cache, hash, variant))
        return NULL;
    variant->program = program_retain(program);
    variant->next = function->variants;
    function->variants = variant;
    return variant;
}

static void trace(const frit_function *function, const Signature *signature, frit_graph *graph,
                  frit_value **inputs) {
    for (int i = 0; i < signature->argument_count; i++) {
        const Type *type = &signature->arguments[i]->type;
        inputs[i] = signature->arguments[i]->weak ? frit_number_input(graph, type->dtype)
                                                  : frit_input(graph, type->dtype, type->shape);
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
    if (!signature->device || signature->device == &cpu_device ||
        strstr(options->target_name, "cuda:sm_"))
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
    function->compiles += program != NULL;
    return program;
}

typedef enum Turn { TURN_GO, TURN_WAIT, TURN_FAIL } Turn;

/* With the lock held. A thread that is inside a tracer never waits, since the thread that it would
 * wait for may be waiting for it; at worst, a program is compiled twice. */
static Turn find_turn(const Job *job) {
    int depth = 0;
    bool is_taken = false;
    for (const Job *other = jobs; other; other = other->next) {
        bool is_own = pthread_equal(other->thread, job->thread);
        bool is_same =
            other->function == job->function && signature_equal(other->signature, job->signature);
        if (is_own && is_same) {
            fail(FRIT_ERROR_VALUE, "a tracer called its function with the signature being traced");
            return TURN_FAIL;
        }
        depth += is_own;
        is_taken |= is_same;
    }
    if (depth >= MAX_NESTED_TRACES) {
        fail(FRIT_ERROR_LIMIT, "traces are nested more than %d deep", MAX_NESTED_TRACES);
        return TURN_FAIL;
    }
    return is_taken && depth == 0 ? TURN_WAIT : TURN_GO;
}

/* Called with the lock held, which it gives up while it works. */
static Program *run_job(frit_function *function, Job *job) {
    job->next = jobs;
    jobs = job;
    runtime_unlock();
    Program *program = trace_and_compile(function, job->signature);
    runtime_lock();
    Job **link = &jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    runtime_notify();
    return program;
}

static const Variant *find_or_compile(frit_function *function, const Signature *signature) {
    uint64_t hash = signature_hash(signature);
    Job job = {function, signature, pthread_self(), NULL};
    const Variant *variant = NULL;
    Program *program = NULL;
    runtime_lock();
    while (!(variant = hash_set_find(&function->cache, hash, has_signature, signature))) {
        if (program) {
            variant = add_variant(function, signature, hash, program);
            break;
        }
        Turn turn = find_turn(&job);
        if (turn == TURN_WAIT)
            runtime_wait();
        else if (turn == TURN_FAIL || !(program = run_job(function, &job)))
            break;
    }
    runtime_unlock();
    frit_program_free(program);
    return variant;
}

/* The program belongs to the function. `signature` comes with all but its threads and device. */
static Program *lookup(frit_function *function, Signature *signature) {
    if (!function) {
        fail(FRIT_ERROR_VALUE, "the function is NULL");
        return NULL;
    }
    atomic_fetch_add_explicit(&function->calls, 1, memory_order_relaxed);
    signature->threads = function->options.threads ? function->options.threads : frit_get_threads();
    if (!signature->threads ||
        buffers_validate(signature->arguments, signature->argument_count, &signature->device))
        return NULL;
    const Variant *variant = atomic_load_explicit(&function->latest, memory_order_acquire);
    if (variant && signature_equal(&variant->signature, signature))
        return variant->program;
    variant = find_or_compile(function, signature);
    if (!variant)
        return NULL;
    atomic_store_explicit(&function->latest, variant, memory_order_release);
    return variant->program;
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
    for (const Variant *variant = function->variants; variant; variant = variant->next)
        frit_program_free(variant->program);
    arena_free(&function->arena);
    free(function);
}

frit_status frit_function_call(frit_function *function, frit_buffer *const *arguments,
                               int argument_count, frit_buffer **results, int result_count) {
    Signature signature = {.arguments = arguments, .argument_count = argument_count};
    const Program *program = lookup(function, &signature);
    return program ? program_run(program, signature.device, arguments, results, result_count)
                   : call_failed(results, result_count);
}

frit_program *frit_function_program(frit_function *function, frit_buffer *const *arguments,
                                    int argument_count, const void *statics, size_t statics_size) {
    if (statics_size && !statics) {
        fail(FRIT_ERROR_VALUE, "function_program: the %zu static bytes are NULL", statics_size);
        return NULL;
    }
    Program *program =
        lookup(function, &(Signature){arguments, argument_count, 0, statics, statics_size, NULL});
    return program ? program_retain(program) : NULL;
}

int64_t frit_function_compiles(const frit_function *function) {
    return function ? function->compiles : 0;
}

int64_t frit_function_calls(const frit_function *function) {
    return function ? function->calls : 0;
}
