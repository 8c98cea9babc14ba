/* vmap over loops and checks, and the transforms applied to one another. */
#include "evaluate.h"
#include "ir/graph/formula.h"
#include "ir/graph/region.h"

TestSuite(vmap, .init = open_graph, .fini = close_graph);

/* From a float64 scalar and a weight, a scalar. */
typedef Node *(*Function)(Node *x, Node *weight);

static Node *number(double value) {
    return frit_variable(frit_constant(graph, FRIT_FLOAT64, FRIT_SCALAR, &value));
}

static Node *mapped(Function f, Node *xs, Node *weight) {
    frit_region *map = frit_vmap_begin(graph, -1, &xs, NULL, 1);
    Node *y = f(xs, weight);
    frit_vmap_end(map, &y, NULL, 1);
    return y;
}

static Node *looped(Function f, Node *xs, Node *weight) {
    Node *ys[MAX_ITEMS];
    for (int i = 0; i < node_elements(xs); i++)
        ys[i] = f(frit_take(xs, frit_int(graph, i), 0), weight);
    return frit_stack(ys, (int)node_elements(xs), 0);
}

static Node *is_below(Node *x, double limit) {
    return frit_less(x, frit_float(graph, limit));
}

/* A lane that has finished would take the root of a negative number. */
static Node *climb(Node *x, Node *weight) {
    frit_region *loop = frit_while_begin(is_below(x, 4), 30, &x, 1);
    x = add(x, multiply(weight, frit_sqrt(offset_by(negate(x), 4))));
    x = offset_by(x, 0.25);
    frit_while_end(loop, is_below(x, 4), &x);
    return square(x);
}

/* Each branch is NaN where the other is taken. */
static Node *branch(Node *x, Node *weight) {
    frit_region *cond = frit_cond_begin(is_below(x, 1));
    frit_cond_else(cond, (Node *[]){frit_sqrt(multiply(offset_by(negate(x), 1), weight))}, 1);
    Node *row = frit_full(frit_sqrt(offset_by(x, -1)), FRIT_FLOAT64, FRIT_SHAPE(2));
    Node *y = frit_matmul(
        row, multiply(frit_broadcast_to(weight, FRIT_SHAPE(2, 2)), counting(FRIT_SHAPE(2, 2))));
    y = frit_prod(frit_softplus(y), FRIT_ALL_AXES, false);
    frit_cond_end(cond, &y, 1);
    return y;
}

/* A scan in a while loop, which writes to a table and reads it back. */
static Node *tabulate(Node *x, Node *weight) {
    Node *carry[] = {x, frit_zeros(graph, FRIT_FLOAT64, FRIT_SHAPE(20, 2))};
    frit_region *loop = frit_while_begin(is_below(x, 4), 20, carry, 2);
    Node *position = frit_loop_position(loop);
    frit_region *scan = frit_scan_begin(graph, 2, false, carry, 1);
    carry[0] = offset_by(add(carry[0], scale(frit_tanh(branch(carry[0], weight)), 0.2)), 0.3);
    Node *trail = frit_sin(carry[0]);
    frit_scan_end(scan, carry, &trail, 1);
    carry[1] = frit_scatter_set(carry[1], &position, 1, trail);
    Node *first = frit_int(graph, 0);
    carry[1] = frit_scatter_add(carry[1], &first, 1, carry[0]);
    frit_while_end(loop, is_below(carry[0], 4), carry);
    return add(carry[0], frit_sum(square(carry[1]), FRIT_ALL_AXES, false));
}

static Node *smooth(Node *x, Node *weight) {
    return multiply(frit_sin(multiply(x, weight)), frit_sigmoid(x));
}

/* Its rule is the true derivative, but is NaN where the branch is not taken. */
static Node *custom_root(Node *x, Node *weight) {
    frit_region *cond = frit_cond_begin(is_below(x, 1));
    frit_cond_else(cond, &x, 1);
    Node *arguments[] = {offset_by(x, -1), weight};
    frit_region *custom = frit_custom_vjp_begin(graph, arguments, 2);
    Node *y = frit_sqrt(multiply(arguments[0], arguments[1]));
    Node *cotangent = NULL;
    frit_custom_vjp_backward(custom, &y, 1, &cotangent);
    frit_check(is_positive(y), FRIT_ERROR_VALUE, "an idle lane is checked");
    Node *half = scale(divide(cotangent, y), 0.5);
    frit_custom_vjp_end(custom,
                        (Node *[]){multiply(half, arguments[1]), multiply(half, arguments[0])}, &y);
    frit_cond_end(cond, &y, 1);
    return y;
}

static Node *tangent(Node *y, Node *x) {
    Node *change = NULL;
    frit_jvp(&x, (Node *[]){ones_like(x)}, 1, &y, 1, &change);
    return change;
}

/* Applies the transforms that the letters name, outermost first: g and j differentiate by `x` in
 * reverse and forward mode, w by the weight, and v maps `x` by `over`. */
