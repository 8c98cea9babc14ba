/* Running a program: validation, aliasing, donation, and what a failed call leaves. */
#include "handmade.h"

#include <pthread.h>

Test(run, results_outlive_later_calls_and_the_program) {
    Program *program = handmade(add_reversed, "rr", "n");
    frit_buffer *in[] = {vector(1, 2, 3, 4), vector(10, 20, 30, 40)};
    frit_buffer *out[2];
    cr_assert_eq(frit_program_run(program, in, 2, &out[0], 1), FRIT_OK);
    cr_assert_eq(frit_program_run(program, (frit_buffer *[]){in[0], in[0]}, 2, &out[1], 1),
                 FRIT_OK);
    frit_program_free(program);
    cr_expect(holds(out[0], 41, 32, 23, 14));
    cr_expect(holds(out[1], 5, 5, 5, 5));
    free_buffers(in, 2);
    free_buffers(out, 2);
    cr_expect_eq(memory_usage().in_use, 0);
}

Test(run, bad_calls_are_named) {
    Program *program = handmade(add_reversed, "rr", "n");
    frit_buffer *x = vector(1, 2, 3, 4);
    frit_buffer *longer = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(5), NULL);
    frit_buffer *whole = frit_buffer_new(FRIT_INT32, FRIT_SHAPE(4), NULL);
    frit_buffer *in[] = {x, x};
    frit_buffer *out[] = {x, x};
    EXPECT_ERROR(frit_program_run(NULL, in, 2, out, 1), FRIT_ERROR_VALUE, "program is NULL");
    cr_expect_null(out[0]);
    EXPECT_ERROR(frit_program_run(program, in, 1, out, 1), FRIT_ERROR_VALUE, "takes 2 arguments");
    EXPECT_ERROR(frit_program_run(program, NULL, 2, out, 1), FRIT_ERROR_VALUE, "is NULL");
    EXPECT_ERROR(frit_program_run(program, in, 2, out, 2), FRIT_ERROR_VALUE, "room for 2");
    EXPECT_ERROR(frit_program_run(program, in, 2, NULL, 1), FRIT_ERROR_VALUE, "is NULL");
    in[1] = NULL;
    EXPECT_ERROR(frit_program_run(program, in, 2, out, 1), FRIT_ERROR_VALUE, "argument 1 is NULL");
    in[1] = longer;
    EXPECT_ERROR(frit_program_run(program, in, 2, out, 1), FRIT_ERROR_VALUE,
                 "argument 1 is float32[5], but the program was compiled for float32[4]");
    in[1] = whole;
    EXPECT_ERROR(frit_program_run(program, in, 2, out, 1), FRIT_ERROR_TYPE, "int32[4]");
    in[1] = x;
    program->executable.launch.entry = NULL;
    program->target = "cpu:other";
    EXPECT_ERROR(frit_program_run(program, in, 2, out, 1), FRIT_ERROR_UNSUPPORTED, "cpu:other");
    EXPECT_ERROR(status_of(frit_program_kernel(program, 0)), FRIT_ERROR_INDEX, "no kernel 0");
    free_buffers((frit_buffer *[]){x, longer, whole}, 3);
    frit_program_free(program);
}

Test(run, an_update_is_in_place) {
    Program *program = handmade(add_reversed, "ur", "");
    frit_buffer *in[] = {vector(1, 2, 3, 4), vector(10, 20, 30, 40)};
    const void *memory = frit_buffer_data(in[0]);
    cr_assert_eq(frit_program_run(program, in, 2, NULL, 0), FRIT_OK);
    cr_expect(holds(in[0], 41, 32, 23, 14));
    cr_expect_eq(frit_buffer_data(in[0]), memory);
    free_buffers(in, 2);
    frit_program_free(program);
}

