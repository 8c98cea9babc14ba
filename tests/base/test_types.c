/* Element types, scalars, shapes and integer arithmetic. */
#include "base/integer.h"
#include "base/shape.h"
#include "base/system/float_mode.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

Test(dtype, names_and_sizes) {
    cr_expect_str_eq(frit_dtype_name(FRIT_UINT16), "uint16");
    cr_expect_eq(frit_dtype_size(FRIT_FLOAT64), 8);
    cr_expect_null(frit_dtype_name((frit_dtype)DTYPE_COUNT));
    cr_expect_eq(frit_dtype_size((frit_dtype)-1), 0);
    for (frit_dtype dtype = 0; dtype_is_valid(dtype); dtype++)
        cr_expect_eq(dtype_with(dtype_table[dtype].kind, dtype_size(dtype)),
                     dtype == FRIT_BFLOAT16 ? FRIT_FLOAT16 : dtype);
}

/* Each number comes back from a double, and the middle of two goes to the even one. */
Test(scalar, every_float_of_16_bits) {
    cr_expect_eq(frit_half_to_double(FRIT_FLOAT16, 0x7bff), 65504);
    cr_expect_eq(frit_half_to_double(FRIT_FLOAT16, 0x8001), -0x1p-24);
    cr_expect_eq(frit_half_to_double(FRIT_BFLOAT16, 0x0001), 0x1p-133);
    cr_expect_eq(frit_half_from_double(FRIT_BFLOAT16, 1e300), 0x7f80);
    cr_expect(isnan(frit_half_to_double(FRIT_FLOAT32, 0)) && !frit_half_from_double(99, 1));
    int wrong = 0;
    for (frit_dtype dtype = FRIT_FLOAT16; dtype <= FRIT_BFLOAT16; dtype++) {
        for (Scalar bits = 0; bits + 1 < scalar_highest(dtype); bits++) {
            double low = scalar_to_double(dtype, bits);
            double middle = (low + scalar_to_double(dtype, bits + 1)) / 2;
            wrong += scalar_from_double(dtype, -low) != (bits | 0x8000) ||
                     scalar_from_double(dtype, nextafter(middle, 0)) != bits ||
                     scalar_from_double(dtype, middle) != bits + bits % 2 ||
                     scalar_from_double(dtype, nextafter(middle, INFINITY)) != bits + 1;
        }
    }
    cr_expect_eq(wrong, 0);
}

Test(scalar, integers_wrap_and_keep_their_sign) {
    cr_expect_eq(scalar_from_int(FRIT_INT8, -1), 0xff);
    cr_expect_eq(scalar_from_int(FRIT_UINT16, 65537), 1);
    cr_expect_eq(scalar_from_int(FRIT_BOOL, 256), 1);
    cr_expect_eq(scalar_to_int(FRIT_INT8, 0x80), -128);
    cr_expect_eq(scalar_to_int(FRIT_UINT8, 0x80), 128);
    cr_expect_eq(scalar_to_double(FRIT_UINT64, UINT64_MAX), 0x1p64);
    cr_expect_eq(scalar_load(FRIT_BOOL, "\x04"), 1);
}

Test(scalar, floats_are_their_bits) {
    cr_expect_eq(scalar_from_double(FRIT_FLOAT32, -0.0), 0x80000000);
    cr_expect_eq(scalar_from_double(FRIT_FLOAT64, 1), 0x3ff0000000000000);
    /* By way of float64, this would round to a tie and then down. */
    int64_t past_a_tie = ((int64_t)1 << 60) + ((int64_t)1 << 36) + 1;
    cr_expect_eq(scalar_from_int(FRIT_FLOAT32, past_a_tie), 0x5d800001);
}

Test(scalar, ranges_and_text) {
    cr_expect_str_eq(scalar_text(FRIT_INT64, scalar_lowest(FRIT_INT64)).chars,
                     "-9223372036854775808");
    cr_expect_str_eq(scalar_text(FRIT_UINT64, scalar_highest(FRIT_UINT64)).chars,
                     "18446744073709551615");
    cr_expect_str_eq(scalar_text(FRIT_INT16, scalar_highest(FRIT_INT16)).chars, "32767");
    cr_expect_str_eq(scalar_text(FRIT_FLOAT32, 0x3dcccccd).chars, "0.100000001");
    cr_expect_eq(scalar_to_double(FRIT_FLOAT32, scalar_lowest(FRIT_FLOAT32)), -INFINITY);
    cr_expect_eq(scalar_highest(FRIT_BOOL), 1);
}