static Node *(*over)(Function f, Node *xs, Node *weight);
static Function innermost;
static const char *letters;

static Node *transformed(Node *x, Node *weight) {
    if (!*letters)
        return innermost(x, weight);
    char letter = *letters++;
    x = frit_variable(x);
    weight = frit_variable(weight);
    Node *y = letter == 'v' ? over(transformed, x, weight) : transformed(x, weight);
    letters--;
    if (letter == 'v')
        return y;
    return letter == 'j' ? tangent(y, x) : gradient(y, letter == 'g' ? x : weight);
}

static void expect_same_as_loop(Function f, const char *order) {
    double values[2][4] = {0};
    innermost = f;
    letters = order;
    for (int k = 0; k < 2; k++) {
        close_graph();
        open_graph();
        over = k ? looped : mapped;
        cr_assert_eq(evaluate(transformed(DOUBLES(0.3, 5, 1.6, 3.1), number(0.6)), values[k]),
                     FRIT_OK, "%s: %s", order, frit_last_error());
    }
    for (int i = 0; i < 4; i++)
        cr_expect(fabs(values[0][i] - values[1][i]) <= 1e-9 * (1 + fabs(values[1][i])),
                  "%s: element %d is %.12g, not %.12g", order, i, values[0][i], values[1][i]);
}

/* Every word of up to `most` derivatives, with vmap at every place in it. */
static void expect_all_orders(Function f, const char *derivatives, int most) {
    int kinds = (int)strlen(derivatives);
    for (int length = 0, words = 1; length <= most; length++, words *= kinds) {
        for (int word = 0; word < words * (length + 1); word++) {
            char order[8] = "";
            order[word / words] = 'v';
            for (int i = 0, rest = word; i <= length; i++) {
                if (!order[i]) {
                    order[i] = derivatives[rest % kinds];
                    rest /= kinds;
                }
            }
            expect_same_as_loop(f, order);
        }
    }
}

Test(vmap, composes_with_derivatives) {
    expect_all_orders(smooth, "gjw", 3);
}

Test(vmap, composes_over_a_loop_whose_lanes_end_apart) {
    expect_all_orders(climb, "gjw", 3);
}

Test(vmap, composes_over_branches) {
    expect_all_orders(branch, "gjw", 3);
}

Test(vmap, composes_over_nested_loops) {
    expect_all_orders(tabulate, "gjw", 2);
}

Test(vmap, composes_over_a_custom_gradient) {
    expect_all_orders(custom_root, "gw", 3);
}

Test(vmap, third_derivatives_match_the_closed_form) {
    innermost = custom_root;
    over = mapped;
    letters = "gvgg";
    EXPECT_NEAR(transformed(DOUBLES(5, 0.5, 2), number(4)), 1e-12, 0.75 / 32, 0, 0.75);
}

static Node *count_to(Node *upper, Node *lower) {
    Node *total = frit_zeros(graph, FRIT_INT64, FRIT_SCALAR);
    frit_region *loop = frit_for_begin(lower, upper, &total, 1);
    total = add(total, frit_loop_position(loop));
    frit_for_end(loop, &total);
    return total;
}

static Node *count_from_each(Node *lower, Node *uppers) {
    return mapped(count_to, uppers, lower);
}

Test(vmap, bounds_differ_by_lane_in_nested_maps) {
    EXPECT(mapped(count_from_each, INTS(0, 2), INTS(4, -1, 2, 6)), 6, 0, 1, 15, 5, 0, 0, 14);
    EXPECT_TYPE(mapped(count_to, frit_zeros(graph, FRIT_INT32, FRIT_SHAPE(0)), frit_int(graph, 0)),
                "int64[0]");
}

/* The inner loop would never end for a negative number. */
static Node *count_down(Node *x, Node *table) {
    frit_region *cond = frit_cond_begin(is_negative(x));
    frit_cond_else(cond, (Node *[]){number(-1)}, 1);
    Node *entry = frit_take(table, x, 0);
    frit_region *loop = frit_while_begin(not_equal(x, zeros_like(x)), FRIT_UNBOUNDED, &x, 1);
    x = offset_by(x, -1);
    frit_while_end(loop, not_equal(x, zeros_like(x)), &x);
    Node *y = frit_add(entry, x);
    frit_cond_end(cond, &y, 1);
    return y;
}

Test(vmap, lanes_outside_a_branch_neither_fail_nor_hang) {
    Node *table = DOUBLES(10, 20, 30);
    EXPECT(mapped(count_down, INTS(2, -9, 0), table), 30, -1, 10);
    EXPECT_FAILED_CALL(mapped(count_down, INTS(2, -9, 3), table), FRIT_ERROR_INDEX, "out of range");
    EXPECT_FAILED_CALL(mapped(climb, DOUBLES(3.9, -1e6), number(0)), FRIT_ERROR_LIMIT, "max_steps");
}

