/* The op cases and random graphs, exported for AArch64 and run under qemu-user. */
#include "export/samples.h"
#include "ops/cases.h"

#include <frit/exported.h>

TestSuite(aarch64, .init = make_temporary_cache, .fini = remove_temporary_cache);

static Options aarch64_options(int threads) {
    Options options = {.threads = threads};
    cr_assert_eq(frit_options_set_target(&options, "cpu:aarch64"), FRIT_OK);
    return options;
}

static Samples emulated_samples(const Options *options) {
    Samples samples = new_samples(options);
    samples.lacks_lapack = true;
    return samples;
}

/* As runner.c has it. */
static void write_calls(const Samples *samples, const char *path) {
    FILE *file = fopen(path, "wb");
    cr_assert(file);
    VEC_EACH (sample, samples->list) {
        char name[32] = {0};
        (void)snprintf(name, sizeof name, "%s_info", sample->name);
        (void)fwrite(name, sizeof name, 1, file);
        Arrays arrays = new_arrays(sample);
        VEC_EACH (array, arrays)
            (void)fwrite(array->data, 1, type_bytes(&array->type), file);
    }
    cr_assert_eq(fclose(file), 0);
}

static void run_and_free(Samples *samples) {
    write_samples(samples, "samples.so");
    write_calls(samples, temporary_path("calls"));
    const char *command = test_format(
        "cd %s && aarch64-linux-gnu-gcc -I'" SOURCE_ROOT "/include' '" SOURCE_ROOT
        "/tests/export/runner.c' -o runner -ldl && "
        "qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu ./runner ./samples.so <calls",
        cache_path);
    FILE *answers = popen(command, "r");
    cr_assert(answers);
    VEC_EACH (sample, samples->list) {
        int status = 0;
        frit_call call;
        bool is_whole = fread(&status, sizeof status, 1, answers) &&
                        fread(call.error, sizeof call.error, 1, answers);
        Arrays arrays = new_arrays(sample);
        VEC_EACH (array, arrays) {
            size_t bytes = type_bytes(&array->type);
            is_whole = is_whole && fread(array->data, 1, bytes, answers) == bytes;
        }
        cr_assert(is_whole, "%s gave no answer", sample->label);
        expect_outcome(sample, &arrays, status, call.error);
    }
    cr_expect_eq(pclose(answers), 0);
    free_samples(samples);
}

Test(aarch64, op_cases) {
    Options options = aarch64_options(1);
    Samples samples = emulated_samples(&options);
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++)
        add_sample(&samples, trace_every_dtype(c), c->name);
    run_and_free(&samples);
}

Test(aarch64, random_graphs_on_threads) {
    Options options = aarch64_options(3);
    options.flush_subnormals = true;
    options.target.team = (TeamCosts){0};
    Samples samples = emulated_samples(&options);
    add_random_samples(&samples, 3);
    run_and_free(&samples);
}

Test(aarch64, random_graphs_with_subnormals_and_tiny_caches) {
    Options options = aarch64_options(1);
    options.target.l1_bytes = 1024;
    options.target.l2_bytes = 8192;
    options.target.l3_bytes = 65536;
    Samples samples = emulated_samples(&options);
    add_random_samples(&samples, 2);
    run_and_free(&samples);
}
