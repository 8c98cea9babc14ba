/* The tensor graph: its builders, typing rules, sticky errors, limits, verifier and printer. */
#include "ir/graph/build.h"
#include "support/array.h"

#include <criterion/criterion.h>
#include <string.h>

static Graph *graph;

static void new_graph(void) {
    graph = frit_graph_new();
}

static void free_graph(void) {
    frit_graph_free(graph);
}

TestSuite(graph, .init = new_graph, .fini = free_graph);

static Node *input(const char *type) {
    return build_input(graph, array_parse(type).type);
}

static Node *constant(const char *text) {
    Array array = array_parse(text);
    return build_constant(graph, array.type, array.data);
}

static void expect_type(const Node *node, const char *type) {
    cr_assert(node, "expected %s: %s", type, frit_last_error());
    cr_expect_str_eq(type_text(&node->type).chars, type);
}

/* Takes the graph's error, which must contain `words`. */
static void expect_error(frit_status status, const char *words) {
    cr_expect_eq(frit_graph_take_error(graph), status, "no error of status %d: %s", status, words);
    cr_expect(strstr(frit_last_error(), words), "\"%s\" lacks \"%s\"", frit_last_error(), words);
}

static void expect_refusal(const Node *node, frit_status status, const char *words) {
    cr_expect_null(node, "%s", words);
    expect_error(status, words);
}

Test(graph, builders_work_out_types) {
    Node *x = input("float32[2, 3, 5]");
    Node *indices[] = {input("int64[7, 1]"), input("int64[7, 1]")};
    expect_type(build_binary(OP_LT, x, x), "bool[2, 3, 5]");
    expect_type(build_bitcast(x, FRIT_UINT32), "uint32[2, 3, 5]");
    expect_type(build_transpose(x, (int[]){2, 0, 1}), "float32[5, 2, 3]");
    expect_type(build_concat((Node *[]){x, input("float32[2, 0, 5]"), x}, 3, 1),
                "float32[2, 6, 5]");
    expect_type(build_gather(x, indices, 2), "float32[7, 1, 5]");
    expect_type(build_scatter(OP_ADD, x, input("float32[7, 1, 5]"), indices, 2),
                "float32[2, 3, 5]");
    expect_type(build_reduce(OP_MAX, x, 5), "float32[3]");
    expect_type(build_dot(x, build_matrix_transpose(x)), "float32[2, 3, 3]");
    cr_expect_eq(graph_verify(graph), FRIT_OK);
}

Test(graph, an_op_that_changes_nothing_gives_its_operand) {
    Node *x = input("int8[1, 3]");
    Spacing whole = {{0, 0}, {-4, 1}};
    cr_expect_eq(build_cast(x, FRIT_INT8), x);
    cr_expect_eq(build_reshape(x, FRIT_SHAPE(1, 3)), x);
    cr_expect_eq(build_broadcast(x, FRIT_SHAPE(1, 3)), x);
    cr_expect_eq(build_transpose(x, (int[]){0, 1}), x);
    cr_expect_eq(build_slice(x, &whole, FRIT_SHAPE(1, 3)), x);
    cr_expect_eq(build_pad(x, constant("int8[] 0"), &whole, FRIT_SHAPE(1, 3)), x);
    cr_expect_eq(build_concat(&x, 1, 0), x);
    cr_expect_eq(build_reduce(OP_ADD, x, 0), x);
}

Test(graph, equal_nodes_are_one) {
    Node *x = input("float32[4, 4]");
    cr_expect_eq(build_unary(OP_EXP, x), build_unary(OP_EXP, x));
    cr_expect_eq(constant("float32[2] nan 1"), constant("float32[2] nan 1"));
    cr_expect_eq(build_reshape(x, (Shape){1, {16, 9}}), build_reshape(x, FRIT_SHAPE(16)));
    cr_expect_eq(build_slice(x, &(Spacing){{2, 0}, {3, 1}}, FRIT_SHAPE(1, 4)),
                 build_slice(x, &(Spacing){{2, 0}, {-1, 1}}, FRIT_SHAPE(1, 4)));
    Node *negated = build_unary(OP_NEG, x);
    frit_graph_set_location(graph, "elsewhere.c", 1);
    cr_expect_eq(build_unary(OP_NEG, x), negated);
}