Test(run, a_result_takes_donated_memory) {
    Program *program = handmade(add_reversed, "dd", "0");
    frit_buffer *in[] = {vector(1, 2, 3, 4), vector(10, 20, 30, 40)};
    const void *memory = frit_buffer_data(in[0]);
    frit_buffer *out = NULL;
    cr_assert_eq(frit_program_run(program, in, 2, &out, 1), FRIT_OK);
    cr_expect(holds(out, 41, 32, 23, 14));
    cr_expect_eq(frit_buffer_data(out), memory);
    frit_buffer_free(out);
    cr_expect_eq(memory_usage().in_use, 0);
    EXPECT_ERROR(status_of(frit_buffer_data(in[0])), FRIT_ERROR_VALUE, "donated");
    EXPECT_ERROR(status_of(frit_buffer_share(in[1])), FRIT_ERROR_VALUE, "donated");
    EXPECT_ERROR(frit_program_run(program, in, 2, &out, 1), FRIT_ERROR_VALUE,
                 "argument 0 (float32[4]) was donated");
    free_buffers(in, 2);
    frit_program_free(program);
}

Test(run, a_moving_call_takes_donated_handles) {
    Program *program = handmade(add_reversed, "dd", "0n");
    frit_buffer *kept = vector(1, 2, 3, 4);
    frit_buffer *in[] = {frit_buffer_share(kept), vector(-1, 2, 3, 4)};
    frit_buffer *out[2];
    EXPECT_ERROR(frit_program_run_moving(program, in, 2, out, 2), FRIT_ERROR_INDEX, "negative");
    cr_expect(!out[0] && holds(in[0], 1, 2, 3, 4) && holds(in[1], -1, 2, 3, 4));
    frit_buffer_free(in[1]);
    in[1] = vector(10, 20, 30, 40);
    cr_assert_eq(frit_program_run_moving(program, in, 2, out, 2), FRIT_OK);
    cr_expect(!in[0] && !in[1]);
    cr_expect(holds(out[0], 41, 32, 23, 14) && holds(kept, 1, 2, 3, 4));
    cr_expect_eq(frit_program_result_dtype(program, 1), FRIT_FLOAT32);
    cr_expect_eq(frit_program_result_shape(program, 1).dims[0], LENGTH);
    cr_expect_eq(frit_program_result_shape(program, 2).rank, 0);
    free_buffers((frit_buffer *[]){kept, out[0], out[1]}, 3);
    cr_expect_eq(memory_usage().in_use, 0);
    frit_program_free(program);
}

Test(run, a_handle_may_change_its_place_between_calls) {
    Program *program = handmade(add_reversed, "ur", "");
    frit_buffer *x = vector(1, 2, 3, 4);
    frit_buffer *y = vector(0, 0, 0, 0);
    const void *memory = frit_buffer_data(y);
    cr_assert_eq(frit_program_run(program, (frit_buffer *[]){x, y}, 2, NULL, 0), FRIT_OK);
    cr_assert_eq(frit_program_run(program, (frit_buffer *[]){y, x}, 2, NULL, 0), FRIT_OK);
    cr_expect(holds(y, 4, 3, 2, 1));
    cr_expect_eq(frit_buffer_data(y), memory);
    free_buffers((frit_buffer *[]){x, y}, 2);
    frit_program_free(program);
}

Test(run, changing_one_handle_twice_is_refused) {
    const char *uses[] = {"uu", "ud", "du", "dd"};
    frit_buffer *x = vector(1, 2, 3, 4);
    for (int i = 0; i < 4; i++) {
        Program *program = handmade(add_reversed, uses[i], "");
        EXPECT_ERROR(frit_program_run(program, (frit_buffer *[]){x, x}, 2, NULL, 0),
                     FRIT_ERROR_VALUE, "arguments 0 and 1 are the same buffer");
        cr_expect(holds(x, 1, 2, 3, 4));
        frit_program_free(program);
    }
    frit_buffer_free(x);
}

typedef enum Alias { SAME_HANDLE, SAME_STORAGE, BORROWED_VIEW, ALIAS_COUNT } Alias;

static frit_buffer *alias_of(frit_buffer *x, Alias alias) {
    if (alias == BORROWED_VIEW)
        return frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(LENGTH), frit_buffer_data(x), NULL, NULL,
                                  NULL);
    return alias == SAME_STORAGE ? frit_buffer_share(x) : x;
}

