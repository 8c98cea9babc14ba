/* XLA's reduction over windows, which is also how it writes a running total; and its
 * select_and_scatter, which is the gradient of a max pool. */
#include "ir/routine/routine.h"
#include "ops/primitives/primitives.h"

enum { MOST_UNROLLED_TAPS = 32 }; /* a pool of 5 by 5. A window with more takes a loop. */

static bool place_windows(const OpCall *call, const frit_xla_window *windows, Shape *positions) {
    *positions = call->operands[0]->type.shape;
    if (!call_require(call, windows || !positions->rank, FRIT_ERROR_VALUE, "the windows are NULL"))
        return false;
    for (int axis = 0; axis < positions->rank; axis++)
        if (!call_require(call, windows[axis].size > 0, FRIT_ERROR_VALUE, "a window is empty") ||
            !place_window(call, &windows[axis], positions->dims[axis], &positions->dims[axis]))
            return false;
    return call_check_type(call, (Type){.shape = *positions});
}

static Sliding sliding_of(const frit_xla_window *w) {
    return (Sliding){w->stride, w->dilation, 0};
}

static Node *framed(Node *x, Node *filler, int axis, const frit_xla_window *w, int64_t positions) {
    return pad_axis(x, filler, axis, w->base_dilation, w->low,
                    sliding_reach(sliding_of(w), positions, w->size));
}

/* The axis of a framed array becomes the positions. Unless there is one tap, the taps follow it. */
static Node *slid(Node *x, int axis, const frit_xla_window *w, int64_t positions) {
    if (!x || w->size > 1)
        return build_window(x, axis, sliding_of(w), positions, w->size);
    Spacing spacing = spacing_dense();
    Shape shape = x->type.shape;
    spacing.step[axis] = w->stride;
    shape.dims[axis] = positions;
    return build_slice(x, &spacing, shape);
}

/* ---- Running totals ---- */

/* Whether each window reaches from one end of the axis to its own position. */
static bool is_running(const frit_xla_window *w, int64_t extent) {
    return extent > 1 && w->size == extent && w->stride == 1 && w->dilation == 1 &&
           w->base_dilation == 1 && w->low + w->high == extent - 1 && (!w->low || !w->high);
}

/* Hillis and Steele's scan: each round takes in as many elements again. */
static void run_by_doubling(const Combiner *combiner, Node **arrays, int axis, bool is_backward) {
    int count = combiner->count;
    int64_t extent = frit_value_shape(arrays[0]).dims[axis];
    Node **pairs = call_new_list(combiner->body.call, 2 * count);
    for (int64_t gap = 1; pairs && gap < extent; gap *= 2) {
        for (int i = 0; i < 2 * count; i++)
            pairs[i] = slice_along(arrays[i % count], axis, i < count ? 0 : gap, extent - gap);
        combine_into(combiner, pairs, pairs + count);
        for (int i = 0; i < count; i++) {
            Node *done = slice_along(arrays[i], axis, is_backward ? extent - gap : 0, gap);
            Node *pieces[] = {done, pairs[count + i], done};
            arrays[i] = build_concat(pieces + is_backward, 2, axis);
        }
    }
}

static void run_along(const Combiner *combiner, Node **arrays, int axis, bool is_backward) {
    static const ScanMode modes[OP_COUNT] = {
        [OP_ADD] = SCAN_ADD, [OP_MUL] = SCAN_MUL, [OP_MAX] = SCAN_MAX, [OP_MIN] = SCAN_MIN};
    Node *x = arrays[0];
    if (!x || !is_monoid(combiner) || node_is_complex(x)) {
        run_by_doubling(combiner, arrays, axis, is_backward);
        return;
    }
    x = build_scan(modes[combiner->op], is_backward ? reverse_along(x, axis) : x, axis);
    arrays[0] = is_backward ? reverse_along(x, axis) : x;
}

/* A running total never meets its padding, so that must change nothing. For a body that frit does
 * not know, XLA takes that for granted of an initial value, and so does this. */
static bool may_skip_padding(const Combiner *combiner, const Node *initial) {
    Scalar value = 0;
    return !is_monoid(combiner) ||
           (known_scalar(initial, &value) &&
            value == op_identity(combiner->op, dtype_real(initial->type.dtype)));
}

/* ---- Reductions ---- */

/* Windows that overlap much are reduced an axis at a time, so that the work grows with their side
 * and not with their area. */
static void reduce_windows(const Combiner *combiner, Node **arrays, Node *const *initial,
                           const frit_xla_window *windows, const Shape *positions) {
    AxisSet running = 0;
    for (int axis = 0; axis < positions->rank; axis++) {
        const frit_xla_window *w = &windows[axis];
        if (is_running(w, frit_value_shape(arrays[0]).dims[axis]) &&
            may_skip_padding(combiner, initial[0]))
            running |= 1U << axis;
        for (int i = 0; !axis_in(running, axis) && i < combiner->count; i++)
            arrays[i] = framed(arrays[i], initial[i], axis, w, positions->dims[axis]);
    }
    AxisSet taps = 0;
    for (int axis = positions->rank; axis-- > 0;) {
        const frit_xla_window *w = &windows[axis];
        if (axis_in(running, axis)) {
            run_along(combiner, arrays, axis, !w->low);
            continue;
        }
        for (int i = 0; i < combiner->count; i++)
            arrays[i] = slid(arrays[i], axis, w, positions->dims[axis]);
        taps = w->size > 1 ? taps << 1 | 2U << axis : taps;
        if (w->size > 2 * w->stride || frit_value_shape(arrays[0]).rank == FRIT_MAX_RANK) {
            reduce_arrays(combiner, arrays, taps);
            taps = 0;
        }
    }
    reduce_arrays(combiner, arrays, taps);
    include_initial(combiner, initial, arrays);
}

