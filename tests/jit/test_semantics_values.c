/* The values that users can rely on. Each case is compiled twice, with its operands as arguments
 * and as constants, since folding and generated code must agree. */
#include "base/integer.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(values, .fini = release_test_objects);

typedef frit_value Value;

typedef struct Case {
    Value *(*unary)(Value *x);
    Value *(*binary)(Value *a, Value *b);
    const char *operands[2];
    const char *result;
    double tolerance; /* relative; 0 asks for exact bits */
} Case;

#define UNARY(function, x, ...) {function, NULL, {x}, .result = __VA_ARGS__}
#define BINARY(function, a, b, ...) {NULL, function, {a, b}, .result = __VA_ARGS__}
#define CLOSE .tolerance = 5e-7 /* 4 ULP of float32 */

static void expect_case(const Case *c, bool as_constants, bool flush_subnormals) {
    frit_graph *graph = test_graph();
    frit_buffer *arguments[2] = {0};
    Value *x[2] = {0};
    for (int i = 0; i < 2 && c->operands[i]; i++) {
        Array array = array_parse(c->operands[i]);
        arguments[i] = test_buffer(c->operands[i]);
        x[i] = as_constants ? frit_constant(graph, array.type.dtype, array.type.shape, array.data)
                            : input_like(graph, arguments[i]);
    }
    frit_output(graph, c->unary ? c->unary(x[0]) : c->binary(x[0], x[1]));
    Array result =
        buffer_contents(test_run(test_compile(graph, 1, flush_subnormals), arguments)[0]);
    expect_array(
        &result, c->result, c->tolerance,
        test_format("%s as %s", c->operands[0], as_constants ? "a constant" : "an argument"));
}

static void expect_cases(const Case *cases, int count, bool flush_subnormals) {
    for (int i = 0; i < count; i++) {
        expect_case(&cases[i], false, flush_subnormals);
        expect_case(&cases[i], true, flush_subnormals);
    }
}

static Value *number(Value *beside, double value) {
    return frit_float(frit_value_graph(beside), value);
}
static Value *total(Value *x) {
    return frit_sum(x, FRIT_ALL_AXES, false);
}

static Value *gradient(Value *y, Value *x) {
    Value *result = NULL;
    frit_grad(total(y), &x, 1, &result);
    return result;
}

static Value *max_of_rows(Value *x) {
    return frit_max(x, FRIT_AXES(-1), false);
}
static Value *argmax(Value *x) {
    return frit_argmax(x, FRIT_ALL_AXES, false);
}
static Value *argmin(Value *x) {
    return frit_argmin(x, FRIT_ALL_AXES, false);
}
static Value *positive_or_nan(Value *x) {
    return frit_where(frit_greater(x, number(x, 0)), x, number(x, NAN));
}

Test(values, nan_infinities_and_signed_zeros_are_as_in_numpy) {
    static const Case cases[] = {
        UNARY(max_of_rows, "float32[3, 2] nan 1 1 nan -inf -inf", "float32[3] nan nan -inf"),
        UNARY(frit_relu, "float32[3] nan -inf inf", "float32[3] nan 0 inf"),
        UNARY(argmax, "float32[4] 3 nan 1 5", "int64[] 1"),
        UNARY(argmin, "float32[4] 3 1 1 5", "int64[] 1"),
        UNARY(total, "float32[3] 1 inf -inf", "float32[] nan"),
        UNARY(total, "float32[3] 1 inf 2", "float32[] inf"),
        UNARY(frit_reciprocal, "float32[3] -0 0 -inf", "float32[3] -inf inf -0"),
        UNARY(frit_sqrt, "float32[3] -0 -1 inf", "float32[3] -0 nan inf"),
        UNARY(frit_log, "float32[4] 0 -1 inf nan", "float32[4] -inf nan inf nan"),
        UNARY(frit_exp, "float32[4] -inf inf 100 nan", "float32[4] 0 inf inf nan"),
        UNARY(frit_round, "float32[3] -0.5 2.5 3.5", "float32[3] -0 2 4"),
        UNARY(positive_or_nan, "float32[2] 2 -2", "float32[2] 2 nan"),
        BINARY(frit_minimum, "float32[2] nan 1", "float32[2] 1 nan", "float32[2] nan nan"),
        BINARY(frit_greater_equal, "float32[2] nan 1", "float32[2] nan nan", "bool[2] 0 0"),
        BINARY(frit_matmul, "float32[1, 2] inf 1", "float32[2, 2] 0 1 1 1",
               "float32[1, 2] nan inf"),
    };
    expect_cases(cases, COUNT_OF(cases), false);
}

