/* Shapes, and array types: a shape with an element type. */
#ifndef FRIT_BASE_SHAPE_H
#define FRIT_BASE_SHAPE_H

#include "base/dtype.h"

typedef frit_shape Shape;

typedef struct Type {
    frit_dtype dtype;
    Shape shape;
} Type;

/* No array has more elements, counting an empty axis as one, so index arithmetic cannot overflow.
 */
#define MAX_ELEMENTS ((int64_t)1 << 48)

/* A set of axes: bit i stands for axis i. */
typedef unsigned AxisSet;

static inline bool axis_in(AxisSet axes, int axis) {
    return (axes >> axis & 1) != 0;
}

static inline AxisSet all_axes(int rank) {
    return (1U << rank) - 1;
}

/* Checks a type that came from a caller. The error is prefixed with `who`. */
frit_status type_validate(const Type *type, const char *who);

/* The rest take valid shapes. Entries of `dims` past the rank mean nothing. */
int64_t shape_elements(const Shape *shape);
Shape shape_without(const Shape *shape, AxisSet axes);
/* The shape with an extent of 1 on these axes. */
Shape shape_with_units(Shape shape, AxisSet axes);
/* Row-major strides, in elements. */
void shape_strides(const Shape *shape, int64_t strides[FRIT_MAX_RANK]);

size_t type_bytes(const Type *type);

/* Inline, because every call compares the type of every argument. */
static inline bool shape_equal(const Shape *a, const Shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis])
            return false;
    return true;
}

static inline bool type_equal(const Type *a, const Type *b) {
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape);
}

/* For messages, as in printf("%s", type_text(&type).chars): "[2, 3]" and "float32[2, 3]". */
typedef struct TypeText {
    char chars[16 + 22 * FRIT_MAX_RANK];
} TypeText;

TypeText shape_text(const Shape *shape);
TypeText type_text(const Type *type);

#endif
