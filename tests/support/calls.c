#include "support/calls.h"

#include <criterion/criterion.h>

static VEC(frit_graph *) graphs;
static VEC(frit_buffer *) buffers;
static VEC(frit_program *) programs;

frit_graph *test_graph(void) {
    frit_graph *graph = frit_graph_new();
    cr_assert(graph && VEC_PUSH(test_arena(), graphs, graph));
    return graph;
}

frit_buffer *test_adopt(frit_buffer *buffer) {
    cr_assert(buffer && VEC_PUSH(test_arena(), buffers, buffer), "%s", frit_last_error());
    return buffer;
}

frit_buffer *test_upload(const Array *array) {
    return test_adopt(
        frit_buffer_new_on(test_device(), array->type.dtype, array->type.shape, array->data));
}

frit_buffer *test_buffer(const char *text) {
    Array array = array_parse(text);
    return test_upload(&array);
}

frit_options *test_options(void) {
    frit_options *options = frit_options_new();
    cr_assert_eq(frit_options_set_target(options, test_device()), FRIT_OK, "%s", frit_last_error());
    return options;
}

frit_program *test_compile(const frit_graph *graph, int threads, bool flush_subnormals) {
    frit_options *options = test_options();
    cr_assert_eq(frit_options_set_threads(options, threads), FRIT_OK);
    cr_assert_eq(frit_options_set_keep_subnormals(options, !flush_subnormals), FRIT_OK);
    frit_program *program = frit_compile(graph, options);
    frit_options_free(options);
    cr_assert(program && VEC_PUSH(test_arena(), programs, program), "%s", frit_last_error());
    return program;
}

void release_test_objects(void) {
    if (test_standin())
        test_standin()->finish();
    while (graphs.count)
        frit_graph_free(graphs.items[--graphs.count]);
    while (buffers.count)
        frit_buffer_free(buffers.items[--buffers.count]);
    while (programs.count)
        frit_program_free(programs.items[--programs.count]);
    /* The lists are in the arena, which the test may free next. */
    graphs.capacity = buffers.capacity = programs.capacity = 0;
}

frit_value *input_like(frit_graph *graph, const frit_buffer *buffer) {
    return frit_input(graph, frit_buffer_dtype(buffer), frit_buffer_shape(buffer));
}

frit_buffer **test_run(const frit_program *program, frit_buffer *const *arguments) {
    int count = frit_program_result_count(program);
    frit_buffer **results = NEW_ARRAY(test_arena(), frit_buffer *, count);
    cr_assert_eq(
        frit_program_run(program, arguments, frit_program_argument_count(program), results, count),
        FRIT_OK, "%s", frit_last_error());
    for (int i = 0; i < count; i++)
        test_adopt(results[i]);
    return results;
}

frit_buffer *test_evaluate(frit_value *value, int threads, frit_buffer *const *arguments) {
    cr_assert(value, "%s", frit_last_error());
    frit_graph *graph = frit_value_graph(value);
    frit_output(graph, value);
    return test_run(test_compile(graph, threads, false), arguments)[0];
}

Array buffer_contents(const frit_buffer *buffer) {
    Array array = array_new((Type){frit_buffer_dtype(buffer), frit_buffer_shape(buffer)});
    cr_assert_eq(frit_buffer_read(buffer, array.data, type_bytes(&array.type)), FRIT_OK, "%s",
                 frit_last_error());
    return array;
}

void expect_buffer(const frit_buffer *buffer, const char *text) {
    Array array = buffer_contents(buffer);
    expect_array(&array, text, 0, "buffer");
}
