/* Linking objects into the process: together, repeatedly, from threads, and after a fork. */
#include "support/rig.h"

#include <criterion/criterion.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* f1(n) = f0(n) + 1 and f0(n) = 3 n, each to go in an object of its own. */
static Rig *rig;
static Target host;

static void build_module(void) {
    rig = rig_new();
    Function *callee = function_new(&rig->arena);
    loop_return(callee, index_times(callee, loop_index_parameter(callee, (Range){0, 100}), 3));
    Inst *result = loop_call(rig->f, module_add(&rig->module, callee), &rig->n);
    loop_return(rig->f, loop_binary(rig->f, OP_ADD, result, index_constant(rig->f, 1)));
    module_add(&rig->module, rig->f);
    host = named_target("cpu");
}

static void free_module(void) {
    rig_free(rig);
}

TestSuite(cpu_load, .init = build_module, .fini = free_module, .timeout = 120);

static bool emit_objects(const char *prefix, Blob objects[2]) {
    Function **functions = rig->module.functions.items;
    return cpu_emit(functions, 1, prefix, &host, CPU_OBJECT, &objects[0]) == FRIT_OK &&
           cpu_emit(functions + 1, 1, prefix, &host, CPU_OBJECT, &objects[1]) == FRIT_OK;
}

static void free_objects(Blob objects[2]) {
    free(objects[0].bytes);
    free(objects[1].bytes);
}

static bool load_and_run(const Blob objects[2], const char *symbol) {
    CpuCode *code = NULL;
    void (*address)(void) = NULL;
    bool right = cpu_load(objects, 2, symbol, &code, &address) == FRIT_OK &&
                 ((RigCode)address)(NULL, NULL, NULL, 7) == 22;
    cpu_unload(code);
    return right;
}

static bool compile_and_run(char prefix) {
    Blob objects[2] = {0};
    bool right = emit_objects((char[]){prefix, '\0'}, objects) &&
                 load_and_run(objects, (char[]){prefix, 'f', '1', '\0'});
    free_objects(objects);
    return right;
}

Test(cpu_load, a_thousand_cycles_leave_nothing_behind) {
    enum { WARM_UP = 50, CYCLES = 1000, BYTES_A_CYCLE = 16 };
    Blob objects[2];
    cr_assert(emit_objects("", objects));
    bool right = true;
    for (int i = 0; i < WARM_UP; i++)
        right &= load_and_run(objects, "f1");
    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < CYCLES; i++)
        right &= load_and_run(objects, "f1");
    size_t after = mallinfo2().uordblks;
    cr_expect(right, "%s", frit_last_error());
    cr_expect_lt(after, before + (size_t)CYCLES * BYTES_A_CYCLE, "%zu bytes more", after - before);
    free_objects(objects);
}

static void expect_refusal(const Blob *objects, int count, const char *symbol, const char *word) {
    CpuCode *code = NULL;
    void (*address)(void) = NULL;
    cr_expect_eq(cpu_load(objects, count, symbol, &code, &address), FRIT_ERROR_INTERNAL);
    cr_expect_not_null(strstr(frit_last_error(), word), "%s", frit_last_error());
    cr_expect(!code && !address);
}

Test(cpu_load, a_failure_names_its_cause_and_does_no_harm) {
    Blob objects[2];
    cr_assert(emit_objects("", objects));
    expect_refusal(&objects[1], 1, "f1", "f0");
    expect_refusal(objects, 2, "f2", "f2");
    expect_refusal(objects, 2, "getpid", "getpid");
    expect_refusal((Blob[]){objects[0], objects[0]}, 2, "f0", "f0");
    expect_refusal(&(Blob){(char[]){"not machine code"}, 16}, 1, "f0", "object");
    cr_expect(load_and_run(objects, "f1"), "%s", frit_last_error());
    free_objects(objects);
}

typedef struct Worker {
    pthread_t thread;
    char prefix;
    bool right;
} Worker;

static atomic_bool stop;

static void *keep_compiling(void *opaque) {
    Worker *worker = opaque;
    do
        worker->right = compile_and_run(worker->prefix);
    while (worker->right && !stop);
    return NULL;
}

static void amid_compiles(bool (*work)(void)) {
    enum { WORKERS = 2, ROUNDS = 10 };
    Worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i].prefix = (char)('a' + i);
        cr_assert_eq(pthread_create(&workers[i].thread, NULL, keep_compiling, &workers[i]), 0);
    }
    for (int i = 0; i < ROUNDS; i++)
        cr_expect(work());
    stop = true;
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
        cr_expect(workers[i].right);
    }
}

static bool compile_here(void) {
    return compile_and_run('z');
}

Test(cpu_load, threads_compile_at_once) {
    amid_compiles(compile_here);
}

/* A sanitizer's allocator keeps its locks across a fork, so a child would wait for ever on one that
 * a worker held. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
static bool compile_in_a_child(void) {
    enum { PATIENCE_SECONDS = 60 };
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        _exit(compile_here() ? 0 : 1);
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

Test(cpu_load, a_child_forked_amid_compiles_can_compile) {
    amid_compiles(compile_in_a_child);
}
#endif
