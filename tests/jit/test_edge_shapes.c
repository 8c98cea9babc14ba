/* Shapes around the edges of vectors, warps and tiles, and values around the edges of their types,
 * against the interpreter. These reach choices of the schedulers that small random graphs seldom
 * do.
 *
 * Elements are small whole numbers, so sums are exact in any order. FRIT_TEST_SEED and
 * FRIT_TEST_COUNT choose the seeds. */
#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/graph/widen.h"
#include "support/device.h"
#include "support/dice.h"
#include "support/harness.h"

#include <criterion/criterion.h>
#include <frit/frit.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct Case {
    Dice dice;
    Reference reference;
} Case;

static Array random_array(Case *c, frit_dtype dtype, Shape shape, int low, int high) {
    Array array = array_new((Type){dtype, shape});
    for (int64_t i = 0; i < array_elements(&array); i++)
        array_set(&array, i, scalar_from_int(dtype, roll(&c->dice, low, high)));
    return array;
}

static Node *numbers(Case *c, frit_dtype dtype, Shape shape, int low, int high) {
    return reference_input(&c->reference, random_array(c, dtype, shape, low, high));
}

static Node *operand(Case *c, frit_dtype dtype, Shape shape) {
    if (shape.rank < 2 || chance(&c->dice, 60))
        return numbers(c, dtype, shape, -3, 3);
    Shape stored = shape;
    stored.dims[shape.rank - 1] = shape.dims[shape.rank - 2];
    stored.dims[shape.rank - 2] = shape.dims[shape.rank - 1];
    return build_matrix_transpose(numbers(c, dtype, stored, -3, 3));
}

static frit_dtype any_dtype(Case *c) {
    static const frit_dtype dtypes[] = {FRIT_FLOAT32, FRIT_FLOAT32, FRIT_FLOAT32, FRIT_FLOAT64,
                                        FRIT_INT8,    FRIT_UINT16,  FRIT_INT32,   FRIT_INT64};
    return ONE_OF(&c->dice, dtypes);
}

/* Returns the value, perhaps through an epilogue, or adds it to an argument in place. */
static void deliver(Case *c, Node *value) {
    if (chance(&c->dice, 50)) {
        frit_output(value->graph, value);
        return;
    }
    Node *other = numbers(c, value->type.dtype, value->type.shape, -3, 3);
    if (chance(&c->dice, 50))
        frit_update(other, add(other, value));
    else
        frit_output(value->graph, build_binary(OP_MAX, value, other));
}

/* Rows of a band that are whole images, and dots whose operands are windows. */
static void trace_images(Case *c) {
    static const int64_t sides[] = {4, 5, 7, 12, 13};
    static const int64_t channels[] = {1, 3, 4, 16, 20};
    frit_dtype dtype = chance(&c->dice, 75) ? FRIT_FLOAT32 : FRIT_FLOAT64;
    Shape shape = FRIT_SHAPE(0, 0, 0, 0);
    shape.dims[0] = roll(&c->dice, 1, 12);
    shape.dims[1] = ONE_OF(&c->dice, sides);
    shape.dims[2] = ONE_OF(&c->dice, sides);
    shape.dims[3] = ONE_OF(&c->dice, channels);
    Node *xs[3] = {numbers(c, dtype, shape, -1, 1)};
    Node *y = xs[0];
    for (int layer = 1; layer < COUNT_OF(xs); layer++) {
        shape = FRIT_SHAPE(0, 0, y->type.shape.dims[3], 0);
        shape.dims[0] = roll(&c->dice, 1, 3);
        shape.dims[1] = roll(&c->dice, 1, 5);
        shape.dims[3] = ONE_OF(&c->dice, channels);
        xs[layer] = numbers(c, dtype, shape, -1, 1);
        frit_window window = {{1, roll(&c->dice, 1, 2)}, .padding = FRIT_PADDING_SAME};
        y = frit_relu(frit_conv(y, xs[layer], &window, 1));
        if (chance(&c->dice, 50))
            y = frit_max_pool(y, (int64_t[]){2, 2}, &(frit_window){.padding = FRIT_PADDING_SAME});
    }
    Node *gradients[COUNT_OF(xs)];
    Node *weighted = multiply(y, numbers(c, dtype, y->type.shape, -1, 1));
    frit_grad(frit_sum(weighted, FRIT_ALL_AXES, false), xs, COUNT_OF(xs), gradients);
    for (int i = 0; i < COUNT_OF(xs); i++)
        deliver(c, gradients[i]);
}

