/* The error of a sum on a GPU does not grow with its length. */
#include "ir/graph/build.h"
#include "jit/options.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <string.h>

static frit_buffer *filled(float value, Shape shape) {
    Array array = array_new((Type){FRIT_FLOAT32, shape});
    for (int64_t i = 0; i < array_elements(&array); i++)
        array_set_number(&array, i, value);
    return test_adopt(frit_buffer_new_on("cuda", FRIT_FLOAT32, shape, array.data));
}

/* The device is so small that one thread has all the terms of a sum. Added in a row, they would be
 * off by over 1000 epsilons. */
Test(long_sums, stay_accurate_in_one_thread, .fini = release_test_objects) {
    enum { LENGTH = 17000 };
    frit_buffer *arguments[] = {filled(0.1F, FRIT_SHAPE(LENGTH, 257)),
                                filled(0.1F, FRIT_SHAPE(9, LENGTH)),
                                filled(1, FRIT_SHAPE(LENGTH, 9))};
    Graph *graph = test_graph();
    frit_output(graph, build_reduce(OP_ADD, input_like(graph, arguments[0]), 1));
    Node *left = input_like(graph, arguments[1]);
    frit_output(graph, build_dot(left, input_like(graph, arguments[2])));
    Options options = {0};
    cr_assert_eq(frit_options_set_target(&options, "cuda"), FRIT_OK, "%s", frit_last_error());
    options.gpu.busy_blocks = 1;
    frit_program *program = frit_compile(graph, &options);
    cr_assert(program, "%s", frit_last_error());
    cr_expect_not(strstr(frit_program_report(program), "partial"));
    frit_buffer **results = test_run(program, arguments);
    for (int i = 0; i < 2; i++) {
        Array sums = buffer_contents(results[i]);
        cr_expect_lt(fabs(array_number(&sums, 0) / (LENGTH * (double)0.1F) - 1), 64 * FLT_EPSILON);
    }
    frit_program_free(program);
}
