/* Turns the module into native code, as several objects that are compiled side by side. */
#include "base/integer.h"
#include "ir/routine/routine.h"
#include "jit/compilation.h"
#include "runtime/cpu/threads.h"

#include <stdio.h>

/* In instructions of loop IR. Setting LLVM up for an object costs about as much as compiling
 * SMALLEST_OBJECT of them, so a small program is one object, and would compile slower if split. */
enum { SMALLEST_OBJECT = 300, LARGEST_OBJECT = 20000, FUNCTION_OVERHEAD = 30 };

typedef struct ObjectJob {
    Function *const *functions;
    int count;
    frit_status status;
    char error[ERROR_CAPACITY]; /* a copy, since the last error is the worker thread's own */
} ObjectJob;

typedef struct Generation {
    Compilation *c;
    char prefix[48]; /* from the key, so only the same code has the same symbols */
    VEC(ObjectJob) jobs;
} Generation;

static int effort(const Function *function) {
    return function->is_inlined ? 0 : function->size + FUNCTION_OVERHEAD;
}

static void divide_into_jobs(Generation *generation) {
    Compilation *c = generation->c;
    const Module *module = c->module;
    int64_t total = 0;
    VEC_EACH (function, module->functions)
        total += effort(*function);
    /* Twice as many jobs as threads, to balance the load: size predicts time only roughly. */
    int64_t ways = c->options.threads > 1 ? 2 * c->options.threads : 1;
    int64_t share = clamp64(ceil_div(total, ways), SMALLEST_OBJECT, LARGEST_OBJECT);
    int64_t room = 0;
    VEC_EACH (function, module->functions) {
        if (room <= 0) {
            (void)VEC_PUSH(&c->arena, generation->jobs, (ObjectJob){.functions = function});
            (void)VEC_PUSH(&c->arena, c->objects, (Blob){0});
            room += share;
        }
        generation->jobs.items[generation->jobs.count - 1].count++;
        room -= effort(*function);
    }
}

static void run_job(int index, void *context) {
    Generation *generation = context;
    Compilation *c = generation->c;
    ObjectJob *job = &generation->jobs.items[index];
    job->status = cpu_emit(job->functions, job->count, generation->prefix, &c->options.target,
                           CPU_OBJECT, &c->objects.items[index]);
    if (job->status)
        snprintf(job->error, sizeof job->error, "%s", frit_last_error());
}

static void list_natives(Program *program, const KernelList *list) {
    VEC_EACH (kernel, list->kernels) {
        if ((*kernel)->kind == KERNEL_LOOP)
            list_natives(program, (*kernel)->loop->body);
        if ((*kernel)->kind != KERNEL_CALL)
            continue;
        NativeCall call = routine_call((*kernel)->call.routine);
        (void)VEC_PUSH(&program->arena, program->natives, call.name);
        program->calls_lapack |= call.calls_lapack;
    }
}

static void keep_objects(Compilation *c, const char *symbol) {
    Program *program = c->program;
    program->entry_symbol = keep_string(c, symbol);
    VEC_EACH (object, c->objects)
        (void)VEC_PUSH(&program->arena, program->objects,
                       (Blob){keep(c, object->bytes, object->size), object->size});
}

static void load(Compilation *c, const char *symbol) {
    void (*entry)(void) = NULL;
    if (c->program->calls_lapack)
        arena_require(&c->arena, lapack_open());
    arena_require(&c->arena,
                  cpu_load(c->objects.items, c->objects.count, symbol, &c->program->code, &entry));
    c->program->free_code = cpu_unload;
    c->program->executable.launch.entry = (Entry)entry;
}

static void run_jobs(Generation *generation) {
    Compilation *c = generation->c;
    run_in_parallel(generation->jobs.count, c->options.threads, run_job, generation);
    VEC_EACH (job, generation->jobs)
        if (job->status)
            arena_fail(&c->arena, job->status, "%s", job->error);
}

void generate_cpu_code(Compilation *c, const Function *entry) {
    Generation generation = {.c = c};
    Digest key = cpu_code_key(c);
    snprintf(generation.prefix, sizeof generation.prefix, "frit_%.40s_", digest_text(&key).chars);
    divide_into_jobs(&generation);
    c->program->is_from_disk = disk_read(&c->disk, &key, c->objects.items, c->objects.count);
    if (!c->program->is_from_disk) {
        run_jobs(&generation);
        disk_write(&c->disk, &key, c->objects.items, c->objects.count);
    }
    const char *symbol = arena_format(&c->arena, "%s%s", generation.prefix, entry->name);
    if (c->kernels) /* which an eager kernel lacks */
        list_natives(c->program, c->kernels);
    if (c->options.is_ahead_of_time)
        keep_objects(c, symbol);
    else if (c->options.target.runs_here)
        load(c, symbol);
}
