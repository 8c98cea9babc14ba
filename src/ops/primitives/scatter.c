/* XLA's scatter. It drops a window that is out of range, where frit's clamps it. So such a window
 * is given updates that change nothing, and the whole still costs only what it writes. */
#include "ops/primitives/primitives.h"

typedef struct Scattering {
    PickedWindows windows;
    Shape batch;    /* of the starts */
    AxisSet rivals; /* its axes along which two windows may meet: all but the lanes */
    Node *is_inside;
} Scattering;

static Scattering scattering_of(const PickedWindows *w, Graph *graph) {
    Scattering s = {*w, shape_without(&w->picked, w->within), 0, NULL};
    s.rivals = all_axes(s.batch.rank) & ~w->lanes;
    for (int axis = 0; axis < w->array.rank; axis++)
        if (w->starts[axis])
            s.is_inside = combine_optional(
                OP_AND, s.is_inside,
                is_in_range(w->starts[axis], w->array.dims[axis] - w->sizes.dims[axis] + 1));
    if (!s.is_inside)
        s.is_inside = build_filled(graph, (Type){FRIT_BOOL, s.batch}, true);
    return s;
}

/* Something for each window, repeated along the `within` axes of `like`. */
static Node *across(Node *x, const Node *like, AxisSet within) {
    return like ? spread(x, like->type.shape, within) : NULL;
}

/* The entries of `x` for one window of each lane, with an extent of 1 along the rivals. `number`
 * has that shape too, less the `within` axes, and counts the windows in row-major order. */
static Node *of_window(const Scattering *s, Node *x, AxisSet within, Node *number) {
    if (!x || !node_rank(x))
        return x;
    Type type = {FRIT_INT64, x->type.shape};
    Node *indices[FRIT_MAX_RANK] = {0};
    for (int axis = type.shape.rank - 1, k = s->batch.rank - 1; axis >= 0; axis--) {
        if (axis_in(within, axis) || !axis_in(s->rivals, k--))
            continue;
        Node *extent = build_like(number, (double)type.shape.dims[axis]);
        indices[axis] = build_binary(OP_REM, number, extent);
        number = divide(number, extent);
        type.shape.dims[axis] = 1;
    }
    for (int axis = 0; axis < type.shape.rank; axis++)
        indices[axis] = indices[axis] ? spread(indices[axis], type.shape, within)
                                      : build_iota(x->graph, type, axis);
    return build_gather(x, indices, type.shape.rank);
}

/* A window that is alone in its lane writes back what is there. Among others, it could undo one of
 * them that way, so it repeats the last that is inside. */
static Node *replace_inside(const Scattering *s, Node *x, Node *updates) {
    PickedWindows w = s->windows;
    Node *is_inside = across(s->is_inside, updates, w.within);
    if (!is_inside || axes_elements(&s->batch, s->rivals) == 1)
        return write_windows(OP_SELECT, x, &w,
                             build_select(is_inside, updates, read_windows(x, &w)));
    Node *numbers = flat_positions(updates->graph, (Type){FRIT_INT64, s->batch}, s->rivals);
    Node *last = build_reduce(OP_MAX, build_select(s->is_inside, numbers, build_like(numbers, -1)),
                              s->rivals);
    last = keep_axes(last, s->batch, s->rivals);
    PickedWindows of_last = w;
    for (int axis = 0; axis < w.array.rank; axis++) {
        of_last.starts[axis] = of_window(s, w.starts[axis], 0, last);
        if (w.starts[axis])
            w.starts[axis] = build_select(s->is_inside, w.starts[axis],
                                          build_broadcast(of_last.starts[axis], s->batch));
    }
    Node *repeated = of_window(s, updates, w.within, last);
    of_last.picked = frit_value_shape(repeated);
    repeated = build_select(across(is_negative(last), repeated, w.within),
                            repeated ? read_windows(x, &of_last) : NULL, repeated);
    return write_windows(OP_SELECT, x, &w,
                         build_select(is_inside, updates, build_broadcast(repeated, w.picked)));
}

static Node *accumulate_inside(const Scattering *s, Op combine, Node *x, Node *updates) {
    if (!updates)
        return NULL;
    frit_dtype real = dtype_real(updates->type.dtype);
    /* The sum of -0 and 0 is 0. */
    Scalar identity = combine == OP_ADD && node_is_inexact(updates) ? float_bits(real).sign
                                                                    : op_identity(combine, real);
    updates = build_select(across(s->is_inside, updates, s->windows.within), updates,
                           build_filled(updates->graph, updates->type, identity));
    return write_windows(combine, x, &s->windows, updates);
}

/* Any body, where no two windows meet. It replaces the updates too. */
static void combine_apart(const Scattering *s, const Combiner *combiner, Node **arrays,
                          Node **updates) {
    Node **old = call_new_list(combiner->body.call, combiner->count);
    for (int i = 0; old && i < combiner->count; i++)
        old[i] = read_windows(arrays[i], &s->windows);
    if (old)
        combine_into(combiner, old, updates);
    for (int i = 0; i < combiner->count; i++)
        arrays[i] = replace_inside(s, arrays[i], updates[i]);
}