Test(graph, nodes_that_differ_in_anything_stay_apart) {
    Node *x = input("float32[4, 4, 4]");
    Node *truth = input("bool[]");
    Shape corner = FRIT_SHAPE(2, 2, 2);
    cr_expect_neq(input("float32[4, 4, 4]"), x);
    cr_expect_neq(constant("float32[] 0"), constant("float32[] -0"));
    cr_expect_neq(constant("float32[] 0"), constant("int32[] 0"));
    cr_expect_neq(build_iota(graph, x->type, 0), build_iota(graph, x->type, 1));
    cr_expect_neq(build_reduce(OP_ADD, x, 1), build_reduce(OP_ADD, x, 2));
    cr_expect_neq(build_reduce(OP_ADD, x, 1), build_reduce(OP_MAX, x, 1));
    cr_expect_neq(build_transpose(x, (int[]){1, 0, 2}), build_transpose(x, (int[]){2, 1, 0}));
    cr_expect_neq(build_slice(x, &(Spacing){{0}, {1, 1, 1}}, corner),
                  build_slice(x, &(Spacing){{0}, {1, 1, 2}}, corner));
    cr_expect_neq(build_unary(OP_BARRIER, x), build_unary(OP_BARRIER, x));
    cr_expect_neq(build_unary(OP_VARIABLE, x), build_unary(OP_VARIABLE, x));
    cr_expect_neq(build_check(truth, FRIT_ERROR_VALUE, "a"),
                  build_check(truth, FRIT_ERROR_VALUE, "a"));
    cr_expect_eq(graph->effects.count, 2);
}

Test(graph, copies_what_it_is_given) {
    int32_t number = 7;
    char message[] = "kept";
    Node *seven = build_constant(graph, (Type){.dtype = FRIT_INT32}, &number);
    Node *check = build_check(input("bool[]"), FRIT_ERROR_VALUE, message);
    memset(&number, 0, sizeof number);
    memset(message, 0, sizeof message);
    cr_expect_eq(scalar_load(FRIT_INT32, seven->constant.data), 7);
    cr_expect_str_eq(check->check.message, "kept");
}

Test(graph, sees_a_filler_through_all_but_a_barrier) {
    Node *twos = build_like(input("int16[2, 3]"), 2);
    Scalar value = 0;
    cr_expect(node_is_filled(build_unary(OP_WEAK, build_matrix_transpose(twos)), &value));
    cr_expect_eq(value, 2);
    cr_expect_not(node_is_filled(build_unary(OP_BARRIER, twos), &value));
    cr_expect_not(node_is_filled(constant("int16[2] 2 2"), &value));
}

Test(graph, refuses_wrong_element_types) {
    Node *x = input("float32[3]");
    Node *n = input("int32[3]");
    expect_refusal(build_binary(OP_ADD, x, n), FRIT_ERROR_TYPE, "add(float32[3], int32[3])");
    expect_refusal(build_unary(OP_EXP, n), FRIT_ERROR_TYPE, "exp(int32[3])");
    expect_refusal(build_binary(OP_AND, x, x), FRIT_ERROR_TYPE, "not defined");
    expect_refusal(build_select(n, x, x), FRIT_ERROR_TYPE, "must be bool");
    expect_refusal(build_bitcast(x, FRIT_INT64), FRIT_ERROR_TYPE, "same size");
    expect_refusal(build_cast(x, (frit_dtype)42), FRIT_ERROR_TYPE, "42 is not an element type");
    expect_refusal(build_gather(x, &n, 1), FRIT_ERROR_TYPE, "int64");
    expect_refusal(build_reduce(OP_ADD, input("bool[3]"), 1), FRIT_ERROR_TYPE, "reduce(bool[3])");
    expect_refusal(build_check(n, FRIT_ERROR_VALUE, "m"), FRIT_ERROR_TYPE, "check(");
}

Test(graph, refuses_wrong_shapes) {
    Node *x = input("float32[2, 3]");
    Node *y = input("float32[3]");
    Node *i = input("int64[4]");
    expect_refusal(build_binary(OP_MUL, x, y), FRIT_ERROR_VALUE, "mul(float32[2, 3], float32[3])");
    expect_refusal(build_broadcast(y, FRIT_SHAPE(3, 2)), FRIT_ERROR_VALUE, "float32[3, 2]");
    expect_refusal(build_broadcast(x, FRIT_SHAPE(3)), FRIT_ERROR_VALUE, "broadcast(");
    expect_refusal(build_reshape(x, FRIT_SHAPE(5)), FRIT_ERROR_VALUE, "cannot give float32[5]");
    expect_refusal(build_transpose(x, (int[]){1, 1}), FRIT_ERROR_VALUE, "permutation");
    expect_refusal(build_transpose(x, (int[]){0, -1}), FRIT_ERROR_VALUE, "permutation");
    expect_refusal(build_matrix_transpose(y), FRIT_ERROR_VALUE, "under two axes");
    expect_refusal(build_concat((Node *[]){x, y}, 2, 0), FRIT_ERROR_VALUE, "shapes differ");
    expect_refusal(build_concat((Node *[]){x, x}, 2, 2), FRIT_ERROR_VALUE, "out of range");
    expect_refusal(build_gather(y, (Node *[]){i, i}, 2), FRIT_ERROR_INDEX, "2 index arrays");
    expect_refusal(build_scatter(OP_ADD, x, y, &i, 1), FRIT_ERROR_VALUE, "not shaped like");
    expect_refusal(build_reduce(OP_ADD, x, 4), FRIT_ERROR_VALUE, "out of range");
    expect_refusal(build_reduce(OP_SUB, x, 1), FRIT_ERROR_VALUE, "add, mul, max or min");
    expect_refusal(build_dot(x, x), FRIT_ERROR_VALUE, "inner dimensions");
    expect_refusal(build_dot(x, y), FRIT_ERROR_VALUE, "batches of matrices");
    expect_refusal(build_iota(graph, x->type, 2), FRIT_ERROR_VALUE, "out of range");
    expect_refusal(build_constant(graph, x->type, NULL), FRIT_ERROR_VALUE, "NULL");
}