static Value *plus_zero(Value *x) {
    return frit_add(x, number(x, 0));
}
static Value *zero_minus(Value *x) {
    return frit_subtract(number(x, 0), x);
}
static Value *times_zero(Value *x) {
    return frit_multiply(x, number(x, 0));
}
static Value *minus_itself(Value *x) {
    return frit_subtract(x, x);
}
static Value *over_itself(Value *x) {
    return frit_divide(x, x);
}
static Value *equals_itself(Value *x) {
    return frit_equal(x, x);
}
static Value *over_three(Value *x) {
    return frit_divide(x, number(x, 3));
}
static Value *times_a_third(Value *x) {
    return frit_multiply(x, number(x, 1.0 / 3));
}
static Value *there_and_back(Value *x) {
    return frit_subtract(frit_add(x, number(x, 1e8)), number(x, 1e8));
}
static Value *by_way_of_float32(Value *x) {
    return frit_astype(frit_astype(x, FRIT_FLOAT32), frit_value_dtype(x));
}
static Value *log_of_square(Value *x) {
    return frit_log(frit_multiply(x, x));
}
static Value *square_plus(Value *a, Value *b) {
    return frit_add(frit_multiply(a, a), b);
}

Test(values, no_rewrite_changes_a_value) {
    static const Case cases[] = {
        UNARY(plus_zero, "float32[1] -0", "float32[1] 0"),
        UNARY(zero_minus, "float32[1] 0", "float32[1] 0"),
        UNARY(times_zero, "float32[3] -1 inf nan", "float32[3] -0 nan nan"),
        UNARY(minus_itself, "float32[2] inf 1", "float32[2] nan 0"),
        UNARY(over_itself, "float32[2] 0 2", "float32[2] nan 1"),
        UNARY(equals_itself, "float32[2] nan 1", "bool[2] 0 1"),
        UNARY(over_three, "float32[1] 5", "float32[1] 0x1.aaaaaap0"),
        UNARY(times_a_third, "float32[2] 5 1", "float32[2] 0x1.aaaaacp0 0x1.555556p-2"),
        UNARY(there_and_back, "float32[1] 1", "float32[1] 0"),
        UNARY(by_way_of_float32, "int32[1] 16777217", "int32[1] 16777216"),
        UNARY(by_way_of_float32, "float64[1] 0.1", "float64[1] 0x1.99999ap-4"),
        UNARY(log_of_square, "float32[] -2", "float32[] 1.38629436", CLOSE),
        /* A fused multiply-add would give 2^-24. */
        BINARY(square_plus, "float32[] 0x1.001p0", "float32[] -0x1.002p0", "float32[] 0"),
    };
    expect_cases(cases, COUNT_OF(cases), false);
}

static Value *scaled_softmax(Value *x) {
    return frit_softmax(frit_multiply(x, number(x, 1.1)), FRIT_ALL_AXES);
}
static Value *logsumexp(Value *x) {
    return frit_logsumexp(x, FRIT_AXES(-1), false);
}
static Value *softplus_gradient(Value *x) {
    return gradient(frit_softplus(x), x);
}
static Value *sigmoid_gradient(Value *x) {
    return gradient(frit_sigmoid(x), x);
}
static Value *logsumexp_gradient(Value *x) {
    return gradient(logsumexp(x), x);
}
static Value *softmax_gradient(Value *x) {
    return gradient(frit_square(scaled_softmax(x)), x);
}
static Value *prod_gradient(Value *x) {
    return gradient(frit_prod(x, FRIT_AXES(-1), false), x);
}
static Value *repeated_product_gradient(Value *x) {
    return gradient(frit_multiply(frit_multiply(number(x, 1), x), x), x);
}

