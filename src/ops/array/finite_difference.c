/* The slope of sampled values, from the parabola through each sample and its two neighbours. */
#include "ops/array/array.h"

typedef struct Samples {
    Node *values;
    int axis;
    Node *gaps; /* between neighbours: a scalar, or a vector */
} Samples;

/* `count` gaps from this one on, each repeated across the samples' other axes. */
static Node *gaps_from(const Samples *s, int64_t first, int64_t count) {
    Shape shape = s->values->type.shape;
    shape.dims[s->axis] = count;
    return node_rank(s->gaps) ? spread(slice_along(s->gaps, 0, first, count), shape,
                                       all_axes(shape.rank) & ~(1U << s->axis))
                              : build_broadcast(s->gaps, shape);
}

static Node *rises(const Samples *s, int64_t first, int64_t count, int64_t reach) {
    return subtract(slice_along(s->values, s->axis, first + reach, count),
                    slice_along(s->values, s->axis, first, count));
}

/* The slopes of `count` chords, of which the first starts at this sample. */
static Node *chords(const Samples *s, int64_t first, int64_t count) {
    return divide(rises(s, first, count, 1), gaps_from(s, first, count));
}

/* Evenly spaced samples have no weight in their own slopes, even if they are not finite. */
static Node *inner_slopes(const Samples *s, int64_t count) {
    Node *before = gaps_from(s, 0, count);
    Node *after = gaps_from(s, 1, count);
    Node *even = divide(rises(s, 0, count, 2), add(before, after));
    if (!node_rank(s->gaps))
        return even;
    Node *weighted =
        add(multiply(chords(s, 0, count), after), multiply(chords(s, 1, count), before));
    return build_select(both(equal(before, after), is_not(is_finite(weighted))), even,
                        divide(weighted, add(before, after)));
}

/* At the end where the chord `outer` is. The chord `inner` is next to it. */
static Node *end_slope(const Samples *s, int order, int64_t outer, int64_t inner) {
    Node *chord = chords(s, outer, 1);
    if (order == 1)
        return chord;
    Node *gap = gaps_from(s, outer, 1);
    Node *share = divide(gap, add(gap, gaps_from(s, inner, 1)));
    return add(chord, multiply(subtract(chord, chords(s, inner, 1)), share));
}

frit_value *frit_finite_difference(frit_value *x, frit_value *spacing, int axis, int edge_order) {
    OpCall call = CALL("finite_difference", x, spacing);
    if (!call.graph || !call_resolve_axis(&call, &axis, node_rank(x)))
        return NULL;
    int64_t count = x->type.shape.dims[axis];
    if (!call_require(&call, edge_order == 1 || edge_order == 2, FRIT_ERROR_VALUE,
                      "the order at the edges must be 1 or 2") ||
        !call_require(&call, count > edge_order, FRIT_ERROR_VALUE,
                      "there must be more samples than the order at the edges") ||
        !call_require(&call,
                      !node_rank(spacing) || shape_equal(&spacing->type.shape, &FRIT_SHAPE(count)),
                      FRIT_ERROR_VALUE, "the spacing must be a scalar, or each sample's place"))
        return NULL;
    Node *values = as_float_array(x);
    Node *gaps = node_rank(spacing) ? frit_diff(as_float_array(spacing), 0, 1) : spacing;
    Samples s = {values, axis, convert(&call, gaps, frit_value_dtype(values))};
    if (!s.values || !s.gaps)
        return NULL;
    Node *pieces[] = {end_slope(&s, edge_order, 0, 1), inner_slopes(&s, count - 2),
                      end_slope(&s, edge_order, count - 2, count - 3)};
    return as_made_from(build_concat(pieces, COUNT_OF(pieces), axis), &x, 1);
}
