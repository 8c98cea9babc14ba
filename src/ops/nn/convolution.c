/* Convolution and pooling, from those of planes. An image that lacks a spatial axis has an extent
 * of 1 there. A convolution takes the positions along the depth as more of the batch, and the taps
 * along it as more channels. A pooling pools each plane, and then along the depth. */
#include "ir/graph/convolution.h"

#include "ops/composite.h"
#include "ops/nn/nn.h"

#include <frit/convolution.h>
#include <inttypes.h>

/* Keeps the arithmetic on extents from overflowing. */
#define LARGEST_STEP ((int64_t)1 << 24)

/* The spatial axes of a volume: the depth, and then those of its planes. */
enum { DEPTH, HEIGHT, WIDTH, VOLUME_AXES };

/* A caller's window along one spatial axis. */
typedef struct Slide {
    int64_t taps, stride, dilation, before, after;
    bool keeps_size;
} Slide;

/* The same, placed on an image of this extent. */
typedef struct PlacedSlide {
    Sliding sliding;
    int64_t extent, positions, taps;
} PlacedSlide;

/* The spatial axes that the image lacks. */
static int missing_axes(const Node *image) {
    return VOLUME_AXES + 2 - node_rank(image);
}

static int64_t extent_of(const Node *image, int axis) {
    int missing = missing_axes(image);
    return axis < missing ? 1 : image->type.shape.dims[AXIS_SPATIAL + axis - missing];
}

static int64_t channels_of(const Node *image) {
    return image->type.shape.dims[node_rank(image) - 1];
}

static bool check_image(const OpCall *call) {
    return call->graph &&
           call_require(call,
                        node_rank(call->operands[0]) >= 3 && node_rank(call->operands[0]) <= 5,
                        FRIT_ERROR_VALUE,
                        "the image must be [batch, length, channels], [batch, height, width, "
                        "channels] or [batch, depth, height, width, channels]");
}

static bool check_range(const OpCall *call, const char *what, int64_t value, int64_t least) {
    if (value < least || value > LARGEST_STEP)
        call_fail(call, FRIT_ERROR_VALUE,
                  "the %s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, what, value,
                  least, LARGEST_STEP);
    return !call->graph->status;
}

/* With no taps yet, and with 0 for a default. A caller whose images have no depth may have been
 * compiled for a window that has none. */
static Slide given_slide(const frit_window *w, int axis, int missing) {
    if (!w)
        return (Slide){0};
    bool same = w->padding == FRIT_PADDING_SAME;
    if (axis == DEPTH)
        return (Slide){0,   w->depth.stride, w->depth.dilation, w->depth.before, w->depth.after,
                       same};
    int i = axis - (missing > HEIGHT ? missing : HEIGHT);
    return (Slide){0, w->stride[i], w->dilation[i], w->before[i], w->after[i], same};
}

static bool read_slides(const OpCall *call, const frit_window *window, const int64_t *taps,
                        bool strides_by_size, Slide *slides) {
    int missing = missing_axes(call->operands[0]);
    for (int axis = 0; axis < VOLUME_AXES; axis++) {
        Slide *s = &slides[axis];
        *s = axis < missing ? (Slide){0} : given_slide(window, axis, missing);
        s->taps = axis < missing ? 1 : taps[axis - missing];
        if (!s->stride)
            s->stride = strides_by_size ? s->taps : 1;
        if (!s->dilation)
            s->dilation = 1;
        bool has_one_padding = !window || window->padding == FRIT_PADDING_EXPLICIT ||
                               (window->padding == FRIT_PADDING_SAME && !s->before && !s->after);
        if (!check_range(call, "window's size", s->taps, 1) ||
            !check_range(call, "stride", s->stride, 1) ||
            !check_range(call, "dilation", s->dilation, 1) ||
            !check_range(call, "padding", s->before, 0) ||
            !check_range(call, "padding", s->after, 0) ||
            !call_require(call, has_one_padding, FRIT_ERROR_VALUE,
                          "the padding must be either `same` or given amounts"))
            return false;
    }
    return true;
}

static int64_t span_of(const Slide *s) {
    return (s->taps - 1) * s->dilation + 1;
}

