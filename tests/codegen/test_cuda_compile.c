/* NVRTC and ptxas accept what is printed, and keep it in registers. These tests are skipped where
 * NVRTC is missing, unless FRIT_REQUIRE_CUDA is set. */
#include "base/cuda_plan.h"
#include "base/integer.h"
#include "codegen/cuda/cuda.h"
#include "ir/graph/build.h"
#include "jit/options.h"
#include "runtime/program.h"
#include "support/generate.h"
#include "support/tracing.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

static void need_nvrtc(void) {
    if (cuda_newest_architecture())
        return;
    cr_assert_not(getenv("FRIT_REQUIRE_CUDA"), "%s", frit_last_error());
    cr_skip_test("%s", frit_last_error());
}

TestSuite(cuda_compile, .init = need_nvrtc);

static int architecture_numbered(int number) {
    return (int[]){75, 90, cuda_newest_architecture()}[number % 3];
}

static bool no_library(void) {
    return false;
}

static Options options_for(int architecture) {
    Options options = {0};
    cr_assert_eq(frit_options_set_target(&options, test_format("cuda:sm_%d", architecture)),
                 FRIT_OK);
    options.gpu.has_library = no_library;
    return options;
}

/* Returns the report. */
static const char *compile(const Graph *graph, const Options *options) {
    Program *program = frit_compile(graph, options);
    cr_assert(program, "%s", frit_last_error());
    if (program->executable.cuda->steps.count)
        cr_expect_eq(memcmp(program->executable.cuda->cubin, "\177ELF", 4), 0);
    const char *report = test_format("%s", frit_program_report(program));
    frit_program_free(program);
    return report;
}

static int occurrences(const char *text, const char *words) {
    int count = 0;
    for (const char *at = strstr(text, words); at; at = strstr(at + 1, words))
        count++;
    return count;
}

static void expect_no_spills(void) {
    for (int i = 0; i < 3; i++) {
        Options options = options_for(architecture_numbered(i));
        const char *report = compile(traced(), &options);
        cr_expect_eq(occurrences(report, " registers, 0 bytes spilled"),
                     occurrences(report, "\nlaunch "), "%s", report);
    }
}

Test(cuda_compile, a_narrow_network_spills_nothing) {
    trace_training(1000, (int64_t[]){4, 100, 100, 100, 1}, 4);
    expect_no_spills();
}

Test(cuda_compile, a_wide_network_spills_nothing) {
    trace_training(512, (int64_t[]){1024, 1024, 1024, 10}, 3);
    expect_no_spills();
}

Test(cuda_compile, the_largest_tiles_spill_nothing) {
    returns(frit_tanh(frit_matmul(FLOATS(2048, 512), FLOATS(512, 2048))));
    returns(frit_matmul(FLOATS(2047, 511), frit_matrix_transpose(FLOATS(2047, 511))));
    returns(frit_matmul(FLOATS(2048, 300001), FLOATS(300001, 2048)));
    frit_value *doubles = frit_input(traced(), FRIT_FLOAT64, FRIT_SHAPE(2048, 400));
    returns(frit_matmul(doubles, frit_matrix_transpose(doubles)));
    expect_no_spills();
}

Test(cuda_compile, a_chain_moves_little_more_than_its_inputs) {
    frit_value *wave = frit_tanh(frit_multiply(FLOATS(1 << 24), FLOATS(1 << 24)));
    returns(frit_sum(frit_square(frit_subtract(wave, FLOATS(1 << 24))), FRIT_ALL_AXES, false));
    expect_no_spills();
    Options options = options_for(90);
    const char *report = compile(traced(), &options);
    double least = 3.0 * 4 * (1 << 24) + 4;
    double moved = strtod(strstr(report, "moves ") + strlen("moves "), NULL);
    cr_expect_eq(strtod(strstr(report, "takes ") + strlen("takes "), NULL), least);
    cr_expect(moved >= least && moved < 1.001 * least, "%s", report);
}

static void return_every_op(frit_dtype dtype) {
    Node *x = frit_input(traced(), dtype, FRIT_SHAPE(5));
    Node *y = frit_input(traced(), dtype, FRIT_SHAPE(5));
    for (Op op = 0; op < OP_SELECT; op++)
        if (op_is(op, CLASS_ELEMENTWISE) && dtype_is(dtype, op_table[op].kinds))
            returns(op_table[op].operand_count == 1 ? build_unary(op, x) : build_binary(op, x, y));
    returns(build_select(build_binary(OP_LT, x, y), x, y));
    for (frit_dtype other = 0; other < FRIT_COMPLEX64; other++) {
        returns(build_cast(x, other));
        if (dtype_size(other) == dtype_size(dtype) && dtype != FRIT_BOOL && other != FRIT_BOOL)
            returns(build_bitcast(x, other));
    }
    returns(build_reduce(OP_MAX, frit_input(traced(), dtype, FRIT_SHAPE(512, 512)), 2));
}

Test(cuda_compile, every_primitive_on_every_type) {
    for (frit_dtype dtype = 0; dtype < FRIT_COMPLEX64; dtype++)
        return_every_op(dtype);
    for (int i = 0; i < 3; i++) {
        Options options = options_for(architecture_numbered(i));
        compile(traced(), &options);
    }
}

Test(cuda_compile, random_graphs) {
    for (int seed = 0; seed < 3 * FAMILY_COUNT; seed++) {
        Reference reference = generate_graph_for_gpu((Family)(seed / 3), (uint64_t)seed);
        Options options = options_for(architecture_numbered(seed));
        compile(reference.graph, &options);
        frit_graph_free(reference.graph);
    }
}

Test(cuda_compile, more_than_two_billion_elements) {
    frit_value *x = frit_input(traced(), FRIT_INT8, FRIT_SHAPE(70001, 70000));
    returns(frit_matrix_transpose(x));
    returns(build_reduce(OP_MAX, x, 1));
    returns(build_reduce(OP_MIN, x, 3));
    expect_no_spills();
}

Test(cuda_compile, the_source_is_kept_on_request) {
    returns(frit_exp(FLOATS(3)));
    Options options = options_for(90);
    frit_program *program = frit_compile(traced(), &options);
    cr_expect_null(frit_program_source(program));
    cr_expect(strstr(frit_last_error(), "keep_source"));
    frit_program_free(program);

    cr_assert_eq(frit_options_set_keep_source(&options, true), FRIT_OK);
    program = frit_compile(traced(), &options);
    cr_expect(strstr(frit_program_source(program), "__global__"));
    frit_program_free(program);
}

Test(cuda_compile, an_architecture_that_nvrtc_lacks_is_named) {
    returns(frit_exp(FLOATS(3)));
    Options options = options_for(77);
    cr_expect_null(frit_compile(traced(), &options));
    cr_expect_eq(frit_last_status(), FRIT_ERROR_UNSUPPORTED);
    cr_expect(strstr(frit_last_error(), "sm_77"));
}

Test(cuda_target, a_malformed_architecture_is_an_error) {
    static const char *const names[] = {"cuda:sm_", "cuda:sm_9", "cuda:sm_90 -G", "cuda:sm_-90",
                                        "cuda:sm_99999999999"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        Options options = {0};
        cr_expect_eq(frit_options_set_target(&options, names[i]), FRIT_ERROR_VALUE, "%s", names[i]);
        cr_expect(strstr(frit_last_error(), names[i]));
    }
}
