/* The interpreter, pinned by values from NumPy and, where NumPy leaves a result open, by op.def. */
#include "base/integer.h"
#include "ir/graph/build.h"
#include "ir/interpreter/interpret.h"
#include "support/array.h"

#include <criterion/criterion.h>
#include <fenv.h>

static Graph *graph;

static void new_graph(void) {
    graph = frit_graph_new();
}

static void free_graph(void) {
    frit_graph_free(graph);
}

TestSuite(interpret, .init = new_graph, .fini = free_graph);

static Node *constant(const char *text) {
    Array array = array_parse(text);
    return build_constant(graph, array.type, array.data);
}

/* 0, 1, 2, ... */
static Node *counting(Shape shape) {
    Type line = {FRIT_INT32, FRIT_SHAPE(shape_elements(&shape))};
    return build_reshape(build_iota(graph, line, 0), shape);
}

static Array evaluate(Node *node, bool flush_subnormals) {
    cr_assert(node, "%s", frit_last_error());
    Array result = array_new(node->type);
    graph->outputs.count = 0;
    frit_output(graph, node);
    cr_assert_eq(interpret_graph(graph, flush_subnormals, NULL, (void *[]){result.data}), FRIT_OK);
    return result;
}

static void expect(Node *node, const char *text) {
    Array result = evaluate(node, false);
    expect_array(&result, text, 0, op_table[node->op].name);
}

typedef struct Known {
    Op op;
    const char *operands[3];
    const char *result;
} Known;

static void expect_known(const Known *cases, int count, bool flush_subnormals, double tolerance) {
    for (const Known *known = cases; known < cases + count; known++) {
        Node *operands[3];
        Node pattern = {.op = known->op,
                        .type = array_parse(known->result).type,
                        .operand_count = op_table[known->op].operand_count,
                        .operands = operands};
        for (int i = 0; i < pattern.operand_count; i++)
            operands[i] = constant(known->operands[i]);
        Array result = evaluate(graph_add(graph, &pattern), flush_subnormals);
        expect_array(&result, known->result, tolerance, op_table[known->op].name);
    }
}