static frit_status validate(frit_dtype dtype, Shape shape) {
    return type_validate(&(Type){dtype, shape}, "who");
}

Test(shape, limits) {
    cr_expect_eq(validate(FRIT_BOOL, FRIT_SHAPE(1 << 24, 1 << 24, 0)), FRIT_OK);
    cr_expect_eq(validate(FRIT_BOOL, FRIT_SHAPE(0, 1 << 24, 1 << 24, 2)), FRIT_ERROR_LIMIT);
    cr_expect_eq(validate(FRIT_BOOL, FRIT_SHAPE(INT64_MAX, INT64_MAX)), FRIT_ERROR_LIMIT);
    cr_expect_eq(validate(FRIT_BOOL, (Shape){9, {0}}), FRIT_ERROR_LIMIT);
    cr_expect_eq(validate(FRIT_BOOL, (Shape){-1, {0}}), FRIT_ERROR_LIMIT);
    cr_expect_eq(validate((frit_dtype)99, FRIT_SCALAR), FRIT_ERROR_TYPE);
    cr_expect_eq(validate(FRIT_BOOL, FRIT_SHAPE(2, -3)), FRIT_ERROR_VALUE);
    cr_expect_str_eq(frit_last_error(), "who: shape [2, -3] has a negative extent");
}

Test(shape, arithmetic) {
    Type type = {FRIT_INT16, FRIT_SHAPE(2, 3, 5)};
    int64_t strides[FRIT_MAX_RANK];
    shape_strides(&type.shape, strides);
    cr_expect_arr_eq(strides, ((int64_t[]){15, 5, 1}), 3 * sizeof *strides);
    cr_expect_eq(type_bytes(&type), 60);
    cr_expect_eq(shape_elements(&FRIT_SCALAR), 1);
    Shape rest = shape_without(&type.shape, 2);
    cr_expect(shape_equal(&rest, &(Shape){2, {2, 5, 77}}));
    cr_expect_not(shape_equal(&rest, &FRIT_SHAPE(2, 5, 1)));
}

Test(shape, text_has_room_for_any_extents) {
    cr_expect_str_eq(type_text(&(Type){FRIT_FLOAT32, FRIT_SCALAR}).chars, "float32[]");
    Type widest = {FRIT_FLOAT64, {FRIT_MAX_RANK, {0}}};
    for (int axis = 0; axis < FRIT_MAX_RANK; axis++)
        widest.shape.dims[axis] = INT64_MIN;
    cr_expect_not_null(strstr(type_text(&widest).chars, ", -9223372036854775808]"));
}

Test(integer, division_rounds_as_named) {
    for (int64_t a = -9; a <= 9; a++) {
        for (int64_t b = 1; b <= 4; b++) {
            double quotient = (double)a / (double)b;
            cr_assert_eq(floor_div(a, b), (int64_t)floor(quotient));
            cr_assert_eq(ceil_div(a, b), (int64_t)ceil(quotient));
            cr_assert_eq(round_up(a, b), (int64_t)ceil(quotient) * b);
            cr_assert_eq(floor_div(a, b) * b + floor_mod(a, b), a);
        }
    }
    cr_expect_eq(gcd64(-12, 18), 6);
    cr_expect_eq(gcd64(0, -5), 5);
    cr_expect_eq(ceil_power_of_two(16), 16);
    cr_expect_eq(ceil_power_of_two(17), 32);
}

Test(dtype, float32_subnormals_convert_in_a_thread_that_flushes) {
    static const struct {
        double given, rounded;
        Scalar bits;
    } cases[] = {{0x3p-149, 0x3p-149, 3},
                 {-0x5p-150, -0x2p-149, 0x80000002},
                 {-1e-60, -0.0, 0x80000000},
                 {0x1.ffffffp-127, 0x1p-126, 0x00800000}};
    FloatMode mode = float_mode_enter(true);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        cr_expect_eq(scalar_from_double(FRIT_FLOAT32, cases[i].given), cases[i].bits);
        double back = scalar_to_double(FRIT_FLOAT32, cases[i].bits);
        cr_expect(back == cases[i].rounded && !signbit(back) == !signbit(cases[i].rounded));
    }
    float_mode_restore(mode);
}
