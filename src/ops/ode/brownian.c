/* A Brownian motion by Levy's construction, so that halving the steps refines it.
 *
 * The steps are the leaves of an odd number of complete binary trees. A root's increment is a fresh
 * draw, and a Brownian bridge divides each node's between its two halves. A draw is keyed by the
 * node's place, counted from the roots, so deeper trees have the same tops. The walk is depth
 * first: it keeps one pending right half for each level, and makes one draw for each step in all.
 */
#include "ops/ode/ode.h"

#include <frit/random.h>

static int64_t step_count(const Problem *problem) {
    return (problem->time_count - 1) * problem->options->substeps;
}

static int height_of(const Problem *problem) {
    return step_count(problem) ? __builtin_ctzll((uint64_t)step_count(problem)) : 0;
}

Node *first_pending(const Brownian *motion) {
    Type type = motion->type;
    type.shape = shape_with_axis(type.shape, 0, height_of(motion->problem) + 1);
    return build_filled(motion->problem->graph, type, 0);
}

/* The height of the tallest node that starts at this step. */
static Node *tallest_at(Node *number, int height) {
    Node *tallest = zeros_like(number);
    for (int level = 1; level <= height; level++) {
        Node *low_bits =
            build_binary(OP_AND, number, build_int64(number->graph, (1LL << level) - 1));
        tallest = add(tallest, spread_like(is_zero(low_bits), tallest));
    }
    return tallest;
}

/* The increment over the node of this level that starts at step `number`, given its parent's. */
static Node *left_half(const Brownian *motion, Node *number, Node *level, Node *parent) {
    const Problem *problem = motion->problem;
    Node *steps = build_int64(problem->graph, step_count(problem));
    Node *size = build_binary(OP_SHL, ones_like(level), level);
    Node *start = time_after(problem, number);
    Node *left = absolute(subtract(time_after(problem, add(number, size)), start));
    Node *whole =
        absolute(subtract(time_after(problem, smaller(add(number, scale(size, 2)), steps)), start));
    Node *has_parent = both(less(level, build_like(level, height_of(problem))), is_positive(whole));
    Node *share =
        masked(has_parent, divide(left, build_select(has_parent, whole, ones_like(whole))));
    Node *variance = multiply(left, subtract(ones_like(share), share));
    Node *deviation = masked(is_positive(variance), build_unary(OP_SQRT, variance));

    Node *place = add(build_binary(OP_SHR, steps, level), build_binary(OP_SHR, number, level));
    Node *draw = frit_random_normal(frit_random_fold_in(motion->key, place), motion->type.dtype,
                                    motion->type.shape);
    return add(multiply(spread_like(share, parent), parent),
               multiply(spread_like(deviation, draw), draw));
}

Node *brownian_increment(const Brownian *motion, Node *number, Node **pending) {
    enum { INCREMENT = LOOP_FIRST_VALUE, PENDING };
    Graph *graph = motion->problem->graph;
    int height = height_of(motion->problem);
    Node *tallest = tallest_at(number, height);
    /* A root is drawn. A lower node was left pending. */
    Node *draws = add(tallest, spread_like(equal(tallest, build_like(tallest, height)), tallest));
    Node *first = build_entry(*pending, tallest);
    Region *region = region_begin(draws, build_bool(graph, true), height + 1);
    Node *level = subtract(offset_by(draws, -1), region_current(region, LOOP_COUNTER));
    Node *parent = region_carry(region, first);
    Node *left = left_half(motion, number, level, parent);
    region_set_next(region, INCREMENT, left);
    region_set_next(region, PENDING,
                    build_scatter(OP_SELECT, region_carry(region, *pending), subtract(parent, left),
                                  &level, 1));
    Node *loop = region_end(region);
    *pending = build_result(loop, PENDING);
    return build_result(loop, INCREMENT);
}