Test(graph, refuses_a_spacing_that_does_not_fit) {
    static const Spacing spacings[] = {
        {{-1}, {1}}, {{4}, {1}}, {{0}, {0}}, {{1}, {-1}}, {{1}, {INT64_MAX}}, {{4}, {INT64_MIN}},
    };
    Node *whole = input("int8[5]");
    Node *part = input("int8[3]");
    for (size_t i = 0; i < sizeof spacings / sizeof *spacings; i++) {
        expect_refusal(build_slice(whole, &spacings[i], FRIT_SHAPE(3)), FRIT_ERROR_VALUE,
                       "outside");
        expect_refusal(build_pad(part, input("int8[]"), &spacings[i], FRIT_SHAPE(5)),
                       FRIT_ERROR_VALUE, "pad(");
    }
    expect_refusal(build_pad(part, part, &(Spacing){{0}, {1}}, FRIT_SHAPE(5)), FRIT_ERROR_VALUE,
                   "scalar");
}

Test(graph, refuses_results_past_the_limits) {
    Node *huge = frit_input(graph, FRIT_INT8, FRIT_SHAPE(MAX_ELEMENTS, 1));
    Node *deep = input("int64[1, 1, 1, 1, 1, 1, 1, 1]");
    expect_refusal(build_concat((Node *[]){huge, huge}, 2, 0), FRIT_ERROR_LIMIT, "2^48");
    expect_refusal(build_dot(huge, build_matrix_transpose(huge)), FRIT_ERROR_LIMIT, "2^48");
    expect_refusal(build_gather(deep, &deep, 1), FRIT_ERROR_LIMIT, "rank 15");
    expect_refusal(frit_input(graph, FRIT_INT8, (Shape){9, {0}}), FRIT_ERROR_LIMIT, "rank 9");
}

/* Raising the count stands in for a gigabyte of nodes. */
Test(graph, refuses_a_node_past_the_limit) {
    Node *x = input("float32[]");
    Node *negated = build_unary(OP_NEG, x);
    graph->nodes.count = MAX_NODES;
    cr_expect_eq(build_unary(OP_NEG, x), negated);
    expect_refusal(build_unary(OP_ABS, x), FRIT_ERROR_LIMIT, "limit of 4194304 nodes");
}

Test(graph, the_first_error_sticks_until_it_is_taken) {
    Node *x = input("float32[2]");
    frit_graph_set_location(graph, "model.py", 7);
    Node *bad = build_reshape(x, FRIT_SHAPE(3));
    frit_graph_set_location(graph, "model.py", 8);
    cr_expect_null(build_binary(OP_ADD, build_unary(OP_EXP, bad), x));
    cr_expect_null(build_unary(OP_NEG, x));
    frit_graph_fail(graph, FRIT_ERROR_TYPE, "a later error");
    cr_expect_null(frit_graph_text(graph));
    expect_error(FRIT_ERROR_VALUE, "reshape(float32[2]): cannot give float32[3] (at model.py:7)");
    expect_type(build_unary(OP_NEG, x), "float32[2]");
    cr_expect_eq(frit_graph_status(graph), FRIT_OK);
}

