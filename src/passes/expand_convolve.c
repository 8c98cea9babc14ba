#include "passes/expand_convolve.h"

#include "base/integer.h"
#include "ir/formula.h"
#include "ir/layout.h"

/* Patches are [batch, positions, taps, positions, taps, group, channel]. */
enum { PATCH_PLACES = 1U << 0 | 1U << 1 | 1U << 3, PATCH_TERMS = 1U << 2 | 1U << 4 | 1U << 6 };

static Node *patches(const Convolution *c) {
    return patches_of(c->arrays[ROLE_IMAGE], 0, c->sliding,
                      c->shapes[ROLE_RESPONSE].dims + AXIS_SPATIAL,
                      c->shapes[ROLE_FILTER].dims + AXIS_TAPS);
}

/* [group, places, terms] */
static Node *as_patch_matrices(Node *patches) {
    const Shape *shape = &patches->type.shape;
    return build_reshape(build_transpose(patches, (int[]){5, 0, 1, 3, 2, 4, 6}),
                         FRIT_SHAPE(shape->dims[5], axes_elements(shape, PATCH_PLACES),
                                    axes_elements(shape, PATCH_TERMS)));
}

/* A filter or a response as [group, all its leading axes, channel], and back. */
static Node *as_matrices(Node *x, const Shape *shape) {
    Shape flat = FRIT_SHAPE(axes_elements(shape, all_axes(AXIS_GROUP)), shape->dims[AXIS_GROUP],
                            shape->dims[AXIS_CHANNEL]);
    return build_transpose(build_reshape(x, flat), (int[]){1, 0, 2});
}

static Node *from_matrices(Node *x, const Shape *shape) {
    return build_reshape(build_transpose(x, (int[]){1, 0, 2}), *shape);
}

/* With one channel in each group of the response, as in a depthwise convolution, a dot would have
 * one column. A sum of products can run its vectors across the groups instead. */
static bool is_thin(const Convolution *c) {
    return c->shapes[ROLE_RESPONSE].dims[AXIS_CHANNEL] == 1;
}

static Node *swap_channel_and_group(Node *filter) {
    return build_transpose(filter, (int[]){0, 1, 3, 2, 4});
}

static Node *expand_response(const Convolution *c) {
    Node *windows = patches(c);
    Node *filter = c->arrays[ROLE_FILTER];
    const Shape *shape = &c->shapes[ROLE_RESPONSE];
    if (!windows)
        return NULL;
    if (is_thin(c)) {
        Node *weights = spread(swap_channel_and_group(filter), windows->type.shape, PATCH_PLACES);
        return build_reshape(build_reduce(OP_ADD, multiply(windows, weights), PATCH_TERMS), *shape);
    }
    return from_matrices(
        build_dot(as_patch_matrices(windows), as_matrices(filter, &c->shapes[ROLE_FILTER])), shape);
}

static Node *expand_filter(const Convolution *c) {
    Node *windows = patches(c);
    Node *response = c->arrays[ROLE_RESPONSE];
    const Shape *shape = &c->shapes[ROLE_FILTER];
    if (!windows)
        return NULL;
    if (is_thin(c)) {
        Node *products = multiply(windows, spread(response, windows->type.shape, PATCH_TERMS));
        Node *sums = build_reduce(OP_ADD, products, PATCH_PLACES);
        return build_reshape(build_transpose(sums, (int[]){0, 1, 3, 2}), *shape);
    }
    return from_matrices(build_dot(build_matrix_transpose(as_patch_matrices(windows)),
                                   as_matrices(response, &c->shapes[ROLE_RESPONSE])),
                         shape);
}

/* Along one axis, taps that are a `period` apart fall on the same elements of the image, from
 * different positions. So the taps form phases, each a convolution of the response with stride 1,
 * whose results interleave. These are consecutive phases that have equally many taps. */
typedef struct Phases {
    int64_t period, first, count, taps;
} Phases;

