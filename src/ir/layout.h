/* Views and position arrays that take a few primitives to build. Axes are in range. */
#ifndef FRIT_IR_LAYOUT_H
#define FRIT_IR_LAYOUT_H

#include "ir/graph.h"

/* The spacing that picks every element. */
Spacing spacing_dense(void);

/* The product of the extents of `axes`. */
int64_t axes_elements(const Shape *shape, AxisSet axes);

/* `length` elements along `axis`, from `start` on. */
Node *slice_along(Node *x, int axis, int64_t start, int64_t length);

/* `x` at `start` along `axis`, which is filled out to `length`. */
Node *pad_along(Node *x, Scalar filler, int axis, int64_t start, int64_t length);

/* The matrix with a row for each position along the axes outside `columns`. */
Node *as_matrix(Node *x, AxisSet columns);

/* int32 if it holds `count`, since as many fit in a vector as float32 elements; or else int64. */
frit_dtype position_dtype(int64_t count);

/* Each element's row-major position, counting along `axes` alone. */
Node *flat_positions(Graph *graph, Type type, AxisSet axes);

#endif
