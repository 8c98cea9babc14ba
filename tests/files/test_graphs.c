/* Graph files: saving, loading and calling. test_parse.c has the text that people write. */
#include "files/folder.h"
#include "ir/interpreter/interpret.h"
#include "support/generate.h"
#include "support/round_trip.h"

#include <errno.h>
#include <sys/stat.h>

TestSuite(graphs, .init = enter_folder, .fini = leave_folder);

/* The generator has a composite of its own, which no file can name. */
static void replace_unknown_rules(Graph *graph) {
    VEC_EACH (entry, graph->nodes) {
        Node *node = *entry;
        if (node_body(node))
            replace_unknown_rules(node_body(node));
        if (node->op == OP_COMPOSITE && !strcmp(node->composite.rule->name, "opaque"))
            *node = (Node){graph, node->id,       OP_VARIABLE,           node->type,
                           1,     node->operands, .filler = node->filler};
    }
}

static Reference random_graph(uint64_t seed) {
    Family family = (Family)(seed / 2 % FAMILY_COUNT);
    Reference reference =
        seed % 2 ? generate_graph_with_loops(family, seed) : generate_graph(family, seed);
    replace_unknown_rules(reference.graph);
    return reference;
}

/* The results and updates that the interpreter gives, as one list; NULL if a check fails. */
static Array *interpreted(const Graph *graph, const Reference *reference) {
    NodeVec results = results_of(graph);
    const void **inputs = NEW_ARRAY(test_arena(), const void *, graph->inputs.count);
    void **outputs = NEW_ARRAY(test_arena(), void *, results.count);
    Array *arrays = NEW_ARRAY(test_arena(), Array, results.count);
    for (int i = 0; i < graph->inputs.count; i++)
        inputs[i] = reference->inputs.items[i].data;
    for (int i = 0; i < results.count; i++)
        outputs[i] = (arrays[i] = array_new(results.items[i]->type)).data;
    return interpret_graph(graph, false, inputs, outputs) ? NULL : arrays;
}

/* A graph that is nothing but a call of `callee`, which this frees. */
static Graph *caller_of(Graph *callee) {
    Graph *graph = frit_graph_new();
    int count = callee->inputs.count;
    Node **arguments = NEW_ARRAY(test_arena(), Node *, count);
    Node **results = NEW_ARRAY(test_arena(), Node *, callee->outputs.count);
    for (int i = 0; i < count; i++) {
        const Type *type = &frit_graph_argument(callee, i)->type;
        arguments[i] = frit_input(graph, type->dtype, type->shape);
    }
    frit_graph_call(graph, callee, arguments, count, results, callee->outputs.count);
    for (int i = 0; i < callee->outputs.count; i++)
        frit_output(graph, results[i]);
    for (int i = 0; i < count; i++)
        if (frit_graph_argument_update(callee, i))
            frit_update(frit_graph_argument(graph, i), arguments[i]);
    frit_graph_free(callee);
    cr_assert_eq(frit_graph_status(graph), FRIT_OK, "%s", frit_last_error());
    return graph;
}

static void expect_the_same_from_a_call(Reference *reference, uint64_t seed) {
    int count = results_of(reference->graph).count;
    const Array *expected = interpreted(reference->graph, reference);
    reference->graph = caller_of(reference->graph);
    const Array *actual = interpreted(reference->graph, reference);
    cr_assert_eq(!actual, !expected, "seed %d", (int)seed);
    for (int i = 0; expected && i < count; i++)
        cr_assert(type_equal(&actual[i].type, &expected[i].type) &&
                      !memcmp(actual[i].data, expected[i].data, type_bytes(&actual[i].type)),
                  "seed %d, result %d", (int)seed, i);
}

Test(graphs, random_ones_come_back_from_text_and_can_be_called) {
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    for (uint64_t seed = first; seed < first + test_setting("FRIT_TEST_COUNT", 120); seed++) {
        Reference reference = random_graph(seed);
        const char *fault = round_trip_fault(reference.graph);
        if (fault)
            (void)fprintf(stderr, "%s\n", fault);
        cr_assert_null(fault, "seed %d", (int)seed);
        expect_the_same_from_a_call(&reference, seed);
        frit_graph_free(reference.graph);
        arena_free(test_arena());
    }
}

static Graph *load_fixture(void) {
    Graph *graph = frit_graph_load(TESTS_FOLDER "/files/version1/model.frit");
    cr_assert(graph, "%s", frit_last_error());
    return graph;
}

