/* Type promotion and host numbers, against NumPy 2. */
#include "evaluate.h"

TestSuite(promote, .init = open_graph, .fini = close_graph);

static frit_value *pair_of(frit_dtype dtype) {
    return frit_ones(graph, dtype, FRIT_SHAPE(2));
}

static bool is_weak_float(const frit_value *value) {
    return frit_value_is_weak(value) && frit_value_dtype(value) == FRIT_FLOAT64;
}

/* The first nine rows and columns are numpy.promote_types. G is 16 bytes. */
Test(promote, every_pair_of_types) {
    static const char *const table[DTYPE_COUNT] = {
        "b1 i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 f2 b2 c8 cG",
        "i1 i1 i2 i4 i8 i2 i4 i8 f8 f4 f8 f2 b2 c8 cG",
        "i2 i2 i2 i4 i8 i2 i4 i8 f8 f4 f8 f2 b2 c8 cG",
        "i4 i4 i4 i4 i8 i4 i4 i8 f8 f4 f8 f2 b2 c8 cG",
        "i8 i8 i8 i8 i8 i8 i8 i8 f8 f4 f8 f2 b2 c8 cG",
        "u1 i2 i2 i4 i8 u1 u2 u4 u8 f4 f8 f2 b2 c8 cG",
        "u2 i4 i4 i4 i8 u2 u2 u4 u8 f4 f8 f2 b2 c8 cG",
        "u4 i8 i8 i8 i8 u4 u4 u4 u8 f4 f8 f2 b2 c8 cG",
        "u8 f8 f8 f8 f8 u8 u8 u8 u8 f4 f8 f2 b2 c8 cG",
        "f4 f4 f4 f4 f4 f4 f4 f4 f4 f4 f8 f4 f4 c8 cG",
        "f8 f8 f8 f8 f8 f8 f8 f8 f8 f8 f8 f8 f8 cG cG",
        "f2 f2 f2 f2 f2 f2 f2 f2 f2 f4 f8 f2 f4 c8 cG",
        "b2 b2 b2 b2 b2 b2 b2 b2 b2 f4 f8 f4 b2 c8 cG",
        "c8 c8 c8 c8 c8 c8 c8 c8 c8 c8 cG c8 c8 c8 cG",
        "cG cG cG cG cG cG cG cG cG cG cG cG cG cG cG",
    };
    for (int a = 0; a < DTYPE_COUNT; a++) {
        for (size_t b = 0; b < DTYPE_COUNT; b++) {
            frit_dtype dtype = FRIT_BOOL;
            cr_assert_eq(frit_promote_types((frit_dtype)a, (frit_dtype)b, &dtype), FRIT_OK);
            cr_expect(table[a][3 * b] == frit_dtype_name(dtype)[0] &&
                          table[a][3 * b + 1] == "012345678.......G"[dtype_size(dtype)],
                      "%d with %zu gave %s", a, b, frit_dtype_name(dtype));
            cr_expect_eq(frit_value_dtype(frit_add(pair_of((frit_dtype)a), pair_of((frit_dtype)b))),
                         dtype);
        }
    }
}

Test(promote, order_does_not_matter) {
    frit_value *pieces[] = {pair_of(FRIT_UINT64), pair_of(FRIT_INT8), pair_of(FRIT_FLOAT32)};
    EXPECT_TYPE(frit_concat(pieces, 3, 0), "float32[6]");
}

Test(promote, each_rule) {
    frit_value *truths = pair_of(FRIT_BOOL);
    frit_value *bytes = pair_of(FRIT_UINT8);
    cr_expect(is_weak_float(frit_divide(pair_of(FRIT_INT64), bytes)));
    cr_expect(is_weak_float(frit_exp(truths)));
    EXPECT_TYPE(frit_floor(bytes), "uint8[2]");
    EXPECT_TYPE(frit_floor_divide(truths, truths), "int8[2]");
    EXPECT_TYPE(frit_logical_and(bytes, pair_of(FRIT_FLOAT64)), "bool[2]");
    EXPECT_TYPE(frit_where(pair_of(FRIT_FLOAT64), bytes, frit_int(graph, 3)), "uint8[2]");
    EXPECT_TYPE(frit_sum(bytes, FRIT_ALL_AXES, false), "uint64[]");
    EXPECT_TYPE(frit_prod(truths, FRIT_ALL_AXES, true), "int64[1]");
    cr_expect(is_weak_float(frit_mean(bytes, FRIT_ALL_AXES, false)));
    EXPECT_TYPE(frit_vecdot(bytes, bytes, -1), "uint8[]");
    EXPECT_REFUSED(frit_subtract(truths, truths), FRIT_ERROR_TYPE, "subtract(bool[2], bool[2])");
    EXPECT_REFUSED(frit_bitwise_or(pair_of(FRIT_UINT64), pair_of(FRIT_INT8)), FRIT_ERROR_TYPE,
                   "not defined for float64");
}

