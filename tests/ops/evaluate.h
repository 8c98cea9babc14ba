/* For the tests of the op layer: a graph for each test, and values read back by the interpreter. */
#ifndef FRIT_TESTS_OPS_EVALUATE_H
#define FRIT_TESTS_OPS_EVALUATE_H

#include "base/integer.h"
#include "ir/graph/build.h"
#include "ir/interpreter/interpret.h"

#include <criterion/criterion.h>
#include <frit/frit.h>
#include <math.h>
#include <string.h>

static frit_graph *graph;

static inline void open_graph(void) {
    graph = frit_graph_new();
}

static inline void close_graph(void) {
    frit_graph_free(graph);
}

#define LIST(...) (const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))

static inline frit_value *vector(frit_dtype dtype, const double *items, int count) {
    frit_value *wide = frit_constant(graph, FRIT_FLOAT64, FRIT_SHAPE(count), items);
    return frit_variable(frit_astype(wide, dtype));
}

#define VECTOR(dtype, ...) vector(dtype, LIST(__VA_ARGS__))
#define FLOATS(...) VECTOR(FRIT_FLOAT32, __VA_ARGS__)
#define DOUBLES(...) VECTOR(FRIT_FLOAT64, __VA_ARGS__)
#define INTS(...) VECTOR(FRIT_INT32, __VA_ARGS__)

/* 0, 1, 2, ... as float64. */
static inline frit_value *counting(frit_shape shape) {
    return frit_reshape(frit_arange(graph, FRIT_FLOAT64, 0, (double)shape_elements(&shape), 1),
                        shape);
}

/* Interprets the graph, which has no inputs, with `value` as its only output. */
static inline frit_status evaluate(frit_value *value, double *items) {
    graph->outputs.count = 0;
    frit_output(graph, frit_astype(value, FRIT_FLOAT64));
    frit_status status = frit_graph_status(graph);
    return status ? status : interpret_graph(graph, false, NULL, (void *[]){items});
}

/* A tolerance of 0 tells the two zeros apart. */
static inline bool is_close(double actual, double expected, double tolerance) {
    if (isnan(expected))
        return isnan(actual);
    if (tolerance == 0 || isinf(expected))
        return actual == expected && !signbit(actual) == !signbit(expected);
    return fabs(actual - expected) <= tolerance * fabs(expected);
}

enum { MAX_ITEMS = 256 };

static inline void expect_items(int line, frit_value *value, double tolerance,
                                const double *expected, int count) {
    double actual[MAX_ITEMS];
    cr_assert(value, "line %d: %s", line, graph->error);
    cr_assert_eq(node_elements(value), count, "line %d: %s", line, type_text(&value->type).chars);
    cr_assert_eq(evaluate(value, actual), FRIT_OK, "line %d: %s", line, frit_last_error());
    for (int i = 0; i < count; i++)
        cr_expect(is_close(actual[i], expected[i], tolerance),
                  "line %d: element %d is %.17g, not %.17g", line, i, actual[i], expected[i]);
}

#define EXPECT(value, ...) expect_items(__LINE__, value, 0, LIST(__VA_ARGS__))
/* The tolerance is relative. */
#define EXPECT_NEAR(value, tolerance, ...) \
    expect_items(__LINE__, value, tolerance, LIST(__VA_ARGS__))

static inline void expect_type(int line, const frit_value *value, const char *expected) {
    cr_assert(value, "line %d: %s", line, graph->error);
    TypeText actual = type_text(&value->type);
    cr_expect(!strcmp(actual.chars, expected), "line %d: %s, not %s", line, actual.chars, expected);
    cr_expect(!frit_value_is_weak(value), "line %d: the value is weak", line);
}

#define EXPECT_TYPE(value, expected) expect_type(__LINE__, value, expected)

static inline void expect_status(int line, frit_status actual, frit_status expected,
                                 const char *text) {
    cr_expect(actual == expected && strstr(frit_last_error(), text), "line %d: status %d: %s", line,
              actual, frit_last_error());
    graph->effects.count = 0;
}

/* The expression fails the graph, which is then usable again. */
#define EXPECT_REFUSED(expression, status, text) \
    expect_status(__LINE__, ((void)(expression), frit_graph_take_error(graph)), status, text)

static inline void expect_failed_call(int line, frit_value *value, frit_status status,
                                      const char *text) {
    cr_assert(value, "line %d: %s", line, graph->error);
    expect_status(line, evaluate(value, (double[MAX_ITEMS]){0}), status, text);
}

/* The value is traced, but computing it fails. */
#define EXPECT_FAILED_CALL(value, status, text) expect_failed_call(__LINE__, value, status, text)

/* The gradient of the sum of `y`. */
static inline frit_value *gradient(frit_value *y, frit_value *x) {
    frit_value *result = NULL;
    frit_grad(frit_sum(y, FRIT_ALL_AXES, false), &x, 1, &result);
    return result;
}

/* Marks, by id, the nodes that `value` needs. */
static inline const bool *nodes_needed_by(frit_value *value) {
    bool *needed = NEW_ARRAY(&graph->arena, bool, graph->nodes.count);
    needed[value->id] = true;
    for (int id = value->id; id >= 0; id--)
        for (int i = 0; needed[id] && i < graph->nodes.items[id]->operand_count; i++)
            needed[graph->nodes.items[id]->operands[i]->id] = true;
    return needed;
}

/* How many nodes of this op and rank `value` needs. */
static inline int count_needed(frit_value *value, Op op, int rank) {
    const bool *live = nodes_needed_by(value);
    int count = 0;
    VEC_EACH (node, graph->nodes)
        count += live[(*node)->id] && (*node)->op == op && node_rank(*node) == rank;
    return count;
}

#endif
