/* The text of a graph, as people write it and get it wrong. */
#include "base/integer.h"
#include "base/literal.h"
#include "base/system/float_mode.h"
#include "files/folder.h"
#include "ir/graph/graph.h"
#include "support/array.h"
#include "support/dice.h"

static Graph *parse(const char *text) {
    return frit_graph_parse(text, strlen(text), NULL);
}

static const char plain[] = "frit 1\n"
                            "graph \"é\\u000a\" {\n"
                            "  %0 = float32[2, 3] input \"#x\"\n"
                            "  %1 = float32[1, 2] slice %0 start=[1, 2] step=[1, -2]\n"
                            "  %2 = float32[1, 2] constant [0.1, -1.4013e-45]\n"
                            "  %3 = float32[1, 2] add %1, %2\n"
                            "  return %3, %0\n"
                            "}\n";

Test(parse, takes_text_as_editors_and_people_leave_it) {
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    static const char edited[] =
        "\xef\xbb\xbf# It's \"mine\" {||\tfrit\t1  # the version|graph '\\u00e9\\n'{|"
        "\t%x=float32[ 2 ,3, ]input'#x'||"
        "\t%same = float32[2,3] cast %x|"
        "\t%row.1 = float32[1, 2] slice %same step = [9223372036854775807, -2] start=[+1,|2]|"
        "\t%c = float32[1, 2] constant [|\t\t1.0E-1,  # a tenth|\t\t-0x1p-149,|\t]|"
        "\t%sum = float32[1, 2] add %row.1,|\t\t%c|"
        "\treturn\u00a0%sum , %x   |}  # no line end";
    for (int i = 0; i < COUNT_OF(line_ends); i++) {
        Text text = {.arena = test_arena()};
        for (const char *at = edited; *at; at++)
            text_append(&text, "%s", *at == '|' ? line_ends[i] : (char[]){*at, 0});
        Graph *graph = parse(text.chars);
        cr_assert(graph, "%s", frit_last_error());
        char *printed = frit_graph_text(graph);
        cr_expect_str_eq(printed, plain);
        frit_text_free(printed);
        frit_graph_free(graph);
    }
}

Test(parse, text_that_is_cut_anywhere_is_refused) {
    for (size_t length = 0; length < strlen(plain) - 1; length++) {
        char *exact = malloc(length + !length);
        memcpy(exact, plain, length);
        EXPECT_FAILURE(!frit_graph_parse(exact, length, NULL), FRIT_ERROR_VALUE, "<text>:");
        free(exact);
    }
}

#define LOOP_BODY " {\n%i = int64[] input\n%r = bool[] input\nreturn\n}"
#define RULE_BODY " {\n%d = float32[2] input\n%y = float32[2] input\nreturn %d\n}"

/* Each is line 7 of a graph, and on. */
static const char *const mistakes[][2] = {
    {"%a = float32[2] neg %nothing", "7:21: %nothing is not defined above"},
    {"%x = float32[2] neg %x", "7:1: %x is defined twice"},
    {"%a = float32[3] neg %x", "7:17: neg(float32[2]): the shapes differ"},
    {"%a = float32[2] add %x", "7:17: add(float32[2]): the number of operands is wrong"},
    {"%a = float32[2] add %x %x", "7:17: add(float32[2]): the number of operands is wrong"},
    {"%a = float8[2] neg %x", "7:6: expected a type, such as float32[2, 3], but found 'float8'"},
    {"%a = float32[2] negate %x", "7:17: expected an op that has a type, but found 'negate'"},
    {"%a = float32[2] parameter", "7:17: expected an op"},
    {"%a = float32[2] input \"é\" é",
     "7:27: expected the end of the line, but found the byte 0xc3"},
    {"%a = float32[2] neg %x axis=0", "7:24: expected the end of the line, but found 'axis'"},
    {"%a = int64[2] iota", "7:19: expected the iota's 'axis', but found the end of the line"},
    {"%a = int64[2] iota axis=0 axis=0", "7:27: 'axis' is given twice"},
    {"%a = int64[2] iota axis=4294967296", "7:25: a whole number must be from"},
    {"%a = float32[] reduce %x combine=sub axes=[0]", "7:34: expected one of add, mul, max, min"},
    {"%a = float32[] reduce %x combine=add axes=[0, 0]", "7:47: axis 0 is repeated"},
    {"%a = float32[2] slice %x start=[1] step=[1]", "7:17: slice(float32[2]): the slice reaches"},
    {"%a = float32[2] slice %x start=[0, 0] step=[1]", "7:32: the list needs a length of 1, not 2"},
    {"%a = float32[281474976710656] constant [1]", "7:40: the list needs a length of 2814"},
    {"%a = float32[2] constant [1,5, 2,5]", "7:26: the list needs a length of 2, not 4"},
    {"%a = int8[] constant 128", "7:22: '128' is not a value of int8"},
    {"%a = uint64[] constant -1", "7:24: '-1' is not a value of uint64"},
    {"%a = int32[] constant 1.0", "7:23: '1.0' is not a value of int32"},
    {"%a = float32[] constant 1e39", "7:25: '1e39' is not a value of float32"},
    {"%a = float32[] constant nan.0x0", "7:25: 'nan.0x0' is not a value of float32"},
    {"%a = float32[2] constant \"w\"", "7:26: \"w\" is not among the weights"},
    {"%a = float32[2] input \"x", "7:23: the string has no closing quote"},
    {"%a = float32[2] composite %x, %x rule=mine", "7:39: expected the name of a rule"},
    {"%a = float32[2] composite %x rule=relu", "7:17: composite(float32[2]): the arguments or"},
    {"%a = float32[2] composite %x, %x rule=max_pool", "the arguments or axes do not fit"},
    {"%a = float32[2] composite %x, %x rule=softmax axes=[1]", "the arguments or axes do not fit"},
    {"%a = loop %n, %t capacity=-2" LOOP_BODY, "7:6: loop(int64[], bool[]): the capacity is"},
    {"%a = loop %n, %t, %x capacity=1" LOOP_BODY, "7:6: loop(int64[], bool[], float32[2]): it"},
    {"%a = loop %n, %t capacity=1 {\nreturn %x\n}", "8:8: %x is not defined above, in this body"},
    {"%a = loop %n, %t capacity=1" LOOP_BODY "\n%b = bool[] not %a", "12:13: not(bool[]): a loop,"},
    {"%a = loop %n, %t capacity=1" LOOP_BODY "\nreturn %a", "12:8: a loop is not a value"},
    {"%a = float32[] rule %s, %x results=1" RULE_BODY, "the operands do not fit the body"},
    {"%a = float32[] rule %s, %s, %x results=1" RULE_BODY, "the operands do not fit the body"},
    {"%a = float32[] rule %s, %x results=0", "is not the tangent of a rule"},
    {"%a = float32[] rule %s, %x, %x results=1" RULE_BODY "\n%b = float32[2] custom %x, %a index=1",
     "12:17: custom(float32[2], float32[]): there is no such result"},
    {"update %x = %s", "7:8: update: input 0 is float32[2], but its new value is float32[]"},
    {"update %s = %s", "7:8: update: the value is not an input"},
    {"}", "7:1: expected a definition, 'update' or 'return', but found '}'"},
    {"return\n}\ngraph {", "9:1: expected nothing after the graph"},
};

