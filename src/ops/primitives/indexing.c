/* XLA's gather and dynamic slices. They pick windows, where frit's gather indexes the first axes
 * and takes the rest whole. So each other axis gets an index too: the start of the window, plus a
 * count along it. The axes then come out in the order wanted, and nothing is transposed. */
#include "ops/primitives/primitives.h"

static Node *as_start(Node *index) {
    Scalar known = 0;
    if (index && index->type.dtype != FRIT_UINT64 && node_is_filled(index, &known))
        return build_filled(index->graph, (Type){FRIT_INT64, index->type.shape},
                            (Scalar)scalar_to_int(index->type.dtype, known));
    if (frit_value_dtype(index) == FRIT_UINT64)
        index = smaller(index, bits_like(index, INT64_MAX));
    return build_cast(index, FRIT_INT64);
}

/* JAX joins the components of an index only for this to part them again. */
static Node *component_of(Node *indices, int axis, int component) {
    int64_t start = 0;
    bool is_joined = indices->op == OP_CONCAT && indices->concat.axis == axis;
    for (int i = 0; is_joined && i < indices->operand_count; i++) {
        int64_t extent = indices->operands[i]->type.shape.dims[axis];
        if (component < start + extent)
            return slice_along(indices->operands[i], axis, component - start, 1);
        start += extent;
    }
    return axis < node_rank(indices) ? slice_along(indices, axis, component, 1) : indices;
}

/* The axis that is number `n` among those of a set. */
static int nth_axis(AxisSet axes, int n) {
    for (; n; n--)
        axes &= axes - 1;
    return __builtin_ctz(axes);
}

static bool resolve_indexing(const OpCall *call, const Node *indices, frit_xla_indexing *g) {
    int rank = node_rank(call->operands[0]);
    int vector = g->index_vector_axis;
    if (!call_require(call, dtype_is(indices->type.dtype, KIND_INTEGER), FRIT_ERROR_TYPE,
                      "the indices must be integers") ||
        !call_require(call, vector >= 0 && vector <= node_rank(indices), FRIT_ERROR_VALUE,
                      "the axis of the index vector is out of range"))
        return false;
    bool has_vector = vector < node_rank(indices);
    int64_t picked_rank = (int64_t)node_rank(indices) - has_vector + g->window_axes.count;
    if (!call_check_rank(call, picked_rank) ||
        !call_resolve_axes(call, &g->window_axes, (int)max64(picked_rank, 0)) ||
        !call_resolve_axes(call, &g->collapsed_axes, rank) ||
        !call_resolve_axes(call, &g->indexed_axes, rank) ||
        !call_resolve_axes(call, &g->array_batch_axes, rank) ||
        !call_resolve_axes(call, &g->index_batch_axes, node_rank(indices)))
        return false;
    AxisSet batch = axis_set(&g->array_batch_axes);
    bool agree =
        g->window_axes.count == picked_rank - node_rank(indices) + has_vector &&
        g->window_axes.count + g->collapsed_axes.count + g->array_batch_axes.count == rank &&
        !(batch & (axis_set(&g->collapsed_axes) | axis_set(&g->indexed_axes))) &&
        g->indexed_axes.count == (has_vector ? indices->type.shape.dims[vector] : 1) &&
        g->index_batch_axes.count == g->array_batch_axes.count &&
        !axis_in(axis_set(&g->index_batch_axes), vector);
    return call_require(call, agree, FRIT_ERROR_VALUE, "the lists of axes do not agree");
}