Test(promote, numbers_take_the_type_of_the_array) {
    frit_value *half = frit_float(graph, 0.5);
    frit_value *two = frit_int(graph, 2);
    EXPECT_TYPE(frit_add(pair_of(FRIT_INT8), two), "int8[2]");
    EXPECT_TYPE(frit_add(pair_of(FRIT_BOOL), two), "int64[2]");
    cr_expect(is_weak_float(frit_add(pair_of(FRIT_INT64), half)));
    EXPECT_TYPE(frit_add(half, frit_ones(graph, FRIT_FLOAT32, FRIT_SCALAR)), "float32[]");
    EXPECT_TYPE(frit_add(pair_of(FRIT_BOOL), frit_bool(graph, true)), "bool[2]");
    cr_expect(is_weak_float(frit_where(pair_of(FRIT_FLOAT32), half, two)));
    EXPECT(frit_multiply(DOUBLES(1), frit_float(graph, 0.1)), 0.1);
}

Test(promote, numbers_alone_stay_weak_and_wide) {
    frit_value *third = frit_divide(frit_int(graph, 1), frit_int(graph, 3));
    cr_expect(frit_value_is_weak(third));
    cr_expect(frit_value_is_weak(frit_less(third, third)));
    cr_expect(frit_value_is_weak(frit_variable(frit_stop_gradient(frit_barrier(third)))));
    EXPECT(third, 1.0 / 3);
    EXPECT_TYPE(frit_astype(third, FRIT_FLOAT64), "float64[]");
    cr_expect(is_weak_float(frit_reshape(third, FRIT_SCALAR)));
    EXPECT_TYPE(frit_sum(frit_int(graph, 1), FRIT_ALL_AXES, false), "int64[]");
}

Test(promote, a_weak_array_takes_the_type_that_it_meets) {
    frit_value *thirds = frit_divide(INTS(1, 2), frit_int(graph, 3));
    frit_value *singles = pair_of(FRIT_FLOAT32);
    EXPECT(frit_multiply(thirds, DOUBLES(1, 1)), 1.0 / 3, 2.0 / 3);
    EXPECT_TYPE(frit_multiply(thirds, singles), "float32[2]");
    EXPECT_TYPE(frit_concat((frit_value *[]){thirds, singles}, 2, 0), "float32[4]");
    EXPECT_TYPE(frit_scatter_add(thirds, (frit_value *[]){INTS(0, 1)}, 1, singles), "float32[2]");
    EXPECT_TYPE(frit_add(frit_as_weak(DOUBLES(1, 2)), singles), "float32[2]");
    EXPECT_TYPE(frit_less(thirds, thirds), "bool[2]");
}

Test(promote, integers_must_fit) {
    frit_value *bytes = VECTOR(FRIT_UINT8, 0, 1);
    EXPECT(frit_add(bytes, frit_int(graph, 255)), 255, 0);
    EXPECT_REFUSED(frit_add(bytes, frit_int(graph, 256)), FRIT_ERROR_OVERFLOW,
                   "256 does not fit uint8");
    EXPECT_REFUSED(frit_add(pair_of(FRIT_UINT64), frit_int(graph, -1)), FRIT_ERROR_OVERFLOW, "-1");
    EXPECT(frit_divide(bytes, frit_int(graph, 256)), 0, 1.0 / 256);
    EXPECT(frit_clip(bytes, frit_int(graph, -1), frit_int(graph, 300)), 0, 1);
    EXPECT(frit_add(bytes, frit_variable(frit_int(graph, 7))), 7, 8);
    EXPECT_FAILED_CALL(frit_add(bytes, frit_variable(frit_int(graph, -7))), FRIT_ERROR_OVERFLOW,
                       "add: a host number does not fit uint8");
}

Test(promote, comparisons_are_exact) {
    frit_value *bytes = VECTOR(FRIT_UINT8, 0, 44, 255);
    EXPECT(frit_equal(bytes, frit_int(graph, 300)), 0, 0, 0);
    EXPECT(frit_less(frit_int(graph, -1), bytes), 1, 1, 1);
    EXPECT(frit_less(bytes, frit_variable(frit_int(graph, 256))), 1, 1, 1);
    EXPECT(frit_equal(INTS(16777216, 16777217), frit_float(graph, 16777216)), 1, 0);

    uint64_t large[] = {UINT64_MAX, INT64_MAX, (uint64_t)INT64_MAX + 1, 0};
    frit_value *a = frit_constant(graph, FRIT_UINT64, FRIT_SHAPE(4), large);
    frit_value *b =
        frit_constant(graph, FRIT_INT64, FRIT_SHAPE(4), (int64_t[]){-1, INT64_MAX, INT64_MAX, -1});
    EXPECT(frit_equal(a, b), 0, 1, 0, 0);
    EXPECT(frit_less(b, a), 1, 0, 1, 1);
    EXPECT(frit_greater(a, frit_int(graph, -1)), 1, 1, 1, 1);
    EXPECT(frit_greater(a, frit_int(graph, 0)), 1, 1, 1, 0);
}