Test(run, a_changed_argument_may_also_be_read) {
    for (int donate = 0; donate < 2; donate++)
        for (Alias alias = 0; alias < ALIAS_COUNT; alias++) {
            Program *program = handmade(add_reversed, donate ? "dr" : "ur", donate ? "0" : "");
            frit_buffer *x = vector(1, 2, 3, 4);
            frit_buffer *in[] = {x, alias_of(x, alias)};
            frit_buffer *out = NULL;
            cr_assert_eq(frit_program_run(program, in, 2, &out, donate), FRIT_OK);
            cr_expect(holds(donate ? out : x, 5, 5, 5, 5), "donate %d, alias %d", donate, alias);
            cr_expect(alias != SAME_STORAGE || holds(in[1], 1, 2, 3, 4));
            free_buffers(in, alias == SAME_HANDLE ? 1 : 2);
            frit_buffer_free(out);
            frit_program_free(program);
            cr_expect_eq(memory_usage().in_use, 0);
        }
}

static void count_release(void *count) {
    ++*(int *)count;
}

Test(run, borrowed_memory_is_never_written) {
    static const float data[] = {1, 2, 3, 4}; /* in read-only pages */
    int releases = 0;
    Program *program = handmade(add_reversed, "ur", "");
    frit_buffer *in[] = {frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(LENGTH), &data[3],
                                            (int64_t[]){-4}, count_release, &releases),
                         vector(10, 20, 30, 40)};
    cr_assert_eq(frit_program_run(program, in, 2, NULL, 0), FRIT_OK);
    cr_expect(holds(in[0], 44, 33, 22, 11));
    cr_expect_eq(releases, 1);
    free_buffers(in, 2);
    cr_expect_eq(releases, 1);
    frit_program_free(program);
}

static void *seen[4];

static int64_t note_pointers(void *const *table, void *workspace, CallContext *context,
                             int64_t thread, int64_t threads) {
    memcpy(seen, table, 3 * sizeof *table);
    seen[3] = workspace;
    return context->sync(context, thread < threads);
}

Test(run, only_dense_and_aligned_memory_is_read_in_place) {
    float data[LENGTH + 1] = {0};
    float constant = 0;
    Program *program = handmade(note_pointers, "rr", "");
    cr_assert(VEC_PUSH(&program->arena, program->executable.constants,
                       (ProgramConstant){&constant, sizeof constant}));
    program->executable.workspace_bytes = 100;
    frit_buffer *in[] = {
        frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(LENGTH), data + 1, (int64_t[]){4}, NULL, NULL),
        frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(LENGTH), (char *)data + 1, NULL, NULL, NULL)};
    cr_assert_eq(frit_program_run(program, in, 2, NULL, 0), FRIT_OK);
    cr_expect_eq(seen[0], data + 1);
    cr_expect_eq((uintptr_t)seen[1] % sizeof(float), 0);
    cr_expect_eq(seen[2], &constant);
    cr_expect(seen[3] && (uintptr_t)seen[3] % 64 == 0);
    free_buffers(in, 2);
    frit_program_free(program);
}

Test(run, empty_arrays_and_host_numbers_can_be_updated) {
    Program *program = handmade(note_pointers, "uu", "n");
    Type empty = {FRIT_FLOAT32, FRIT_SHAPE(3, 0)};
    program->arguments.items[0].type = program->outputs.items[1].type = empty;
    program->arguments.items[1].type = program->outputs.items[2].type =
        (Type){.dtype = FRIT_FLOAT64};
    program->outputs.items[0].type = empty;
    frit_buffer *number = frit_buffer_from_float(2);
    frit_buffer *in[] = {frit_buffer_borrow(FRIT_FLOAT32, empty.shape, NULL, NULL, NULL, NULL),
                         frit_buffer_share(number)};
    frit_buffer *out = NULL;
    cr_assert_eq(frit_program_run(program, in, 2, &out, 1), FRIT_OK);
    cr_expect(frit_buffer_is_weak(in[1]) && !frit_buffer_is_weak(out));
    cr_expect_eq(frit_buffer_read(out, NULL, 0), FRIT_OK);
    free_buffers((frit_buffer *[]){number, in[0], in[1], out}, 4);
    frit_program_free(program);
}