static const Known exact_cases[] = {
    {OP_NEG,
     {"float32[7] -2.5 -0.5 -0 0.5 1.5 inf nan"},
     "float32[7] 2.5 0.5 0 -0.5 -1.5 -inf nan"},
    {OP_ABS, {"float32[7] -2.5 -0.5 -0 0.5 1.5 inf nan"}, "float32[7] 2.5 0.5 0 0.5 1.5 inf nan"},
    {OP_FLOOR, {"float32[7] -2.5 -0.5 -0 0.5 1.5 inf nan"}, "float32[7] -3 -1 -0 0 1 inf nan"},
    {OP_CEIL, {"float32[7] -2.5 -0.5 -0 0.5 1.5 inf nan"}, "float32[7] -2 -0 -0 1 2 inf nan"},
    {OP_TRUNC, {"float32[7] -2.5 -0.5 -0 0.5 1.5 inf nan"}, "float32[7] -2 -0 -0 0 1 inf nan"},
    {OP_ROUND, {"float32[7] -2.5 -0.5 -0 0.5 1.5 inf nan"}, "float32[7] -2 -0 -0 0 2 inf nan"},
    {OP_SQRT,
     {"float32[7] -2.5 -0.5 -0 0.5 1.5 inf nan"},
     "float32[7] nan nan -0 0.70710677 1.2247449 inf nan"},
    {OP_SQRT, {"float64[2] 2 1e+300"}, "float64[2] 1.4142135623730951 1e+150"},
    {OP_ADD,
     {"float32[5] 0.1 -0 inf 3e+38 -7.5", "float32[5] 0.7 -0 -inf -3e+38 2"},
     "float32[5] 0.8 -0 nan 0 -5.5"},
    {OP_SUB,
     {"float32[5] 0.1 -0 inf 3e+38 -7.5", "float32[5] 0.7 -0 -inf -3e+38 2"},
     "float32[5] -0.59999996 0 inf inf -9.5"},
    {OP_MUL,
     {"float32[5] 0.1 -0 inf 3e+38 -7.5", "float32[5] 0.7 -0 -inf -3e+38 2"},
     "float32[5] 0.07 0 -inf -inf -15"},
    {OP_DIV,
     {"float32[5] 0.1 -0 inf 3e+38 -7.5", "float32[5] 0.7 -0 -inf -3e+38 2"},
     "float32[5] 0.14285715 nan nan -1 -3.75"},
    {OP_REM,
     {"float32[5] 0.1 -0 inf 3e+38 -7.5", "float32[5] 0.7 -0 -inf -3e+38 2"},
     "float32[5] 0.1 nan nan 0 -1.5"},
    {OP_COPYSIGN,
     {"float32[5] 0.1 -0 inf 3e+38 -7.5", "float32[5] 0.7 -0 -inf -3e+38 2"},
     "float32[5] 0.1 -0 -inf -3e+38 7.5"},
    {OP_ADD, {"float64[2] 0.1 -1", "float64[2] 0.2 0"}, "float64[2] 0.30000000000000004 -1"},
    {OP_DIV, {"float64[2] 0.1 -1", "float64[2] 0.2 0"}, "float64[2] 0.5 -inf"},
    {OP_MAX, {"float32[5] 1 2 nan 1 0", "float32[5] 2 1 1 nan -0"}, "float32[5] 2 2 nan nan -0"},
    {OP_MIN, {"float32[5] 1 2 nan 1 0", "float32[5] 2 1 1 nan -0"}, "float32[5] 1 1 nan nan -0"},
    {OP_EQ, {"float32[5] 1 2 nan 1 0", "float32[5] 2 1 1 nan -0"}, "bool[5] 0 0 0 0 1"},
    {OP_NE, {"float32[5] 1 2 nan 1 0", "float32[5] 2 1 1 nan -0"}, "bool[5] 1 1 1 1 0"},
    {OP_LT, {"float32[5] 1 2 nan 1 0", "float32[5] 2 1 1 nan -0"}, "bool[5] 1 0 0 0 0"},
    {OP_LE, {"float32[5] 1 2 nan 1 0", "float32[5] 2 1 1 nan -0"}, "bool[5] 1 0 0 0 1"},
    {OP_NEG, {"int8[4] -128 127 -7 5"}, "int8[4] -128 -127 7 -5"},
    {OP_ABS, {"int8[4] -128 127 -7 5"}, "int8[4] -128 127 7 5"},
    {OP_NOT, {"int8[4] -128 127 -7 5"}, "int8[4] 127 -128 6 -6"},
    {OP_ADD, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] 127 -127 -4 10"},
    {OP_SUB, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] -127 125 -10 0"},
    {OP_MUL, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] -128 -2 -21 25"},
    {OP_REM, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] 0 1 -1 0"},
    {OP_MAX, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] -1 127 3 5"},
    {OP_MIN, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] -128 2 -7 5"},
    {OP_AND, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] -128 2 1 5"},
    {OP_OR, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] -1 127 -5 5"},
    {OP_XOR, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "int8[4] 127 125 -6 0"},
    {OP_EQ, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "bool[4] 0 0 0 1"},
    {OP_NE, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "bool[4] 1 1 1 0"},
    {OP_LT, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "bool[4] 1 0 1 0"},
    {OP_LE, {"int8[4] -128 127 -7 5", "int8[4] -1 2 3 5"}, "bool[4] 1 0 1 1"},
    {OP_DIV,
     {"uint64[2] 18446744073709551615 3", "uint64[2] 10 0"},
     "uint64[2] 1844674407370955161 0"},
    {OP_REM, {"uint64[2] 18446744073709551615 3", "uint64[2] 10 0"}, "uint64[2] 5 0"},
    {OP_MAX,
     {"uint64[2] 18446744073709551615 3", "uint64[2] 10 0"},
     "uint64[2] 18446744073709551615 3"},
    {OP_MIN, {"uint64[2] 18446744073709551615 3", "uint64[2] 10 0"}, "uint64[2] 10 0"},
    {OP_LT, {"uint64[2] 18446744073709551615 3", "uint64[2] 10 0"}, "bool[2] 0 0"},
    {OP_LE, {"uint64[2] 18446744073709551615 3", "uint64[2] 10 0"}, "bool[2] 0 0"},
    {OP_MUL,
     {"uint64[2] 18446744073709551615 3", "uint64[2] 10 0"},
     "uint64[2] 18446744073709551606 0"},
    {OP_ABS, {"uint16[2] 65535 1"}, "uint16[2] 65535 1"},
    {OP_NEG, {"uint16[2] 65535 1"}, "uint16[2] 1 65535"},
    {OP_SHL, {"int16[5] -5 -5 -5 5 5", "int16[5] 1 15 16 -1 64"}, "int16[5] -10 -32768 0 0 0"},
    {OP_SHR, {"int16[5] -5 -5 -5 5 5", "int16[5] 1 15 16 -1 64"}, "int16[5] -3 -1 -1 0 0"},
    {OP_SHL,
     {"int64[5] -5 -5 -5 5 5", "int64[5] 1 63 64 -1 64"},
     "int64[5] -10 -9223372036854775808 0 0 0"},
    {OP_SHR, {"int64[5] -5 -5 -5 5 5", "int64[5] 1 63 64 -1 64"}, "int64[5] -3 -1 -1 0 0"},
    {OP_SHL,
     {"uint32[5] 4294967291 4294967291 4294967291 5 5", "uint32[5] 1 31 32 4294967295 64"},
     "uint32[5] 4294967286 2147483648 0 0 0"},
    {OP_SHR,
     {"uint32[5] 4294967291 4294967291 4294967291 5 5", "uint32[5] 1 31 32 4294967295 64"},
     "uint32[5] 2147483645 1 0 0 0"},
    {OP_CAST,
     {"int64[2] 1152921573326323713 -9223372036854775808"},
     "float32[2] 1.1529216e+18 -9.223372e+18"},
    {OP_CAST,
     {"uint64[2] 9223372586610589697 18446744073709551615"},
     "float32[2] 9.223373e+18 1.8446744e+19"},
    {OP_CAST, {"int64[2] 9007199254740993 -3"}, "float64[2] 9007199254740992 -3"},
    {OP_CAST, {"uint64[1] 18446744073709551615"}, "float64[1] 1.8446744073709552e+19"},
    {OP_CAST, {"float64[3] 0.1 1e+39 -1e-50"}, "float32[3] 0.1 inf -0"},
    {OP_CAST, {"float32[1] 0.1"}, "float64[1] 0.10000000149011612"},
    {OP_CAST, {"int32[3] -1 300 0"}, "uint8[3] 255 44 0"},
    {OP_CAST, {"int8[2] -1 127"}, "uint64[2] 18446744073709551615 127"},
    {OP_CAST, {"uint8[1] 255"}, "int16[1] 255"},
    {OP_CAST, {"int32[2] 256 0"}, "bool[2] 1 0"},
    {OP_CAST, {"float32[3] nan -0 0.5"}, "bool[3] 1 0 1"},
    {OP_CAST, {"float32[2] -2.9 2.9"}, "int32[2] -2 2"},
    {OP_BITCAST, {"float32[2] 1 -0"}, "int32[2] 1065353216 -2147483648"},
    {OP_BITCAST, {"uint64[1] 4614256656552045848"}, "float64[1] 3.141592653589793"},
    {OP_SELECT, {"bool[2] 1 0", "float64[2] -0 2", "float64[2] 3 nan"}, "float64[2] -0 nan"},
};