Test(graph, null_is_an_error_and_never_a_crash) {
    Node *x = input("float32[2]");
    expect_refusal(build_binary(OP_ADD, NULL, x), FRIT_ERROR_VALUE, "add: operand 0 is NULL");
    frit_output(graph, NULL);
    expect_error(FRIT_ERROR_VALUE, "output 0 is NULL");
    frit_check(input("bool[]"), FRIT_ERROR_VALUE, NULL);
    expect_error(FRIT_ERROR_VALUE, "a message");
    frit_update(NULL, NULL);
    frit_donate(NULL);
    frit_output(NULL, x);
    frit_graph_set_location(NULL, "a", 1);
    frit_graph_free(NULL);
    cr_expect_null(frit_input(NULL, FRIT_BOOL, FRIT_SCALAR));
    cr_expect_null(frit_graph_text(NULL));
    cr_expect_null(frit_value_graph(NULL));
    cr_expect_eq(frit_graph_status(NULL), FRIT_ERROR_VALUE);
}

Test(graph, mixing_graphs_fails_both) {
    Graph *other = frit_graph_new();
    Node *theirs = frit_input(other, FRIT_INT8, FRIT_SCALAR);
    expect_refusal(build_binary(OP_ADD, input("int8[]"), theirs), FRIT_ERROR_VALUE,
                   "different graphs");
    cr_expect_eq(frit_graph_status(other), FRIT_ERROR_VALUE);
    frit_output(graph, theirs);
    expect_error(FRIT_ERROR_VALUE, "another graph");
    frit_graph_free(other);
}

Test(graph, an_input_is_donated_or_updated_once) {
    Node *x = input("float32[2]");
    Node *negated = build_unary(OP_NEG, x);
    frit_donate(negated);
    expect_error(FRIT_ERROR_VALUE, "not an input");
    frit_update(x, input("float32[3]"));
    expect_error(FRIT_ERROR_VALUE, "input 0 is float32[2], but its new value is float32[3]");
    frit_update(x, input("int32[2]"));
    expect_error(FRIT_ERROR_TYPE, "int32[2]");
    frit_update(x, negated);
    frit_donate(x);
    expect_error(FRIT_ERROR_VALUE, "already updated");
}

Test(graph, a_host_number_is_weak_and_keeps_its_width_as_a_result) {
    Node *rate = frit_number_input(graph, FRIT_FLOAT64);
    cr_expect(frit_value_is_weak(rate));
    frit_output(graph, rate);
    expect_type(graph->outputs.items[0], "float64[]");
    expect_refusal(frit_number_input(graph, FRIT_FLOAT32), FRIT_ERROR_TYPE, "host number");
}

static void expect_malformed(const char *words) {
    cr_expect_eq(graph_verify(graph), FRIT_ERROR_INTERNAL);
    cr_expect(strstr(frit_last_error(), words), "\"%s\" lacks \"%s\"", frit_last_error(), words);
}

Test(graph, the_verifier_finds_damage) {
    Node *x = input("float32[2]");
    Node *y = build_unary(OP_NEG, x);
    Node intact = *y;
    y->operands = &y;
    expect_malformed("node 1: an operand does not come before it");
    *y = intact;
    y->type.shape.dims[0] = 3;
    expect_malformed("node 1: neg(float32[2])");
    *y = intact;
    frit_output(graph, &intact);
    expect_malformed("output 0");
    Node *longer = input("float32[3]");
    graph->inputs.items[0].update = longer;
    expect_malformed("input 0: its update does not fit it");
}

Test(graph, prints_what_is_live) {
    Node *x = input("float32[2, 3]");
    Node *total = input("float32[]");
    build_unary(OP_EXP, x);
    frit_donate(x);
    frit_update(total, build_reduce(OP_ADD, x, 3));
    frit_output(graph, build_slice(build_matrix_transpose(x), &(Spacing){{2, 0}, {-2, 1}},
                                   FRIT_SHAPE(2, 2)));
    frit_output(graph, constant("float32[2] 0.5 -inf"));
    frit_graph_set_location(graph, "model.py", 3);
    frit_check(constant("bool[] 1"), FRIT_ERROR_VALUE, "never");
    char *text = frit_graph_text(graph);
    cr_expect_str_eq(text,
                     "frit 1\n"
                     "graph {\n"
                     "  %0 = float32[2, 3] input donated\n"
                     "  %1 = float32[] input\n"
                     "  %2 = float32[] reduce %0 combine=add axes=[0, 1]\n"
                     "  %3 = float32[3, 2] transpose %0 axes=[1, 0]\n"
                     "  %4 = float32[2, 2] slice %3 start=[2, 0] step=[-2, 1]\n"
                     "  %5 = float32[2] constant [0.5, -inf]\n"
                     "  %6 = bool[] constant true  at \"model.py\":3\n"
                     "  %7 = bool[] check %6 status=value message=\"never\"  at \"model.py\":3\n"
                     "  update %1 = %2\n"
                     "  return %4, %5\n"
                     "}\n");
    frit_text_free(text);
}
