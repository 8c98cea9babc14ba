/* Convolution and pooling. One spatial axis is the second of two, after one of extent 1. */
#include "ir/graph/convolution.h"

#include "ops/composite.h"
#include "ops/nn/nn.h"

#include <frit/convolution.h>
#include <inttypes.h>

/* Keeps the arithmetic on extents from overflowing. */
#define LARGEST_STEP ((int64_t)1 << 24)

/* A caller's window along one spatial axis. */
typedef struct Slide {
    int64_t taps, stride, dilation, before, after;
    bool keeps_size;
} Slide;

/* The spatial axes that the image lacks. */
static int missing_axes(const Node *image) {
    return SPATIAL_AXES + 2 - node_rank(image);
}

static bool check_image(const OpCall *call) {
    return call->graph &&
           call_require(call,
                        node_rank(call->operands[0]) == 3 || node_rank(call->operands[0]) == 4,
                        FRIT_ERROR_VALUE,
                        "the image must be [batch, length, channels] or "
                        "[batch, height, width, channels]");
}

static bool check_range(const OpCall *call, const char *what, int64_t value, int64_t least) {
    if (value < least || value > LARGEST_STEP)
        call_fail(call, FRIT_ERROR_VALUE,
                  "the %s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, what, value,
                  least, LARGEST_STEP);
    return !call->graph->status;
}

static bool read_slides(const OpCall *call, const frit_window *given, const int64_t *taps,
                        bool strides_by_size, Slide *slides) {
    frit_window window = given ? *given : (frit_window){0};
    int missing = missing_axes(call->operands[0]);
    bool same = window.padding == FRIT_PADDING_SAME;
    slides[0] = (Slide){.taps = 1, .stride = 1, .dilation = 1};
    for (int i = 0; i + missing < SPATIAL_AXES; i++) {
        int64_t usual_stride = strides_by_size ? taps[i] : 1;
        Slide *s = &slides[missing + i];
        *s = (Slide){taps[i],
                     window.stride[i] ? window.stride[i] : usual_stride,
                     window.dilation[i] ? window.dilation[i] : 1,
                     window.before[i],
                     window.after[i],
                     same};
        if (!check_range(call, "window's size", s->taps, 1) ||
            !check_range(call, "stride", s->stride, 1) ||
            !check_range(call, "dilation", s->dilation, 1) ||
            !check_range(call, "padding", s->before, 0) ||
            !check_range(call, "padding", s->after, 0) ||
            !call_require(call,
                          same ? !s->before && !s->after : window.padding == FRIT_PADDING_EXPLICIT,
                          FRIT_ERROR_VALUE, "the padding must be either `same` or given amounts"))
            return false;
    }
    return true;
}

static int64_t span_of(const Slide *s) {
    return (s->taps - 1) * s->dilation + 1;
}

/* How the window slides over an image of this extent, and at how many positions. */
static bool place(const OpCall *call, const Slide *s, int64_t extent, Sliding *sliding,
                  int64_t *positions) {
    *sliding = (Sliding){s->stride, s->dilation, s->before};
    if (s->keeps_size) {
        *positions = ceil_div(extent, s->stride);
        sliding->before = max64((*positions - 1) * s->stride + span_of(s) - extent, 0) / 2;
        return true;
    }
    int64_t padded = s->before + extent + s->after;
    *positions = (padded - span_of(s)) / s->stride + 1;
    if (padded < span_of(s))
        call_fail(call, FRIT_ERROR_VALUE,
                  "the window spans %" PRId64 " elements, but the padded image has only %" PRId64,
                  span_of(s), padded);
    return padded >= span_of(s);
}

/* [batch, height, width, channels] */
static Shape as_planar(const Node *image) {
    const int64_t *dims = image->type.shape.dims;
    return missing_axes(image) ? FRIT_SHAPE(dims[0], 1, dims[1], dims[2]) : image->type.shape;
}

/* Gives a result, whose channels may be in groups, the rank of the call's image. */
static Node *as_image(const OpCall *call, Node *x) {
    if (!x)
        return NULL;
    const Shape *shape = &x->type.shape;
    Shape planar = FRIT_SHAPE(shape->dims[0], shape->dims[1], shape->dims[2],
                              axes_elements(shape, ~all_axes(AXIS_GROUP)));
    Shape own = shape_without(&planar, missing_axes(call->operands[0]) ? 2 : 0);
    return as_result(call, build_reshape(x, own));
}