static const Known math_cases[] = {
    {OP_EXP, {"float64[2] 0.75 -inf"}, "float64[2] 2.117000016612675 0"},
    {OP_EXPM1, {"float64[2] 0.75 -inf"}, "float64[2] 1.1170000166126746 -1"},
    {OP_LOG, {"float64[2] 0.75 -inf"}, "float64[2] -0.2876820724517809 nan"},
    {OP_LOG1P, {"float64[2] 0.75 -inf"}, "float64[2] 0.5596157879354227 nan"},
    {OP_LOG2, {"float64[2] 0.75 -inf"}, "float64[2] -0.4150374992788438 nan"},
    {OP_LOG10, {"float64[2] 0.75 -inf"}, "float64[2] -0.12493873660829995 nan"},
    {OP_SIN, {"float64[2] 0.75 -inf"}, "float64[2] 0.6816387600233341 nan"},
    {OP_COS, {"float64[2] 0.75 -inf"}, "float64[2] 0.7316888688738209 nan"},
    {OP_TAN, {"float64[2] 0.75 -inf"}, "float64[2] 0.9315964599440725 nan"},
    {OP_ASIN, {"float64[2] 0.75 -inf"}, "float64[2] 0.848062078981481 nan"},
    {OP_ACOS, {"float64[2] 0.75 -inf"}, "float64[2] 0.7227342478134156 nan"},
    {OP_ATAN, {"float64[2] 0.75 -inf"}, "float64[2] 0.6435011087932844 -1.5707963267948966"},
    {OP_SINH, {"float64[2] 0.75 -inf"}, "float64[2] 0.82231673193583 -inf"},
    {OP_COSH, {"float64[2] 0.75 -inf"}, "float64[2] 1.2946832846768448 inf"},
    {OP_TANH, {"float64[2] 0.75 -inf"}, "float64[2] 0.6351489523872873 -1"},
    {OP_SECH2, {"float64[2] 0.75 -inf"}, "float64[2] 0.5965858082813315 0"},
    {OP_ASINH, {"float64[2] 0.75 -inf"}, "float64[2] 0.6931471805599453 -inf"},
    {OP_ACOSH, {"float64[2] 1.25 -inf"}, "float64[2] 0.6931471805599453 nan"},
    {OP_ATANH, {"float64[2] 0.75 -inf"}, "float64[2] 0.9729550745276566 nan"},
    {OP_ERF, {"float64[2] 0.75 -inf"}, "float64[2] 0.7111556336535151 -1"},
    {OP_EXP, {"float32[2] 1 89"}, "float32[2] 2.718282 inf"},
    {OP_POW, {"float64[2] 1.5 -2", "float64[2] -0.75 3"}, "float64[2] 0.7377879464668811 -8"},
    {OP_ATAN2,
     {"float64[2] 1.5 -2", "float64[2] -0.75 3"},
     "float64[2] 2.0344439357957027 -0.5880026035475675"},
    {OP_HYPOT,
     {"float64[2] 1.5 -2", "float64[2] -0.75 3"},
     "float64[2] 1.6770509831248424 3.605551275463989"},
};

