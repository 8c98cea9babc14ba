/* What a GPU's pool promises, with mapped memory and with plain allocations. */
#include "common.h"
#include "support/dice.h"

#include <stdlib.h>

enum { GRANULE = 2 << 20 };

static frit_buffer *try_bytes(size_t bytes) {
    return frit_buffer_new_on("cuda", FRIT_UINT8, FRIT_SHAPE((int64_t)bytes), NULL);
}

static size_t held_from_driver(void) {
    return (size_t)standin_count("bytes_allocated");
}

Test(cuda_memory, nothing_is_taken_before_it_is_needed) {
    MUST(frit_memory_set_fraction("cuda", 0.5));
    MUST(frit_memory_release("cuda"));
    MUST(frit_synchronize("cuda"));
    cr_expect_eq(gpu_usage().reserved, 0);
    cr_expect_eq(standin_count("streams") + standin_count("allocations"), 0);
}

static void check_growth_and_release(void) {
    frit_buffer *small[1000];
    for (int i = 0; i < 1000; i++)
        small[i] = made(try_bytes(1000));
    cr_expect_eq(gpu_usage().in_use, 1024000);
    cr_expect_eq(held_from_driver(), GRANULE, "small buffers share a granule");
    frit_buffer_free(made(try_bytes(20 * MIB)));
    cr_expect_eq(gpu_usage().reserved, 22 * MIB);
    int64_t allocations = standin_count("allocations");
    frit_buffer_free(made(try_bytes(19 * MIB)));
    cr_expect_eq(standin_count("allocations"), allocations);
    cr_expect_eq(standin_count("waits"), 0, "reuse follows the stream");
    MUST(frit_memory_release("cuda"));
    cr_expect_eq(held_from_driver(), GRANULE);
    free_buffers(small, 1000);
    MUST(frit_memory_release("cuda"));
    cr_expect_eq(held_from_driver() + gpu_usage().reserved, 0);
    cr_expect_eq(gpu_usage().peak, 1024000 + 20 * MIB);
    expect_no_faults();
}

Test(cuda_memory, it_grows_on_demand_and_goes_back) {
    check_growth_and_release();
}

Test(cuda_memory, and_so_do_plain_allocations) {
    standin_set("virtual_memory", 0);
    check_growth_and_release();
}

Test(cuda_memory, the_limit_is_exact) {
    MUST(frit_memory_set_limit("cuda", 8 * MIB));
    frit_buffer *first = made(try_bytes(5 * MIB + 256));
    frit_buffer *second = made(try_bytes(3 * MIB - 256));
    EXPECT_ERROR(status_of(try_bytes(1)), FRIT_ERROR_MEMORY,
                 "on cuda:0: wanted 256 bytes, with 8388608 in use and 8388608 allowed");
    cr_expect_eq(held_from_driver(), 8 * MIB);
    frit_buffer_free(made(frit_buffer_new_on("cuda:1", FRIT_UINT8, FRIT_SHAPE(9 * MIB), NULL)));
    MUST(frit_memory_release("cuda:1"));
    MUST(frit_memory_set_limit("cuda", 6 * MIB));
    frit_buffer_free(second);
    cr_expect_eq(held_from_driver(), 6 * MIB, "a lower limit takes hold as memory is freed");
    frit_buffer_free(first);
    expect_no_faults();
}

Test(cuda_memory, a_limit_may_be_a_fraction) {
    standin_set("memory", 64 * MIB);
    setenv("FRIT_MEMORY_LIMIT", "25%", 1);
    EXPECT_ERROR(status_of(try_bytes(17 * MIB)), FRIT_ERROR_MEMORY, "16777216 allowed");
    MUST(frit_memory_set_fraction("cuda", 0.125));
    EXPECT_ERROR(status_of(try_bytes(9 * MIB)), FRIT_ERROR_MEMORY, "8388608 allowed");
    MUST(frit_memory_set_limit("cuda", 0));
    frit_buffer_free(made(try_bytes(16 * MIB)));
    expect_no_faults();
}

/* Every other buffer of a full card is freed, and then one as large as all of those is wanted. */
static void check_fragmentation(void) {
    standin_set("memory", 64 * MIB);
    frit_buffer *buffers[16];
    for (int i = 0; i < 16; i++)
        buffers[i] = made(try_bytes(4 * MIB));
    EXPECT_ERROR(status_of(try_bytes(1)), FRIT_ERROR_MEMORY, "out of memory on cuda:0");
    for (int i = 0; i < 16; i += 2)
        frit_buffer_free(buffers[i]);
    EXPECT_ERROR(status_of(try_bytes(33 * MIB)), FRIT_ERROR_MEMORY, "with 33554432 in use");
    cr_expect_eq(held_from_driver(), 32 * MIB, "a failed request keeps nothing");
    frit_buffer_free(made(try_bytes(32 * MIB)));
    for (int i = 1; i < 16; i += 2)
        frit_buffer_free(buffers[i]);
    frit_buffer_free(made(try_bytes(64 * MIB)));
    EXPECT_ERROR(status_of(try_bytes((size_t)1 << 47)), FRIT_ERROR_MEMORY, "out of memory");
    expect_no_faults();
}

Test(cuda_memory, scattered_free_memory_serves_a_large_request) {
    check_fragmentation();
}

Test(cuda_memory, and_so_it_does_with_plain_allocations) {
    standin_set("virtual_memory", 0);
    check_fragmentation();
}