/* Describes the call's filter, and its image as the array of role `given`. The spatial extents of
 * the result are left to set. */
static bool begin_convolution(const OpCall *call, Role given, const frit_window *window,
                              int64_t groups, Convolution *c, Slide *slides) {
    if (!check_image(call))
        return false;
    Node *x = call->operands[0];
    Node *filter = call->operands[1];
    int rank = node_rank(x);
    frit_dtype dtype = common_dtype(call->operands, 2);
    if (!call_require(call, node_rank(filter) == rank, FRIT_ERROR_VALUE,
                      "the filter must have the image's spatial axes, and two of channels") ||
        !call_require(call, dtype != FRIT_BOOL, FRIT_ERROR_TYPE, "not defined for bool") ||
        !check_range(call, "number of groups", groups, 1) ||
        !read_slides(call, window, filter->type.shape.dims, false, slides))
        return false;
    int64_t inputs = filter->type.shape.dims[rank - 2];
    int64_t outputs = filter->type.shape.dims[rank - 1];
    Shape planar = as_planar(x);
    if (outputs % groups)
        return call_refuse(call, FRIT_ERROR_VALUE,
                           "%" PRId64 " groups do not divide the filter's last axis", groups);
    int64_t channels = given == ROLE_IMAGE ? inputs : outputs / groups;
    if (planar.dims[3] % groups || planar.dims[3] / groups != channels)
        return call_refuse(call, FRIT_ERROR_VALUE,
                           "the image has %" PRId64 " channels, but the filter takes %" PRId64
                           " in each of %" PRId64 " groups",
                           planar.dims[3], channels, groups);

    c->role = given == ROLE_IMAGE ? ROLE_RESPONSE : ROLE_IMAGE;
    const int64_t *dims = planar.dims;
    c->shapes[ROLE_IMAGE] = FRIT_SHAPE(dims[0], dims[1], dims[2], groups, inputs);
    c->shapes[ROLE_FILTER] =
        FRIT_SHAPE(slides[0].taps, slides[1].taps, inputs, groups, outputs / groups);
    c->shapes[ROLE_RESPONSE] = FRIT_SHAPE(dims[0], dims[1], dims[2], groups, outputs / groups);
    c->arrays[given] = build_reshape(convert(call, x, dtype), c->shapes[given]);
    c->arrays[ROLE_FILTER] = build_reshape(convert(call, filter, dtype), c->shapes[ROLE_FILTER]);
    return true;
}

frit_value *frit_conv(frit_value *x, frit_value *filter, const frit_window *window,
                      int64_t groups) {
    OpCall call = CALL("conv", x, filter);
    Convolution c = {0};
    Slide slides[SPATIAL_AXES];
    if (!begin_convolution(&call, ROLE_IMAGE, window, groups, &c, slides))
        return NULL;
    for (int i = 0; i < SPATIAL_AXES; i++)
        if (!place(&call, &slides[i], c.shapes[ROLE_IMAGE].dims[AXIS_SPATIAL + i], &c.sliding[i],
                   &c.shapes[ROLE_RESPONSE].dims[AXIS_SPATIAL + i]))
            return NULL;
    return as_image(&call, build_convolve(&c));
}

