/* The caches in memory: their bound, that they free code, and what they say of recompiles. */
#include "../runtime/handmade.h"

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

/* Takes steps, past any programs that are found, until it can go no further. */
static frit_lookup_step search_all(frit_lookup *lookup, frit_program_cache *cache,
                                   const frit_cache_key *key) {
    frit_lookup_step step = frit_lookup_begin(lookup, cache, key);
    while (step == FRIT_LOOKUP_FOUND || step == FRIT_LOOKUP_CONTINUE)
        step = frit_lookup_next(lookup);
    return step;
}

/* Leaves the lookup holding the program, and does not need the key after that. */
static void add_and_hold(frit_lookup *lookup, frit_program_cache *cache, int number,
                         Program *program, void *data) {
    frit_cache_key key = {.statics = &number, .statics_size = sizeof number, .is_partial = true};
    cr_assert_eq(search_all(lookup, cache, &key), FRIT_LOOKUP_COMPILE);
    cr_assert_eq(frit_lookup_add(lookup, program, data), FRIT_OK);
}

static void add(frit_program_cache *cache, int number, Program *program, void *data) {
    frit_lookup lookup;
    add_and_hold(&lookup, cache, number, program, data);
    frit_lookup_end(&lookup, true);
}

Test(program_cache, a_program_in_use_outlasts_the_bound) {
    frit_program_cache *cache = frit_program_cache_new(FRIT_RECOMPILE_DEFAULT, NULL);
    Program *held = program_new();
    Program *other = program_new();
    frit_lookup lookup;
    add_and_hold(&lookup, cache, -1, held, NULL);
    for (int key = 0; key < 1000; key++)
        add(cache, key, other, NULL);
    cr_expect(lookup.program == held && held->references == 2 && other->references == 1 + 256);
    frit_lookup_end(&lookup, true);
    cr_expect_eq(held->references, 1);
    frit_program_cache_free(cache);
    cr_expect_eq(other->references, 1);
    frit_program_free(held);
    frit_program_free(other);
}

static void count_release(void *releases) {
    ++*(int *)releases;
}

static int count_data(const frit_program_cache *cache) {
    int count = 0;
    for (const void *cursor = NULL; frit_program_cache_next_data(cache, &cursor);)
        count++;
    return count;
}

Test(program_cache, each_version_of_a_signature_is_offered_and_released_once) {
    frit_program_cache *cache = frit_program_cache_new(FRIT_RECOMPILE_DEFAULT, count_release);
    Program *program = program_new();
    int releases[4] = {0};
    for (int i = 0; i < 4; i++)
        add(cache, i == 1, program, &releases[i]);

    int number = 0;
    int offers[4] = {0};
    frit_cache_key key = {.statics = &number, .statics_size = sizeof number, .is_partial = true};
    frit_lookup lookup;
    frit_lookup_step step = frit_lookup_begin(&lookup, cache, &key);
    for (; step == FRIT_LOOKUP_FOUND; step = frit_lookup_next(&lookup))
        offers[(int *)lookup.data - releases]++;
    cr_expect(offers[0] == 1 && offers[1] == 0 && offers[2] == 1 && offers[3] == 1);
    cr_expect(step == FRIT_LOOKUP_COMPILE && lookup.data == &releases[3]);

    frit_program_cache_drop(cache, &releases[2]);
    frit_program_cache_drop(cache, &releases[3]);
    cr_expect(releases[2] == 1 && releases[3] == 0 && count_data(cache) == 3);
    frit_lookup_end(&lookup, false);
    frit_program_cache_counts counts = frit_program_cache_stats(cache);
    cr_expect(counts.compiles == 4 && counts.calls == 4 && count_data(cache) == 2);
    frit_program_cache_free(cache);
    cr_expect(releases[0] == 1 && releases[1] == 1 && releases[2] == 1 && releases[3] == 1);
    frit_program_free(program);
}

static bool always(void *unused) {
    return !unused;
}

