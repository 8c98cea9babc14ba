/* XLA's convolution, on frit's of planes.
 *
 * XLA writes both gradients of a convolution as convolutions too. That by the image dilates its
 * input, and that by the filter takes the batch for the features. Each gets the role that frit has
 * for it (ir/graph/convolution.h), which takes no product with a zero and reads nothing across its
 * layout. Further spatial axes become part of the batch, and their taps part of the channels. */
#include "ir/graph/convolution.h"

#include "ops/primitives/primitives.h"

/* In the lists of a frit_xla_convolving. */
enum { LISTED_BATCH, LISTED_FEATURE, LISTED_SPATIAL };

/* The image and the result are [batch, spatial..., group, channel], and the filter is
 * [taps..., channel of the image, group, channel of the result]. There are two spatial axes or
 * more.
 */
typedef struct Convolving {
    Node *image, *filter;
    Shape result;
    int spatial_count;
    frit_xla_window windows[FRIT_MAX_RANK];
} Convolving;

static Node *permuted(Node *x, int a, int b, int c, int d, int e) {
    return build_transpose(x, (int[]){a, b, c, d, e});
}

/* Dilates and pads the image along a spatial axis, so that its window need do neither. */
static void frame_image(Convolving *c, int axis) {
    frit_xla_window *w = &c->windows[axis];
    int64_t length = sliding_reach((Sliding){w->stride, w->dilation, 0},
                                   c->result.dims[AXIS_SPATIAL + axis], w->size);
    Node *zero = c->image ? build_scalar(c->image->graph, c->image->type.dtype, 0) : NULL;
    c->image = pad_axis(c->image, zero, AXIS_SPATIAL + axis, w->base_dilation, w->low, length);
    w->base_dilation = 1;
    w->low = 0;
}

static Convolving without_first_axis(Convolving c) {
    frit_xla_window w = c.windows[0];
    frame_image(&c, 0);
    Shape image = frit_value_shape(c.image);
    Shape filter = frit_value_shape(c.filter);
    int channels = c.spatial_count; /* the filter's axis of them */
    int64_t positions = c.result.dims[AXIS_SPATIAL];
    Node *layers =
        build_window(c.image, AXIS_SPATIAL, (Sliding){w.stride, w.dilation, 0}, positions, w.size);
    image.dims[AXIS_BATCH] = c.result.dims[AXIS_BATCH] *= positions;
    image.dims[channels + 2] = filter.dims[channels] *= w.size;
    c.image = build_reshape(move_axis(layers, AXIS_SPATIAL + 1, channels + 2),
                            shape_without(&image, 1U << AXIS_SPATIAL));
    c.filter = build_reshape(move_axis(c.filter, 0, channels - 1), shape_without(&filter, 1));
    c.result = shape_without(&c.result, 1U << AXIS_SPATIAL);
    for (int axis = 1; axis < c.spatial_count; axis++)
        c.windows[axis - 1] = c.windows[axis];
    c.spatial_count--;
    return c;
}

/* The input is the response of a convolution with the reversed filter, whose stride is the input's
 * dilation. The result is that convolution's image. */
static Node *as_image_gradient(const Convolving *c) {
    Convolution dual = {.role = ROLE_IMAGE, .shapes[ROLE_IMAGE] = c->result};
    Node *filter = c->filter;
    int64_t margins[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const frit_xla_window *w = &c->windows[axis];
        int64_t before = (w->size - 1) * w->dilation - w->low;
        dual.sliding[axis] = (Sliding){w->base_dilation, w->dilation, max64(before, 0)};
        margins[axis] = min64(before, 0);
        filter = reverse_along(filter, axis);
    }
    dual.arrays[ROLE_FILTER] = permuted(filter, 0, 1, 4, 3, 2);
    dual.arrays[ROLE_RESPONSE] = c->image;
    Node *result = build_convolve(&dual);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        result = frame_along(result, 0, AXIS_SPATIAL + axis, margins[axis],
                             c->result.dims[AXIS_SPATIAL + axis]);
    return result;
}

