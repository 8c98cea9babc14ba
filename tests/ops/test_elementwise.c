/* The elementwise functions that are composed from several primitives, against NumPy and libm. */
#include "evaluate.h"

#include <float.h>

TestSuite(elementwise, .init = open_graph, .fini = close_graph);

Test(elementwise, the_table_is_open_to_bindings) {
    int subtract = frit_elementwise_find("subtract");
    frit_value *operands[] = {INTS(5, 7), INTS(1), INTS(2)};
    cr_expect_str_eq(frit_elementwise_name(subtract), "subtract");
    EXPECT(frit_elementwise_apply(subtract, operands, 2), 4, 6);
    EXPECT_REFUSED(frit_elementwise_apply(subtract, operands, 3), FRIT_ERROR_VALUE, "must be 2");
    EXPECT_REFUSED(frit_elementwise_apply(-1, operands, 2), FRIT_ERROR_VALUE, "no function");
    cr_expect_eq(frit_elementwise_find("sum"), -1);
    cr_expect_eq(frit_elementwise_find(NULL), -1);
    cr_expect_null(frit_elementwise_name(frit_elementwise_count()));
    cr_expect_null(frit_elementwise_apply(subtract, NULL, 2));
}

Test(elementwise, every_function_takes_or_refuses_every_type_by_name) {
    for (int function = 0; function < frit_elementwise_count(); function++) {
        const char *name = frit_elementwise_name(function);
        int arity = frit_elementwise_arity(function);
        for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
            frit_value *x = frit_input(graph, (frit_dtype)dtype, FRIT_SHAPE(2));
            if (!frit_elementwise_apply(function, (frit_value *[]){x, x, x}, arity))
                expect_status(__LINE__, frit_graph_take_error(graph), FRIT_ERROR_TYPE, name);
        }
        cr_expect_null(frit_elementwise_apply(function, (frit_value *[3]){NULL}, arity));
    }
}

Test(elementwise, errors_name_the_shapes_and_stick) {
    frit_graph_set_location(graph, "model.c", 7);
    cr_expect_null(frit_exp(frit_add(FLOATS(1, 2), FLOATS(1, 2, 3))));
    cr_expect_null(frit_float(graph, 1));
    cr_expect_eq(frit_graph_status(graph), FRIT_ERROR_VALUE);
    cr_expect_str_eq(
        frit_last_error(),
        "add(float32[2], float32[3]): shapes [2] and [3] do not broadcast together (at model.c:7)");
}

Test(elementwise, integer_division_rounds_down) {
    frit_value *a = INTS(7, -7, 7, -7, INT32_MIN, -5, 6);
    frit_value *b = INTS(3, 3, -3, -3, -1, 0, -3);
    EXPECT(frit_floor_divide(a, b), 2, -3, -3, 2, INT32_MIN, 0, -2);
    EXPECT(frit_remainder(a, b), 1, 2, -2, -1, 0, 0, 0);
}

Test(elementwise, float_division_rounds_down) {
    frit_value *a = DOUBLES(1, -7.5, 6, -0.0, -1, 1, 1, INFINITY, -1);
    frit_value *b = DOUBLES(0.1, 2, -3, 2, INFINITY, INFINITY, 0, 2, -4);
    EXPECT(frit_floor_divide(a, b), 9, -4, -2, -0.0, -1, 0, INFINITY, NAN, 0);
    EXPECT(frit_remainder(a, b), 0.09999999999999995, 0.5, -0.0, 0, INFINITY, 1, NAN, NAN, -1);
}

Test(elementwise, small_constant_powers_are_products) {
    frit_value *x = FLOATS(0.25, 4);
    static const double exponents[] = {-2, -1, 0, 0.5, 1, 2, 3, 4};
    for (int i = 0; i < COUNT_OF(exponents); i++) {
        frit_value *power = frit_pow(x, frit_float(graph, exponents[i]));
        EXPECT(power, pow(0.25, exponents[i]), pow(4, exponents[i]));
        cr_expect_eq(count_needed(power, OP_POW, 1), 0);
    }
    cr_expect_eq(count_needed(frit_pow(x, frit_int(graph, 2)), OP_POW, 1), 0);
    cr_expect_eq(count_needed(frit_pow(x, frit_int(graph, 5)), OP_POW, 1), 1);
}

