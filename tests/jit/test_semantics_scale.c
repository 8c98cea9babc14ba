/* What must still hold for long sums, huge arrays and deep graphs. */
#include "base/integer.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <math.h>
#include <sys/mman.h>

TestSuite(scale, .fini = release_test_objects);

enum { LONG = 1 << 25 };

static const float *long_array_of(float value) {
    float *data = NEW_ARRAY(test_arena(), float, LONG);
    for (int i = 0; i < LONG; i++)
        data[i] = value;
    return data;
}

/* A GPU gets a copy. */
static frit_buffer *borrow(frit_dtype dtype, const void *data, frit_shape shape) {
    frit_buffer *borrowed = test_adopt(frit_buffer_borrow(dtype, shape, data, NULL, NULL, NULL));
    return test_adopt(frit_buffer_to_device(borrowed, test_device()));
}

/* Added one by one, a million tenths are out by 1%. */
static void expect_all_near(const frit_buffer *buffer, double exact, const char *label) {
    Array result = buffer_contents(buffer);
    for (int64_t i = 0; i < array_elements(&result); i++) {
        if (!(fabs(array_number(&result, i) - exact) <= 1e-4 * exact)) {
            cr_expect_fail("%s: got %.9g, expected %.9g", label, array_number(&result, i), exact);
            return;
        }
    }
}

Test(scale, the_mean_of_many_ones_is_one) {
    frit_buffer *ones = borrow(FRIT_FLOAT32, long_array_of(1), FRIT_SHAPE(LONG));
    for (int threads = 1; threads <= 2; threads++) {
        frit_value *argument = input_like(test_graph(), ones);
        frit_value *constant = frit_ones(test_graph(), FRIT_FLOAT32, FRIT_SHAPE(LONG));
        expect_buffer(test_evaluate(frit_mean(argument, FRIT_ALL_AXES, false), threads, &ones),
                      "float32[] 1");
        expect_buffer(test_evaluate(frit_mean(constant, FRIT_ALL_AXES, false), threads, NULL),
                      "float32[] 1");
    }
}

Test(scale, sums_are_accurate_along_any_axis) {
    const struct {
        frit_shape shape;
        frit_axes axes;
        int terms;
    } cases[] = {
        {FRIT_SHAPE(LONG), FRIT_AXES(0), LONG},
        {FRIT_SHAPE(2, LONG / 2), FRIT_AXES(1), LONG / 2},
        {FRIT_SHAPE(LONG / 2, 2), FRIT_AXES(0), LONG / 2},
        {FRIT_SHAPE(LONG / 32, 32), FRIT_AXES(0), LONG / 32},
        {FRIT_SHAPE(2, LONG / 16, 8), FRIT_AXES(1), LONG / 16},
        {FRIT_SHAPE(LONG / 8, 4, 2), FRIT_AXES(0, 2), LONG / 4},
    };
    const float *tenths = long_array_of(0.1F);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        frit_buffer *x = borrow(FRIT_FLOAT32, tenths, cases[i].shape);
        for (int threads = 1; threads <= 3; threads += 2) {
            frit_value *sum = frit_sum(input_like(test_graph(), x), cases[i].axes, false);
            expect_all_near(
                test_evaluate(sum, threads, &x), 0.1 * cases[i].terms,
                test_format("%s on %d threads", shape_text(&cases[i].shape).chars, threads));
        }
    }
}

Test(scale, dots_are_accurate_in_either_layout) {
    static const int widths[] = {1, 4, 32};
    const float *tenths = long_array_of(0.1F);
    for (int i = 0; i < 2 * COUNT_OF(widths); i++) {
        int width = widths[i / 2];
        int terms = LONG / width;
        bool tall = i % 2;
        frit_shape shape = tall ? FRIT_SHAPE(terms, width) : FRIT_SHAPE(width, terms);
        frit_buffer *buffer = borrow(FRIT_FLOAT32, tenths, shape);
        for (int threads = 1; threads <= 3; threads += 2) {
            frit_value *x = input_like(test_graph(), buffer);
            frit_value *turned = frit_matrix_transpose(x);
            frit_value *gram = tall ? frit_matmul(turned, x) : frit_matmul(x, turned);
            expect_all_near(test_evaluate(gram, threads, &buffer), 0.01 * terms,
                            test_format("%s on %d threads", shape_text(&shape).chars, threads));
        }
    }
}

static const int64_t past_int32 = ((int64_t)1 << 31) + 5;

Test(scale, views_index_past_32_bits) {
    frit_buffer *three = test_buffer("int8[3] 1 2 3");
    frit_graph *graph = test_graph();
    frit_value *rows = frit_broadcast_to(input_like(graph, three), FRIT_SHAPE(past_int32, 3));
    frit_value *positions = frit_iota(graph, FRIT_INT64, FRIT_SHAPE(3 * past_int32), 0);
    frit_value *sums = frit_add(frit_reshape(rows, FRIT_SHAPE(-1)), positions);
    frit_value *samples = frit_slice(sums, &(frit_range){-1, INT64_MIN, -past_int32}, 1);
    expect_buffer(test_evaluate(samples, 1, &three), "int64[3] 6442450961 4294967307 2147483653");
}

Test(scale, a_broadcast_of_more_than_2_to_the_31_elements_is_summed) {
    frit_buffer *three = test_buffer("uint8[] 3");
    frit_value *threes = frit_broadcast_to(input_like(test_graph(), three), FRIT_SHAPE(past_int32));
    expect_buffer(test_evaluate(frit_sum(threes, FRIT_ALL_AXES, false), 2, &three),
                  "uint64[] 6442450959");
}

/* Pages that are only read all share one page of zeros, so this takes little memory. */
Test(scale, a_buffer_has_more_than_2_to_the_31_elements) {
    uint8_t *data = mmap(NULL, (size_t)past_int32, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cr_assert_neq(data, MAP_FAILED);
    data[past_int32 - 2] = 7;
    frit_buffer *arguments[] = {borrow(FRIT_UINT8, data, FRIT_SHAPE(past_int32)),
                                test_buffer("int64[3] 2147483651 -2 3")};
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, arguments[0]);
    frit_output(graph, frit_max(x, FRIT_ALL_AXES, false));
    frit_output(graph, frit_take(x, input_like(graph, arguments[1]), 0));
    frit_buffer **results = test_run(test_compile(graph, 2, false), arguments);
    expect_buffer(results[0], "uint8[] 7");
    expect_buffer(results[1], "uint8[3] 7 7 0");
    munmap(data, (size_t)past_int32);
}

Test(scale, a_deep_chain_compiles) {
    enum { LINKS = 5000 };
    frit_buffer *seed = test_buffer("uint32[] 1");
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, seed);
    uint32_t expected = 1;
    for (int i = 0; i < LINKS; i++) {
        x = frit_add(frit_bitwise_xor(x, frit_bitwise_right_shift(x, frit_int(graph, 3))),
                     frit_int(graph, 77));
        expected = (expected ^ expected >> 3) + 77;
    }
    expect_buffer(test_evaluate(x, 1, &seed), test_format("uint32[] %u", expected));
}

/* Followed as a tree, the reads of the first value would number 2^40. */
Test(scale, a_chain_of_shifted_sums_compiles) {
    frit_buffer *impulse = test_buffer("int64[2] 1 0");
    frit_value *x = input_like(test_graph(), impulse);
    for (int i = 0; i < 40; i++)
        x = frit_add(x, frit_roll(x, (int64_t[]){1}, FRIT_AXES(0)));
    expect_buffer(test_evaluate(x, 1, &impulse), "int64[2] 0x8000000000 0x8000000000");
}