bool describe_windows(const OpCall *call, Node *indices, const frit_xla_indexing *indexing,
                      const Shape *sizes, const Shape *picked, PickedWindows *w) {
    if (!call_require(call, indexing, FRIT_ERROR_VALUE, "the indexing is NULL") ||
        !call_check_list(call, "indices", &indices, 1))
        return false;
    frit_xla_indexing g = *indexing;
    if (!resolve_indexing(call, indices, &g))
        return false;
    Shape batch = shape_without(&indices->type.shape, 1U << g.index_vector_axis);
    Shape array = call->operands[0]->type.shape;
    *w = (PickedWindows){array, shape_with_units(array, all_axes(array.rank)), batch,
                         .within = axis_set(&g.window_axes)};
    AxisSet dropped = axis_set(&g.collapsed_axes) | axis_set(&g.array_batch_axes);
    bool fits = true;
    for (int axis = 0, n = 0; axis < array.rank; axis++) {
        int along = w->along[axis] = axis_in(dropped, axis) ? -1 : nth_axis(w->within, n++);
        if (along < 0)
            continue;
        int64_t size = w->sizes.dims[axis] = sizes ? sizes->dims[axis] : picked->dims[along];
        w->picked = shape_with_axis(w->picked, along, size);
        fits &= size >= 0 && size <= array.dims[axis];
    }
    for (int i = 0; i < g.array_batch_axes.count; i++) {
        int lane = g.index_batch_axes.axes[i] - (g.index_batch_axes.axes[i] > g.index_vector_axis);
        w->lanes |= 1U << lane;
        w->along[g.array_batch_axes.axes[i]] = nth_axis(~w->within, lane);
        fits &= batch.dims[lane] == array.dims[g.array_batch_axes.axes[i]];
    }
    for (int i = 0; i < g.indexed_axes.count; i++)
        w->starts[g.indexed_axes.axes[i]] =
            as_start(build_reshape(component_of(indices, g.index_vector_axis, i), batch));
    fits &= sizes ? sizes->rank == array.rank : shape_equal(picked, &w->picked);
    return call_require(call, fits, FRIT_ERROR_VALUE, "the windows do not fit the array") &&
           call_check_type(call, (Type){.shape = w->picked}) && !call->graph->status;
}

/* The operands of frit's gather or scatter. */
typedef struct Places {
    Node *array; /* with at least one axis */
    Node *indices[FRIT_MAX_RANK];
    int count;
    Shape picked; /* without the axes of extent 1 that the indices would have */
} Places;

/* Whether the window starts at a place that is known now, which is then clamped. */
static bool known_start(const PickedWindows *w, int axis, int64_t *start) {
    Scalar known = 0;
    bool is_known = !w->starts[axis] || is_whole(w, axis) || known_scalar(w->starts[axis], &known);
    *start = clamp64((int64_t)known, 0, max64(w->array.dims[axis] - w->sizes.dims[axis], 0));
    return is_known;
}

/* Whether there is one window, at a known place. It is then an ordinary slice. */
static bool is_fixed(const PickedWindows *w, Selection *part) {
    *part = (Selection){spacing_dense(), w->sizes, {0}};
    bool is_known = axes_elements(&w->picked, ~w->within) == 1 && shape_elements(&w->array);
    for (int axis = 0; axis < w->array.rank; axis++)
        is_known &= known_start(w, axis, &part->spacing.start[axis]);
    return is_known;
}

/* The index on one axis of the array. `listed` is the axis of `type` that runs along it, or -1. A
 * range that is known is a slice of an iota, as ir/graph/part.h explains. */
static Node *index_along(Graph *graph, const PickedWindows *w, int axis, Type type, int listed,
                         Shape each_start) {
    int64_t first = 0;
    if (known_start(w, axis, &first)) {
        if (listed < 0)
            return build_filled(graph, type, (Scalar)first);
        int64_t count = type.shape.dims[listed];
        type.shape.dims[listed] += first;
        return slice_along(build_iota(graph, type, listed), listed, first, count);
    }
    Node *start = w->starts[axis];
    if (listed >= 0)
        start = at_most(at_least(start, 0), (double)(w->array.dims[axis] - w->sizes.dims[axis]));
    start = build_broadcast(build_reshape(start, each_start), type.shape);
    return listed < 0 ? start : add(start, build_iota(graph, type, listed));
}

