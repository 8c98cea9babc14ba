/* Steps with sliding windows: the view, its transpose, and a convolution in each of its roles. */
#include "base/integer.h"
#include "ir/graph/convolution.h"
#include "ir/graph/layout.h"
#include "support/generator.h"

static int64_t random_step_size(Generator *g) {
    return chance(g->dice, 55) ? 1 : roll(g->dice, 2, 4);
}

static Sliding random_sliding(Generator *g, int64_t most_before) {
    int64_t stride = random_step_size(g);
    int64_t dilation = random_step_size(g);
    return (Sliding){stride, dilation, roll(g->dice, 0, most_before)};
}

Node *step_window(Generator *g, Node *x) {
    if (!node_rank(x) || node_rank(x) == FRIT_MAX_RANK || node_elements(x) > g->max_elements)
        return NULL;
    int axis = roll(g->dice, 0, node_rank(x) - 1);
    int64_t extent = x->type.shape.dims[axis];
    Sliding sliding = random_sliding(g, 0);
    int64_t taps = min64(roll(g->dice, 1, 4), ceil_div(extent, sliding.dilation));
    int64_t positions = ceil_div(extent - max64(taps - 1, 0) * sliding.dilation, sliding.stride);
    Node *windows = build_window(x, axis, sliding, positions, taps);
    if (x->type.dtype == FRIT_BOOL || chance(g->dice, 40))
        return windows;
    if (chance(g->dice, 50))
        return build_reduce(chance(g->dice, 50) && !node_is_complex(x) ? OP_MAX : OP_ADD, windows,
                            2U << axis);
    return overlap_add(windows, axis, random_sliding(g, 3), extent);
}

static double largest_array(const Convolution *c) {
    int64_t most = 0;
    for (Role role = 0; role < ROLE_COUNT; role++)
        most = max64(most, shape_elements(&c->shapes[role]));
    return (double)most;
}

static Convolution random_convolution(Generator *g) {
    static const int channels[] = {1, 1, 2, 3, 5, 8, 16, 17, 32, 40};
    int64_t batch = chance(g->dice, 3) ? 0 : roll(g->dice, 1, 6);
    int64_t groups = chance(g->dice, 70) ? 1 : ONE_OF(g->dice, channels);
    int64_t inputs = ONE_OF(g->dice, channels);
    int64_t outputs = ONE_OF(g->dice, channels);
    Convolution c = {.role = (Role)roll(g->dice, 0, ROLE_COUNT - 1),
                     .shapes = {FRIT_SHAPE(batch, 1, 1, groups, inputs),
                                FRIT_SHAPE(1, 1, inputs, groups, outputs),
                                FRIT_SHAPE(batch, 1, 1, groups, outputs)}};
    for (int i = 0; i < SPATIAL_AXES; i++) {
        c.sliding[i] = random_sliding(g, 3);
        int64_t taps = roll(g->dice, 1, 5);
        int64_t positions = roll(g->dice, 1, 16);
        int64_t inside = sliding_reach(c.sliding[i], positions, taps) - c.sliding[i].before;
        c.shapes[ROLE_FILTER].dims[AXIS_TAPS + i] = taps;
        c.shapes[ROLE_RESPONSE].dims[AXIS_SPATIAL + i] = positions;
        c.shapes[ROLE_IMAGE].dims[AXIS_SPATIAL + i] = max64(inside + roll(g->dice, -3, 2), 1);
    }
    return c;
}

Node *step_convolve(Generator *g, Node *x) {
    enum { MOST_PRODUCTS = 1 << 20 };
    if (x->type.dtype == FRIT_BOOL || !node_elements(x))
        return NULL;
    Convolution c = random_convolution(g);
    while (convolution_products(&c) > MOST_PRODUCTS ||
           largest_array(&c) > 2 * (double)g->max_elements)
        c = random_convolution(g);
    int given = roll(g->dice, 0, 1);
    for (int i = 0; i < 2; i++) {
        Role role = operand_role(c.role, i);
        Type type = {x->type.dtype, c.shapes[role]};
        c.arrays[role] = i == given ? fit_value(x, type) : value_of_type(g, type);
    }
    Node *result = build_convolve(&c);
    return chance(g->dice, 45) ? step_binary(g, result) : result;
}