Test(interpret, exact_ops_give_numpys_bits) {
    expect_known(exact_cases, COUNT_OF(exact_cases), false, 0);
}

Test(interpret, math_agrees_with_numpy) {
    for (const Known *known = math_cases; known < math_cases + COUNT_OF(math_cases); known++) {
        bool wide = array_parse(known->result).type.dtype == FRIT_FLOAT64;
        expect_known(known, 1, false, wide ? 1e-15 : 2e-7);
    }
}

Test(interpret, nothing_traps) {
    static const Known cases[] = {
        {OP_DIV,
         {"int32[4] -7 7 5 -2147483648", "int32[4] 2 -2 0 -1"},
         "int32[4] -3 -3 0 -2147483648"},
        {OP_DIV, {"int64[] -9223372036854775808", "int64[] -1"}, "int64[] -9223372036854775808"},
        {OP_REM, {"int64[2] -9223372036854775808 5", "int64[2] -1 0"}, "int64[2] 0 0"},
        {OP_ABS, {"int64[] -9223372036854775808"}, "int64[] -9223372036854775808"},
        {OP_CAST, {"float32[5] nan inf -inf 127.9 -128.9"}, "int8[5] 0 127 -128 127 -128"},
        {OP_CAST, {"float32[4] -0.9 -5 255.5 256"}, "uint8[4] 0 0 255 255"},
        {OP_CAST, {"float64[2] 0x1p63 -1e30"}, "int64[2] 0x7fffffffffffffff 0x8000000000000000"},
        {OP_CAST, {"float64[2] 0x1p63 0x1p64"}, "uint64[2] 0x8000000000000000 0xffffffffffffffff"},
    };
    expect_known(cases, COUNT_OF(cases), false, 0);
}

