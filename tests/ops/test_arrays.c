/* Creation, rearrangement, indexing, reductions and products, against NumPy. */
#include "evaluate.h"

TestSuite(arrays, .init = open_graph, .fini = close_graph);

static frit_value *matrix(void) {
    return counting(FRIT_SHAPE(2, 3));
}

static frit_value *range_of(frit_value *x, int64_t start, int64_t stop, int64_t step) {
    return frit_slice(x, &(frit_range){start, stop, step}, 1);
}

Test(arrays, ranges) {
    EXPECT(frit_arange(graph, FRIT_INT8, 5, -2, -3), 5, 2, -1);
    EXPECT(frit_arange(graph, FRIT_FLOAT32, 1, 2, 0.25), 1, 1.25, 1.5, 1.75);
    EXPECT_TYPE(frit_arange(graph, FRIT_INT64, 3, 1, 1), "int64[0]");
    EXPECT(frit_linspace(graph, FRIT_FLOAT64, 0, 1, 4, false), 0, 0.25, 0.5, 0.75);
    EXPECT(frit_linspace(graph, FRIT_INT32, -1, 2, 3, true), -1, 0, 2);
    EXPECT(frit_linspace(graph, FRIT_FLOAT64, 3, 9, 1, true), 3);
    EXPECT(range_of(frit_linspace(graph, FRIT_FLOAT64, 0, 1, 50, true), -1, 50, 1), 1);
    EXPECT_REFUSED(frit_arange(graph, FRIT_INT32, 0, 1, 0), FRIT_ERROR_VALUE, "steps of 0");
    EXPECT_REFUSED(frit_arange(graph, FRIT_INT32, 0, 1e300, 1), FRIT_ERROR_LIMIT, "arange");
    EXPECT_REFUSED(frit_arange(graph, FRIT_INT32, 0, 4, 0.5), FRIT_ERROR_VALUE, "arange");
    EXPECT_REFUSED(frit_linspace(graph, FRIT_FLOAT32, 0, 1, -1, true), FRIT_ERROR_VALUE,
                   "linspace");
    EXPECT_REFUSED(frit_zeros(graph, (frit_dtype)99, FRIT_SCALAR), FRIT_ERROR_TYPE, "zeros");
}

Test(arrays, diagonals) {
    EXPECT(frit_eye(graph, FRIT_INT8, 2, 3, 1), 0, 1, 0, 0, 0, 1);
    EXPECT(frit_eye(graph, FRIT_BOOL, 2, 2, INT64_MIN), 0, 0, 0, 0);
    EXPECT(frit_tril(matrix(), 0), 0, 0, 0, 3, 4, 0);
    EXPECT(frit_triu(counting(FRIT_SHAPE(2, 2, 2)), 1), 0, 1, 0, 0, 0, 5, 0, 0);
}

Test(arrays, shapes) {
    frit_value *x = counting(FRIT_SHAPE(2, 1, 3, 4));
    EXPECT_TYPE(frit_reshape(x, FRIT_SHAPE(4, -1)), "float64[4, 6]");
    EXPECT_TYPE(frit_expand_dims(x, FRIT_AXES(-1, 0)), "float64[1, 2, 1, 3, 4, 1]");
    EXPECT_TYPE(frit_squeeze(x, FRIT_ALL_AXES), "float64[2, 3, 4]");
    EXPECT_TYPE(frit_permute_dims(x, FRIT_ALL_AXES), "float64[4, 3, 1, 2]");
    EXPECT_TYPE(frit_moveaxis(x, FRIT_AXES(0, -1), FRIT_AXES(-1, 1)), "float64[1, 4, 3, 2]");
    EXPECT_REFUSED(frit_reshape(x, FRIT_SHAPE(5, -1)), FRIT_ERROR_VALUE, "shape [5, -1]");
    EXPECT_REFUSED(frit_reshape(x, FRIT_SHAPE(-1, -1)), FRIT_ERROR_VALUE, "only one");
    EXPECT_REFUSED(frit_reshape(counting(FRIT_SHAPE(0)), FRIT_SHAPE(0, -1)), FRIT_ERROR_VALUE,
                   "[0, -1]");
    EXPECT_REFUSED(frit_squeeze(x, FRIT_AXES(0)), FRIT_ERROR_VALUE, "axis 0 is not 1");
    EXPECT_REFUSED(frit_flip(x, FRIT_AXES(3, -1)), FRIT_ERROR_VALUE, "axis 3 is repeated");
    EXPECT_REFUSED(frit_sum(x, FRIT_AXES(-5), false), FRIT_ERROR_VALUE, "axis -5 is out of range");
    EXPECT_REFUSED(frit_expand_dims(x, FRIT_AXES(0, 1, 2, 3, 4)), FRIT_ERROR_LIMIT, "rank");
    EXPECT_REFUSED(frit_broadcast_to(x, FRIT_SHAPE(3, 4)), FRIT_ERROR_VALUE, "to [3, 4]");
    EXPECT_REFUSED(frit_repeat(x, INT64_MAX, 0), FRIT_ERROR_LIMIT, "repeat");
}