Test(values, functions_and_gradients_are_right_at_the_extremes) {
    static const Case cases[] = {
        UNARY(scaled_softmax, "float32[3] 1e10 2e10 3e10", "float32[3] 0 0 1"),
        UNARY(scaled_softmax, "float32[3] -inf -1e30 -1e30", "float32[3] 0 0.5 0.5"),
        UNARY(frit_tanh, "float32[3] 50 -inf 1e-8", "float32[3] 1 -1 1e-8"),
        UNARY(frit_softplus, "float32[3] 100 inf -inf", "float32[3] 100 inf 0"),
        UNARY(frit_softplus, "float32[2] -50 0", "float32[2] 1.92874985e-22 0.693147181", CLOSE),
        UNARY(frit_sigmoid, "float32[4] -200 200 -inf inf", "float32[4] 0 1 0 1"),
        UNARY(frit_sigmoid, "float32[] -50", "float32[] 1.92874985e-22", CLOSE),
        UNARY(logsumexp, "float32[3, 2] 1e30 1e30 -inf -inf inf 1", "float32[3] 1e30 -inf inf"),
        UNARY(frit_sin, "float32[2] 1e10 1e30", "float32[2] -0.487506025 -0.791163439", CLOSE),
        UNARY(softplus_gradient, "float32[3] 100 0 -200", "float32[3] 1 0.5 0"),
        UNARY(sigmoid_gradient, "float32[3] -200 0 200", "float32[3] 0 0.25 0"),
        UNARY(logsumexp_gradient, "float32[3] 1e30 1e30 -inf", "float32[3] 0.5 0.5 0", CLOSE),
        UNARY(softmax_gradient, "float32[3] 1e10 2e10 3e10", "float32[3] 0 0 0", CLOSE),
        UNARY(prod_gradient, "float32[2, 3] 0 2 3 0 0 3", "float32[2, 3] 6 0 0 0 0 0"),
        UNARY(repeated_product_gradient, "float32[] 0.5", "float32[] 1"),
    };
    expect_cases(cases, COUNT_OF(cases), false);
}

static Value *to_int32(Value *x) {
    return frit_astype(x, FRIT_INT32);
}

Test(values, integers_wrap_and_nothing_traps) {
    static const Case cases[] = {
        BINARY(frit_floor_divide, "int32[3] -2147483648 -7 5", "int32[3] -1 2 0",
               "int32[3] -2147483648 -4 0"),
        BINARY(frit_remainder, "int32[4] -7 7 5 -2147483648", "int32[4] 3 -3 0 -1",
               "int32[4] 2 -2 0 0"),
        BINARY(frit_floor_divide, "int64[] -9223372036854775808", "int64[] -1",
               "int64[] -9223372036854775808"),
        BINARY(frit_floor_divide, "uint8[2] 255 7", "uint8[2] 2 0", "uint8[2] 127 0"),
        BINARY(frit_add, "int8[2] 127 -128", "int8[2] 1 -1", "int8[2] -128 127"),
        BINARY(frit_multiply, "int32[] 65536", "int32[] 65537", "int32[] 65536"),
        BINARY(frit_bitwise_left_shift, "int32[3] 1 1 1", "int32[3] 31 32 -1",
               "int32[3] -2147483648 0 0"),
        BINARY(frit_bitwise_right_shift, "int32[2] -8 8", "int32[2] 40 40", "int32[2] -1 0"),
        UNARY(frit_abs, "int16[] -32768", "int16[] -32768"),
        UNARY(to_int32, "float32[4] nan 1e30 -inf -2.9", "int32[4] 0 2147483647 -2147483648 -2"),
    };
    expect_cases(cases, COUNT_OF(cases), false);
}