Test(interpret, any_nonzero_byte_is_true) {
    static const Known cases[] = {
        {OP_NOT, {"bool[3] 0 1 2"}, "bool[3] 1 0 0"},
        {OP_AND, {"bool[2] 2 0", "bool[2] 1 4"}, "bool[2] 1 0"},
        {OP_XOR, {"bool[2] 2 0", "bool[2] 1 4"}, "bool[2] 0 1"},
        {OP_EQ, {"bool[2] 2 0", "bool[2] 1 4"}, "bool[2] 1 0"},
        {OP_LT, {"bool[2] 1 0", "bool[2] 2 4"}, "bool[2] 0 1"},
        {OP_CAST, {"bool[2] 128 0"}, "float32[2] 1 0"},
        {OP_SELECT, {"bool[2] 2 0", "int8[2] 1 2", "int8[2] 3 4"}, "int8[2] 1 4"},
    };
    expect_known(cases, COUNT_OF(cases), false, 0);
}

Test(interpret, flushing_spares_ops_that_only_move_bits) {
    static const Known spared[] = {
        {OP_NEG, {"float32[] 1e-40"}, "float32[] -1e-40"},
        {OP_ABS, {"float64[] -1e-310"}, "float64[] 1e-310"},
        {OP_COPYSIGN, {"float32[] 1e-40", "float32[] -1e-41"}, "float32[] -1e-40"},
        {OP_SELECT, {"bool[] 1", "float32[] 1e-40", "float32[] 1"}, "float32[] 1e-40"},
        {OP_BITCAST, {"uint32[] 1"}, "float32[] 0x1p-149"},
        {OP_BROADCAST, {"float32[] 1e-40"}, "float32[2] 1e-40 1e-40"},
    };
    static const Known flushed[] = {
        {OP_MUL, {"float32[2] 0x1p-140 -0x1p-70", "float32[2] 0x1p40 0x1p-70"}, "float32[2] 0 -0"},
        {OP_MUL, {"float64[2] 0x1p-1030 0x1p-1000", "float64[2] 0x1p40 0x1p-30"}, "float64[2] 0 0"},
        {OP_EQ, {"float32[] 1e-40", "float32[] 0"}, "bool[] 1"},
        {OP_CEIL, {"float64[] 1e-310"}, "float64[] 0"},
        {OP_EXP, {"float64[] -720"}, "float64[] 0"},
        {OP_CAST, {"float64[] 1e-40"}, "float32[] 0"},
    };
    static const Known kept[] = {
        {OP_MUL,
         {"float32[2] 0x1p-140 -0x1p-70", "float32[2] 0x1p40 0x1p-70"},
         "float32[2] 0x1p-100 -0x1p-140"},
        {OP_CEIL, {"float64[] 1e-310"}, "float64[] 1"},
    };
    expect_known(spared, COUNT_OF(spared), true, 0);
    expect_known(flushed, COUNT_OF(flushed), true, 0);
    expect_known(kept, COUNT_OF(kept), false, 0);
}

