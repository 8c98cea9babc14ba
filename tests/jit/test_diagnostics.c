/* What explain and profile say, against figures counted from the shapes. */
#include "support/calls.h"
#include "support/tracing.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(diagnostics, .fini = release_test_objects);

static const frit_kernel_info *kernel_of_kind(const frit_program *program, const char *kind) {
    for (int i = 0; i < frit_program_kernel_count(program); i++)
        if (strcmp(frit_program_kernel_info(program, i)->kind, kind) == 0)
            return frit_program_kernel_info(program, i);
    cr_assert_fail("no %s in %s", kind, frit_program_report(program));
    return NULL;
}

static frit_options *options_for(const char *target) {
    frit_options *options = frit_options_new();
    cr_assert_eq(frit_options_set_target(options, target), FRIT_OK);
    cr_assert_eq(frit_options_set_threads(options, 2), FRIT_OK);
    return options;
}

static void trace_layer(const char *file) {
    frit_graph_set_location(traced(), file, 3);
    frit_value *product = frit_matmul(FLOATS(8, 4), FLOATS(4, 16));
    frit_graph_set_location(traced(), file, 7);
    returns(frit_tanh(frit_add(product, FLOATS(16))));
}

Test(diagnostics, a_kernel_tells_its_ops_work_and_lines_on_each_back_end) {
    trace_layer("folder/model.c");
    const char *targets[] = {"cpu", "cuda:sm_90"};
    for (int i = 0; i < 2; i++) {
        frit_options *options = options_for(targets[i]);
        frit_program *program = frit_compile(traced(), options);
        cr_assert(program, "%s", frit_last_error());
        const frit_kernel_info *dot = kernel_of_kind(program, "dot");
        cr_assert_eq(dot->op_count, 3);
        cr_expect_str_eq(dot->ops[2], "tanh");
        cr_expect_eq(dot->flops, 2 * 8 * 4 * 16 + 2 * 8 * 16);
        cr_expect_eq(dot->bytes, sizeof(float[8 * 4 + 4 * 16 + 16 + 8 * 16]));
        cr_expect_eq(dot->loop, -1);
        cr_assert_eq(dot->line_count, 2);
        cr_expect_str_eq(dot->lines[1].file, "folder/model.c");
        cr_expect_eq(dot->lines[1].line, 7);
        cr_expect(strstr(frit_program_report(program), "1280 FLOP, 960 B; model.c:3,7"));
        cr_expect_null(frit_program_kernel_info(program, 1));
        cr_expect_eq(frit_last_status(), FRIT_ERROR_INDEX);
        frit_program_free(program);
        frit_options_free(options);
    }
}

Test(diagnostics, a_kernel_in_a_loop_names_it_on_each_back_end) {
    frit_value *state = FLOATS(8);
    frit_value *weights = FLOATS(8, 8);
    frit_region *scan = frit_scan_begin(traced(), 5, false, &state, 1);
    state = frit_matmul(frit_sin(state), weights);
    frit_scan_end(scan, &state, NULL, 0);
    returns(state);
    const char *targets[] = {"cpu", "cuda:sm_90"};
    for (int i = 0; i < 2; i++) {
        frit_options *options = options_for(targets[i]);
        frit_program *program = frit_compile(traced(), options);
        cr_assert(program, "%s", frit_last_error());
        const frit_kernel_info *sum = kernel_of_kind(program, "reduce");
        cr_expect_eq(frit_program_kernel_info(program, sum->loop), kernel_of_kind(program, "loop"));
        frit_program_free(program);
        frit_options_free(options);
    }
}

static void expect_view(const char *target, const char *view, const char *part) {
    frit_options *options = options_for(target);
    char *text = frit_explain(traced(), options, view);
    cr_expect(strstr(text ? text : frit_last_error(), part), "%s", text ? text : frit_last_error());
    frit_text_free(text);
    frit_options_free(options);
}

Test(diagnostics, explain_gives_each_view) {
    trace_layer("a\"b\\N&\n\xff\xc3\xa9.c");
    expect_view("cpu", "llvm", "define ");
    expect_view("cpu:x86-64-v3", "assembly", "vfmadd");
    expect_view("cuda:sm_90", "cuda", "__global__");
    expect_view("cpu", "dot", "a\\\"b\\\\N&amp;??\xc3\xa9.c:3,7\"");
    expect_view("cuda:sm_90", "dot", "[label=\"tanh\"]");
    expect_view("cpu", "cuda", "has no \"cuda\" view");
    expect_view("cuda:sm_90", "assembly", "has no \"assembly\" view");
    expect_view("cpu", "picture", "\"picture\" is not one of");
    expect_view("cpu", NULL, "NULL");
    cr_expect_null(frit_explain(NULL, NULL, "dot"));
}