static Value *plus_a_tenth(Value *x) {
    return frit_add(x, number(x, 0.1));
}
static Value *plus_one(Value *x) {
    return frit_add(x, frit_int(frit_value_graph(x), 1));
}

Test(values, types_promote_as_documented) {
    static const Case cases[] = {
        BINARY(frit_add, "int64[] 1", "float32[] 0.5", "float32[] 1.5"),
        BINARY(frit_add, "float64[] 0.1", "float32[] 0", "float64[] 0.1"),
        BINARY(frit_add, "int8[] -1", "uint8[] 255", "int16[] 254"),
        BINARY(frit_divide, "int32[] 1", "int32[] 2", "float64[] 0.5"),
        UNARY(plus_a_tenth, "float64[] 0", "float64[] 0.1"),
        UNARY(plus_a_tenth, "int32[] 0", "float64[] 0.1"),
        UNARY(plus_one, "uint8[] 255", "uint8[] 0"),
        UNARY(total, "bool[3] 2 0 255", "int64[] 2"),
    };
    expect_cases(cases, COUNT_OF(cases), false);
}

static Value *five_zeros(Value *beside) {
    return frit_zeros(frit_value_graph(beside), FRIT_FLOAT32, FRIT_SHAPE(5));
}
static Value *add_at(Value *indices, Value *values) {
    return frit_scatter_add(five_zeros(values), &indices, 1, values);
}
static Value *set_at(Value *indices, Value *values) {
    return frit_scatter_set(five_zeros(values), &indices, 1, values);
}
static Value *take(Value *x, Value *indices) {
    return frit_take(x, indices, 0);
}
static Value *mean(Value *x) {
    return frit_mean(x, FRIT_ALL_AXES, false);
}
static Value *reverse_axes(Value *x) {
    return frit_permute_dims(x, FRIT_ALL_AXES);
}

Test(values, indices_and_odd_shapes) {
    static const Case cases[] = {
        BINARY(add_at, "int32[5] 3 0 0 4 2", "float32[5] 1 2 3 4 5", "float32[5] 5 0 5 1 4"),
        BINARY(set_at, "int32[5] 3 0 0 -2 2", "float32[5] 1 2 3 4 5", "float32[5] 3 0 5 4 0"),
        BINARY(take, "float32[3] 1 2 3", "int8[3] -1 0 -3", "float32[3] 3 1 1"),
        BINARY(take, "float32[0]", "int32[0]", "float32[0]"),
        BINARY(frit_matmul, "float32[4, 0]", "float32[0, 4]", "float32[4, 4]"),
        BINARY(frit_add, "float32[0, 1]", "float32[3] 1 2 3", "float32[0, 3]"),
        UNARY(total, "float32[2, 0]", "float32[] 0"),
        UNARY(mean, "float32[0]", "float32[] nan"),
        UNARY(reverse_axes, "int8[2, 1, 1, 1, 1, 1, 1, 2] 1 2 3 4",
              "int8[2, 1, 1, 1, 1, 1, 1, 2] 1 3 2 4"),
    };
    expect_cases(cases, COUNT_OF(cases), false);
}

Test(values, an_option_flushes_subnormals) {
    skip_on_gpu("only CPU code flushes");
    static const Case cases[] = {
        BINARY(frit_multiply, "float32[2] 0x1p-140 -0x1p-70", "float32[2] 0x1p40 0x1p-70",
               "float32[2] 0 -0"),
        BINARY(frit_multiply, "float64[] 0x1p-1000", "float64[] 0x1p-30", "float64[] 0"),
        BINARY(frit_matmul, "float32[1] 0x1p-70", "float32[1] 0x1p-70", "float32[] 0"),
        BINARY(frit_greater, "float32[] 1e-40", "float32[] 0", "bool[] 0"),
        UNARY(frit_negative, "float32[] 1e-40", "float32[] -1e-40"),
    };
    expect_cases(cases, COUNT_OF(cases), true);
}