static void trace_dot(Case *c) {
    static const int64_t sides[] = {2, 3, 7, 16, 20, 33, 64, 66, 100, 128, 132};
    static const int64_t depths[] = {3, 8, 10, 16, 33, 64, 100, 260, 513, 1100};
    int64_t rows = ONE_OF(&c->dice, sides);
    int64_t columns = ONE_OF(&c->dice, sides);
    int64_t depth = ONE_OF(&c->dice, depths);
    int64_t batch = rows * columns * depth < 200000 ? roll(&c->dice, 1, 3) : 1;
    if (rows * columns * depth > 5000000)
        depth = 40;
    frit_dtype dtype = any_dtype(c);
    Node *left = operand(c, dtype, FRIT_SHAPE(batch, rows, depth));
    Node *right = operand(c, dtype, FRIT_SHAPE(chance(&c->dice, 50) ? batch : 1, depth, columns));
    Node *product = build_dot(left, build_broadcast(right, FRIT_SHAPE(batch, depth, columns)));
    deliver(c, chance(&c->dice, 30) ? build_matrix_transpose(product) : product);
}

/* Flushing lets a target with tiny caches take bfloat16 in pairs. */
static void trace_dot_of_halves(Case *c) {
    static const int64_t sides[] = {3, 20, 33, 66, 100, 132};
    static const int64_t depths[] = {2, 10, 33, 64, 100, 260, 514};
    frit_dtype dtype = chance(&c->dice, 70) ? FRIT_BFLOAT16 : FRIT_FLOAT16;
    int64_t depth = ONE_OF(&c->dice, depths);
    Node *left = operand(c, dtype, FRIT_SHAPE(ONE_OF(&c->dice, sides), depth));
    Node *right = operand(c, dtype, FRIT_SHAPE(depth, ONE_OF(&c->dice, sides)));
    c->reference.flush_subnormals = !test_device_is_gpu();
    deliver(c, build_dot(widened(left), widened(right)));
}

/* Few rows, on weights that are packed constants, or arguments that outgrow tiny caches. */
static void trace_weights(Case *c) {
    static const int64_t heights[] = {1, 2, 3, 5, 6, 8, 13};
    static const int64_t widths[] = {33, 48, 128, 131, 200, 512};
    int64_t columns = ONE_OF(&c->dice, widths);
    int64_t depth = roll(&c->dice, 30000, 60000) / columns;
    frit_dtype dtype = any_dtype(c);
    Node *left = operand(c, dtype, FRIT_SHAPE(ONE_OF(&c->dice, heights), depth));
    bool is_transposed = chance(&c->dice, 30);
    Shape shape = is_transposed ? FRIT_SHAPE(columns, depth) : FRIT_SHAPE(depth, columns);
    Array array = random_array(c, dtype, shape, -3, 3);
    Node *right = chance(&c->dice, 50) ? build_constant(left->graph, array.type, array.data)
                                       : reference_input(&c->reference, array);
    deliver(c, build_dot(left, is_transposed ? build_matrix_transpose(right) : right));
}

