/* A convolution as an implicit GEMM: a dot with the im2col matrix, which is a view of the padded
 * image and is never stored. The gradient of a strided one by its image is a polyphase
 * decomposition.
 *
 * It needs a `convolve` with no empty array, and leaves pads, windows and dots, not yet simplified.
 */
#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "passes/simplify/rewrite.h"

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
 * one column and use one lane of each vector. A sum of products can run its vectors across the
 * groups instead. */
static bool is_thin(const Convolution *c) {
    return c->shapes[ROLE_RESPONSE].dims[AXIS_CHANNEL] == 1;
}

static Node *expand_response(const Convolution *c) {
    Node *windows = patches(c);
    Node *filter = c->arrays[ROLE_FILTER];
    const Shape *shape = &c->shapes[ROLE_RESPONSE];
    if (!windows)
        return NULL;
    if (is_thin(c)) {
        Node *weights = spread(build_swap(filter, AXIS_FILTER_INPUT, AXIS_GROUP),
                               windows->type.shape, PATCH_PLACES);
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
        return build_reshape(build_swap(sums, AXIS_FILTER_INPUT, AXIS_GROUP), *shape);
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

/* A set of phases on each axis, as a convolution of the response. */
typedef struct Dual {
    Phases phases[SPATIAL_AXES];
    int64_t positions[SPATIAL_AXES];
    Sliding sliding[SPATIAL_AXES];   /* over the response */
    Sliding placement[SPATIAL_AXES]; /* of the results in the image */
} Dual;

/* It has only the positions at which some phase falls inside the image. */
static void place_phases(const Convolution *c, Dual *dual, int axis) {
    const Phases *p = &dual->phases[axis];
    Sliding s = c->sliding[axis];
    s.before -= p->first * s.dilation;
    int64_t first = -floor_div((p->count - 1) * s.dilation - s.before, s.stride);
    int64_t last =
        floor_div(c->shapes[ROLE_IMAGE].dims[AXIS_SPATIAL + axis] - 1 + s.before, s.stride);
    int64_t dilation = s.dilation / gcd64(s.stride, s.dilation);
    dual->positions[axis] = max64(last - first + 1, 1);
    dual->sliding[axis] = (Sliding){1, dilation, (p->taps - 1) * dilation - first};
    dual->placement[axis] = (Sliding){s.stride, s.dilation, s.before - first * s.stride};
}

/* Pads the response once for all the duals, which are left needing no padding of their own. */
static Node *frame_response(Node *response, Dual *duals, int count, int axis) {
    int64_t start = INT64_MAX;
    int64_t end = INT64_MIN;
    for (const Dual *dual = duals; dual < duals + count; dual++) {
        Sliding s = dual->sliding[axis];
        start = min64(start, -s.before);
        end =
            max64(end, sliding_reach(s, dual->positions[axis], dual->phases[axis].taps) - s.before);
    }
    for (Dual *dual = duals; dual < duals + count; dual++)
        dual->sliding[axis].before += start;
    return frame_along(response, 0, AXIS_SPATIAL + axis, start, end - start);
}

/* The part of the image that comes through these phases. */
static Node *expand_phases(const Convolution *c, const Dual *dual, Node *response) {
    const int64_t *image = c->shapes[ROLE_IMAGE].dims;
    const int64_t *positions = dual->positions;
    Node *filter = phase_filter(c, dual->phases);
    if (!filter || !response)
        return NULL;
    Shape result = FRIT_SHAPE(image[AXIS_BATCH], positions[0], positions[1], image[AXIS_GROUP],
                              filter->type.shape.dims[AXIS_CHANNEL]);
    Node *x = expand_response(&(Convolution){ROLE_RESPONSE,
                                             {response, filter},
                                             {response->type.shape, filter->type.shape, result},
                                             {dual->sliding[0], dual->sliding[1]}});
    x = build_reshape(x, FRIT_SHAPE(image[AXIS_BATCH], positions[0], positions[1],
                                    image[AXIS_GROUP], dual->phases[0].count, dual->phases[1].count,
                                    image[AXIS_CHANNEL]));
    x = build_transpose(x, (int[]){0, 1, 4, 2, 5, 3, 6});
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        x = overlap_add(x, AXIS_SPATIAL + axis, dual->placement[axis], image[AXIS_SPATIAL + axis]);
    return x;
}

/* No product is taken with the zeros that a stride would put between the positions. */
static Node *expand_image(const Convolution *c) {
    Dual duals[4];
    int count = 0;
    for (int set = 0; set < COUNT_OF(duals); set++) {
        Phases down = phases_of(c, 0, set / 2);
        Phases across = phases_of(c, 1, set % 2);
        if (down.count && down.taps && across.count && across.taps)
            duals[count++] = (Dual){.phases = {down, across}};
    }
    Node *response = c->arrays[ROLE_RESPONSE];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        for (int i = 0; i < count; i++)
            place_phases(c, &duals[i], axis);
        response = frame_response(response, duals, count, axis);
    }
    Node *sum = expand_phases(c, &duals[0], response);
    for (int i = 1; i < count; i++)
        sum = add(sum, expand_phases(c, &duals[i], response));
    return sum;
}

Node *expand_convolve(const Convolution *c) {
    if (c->role == ROLE_IMAGE)
        return expand_image(c);
    return c->role == ROLE_FILTER ? expand_filter(c) : expand_response(c);
}