/* The filter is the response of a convolution whose batch is the channels, and whose taps are the
 * positions. The result is that convolution's filter. */
static Node *as_filter_gradient(const Convolving *c) {
    const int64_t *dims = c->result.dims;
    Convolution dual = {.role = ROLE_FILTER,
                        .shapes[ROLE_FILTER] =
                            FRIT_SHAPE(dims[1], dims[2], dims[0], dims[3], dims[4])};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const frit_xla_window *w = &c->windows[axis];
        dual.sliding[axis] = (Sliding){w->dilation, w->stride, w->low};
    }
    dual.arrays[ROLE_IMAGE] = permuted(c->image, 4, 1, 2, 3, 0);
    dual.arrays[ROLE_RESPONSE] = permuted(c->filter, 2, 0, 1, 3, 4);
    return permuted(build_convolve(&dual), 2, 0, 1, 3, 4);
}

static Node *convolve(Convolving c, bool sums_over_batch) {
    if (c.spatial_count > SPATIAL_AXES)
        return build_reshape(convolve(without_first_axis(c), false), c.result);
    const frit_xla_window *w = c.windows;
    if (w[0].stride == 1 && w[1].stride == 1 &&
        (w[0].base_dilation > 1 || w[1].base_dilation > 1) && !sums_over_batch)
        return as_image_gradient(&c);
    Convolution plain = {.role = ROLE_RESPONSE, .shapes[ROLE_RESPONSE] = c.result};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (w[axis].base_dilation > 1 || w[axis].low < 0)
            frame_image(&c, axis);
        plain.sliding[axis] = (Sliding){w[axis].stride, w[axis].dilation, w[axis].low};
    }
    plain.arrays[ROLE_IMAGE] = c.image;
    plain.arrays[ROLE_FILTER] = c.filter;
    return sums_over_batch ? as_filter_gradient(&c) : build_convolve(&plain);
}

/* How an array of XLA's is one of a Convolving: a reshape, and then a transpose. Being the last
 * step, that cancels with the transposes of a gradient. */
typedef struct AxisOrder {
    Shape split;
    int order[FRIT_MAX_RANK];
} AxisOrder;

/* The listed axis `grouped` has the groups in front of it. Spatial axes that are lacking come
 * first, with an extent of 1. */
static AxisOrder arrange(Shape shape, const frit_axes *listed, int grouped, int64_t groups,
                         bool is_filter) {
    int lacking = (int)max64(LISTED_SPATIAL + SPATIAL_AXES - listed->count, 0);
    int group = listed->axes[grouped];
    int moved[FRIT_MAX_RANK] = {0};
    for (int i = 0; i < listed->count; i++)
        moved[i] = lacking + listed->axes[i] + (listed->axes[i] >= group);
    shape.dims[group] /= groups;
    AxisOrder a = {shape_with_axis(shape, group, groups), {0}};
    int next = 0;
    if (!is_filter)
        a.order[next++] = moved[LISTED_BATCH];
    for (int i = 0; i < lacking; i++) {
        a.split = shape_with_axis(a.split, 0, 1);
        a.order[next++] = i;
    }
    for (int i = LISTED_SPATIAL; i < listed->count; i++)
        a.order[next++] = moved[i];
    if (is_filter)
        a.order[next++] = moved[LISTED_FEATURE];
    a.order[next++] = lacking + group;
    a.order[next] = moved[is_filter ? LISTED_BATCH : LISTED_FEATURE];
    return a;
}

static Node *arranged(Node *x, AxisOrder a) {
    return build_transpose(build_reshape(x, a.split), a.order);
}

static int64_t listed_extent(const Node *x, const frit_axes *listed, int which) {
    return x->type.shape.dims[listed->axes[which]];
}