/* Like attention and its gradient, whose batch is coalesced for tiny caches. */
static void trace_batched_chain(Case *c) {
    static const int64_t lengths[] = {20, 33, 64, 128, 130};
    int64_t batch = roll(&c->dice, 1, 2);
    int64_t heads = roll(&c->dice, 2, 3);
    int64_t rows = ONE_OF(&c->dice, lengths);
    int64_t columns = chance(&c->dice, 30) ? rows : roll(&c->dice, 10, 40);
    int64_t depth = roll(&c->dice, 2, 5);
    frit_dtype dtype = chance(&c->dice, 75) ? FRIT_FLOAT32 : FRIT_INT64;
    Node *queries = numbers(c, dtype, FRIT_SHAPE(batch, rows, heads, depth), -3, 3);
    Node *keys = operand(c, dtype, FRIT_SHAPE(batch, heads, columns, depth));
    queries = build_swap(queries, 1, 2);
    Node *scores = build_dot(queries, build_matrix_transpose(keys));
    Shape shape = scores->type.shape;
    Node *bias = numbers(c, dtype, FRIT_SHAPE(batch, 1, 1, columns), -3, 3);
    scores = subtract(scores, spread(build_reduce(OP_MAX, scores, 1U << 3), shape, 1U << 3));
    scores = add(scores, build_broadcast(bias, shape));
    deliver(c, build_dot(scores, keys));
    if (chance(&c->dice, 50))
        deliver(c, build_dot(build_matrix_transpose(scores), queries));
    if (chance(&c->dice, 50))
        deliver(c, build_reduce(OP_ADD, scores, (AxisSet)roll(&c->dice, 1, all_axes(4))));
}

static Shape any_shape(Case *c) {
    static const int64_t extents[] = {1,  2,  3,   4,   8,    10,   31,   32,
                                      36, 64, 100, 257, 1000, 4100, 70000};
    for (;;) {
        Shape shape = {roll(&c->dice, 1, 3), {0}};
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = ONE_OF(&c->dice, extents);
        if (shape_elements(&shape) >= 500 && shape_elements(&shape) <= 150000)
            return shape;
    }
}

static void trace_reduction(Case *c) {
    Shape shape = any_shape(c);
    frit_dtype dtype = any_dtype(c);
    AxisSet axes = (AxisSet)roll(&c->dice, 1, all_axes(shape.rank));
    Node *terms = add(operand(c, dtype, shape), operand(c, dtype, shape));
    if (chance(&c->dice, 30))
        frit_output(terms->graph, terms);
    deliver(c, build_reduce(OP_ADD, terms, axes));
    if (chance(&c->dice, 50))
        deliver(c, build_reduce(OP_MIN, build_cast(terms, any_dtype(c)), axes));
}

/* Totals that go back into their rows, in blocks of rows and teams of threads of every size. */
static void trace_passes(Case *c) {
    Shape shape = any_shape(c);
    AxisSet axes = all_axes(shape.rank) & ~all_axes(roll(&c->dice, shape.rank > 1, shape.rank - 1));
    Node *x = operand(c, any_dtype(c), shape);
    Node *gaps = subtract(spread(build_reduce(OP_MAX, x, axes), shape, axes), x);
    gaps = multiply(gaps, operand(c, x->type.dtype, shape));
    Node *total = build_reduce(OP_ADD, gaps, axes);
    if (chance(&c->dice, 50))
        deliver(c, total);
    deliver(c, add(gaps, spread(total, shape, axes)));
}

static void trace_map(Case *c) {
    Shape shape = any_shape(c);
    Shape part = shape;
    part.dims[roll(&c->dice, 0, shape.rank - 1)] = 1;
    frit_dtype dtype = any_dtype(c);
    Node *repeated = build_broadcast(build_cast(operand(c, any_dtype(c), part), dtype), shape);
    deliver(c, subtract(operand(c, dtype, shape), repeated));
}

/* Squares that are turned over, whole and in part, and loops that are cut where a piece ends. */
static void trace_joins(Case *c) {
    static const int64_t extents[] = {1, 1, 2, 3, 5, 16, 19, 70, 133};
    Node *pieces[9];
    int count = chance(&c->dice, 70) ? roll(&c->dice, 1, 4) : roll(&c->dice, 5, COUNT_OF(pieces));
    int64_t rows = roll(&c->dice, 30, 300);
    int64_t columns = ONE_OF(&c->dice, extents);
    frit_dtype dtype = any_dtype(c);
    for (int i = 0; i < count; i++)
        pieces[i] = operand(c, dtype, FRIT_SHAPE(rows, columns + chance(&c->dice, 20)));
    Node *joined = build_concat(pieces, count, 1);
    if (chance(&c->dice, 25))
        joined = build_matrix_transpose(joined);
    if (chance(&c->dice, 25))
        joined = frit_flip(joined, FRIT_AXES(1));
    deliver(c, chance(&c->dice, 20) ? build_reduce(OP_ADD, joined, 1) : joined);
}

