#include "base/shape.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>

frit_status type_validate(const Type *type, const char *who) {
    const Shape *shape = &type->shape;
    if (!dtype_is_valid(type->dtype))
        return fail(FRIT_ERROR_TYPE, "%s: %d is not an element type", who, (int)type->dtype);
    if (shape->rank < 0 || shape->rank > FRIT_MAX_RANK)
        return fail(FRIT_ERROR_LIMIT, "%s: rank %d is outside the limits of 0 to %d", who,
                    shape->rank, FRIT_MAX_RANK);
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->dims[axis];
        if (extent < 0)
            return fail(FRIT_ERROR_VALUE, "%s: shape %s has a negative extent", who,
                        shape_text(shape).chars);
        if (extent > MAX_ELEMENTS / elements)
            return fail(FRIT_ERROR_LIMIT, "%s: shape %s is over the limit of 2^48 elements", who,
                        shape_text(shape).chars);
        elements *= extent ? extent : 1;
    }
    return FRIT_OK;
}

int64_t shape_elements(const Shape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        elements *= shape->dims[axis];
    return elements;
}

Shape shape_without(const Shape *shape, AxisSet axes) {
    Shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (!axis_in(axes, axis))
            rest.dims[rest.rank++] = shape->dims[axis];
    return rest;
}

Shape shape_with_units(Shape shape, AxisSet axes) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis_in(axes, axis))
            shape.dims[axis] = 1;
    return shape;
}

void shape_strides(const Shape *shape, int64_t strides[FRIT_MAX_RANK]) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

size_t type_bytes(const Type *type) {
    return (size_t)(shape_elements(&type->shape) * dtype_size(type->dtype));
}

static TypeText prefixed_shape_text(const char *prefix, const Shape *shape) {
    TypeText text;
    char *end = text.chars + sizeof text.chars;
    char *next = text.chars + snprintf(text.chars, sizeof text.chars, "%s[", prefix);
    for (int axis = 0; axis < shape->rank; axis++)
        next +=
            snprintf(next, (size_t)(end - next), "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
    snprintf(next, (size_t)(end - next), "]");
    return text;
}

TypeText shape_text(const Shape *shape) {
    return prefixed_shape_text("", shape);
}

TypeText type_text(const Type *type) {
    return prefixed_shape_text(dtype_table[type->dtype].name, &type->shape);
}
