/* NumPy's x[...] in general. Positions and ranges become one slice, whose axes that arrays index
 * are moved to the front, for one gather, scatter or select. A small part is instead changed where
 * it lies, by one scatter into the whole array. */
#include "ops/array/array.h"

#include <inttypes.h>

/* A list of subscripts, resolved against the call's first operand. */
typedef struct Subscripting {
    Selection part;
    AxisSet ranged;  /* the axes that reach the result */
    AxisSet indexed; /* the axes that arrays pick from */
    Node *indices[FRIT_MAX_RANK];
    int index_count;
    Node *mask;
    int array_count;   /* of masks and arrays of indices */
    Shape picked;      /* of the arrays, broadcast together; [1] stands for a mask's elements */
    Shape result;      /* lacks the axes of `picked` until the list has been read */
    int place;         /* how many axes of the result precede those of `picked` */
    int ranges_before; /* the same, not counting new axes */
} Subscripting;

static bool is_mask(const frit_subscript *subscript) {
    return subscript->kind == FRIT_SUBSCRIPT_ARRAY && subscript->array->type.dtype == FRIT_BOOL;
}

static bool picks_elements(const frit_subscript *subscript) {
    return subscript->kind == FRIT_SUBSCRIPT_POSITION || subscript->kind == FRIT_SUBSCRIPT_ARRAY;
}

/* Checks each subscript, and stores how many axes none of them names. */
static bool count_unnamed(const OpCall *call, const frit_subscript *subscripts, int count,
                          int *unnamed) {
    int64_t named = 0;
    int ellipses = 0;
    for (int i = 0; i < count; i++) {
        const frit_subscript *subscript = &subscripts[i];
        if ((unsigned)subscript->kind > FRIT_SUBSCRIPT_ELLIPSIS)
            return call_refuse(call, FRIT_ERROR_VALUE, "subscript %d is of no kind", i);
        if (subscript->kind == FRIT_SUBSCRIPT_ARRAY &&
            !call_check_list(call, "arrays of a subscript", &subscript->array, 1))
            return false;
        if (subscript->kind == FRIT_SUBSCRIPT_ELLIPSIS)
            ellipses++;
        else if (subscript->kind != FRIT_SUBSCRIPT_NEW_AXIS)
            named += is_mask(subscript) ? node_rank(subscript->array) : 1;
    }
    if (named > node_rank(call->operands[0]))
        return call_refuse(call, FRIT_ERROR_INDEX, "too many indices: %" PRId64, named);
    *unnamed = node_rank(call->operands[0]) - (int)named;
    return call_require(call, ellipses < 2, FRIT_ERROR_INDEX, "there is more than one ellipsis");
}

static bool insert_axis(const OpCall *call, Shape *shape, int place, int64_t extent) {
    if (!call_check_rank(call, shape->rank + 1))
        return false;
    *shape = shape_with_axis(*shape, place, extent);
    return true;
}

/* Each of the next four reads one subscript at `*axis`, and moves past the axes that it names. */

static bool read_ranges(const OpCall *call, Subscripting *access, int *axis, frit_range range,
                        int count) {
    for (int end = *axis + count; *axis < end; ++*axis) {
        access->ranged |= 1U << *axis;
        if (!select_range(call, &access->part, *axis, range) ||
            !insert_axis(call, &access->result, access->result.rank,
                         access->part.shape.dims[*axis]))
            return false;
    }
    return true;
}

static bool read_position(const OpCall *call, Subscripting *access, int *axis, int64_t position) {
    int64_t extent = access->part.shape.dims[*axis];
    if (position < -extent || position >= extent)
        return call_refuse(call, FRIT_ERROR_INDEX, "index %" PRId64 " is out of range for axis %d",
                           position, *axis);
    access->part.spacing.start[*axis] = floor_mod(position, extent);
    access->part.shape.dims[(*axis)++] = 1;
    return true;
}

static bool read_indices(const OpCall *call, Subscripting *access, int *axis, Node *indices) {
    if (!dtype_is(indices->type.dtype, KIND_INTEGER))
        return call_refuse(call, FRIT_ERROR_INDEX, "an array of indices holds integers, not %s",
                           frit_dtype_name(indices->type.dtype));
    Shape picked = access->picked;
    if (frit_broadcast_shapes(picked, indices->type.shape, &access->picked))
        return call_refuse(call, FRIT_ERROR_INDEX, "indices of shapes %s and %s do not broadcast",
                           shape_text(&picked).chars, shape_text(&indices->type.shape).chars);
    access->indexed |= 1U << *axis;
    access->indices[access->index_count++] = resolve_indices(call, indices, (*axis)++);
    return true;
}

