/* Options, reports and FRIT_DEBUG. */
#include "ir/graph/graph.h"
#include "runtime/program.h"
#include "support/tracing.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect_error(const char *part) {
    cr_expect(strstr(frit_last_error(), part), "%s", frit_last_error());
}

static frit_program *compile_for(const char *target) {
    frit_options *options = frit_options_new();
    cr_assert_eq(frit_options_set_target(options, target), FRIT_OK);
    cr_assert_eq(frit_options_set_threads(options, 2), FRIT_OK);
    frit_program *program = frit_compile(traced(), options);
    cr_assert(program, "%s", frit_last_error());
    frit_options_free(options);
    return program;
}

Test(compile, a_program_shares_a_buffer_and_keeps_what_it_held) {
    enum { COUNT = 1 << 12 };
    static const float elements[COUNT] = {1, 2, 3};
    static const float others[COUNT] = {4};
    frit_buffer *buffer = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(COUNT), elements);
    returns(frit_multiply(FLOATS(COUNT), frit_constant_of(traced(), buffer)));
    frit_program *program = compile_for("cpu");
    const void *held = program->executable.constants.items[0].data;
    cr_expect_eq(held, frit_buffer_data(buffer));
    cr_assert_eq(frit_buffer_write(buffer, others, sizeof others), FRIT_OK);
    frit_buffer_free(buffer);
    cr_expect_arr_eq(held, elements, sizeof elements);
    frit_program_free(program);
}

Test(compile, a_constant_copies_borrowed_memory_of_any_layout) {
    static float elements[1 << 12] = {1, 2};
    for (int64_t step = -4; step <= 4; step += 8) {
        frit_buffer *buffer = frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(1 << 11),
                                                 elements + (1 << 11), &step, NULL, NULL);
        elements[(1 << 11) + step / 4] = 5;
        const float *held = frit_constant_of(traced(), buffer)->constant.data;
        elements[(1 << 11) + step / 4] = 0;
        frit_buffer_free(buffer);
        cr_expect_eq(held[1], 5);
    }
    cr_expect_null(frit_constant_of(traced(), NULL));
    expect_error("constant_of");
}

Test(compile, a_large_constant_is_held_once) {
    static const float elements[1 << 12] = {1, 2, 3};
    frit_graph *graph = frit_graph_new();
    frit_value *constant = frit_constant(graph, FRIT_FLOAT32, FRIT_SHAPE(1 << 12), elements);
    const void *held = constant->constant.data;
    frit_output(graph, frit_add(constant, frit_input(graph, FRIT_FLOAT32, FRIT_SCALAR)));
    frit_program *program = frit_compile(graph, NULL);
    frit_graph_free(graph);
    cr_assert(program, "%s", frit_last_error());
    cr_expect_eq(program->executable.constants.items[0].data, held);
    cr_expect_arr_eq(held, elements, sizeof elements);
    frit_program_free(program);
}

Test(compile, bad_options_are_named) {
    frit_options *options = frit_options_new();
    cr_expect_eq(frit_options_set_threads(options, -1), FRIT_ERROR_VALUE);
    expect_error("threads");
    cr_expect_neq(frit_options_set_target(options, "cpu:z80"), FRIT_OK);
    expect_error("cpu:z80");
    cr_expect_eq(frit_options_set_keep_subnormals(NULL, false), FRIT_ERROR_VALUE);
    frit_options_free(options);
}

Test(compile, reports_the_first_error_of_the_trace) {
    frit_graph_set_location(traced(), "model.c", 12);
    returns(frit_exp(frit_matmul(FLOATS(2, 3), FLOATS(4, 5))));
    cr_expect_null(frit_compile(traced(), NULL));
    expect_error("matmul");
    expect_error("[4, 5]");
    expect_error("model.c:12");
    cr_expect_null(frit_compile(NULL, NULL));
}

Test(compile, reports_kernels_and_memory) {
    frit_value *bias = FLOATS(16);
    frit_value *hidden = frit_tanh(frit_add(frit_matmul(FLOATS(8, 4), FLOATS(4, 16)), bias));
    returns(frit_sum(hidden, FRIT_AXES(1), false));
    frit_update(bias, frit_zeros(traced(), FRIT_FLOAT32, FRIT_SHAPE(16)));
    frit_program *program = compile_for("cpu");
    cr_assert_eq(frit_program_kernel_count(program), 3);
    cr_expect_str_eq(frit_program_kernel(program, 0), "dot [8, 16] over [4]: dot");
    cr_expect_eq(frit_program_workspace_bytes(program), sizeof(float[8][16]));
    cr_expect_eq(frit_program_peak_bytes(program), sizeof(float[16 + 32 + 64 + 8 + 8 * 16]));
    cr_expect(strstr(frit_program_report(program), "reduce [8] over [16]: add, tanh, sum"));
    frit_program_free(program);
}

Test(compile, a_program_may_do_nothing) {
    frit_program *program = compile_for("cpu");
    cr_expect_eq(frit_program_kernel_count(program), 0);
    cr_expect_eq(frit_program_run(program, NULL, 0, NULL, 0), FRIT_OK);
    frit_program_free(program);
}

Test(compile, a_training_step_compiles_for_every_target) {
    trace_training(203, (int64_t[]){37, 100, 10}, 2);
    const char *targets[] = {"cpu:x86-64-v2", "cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:aarch64"};
    for (int i = 0; i < 4; i++) {
        frit_program *program = compile_for(targets[i]);
        cr_expect(strstr(frit_program_report(program), targets[i]));
        frit_program_free(program);
    }
}

Test(compile, debug_prints_the_views_that_it_names, .init = cr_redirect_stderr) {
    returns(frit_sqrt(FLOATS(3)));
    setenv("FRIT_DEBUG", "graph,kernels,loops,llvm", 1);
    frit_program_free(compile_for("cpu"));
    fclose(stderr);
    static char printed[1 << 14];
    cr_assert_gt(fread(printed, 1, sizeof printed - 1, cr_get_redirected_stderr()), 0);
    const char *expected[] = {"%1 = float32[3] sqrt %0", "kernel 0: map [3]: sqrt",
                              "float32x3 sqrt", "llvm.sqrt"};
    for (int i = 0; i < 4; i++)
        cr_expect(strstr(printed, expected[i]), "no \"%s\" in %s", expected[i], printed);
    cr_expect_null(strstr(printed, "simplified"));
}

Test(compile, debug_refuses_an_unknown_view) {
    setenv("FRIT_DEBUG", "graph,grpah", 1);
    cr_expect_null(frit_compile(traced(), NULL));
    expect_error("FRIT_DEBUG: \"grpah\"");
}

Test(compile, keeps_llvm_ir_as_its_source_on_request) {
    frit_graph *graph = frit_graph_new();
    frit_value *x = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(40));
    frit_output(graph, frit_multiply(x, x));
    frit_options *options = frit_options_new();
    cr_assert_eq(frit_options_set_keep_source(options, true), FRIT_OK);
    frit_program *program = frit_compile(graph, options);
    cr_expect(strstr(frit_program_source(program), "fmul"));
    cr_expect_null(frit_program_source(NULL));
    frit_program_free(program);
    frit_options_free(options);
    frit_graph_free(graph);
}