static void trace_scatter(Case *c) {
    static const int64_t extents[] = {1, 2, 5, 32, 33, 100};
    int64_t rows = ONE_OF(&c->dice, extents);
    int64_t columns = ONE_OF(&c->dice, extents);
    int64_t count = ONE_OF(&c->dice, extents) * roll(&c->dice, 1, 3);
    frit_dtype dtype = any_dtype(c);
    Node *indices = numbers(c, FRIT_INT64, FRIT_SHAPE(count), 0, (int)rows - 1);
    Node *array = operand(c, dtype, FRIT_SHAPE(rows, columns));
    Node *updates = operand(c, dtype, FRIT_SHAPE(count, columns));
    deliver(c,
            build_scatter(chance(&c->dice, 50) ? OP_ADD : OP_SELECT, array, updates, &indices, 1));
}

/* More updates than a GPU's warp lists at once, with one row far more common than the rest. */
static void trace_long_scatter(Case *c) {
    static const int64_t heights[] = {1, 3, 70, 3000};
    static const int64_t widths[] = {1, 3, 33};
    int64_t rows = ONE_OF(&c->dice, heights);
    int64_t columns = ONE_OF(&c->dice, widths);
    int64_t count = roll(&c->dice, 1020, 3100);
    frit_dtype dtype = any_dtype(c);
    Node *indices = numbers(c, FRIT_INT64, FRIT_SHAPE(count), -(int)rows / 2, (int)rows - 1);
    indices = frit_maximum(indices, frit_int(indices->graph, 0));
    Node *array = operand(c, dtype, FRIT_SHAPE(rows, columns));
    Node *updates = operand(c, dtype, FRIT_SHAPE(count, columns));
    Node *changed =
        build_scatter(chance(&c->dice, 75) ? OP_ADD : OP_SELECT, array, updates, &indices, 1);
    if (array->op == OP_INPUT && chance(&c->dice, 50))
        frit_update(array, changed);
    else
        deliver(c, changed);
}

static void check(Reference *reference, uint64_t seed) {
    Configuration configuration = configuration_numbered(seed);
    const char *fault = find_fault(reference, &configuration);
    cr_assert_null(fault, "seed %" PRIu64 " (%s): %s", seed, configuration_text(&configuration),
                   fault);
    frit_graph_free(reference->graph);
    arena_free(test_arena());
}

/* A program has several cases, which then share launches too. */
static void sweep(void (*trace)(Case *c), uint64_t count) {
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    for (uint64_t seed = first; seed < first + test_setting("FRIT_TEST_COUNT", count); seed++) {
        Case c = {{seed}, {.graph = frit_graph_new()}};
        for (int i = 0; i < 3; i++)
            trace(&c);
        check(&c.reference, seed);
    }
}

Test(edge_shapes, dots) {
    sweep(trace_dot, 10);
}

Test(edge_shapes, dots_of_halves) {
    sweep(trace_dot_of_halves, 7);
}

Test(edge_shapes, weights) {
    sweep(trace_weights, 7);
}

Test(edge_shapes, batched_chains) {
    sweep(trace_batched_chain, 4);
}

Test(edge_shapes, images) {
    sweep(trace_images, 4);
}

Test(edge_shapes, reductions) {
    sweep(trace_reduction, 12);
}

Test(edge_shapes, passes) {
    sweep(trace_passes, 8);
}

Test(edge_shapes, maps) {
    sweep(trace_map, 8);
}

Test(edge_shapes, joins) {
    sweep(trace_joins, 8);
}

Test(edge_shapes, scatters) {
    sweep(trace_scatter, 4);
}

Test(edge_shapes, long_scatters) {
    sweep(trace_long_scatter, 2);
}

/* Every term reads the number that the sum then replaces. */
Test(edge_shapes, a_sum_replaces_its_own_operand) {
    Case c = {.reference.graph = frit_graph_new()};
    Node *centre = numbers(&c, FRIT_FLOAT32, FRIT_SCALAR, 1, 3);
    Node *x = numbers(&c, FRIT_FLOAT32, FRIT_SHAPE(16), -3, 3);
    Node *distances = subtract(x, build_broadcast(centre, x->type.shape));
    frit_update(centre, build_reduce(OP_ADD, distances, 1));
    check(&c.reference, 0);
}