static bool read_mask(const OpCall *call, Subscripting *access, int *axis, Node *mask) {
    AxisSet axes = all_axes(node_rank(mask)) << *axis;
    Shape covered = shape_without(&access->part.shape, ~axes);
    const Shape *shape = &mask->type.shape;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] && shape->dims[i] != covered.dims[i])
            return call_refuse(call, FRIT_ERROR_INDEX,
                               "a mask of shape %s does not match axes of %s",
                               shape_text(shape).chars, shape_text(&covered).chars);
    *axis += node_rank(mask);
    access->indexed |= axes;
    /* An empty axis matches any, and picks nothing. */
    access->mask =
        node_elements(mask) ? mask : build_filled(call->graph, (Type){FRIT_BOOL, covered}, 0);
    access->picked = FRIT_SHAPE(1);
    return true;
}

static const frit_range whole_axis = {0, INT64_MAX, 1};

static bool read_subscript(const OpCall *call, Subscripting *access, int *axis,
                           const frit_subscript *subscript, int unnamed) {
    switch (subscript->kind) {
    case FRIT_SUBSCRIPT_POSITION:
        return read_position(call, access, axis, subscript->position);
    case FRIT_SUBSCRIPT_RANGE:
        return read_ranges(call, access, axis, subscript->range, 1);
    case FRIT_SUBSCRIPT_ELLIPSIS:
        return read_ranges(call, access, axis, whole_axis, unnamed);
    case FRIT_SUBSCRIPT_NEW_AXIS:
        return insert_axis(call, &access->result, access->result.rank, 1);
    default:
        access->array_count++;
        return is_mask(subscript) ? read_mask(call, access, axis, subscript->array)
                                  : read_indices(call, access, axis, subscript->array);
    }
}

static bool resolve_access(const OpCall *call, const frit_subscript *subscripts, int count,
                           Subscripting *access) {
    int unnamed = 0;
    if (!call_require(call, count >= 0 && (subscripts || !count), FRIT_ERROR_VALUE,
                      "the list of subscripts is NULL, or its length negative") ||
        !count_unnamed(call, subscripts, count, &unnamed))
        return false;
    *access = (Subscripting){
        .part = {.spacing = spacing_dense(), .shape = call->operands[0]->type.shape}};
    int axis = 0;
    for (int i = 0, runs = 0; i < count; i++) {
        if (picks_elements(&subscripts[i]) && !(i && picks_elements(&subscripts[i - 1]))) {
            bool stays = ++runs == 1;
            access->place = stays ? access->result.rank : 0;
            access->ranges_before = stays ? axis : 0;
        }
        if (!read_subscript(call, access, &axis, &subscripts[i], unnamed))
            return false;
    }
    if (!read_ranges(call, access, &axis, whole_axis, access->part.shape.rank - axis) ||
        !call_require(call, !access->mask || access->array_count == 1, FRIT_ERROR_UNSUPPORTED,
                      "a mask cannot be used with another array"))
        return false;
    for (int i = 0; i < access->picked.rank; i++)
        if (!insert_axis(call, &access->result, access->place + i, access->picked.dims[i]))
            return false;
    for (int i = 0; i < access->index_count; i++)
        access->indices[i] = build_broadcast(access->indices[i], access->picked);
    return call_check_type(call, (Type){.shape = access->result}) && !call->graph->status;
}

/* The part, without the axes that positions fix. */
static Shape free_shape(const Subscripting *access) {
    return shape_without(&access->part.shape, ~(access->ranged | access->indexed));
}

/* Where the indexed axes are in that shape. */
static frit_axes indexed_axes(const Subscripting *access) {
    frit_axes axes = {0};
    for (int axis = 0, free = 0; axis < FRIT_MAX_RANK; axis++) {
        if (axis_in(access->indexed, axis))
            axes.axes[axes.count++] = free;
        free += axis_in(access->ranged | access->indexed, axis);
    }
    return axes;
}

/* The part of `x` with the indexed axes first, as a gather or scatter takes it. */
static Node *open_part(Node *x, const Subscripting *access) {
    Node *part = build_slice(x, &access->part.spacing, access->part.shape);
    frit_axes indexed = indexed_axes(access);
    return frit_moveaxis(build_reshape(part, free_shape(access)), indexed,
                         axes_from(0, indexed.count));
}

/* The inverse: a copy of `x` with this in the part's place. */
static Node *close_part(Node *x, const Subscripting *access, Node *opened) {
    frit_axes indexed = indexed_axes(access);
    Node *part = frit_moveaxis(opened, axes_from(0, indexed.count), indexed);
    return replace_part(x, &access->part, build_reshape(part, access->part.shape));
}

static Node *pick(Node *opened, const Subscripting *access) {
    return access->index_count ? build_gather(opened, access->indices, access->index_count)
                               : opened;
}