frit_value *frit_conv_transpose(frit_value *x, frit_value *filter, const frit_window *window,
                                int64_t groups, const int64_t *output_padding) {
    OpCall call = CALL("conv_transpose", x, filter);
    Convolution c = {0};
    Slide slides[SPATIAL_AXES];
    if (!begin_convolution(&call, ROLE_RESPONSE, window, groups, &c, slides))
        return NULL;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const Slide *s = &slides[i];
        int64_t more =
            output_padding && i >= missing_axes(x) ? output_padding[i - missing_axes(x)] : 0;
        int64_t positions = c.shapes[ROLE_RESPONSE].dims[AXIS_SPATIAL + i];
        int64_t *extent = &c.shapes[ROLE_IMAGE].dims[AXIS_SPATIAL + i];
        if (!call_require(
                &call, more >= 0 && more < (s->keeps_size ? 1 : s->stride), FRIT_ERROR_VALUE,
                "the output padding must be below the stride, and 0 with `same` padding") ||
            !call_require(&call, positions <= MAX_ELEMENTS / s->stride, FRIT_ERROR_LIMIT,
                          "the result would be too large"))
            return NULL;
        *extent = s->keeps_size
                      ? positions * s->stride
                      : (positions - 1) * s->stride + span_of(s) - s->before - s->after + more;
        if (!call_require(&call, s->keeps_size || (positions && *extent >= 0), FRIT_ERROR_VALUE,
                          "the padding is more than the whole result, or the image is empty") ||
            !place(&call, s, *extent, &c.sliding[i], &positions))
            return NULL;
    }
    return as_image(&call, build_convolve(&c));
}

/* The two axes of taps in [..., positions, taps, positions, taps, channels]. */
static AxisSet tap_axes(const Node *patches) {
    return (1U << 0 | 1U << 2) << (node_rank(patches) - 4);
}

typedef struct Pooling {
    Sliding sliding[SPATIAL_AXES];
    int64_t positions[SPATIAL_AXES], taps[SPATIAL_AXES];
} Pooling;

static bool begin_pooling(const OpCall *call, const int64_t *size, const frit_window *window,
                          Pooling *p) {
    Slide slides[SPATIAL_AXES];
    if (!check_image(call) ||
        !call_require(call, size != NULL, FRIT_ERROR_VALUE, "the size is NULL") ||
        !read_slides(call, window, size, true, slides))
        return false;
    Shape planar = as_planar(call->operands[0]);
    for (int i = 0; i < SPATIAL_AXES; i++) {
        p->taps[i] = slides[i].taps;
        if (!place(call, &slides[i], planar.dims[AXIS_SPATIAL + i], &p->sliding[i],
                   &p->positions[i]))
            return false;
    }
    return true;
}

static Node *pool_patches(const Pooling *p, Node *x, Scalar filler) {
    if (!x)
        return NULL;
    return patches_of(build_reshape(x, as_planar(x)), filler, p->sliding, p->positions, p->taps);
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
static Node *pool(const Pooling *p, Node *x, PoolingPass pass) {
    Pooling last = *p;
    if (x && p->sliding[0].stride * p->taps[1] + p->taps[0] < p->taps[0] * p->taps[1]) {
        Pooling first = only_along(*p, 1, x->type.shape.dims[AXIS_SPATIAL]);
        x = pass(&first, x);
        last = only_along(*p, 0, p->positions[1]);
    }
    return pass(&last, x);
}

/* Ones, for one image of one channel. */
static Node *plane_of_ones(const Node *image) {
    Type plane = {image->type.dtype, as_planar(image)};
    plane.shape.dims[0] = plane.shape.dims[plane.shape.rank - 1] = 1;
    return build_filled(image->graph, plane, scalar_from_int(plane.dtype, 1));
}

/* Which taps read the image: the patches of that plane, with 0 for padding. NULL if no tap reads
 * padding. */
static Node *coverage(const Pooling *p, const Node *image) {
    Node *patches = pool_patches(p, plane_of_ones(image), 0);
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
    Pooling p;
    if (!begin_pooling(&call, size, window, &p))
        return NULL;
    return as_image(&call, pool(&p, x, greatest_tap));
}

frit_value *frit_avg_pool(frit_value *x, const int64_t *size, const frit_window *window,
                          bool count_include_pad) {
    OpCall call = CALL("avg_pool", x);
    Pooling p;
    if (!begin_pooling(&call, size, window, &p))
        return NULL;
    x = as_float_array(x);
    Node *sums = pool(&p, x, sum_of_taps);
    if (!sums)
        return NULL;
    Node *counts = count_include_pad || !coverage(&p, x)
                       ? build_like(sums, (double)(p.taps[0] * p.taps[1]))
                       : build_broadcast(pool(&p, plane_of_ones(x), sum_of_taps), sums->type.shape);
    return as_image(&call, divide(sums, counts));
}
