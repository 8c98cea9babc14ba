/* Convolution and pooling: small sums worked by formula, and every refusal. */
#include "evaluate.h"

TestSuite(convolution, .init = open_graph, .fini = close_graph);

static frit_value *line(frit_value *x) {
    return frit_reshape(x, FRIT_SHAPE(1, -1, 1));
}

static frit_value *taps(frit_value *x) {
    return frit_reshape(x, FRIT_SHAPE(-1, 1, 1));
}

static const frit_window same = {.padding = FRIT_PADDING_SAME};

Test(convolution, does_not_flip_the_filter) {
    frit_value *x = line(INTS(1, 2, 3));
    frit_value *filter = taps(INTS(10, 1));
    EXPECT(frit_conv(x, filter, NULL, 1), 12, 23);
    EXPECT(frit_conv(x, filter, &same, 1), 12, 23, 30);
    EXPECT(frit_conv(x, filter, &(frit_window){.dilation = {2}, .before = {1}}, 1), 2, 13);
    EXPECT(frit_conv_transpose(x, filter, NULL, 1, NULL), 10, 21, 32, 3);
    EXPECT(frit_conv_transpose(x, filter, &(frit_window){.stride = {2}}, 1, (int64_t[]){1}), 10, 1,
           20, 2, 30, 3, 0);
    EXPECT_TYPE(frit_conv(x, taps(FLOATS(1)), NULL, 1), "float32[1, 3, 1]");
}

Test(convolution, max_pool_passes_nan_on_and_picks_the_first_of_equals) {
    frit_value *x = FLOATS(2, 2, 1, NAN, -INFINITY);
    frit_value *y = frit_max_pool(line(x), (int64_t[]){2}, &same);
    EXPECT(y, 2, NAN, -INFINITY);
    EXPECT(gradient(y, x), 1, 0, 0, 1, 1);
    EXPECT(frit_max_pool(line(INTS(-3, -4, -5)), (int64_t[]){2}, &same), -3, -5);
}

Test(convolution, avg_pool_counts_padding_if_asked) {
    frit_value *x = line(INTS(1, 2, 3));
    EXPECT(frit_avg_pool(x, (int64_t[]){2}, &same, false), 1.5, 3);
    EXPECT(frit_avg_pool(x, (int64_t[]){2}, &same, true), 1.5, 1.5);
}

Test(convolution, takes_empty_arrays) {
    frit_value *filter = counting(FRIT_SHAPE(3, 3, 2, 4));
    EXPECT_TYPE(frit_conv(counting(FRIT_SHAPE(0, 5, 5, 2)), filter, NULL, 1),
                "float64[0, 3, 3, 4]");
    EXPECT_TYPE(frit_conv(counting(FRIT_SHAPE(1, 0, 5, 2)), filter, &same, 1),
                "float64[1, 0, 5, 4]");
    EXPECT(frit_conv(counting(FRIT_SHAPE(1, 2, 0)), counting(FRIT_SHAPE(1, 0, 1)), NULL, 1), 0, 0);
}

Test(convolution, refuses_bad_windows) {
    static const struct {
        frit_window window;
        const char *text;
    } mistakes[] = {
        {{.stride = {1, -1}}, "the stride is -1"},
        {{.dilation = {INT64_MAX}}, "the dilation is 9223372036854775807"},
        {{.after = {0, -2}}, "the padding is -2"},
        {{.padding = FRIT_PADDING_SAME, .before = {1}}, "either `same` or given amounts"},
        {{.dilation = {1, 4}, .before = {0, 1}},
         "spans 9 elements, but the padded image has only 6"},
    };
    frit_value *x = counting(FRIT_SHAPE(1, 4, 5, 2));
    frit_value *filter = counting(FRIT_SHAPE(3, 3, 2, 4));
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        const frit_window *window = &mistakes[i].window;
        const char *text = mistakes[i].text;
        EXPECT_REFUSED(frit_conv(x, filter, window, 1), FRIT_ERROR_VALUE, text);
        EXPECT_REFUSED(frit_max_pool(x, (int64_t[]){3, 3}, window), FRIT_ERROR_VALUE, text);
        EXPECT_REFUSED(frit_avg_pool(x, (int64_t[]){3, 3}, window, false), FRIT_ERROR_VALUE, text);
    }
    EXPECT_REFUSED(frit_max_pool(x, NULL, NULL), FRIT_ERROR_VALUE, "the size is NULL");
    EXPECT_REFUSED(frit_max_pool(x, (int64_t[]){2, 0}, NULL), FRIT_ERROR_VALUE, "size is 0");
}

Test(convolution, refuses_bad_operands) {
    frit_value *x = counting(FRIT_SHAPE(1, 5, 6));
    frit_value *filter = counting(FRIT_SHAPE(3, 2, 6));
    frit_value *truth = line(VECTOR(FRIT_BOOL, 1));
    EXPECT_REFUSED(frit_conv(x, filter, NULL, 1), FRIT_ERROR_VALUE,
                   "conv(float64[1, 5, 6], float64[3, 2, 6]): the image has 6 channels");
    EXPECT_REFUSED(frit_conv(x, filter, NULL, 4), FRIT_ERROR_VALUE, "4 groups do not divide");
    EXPECT_REFUSED(frit_conv(x, filter, NULL, 0), FRIT_ERROR_VALUE, "number of groups is 0");
    EXPECT_REFUSED(frit_conv(x, DOUBLES(1), NULL, 1), FRIT_ERROR_VALUE, "the filter must have");
    EXPECT_REFUSED(frit_conv(DOUBLES(1), filter, NULL, 1), FRIT_ERROR_VALUE, "the image must be");
    EXPECT_REFUSED(frit_conv(truth, truth, NULL, 1), FRIT_ERROR_TYPE, "bool");
    EXPECT_REFUSED(frit_conv(x, NULL, NULL, 1), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_conv_transpose(x, filter, NULL, 1, (int64_t[]){1}), FRIT_ERROR_VALUE,
                   "output padding");
    EXPECT_REFUSED(frit_conv_transpose(x, filter, &(frit_window){.before = {9}}, 1, NULL),
                   FRIT_ERROR_VALUE, "more than the whole result");
    cr_expect_null(frit_avg_pool(NULL, (int64_t[]){2}, NULL, true));
}