/* Takes the buffer. */
static void expect_buffer(frit_buffer *buffer, const char *text) {
    Array array = {{frit_buffer_dtype(buffer), frit_buffer_shape(buffer)},
                   (char *)frit_buffer_data(buffer)};
    expect_array(&array, text, 0, text);
    frit_buffer_free(buffer);
}

/* The expected values were worked out with NumPy, from the comments and ops of the file. */
Test(graphs, a_version_1_file_still_runs) {
    Graph *graph = load_fixture();
    cr_expect_str_eq(frit_graph_name(graph), "model");
    cr_expect_str_eq(frit_graph_argument_name(graph, 1), "rate");
    cr_expect_null(frit_graph_result_name(graph, 2));
    cr_expect(frit_graph_argument_is_donated(graph, 0) &&
              !frit_graph_argument_is_donated(graph, 1));
    frit_program *program = frit_compile(graph, NULL);
    frit_graph_free(graph);
    cr_assert(program, "%s", frit_last_error());
    frit_buffer *arguments[] = {
        frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(2, 5), (float[]){0, 1, 2, 3, 4, 5, 6, 7, -8, 9}),
        frit_buffer_from_float(2), frit_buffer_new(FRIT_INT64, FRIT_SCALAR, &(int64_t){41})};
    frit_buffer *results[5];
    EXPECT_FAILURE(frit_program_run(program, arguments, 3, results, 5), FRIT_ERROR_VALUE,
                   "the rate is over 1 (at model.py:20)");
    frit_buffer_free(arguments[1]);
    arguments[1] = frit_buffer_from_float(0.5);
    cr_assert_eq(frit_program_run(program, arguments, 3, results, 5), FRIT_OK);
    expect_buffer(results[0], "float32[2] 211.25 6.625");
    expect_buffer(results[1], "float32[2, 4] 0 9 0 0.5 0 10 0 1");
    expect_buffer(results[2], "float32[1, 2, 2, 1, 1] 20 41 70 96");
    expect_buffer(results[3], "float64[3] 1 0.5 0.25");
    expect_buffer(results[4], "float64[] 0.125");
    expect_buffer(arguments[2], "int64[] 42");
    frit_buffer_free(arguments[0]);
    frit_buffer_free(arguments[1]);
    frit_program_free(program);
}

Test(graphs, a_called_graph_keeps_its_custom_gradient) {
    Graph *callee = load_fixture();
    Graph *graph = frit_graph_new();
    Node *rate = frit_variable(frit_constant(graph, FRIT_FLOAT64, FRIT_SCALAR, &(double){0.5}));
    Node *arguments[] = {frit_zeros(graph, FRIT_FLOAT32, FRIT_SHAPE(2, 5)), rate,
                         frit_int(graph, 7)};
    Node *results[5];
    frit_graph_call(graph, callee, arguments, 2, results, 5);
    EXPECT_FAILURE(frit_graph_take_error(graph), FRIT_ERROR_VALUE, "has 3 arguments and 5 results");
    frit_graph_call(graph, callee, (Node *[]){arguments[0], rate, rate}, 3, results, 5);
    EXPECT_FAILURE(frit_graph_take_error(graph) && !results[0], FRIT_ERROR_TYPE,
                   "argument 2, calls is float64[], but the graph takes int64[]");
    frit_graph_call(graph, callee, arguments, 3, results, 5);
    frit_graph_free(callee);
    Node *values[] = {NULL, arguments[2]};
    frit_grad(results[4], &rate, 1, values);
    frit_buffer *buffers[2];
    cr_assert_eq(frit_evaluate(graph, NULL, 0, values, 2, buffers), FRIT_OK, "%s",
                 frit_last_error());
    expect_buffer(buffers[0], "float64[] -0.75");
    expect_buffer(buffers[1], "int64[] 8");
    frit_graph_free(graph);
}

Test(graphs, a_called_loop_does_not_start_after_a_failed_check) {
    Graph *callee = frit_graph_new();
    Node *flag = frit_input(callee, FRIT_BOOL, FRIT_SCALAR);
    frit_while_end(frit_while_begin(flag, FRIT_UNBOUNDED, &flag, 1), flag, &flag);
    frit_output(callee, flag);
    Graph *graph = frit_graph_new();
    Node *forever = frit_bool(graph, true);
    frit_check(frit_logical_not(forever), FRIT_ERROR_INDEX, "refused");
    frit_graph_call(graph, callee, &forever, 1, &flag, 1);
    frit_buffer *result = NULL;
    EXPECT_FAILURE(frit_evaluate(graph, NULL, 0, &flag, 1, &result), FRIT_ERROR_INDEX, "refused");
    frit_graph_free(graph);
    frit_graph_free(callee);
}

