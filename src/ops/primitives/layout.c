/* XLA's broadcast and pad, and the placing of a window. */
#include "ops/primitives/primitives.h"

frit_value *frit_xla_broadcast_in_dim(frit_value *x, frit_shape shape, frit_axes axes) {
    OpCall call = CALL("broadcast_in_dim", x);
    if (!call_check_type(&call, (Type){.shape = shape}) ||
        !call_resolve_axes(&call, &axes, shape.rank) ||
        !call_require(&call, axes.count == node_rank(x), FRIT_ERROR_VALUE,
                      "each axis must have a place"))
        return NULL;
    AxisSet placed = axis_set(&axes);
    Shape aligned = shape_with_units(shape, all_axes(shape.rank));
    int order[FRIT_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        aligned.dims[axes.axes[i]] = x->type.shape.dims[i];
        order[__builtin_popcount(placed & all_axes(axes.axes[i]))] = i;
    }
    x = build_transpose(x, order);
    if (shape_equal(&aligned, &shape))
        return build_reshape(x, shape);
    /* A broadcast adds the first axes by itself. */
    AxisSet leading = placed ? all_axes(__builtin_ctz(placed)) : all_axes(shape.rank);
    return build_broadcast(build_reshape(x, shape_without(&aligned, leading)), shape);
}

/* The extent once it is dilated and padded, which may be negative. */
static bool padded_extent(const OpCall *call, const frit_xla_window *w, int64_t extent,
                          int64_t *padded) {
    bool fits = w->base_dilation > 0 && w->base_dilation <= MAX_ELEMENTS / max64(extent, 1) &&
                max64(w->low, w->high) <= MAX_ELEMENTS && min64(w->low, w->high) >= -MAX_ELEMENTS;
    *padded = fits ? max64((extent - 1) * w->base_dilation + 1, 0) + w->low + w->high : 0;
    return call_require(call, fits, FRIT_ERROR_VALUE, "a padding or a dilation is out of range");
}

bool place_window(const OpCall *call, const frit_xla_window *window, int64_t extent,
                  int64_t *positions) {
    int64_t padded = 0;
    Sliding sliding = {window->stride, window->dilation, 0};
    int64_t span = window->size < 0 ? INT64_MAX : sliding_reach(sliding, 1, window->size);
    if (!padded_extent(call, window, extent, &padded) ||
        !call_require(call, span <= MAX_ELEMENTS, FRIT_ERROR_VALUE,
                      "a window's size, stride or dilation is out of range"))
        return false;
    *positions = padded < span || padded <= 0 ? 0 : (padded - span) / window->stride + 1;
    return true;
}

/* Narrows `kept` to the elements that land inside `shape` on this axis, and says where they do. */
static void place_along(int axis, int64_t dilation, int64_t low, const Shape *shape,
                        Selection *kept, Spacing *placed) {
    int64_t first = max64(ceil_div(-low, dilation), 0);
    int64_t end = min64(ceil_div(shape->dims[axis] - low, dilation), kept->shape.dims[axis]);
    kept->spacing.start[axis] = first;
    kept->shape.dims[axis] = max64(end - first, 0);
    placed->start[axis] = low + first * dilation;
    placed->step[axis] = dilation;
}

Node *pad_axis(Node *x, Node *filler, int axis, int64_t dilation, int64_t low, int64_t length) {
    if (!x)
        return NULL;
    Selection kept = {spacing_dense(), x->type.shape, {0}};
    Spacing placed = spacing_dense();
    Shape shape = x->type.shape;
    shape.dims[axis] = length;
    place_along(axis, dilation, low, &shape, &kept, &placed);
    return build_pad(build_slice(x, &kept.spacing, kept.shape), filler, &placed, shape);
}

frit_value *frit_xla_pad(frit_value *x, frit_value *filler, const int64_t *low, const int64_t *high,
                         const int64_t *interior) {
    OpCall call = CALL("pad", x, filler);
    if (!call_require(&call, low && high && interior, FRIT_ERROR_VALUE, "a list is NULL"))
        return NULL;
    Selection kept = {spacing_dense(), x->type.shape, {0}};
    Spacing placed = spacing_dense();
    Shape shape = x->type.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        frit_xla_window w = {.base_dilation = min64(interior[axis], MAX_ELEMENTS) + 1,
                             .low = low[axis],
                             .high = high[axis]};
        if (!padded_extent(&call, &w, shape.dims[axis], &shape.dims[axis]))
            return NULL;
        place_along(axis, w.base_dilation, w.low, &shape, &kept, &placed);
    }
    return build_pad(build_slice(x, &kept.spacing, kept.shape), filler, &placed, shape);
}