void frit_xla_reduce_window(frit_value **arrays, frit_value *const *initial, int count,
                            const frit_xla_window *windows, frit_xla_body body) {
    OpCall call = call_on_arrays("reduce_window", arrays, count);
    Combiner combiner;
    Shape positions;
    if (check_partners(&call, "initial values", initial, &FRIT_SCALAR) &&
        place_windows(&call, windows, &positions) &&
        combiner_make(&combiner, &call, body, arrays, count)) {
        if (shape_elements(&positions))
            reduce_windows(&combiner, arrays, initial, windows, &positions);
        for (int i = 0; !shape_elements(&positions) && i < count; i++)
            arrays[i] = build_broadcast(initial[i], positions);
    }
    clear_on_failure(&call, arrays, count);
}

/* ---- Selecting and scattering ---- */

typedef struct Selector {
    ScalarBody body;
    bool is_relation; /* as the gradient of a pool has; if not, the body is closed */
    frit_xla_relation relation;
    const frit_xla_window *windows;
    Shape positions, taps;
    /* Both are framed. The second says what is not padding, and is NULL if nothing is. */
    Node *values, *is_real;
} Selector;

/* For each window, the element chosen so far and the number of its tap, which is -1 at first. */
typedef struct Choice {
    Node *value, *tap;
} Choice;

static bool trace_selector(Selector *s, const OpCall *call, frit_xla_body source) {
    Node **keeps = body_open(&s->body, call, source, call->operands, 1, true)
                       ? body_trace(&s->body, s->body.parameters, NULL, 1)
                       : NULL;
    for (frit_xla_relation r = FRIT_XLA_GE; keeps && !s->is_relation && r <= FRIT_XLA_LT; r++) {
        s->relation = r;
        s->is_relation = *keeps == xla_compare(s->body.parameters[0], s->body.parameters[1], r);
    }
    body_close(&s->body, keeps, 1);
    return !call->graph->status;
}

/* Where each window has a tap, along one axis. `tap` is a scalar, or has one for each window. */
static Node *tap_offset(const Selector *s, Node *tap, int axis) {
    int64_t period = axes_elements(&s->taps, ~all_axes(axis + 1));
    int64_t count = s->taps.dims[axis];
    int64_t dilation = s->windows[axis].dilation;
    Scalar known = 0;
    if (tap && !node_rank(tap) && node_is_filled(tap, &known))
        return build_int64(tap->graph, (int64_t)known / period % count * dilation);
    Node *along = build_binary(OP_REM, divide(tap, build_like(tap, (double)period)),
                               build_like(tap, (double)count));
    return scale(build_cast(along, FRIT_INT64), (double)dilation);
}

/* The elements of a framed array that one tap has. */
static Node *at_tap(const Selector *s, Node *x, Node *tap) {
    Node *starts[FRIT_MAX_RANK] = {0};
    Spacing spacing = spacing_dense();
    Shape reach = s->positions;
    for (int axis = 0; axis < reach.rank; axis++) {
        starts[axis] = tap_offset(s, tap, axis);
        spacing.step[axis] = s->windows[axis].stride;
        reach.dims[axis] = (reach.dims[axis] - 1) * spacing.step[axis] + 1;
    }
    return build_slice(frit_xla_dynamic_slice(x, starts, reach), &spacing, s->positions);
}

static Choice consider(const Selector *s, Choice so_far, Node *tap) {
    Node *pair[] = {so_far.value, at_tap(s, s->values, tap)};
    Node **answer = s->is_relation ? NULL : body_apply(&s->body, pair);
    Node *takes = is_not(answer ? *answer : xla_compare(pair[0], pair[1], s->relation));
    if (s->is_real)
        takes = both(at_tap(s, s->is_real, tap), either(takes, is_negative(so_far.tap)));
    return (Choice){build_select(takes, pair[1], pair[0]),
                    build_select(takes, spread_like(tap, so_far.tap), so_far.tap)};
}