Test(elementwise, integer_powers_wrap) {
    EXPECT(frit_pow(INTS(2, -3, 0, 2, -1), INTS(10, 3, 0, 31, INT32_MAX)), 1024, -27, 1, INT32_MIN,
           -1);
    EXPECT(frit_pow(VECTOR(FRIT_UINT8, 3), VECTOR(FRIT_UINT8, 255)), 171);
    EXPECT(frit_pow(INTS(2, -3), frit_int(graph, 5)), 32, -243);
    EXPECT_REFUSED(frit_pow(INTS(2), frit_int(graph, -1)), FRIT_ERROR_VALUE, "negative");
    EXPECT_FAILED_CALL(frit_pow(INTS(2), INTS(1, -1)), FRIT_ERROR_VALUE, "negative");
}

Test(elementwise, signs_and_classes) {
    frit_value *x = FLOATS(-INFINITY, -2, -0.0, 0, 3, NAN);
    EXPECT(frit_sign(x), -1, -1, 0, 0, 1, NAN);
    EXPECT(frit_signbit(x), 1, 1, 1, 0, 0, 0);
    EXPECT(frit_isnan(x), 0, 0, 0, 0, 0, 1);
    EXPECT(frit_isinf(x), 1, 0, 0, 0, 0, 0);
    EXPECT(frit_isfinite(x), 0, 1, 1, 1, 1, 0);
    EXPECT(frit_logical_not(x), 0, 0, 1, 1, 0, 0);
    EXPECT(frit_clip(x, frit_int(graph, -1), frit_int(graph, 1)), -1, -1, -0.0, 0, 1, NAN);
    EXPECT(frit_clip(INTS(-5, 5), NULL, frit_float(graph, 1.5)), -5, 1.5);
}

Test(elementwise, nextafter_matches_libm) {
    static const double edges[] = {-INFINITY,    -FLT_MAX, -1, -FLT_TRUE_MIN, -0.0, 0,
                                   FLT_TRUE_MIN, FLT_MIN,  1,  INFINITY,      NAN};
    enum { COUNT = COUNT_OF(edges) };
    double narrow[COUNT * COUNT];
    double wide[COUNT * COUNT];
    for (int i = 0; i < COUNT * COUNT; i++) {
        narrow[i] = nextafterf((float)edges[i / COUNT], (float)edges[i % COUNT]);
        wide[i] = nextafter(edges[i / COUNT], edges[i % COUNT]);
    }
    for (frit_dtype dtype = FRIT_FLOAT32; dtype <= FRIT_FLOAT64; dtype++) {
        frit_value *x = vector(dtype, edges, COUNT);
        expect_items(__LINE__, frit_nextafter(frit_expand_dims(x, FRIT_AXES(1)), x), 0,
                     dtype == FRIT_FLOAT32 ? narrow : wide, COUNT * COUNT);
    }
}

Test(elementwise, logaddexp_at_the_extremes) {
    frit_value *a = DOUBLES(1000, -INFINITY, INFINITY, -INFINITY, 0, NAN);
    frit_value *b = DOUBLES(1000, -INFINITY, INFINITY, 3, -50, 1);
    frit_value *y = frit_logaddexp(a, b);
    EXPECT_NEAR(y, 1e-15, 1000 + M_LN2, -INFINITY, INFINITY, 3, exp(-50), NAN);
    EXPECT_NEAR(gradient(y, b), 1e-15, 0.5, 0.5, 0.5, 1, exp(-50), NAN);
}

Test(elementwise, a_scalar_as_a_host_number) {
    frit_value *scalar = frit_reshape(DOUBLES(0.5), FRIT_SCALAR);
    EXPECT_TYPE(frit_add(frit_as_number(scalar), FLOATS(1)), "float32[1]");
    EXPECT(frit_add(frit_as_number(frit_reshape(INTS(3), FRIT_SCALAR)), FLOATS(1)), 4);
    EXPECT_REFUSED(frit_as_number(FLOATS(1)), FRIT_ERROR_VALUE, "not a scalar");
}
