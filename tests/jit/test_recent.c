/* The caches in memory: their bound, that they free code, and what they say of recompiles. */
#include "../runtime/handmade.h"
#include "jit/cache/recent.h"

#include <frit/frit.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void twice(const frit_trace *trace) {
    frit_output(trace->graph, frit_add(trace->arguments[0], trace->arguments[0]));
}

/* Fails too if the answer is wrong. */
static frit_status call(frit_function *function, int64_t length) {
    float *numbers = calloc((size_t)length, sizeof(float));
    numbers[length - 1] = 21;
    frit_buffer *x = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(length), numbers);
    frit_buffer *y = NULL;
    frit_status status = frit_function_call(function, &x, 1, &y, 1);
    if (!status &&
        (frit_buffer_read(y, numbers, (size_t)length * sizeof(float)) || numbers[length - 1] != 42))
        status = FRIT_ERROR_INTERNAL;
    free_buffers((frit_buffer *[]){x, y}, 2);
    free(numbers);
    return status;
}

static Program *share(const Signature *signature, void *program) {
    (void)signature;
    return program_retain(program);
}

static Variant *acquire(Recent *recent, int key, Program *program) {
    return recent_acquire(recent, &(Signature){.statics = &key, .statics_size = sizeof key}, share,
                          program);
}

Test(recent, a_program_in_use_outlasts_the_bound) {
    Recent recent = {0};
    Program *held = program_new();
    Program *other = program_new();
    Variant *variant = acquire(&recent, -1, held);
    for (int key = 0; key < 1000; key++)
        recent_release(acquire(&recent, key, other));
    cr_expect(variant->program == held && held->references == 2 && other->references == 1 + 256);
    recent_release(variant);
    recent_release(acquire(&recent, 1000, other));
    cr_expect_eq(held->references, 1);
    recent_free(&recent);
    cr_expect_eq(other->references, 1);
    frit_program_free(held);
    frit_program_free(other);
}

Test(recent, the_program_unused_for_longest_makes_way) {
    setenv("FRIT_CACHE_PROGRAMS", "3", 1);
    frit_function *function = frit_function_new(twice, NULL, NULL);
    const int lengths[] = {1, 2, 3, 1, 4, 1, 3, 4, 2};
    const int compiles[] = {1, 2, 3, 3, 4, 4, 4, 4, 5};
    for (int i = 0; i < 9; i++)
        cr_assert(!call(function, lengths[i]) && frit_function_compiles(function) == compiles[i]);
    frit_function_free(function);
}

static size_t executable_bytes(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t total = 0;
    char line[4096];
    while (fgets(line, sizeof line, maps)) {
        char *rest = NULL;
        size_t start = strtoull(line, &rest, 16);
        size_t end = strtoull(rest + 1, &rest, 16);
        total += rest[3] == 'x' ? end - start : 0;
    }
    fclose(maps);
    return total;
}

/* FRIT_TEST_COUNT sets the number of shapes. */
Test(recent, many_shapes_leave_memory_flat) {
    enum { WARM_UP = 200, BYTES_A_SHAPE = 32, SLACK = 32 << 10 };
    const char *text = getenv("FRIT_TEST_COUNT");
    int64_t shapes = text ? strtoll(text, NULL, 10) : 1000;
    frit_set_threads(1);
    frit_cache_set_programs(16);
    frit_function *function = frit_function_new(twice, NULL, NULL);
    size_t heap[2];
    size_t code[2];
    for (int64_t phase = 0, length = 100; phase < 2; phase++) {
        for (int64_t i = 0; i < (phase ? shapes : WARM_UP); i++)
            cr_assert_eq(call(function, length++), FRIT_OK);
        frit_memory_release("cpu");
        heap[phase] = mallinfo2().uordblks + mallinfo2().hblkhd;
        code[phase] = executable_bytes();
    }
    cr_log_info("heap %zu to %zu, code %zu to %zu", heap[0], heap[1], code[0], code[1]);
    cr_expect_leq(heap[1], heap[0] + SLACK + (size_t)shapes * BYTES_A_SHAPE);
    cr_expect_leq(code[1], code[0] + SLACK);
    frit_function_free(function);
}

static atomic_bool is_done;
static atomic_int failures;

static void *keep_calling(void *function) {
    for (int i = 0; !is_done; i++)
        failures += call(function, 1 + i / 50 % 2) != FRIT_OK;
    return NULL;
}

Test(recent, programs_are_dropped_under_other_threads_calls) {
    frit_cache_set_programs(1);
    frit_function *function = frit_function_new(twice, NULL, NULL);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, keep_calling, function), 0);
    for (int length = 3; length < 60; length++)
        failures += call(function, length) != FRIT_OK;
    is_done = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    cr_expect_eq(failures, 0);
    frit_function_free(function);
}

static char warning[256];

static void note_warning(const char *message, void *count) {
    snprintf(warning, sizeof warning, "%s", message);
    ++*(int *)count;
}

Test(recent, a_function_that_keeps_recompiling_warns_once) {
    int warnings = 0;
    frit_set_warning_handler(note_warning, &warnings);
    for (int round = 0; round < 2; round++) {
        frit_function *function = frit_function_new(twice, NULL, NULL);
        for (int length = 1; length < 20; length++)
            cr_assert(!call(function, length) && warnings == (round || length >= 8));
        frit_function_free(function);
        frit_cache_set_recompile(FRIT_RECOMPILE_ALLOW);
    }
    cr_expect(strstr(warning, "argument 0 changed from float32[7] to float32[8]"), "%s", warning);
}

Test(recent, a_recompile_can_be_an_error) {
    frit_options *options = frit_options_new();
    frit_options_set_recompile(options, FRIT_RECOMPILE_ALLOW);
    frit_function *lenient = frit_function_new(twice, NULL, options);
    frit_function *strict = frit_function_new(twice, NULL, NULL);
    setenv("FRIT_RECOMPILE", "error", 1);
    frit_set_threads(1);
    cr_assert(!call(lenient, 1) && !call(lenient, 2) && !call(strict, 1));
    EXPECT_ERROR(call(strict, 2), FRIT_ERROR_VALUE, "argument 0 changed from float32[1] to");
    cr_expect_eq(call(strict, 1), FRIT_OK);
    frit_set_threads(2);
    EXPECT_ERROR(call(strict, 1), FRIT_ERROR_VALUE, "threads changed from 1 to 2");
    frit_options_free(options);
    frit_function_free(lenient);
    frit_function_free(strict);
}

Test(recent, bad_settings_are_named) {
    EXPECT_ERROR(frit_cache_set_programs(-1), FRIT_ERROR_VALUE, "-1");
    EXPECT_ERROR(frit_cache_set_recompile(9), FRIT_ERROR_VALUE, "9");
    EXPECT_ERROR(frit_options_set_recompile(NULL, FRIT_RECOMPILE_WARN), FRIT_ERROR_VALUE, "NULL");
    frit_function *function = frit_function_new(twice, NULL, NULL);
    const char *names[] = {"FRIT_CACHE", "FRIT_CACHE_PROGRAMS", "FRIT_RECOMPILE"};
    for (int i = 0; i < 3; i++) {
        setenv(names[i], "2x", 1);
        EXPECT_ERROR(call(function, 1), FRIT_ERROR_VALUE, names[i]);
        unsetenv(names[i]);
    }
    frit_function_free(function);
}