Test(cuda_memory, idle_memory_makes_way_for_the_drivers_own_needs) {
    standin_set("memory", 8 * MIB);
    frit_function *step = frit_function_new(trace_accumulate, NULL, NULL);
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    frit_buffer_free(made(try_bytes(8 * MIB - 256)));
    frit_buffer_free(call_with_number(step, total, 1));
    cr_expect(holds(total, 1, 2, 3, 4));
    frit_buffer_free(total);
    frit_function_free(step);
    expect_no_faults();
}

Test(cuda_memory, a_call_that_does_not_fit_changes_nothing) {
    frit_function *step = frit_function_new(trace_accumulate, NULL, NULL);
    MUST(frit_memory_set_limit("cuda", GRANULE));
    frit_buffer *total = gpu_vector(0, 1, 2, 3);
    frit_buffer *one = frit_buffer_from_float(1);
    frit_buffer *filler = made(try_bytes(GRANULE - 512));
    frit_buffer *result = NULL;
    EXPECT_ERROR(frit_function_call(step, ARGUMENTS(total, one), &result, 1), FRIT_ERROR_MEMORY,
                 "over the memory limit");
    frit_buffer_free(filler);
    frit_buffer_free(call(step, ARGUMENTS(total, one)));
    filler = made(try_bytes(GRANULE - 256)); /* takes the place of the idle workspace */
    frit_buffer_free(filler);
    frit_buffer_free(call(step, ARGUMENTS(total, one)));
    cr_expect(holds(total, 2, 3, 4, 5));
    free_buffers(ARGUMENTS(total, one));
    frit_function_free(step);
    expect_no_faults();
}

static bool is_filled_with(const frit_buffer *buffer, uint8_t *scratch, uint8_t byte) {
    size_t bytes = frit_buffer_bytes(buffer);
    MUST(frit_buffer_read(buffer, scratch, bytes));
    return scratch[0] == byte && memcmp(scratch, scratch + 1, bytes - 1) == 0;
}

Test(cuda_memory, contents_survive_random_use_under_a_limit) {
    enum { SLOTS = 24, LIMIT = 16 << 20, LARGEST_BITS = 22 };
    MUST(frit_memory_set_limit("cuda", LIMIT));
    uint8_t *scratch = malloc(1 << LARGEST_BITS);
    frit_buffer *buffers[SLOTS] = {NULL};
    Dice dice = {1};
    for (int turn = 0; turn < 600; turn++) {
        int slot = roll(&dice, 0, SLOTS - 1);
        cr_assert(!buffers[slot] || is_filled_with(buffers[slot], scratch, (uint8_t)slot));
        frit_buffer_free(buffers[slot]);
        int64_t bytes = roll(&dice, 1, 1 << (LARGEST_BITS - 3 * roll(&dice, 0, 3)));
        memset(scratch, slot, (size_t)bytes);
        buffers[slot] = frit_buffer_new_on("cuda", FRIT_UINT8, FRIT_SHAPE(bytes), scratch);
        cr_assert(buffers[slot] || frit_last_status() == FRIT_ERROR_MEMORY);
        cr_assert(held_from_driver() == gpu_usage().reserved && held_from_driver() <= LIMIT);
    }
    free_buffers(buffers, SLOTS);
    free(scratch);
    MUST(frit_memory_release("cuda"));
    cr_expect_eq(held_from_driver(), 0);
    expect_no_faults();
}

Test(cuda_memory, an_upload_may_be_larger_than_the_staging_ring) {
    enum { COUNT = 5000001 };
    int32_t *numbers = malloc(COUNT * sizeof *numbers);
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i;
    frit_buffer *buffer = made(frit_buffer_new_on("cuda", FRIT_INT32, FRIT_SHAPE(COUNT), numbers));
    memset(numbers, 0, COUNT * sizeof *numbers);
    MUST(frit_buffer_read(buffer, numbers, COUNT * sizeof *numbers));
    int right = 0;
    while (right < COUNT && numbers[right] == right)
        right++;
    cr_expect_eq(right, COUNT);
    free(numbers);
    frit_buffer_free(buffer);
    expect_no_faults();
}

static const char *release_memory(const frit_host_array *arguments, int argument_count,
                                  const frit_host_array *results, int result_count, void *user) {
    (void)arguments, (void)argument_count, (void)results, (void)result_count, (void)user;
    MUST(frit_memory_release("cuda"));
    frit_buffer_free(gpu_vector(-1, -1, -1, -1));
    return NULL;
}

static void trace_add_constant(const frit_trace *trace) {
    frit_value *x = trace->arguments[0];
    frit_debug_callback(trace->graph, release_memory, NULL, &x, 1);
    frit_output(trace->graph,
                frit_add(x, frit_constant(trace->graph, FRIT_FLOAT32, FRIT_SHAPE(LENGTH),
                                          (float[]){5, 9, 2, 7})));
}

Test(cuda_memory, release_takes_the_constants_of_programs_that_are_not_running) {
    frit_function *function = frit_function_new(trace_add_constant, NULL, NULL);
    for (int round = 0; round < 2; round++) {
        frit_buffer *x = gpu_vector(1, 2, 3, 4);
        frit_buffer *sum = call(function, ARGUMENTS(x));
        cr_expect(holds(sum, 6, 11, 5, 11));
        free_buffers(ARGUMENTS(x, sum));
        cr_expect_gt(gpu_usage().in_use, 0);
        MUST(frit_memory_release("cuda"));
        cr_expect_eq(gpu_usage().reserved, 0);
    }
    cr_expect_eq(frit_function_compiles(function), 1);
    frit_function_free(function);
    expect_no_faults();
}