/* Tracing gives a body no way to see its condition, but text does. */
Test(graphs, a_body_may_read_a_condition_that_never_changes) {
    static const char text[] =
        "frit 1\ngraph {\n"
        "%n = int64[] constant 2\n%t = bool[] constant true\n"
        "%l = loop %n, %t capacity=2 {\n"
        "%i = int64[] input\n%r = bool[] input\nupdate %r = %r\nreturn %r\n}\n"
        "%h = bool[2] history %l index=0\nreturn %h\n}";
    Graph *graph = frit_graph_parse(text, strlen(text), NULL);
    frit_program *program = frit_compile(graph, NULL);
    frit_buffer *result = NULL;
    cr_assert(program && !frit_program_run(program, NULL, 0, &result, 1), "%s", frit_last_error());
    expect_buffer(result, "bool[2] 1 1");
    frit_program_free(program);
    frit_graph_free(graph);
}

static Graph *graph_with_weights(double first) {
    Graph *graph = frit_graph_new();
    frit_output(graph, frit_constant(graph, FRIT_FLOAT64, FRIT_SHAPE(65), (double[65]){first}));
    return graph;
}

Test(graphs, saving_writes_the_printer_s_text_and_weights_beside_it) {
    Graph *graph = load_fixture();
    cr_assert(!mkdir("out", 0700) && !frit_graph_save(graph, "out/m.frit"), "%s",
              frit_last_error());
    cr_assert(!rename("out/m.frit", "out/renamed") && !access("out/m.weights.safetensors", R_OK));
    Graph *again = frit_graph_load("out/renamed");
    cr_assert(again, "%s", frit_last_error());
    cr_expect_null(graph_difference(graph, again));
    frit_graph_free(graph);
    frit_graph_free(again);

    graph = frit_graph_new();
    frit_output(graph, frit_input(graph, FRIT_INT8, FRIT_SCALAR));
    cr_assert_eq(frit_graph_save(graph, "small.frit"), FRIT_OK);
    char saved[256] = "";
    FILE *file = fopen("small.frit", "r");
    cr_assert(file && fread(saved, 1, sizeof saved - 1, file) && !fclose(file));
    char *text = frit_graph_text(graph);
    cr_expect_str_eq(saved, text);
    cr_expect_eq(count_files(), 2);
    frit_text_free(text);
    frit_graph_free(graph);
}

Test(graphs, text_is_never_paired_with_the_weights_of_another_save) {
    Graph *graphs[] = {graph_with_weights(1), graph_with_weights(2)};
    cr_assert(!frit_graph_save(graphs[0], "a.frit") && !frit_graph_save(graphs[1], "b.frit"));
    cr_assert(!rename("b.weights.safetensors", "a.weights.safetensors"));
    EXPECT_FAILURE(!frit_graph_load("a.frit"), FRIT_ERROR_VALUE, "may be those of another graph");
    EXPECT_FAILURE(!frit_graph_load("b.frit") && errno == ENOENT, FRIT_ERROR_FILE,
                   "b.frit:2:9: cannot read b.weights.safetensors");

    cr_assert(!mkdir("c.weights.safetensors", 0700));
    size_t before = count_files();
    EXPECT_FAILURE(frit_graph_save(graphs[0], "c.frit"), FRIT_ERROR_FILE, "cannot write c.weights");
    cr_expect_eq(count_files(), before);
    frit_graph_free(graphs[0]);
    frit_graph_free(graphs[1]);
}

Test(graphs, what_could_not_be_loaded_is_not_saved) {
    Graph *graph = frit_graph_new();
    frit_check(frit_input(graph, FRIT_BOOL, FRIT_SCALAR), (frit_status)99, "odd");
    EXPECT_FAILURE(frit_graph_save(graph, "a.frit"), FRIT_ERROR_VALUE, "would not load again");
    frit_scan_begin(graph, 2, false, NULL, 0);
    EXPECT_FAILURE(frit_graph_save(graph, "a.frit"), FRIT_ERROR_VALUE, "has begun but not ended");
    cr_expect_eq(count_files(), 0);
    frit_graph_free(graph);

    write_file("huge.frit", "", 0);
    cr_assert(!truncate("huge.frit", (1 << 30) + 1));
    EXPECT_FAILURE(!frit_graph_load("huge.frit"), FRIT_ERROR_LIMIT, "over the limit of 1 GiB");
}
