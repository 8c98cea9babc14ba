/* Views and position arrays shared by the array ops and their derivatives. */
#include "ir/graph/layout.h"

#include "base/integer.h"
#include "ir/graph/formula.h"

Spacing spacing_dense(void) {
    Spacing spacing = {0};
    for (int axis = 0; axis < FRIT_MAX_RANK; axis++)
        spacing.step[axis] = 1;
    return spacing;
}

int64_t axes_elements(const Shape *shape, AxisSet axes) {
    Shape chosen = shape_without(shape, ~axes);
    return shape_elements(&chosen);
}

Shape shape_with_axis(Shape shape, int axis, int64_t extent) {
    for (int i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = extent;
    return shape;
}

Shape broadcast_source_shape(const Node *broadcast) {
    Shape shape = broadcast->operands[0]->type.shape;
    while (shape.rank < node_rank(broadcast))
        shape = shape_with_axis(shape, 0, 1);
    return shape;
}

bool swaps_matrix_axes(const Node *node) {
    int rank = node_rank(node);
    for (int axis = 0; node->op == OP_TRANSPOSE && axis < rank - 2; axis++)
        if (node->transpose.permutation[axis] != axis)
            return false;
    return node->op == OP_TRANSPOSE;
}

Node *move_axis(Node *x, int from, int to) {
    int permutation[FRIT_MAX_RANK] = {0};
    for (int axis = 0, source = 0; axis < FRIT_MAX_RANK; axis++) {
        source += axis != to && source == from;
        permutation[axis] = axis == to ? from : source++;
    }
    return build_transpose(x, permutation);
}

Node *slice_along(Node *x, int axis, int64_t start, int64_t length) {
    if (!x)
        return NULL;
    Spacing spacing = spacing_dense();
    Shape shape = x->type.shape;
    spacing.start[axis] = start;
    shape.dims[axis] = length;
    return build_slice(x, &spacing, shape);
}

Node *reverse_along(Node *x, int axis) {
    if (!x)
        return NULL;
    Spacing spacing = spacing_dense();
    spacing.start[axis] = x->type.shape.dims[axis] - 1;
    spacing.step[axis] = -1;
    return build_slice(x, &spacing, x->type.shape);
}

Node *gather_along(Node *x, Node *positions, int axis) {
    positions = build_cast(positions, FRIT_INT64);
    if (!positions)
        return NULL;
    Node *indices[FRIT_MAX_RANK];
    for (int i = 0; i < node_rank(positions); i++)
        indices[i] = i == axis ? positions : build_iota(positions->graph, positions->type, i);
    return build_gather(x, indices, node_rank(positions));
}

static Node *pad_spaced(Node *x, Scalar filler, int axis, int64_t start, int64_t step,
                        int64_t length) {
    if (!x)
        return NULL;
    Spacing spacing = spacing_dense();
    Shape shape = x->type.shape;
    spacing.start[axis] = start;
    spacing.step[axis] = step;
    shape.dims[axis] = length;
    return build_pad(x, build_scalar(x->graph, x->type.dtype, filler), &spacing, shape);
}

Node *pad_along(Node *x, Scalar filler, int axis, int64_t start, int64_t length) {
    return pad_spaced(x, filler, axis, start, 1, length);
}

Node *frame_along(Node *x, Scalar filler, int axis, int64_t start, int64_t length) {
    if (!x)
        return NULL;
    int64_t first = max64(start, 0);
    int64_t inside = max64(min64(start + length, x->type.shape.dims[axis]) - first, 0);
    return pad_along(slice_along(x, axis, first, inside), filler, axis, first - start, length);
}

int64_t sliding_reach(Sliding sliding, int64_t positions, int64_t taps) {
    int64_t steps[] = {sliding.stride, sliding.dilation};
    int64_t gaps[] = {max64(positions - 1, 1), max64(taps - 1, 1)};
    for (int i = 0; i < 2; i++)
        if (steps[i] < 1 || steps[i] > MAX_ELEMENTS / gaps[i])
            return INT64_MAX;
    if (!positions || !taps)
        return 0;
    return (positions - 1) * sliding.stride + (taps - 1) * sliding.dilation + 1;
}

Node *patches_of(Node *image, Scalar filler, const Sliding *sliding, const int64_t *positions,
                 const int64_t *taps) {
    for (int i = 0; i < 2; i++)
        image = frame_along(image, filler, 1 + i, -sliding[i].before,
                            sliding_reach(sliding[i], positions[i], taps[i]));
    for (int i = 1; i >= 0; i--)
        image = build_window(image, 1 + i, sliding[i], positions[i], taps[i]);
    return image;
}

/* Taps that are less than a stride apart never fall on the same element, so each such run of taps
 * needs only a pad and a reshape. The runs are then added. */
Node *overlap_add(Node *windows, int axis, Sliding sliding, int64_t length) {
    if (!windows)
        return NULL;
    Shape shape = shape_without(&windows->type.shape, 2U << axis);
    int64_t positions = shape.dims[axis];
    int64_t taps = windows->type.shape.dims[axis + 1];
    int64_t run = ceil_div(sliding.stride, sliding.dilation);
    if (!node_elements(windows)) {
        shape.dims[axis] = length;
        return build_filled(windows->graph, (Type){windows->type.dtype, shape}, 0);
    }
    /* The sum is symmetric in positions and taps, so exchange them if that gives fewer runs. */
    if (positions < ceil_div(taps, run))
        return overlap_add(build_swap(windows, axis, axis + 1), axis,
                           (Sliding){sliding.dilation, sliding.stride, sliding.before}, length);
    shape.dims[axis] = positions * sliding.stride;
    Node *sum = NULL;
    for (int64_t tap = 0; tap < taps; tap += run) {
        Node *piece = slice_along(windows, axis + 1, tap, min64(run, taps - tap));
        piece = pad_spaced(piece, 0, axis + 1, 0, sliding.dilation, sliding.stride);
        piece = frame_along(build_reshape(piece, shape), 0, axis,
                            sliding.before - tap * sliding.dilation, length);
        sum = tap ? add(sum, piece) : piece;
    }
    return sum;
}

Node *as_matrix(Node *x, AxisSet columns) {
    if (!x)
        return NULL;
    const Shape *shape = &x->type.shape;
    int permutation[FRIT_MAX_RANK] = {0};
    int next_row = 0;
    int next_column = shape_without(shape, columns).rank;
    for (int axis = 0; axis < shape->rank; axis++)
        permutation[axis_in(columns, axis) ? next_column++ : next_row++] = axis;
    return build_reshape(build_transpose(x, permutation),
                         FRIT_SHAPE(axes_elements(shape, ~columns), axes_elements(shape, columns)));
}

frit_dtype position_dtype(int64_t count) {
    return count <= INT32_MAX ? FRIT_INT32 : FRIT_INT64;
}

Node *flat_positions(Graph *graph, Type type, AxisSet axes) {
    Node *positions = NULL;
    for (int axis = 0; axis < type.shape.rank; axis++) {
        if (!axis_in(axes, axis))
            continue;
        Node *along = build_iota(graph, type, axis);
        positions = positions ? add(scale(positions, (double)type.shape.dims[axis]), along) : along;
    }
    return positions ? positions : build_filled(graph, type, 0);
}

Node *ravel(Arena *arena, Node *const *arrays, int count, frit_dtype dtype) {
    Node **pieces = NEW_ARRAY(arena, Node *, count);
    for (int i = 0; i < count; i++)
        if (arrays[i])
            pieces[i] =
                build_reshape(build_cast(arrays[i], dtype), FRIT_SHAPE(node_elements(arrays[i])));
    return count == 1 ? pieces[0] : build_concat(pieces, count, 0);
}

void unravel(Node *vector, Node *const *like, int count, Node **arrays) {
    vector = vector ? build_reshape(vector, FRIT_SHAPE(node_elements(vector))) : NULL;
    int64_t start = 0;
    for (int i = 0; i < count; start += node_elements(like[i++])) {
        Node *piece = slice_along(vector, 0, start, node_elements(like[i]));
        arrays[i] = build_cast(build_reshape(piece, like[i]->type.shape), like[i]->type.dtype);
    }
}