Test(interpret, has_its_own_float_mode) {
    Node *third = build_binary(OP_DIV, constant("float32[] 1"), constant("float32[] 3"));
    fesetround(FE_DOWNWARD);
    Array result = evaluate(third, true);
    cr_expect_eq(fegetround(), FE_DOWNWARD);
    fesetround(FE_TONEAREST);
    expect_array(&result, "float32[] 0x1.555556p-2", 0, "div");
}

Test(interpret, long_arrays_cross_chunks) {
    Node *x = build_cast(counting(FRIT_SHAPE(1001)), FRIT_FLOAT64);
    Array squares = evaluate(build_binary(OP_MUL, x, x), false);
    for (int64_t i = 0; i < 1001; i++)
        cr_assert_eq(array_number(&squares, i), (double)(i * i));
}

Test(interpret, iota) {
    expect(build_iota(graph, (Type){FRIT_FLOAT32, FRIT_SHAPE(2, 3)}, 0),
           "float32[2, 3] 0 0 0 1 1 1");
    Node *wrapped = build_iota(graph, (Type){FRIT_INT8, FRIT_SHAPE(300)}, 0);
    expect(build_slice(wrapped, &(Spacing){{127}, {65}}, FRIT_SHAPE(3)), "int8[3] 127 -64 1");
}

Test(interpret, views) {
    Node *x = counting(FRIT_SHAPE(2, 3, 2));
    expect(build_transpose(x, (int[]){1, 2, 0}), "int32[3, 2, 2] 0 6 1 7 2 8 3 9 4 10 5 11");
    expect(build_slice(x, &(Spacing){{1, 0, 1}, {-1, 2, 1}}, FRIT_SHAPE(2, 2, 1)),
           "int32[2, 2, 1] 7 11 1 5");
    expect(build_broadcast(counting(FRIT_SHAPE(2, 1)), FRIT_SHAPE(2, 2, 2)),
           "int32[2, 2, 2] 0 0 1 1 0 0 1 1");
    expect(build_reshape(constant("int16[1, 1] 7"), FRIT_SCALAR), "int16[] 7");
}

Test(interpret, pad_and_concat) {
    Node *x = constant("int16[2, 2] 1 2 3 4");
    Node *filler = constant("int16[] 9");
    Node *empty = constant("int16[2, 0]");
    expect(build_pad(x, filler, &(Spacing){{1, 3}, {1, -2}}, FRIT_SHAPE(3, 4)),
           "int16[3, 4] 9 9 9 9 9 2 9 1 9 4 9 3");
    expect(build_pad(empty, filler, &(Spacing){{0}, {1, 1}}, FRIT_SHAPE(2, 1)), "int16[2, 1] 9 9");
    expect(build_concat((Node *[]){x, empty, constant("int16[2, 1] 5 6")}, 3, 1),
           "int16[2, 3] 1 2 5 3 4 6");
    expect(build_concat((Node *[]){x, x}, 2, 0), "int16[4, 2] 1 2 3 4 1 2 3 4");
}

Test(interpret, gather_clamps) {
    Node *x = counting(FRIT_SHAPE(3, 2));
    Node *indices[] = {constant("int64[3] 1 -1 9"), constant("int64[3] 0 1 1")};
    expect(build_gather(x, indices, 1), "int32[3, 2] 2 3 0 1 4 5");
    expect(build_gather(x, indices, 2), "int32[3] 2 1 5");
    expect(build_gather(constant("float32[0]"), indices, 1), "float32[3] 0 0 0");
}

