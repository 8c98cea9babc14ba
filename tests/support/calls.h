/* Shorthand for tests of the public API. Texts are as in array.h. */
#ifndef FRIT_TESTS_SUPPORT_CALLS_H
#define FRIT_TESTS_SUPPORT_CALLS_H

#include "support/array.h"
#include "support/device.h"

#include <frit/frit.h>

/* The graph, buffers and programs that these return are freed by release_test_objects, which suits
 * a suite's `.fini`. None is NULL. Buffers and programs are for the device under test. */
frit_graph *test_graph(void);
frit_buffer *test_buffer(const char *text);
frit_buffer *test_upload(const Array *array);
frit_buffer *test_adopt(frit_buffer *buffer);
frit_program *test_compile(const frit_graph *graph, int threads, bool flush_subnormals);
frit_options *test_options(void); /* which the caller frees */
void release_test_objects(void);

frit_value *input_like(frit_graph *graph, const frit_buffer *buffer);

/* Runs a program that must succeed, and returns its results. */
frit_buffer **test_run(const frit_program *program, frit_buffer *const *arguments);
/* Compiles the value's graph with the value as its result, and runs it. */
frit_buffer *test_evaluate(frit_value *value, int threads, frit_buffer *const *arguments);

/* A copy of the contents. */
Array buffer_contents(const frit_buffer *buffer);
void expect_buffer(const frit_buffer *buffer, const char *text);

#endif
