/* CUBINs in the disk cache, on the stand-in driver. */
#include "../jit/temporary_cache.h"
#include "support/calls.h"

static void clean_up(void) {
    release_test_objects();
    remove_temporary_cache();
}

TestSuite(cuda_disk, .init = make_temporary_cache, .fini = clean_up);

static frit_program *compile_scaling(double factor) {
    frit_graph *graph = test_graph();
    frit_value *x = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(3));
    frit_output(graph, frit_multiply(x, frit_float(graph, factor)));
    return test_compile(graph, 1, false);
}

Test(cuda_disk, a_cubin_from_disk_runs_and_reports_as_a_new_one_does) {
    setenv("FRIT_TEST_DEVICE", "cuda:0", 1);
    frit_program *cold = compile_scaling(3);
    frit_program *warm = compile_scaling(3);
    cr_expect(!frit_program_is_from_disk(cold) && frit_program_is_from_disk(warm));
    cr_expect_str_eq(frit_program_report(warm), frit_program_report(cold));
    frit_buffer *x =
        test_adopt(frit_buffer_new_on("cuda:0", FRIT_FLOAT32, FRIT_SHAPE(3), (float[]){1, 2, 4}));
    float y[3];
    cr_assert_eq(frit_buffer_read(test_run(warm, &x)[0], y, sizeof y), FRIT_OK);
    cr_expect(y[0] == 3 && y[1] == 6 && y[2] == 12);

    cr_expect_not(frit_program_is_from_disk(compile_scaling(5)));
    setenv("FRIT_TEST_DEVICE", "cuda:sm_80", 1);
    cr_expect_not(frit_program_is_from_disk(compile_scaling(3)));
}