Test(interpret, scatter_goes_in_order) {
    Node *x = constant("float32[5] 9 9 9 9 9");
    Node *updates = constant("float32[5] 1 2 3 4 5");
    Node *indices = constant("int64[5] 3 0 0 7 2");
    expect(build_scatter(OP_ADD, x, updates, &indices, 1), "float32[5] 14 9 14 10 13");
    expect(build_scatter(OP_SELECT, x, updates, &indices, 1), "float32[5] 3 9 5 1 4");
    expect(build_scatter(OP_ADD, constant("float32[0]"), updates, &indices, 1), "float32[0]");
    Node *rows = constant("int64[2] 1 1");
    Node *square = counting(FRIT_SHAPE(2, 2));
    expect(build_scatter(OP_ADD, square, square, &rows, 1), "int32[2, 2] 0 1 4 7");
}

Test(interpret, reduce) {
    Node *x = counting(FRIT_SHAPE(2, 3, 2));
    expect(build_reduce(OP_ADD, x, 5), "int32[3] 14 22 30");
    expect(build_reduce(OP_MUL, x, 2), "int32[2, 2] 0 15 480 693");
    expect(build_reduce(OP_MAX, constant("int8[2] -3 2"), 1), "int8[] 2");
    expect(build_reduce(OP_MIN, constant("uint64[2] 0xffffffffffffffff 2"), 1), "uint64[] 2");
    expect(build_reduce(OP_MIN, constant("bool[2, 2] 2 4 1 0"), 2), "bool[2] 1 0");
    expect(build_reduce(OP_ADD, constant("uint8[2] 200 100"), 1), "uint8[] 44");
    Node *odd = constant("float32[4, 2] nan 1 1 nan inf -inf inf 2");
    expect(build_reduce(OP_ADD, odd, 2), "float32[4] nan nan nan inf");
    expect(build_reduce(OP_MUL, odd, 2), "float32[4] nan nan -inf inf");
    expect(build_reduce(OP_MAX, odd, 2), "float32[4] nan nan inf inf");
    expect(build_reduce(OP_MIN, odd, 2), "float32[4] nan nan -inf 2");
}

Test(interpret, reducing_nothing_gives_the_identity) {
    expect(build_reduce(OP_ADD, constant("float32[0, 2]"), 1), "float32[2] 0 0");
    expect(build_reduce(OP_MUL, constant("float32[2, 0]"), 2), "float32[2] 1 1");
    expect(build_reduce(OP_MAX, constant("float64[0]"), 1), "float64[] -inf");
    expect(build_reduce(OP_MIN, constant("int16[0, 3]"), 3), "int16[] 32767");
}

Test(interpret, sums_are_accurate) {
    Node *tenths = build_broadcast(constant("float64[] 0.1"), FRIT_SHAPE(1, 1000000));
    expect(build_reduce(OP_ADD, tenths, 2), "float64[1] 100000");
    expect(build_dot(tenths, build_matrix_transpose(build_like(tenths, 1))),
           "float64[1, 1] 100000");
    expect(build_reduce(OP_ADD, constant("float64[3] 1e100 1 -1e100"), 1), "float64[] 1");
}

Test(interpret, totals_side_by_side_are_as_accurate) {
    enum { COLUMNS = 131 };
    Shape shape = FRIT_SHAPE(3, COLUMNS);
    Node *x = build_binary(OP_ADD, build_cast(counting(shape), FRIT_FLOAT64),
                           build_broadcast(constant("float64[3, 1] 1e100 0 -1e100"), shape));
    Array sums = evaluate(build_reduce(OP_ADD, x, 1), false);
    Array products = evaluate(build_dot(constant("float64[1, 3] 2 2 2"), x), false);
    for (int64_t i = 0; i < COLUMNS; i++) {
        cr_assert_eq(array_number(&sums, i), (double)(COLUMNS + i));
        cr_assert_eq(array_number(&products, i), (double)(2 * (COLUMNS + i)));
    }
}

