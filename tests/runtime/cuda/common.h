/* What the tests of the CUDA runtime share. Each runs in a process of its own, on the stand-in. */
#ifndef FRIT_TESTS_RUNTIME_CUDA_COMMON_H
#define FRIT_TESTS_RUNTIME_CUDA_COMMON_H

#include "../handmade.h"
#include "standin/standin.h"

#include <frit/frit.h>

#define MIB ((size_t)1 << 20)
#define MUST(call) cr_assert_eq(call, FRIT_OK, "%s", frit_last_error())
#define ARGUMENTS(...) \
    (frit_buffer *[]){__VA_ARGS__}, (int)(sizeof((frit_buffer *[]){__VA_ARGS__}) / sizeof(void *))

/* A test's last act. Criterion does not fail a test for what its `fini` finds. */
static inline void expect_no_faults(void) {
    standin_finish();
    cr_expect_eq(standin_count("faults"), 0, "%s", standin_fault());
}

static inline frit_buffer *made(frit_buffer *buffer) {
    cr_assert(buffer, "%s", frit_last_error());
    return buffer;
}

static inline frit_buffer *vector_on(const char *device, float a, float b, float c, float d) {
    return made(
        frit_buffer_new_on(device, FRIT_FLOAT32, FRIT_SHAPE(LENGTH), (float[]){a, b, c, d}));
}

static inline frit_buffer *gpu_vector(float a, float b, float c, float d) {
    return vector_on("cuda", a, b, c, d);
}

static inline frit_memory_usage gpu_usage(void) {
    frit_memory_usage usage;
    MUST(frit_memory_stats("cuda", &usage));
    return usage;
}

/* (total, x): adds x to the total, unless x is negative or over 1000, and gives twice the total. */
static inline void trace_accumulate(const frit_trace *trace) {
    frit_graph *graph = trace->graph;
    frit_value *x = trace->arguments[1];
    frit_value *total = frit_add(trace->arguments[0], x);
    frit_check(frit_greater_equal(x, frit_float(graph, 0)), FRIT_ERROR_INDEX, "negative");
    frit_check(frit_less(x, frit_float(graph, 1000)), FRIT_ERROR_VALUE, "huge");
    frit_update(trace->arguments[0], total);
    frit_output(graph, frit_add(total, total));
}

/* (a, b): a + b, which cannot fail. */
static inline void trace_add(const frit_trace *trace) {
    frit_output(trace->graph, frit_add(trace->arguments[0], trace->arguments[1]));
}

/* The one result of a call, which must be accepted. */
static inline frit_buffer *call(frit_function *function, frit_buffer *const *arguments, int count) {
    frit_buffer *result = NULL;
    MUST(frit_function_call(function, arguments, count, &result, 1));
    return result;
}

static inline frit_buffer *call_with_number(frit_function *function, frit_buffer *first,
                                            double number) {
    frit_buffer *second = frit_buffer_from_float(number);
    frit_buffer *result = call(function, ARGUMENTS(first, second));
    frit_buffer_free(second);
    return result;
}

#endif
