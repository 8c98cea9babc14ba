/* Views and position arrays that take a few primitives to build. Axes are in range. */
#ifndef FRIT_IR_GRAPH_LAYOUT_H
#define FRIT_IR_GRAPH_LAYOUT_H

#include "ir/graph/graph.h"

/* The spacing that picks every element. */
Spacing spacing_dense(void);

/* The product of the extents of `axes`. */
int64_t axes_elements(const Shape *shape, AxisSet axes);

/* The shape with a new axis at this place. It must have room for one. */
Shape shape_with_axis(Shape shape, int axis, int64_t extent);

/* The shape of a broadcast's operand, with ones in front for the axes that it lacks. */
Shape broadcast_source_shape(const Node *broadcast);

/* Whether it is a transpose of the last two axes. */
bool swaps_matrix_axes(const Node *node);

/* `x` with one axis in a new place, and the others in their order. */
Node *move_axis(Node *x, int from, int to);

/* `length` elements along `axis`, from `start` on. */
Node *slice_along(Node *x, int axis, int64_t start, int64_t length);

Node *reverse_along(Node *x, int axis);

/* NumPy's take_along_axis, for positions that have the shape of `x` on the other axes. */
Node *gather_along(Node *x, Node *positions, int axis);

/* `x` at `start` along `axis`, which is filled out to `length`. */
Node *pad_along(Node *x, Scalar filler, int axis, int64_t start, int64_t length);

/* `length` elements along `axis`, from `start` on, with the filler for any beyond either end. */
Node *frame_along(Node *x, Scalar filler, int axis, int64_t start, int64_t length);

/* The elements from the first tap at the first position to the last at the last; INT64_MAX if the
 * stride or the dilation is not positive, or is larger than any array. */
int64_t sliding_reach(Sliding sliding, int64_t positions, int64_t taps);

/* The windows of [batch, height, width, ...], with the filler beyond its edges, as
 * [batch, positions, taps, positions, taps, ...]. Each list has an entry for the two axes. */
Node *patches_of(Node *image, Scalar filler, const Sliding *sliding, const int64_t *positions,
                 const int64_t *taps);

/* The transpose of a window: each of `length` elements is the sum of the taps that fall on it. */
Node *overlap_add(Node *windows, int axis, Sliding sliding, int64_t length);

/* The matrix with a row for each position along the axes outside `columns`. */
Node *as_matrix(Node *x, AxisSet columns);

/* All the elements of at least one array, as a vector of this type. */
Node *ravel(Arena *arena, Node *const *arrays, int count, frit_dtype dtype);
/* The reverse, from any array of that many elements: stores arrays with the types of `like`. */
void unravel(Node *vector, Node *const *like, int count, Node **arrays);

/* int32 if it holds `count`, since as many fit in a vector as float32 elements; or else int64. */
frit_dtype position_dtype(int64_t count);

/* Each element's row-major position, counting along `axes` alone. */
Node *flat_positions(Graph *graph, Type type, AxisSet axes);

#endif
