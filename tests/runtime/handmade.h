/* Programs with hand-written entry points, to test the runtime apart from the compiler. */
#ifndef FRIT_TESTS_RUNTIME_HANDMADE_H
#define FRIT_TESTS_RUNTIME_HANDMADE_H

#include "runtime/program.h"

#include <criterion/criterion.h>
#include <frit/resources.h>
#include <string.h>

enum { LENGTH = 4 }; /* every array is float32[LENGTH] */

#define EXPECT_ERROR(call, status, words)                                              \
    do {                                                                               \
        cr_expect_eq(call, status, "%s", frit_last_error());                           \
        cr_expect(strstr(frit_last_error(), words), "message: %s", frit_last_error()); \
    } while (0)

/* The status of a call that returns a handle. */
static inline frit_status status_of(const void *handle) {
    return handle ? FRIT_OK : frit_last_status();
}

static inline frit_memory_usage memory_usage(void) {
    frit_memory_usage usage;
    cr_assert_eq(frit_memory_stats("cpu", &usage), FRIT_OK);
    return usage;
}

static inline frit_buffer *vector(float a, float b, float c, float d) {
    frit_buffer *buffer = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(LENGTH), (float[]){a, b, c, d});
    cr_assert(buffer, "%s", frit_last_error());
    return buffer;
}

static inline bool holds(const frit_buffer *buffer, float a, float b, float c, float d) {
    float data[LENGTH];
    return !frit_buffer_read(buffer, data, sizeof data) && data[0] == a && data[1] == b &&
           data[2] == c && data[3] == d;
}

static inline void free_buffers(frit_buffer **buffers, int count) {
    for (int i = 0; i < count; i++)
        frit_buffer_free(buffers[i]);
}

/* `uses` has a letter for each argument: r(ead), d(onated) or u(pdated). `results` has a character
 * for each result: n(ew memory), or the digit of the argument whose memory it takes. */
static inline Program *handmade(Entry entry, const char *uses, const char *results) {
    Type type = {FRIT_FLOAT32, FRIT_SHAPE(LENGTH)};
    Program *program = program_new();
    Arena *arena = &program->arena;
    for (const char *result = results; *result; result++)
        cr_assert(VEC_PUSH(arena, program->outputs,
                           (ProgramOutput){type, *result == 'n' ? -1 : *result - '0', false}));
    for (int i = 0; uses[i]; i++) {
        ArgumentUse use = uses[i] == 'r'   ? ARGUMENT_READ
                          : uses[i] == 'd' ? ARGUMENT_DONATED
                                           : ARGUMENT_UPDATED;
        cr_assert(VEC_PUSH(arena, program->arguments, (ProgramArgument){type, use}));
        if (use == ARGUMENT_UPDATED)
            cr_assert(VEC_PUSH(arena, program->outputs, (ProgramOutput){type, i, false}));
    }
    cr_assert(
        VEC_PUSH(arena, program->executable.checks, (ProgramCheck){FRIT_ERROR_INDEX, "negative"}));
    program->executable.array_count = program->arguments.count + program->outputs.count;
    program->result_count = (int)strlen(results);
    program->executable.launch = (Launch){.entry = entry, .threads = 1, .keep_team = true};
    return program;
}

/* The first output is a + reverse(b), for two arguments. It fails if b starts with a negative
 * number. An output that overlapped b would spoil it. */
static inline int64_t add_reversed(void *const *table, void *workspace, CallContext *context,
                                   int64_t thread, int64_t threads) {
    (void)workspace;
    const float *a = table[0];
    const float *b = table[1];
    float *sum = table[2];
    if (b[0] < 0)
        return 1;
    context->sync(context, true);
    for (int64_t i = thread; i < LENGTH; i += threads)
        sum[i] = a[i] + b[LENGTH - 1 - i];
    return ENTRY_DONE;
}

#endif