static bool place(const OpCall *call, const Slide *s, int64_t extent, PlacedSlide *p) {
    *p = (PlacedSlide){{s->stride, s->dilation, s->before}, .extent = extent, .taps = s->taps};
    if (s->keeps_size) {
        p->positions = ceil_div(extent, s->stride);
        p->sliding.before = max64((p->positions - 1) * s->stride + span_of(s) - extent, 0) / 2;
        return true;
    }
    int64_t padded = s->before + extent + s->after;
    p->positions = (padded - span_of(s)) / s->stride + 1;
    if (padded < span_of(s))
        call_fail(call, FRIT_ERROR_VALUE,
                  "the window spans %" PRId64 " elements, but the padded image has only %" PRId64,
                  span_of(s), padded);
    return padded >= span_of(s);
}

/* On each axis of the call's image. */
static bool place_all(const OpCall *call, const Slide *slides, PlacedSlide *p) {
    for (int axis = 0; axis < VOLUME_AXES; axis++)
        if (!place(call, &slides[axis], extent_of(call->operands[0], axis), &p[axis]))
            return false;
    return true;
}

/* Gives a result the rank of the call's image. `extents` are those of a volume. */
static Node *as_image(const OpCall *call, Node *x, const int64_t *extents, int64_t channels) {
    const Node *image = call->operands[0];
    Shape volume = FRIT_SHAPE(image->type.shape.dims[AXIS_BATCH], extents[DEPTH], extents[HEIGHT],
                              extents[WIDTH], channels);
    AxisSet missing = all_axes(missing_axes(image)) << AXIS_SPATIAL;
    return as_result(call, build_reshape(x, shape_without(&volume, missing)));
}

/* The same for one with an element for each position of the window. */
static Node *as_response(const OpCall *call, Node *x, const PlacedSlide *p, int64_t channels) {
    int64_t positions[] = {p[DEPTH].positions, p[HEIGHT].positions, p[WIDTH].positions};
    return as_image(call, x, positions, channels);
}

/* Checks the call's filter, and its image as the array of role `given`. */
static bool check_convolution(const OpCall *call, Role given, const frit_window *window,
                              int64_t groups, Slide *slides) {
    if (!check_image(call))
        return false;
    Node *x = call->operands[0];
    Node *filter = call->operands[1];
    int rank = node_rank(x);
    if (!call_require(call, node_rank(filter) == rank, FRIT_ERROR_VALUE,
                      "the filter must have the image's spatial axes, and two of channels") ||
        !call_require(call, common_dtype(call->operands, 2) != FRIT_BOOL, FRIT_ERROR_TYPE,
                      "not defined for bool") ||
        !check_range(call, "number of groups", groups, 1) ||
        !read_slides(call, window, filter->type.shape.dims, false, slides))
        return false;
    int64_t inputs = filter->type.shape.dims[rank - 2];
    if (channels_of(filter) % groups)
        return call_refuse(call, FRIT_ERROR_VALUE,
                           "%" PRId64 " groups do not divide the filter's last axis", groups);
    int64_t channels = given == ROLE_IMAGE ? inputs : channels_of(filter) / groups;
    if (channels_of(x) % groups || channels_of(x) / groups != channels)
        return call_refuse(call, FRIT_ERROR_VALUE,
                           "the image has %" PRId64 " channels, but the filter takes %" PRId64
                           " in each of %" PRId64 " groups",
                           channels_of(x), channels, groups);
    return true;
}

/* The convolution of planes that gives the array of this role. It has its filter, but no other
 * array. `layers` is set to the shape of its image, taken apart as
 * [batch, positions along the depth, height, width, group, taps along the depth, channel]. */
static bool plan_convolution(const OpCall *call, Role role, const PlacedSlide *p, int64_t groups,
                             Convolution *c, Shape *layers) {
    Node *filter = widened(convert(call, call->operands[1], common_dtype(call->operands, 2)));
    if (!filter)
        return false;
    int64_t batch = call->operands[0]->type.shape.dims[AXIS_BATCH];
    int64_t inputs = filter->type.shape.dims[node_rank(filter) - 2];
    int64_t outputs = channels_of(filter) / groups;
    const PlacedSlide *down = &p[HEIGHT];
    const PlacedSlide *across = &p[WIDTH];
    int64_t taps = p[DEPTH].taps;
    *layers =
        FRIT_SHAPE(batch, p[DEPTH].positions, down->extent, across->extent, groups, taps, inputs);
    if (!call_check_type(call, (Type){filter->type.dtype, *layers}))
        return false;
    batch *= p[DEPTH].positions;
    *c = (Convolution){.role = role, .sliding = {down->sliding, across->sliding}};
    c->shapes[ROLE_IMAGE] = FRIT_SHAPE(batch, down->extent, across->extent, groups, taps * inputs);
    c->shapes[ROLE_FILTER] = FRIT_SHAPE(down->taps, across->taps, taps * inputs, groups, outputs);
    c->shapes[ROLE_RESPONSE] =
        FRIT_SHAPE(batch, down->positions, across->positions, groups, outputs);
    if (!missing_axes(filter))
        filter = move_axis(filter, AXIS_TAPS, AXIS_FILTER_INPUT);
    c->arrays[ROLE_FILTER] = build_reshape(filter, c->shapes[ROLE_FILTER]);
    return true;
}

