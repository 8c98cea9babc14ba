/* The promises about memory that can be seen on any device, a real GPU included. */
#include "base/integer.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <string.h>

enum { MIB = 1 << 20 };

static frit_buffer *zeros(int64_t bytes) {
    return frit_buffer_new_on(test_device(), FRIT_UINT8, FRIT_SHAPE(bytes), NULL);
}

static frit_memory_usage usage(void) {
    frit_memory_usage now;
    cr_assert_eq(frit_memory_stats(test_device(), &now), FRIT_OK, "%s", frit_last_error());
    return now;
}

static void find_in_driver(const char *name, void *function) {
    void *address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    cr_assert(address, "the driver lacks %s", name);
    memcpy(function, &address, sizeof address);
}

/* As the driver tells it, once frit has started the driver. */
static int64_t free_on_gpu(void) {
    int (*retain)(void **context, int device) = NULL;
    int (*push)(void *context) = NULL;
    int (*ask)(size_t *free, size_t *total) = NULL;
    find_in_driver("cuDevicePrimaryCtxRetain", &retain);
    find_in_driver("cuCtxPushCurrent_v2", &push);
    find_in_driver("cuMemGetInfo_v2", &ask);
    int ordinal = frit_device_name(test_device())[strlen("cuda:")] - '0';
    void *context = NULL;
    size_t free = 0, total = 0;
    cr_assert(!retain(&context, ordinal) && !push(context) && !ask(&free, &total));
    return (int64_t)free;
}

Test(memory, the_pool_grows_on_demand_and_release_gives_it_back) {
    cr_expect_eq(usage().reserved, 0);
    frit_buffer *large = zeros(128 * MIB);
    cr_assert(large, "%s", frit_last_error());
    cr_expect_leq(usage().reserved, 132 * MIB);
    cr_assert_eq(frit_synchronize(test_device()), FRIT_OK);
    int64_t free_before = test_device_is_gpu() ? free_on_gpu() : 0;
    frit_buffer_free(large);
    cr_assert_eq(frit_memory_release(test_device()), FRIT_OK);
    cr_expect_eq(usage().reserved, 0);
    if (test_device_is_gpu())
        cr_expect_geq(free_on_gpu() - free_before, 128 * MIB);
}

Test(memory, scattered_free_pieces_serve_a_large_request_within_the_limit) {
    cr_assert_eq(frit_memory_set_limit(test_device(), 72 * MIB), FRIT_OK);
    frit_buffer *pieces[16];
    for (int i = 0; i < COUNT_OF(pieces); i++)
        cr_assert(pieces[i] = zeros(4 * MIB), "%s", frit_last_error());
    cr_expect_null(zeros(32 * MIB));
    cr_expect_eq(frit_last_status(), FRIT_ERROR_MEMORY);
    for (int i = 0; i < COUNT_OF(pieces); i += 2) {
        frit_buffer_free(pieces[i]);
        test_adopt(pieces[i + 1]);
    }
    cr_expect_eq(buffer_contents(test_adopt(zeros(32 * MIB))).data[32 * MIB - 1], 0);
    cr_expect_leq(usage().reserved, 72 * MIB);
    release_test_objects();
}

Test(memory, a_call_that_cannot_fit_gives_its_peak_and_largest_arrays) {
    frit_buffer *argument = test_buffer("float32[2] 1 2");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, argument);
    frit_graph_set_location(graph, "model.c", 12);
    frit_output(graph, frit_exp(frit_broadcast_to(x, FRIT_SHAPE(4 * MIB, 2))));
    frit_program *program = test_compile(graph, 1, false);
    cr_assert_eq(frit_memory_set_limit(test_device(), 16 * MIB), FRIT_OK);
    frit_buffer *result = NULL;
    cr_assert_eq(frit_program_run(program, &argument, 1, &result, 1), FRIT_ERROR_MEMORY);
    const char *plan =
        test_format("planned peak is %zu bytes. Its largest arrays:\n"
                    "  33554432 bytes: float32[4194304, 2], result 0 (at model.c:12)",
                    frit_program_peak_bytes(program));
    cr_expect(strstr(frit_last_error(), plan), "%s", frit_last_error());
    expect_buffer(test_evaluate(frit_negative(input_like(test_graph(), argument)), 1, &argument),
                  "float32[2] -1 -2");
    release_test_objects();
}