Test(vmap, shared_work_stays_shared_and_a_product_grows) {
    Node *weights = counting(FRIT_SHAPE(6, 7));
    for (int axis = 0; axis < 3; axis++) {
        for (int side = 0; side < 2; side++) {
            Node *x = frit_moveaxis(counting(FRIT_SHAPE(9, 7, 6)), FRIT_AXES(0), FRIT_AXES(axis));
            frit_region *map = frit_vmap_begin(graph, -1, &x, &axis, 1);
            Node *results[2] = {frit_exp(weights)};
            results[1] = side ? frit_matmul(x, results[0]) : frit_matmul(results[0], x);
            frit_vmap_end(map, results, (int[]){FRIT_UNMAPPED, -1}, 2);
            EXPECT_TYPE(results[0], "float64[6, 7]");
            EXPECT_TYPE(results[1], side ? "float64[7, 7, 9]" : "float64[6, 6, 9]");
            cr_expect_eq(count_needed(results[1], OP_EXP, 2), 1);
            cr_expect_eq(count_needed(results[1], OP_DOT, 2), 1);
        }
    }
}

Test(vmap, a_shared_carry_stays_shared_through_an_inner_loop) {
    Node *carry[] = {DOUBLES(1, 2), number(0)};
    const int axes[] = {0, FRIT_UNMAPPED};
    frit_region *map = frit_vmap_begin(graph, -1, carry, axes, 2);
    frit_region *loop = frit_while_begin(is_below(carry[1], 3), 9, carry, 2);
    frit_region *scan = frit_scan_begin(graph, 2, false, carry, 2);
    carry[0] = add(carry[0], carry[1]);
    carry[1] = offset_by(carry[1], 1);
    frit_scan_end(scan, carry, NULL, 0);
    frit_while_end(loop, is_below(carry[1], 3), carry);
    frit_vmap_end(map, carry, axes, 2);
    EXPECT(carry[0], 7, 8);
    EXPECT(carry[1], 4);
}

Test(vmap, small_carries_have_their_lanes_last) {
    Node *x = counting(FRIT_SHAPE(100, 2));
    frit_region *map = frit_vmap_begin(graph, -1, &x, NULL, 1);
    frit_region *scan = frit_scan_begin(graph, 3, false, &x, 1);
    x = square(x);
    frit_scan_end(scan, &x, NULL, 0);
    frit_vmap_end(map, &x, NULL, 1);
    EXPECT_TYPE(x, "float64[100, 2]");
    cr_assert_eq(x->op, OP_TRANSPOSE);
    cr_expect_eq(x->operands[0]->op, OP_RESULT);
}

static void map_identity(int64_t lanes, Node **values, const int *in, const int *out, int count) {
    frit_vmap_end(frit_vmap_begin(graph, lanes, values, in, count), values, out, count);
    cr_expect_null(graph->scope);
    for (int i = 0; values && i < count; i++)
        cr_expect_null(values[i]);
}

Test(vmap, refuses_bad_requests) {
    Node *x = DOUBLES(1, 2, 3);
    const int unmapped[] = {FRIT_UNMAPPED};
    EXPECT_REFUSED(map_identity(-1, (Node *[]){x, DOUBLES(1, 2)}, NULL, NULL, 2), FRIT_ERROR_VALUE,
                   "3 lanes, but axis 0 of argument 1, which is float64[2], has 2");
    EXPECT_REFUSED(map_identity(-1, (Node *[]){x}, (int[]){1}, NULL, 1), FRIT_ERROR_VALUE,
                   "axis 1 is out of range for argument 0");
    EXPECT_REFUSED(map_identity(-1, (Node *[]){x}, NULL, (int[]){-2}, 1), FRIT_ERROR_VALUE,
                   "axis -2 is out of range for result 0");
    EXPECT_REFUSED(map_identity(-1, (Node *[]){x}, unmapped, NULL, 1), FRIT_ERROR_VALUE,
                   "no argument is mapped");
    EXPECT_REFUSED(map_identity(-1, (Node *[]){x}, NULL, unmapped, 1), FRIT_ERROR_VALUE,
                   "differs between lanes");
    EXPECT_REFUSED(map_identity(-2, (Node *[]){x}, NULL, NULL, 1), FRIT_ERROR_VALUE, "lanes is -2");
    EXPECT_REFUSED(map_identity(3, NULL, NULL, NULL, 1), FRIT_ERROR_VALUE, "NULL");
    Node *deep = counting(FRIT_SHAPE(1, 1, 1, 1, 1, 1, 1, 2));
    EXPECT_REFUSED(map_identity(2, &deep, unmapped, NULL, 1), FRIT_ERROR_LIMIT, "limit of 8 axes");

    Node *lane = x;
    frit_region *map = frit_vmap_begin(graph, -1, &lane, NULL, 1);
    frit_vmap_end(map, NULL, NULL, 0);
    EXPECT_REFUSED(frit_exp(lane), FRIT_ERROR_VALUE, "has ended");
    EXPECT_REFUSED(frit_vmap_end(map, &x, NULL, 1), FRIT_ERROR_VALUE, "has ended");
}