/* Any body: a loop takes one window of each lane at a time. */
static void combine_in_turn(const Scattering *s, const Combiner *combiner, Node **arrays,
                            Node **updates) {
    Graph *graph = combiner->body.call->graph;
    int64_t steps = axes_elements(&s->batch, s->rivals);
    Region *region = region_begin(build_int64(graph, steps), build_bool(graph, true), steps);
    Node *number = build_broadcast(region_current(region, LOOP_COUNTER),
                                   shape_with_units(s->batch, s->rivals));
    PickedWindows w = s->windows;
    for (int axis = 0; axis < w.array.rank; axis++)
        w.starts[axis] = of_window(s, w.starts[axis], 0, number);
    for (int i = 0; i < combiner->count; i++) {
        arrays[i] = region_carry(region, arrays[i]);
        updates[i] = of_window(s, updates[i], w.within, number);
    }
    if (!graph->status) {
        w.picked = updates[0]->type.shape;
        Scattering one = scattering_of(&w, graph);
        combine_apart(&one, combiner, arrays, updates);
    }
    for (int i = 0; i < combiner->count; i++)
        region_set_next(region, LOOP_FIRST_VALUE + i, arrays[i]);
    Node *loop = region_end(region);
    for (int i = 0; i < combiner->count; i++)
        arrays[i] = build_result(loop, LOOP_FIRST_VALUE + i);
}

/* Whether each lane has one window, at a place that is not known, which takes either the whole of
 * an axis or one position; and it is no small part. Such is a solver's store of one of its stages.
 */
static bool suits_selection(const Scattering *s) {
    const PickedWindows *w = &s->windows;
    bool moves = false;
    for (int axis = 0; axis < w->array.rank; axis++) {
        if (is_whole(w, axis))
            continue;
        if (w->sizes.dims[axis] > 1)
            return false;
        moves |= w->starts[axis] && !w->starts[axis]->filler;
    }
    return moves && axes_elements(&s->batch, s->rivals) == 1 &&
           !is_small_part(shape_elements(&w->picked), &w->array);
}

/* What is shaped as the updates are, or as the starts, on the axes of the array. */
static Node *over_array(const PickedWindows *w, Node *x, AxisSet lacked) {
    x = keep_axes(x, w->picked, lacked);
    frit_axes axes = {0};
    AxisSet placed = 0;
    for (int along = 0; along < w->picked.rank; along++) {
        for (int axis = 0; axis < w->array.rank; axis++) {
            if (w->along[axis] == along) {
                axes.axes[axes.count++] = axis;
                placed |= 1U << along;
            }
        }
    }
    Shape shape = frit_value_shape(x);
    return frit_xla_broadcast_in_dim(build_reshape(x, shape_without(&shape, ~placed)), w->array,
                                     axes);
}

/* One pass over the array, which fuses with its neighbours. */
static void combine_by_selection(const Scattering *s, const Combiner *combiner, Node **arrays,
                                 Node **updates) {
    const PickedWindows *w = &s->windows;
    Node *is_hit = over_array(w, s->is_inside, w->within);
    for (int axis = 0; axis < w->array.rank; axis++) {
        bool is_lane = w->along[axis] >= 0 && !axis_in(w->within, w->along[axis]);
        if (is_lane || is_whole(w, axis))
            continue;
        Type type = {position_dtype(w->array.dims[axis]), w->array};
        Node *places = build_iota(combiner->body.call->graph, type, axis);
        Node *start = w->starts[axis]
                          ? over_array(w, build_cast(w->starts[axis], type.dtype), w->within)
                          : zeros_like(places);
        is_hit = both(is_hit, equal(places, start));
    }
    for (int i = 0; i < combiner->count; i++)
        updates[i] = over_array(w, updates[i], 0);
    if (combiner->count > 1 || combiner->op != OP_SELECT)
        combine_into(combiner, arrays, updates);
    for (int i = 0; i < combiner->count; i++)
        arrays[i] = build_select(is_hit, updates[i], arrays[i]);
}

void scatter_combining(const Combiner *combiner, const PickedWindows *windows, bool is_unique,
                       Node **arrays, Node **updates) {
    if (!shape_elements(&windows->picked) || !shape_elements(&windows->array))
        return;
    Scattering s = scattering_of(windows, combiner->body.call->graph);
    Op op = combiner->count == 1 ? combiner->op : OP_COUNT;
    if (suits_selection(&s))
        combine_by_selection(&s, combiner, arrays, updates);
    else if (op == OP_SELECT)
        arrays[0] = replace_inside(&s, arrays[0], updates[0]);
    else if (op == OP_SUB)
        arrays[0] = accumulate_inside(&s, OP_ADD, arrays[0], negate(updates[0]));
    else if (is_monoid(combiner) && (op == OP_ADD || !node_is_complex(arrays[0])))
        arrays[0] = accumulate_inside(&s, op, arrays[0], updates[0]);
    else if (is_unique || axes_elements(&s.batch, s.rivals) == 1)
        combine_apart(&s, combiner, arrays, updates);
    else
        combine_in_turn(&s, combiner, arrays, updates);
}

void frit_xla_scatter(frit_value **arrays, frit_value *const *updates, int count,
                      frit_value *indices, const frit_xla_indexing *indexing, frit_xla_body body) {
    OpCall call = call_on_arrays("scatter", arrays, count);
    Node **changes =
        check_partners(&call, "updates", updates, NULL) ? call_new_list(&call, count) : NULL;
    PickedWindows windows;
    Combiner combiner;
    if (changes &&
        describe_windows(&call, indices, indexing, NULL, &updates[0]->type.shape, &windows) &&
        combiner_make(&combiner, &call, body, arrays, count)) {
        for (int i = 0; i < count; i++)
            changes[i] = updates[i];
        scatter_combining(&combiner, &windows, indexing->is_unique, arrays, changes);
    }
    clear_on_failure(&call, arrays, count);
}