/* Axes of the layers, and where a window puts the taps. */
enum { LAYER_POSITIONS = 1, WINDOW_TAPS, LAYER_TAPS = 5 };

static Node *to_layers(Node *volume, const PlacedSlide *depth, const Shape *layers) {
    Shape grouped = shape_without(layers, 1U << LAYER_TAPS);
    grouped.dims[LAYER_POSITIONS] = depth->extent;
    Node *framed =
        frame_along(build_reshape(volume, grouped), 0, LAYER_POSITIONS, -depth->sliding.before,
                    sliding_reach(depth->sliding, depth->positions, depth->taps));
    Node *windows =
        build_window(framed, LAYER_POSITIONS, depth->sliding, depth->positions, depth->taps);
    return move_axis(windows, WINDOW_TAPS, LAYER_TAPS);
}

/* The transpose of to_layers. */
static Node *from_layers(Node *planes, const PlacedSlide *depth, const Shape *layers) {
    Node *windows = move_axis(build_reshape(planes, *layers), LAYER_TAPS, WINDOW_TAPS);
    return overlap_add(windows, LAYER_POSITIONS, depth->sliding, depth->extent);
}

frit_value *frit_conv(frit_value *x, frit_value *filter, const frit_window *window,
                      int64_t groups) {
    OpCall call = CALL("conv", x, filter);
    Slide slides[VOLUME_AXES];
    PlacedSlide p[VOLUME_AXES];
    Convolution c;
    Shape layers;
    if (!check_convolution(&call, ROLE_IMAGE, window, groups, slides) ||
        !place_all(&call, slides, p) ||
        !plan_convolution(&call, ROLE_RESPONSE, p, groups, &c, &layers))
        return NULL;
    Node *image = widened(convert(&call, x, common_dtype(call.operands, 2)));
    c.arrays[ROLE_IMAGE] = build_reshape(
        missing_axes(x) ? image : to_layers(image, &p[DEPTH], &layers), c.shapes[ROLE_IMAGE]);
    return as_response(&call, build_convolve(&c), p, channels_of(filter));
}

/* On the image from which the window takes this many positions, with `more` elements to spare. */
static bool place_transposed(const OpCall *call, const Slide *s, int64_t positions, int64_t more,
                             PlacedSlide *p) {
    if (!call_require(call, more >= 0 && more < (s->keeps_size ? 1 : s->stride), FRIT_ERROR_VALUE,
                      "the output padding must be below the stride, and 0 with `same` padding") ||
        !call_require(call, positions <= MAX_ELEMENTS / s->stride, FRIT_ERROR_LIMIT,
                      "the result would be too large"))
        return false;
    int64_t extent = s->keeps_size
                         ? positions * s->stride
                         : (positions - 1) * s->stride + span_of(s) - s->before - s->after + more;
    return call_require(call, s->keeps_size || (positions && extent >= 0), FRIT_ERROR_VALUE,
                        "the padding is more than the whole result, or the image is empty") &&
           place(call, s, extent, p);
}