/* There are at most two such sets: the earlier phases may have one more tap. */
static Phases phases_of(const Convolution *c, int axis, bool earlier) {
    Sliding sliding = c->sliding[axis];
    int64_t taps = c->shapes[ROLE_FILTER].dims[AXIS_TAPS + axis];
    int64_t period = sliding.stride / gcd64(sliding.stride, sliding.dilation);
    int64_t longer = taps % period;
    return earlier ? (Phases){period, 0, longer, taps / period + 1}
                   : (Phases){period, longer, period - longer, taps / period};
}

/* The filter of these phases: its taps reversed, and the phases among its output channels. */
static Node *phase_filter(const Convolution *c, const Phases *phases) {
    const int64_t *dims = c->shapes[ROLE_FILTER].dims;
    Node *filter = c->arrays[ROLE_FILTER];
    Spacing reversal = spacing_dense();
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        const Phases *p = &phases[axis];
        filter = slice_along(filter, axis, p->first, dims[axis] - p->first);
        filter = build_window(filter, axis, (Sliding){p->period, 1, 0}, p->taps, p->count);
        reversal.start[axis + axis] = p->taps - 1;
        reversal.step[axis + axis] = -1;
    }
    if (!filter)
        return NULL;
    filter = build_slice(filter, &reversal, filter->type.shape);
    return build_reshape(build_transpose(filter, (int[]){0, 2, 6, 5, 1, 3, 4}),
                         FRIT_SHAPE(phases[0].taps, phases[1].taps, dims[AXIS_CHANNEL],
                                    dims[AXIS_GROUP],
                                    phases[0].count * phases[1].count * dims[AXIS_FILTER_INPUT]));
}

/* The part of the image that comes through these phases. */
static Node *expand_phases(const Convolution *c, const Phases *phases) {
    const Shape *image = &c->shapes[ROLE_IMAGE];
    Node *filter = phase_filter(c, phases);
    if (!filter)
        return NULL;
    Convolution dual = {.role = ROLE_RESPONSE,
                        .arrays = {c->arrays[ROLE_RESPONSE], filter},
                        .shapes = {c->shapes[ROLE_RESPONSE], filter->type.shape, *image}};
    int64_t *dims = dual.shapes[ROLE_RESPONSE].dims;
    dims[AXIS_CHANNEL] = filter->type.shape.dims[AXIS_CHANNEL];
    Sliding placement[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const Phases *p = &phases[axis];
        Sliding s = c->sliding[axis];
        /* Only the positions at which some phase falls inside the image. */
        s.before -= p->first * s.dilation;
        int64_t first = -floor_div((p->count - 1) * s.dilation - s.before, s.stride);
        int64_t last = floor_div(image->dims[AXIS_SPATIAL + axis] - 1 + s.before, s.stride);
        int64_t dilation = s.dilation / gcd64(s.stride, s.dilation);
        dims[AXIS_SPATIAL + axis] = max64(last - first + 1, 1);
        dual.sliding[axis] = (Sliding){1, dilation, (p->taps - 1) * dilation - first};
        placement[axis] = (Sliding){s.stride, s.dilation, s.before - first * s.stride};
    }
    Node *x = build_reshape(expand_response(&dual),
                            FRIT_SHAPE(dims[0], dims[1], dims[2], dims[AXIS_GROUP], phases[0].count,
                                       phases[1].count, image->dims[AXIS_CHANNEL]));
    x = build_transpose(x, (int[]){0, 1, 4, 2, 5, 3, 6});
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        x = overlap_add(x, AXIS_SPATIAL + axis, placement[axis], image->dims[AXIS_SPATIAL + axis]);
    return x;
}

/* No product is taken with the zeros that a stride would put between the positions. */
static Node *expand_image(const Convolution *c) {
    Node *sum = NULL;
    for (int set = 0; set < 4; set++) {
        Phases phases[] = {phases_of(c, 0, set / 2), phases_of(c, 1, set % 2)};
        if (phases[0].count && phases[0].taps && phases[1].count && phases[1].taps)
            sum = sum ? add(sum, expand_phases(c, phases)) : expand_phases(c, phases);
    }
    return sum;
}

Node *expand_convolve(const Convolution *c) {
    if (c->role == ROLE_IMAGE)
        return expand_image(c);
    return c->role == ROLE_FILTER ? expand_filter(c) : expand_response(c);
}