Test(arrays, rearranging) {
    frit_value *x = matrix();
    EXPECT(frit_flip(x, FRIT_AXES(-1)), 2, 1, 0, 5, 4, 3);
    EXPECT(frit_roll(x, (int64_t[]){-1}, FRIT_ALL_AXES), 1, 2, 3, 4, 5, 0);
    EXPECT(frit_roll(x, (int64_t[]){1, 4}, FRIT_AXES(0, 1)), 5, 3, 4, 2, 0, 1);
    EXPECT(frit_tile(INTS(1, 2), FRIT_SHAPE(2, 2)), 1, 2, 1, 2, 1, 2, 1, 2);
    EXPECT(frit_tile(x, FRIT_SHAPE(2)), 0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5);
    EXPECT(frit_repeat(x, 2, 1), 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5);
    EXPECT(frit_stack((frit_value *[]){INTS(1, 2), FLOATS(0.5, 4)}, 2, -1), 1, 0.5, 2, 4);
    EXPECT(frit_pad(INTS(1, 2), FRIT_SHAPE(1), FRIT_SHAPE(2), frit_int(graph, 9)), 9, 1, 2, 9, 9);
    EXPECT_REFUSED(frit_stack((frit_value *[]){x, INTS(1)}, 2, 0), FRIT_ERROR_VALUE, "piece 1");
    cr_expect_null(frit_concat(NULL, 0, 0));
}

Test(arrays, slices_follow_python) {
    frit_value *x = counting(FRIT_SHAPE(5));
    EXPECT(range_of(x, -4, 100, 2), 1, 3);
    EXPECT(range_of(x, INT64_MAX, INT64_MIN, -2), 4, 2, 0);
    EXPECT(range_of(x, 3, 0, -1), 3, 2, 1);
    EXPECT(range_of(x, INT64_MAX, INT64_MIN, INT64_MIN), 4);
    EXPECT_TYPE(range_of(x, 3, 1, 1), "float64[0]");
    EXPECT_TYPE(range_of(x, -9, -20, -1), "float64[0]");
    EXPECT(frit_slice_set(x, &(frit_range){1, 5, 1}, 1, range_of(x, 0, -1, 1)), 0, 0, 1, 2, 3);
    EXPECT(frit_slice_add(x, &(frit_range){4, 0, -2}, 1, INTS(10, 20)), 0, 1, 22, 3, 14);
    EXPECT_REFUSED(range_of(x, 0, 1, 0), FRIT_ERROR_VALUE, "step");
    EXPECT_REFUSED(frit_slice(x, NULL, 1), FRIT_ERROR_VALUE, "NULL");
}

Test(arrays, indices) {
    frit_value *x = matrix();
    frit_value *column = frit_reshape(INTS(-1, 0), FRIT_SHAPE(2, 1));
    EXPECT(frit_take(x, INTS(-1, 0), 1), 2, 0, 5, 3);
    EXPECT_TYPE(frit_take(counting(FRIT_SHAPE(3, 4, 5)), column, 1), "float64[3, 2, 1, 5]");
    EXPECT(frit_take_along_axis(x, column, -1), 2, 3);
    EXPECT(frit_gather(x, (frit_value *[]){column, INTS(0, 2)}, 2), 3, 5, 0, 2);
    EXPECT(frit_take(counting(FRIT_SHAPE(300)), VECTOR(FRIT_INT8, -1, 127), 0), 299, 127);

    frit_value *zeros = frit_zeros(graph, FRIT_FLOAT32, FRIT_SHAPE(5));
    frit_value *places = INTS(3, 0, 0, 4, -3);
    EXPECT(frit_scatter_add(zeros, &places, 1, INTS(1, 2, 3, 4, 5)), 5, 0, 5, 1, 4);
    EXPECT(frit_scatter_set(zeros, &places, 1, INTS(1, 2, 3, 4, 5)), 3, 0, 5, 1, 4);
    EXPECT(frit_scatter_set(zeros, &places, 1, frit_int(graph, 7)), 7, 0, 7, 7, 7);
}