/* Also finds the shape of the result. */
static bool check_convolving(const OpCall *call, frit_xla_convolving *g, Shape *shape) {
    const Node *x = call->operands[0];
    const Node *kernel = call->operands[1];
    int rank = node_rank(x);
    frit_axes *lists[] = {&g->input_axes, &g->kernel_axes, &g->output_axes};
    for (int i = 0; i < COUNT_OF(lists); i++)
        if (!call_resolve_axes(call, lists[i], rank) ||
            !call_require(call, lists[i]->count == rank && node_rank(kernel) == rank && rank >= 2,
                          FRIT_ERROR_VALUE, "each list must have every axis"))
            return false;
    int64_t groups = max64(g->feature_groups, g->batch_groups);
    int64_t batch = listed_extent(x, &g->input_axes, LISTED_BATCH);
    int64_t inputs = listed_extent(x, &g->input_axes, LISTED_FEATURE);
    int64_t outputs = listed_extent(kernel, &g->kernel_axes, LISTED_BATCH);
    if (min64(g->feature_groups, g->batch_groups) != 1 || outputs % groups ||
        batch % g->batch_groups || inputs % g->feature_groups ||
        inputs / g->feature_groups != listed_extent(kernel, &g->kernel_axes, LISTED_FEATURE))
        return call_refuse(call, FRIT_ERROR_VALUE,
                           "the features or the batch do not fit the groups");
    shape->rank = rank;
    shape->dims[g->output_axes.axes[LISTED_BATCH]] = batch / g->batch_groups;
    shape->dims[g->output_axes.axes[LISTED_FEATURE]] = outputs;
    for (int i = LISTED_SPATIAL; i < rank; i++) {
        frit_xla_window *w = &g->windows[i - LISTED_SPATIAL];
        w->size = listed_extent(kernel, &g->kernel_axes, i);
        if (!place_window(call, w, listed_extent(x, &g->input_axes, i),
                          &shape->dims[g->output_axes.axes[i]]))
            return false;
    }
    return call_check_type(call, (Type){.shape = *shape}) && call_check_rank(call, rank + 2);
}

frit_value *frit_xla_convolution(frit_value *x, frit_value *kernel,
                                 const frit_xla_convolving *convolving, frit_dtype dtype) {
    OpCall call = CALL("convolution", x, kernel);
    if (!call_require(&call, convolving, FRIT_ERROR_VALUE, "the description is NULL") ||
        !call_check_type(&call, (Type){.dtype = dtype}))
        return NULL;
    frit_xla_convolving g = *convolving;
    Shape shape = {0};
    if (!check_convolving(&call, &g, &shape))
        return NULL;
    if (!node_elements(x) || !node_elements(kernel) || !shape_elements(&shape))
        return build_filled(call.graph, (Type){dtype, shape}, 0);

    int64_t groups = g.feature_groups * g.batch_groups;
    int grouped = g.batch_groups > 1 ? LISTED_BATCH : LISTED_FEATURE;
    frit_dtype working = product_dtype(x, kernel, dtype);
    Convolving c = {
        arranged(frit_xla_convert(x, working),
                 arrange(x->type.shape, &g.input_axes, grouped, groups, false)),
        arranged(frit_xla_convert(kernel, working),
                 arrange(kernel->type.shape, &g.kernel_axes, LISTED_BATCH, groups, true)),
        .spatial_count = (int)max64(shape.rank - LISTED_SPATIAL, SPATIAL_AXES)};
    for (int axis = 0; axis < c.spatial_count; axis++) {
        int given = axis - (c.spatial_count - (shape.rank - LISTED_SPATIAL));
        c.windows[axis] = given < 0 ? (frit_xla_window){1, 1, 1, 1, 0, 0} : g.windows[given];
    }
    AxisOrder result = arrange(shape, &g.output_axes, LISTED_FEATURE, groups, false);
    int inverse[FRIT_MAX_RANK] = {0};
    c.result.rank = result.split.rank;
    for (int axis = 0; axis < c.result.rank; axis++) {
        c.result.dims[axis] = result.split.dims[result.order[axis]];
        inverse[result.order[axis]] = axis;
    }
    bool sums_over_batch = g.input_axes.axes[LISTED_FEATURE] < g.input_axes.axes[LISTED_BATCH];
    Node *y = call.graph->status ? NULL : convolve(c, sums_over_batch);
    return frit_xla_convert(build_reshape(build_transpose(y, inverse), shape), dtype);
}