/* The taps are taken in order, since a selection such as `>=` is not associative among NaNs. */
static Node *choose_taps(const Selector *s, Graph *graph) {
    int64_t count = shape_elements(&s->taps);
    Node *first = build_int64(graph, 0);
    Choice c = {at_tap(s, s->values, first),
                build_filled(graph, (Type){position_dtype(count), s->positions}, 0)};
    if (s->is_real)
        c.tap = build_select(at_tap(s, s->is_real, first), c.tap, build_like(c.tap, -1));
    for (int64_t tap = 1; count <= MOST_UNROLLED_TAPS && tap < count; tap++)
        c = consider(s, c, build_int64(graph, tap));
    if (count <= MOST_UNROLLED_TAPS)
        return c.tap;
    Region *region =
        region_begin(build_int64(graph, count - 1), build_bool(graph, true), count - 1);
    c.value = region_carry(region, c.value);
    c.tap = region_carry(region, c.tap);
    c = consider(s, c, offset_by(region_current(region, LOOP_COUNTER), 1));
    region_set_next(region, LOOP_FIRST_VALUE, c.value);
    region_set_next(region, LOOP_FIRST_VALUE + 1, c.tap);
    return build_result(region_end(region), LOOP_FIRST_VALUE + 1);
}

/* The transpose of taking the windows, which needs no scatter. NULL if they have too many axes. */
static Node *add_to_chosen(const Selector *s, Node *chosen, Node *source, const Shape *shape) {
    Shape patches = s->positions;
    AxisSet taps = 0;
    for (int axis = shape->rank; axis-- > 0;) {
        if (s->taps.dims[axis] == 1)
            continue;
        if (patches.rank == FRIT_MAX_RANK)
            return NULL;
        patches = shape_with_axis(patches, axis + 1, s->taps.dims[axis]);
        taps = taps << 1 | 2U << axis;
    }
    Node *numbers = flat_positions(source->graph, (Type){frit_value_dtype(chosen), patches}, taps);
    Node *sums =
        masked(equal(numbers, spread(chosen, patches, taps)), spread(source, patches, taps));
    Node *zero = build_scalar(source->graph, source->type.dtype, 0);
    for (int axis = 0; axis < shape->rank; axis++) {
        const frit_xla_window *w = &s->windows[axis];
        sums = w->size > 1 ? overlap_add(sums, axis, (Sliding){w->stride, w->dilation, w->low},
                                         shape->dims[axis])
                           : pad_axis(sums, zero, axis, w->stride, -w->low, shape->dims[axis]);
    }
    return sums;
}

/* A window of nothing but padding has no tap, and is then out of range along every axis. */
static Node *scatter_to_chosen(const Selector *s, const Combiner *combiner, Node *chosen,
                               Node *source, Node *result) {
    Shape shape = frit_value_shape(result);
    PickedWindows w = {shape, shape_with_units(shape, all_axes(shape.rank)), s->positions,
                       .within = 0};
    for (int axis = 0; axis < shape.rank; axis++) {
        Node *position = build_iota(source->graph, (Type){FRIT_INT64, s->positions}, axis);
        Node *place = add(scale(position, (double)s->windows[axis].stride),
                          offset_by(tap_offset(s, chosen, axis), (double)-s->windows[axis].low));
        w.along[axis] = -1;
        w.starts[axis] = build_select(is_negative(chosen), build_like(place, -1), place);
    }
    if (!source->graph->status)
        scatter_combining(combiner, &w, false, &result, &source);
    return result;
}

frit_value *frit_xla_select_and_scatter(frit_value *x, frit_value *source, frit_value *initial,
                                        const frit_xla_window *windows, frit_xla_body select,
                                        frit_xla_body scatter) {
    OpCall call = CALL("select_and_scatter", x, source, initial);
    Selector s = {.windows = windows, .values = x};
    Combiner combiner;
    if (!call.graph || !place_windows(&call, windows, &s.positions) ||
        !call_require(&call,
                      !node_rank(initial) &&
                          type_equal(&source->type, &(Type){initial->type.dtype, s.positions}),
                      FRIT_ERROR_TYPE,
                      "it takes an element for each window, and an initial scalar") ||
        !trace_selector(&s, &call, select) || !combiner_make(&combiner, &call, scatter, &source, 1))
        return NULL;
    Node *result = build_broadcast(initial, x->type.shape);
    if (!node_elements(source) || !node_elements(x))
        return result;
    s.taps = x->type.shape;
    Node *is_real = build_filled(call.graph, (Type){FRIT_BOOL, x->type.shape}, true);
    for (int axis = 0; axis < node_rank(x); axis++) {
        if (windows[axis].base_dilation != 1)
            return call_fail(&call, FRIT_ERROR_VALUE, "a window has a base dilation");
        int64_t positions = s.positions.dims[axis];
        s.taps.dims[axis] = windows[axis].size;
        s.values = framed(s.values, build_scalar(call.graph, x->type.dtype, 0), axis,
                          &windows[axis], positions);
        is_real = framed(is_real, build_bool(call.graph, false), axis, &windows[axis], positions);
    }
    if (!is_real || !call_check_type(&call, (Type){.shape = s.taps}))
        return NULL;
    s.is_real = is_real->filler ? NULL : is_real;
    Node *chosen = choose_taps(&s, call.graph);
    Node *sums = combiner.op == OP_ADD ? add_to_chosen(&s, chosen, source, &x->type.shape) : NULL;
    if (!sums)
        return scatter_to_chosen(&s, &combiner, chosen, source, result);
    include_initial(&combiner, &initial, &sums);
    return sums;
}