frit_value *frit_index(frit_value *x, const frit_subscript *subscripts, int count) {
    OpCall call = CALL("index", x);
    Subscripting access;
    if (!resolve_access(&call, subscripts, count, &access))
        return NULL;
    if (access.mask)
        return call_fail(&call, FRIT_ERROR_UNSUPPORTED,
                         "the shape of what a mask picks depends on the data; use where");
    Node *picked = pick(open_part(as_array(x), &access), &access);
    int rank = access.picked.rank;
    picked = frit_moveaxis(picked, axes_from(0, rank), axes_from(access.ranges_before, rank));
    return as_result(&call, build_reshape(picked, access.result));
}

/* The call's values, laid out as a scatter takes them. NumPy lets them have spare axes in front. */
static Node *arrange_values(const OpCall *call, const Subscripting *access, frit_dtype dtype) {
    Shape shape = call->operands[1]->type.shape;
    while (shape.rank > access->result.rank && shape.dims[0] == 1)
        shape = shape_without(&shape, 1);
    int masked_axis = shape.rank - access->result.rank + access->place;
    if (access->mask && masked_axis >= 0 && shape.dims[masked_axis] != 1)
        return call_fail(call, FRIT_ERROR_UNSUPPORTED,
                         "how many values a mask takes depends on the data; use where");
    Node *values = build_reshape(convert(call, call->operands[1], dtype), shape);
    values = call_broadcast(call, values, access->result);
    int rank = access->picked.rank;
    values = frit_moveaxis(values, axes_from(access->place, rank), axes_from(0, rank));
    Shape arranged = access->mask ? FRIT_SCALAR : access->picked;
    for (int axis = 0; axis < FRIT_MAX_RANK; axis++)
        if (axis_in(access->ranged, axis))
            arranged.dims[arranged.rank++] = access->part.shape.dims[axis];
    return build_reshape(values, arranged);
}

static Node *combine(frit_change change, Node *old, Node *values) {
    static Node *(*const functions[])(Node *, Node *) = {
        [FRIT_CHANGE_ADD] = frit_add,
        [FRIT_CHANGE_MULTIPLY] = frit_multiply,
        [FRIT_CHANGE_MIN] = frit_minimum,
        [FRIT_CHANGE_MAX] = frit_maximum,
    };
    return change == FRIT_CHANGE_SET ? values : functions[change](old, values);
}

static Node *change_opened(const Subscripting *access, Node *opened, frit_change change,
                           Node *values) {
    if (access->mask) {
        Shape shape = opened->type.shape;
        Node *where = spread(access->mask, shape, ~all_axes(node_rank(access->mask)));
        return build_select(where, combine(change, opened, build_broadcast(values, shape)), opened);
    }
    if (!access->index_count)
        return combine(change, opened, values);
    static const Op ops[] = {OP_SELECT, OP_ADD, OP_MUL, OP_MIN, OP_MAX}; /* by change */
    if (change == FRIT_CHANGE_ADD || shape_elements(&access->picked) > 1)
        return scatter_into(ops[change], opened, values, access->indices, access->index_count);
    return scatter_into(OP_SELECT, opened, combine(change, pick(opened, access), values),
                        access->indices, access->index_count);
}

/* The change as one scatter into `x`, or NULL if that does not suit it. */
static Node *change_in_place(Node *x, const Subscripting *access, Node *opened, frit_change change,
                             Node *values) {
    Selection part = access->part;
    for (int axis = 0, next = 0; axis < node_rank(x); axis++)
        if (axis_in(access->indexed, axis))
            part.indices[axis] = access->indices[next++];
    if (access->mask || !suits_scatter(&part, &x->type.shape))
        return NULL;
    if (change == FRIT_CHANGE_ADD && x->type.dtype != FRIT_BOOL)
        return scatter_part(OP_ADD, x, &part, values);
    if (change != FRIT_CHANGE_SET && shape_elements(&access->picked) > 1)
        return NULL;
    return scatter_part(OP_SELECT, x, &part, combine(change, pick(opened, access), values));
}

frit_value *frit_index_change(frit_value *x, const frit_subscript *subscripts, int count,
                              frit_change change, frit_value *values) {
    OpCall call = CALL("index_change", x, values);
    Subscripting access;
    if (!resolve_access(&call, subscripts, count, &access))
        return NULL;
    if ((unsigned)change > FRIT_CHANGE_MAX)
        return call_fail(&call, FRIT_ERROR_VALUE, "no change has the number %d", (int)change);
    x = as_destination(&call);
    Node *opened = open_part(x, &access);
    values = opened ? arrange_values(&call, &access, opened->type.dtype) : NULL;
    if (!values)
        return NULL;
    Node *changed = change_in_place(x, &access, opened, change, values);
    if (!changed)
        changed = close_part(x, &access, change_opened(&access, opened, change, values));
    return as_result(&call, changed);
}