/* A column sum takes several registers at a time. Where its last vector is short and its loads have
 * guards, LLVM 19 read past the array on AVX2, or aborted. */
Test(edge_shapes, a_short_vector_of_guarded_loads) {
    enum { ON_AVX2 = 5 };
    Case c = {.reference.graph = frit_graph_new()};
    for (int64_t columns = 1473; columns < 1504; columns += 2) {
        Node *x = numbers(&c, columns % 3 ? FRIT_FLOAT32 : FRIT_INT64, FRIT_SHAPE(columns), -3, 3);
        x = build_reshape(pad_along(x, 0, 0, 0, 3 * columns), FRIT_SHAPE(3, columns));
        frit_output(x->graph, build_reduce(OP_ADD, build_cast(x, FRIT_FLOAT32), 1));
    }
    check(&c.reference, ON_AVX2);
}

/* The lanes that fill out a short vector divide 0 by 0, and LLVM 19 to 22 took that for 0. */
Test(edge_shapes, a_sum_of_quotients_that_ends_in_a_short_vector) {
    for (uint64_t configuration = 0; configuration < 7; configuration++) {
        Case c = {.reference.graph = frit_graph_new()};
        for (int64_t length = 3; length < 70; length += length < 20 ? 1 : 43) {
            frit_dtype dtype = length % 5 ? FRIT_FLOAT32 : FRIT_FLOAT64;
            Node *terms = build_binary(OP_DIV, numbers(&c, dtype, FRIT_SHAPE(length), 1, 3),
                                       numbers(&c, dtype, FRIT_SHAPE(length), 1, 2));
            frit_output(terms->graph, build_reduce(OP_ADD, terms, 1));
        }
        check(&c.reference, configuration);
    }
}

/* Every pair of a type's awkward values is met by two of these, a first and a second. */
static Node *awkward(Reference *reference, frit_dtype dtype, bool is_second) {
    static const double reals[] = {0,   -0.0,   1,      -1,     0.5,   2.5,      -3.5,      7,
                                   300, -70000, 0x1p31, 0x1p63, 1e-40, INFINITY, -INFINITY, NAN};
    static const int64_t integers[] = {0,  1,  -1, 2,  7,  -7,  8,
                                       16, 31, 32, 63, 64, 100, 0x123456789abcdef1};
    enum { COUNT = COUNT_OF(reals) };
    Array array = array_new((Type){dtype, FRIT_SHAPE((int64_t)COUNT * COUNT)});
    for (int i = 0; i < COUNT * COUNT; i++) {
        int which = is_second ? i % COUNT : i / COUNT;
        if (dtype_is(dtype, KIND_FLOAT))
            array_set(&array, i, scalar_from_double(dtype, reals[which]));
        else if (which < COUNT_OF(integers))
            array_set(&array, i, scalar_from_int(dtype, integers[which]));
        else
            array_set(&array, i, which % 2 ? scalar_lowest(dtype) : scalar_highest(dtype));
    }
    return reference_input(reference, array);
}

Test(edge_shapes, every_primitive_on_awkward_values) {
    for (frit_dtype dtype = 0; dtype < FRIT_COMPLEX64; dtype++) {
        Graph *graph = frit_graph_new();
        Reference reference = {.graph = graph};
        Node *x = awkward(&reference, dtype, false);
        Node *y = awkward(&reference, dtype, true);
        for (Op op = 0; op < OP_SELECT; op++)
            if (op_is(op, CLASS_ELEMENTWISE) && dtype_is(dtype, op_table[op].kinds))
                frit_output(graph, op_table[op].operand_count == 1 ? build_unary(op, x)
                                                                   : build_binary(op, x, y));
        for (frit_dtype other = 0; other < FRIT_COMPLEX64; other++) {
            frit_output(graph, build_cast(x, other));
            if (dtype_size(other) == dtype_size(dtype) && dtype != FRIT_BOOL && other != FRIT_BOOL)
                frit_output(graph, build_bitcast(x, other));
        }
        check(&reference, dtype);
    }
}