frit_value *frit_conv_transpose(frit_value *x, frit_value *filter, const frit_window *window,
                                int64_t groups, const int64_t *output_padding) {
    OpCall call = CALL("conv_transpose", x, filter);
    Slide slides[VOLUME_AXES];
    if (!check_convolution(&call, ROLE_RESPONSE, window, groups, slides))
        return NULL;
    PlacedSlide p[VOLUME_AXES];
    int missing = missing_axes(x);
    for (int axis = 0; axis < VOLUME_AXES; axis++) {
        int64_t more = output_padding && axis >= missing ? output_padding[axis - missing] : 0;
        if (!place_transposed(&call, &slides[axis], extent_of(x, axis), more, &p[axis]))
            return NULL;
    }
    Convolution c;
    Shape layers;
    if (!plan_convolution(&call, ROLE_IMAGE, p, groups, &c, &layers))
        return NULL;
    c.arrays[ROLE_RESPONSE] = build_reshape(
        widened(convert(&call, x, common_dtype(call.operands, 2))), c.shapes[ROLE_RESPONSE]);
    Node *planes = build_convolve(&c);
    return as_image(&call, missing ? planes : from_layers(planes, &p[DEPTH], &layers),
                    (int64_t[]){p[DEPTH].extent, p[HEIGHT].extent, p[WIDTH].extent},
                    groups * filter->type.shape.dims[node_rank(filter) - 2]);
}

/* The two axes of taps in [..., positions, taps, positions, taps, channels]. */
static AxisSet tap_axes(const Node *patches) {
    return (1U << 0 | 1U << 2) << (node_rank(patches) - 4);
}

typedef struct Pooling {
    Sliding sliding[SPATIAL_AXES];
    int64_t positions[SPATIAL_AXES], taps[SPATIAL_AXES];
} Pooling;

static Pooling pooling_of(PlacedSlide down, PlacedSlide across) {
    return (Pooling){{down.sliding, across.sliding},
                     {down.positions, across.positions},
                     {down.taps, across.taps}};
}

static bool begin_pooling(const OpCall *call, const int64_t *size, const frit_window *window,
                          PlacedSlide *p) {
    Slide slides[VOLUME_AXES];
    return check_image(call) &&
           call_require(call, size != NULL, FRIT_ERROR_VALUE, "the size is NULL") &&
           read_slides(call, window, size, true, slides) && place_all(call, slides, p);
}

static Node *pool_patches(const Pooling *p, Node *planes, Scalar filler) {
    return patches_of(planes, filler, p->sliding, p->positions, p->taps);
}

/* The part of a pooling along one axis, which keeps all `extent` positions of the other. */
static Pooling only_along(Pooling p, int axis, int64_t extent) {
    p.sliding[!axis] = (Sliding){1, 1, 0};
    p.positions[!axis] = extent;
    p.taps[!axis] = 1;
    return p;
}

typedef Node *(*PoolingPass)(const Pooling *p, Node *x);

/* Windows that overlap enough are pooled along the rows and then down the columns, so that the work
 * and a gradient's memory grow with a window's side, and not with its area. In that order, the
 * first of equal elements stays the same one. */
static Node *pool_planes(const Pooling *p, Node *x, PoolingPass pass) {
    Pooling last = *p;
    if (x && p->sliding[0].stride * p->taps[1] + p->taps[0] < p->taps[0] * p->taps[1]) {
        Pooling first = only_along(*p, 1, x->type.shape.dims[AXIS_SPATIAL]);
        x = pass(&first, x);
        last = only_along(*p, 0, p->positions[1]);
    }
    return pass(&last, x);
}

/* Gives a result with the rank of a plane, or of a volume if `image` is one. */
static Node *pool(const PlacedSlide *p, Node *image, PoolingPass pass) {
    if (!image)
        return NULL;
    int64_t batch = image->type.shape.dims[AXIS_BATCH];
    int64_t channels = channels_of(image);
    Pooling within = pooling_of(p[HEIGHT], p[WIDTH]);
    Shape planar = FRIT_SHAPE(batch * p[DEPTH].extent, p[HEIGHT].extent, p[WIDTH].extent, channels);
    Node *planes = pool_planes(&within, build_reshape(image, planar), pass);
    if (!planes || missing_axes(image))
        return planes;
    int64_t area = p[HEIGHT].positions * p[WIDTH].positions;
    Pooling between = only_along(pooling_of(p[DEPTH], p[DEPTH]), 0, area);
    Node *pooled =
        pass(&between, build_reshape(planes, FRIT_SHAPE(batch, p[DEPTH].extent, area, channels)));
    return build_reshape(pooled, FRIT_SHAPE(batch, p[DEPTH].positions, p[HEIGHT].positions,
                                            p[WIDTH].positions, channels));
}

/* Ones, for one image of one channel. */
static Node *image_of_ones(const Node *image) {
    Type type = image->type;
    type.shape.dims[AXIS_BATCH] = type.shape.dims[type.shape.rank - 1] = 1;
    return build_filled(image->graph, type, scalar_from_int(type.dtype, 1));
}