Test(arrays, indices_out_of_range_fail_the_call) {
    frit_value *x = matrix();
    frit_value *huge = frit_constant(graph, FRIT_UINT64, FRIT_SCALAR, &(uint64_t){UINT64_MAX});
    EXPECT_FAILED_CALL(frit_take(x, INTS(0, 3), 1), FRIT_ERROR_INDEX,
                       "take: an index is out of range for axis 1 of float64[2, 3]");
    EXPECT_FAILED_CALL(frit_take(x, INTS(-4), 1), FRIT_ERROR_INDEX, "take");
    EXPECT_FAILED_CALL(frit_gather(x, &huge, 1), FRIT_ERROR_INDEX, "gather");
    EXPECT_FAILED_CALL(frit_scatter_add(x, &huge, 1, INTS(1)), FRIT_ERROR_INDEX, "scatter_add");
    EXPECT_FAILED_CALL(frit_take(counting(FRIT_SHAPE(0)), INTS(0), 0), FRIT_ERROR_INDEX, "take");
    EXPECT_REFUSED(frit_take(x, FLOATS(0), 0), FRIT_ERROR_TYPE, "must be integers");
    EXPECT_REFUSED(frit_gather(x, NULL, 1), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_gather(x, (frit_value *[]){huge, huge, huge}, 3), FRIT_ERROR_INDEX,
                   "3 arrays");
}

Test(arrays, reductions) {
    frit_value *x = matrix();
    EXPECT(frit_sum(VECTOR(FRIT_INT8, 100, 100), FRIT_ALL_AXES, false), 200);
    EXPECT(frit_mean(x, FRIT_AXES(0), true), 1.5, 2.5, 3.5);
    EXPECT(frit_var(x, FRIT_AXES(1), false, 1), 1, 1);
    EXPECT(frit_std(x, FRIT_AXES(0), false, 0), 1.5, 1.5, 1.5);
    EXPECT(frit_all(x, FRIT_AXES(1), false), 0, 1);
    EXPECT(frit_count_nonzero(x, FRIT_ALL_AXES, false), 5);
    EXPECT(frit_argmax(FLOATS(3, NAN, 1, NAN), FRIT_ALL_AXES, false), 1);
    EXPECT(frit_argmin(INTS(3, 1, 1), FRIT_AXES(0), false), 1);
    EXPECT(frit_argmax(counting(FRIT_SHAPE(2, 2, 3)), FRIT_AXES(0, 2), false), 5, 5);
    EXPECT(frit_cumulative_sum(INTS(1, 2, 3, 4, 5), 0, true), 0, 1, 3, 6, 10, 15);
    EXPECT(frit_cumulative_prod(x, -1, false), 0, 0, 0, 3, 12, 60);
    EXPECT(frit_diff(INTS(1, 4, 9, 17), 0, 2), 2, 3);
    EXPECT_TYPE(frit_diff(x, 0, INT32_MAX), "float64[0, 3]");
}

Test(arrays, reductions_of_nothing) {
    frit_value *x = counting(FRIT_SHAPE(0, 2));
    EXPECT(frit_prod(x, FRIT_AXES(0), false), 1, 1);
    EXPECT(frit_mean(x, FRIT_ALL_AXES, false), NAN);
    EXPECT(frit_all(x, FRIT_ALL_AXES, false), 1);
    EXPECT_TYPE(frit_max(x, FRIT_AXES(1), false), "float64[0]");
    EXPECT_REFUSED(frit_max(x, FRIT_AXES(0), false), FRIT_ERROR_VALUE, "max(float64[0, 2])");
    EXPECT_REFUSED(frit_argmin(x, FRIT_ALL_AXES, false), FRIT_ERROR_VALUE, "argmin");
}