static Value *where_less(Value *a, Value *b) {
    return frit_where(frit_less(a, b), a, b);
}
static Value *where_not_at_least(Value *a, Value *b) {
    return frit_where(frit_logical_not(frit_greater_equal(a, b)), b, a);
}

Test(values, where_hands_on_a_subnormal_that_it_compares) {
    static const Case cases[] = {
        BINARY(where_less, "float64[] 1", "float64[] 1e-310", "float64[] 1e-310"),
        BINARY(where_less, "float32[4] 1 1e-40 2 -1", "float32[4] 1e-40 1 3 1e-40",
               "float32[4] 1e-40 1e-40 2 -1"),
        BINARY(where_not_at_least, "float64[2] -1 1e-310", "float64[2] 1e-310 -1",
               "float64[2] 1e-310 1e-310"),
    };
    expect_cases(cases, COUNT_OF(cases), true);
}

Test(values, subnormals_are_kept_by_default) {
    static const Case cases[] = {
        BINARY(frit_multiply, "float32[2] 0x1p-140 -0x1p-70", "float32[2] 0x1p40 0x1p-70",
               "float32[2] 0x1p-100 -0x1p-140"),
        BINARY(frit_multiply, "float64[] 0x1p-1000", "float64[] 0x1p-30", "float64[] 0x1p-1030"),
        BINARY(frit_matmul, "float32[1] 0x1p-70", "float32[1] 0x1p-70", "float32[] 0x1p-140"),
        BINARY(frit_greater, "float32[] 1e-40", "float32[] 0", "bool[] 1"),
    };
    expect_cases(cases, COUNT_OF(cases), false);
}

/* Reversal moves each element to another lane, and some into the tail of the loop. */
Test(values, a_recomputed_value_has_the_same_bits) {
    frit_graph *graph = test_graph();
    Value *x = frit_add(frit_linspace(graph, FRIT_FLOAT32, -3, 3, 37003, true),
                        frit_input(graph, FRIT_FLOAT32, FRIT_SCALAR));
    Value *first = frit_tanh(square_plus(x, frit_exp(x)));
    Value *reversed = frit_barrier(frit_flip(x, FRIT_ALL_AXES));
    Value *second = frit_barrier(frit_tanh(square_plus(reversed, frit_exp(reversed))));
    Value *same = frit_equal(first, frit_flip(second, FRIT_ALL_AXES));
    expect_buffer(test_evaluate(total(same), 3, (frit_buffer *[]){test_buffer("float32[] 0.1")}),
                  "int64[] 37003");
}

Test(values, dropout_masks_differ_between_and_within_steps) {
    frit_graph *graph = test_graph();
    Value *step = frit_input(graph, FRIT_INT64, FRIT_SCALAR);
    Value *ones = frit_ones(graph, FRIT_FLOAT32, FRIT_SHAPE(256));
    Value *keys[2];
    frit_random_split(frit_random_fold_in(frit_random_key(frit_int(graph, 0)), step), 2, keys);
    frit_output(graph, frit_dropout(keys[0], ones, number(ones, 0.5)));
    frit_output(graph, frit_dropout(keys[1], ones, number(ones, 0.5)));
    frit_update(step, plus_one(step));
    frit_program *program = test_compile(graph, 1, false);

    frit_buffer *counter = test_buffer("int64[] 0");
    frit_buffer **first = test_run(program, &counter);
    frit_buffer **second = test_run(program, &counter);
    const frit_buffer *masks[] = {first[0], first[1], second[0], second[1]};
    for (int i = 0; i < COUNT_OF(masks); i++)
        for (int j = 0; j < i; j++)
            cr_expect_arr_neq(buffer_contents(masks[i]).data, buffer_contents(masks[j]).data,
                              frit_buffer_bytes(masks[i]));
}