/* Which taps read the image: the patches of those ones, with 0 for padding. NULL if no tap reads
 * padding. */
static Node *coverage(const Pooling *p, const Node *image) {
    Node *patches = pool_patches(p, image_of_ones(image), 0);
    Scalar throughout = 0;
    return patches && !(node_is_filled(patches, &throughout) && throughout) ? patches : NULL;
}

/* The two rules take the patches. Padding is -inf there, and may tie with elements that are too, so
 * the second also takes the coverage. */

static bool takes_patches(const Node *node) {
    const Node *patches = node->operands[1];
    if (node_rank(patches) < 4)
        return false;
    Shape pooled = shape_without(&patches->type.shape, tap_axes(patches));
    return type_equal(&node->type, &(Type){patches->type.dtype, pooled}) &&
           type_equal(&patches->type, &node->operands[node->operand_count - 1]->type);
}

static Node *derive_max_pool(Node *node, Node *const *tangents) {
    Node *patches = node->operands[1];
    Shape shape = patches->type.shape;
    AxisSet taps = tap_axes(patches);
    int64_t count = axes_elements(&shape, taps);
    if (!tangents[1])
        return NULL;
    Node *numbers = flat_positions(node->graph, (Type){position_dtype(count), shape}, taps);
    Node *is_greatest = either(equal(patches, spread(node, shape, taps)), is_nan(patches));
    if (node->operand_count > 2)
        is_greatest = both(is_greatest, is_positive(node->operands[2]));
    Node *first = build_reduce(
        OP_MIN, build_select(is_greatest, numbers, build_like(numbers, (double)count)), taps);
    return build_reduce(OP_ADD, masked(equal(numbers, spread(first, shape, taps)), tangents[1]),
                        taps);
}

const CompositeRule max_pool_rule = {"max_pool", 1, derive_max_pool, takes_patches};
const CompositeRule padded_max_pool_rule = {"padded_max_pool", 2, derive_max_pool, takes_patches};

static Node *greatest_tap(const Pooling *p, Node *x) {
    Node *patches = x ? pool_patches(p, x, op_identity(OP_MAX, x->type.dtype)) : NULL;
    if (!patches)
        return NULL;
    Node *greatest = build_reduce(OP_MAX, patches, tap_axes(patches));
    if (!node_is_float(x))
        return greatest;
    Node *arguments[] = {patches, build_broadcast(coverage(p, x), patches->type.shape)};
    const CompositeRule *rule = arguments[1] ? &padded_max_pool_rule : &max_pool_rule;
    return build_composite(rule, greatest, arguments, rule->argument_count);
}

static Node *sum_of_taps(const Pooling *p, Node *x) {
    Node *patches = pool_patches(p, x, 0);
    return patches ? build_reduce(OP_ADD, patches, tap_axes(patches)) : NULL;
}

frit_value *frit_max_pool(frit_value *x, const int64_t *size, const frit_window *window) {
    OpCall call = CALL("max_pool", x);
    PlacedSlide p[VOLUME_AXES];
    if (!begin_pooling(&call, size, window, p))
        return NULL;
    return as_response(&call, pool(p, x, greatest_tap), p, channels_of(x));
}

static bool reads_padding(const PlacedSlide *p) {
    return p->sliding.before || sliding_reach(p->sliding, p->positions, p->taps) > p->extent;
}

frit_value *frit_avg_pool(frit_value *x, const int64_t *size, const frit_window *window,
                          bool count_include_pad) {
    OpCall call = CALL("avg_pool", x);
    PlacedSlide p[VOLUME_AXES];
    if (!begin_pooling(&call, size, window, p))
        return NULL;
    x = as_float_array(x);
    Node *sums = pool(p, x, sum_of_taps);
    if (!sums)
        return NULL;
    double taps = 1;
    bool is_padded = false;
    for (int axis = 0; axis < VOLUME_AXES; axis++) {
        taps *= (double)p[axis].taps;
        is_padded |= reads_padding(&p[axis]);
    }
    Node *counts = count_include_pad || !is_padded
                       ? build_like(sums, taps)
                       : build_broadcast(pool(p, image_of_ones(x), sum_of_taps), sums->type.shape);
    return as_response(&call, divide(sums, counts), p, channels_of(x));
}