static Places find_places(Node *x, const PickedWindows *w) {
    Places p = {w->array.rank ? x : build_reshape(x, FRIT_SHAPE(1)), .count = w->array.rank};
    int listed = w->picked.rank;
    for (; p.count > 1 && listed && w->along[p.count - 1] == listed - 1 &&
           axis_in(w->within, listed - 1) && is_whole(w, p.count - 1);
         listed--)
        p.count--;
    AxisSet units = 0;
    for (int axis = 0; axis < listed; axis++)
        units |= (AxisSet)(w->picked.dims[axis] == 1) << axis;
    AxisSet unlisted = units | ~all_axes(listed);
    Shape each_start = shape_with_units(w->picked, w->within);
    Type type = {FRIT_INT64, shape_without(&w->picked, unlisted)};
    for (int axis = 0; axis < p.count; axis++) {
        int along = w->along[axis];
        bool runs = along >= 0 && !axis_in(units, along);
        p.indices[axis] =
            index_along(x->graph, w, axis, type,
                        runs ? along - __builtin_popcount(units & all_axes(along)) : -1,
                        shape_without(&each_start, unlisted));
    }
    if (!p.count)
        p.indices[p.count++] = build_filled(x->graph, type, 0);
    p.picked = shape_without(&w->picked, units);
    return p;
}

Node *read_windows(Node *x, const PickedWindows *w) {
    if (!x)
        return NULL;
    Selection part;
    if (is_fixed(w, &part))
        return build_reshape(build_slice(x, &part.spacing, part.shape), w->picked);
    Places p = find_places(x, w);
    return build_reshape(build_gather(p.array, p.indices, p.count), w->picked);
}

Node *write_windows(Op combine, Node *x, const PickedWindows *w, Node *updates) {
    if (!x)
        return NULL;
    Selection part;
    if (is_fixed(w, &part) && (combine == OP_SELECT || !suits_scatter(&part, &w->array))) {
        updates = build_reshape(updates, part.shape);
        if (combine != OP_SELECT)
            updates = xla_combine(combine, build_slice(x, &part.spacing, part.shape), updates);
        return replace_part(x, &part, updates);
    }
    Places p = find_places(x, w);
    return build_reshape(
        scatter_into(combine, p.array, build_reshape(updates, p.picked), p.indices, p.count),
        w->array);
}

frit_value *frit_xla_gather(frit_value *x, frit_value *indices, const frit_xla_indexing *indexing,
                            frit_shape sizes) {
    OpCall call = CALL("gather", x, indices);
    PickedWindows w;
    return describe_windows(&call, indices, indexing, &sizes, NULL, &w) ? read_windows(x, &w)
                                                                        : NULL;
}

/* ---- Dynamic slices: one window ---- */

static bool describe_slice(const OpCall *call, Node *const *starts, Shape sizes, PickedWindows *w) {
    Shape array = frit_value_shape(call->operands[0]);
    if (!call_check_list(call, "starts", starts, array.rank) ||
        !call_require(call, sizes.rank == array.rank, FRIT_ERROR_VALUE, "the ranks differ"))
        return false;
    *w = (PickedWindows){array, sizes, sizes, .within = all_axes(array.rank)};
    for (int axis = 0; axis < array.rank; axis++) {
        if (sizes.dims[axis] < 0 || sizes.dims[axis] > array.dims[axis])
            return call_refuse(call, FRIT_ERROR_VALUE, "the slice does not fit the array");
        if (node_rank(starts[axis]) || !dtype_is(starts[axis]->type.dtype, KIND_INTEGER))
            return call_refuse(call, FRIT_ERROR_TYPE, "the starts must be integer scalars");
        w->along[axis] = axis;
        w->starts[axis] = as_start(starts[axis]);
    }
    return !call->graph->status;
}

frit_value *frit_xla_dynamic_slice(frit_value *x, frit_value *const *starts, frit_shape sizes) {
    OpCall call = CALL("dynamic_slice", x);
    PickedWindows w;
    return describe_slice(&call, starts, sizes, &w) ? read_windows(x, &w) : NULL;
}

frit_value *frit_xla_dynamic_update_slice(frit_value *x, frit_value *update,
                                          frit_value *const *starts) {
    OpCall call = CALL("dynamic_update_slice", x, update);
    PickedWindows w;
    if (!describe_slice(&call, starts, frit_value_shape(update), &w) ||
        !call_require(&call, x->type.dtype == update->type.dtype, FRIT_ERROR_TYPE,
                      "the element types differ"))
        return NULL;
    return write_windows(OP_SELECT, x, &w, update);
}