Test(arrays, products) {
    frit_value *x = matrix();
    EXPECT(frit_matmul(x, INTS(1, 0, 2)), 4, 13);
    EXPECT(frit_matmul(INTS(1, 2), x), 6, 9, 12);
    EXPECT(frit_matmul(INTS(1, 2), counting(FRIT_SHAPE(2, 2, 2))), 4, 7, 16, 19);
    EXPECT_TYPE(frit_matmul(INTS(1, 2), INTS(3, 4)), "int32[]");
    EXPECT_TYPE(frit_matmul(counting(FRIT_SHAPE(4, 1, 2, 3)), counting(FRIT_SHAPE(5, 3, 6))),
                "float64[4, 5, 2, 6]");
    EXPECT(frit_matmul(VECTOR(FRIT_BOOL, 1, 1), VECTOR(FRIT_BOOL, 1, 1)), 1);
    EXPECT(frit_vecdot(x, INTS(1, 2), 0), 6, 9, 12);
    EXPECT(frit_tensordot(x, counting(FRIT_SHAPE(3, 2, 2)), FRIT_AXES(0, 1), FRIT_AXES(1, 0)), 100,
           115);
    EXPECT_REFUSED(frit_matmul(x, x), FRIT_ERROR_VALUE,
                   "matmul(float64[2, 3], float64[2, 3]): the inner dimensions differ");
    EXPECT_REFUSED(frit_vecdot(x, INTS(1), -1), FRIT_ERROR_VALUE, "differ in length");
}

Test(arrays, a_batch_times_one_matrix_is_one_plain_dot) {
    frit_value *y = frit_matmul(counting(FRIT_SHAPE(2, 2, 2)), counting(FRIT_SHAPE(2, 1)));
    EXPECT(y, 1, 3, 5, 7);
    EXPECT_TYPE(y, "float64[2, 2, 1]");
    cr_expect_eq(count_needed(y, OP_DOT, 2), 1);
}

static frit_value *extended(frit_border border) {
    return frit_extend(INTS(1, 2, 3), FRIT_SHAPE(5), FRIT_SHAPE(4), border);
}

Test(arrays, borders) {
    EXPECT(extended(FRIT_BORDER_EDGE), 1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3);
    EXPECT(extended(FRIT_BORDER_REFLECT), 2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3);
    EXPECT(extended(FRIT_BORDER_SYMMETRIC), 2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1);
    EXPECT(extended(FRIT_BORDER_WRAP), 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1);
    EXPECT(frit_extend(matrix(), FRIT_SHAPE(1, 0), FRIT_SHAPE(0, 1), FRIT_BORDER_REFLECT), 3, 4, 5,
           4, 0, 1, 2, 1, 3, 4, 5, 4);
    EXPECT_REFUSED(extended((frit_border)4), FRIT_ERROR_VALUE, "no border");
    EXPECT_REFUSED(
        frit_extend(counting(FRIT_SHAPE(0)), FRIT_SHAPE(1), FRIT_SHAPE(0), FRIT_BORDER_WRAP),
        FRIT_ERROR_VALUE, "no element");
}

Test(arrays, searching) {
    frit_value *sorted = FLOATS(1, 2, 2, 5, NAN);
    frit_value *values = DOUBLES(0, 2, 3, INFINITY, NAN);
    EXPECT(frit_searchsorted(sorted, values, false), 0, 1, 3, 4, 4);
    EXPECT(frit_searchsorted(sorted, values, true), 0, 3, 3, 4, 5);
    EXPECT(frit_searchsorted(counting(FRIT_SHAPE(0)), frit_int(graph, 1), true), 0);
    EXPECT_REFUSED(frit_searchsorted(matrix(), values, false), FRIT_ERROR_VALUE, "vector");
    EXPECT(frit_isin(values, sorted), 0, 1, 0, 0, 0);
    EXPECT(frit_isin(matrix(), frit_int(graph, 4)), 0, 0, 0, 0, 1, 0);
    EXPECT(frit_isin(INTS(1), counting(FRIT_SHAPE(0))), 0);
}