Test(run, a_failed_check_changes_nothing) {
    Program *program = handmade(add_reversed, "du", "0n");
    frit_buffer *kept = vector(-1, 2, 3, 4);
    frit_buffer *in[] = {vector(1, 2, 3, 4), frit_buffer_share(kept)};
    frit_buffer *out[] = {kept, kept};
    size_t in_use = memory_usage().in_use;
    EXPECT_ERROR(frit_program_run(program, in, 2, out, 2), FRIT_ERROR_INDEX, "negative");
    cr_expect(!out[0] && !out[1]);
    cr_expect(holds(in[0], 1, 2, 3, 4) && holds(in[1], -1, 2, 3, 4));
    cr_expect_eq(memory_usage().in_use, in_use);
    free_buffers((frit_buffer *[]){kept, in[0], in[1]}, 3);
    frit_program_free(program);
}

Test(run, running_out_of_memory_at_any_point_changes_nothing) {
    Program *program = handmade(add_reversed, "dr", "0n");
    program->executable.workspace_bytes = 64;
    frit_buffer *x = vector(1, 2, 3, 4);
    frit_buffer *out[2];
    for (size_t blocks = 1; blocks < 4; blocks++) { /* x, its copy, a result, the workspace */
        cr_assert_eq(frit_memory_set_limit("cpu", 64 * blocks), FRIT_OK);
        EXPECT_ERROR(frit_program_run(program, (frit_buffer *[]){x, x}, 2, out, 2),
                     FRIT_ERROR_MEMORY, "wanted 64 bytes");
        cr_expect(holds(x, 1, 2, 3, 4));
        cr_expect_eq(memory_usage().in_use, 64);
    }
    cr_assert_eq(frit_memory_set_limit("cpu", 64 * 4), FRIT_OK);
    cr_assert_eq(frit_program_run(program, (frit_buffer *[]){x, x}, 2, out, 2), FRIT_OK);
    cr_expect(holds(out[0], 5, 5, 5, 5));
    free_buffers((frit_buffer *[]){x, out[0], out[1]}, 3);
    frit_program_free(program);
}

enum { MANY = 700 };

static int64_t number_outputs(void *const *table, void *workspace, CallContext *context,
                              int64_t thread, int64_t threads) {
    (void)workspace, (void)context;
    for (int64_t i = thread; i < MANY; i += threads)
        *(float *)table[MANY + i] = *(float *)table[i] + (float)i;
    return ENTRY_DONE;
}

Test(run, hundreds_of_arguments) {
    char uses[MANY + 1] = {0};
    memset(uses, 'u', MANY);
    Program *program = handmade(number_outputs, uses, "");
    frit_buffer *in[MANY];
    for (int i = 0; i < MANY; i++)
        in[i] = i % 2 ? frit_buffer_share(in[i - 1]) : vector(1, 2, 3, 4);
    cr_assert_eq(frit_program_run(program, in, MANY, NULL, 0), FRIT_OK);
    for (int i = 0; i < MANY; i++)
        cr_assert(holds(in[i], (float)(1 + i), 2, 3, 4));
    free_buffers(in, MANY);
    frit_program_free(program);
}

enum { CALLERS = 6, CALLS = 300 };
static Program *shared_program;
static frit_buffer *shared_buffer;

static void *accumulate(void *sum) {
    for (int call = 0; call < CALLS; call++) {
        frit_buffer *snapshot = frit_buffer_share(sum); /* forces a copy */
        frit_buffer *step = frit_buffer_share(shared_buffer);
        frit_buffer *in[] = {sum, call % 2 ? step : shared_buffer};
        frit_program_run(shared_program, in, 2, NULL, 0);
        free_buffers((frit_buffer *[]){snapshot, step}, 2);
    }
    return NULL;
}

Test(run, many_threads_share_a_program_and_an_argument) {
    shared_program = handmade(add_reversed, "ur", "");
    shared_program->executable.launch = (Launch){.entry = add_reversed, .threads = 2};
    shared_buffer = vector(1, 2, 3, 4);
    pthread_t callers[CALLERS];
    frit_buffer *sums[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        sums[i] = vector(0, 0, 0, 0);
        cr_assert_eq(pthread_create(&callers[i], NULL, accumulate, sums[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(callers[i], NULL);
        cr_expect(holds(sums[i], 4 * CALLS, 3 * CALLS, 2 * CALLS, CALLS));
    }
    free_buffers(sums, CALLERS);
    frit_buffer_free(shared_buffer);
    frit_program_free(shared_program);
    cr_expect_eq(memory_usage().in_use, 0);
}