Test(interpret, dot) {
    expect(build_dot(counting(FRIT_SHAPE(2, 2, 3)), counting(FRIT_SHAPE(2, 3, 2))),
           "int32[2, 2, 2] 10 13 28 40 172 193 244 274");
    expect(build_dot(constant("int8[1, 2] 100 -3"), constant("int8[2, 1] 3 2")), "int8[1, 1] 38");
    expect(build_dot(constant("float32[1, 2] inf 1"), constant("float32[2, 2] 0 -1 2 3")),
           "float32[1, 2] nan -inf");
    expect(build_dot(constant("float32[2, 0]"), constant("float32[0, 1]")), "float32[2, 1] 0 0");
}

Test(interpret, results_are_outputs_and_then_updates) {
    Node *a = frit_input(graph, FRIT_INT32, FRIT_SCALAR);
    Node *b = frit_input(graph, FRIT_INT32, FRIT_SCALAR);
    Node *sum = build_unary(OP_BARRIER, build_binary(OP_ADD, a, b));
    frit_update(b, a);
    frit_update(a, build_binary(OP_MUL, sum, sum));
    frit_output(graph, sum);
    frit_output(graph, sum);
    int32_t results[4] = {0};
    cr_assert_eq(interpret_graph(graph, true, (const void *[]){&(int32_t){2}, &(int32_t){3}},
                                 (void *[]){&results[0], &results[1], &results[2], &results[3]}),
                 FRIT_OK);
    cr_expect_arr_eq(results, ((int32_t[]){5, 5, 25, 2}), sizeof results);
}

Test(interpret, results_may_be_views_of_each_other) {
    Node *x = build_unary(OP_NEG, counting(FRIT_SHAPE(2, 3)));
    Node *turned = build_matrix_transpose(x);
    Node *line = build_reshape(turned, FRIT_SHAPE(6));
    Node *outputs[] = {turned, line, x, build_binary(OP_ADD, line, line)};
    for (int i = 0; i < COUNT_OF(outputs); i++)
        frit_output(graph, outputs[i]);
    int32_t results[4][6] = {0};
    cr_assert_eq(interpret_graph(graph, true, NULL,
                                 (void *[]){results[0], results[1], results[2], results[3]}),
                 FRIT_OK);
    const int32_t expected[4][6] = {{0, -3, -1, -4, -2, -5},
                                    {0, -3, -1, -4, -2, -5},
                                    {0, -1, -2, -3, -4, -5},
                                    {0, -6, -2, -8, -4, -10}};
    cr_expect_arr_eq(results, expected, sizeof results);
}

Test(interpret, reports_the_first_check_that_fails) {
    build_check(constant("bool[2] 1 7"), FRIT_ERROR_VALUE, "holds");
    frit_graph_set_location(graph, "model.py", 12);
    build_check(constant("bool[2] 1 0"), FRIT_ERROR_INDEX, "first");
    build_check(constant("bool[] 0"), FRIT_ERROR_VALUE, "second");
    cr_expect_eq(interpret_graph(graph, true, NULL, NULL), FRIT_ERROR_INDEX);
    cr_expect_str_eq(frit_last_error(), "first (at model.py:12)");
}

Test(interpret, skips_dead_nodes) {
    build_broadcast(constant("float64[] 1"), FRIT_SHAPE(MAX_ELEMENTS));
    expect(constant("int8[] 3"), "int8[] 3");
}

Test(interpret, runs_deep_graphs) {
    Node *one = constant("int32[] 1");
    Node *x = one;
    for (int i = 1; i < 200000; i++)
        x = build_binary(OP_ADD, x, one);
    expect(x, "int32[] 200000");
}

Test(interpret, refuses_a_failed_graph) {
    frit_graph_fail(graph, FRIT_ERROR_TYPE, "broken");
    cr_expect_eq(interpret_graph(graph, true, NULL, NULL), FRIT_ERROR_TYPE);
}