Test(parse, an_error_has_its_line_and_column) {
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        const char *text = test_format("frit 1\r\ngraph {\n%%x = float32[2] input\n"
                                       "%%s = float32[] constant 0\n%%n = int64[] constant 1\n"
                                       "%%t = bool[] constant true\n%s\nreturn\n}",
                                       mistakes[i][0]);
        cr_expect(!parse(text) && strstr(frit_last_error(), mistakes[i][1]), "%s: %s",
                  mistakes[i][0], frit_last_error());
    }
    EXPECT_FAILURE(!parse("frit 2\n???"), FRIT_ERROR_UNSUPPORTED, "1:6: the format is version 2");
    EXPECT_FAILURE(!parse("\xff\xfe"
                          "f"),
                   FRIT_ERROR_VALUE, "UTF-16");
    EXPECT_FAILURE(!parse("frit 1\nweights \"../w\""), FRIT_ERROR_VALUE, "2:9: the weights must");
}

static Graph *parse_nest(int depth) {
    Text text = {.arena = test_arena()};
    text_append(&text, "frit 1\ngraph");
    for (int i = 0; i <= depth; i++)
        text_append(&text, " {\n%%n = int64[] input\n%%t = bool[] input\n%s",
                    i < depth ? "%l = loop %n, %t capacity=1" : "");
    for (int i = 0; i <= depth; i++)
        text_append(&text, "return\n}\n");
    return parse(text.chars);
}

Test(parse, nesting_has_a_limit) {
    Graph *graph = parse_nest(64);
    cr_expect(graph, "%s", frit_last_error());
    frit_graph_free(graph);
    EXPECT_FAILURE(!parse_nest(65), FRIT_ERROR_LIMIT, "over the limit of 64 deep");
    EXPECT_FAILURE(!parse_nest(10000), FRIT_ERROR_LIMIT, "over the limit of 64 deep");
}

/* A quarter have the least or the greatest exponent, so are subnormal or NaNs. */
Test(parse, literals_keep_every_bit_even_while_subnormals_are_flushed) {
    Dice dice = {1};
    FloatMode mode = float_mode_enter(true);
    int wrong = 0;
    for (int i = 0; i < 40000; i++) {
        frit_dtype dtype = (frit_dtype)(i % 2 ? FRIT_FLOAT32 + i / 2 % 2 : i / 2 % FRIT_COMPLEX64);
        uint64_t bits = dice.state = hash_mix(dice.state, (uint64_t)i);
        Scalar exponent = scalar_highest(dtype);
        bits = chance(&dice, 75) ? bits : bits & 1 ? bits | exponent : bits & ~exponent;
        Scalar scalar = scalar_load(dtype, &bits);
        Scalar again = 0;
        wrong +=
            !literal_parse(dtype, literal_text(dtype, scalar).chars, &again) || again != scalar;
    }
    float_mode_restore(mode);
    cr_expect_eq(wrong, 0);
    cr_expect_str_eq(literal_text(FRIT_FLOAT32, 0x3dcccccd).chars, "0.1");
    cr_expect_str_eq(literal_text(FRIT_FLOAT32, 0x80000000).chars, "-0");
    cr_expect_str_eq(literal_text(FRIT_FLOAT32, 0xffc00000).chars, "-nan");
    cr_expect_str_eq(literal_text(FRIT_FLOAT32, 0x7f800001).chars, "nan.0x1");
}