Test(program_cache, tasks_on_one_thread_take_turns_and_a_wait_can_be_cancelled) {
    frit_program_cache *cache = frit_program_cache_new(FRIT_RECOMPILE_DEFAULT, NULL);
    Program *program = program_new();
    frit_lookup first;
    frit_lookup second;
    frit_lookup third;
    frit_cache_key keys[] = {{.task = &first}, {.task = &second}, {.task = &third, .hash = 1}};
    cr_assert_eq(search_all(&first, cache, &keys[0]), FRIT_LOOKUP_COMPILE);
    cr_assert_eq(search_all(&second, cache, &keys[1]), FRIT_LOOKUP_WAIT);
    cr_assert_eq(search_all(&third, cache, &keys[2]), FRIT_LOOKUP_COMPILE);
    frit_lookup_end(&third, false);
    cr_expect(!frit_lookup_wait(&second, 1) && frit_lookup_next(&second) == FRIT_LOOKUP_WAIT);

    frit_cancel_token *token = frit_cancel_token_new(always, NULL);
    frit_cancel_token_use(token);
    EXPECT_ERROR(frit_lookup_wait(&second, 1), FRIT_ERROR_CANCELLED, "cancelled");
    frit_cancel_token_free(token);

    frit_lookup_end(&first, false); /* as if its trace had failed */
    cr_assert_eq(frit_lookup_next(&second), FRIT_LOOKUP_COMPILE);
    cr_assert_eq(search_all(&first, cache, &keys[0]), FRIT_LOOKUP_WAIT);
    cr_assert_eq(frit_lookup_add(&second, program, NULL), FRIT_OK);
    cr_expect(frit_lookup_next(&first) == FRIT_LOOKUP_FOUND && first.program == program);
    frit_lookup_end(&first, true);
    frit_lookup_end(&second, true);
    frit_program_cache_free(cache);
    frit_program_free(program);
}

Test(program_cache, a_family_counts_as_one_compile_until_it_is_full) {
    frit_program_cache *cache = frit_program_cache_new(FRIT_RECOMPILE_ERROR, NULL);
    Program *program = program_new();
    frit_cache_key key = {.is_partial = true, .family = 7};
    frit_lookup lookup;
    for (int i = 0; i < FRIT_RECOMPILE_WARNING_COUNT; i++) {
        cr_assert_eq(search_all(&lookup, cache, &key), FRIT_LOOKUP_COMPILE);
        cr_assert_eq(frit_lookup_review(&lookup), FRIT_RECOMPILE_ALLOW);
        cr_assert_eq(frit_lookup_add(&lookup, program, NULL), FRIT_OK);
        frit_lookup_end(&lookup, true);
    }
    cr_assert_eq(search_all(&lookup, cache, &key), FRIT_LOOKUP_COMPILE);
    cr_expect_eq(frit_lookup_review(&lookup), FRIT_RECOMPILE_ERROR);
    char text[100];
    frit_lookup_explain(&lookup, "step", "`rate` changed", text, sizeof text);
    cr_expect_str_eq(text, "step may not compile again, but `rate` changed");
    frit_lookup_end(&lookup, false);
    frit_program_cache_free(cache);
    frit_program_free(program);
}

Test(program_cache, steps_out_of_order_are_refused) {
    EXPECT_ERROR(status_of(frit_program_cache_new(9, NULL)), FRIT_ERROR_VALUE, "9");
    frit_program_cache *cache = frit_program_cache_new(FRIT_RECOMPILE_DEFAULT, NULL);
    frit_cache_key key = {0};
    frit_lookup lookup;
    cr_expect_eq(frit_lookup_begin(NULL, cache, &key), FRIT_LOOKUP_FAILED);
    cr_expect_eq(frit_lookup_begin(&lookup, NULL, &key), FRIT_LOOKUP_FAILED);
    cr_expect_eq(frit_lookup_next(&lookup), FRIT_LOOKUP_FAILED);
    EXPECT_ERROR(frit_lookup_add(&lookup, NULL, NULL), FRIT_ERROR_VALUE, "told to compile");
    cr_expect_eq(frit_lookup_review(&lookup), FRIT_RECOMPILE_DEFAULT);
    frit_lookup_end(&lookup, true);
    cr_assert_eq(search_all(&lookup, cache, &key), FRIT_LOOKUP_COMPILE);
    EXPECT_ERROR(frit_lookup_wait(&lookup, 1), FRIT_ERROR_VALUE, "is to compile");
    EXPECT_ERROR(frit_lookup_add(&lookup, NULL, NULL), FRIT_ERROR_VALUE, "program is NULL");
    EXPECT_ERROR(frit_lookup_explain(&lookup, NULL, NULL, NULL, 0), FRIT_ERROR_VALUE, "no call");
    frit_lookup_end(&lookup, true);
    frit_lookup_end(&lookup, true);
    cr_expect_eq(frit_program_cache_stats(cache).calls, 0);
    frit_program_cache_free(cache);
}

Test(program_cache, the_program_unused_for_longest_makes_way) {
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
Test(program_cache, many_shapes_leave_memory_flat) {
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

Test(program_cache, programs_are_dropped_under_other_threads_calls) {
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

Test(program_cache, a_function_that_keeps_recompiling_warns_once) {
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

Test(program_cache, a_recompile_can_be_an_error) {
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

Test(program_cache, bad_settings_are_named) {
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