static int count_of(const char *text, const char *part) {
    int count = 0;
    size_t length = strlen(part);
    for (; *text; text++)
        count += *text == *part && strncmp(text, part, length) == 0;
    return count;
}

Test(diagnostics, a_profile_counts_every_step_and_bounds_its_trace) {
    enum { STEPS = 40000, CALLS = 2 };
    frit_buffer *x = test_adopt(frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(8), NULL));
    frit_value *state = input_like(traced(), x);
    frit_region *loop = frit_scan_begin(traced(), STEPS, false, &state, 1);
    state = frit_cos(state);
    frit_scan_end(loop, &state, NULL, 0);
    returns(state);
    frit_profile *profile = frit_profile_new(traced(), NULL, &x, 1, CALLS);
    cr_assert(profile, "%s", frit_last_error());

    const frit_profile_row *body =
        frit_profile_kernel(profile, frit_profile_kernel_count(profile) - 1);
    cr_expect_str_eq(frit_profile_kernel(profile, body->kernel->loop)->kernel->kind, "loop");
    cr_expect_eq(body->runs, STEPS);
    cr_expect_eq(body->flops, 8 * STEPS);
    cr_expect_eq(body->bytes, 2 * sizeof(float[8]) * STEPS);
    cr_assert_eq(frit_profile_kind_count(profile), 1);
    cr_expect_str_eq(frit_profile_kind(profile, 0)->name, "map");
    cr_expect_float_eq(frit_profile_kind(profile, 0)->share, 1, 1e-9);
    cr_expect_null(frit_profile_kind(profile, 1));
    cr_expect(strstr(frit_profile_report(profile), "map [8]: cos"));
    cr_expect_eq(count_of(frit_profile_trace(profile), "\"ph\":\"X\""), 50000);
    cr_expect(strstr(frit_profile_trace(profile), "cut short"));
    frit_profile_free(profile);
}

Test(diagnostics, a_profile_changes_no_argument) {
    frit_buffer *arguments[] = {test_buffer("float32[2] 1 2"), test_buffer("float32[2] 3 4")};
    frit_value *updated = input_like(traced(), arguments[0]);
    frit_value *donated = input_like(traced(), arguments[1]);
    frit_update(updated, frit_add(updated, donated));
    frit_donate(donated);
    returns(frit_exp(donated));
    frit_profile *profile = frit_profile_new(traced(), NULL, arguments, 2, 3);
    cr_assert(profile, "%s", frit_last_error());
    expect_buffer(arguments[0], "float32[2] 1 2");
    expect_buffer(arguments[1], "float32[2] 3 4");
    frit_profile_free(profile);
}

static void expect_refusal(const frit_profile *profile, const char *part) {
    cr_expect_null(profile);
    cr_expect(strstr(frit_last_error(), part), "%s", frit_last_error());
}

Test(diagnostics, a_profile_refuses_bad_input) {
    frit_buffer *x = test_buffer("float32[3] 1 2 3");
    returns(frit_exp(FLOATS(2)));
    expect_refusal(frit_profile_new(traced(), NULL, &x, 1, 0), "calls must be");
    expect_refusal(frit_profile_new(traced(), NULL, NULL, 1, 1), "no array of 1");
    expect_refusal(frit_profile_new(traced(), NULL, NULL, 0, 1), "takes 1 arguments");
    expect_refusal(frit_profile_new(traced(), NULL, (frit_buffer *[]){NULL}, 1, 1), "NULL");
    expect_refusal(frit_profile_new(traced(), NULL, &x, 1, 1), "compiled for float32[2]");
    expect_refusal(frit_profile_new(NULL, NULL, &x, 1, 1), "NULL");
    frit_options *options = options_for("cuda:sm_90");
    expect_refusal(frit_profile_new(traced(), options, &x, 1, 1), "only the CPU");
    frit_options_free(options);
    cr_expect_null(frit_profile_report(NULL));
    cr_expect_null(frit_profile_kernel(NULL, 0));
}
