/* The generator's raw material: shapes, arrays, and operands of a given type. */
#include "support/generator.h"

#include <float.h>
#include <inttypes.h>

int64_t random_extent(Generator *g) {
    if (chance(g->dice, 70))
        return ONE_OF(g->dice, g->extents);
    return chance(g->dice, 3) ? 0 : roll(g->dice, 1, 5);
}

Shape random_shape(Generator *g, int rank, int64_t max_elements) {
    Shape shape = {rank, {0}};
    int first = roll(g->dice, 0, FRIT_MAX_RANK);
    int64_t room = max64(1, max_elements);
    for (int i = 0; i < rank; i++) {
        int64_t extent = random_extent(g);
        if (extent > room)
            extent = roll(g->dice, 1, min64(room, 4));
        shape.dims[(first + i) % rank] = extent;
        room /= max64(1, extent);
    }
    return shape;
}

frit_dtype random_dtype(Generator *g, DtypeKind kinds) {
    frit_dtype dtype = g->dtype;
    for (bool usual = chance(g->dice, 60); !usual || !dtype_is(dtype, kinds); usual = true)
        dtype = (frit_dtype)roll(g->dice, 0, DTYPE_COUNT - 1);
    return dtype;
}

AxisSet random_axes(Generator *g, int rank) {
    if (rank && chance(g->dice, 40))
        return 1U << roll(g->dice, 0, rank - 1);
    return rank ? (AxisSet)roll(g->dice, 1, all_axes(rank)) : 0;
}

void random_permutation(Generator *g, int rank, int *permutation) {
    for (int axis = 0; axis < rank; axis++) {
        int other = roll(g->dice, 0, axis);
        permutation[axis] = axis;
        permutation[axis] = permutation[other];
        permutation[other] = axis;
    }
}

Shape random_spacing(Generator *g, const Shape *picked, Spacing *spacing) {
    static const int steps[] = {1, 1, 1, 1, -1, -1, 2, 2, -2, 3};
    Shape whole = *picked;
    for (int axis = 0; axis < picked->rank; axis++) {
        Shape grown = whole;
        int64_t step = ONE_OF(g->dice, steps);
        int64_t span = picked->dims[axis] ? (picked->dims[axis] - 1) * imaxabs(step) + 1 : 0;
        int64_t before = roll(g->dice, 0, 3);
        grown.dims[axis] = before + span + roll(g->dice, 0, 3);
        bool grows = chance(g->dice, 60) && shape_elements(&grown) <= 2 * g->max_elements;
        spacing->step[axis] = grows ? step : 1;
        spacing->start[axis] = grows ? before + (step < 0 ? span - 1 : 0) : 0;
        whole = grows ? grown : whole;
    }
    return whole;
}

static Scalar extreme_scalar(Generator *g, frit_dtype dtype) {
    static const double floats[] = {NAN,     INFINITY, -INFINITY, -0.0,   0.0,    0.5,    -2.5,
                                    1e-40,   -1e-42,   1e-310,    1e-30,  1e30,   -3e38,  100,
                                    FLT_MIN, 0x1p31,   -0x1p31,   0x1p32, 0x1p63, 0x1p64, 255.5};
    if (dtype_is(dtype, KIND_FLOAT))
        return scalar_from_double(dtype, ONE_OF(g->dice, floats));
    const Scalar integers[] = {scalar_lowest(dtype), scalar_highest(dtype), 0,
                               scalar_from_int(dtype, -1),
                               scalar_from_int(dtype, (int64_t)8 * dtype_size(dtype))};
    return ONE_OF(g->dice, integers);
}

/* The elements of an array share a `style`. */
static Scalar ordinary_scalar(Generator *g, frit_dtype dtype, int style) {
    if (dtype == FRIT_BOOL)
        return chance(g->dice, 50) ? 0 : (Scalar)roll(g->dice, 1, style ? 1 : 255);
    if (!dtype_is(dtype, KIND_FLOAT) && style == 0)
        return scalar_from_int(dtype, (int64_t)roll_bits(g->dice));
    if (!dtype_is(dtype, KIND_FLOAT) || g->whole_numbers)
        return scalar_from_int(dtype, roll(g->dice, style == 1 ? 1 : -4, 5));
    return scalar_from_double(dtype, roll_real(g->dice, style == 1 ? 0.25 : -2, 2));
}

Array random_array(Generator *g, Type type) {
    Array array = array_new(type);
    int style = roll(g->dice, 0, 3);
    int extremes = g->extremes && chance(g->dice, 60) ? roll(g->dice, 1, 25) : 0;
    for (int64_t i = 0; i < array_elements(&array); i++)
        array_set(&array, i,
                  chance(g->dice, extremes) ? extreme_scalar(g, dtype_real(type.dtype))
                                            : ordinary_scalar(g, dtype_real(type.dtype), style));
    return array;
}

Node *pick_value(Generator *g) {
    int last = g->pool.count - 1;
    return g->pool.items[chance(g->dice, 55) ? last : roll(g->dice, 0, last)];
}

Node *broadcast_back(Node *reduced, const Shape *shape, AxisSet axes) {
    Shape kept = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (axis_in(axes, axis))
            kept.dims[axis] = 1;
    return build_broadcast(build_reshape(reduced, kept), *shape);
}

static Node *new_source(Generator *g, Type type) {
    int kind = roll(g->dice, 0, 9);
    if (kind == 0 && type.shape.rank && type.dtype != FRIT_BOOL)
        return build_iota(g->graph, type, roll(g->dice, 0, type.shape.rank - 1));
    Array contents = random_array(g, type);
    if (kind == 1 || (kind < 6 && !type.shape.rank))
        return build_constant(g->graph, type, contents.data);
    return reference_input(g->reference, contents);
}

static Node *new_transposed(Generator *g, Type type) {
    int permutation[FRIT_MAX_RANK];
    random_permutation(g, type.shape.rank, permutation);
    Type stored = type;
    for (int axis = 0; axis < type.shape.rank; axis++)
        stored.shape.dims[permutation[axis]] = type.shape.dims[axis];
    return build_transpose(new_source(g, stored), permutation);
}

/* A source, or a view of one. Zeros and ones tempt the simplifier. */
static Node *new_value(Generator *g, Type type) {
    Spacing spacing;
    AxisSet axes = random_axes(g, type.shape.rank);
    switch (roll(g->dice, 0, 9)) {
    case 0:
        return build_filled(g->graph, type, scalar_from_int(type.dtype, roll(g->dice, -1, 2)));
    case 1:
    case 2:
        return broadcast_back(new_source(g, (Type){type.dtype, shape_without(&type.shape, axes)}),
                              &type.shape, axes);
    case 3:
        return new_transposed(g, type);
    case 4: {
        Type whole = {type.dtype, random_spacing(g, &type.shape, &spacing)};
        return build_slice(new_source(g, whole), &spacing, type.shape);
    }
    default:
        return new_source(g, type);
    }
}

Node *without_weakness(Node *x) {
    while (x && x->op == OP_WEAK)
        x = x->operands[0];
    return x;
}

Node *cast_value(Node *x, frit_dtype dtype) {
    if (node_is_complex(x) && !dtype_is(dtype, KIND_COMPLEX))
        x = build_binary(OP_SUB, real_part(x), imag_part(x));
    return build_cast(x, dtype);
}

Node *fit_value(Node *x, Type type) {
    Shape shape = type.shape;
    x = cast_value(x, type.dtype);
    if (node_elements(x) == shape_elements(&shape))
        return build_reshape(x, shape);
    int64_t have = node_elements(x);
    int64_t want = shape_elements(&shape);
    int64_t copies = max64(1, ceil_div(want, have));
    Node *rows = build_broadcast(build_reshape(x, FRIT_SHAPE(have)), FRIT_SHAPE(copies, have));
    Node *line = build_reshape(rows, FRIT_SHAPE(copies * have));
    return build_reshape(build_slice(line, &(Spacing){.step = {1}}, FRIT_SHAPE(want)), shape);
}

Node *value_of_type(Generator *g, Type type) {
    int tries = g->pool.count && chance(g->dice, 70) ? 6 : 0;
    for (int i = 0; i < tries; i++) {
        Node *x = g->pool.items[roll(g->dice, 0, g->pool.count - 1)];
        if (x->type.dtype != type.dtype && chance(g->dice, 60))
            continue;
        if (node_elements(x) == shape_elements(&type.shape) ||
            (node_elements(x) && chance(g->dice, 4)))
            return fit_value(x, type);
    }
    return new_value(g, type);
}

void offer_value(Generator *g, Node *value) {
    if (!value || node_elements(value) > 2 * g->max_elements)
        return;
    const Expected *expected = reference_value(g->reference, value);
    int64_t count = array_elements(&expected->value);
    int64_t useful = expected_sharp_elements(expected);
    for (int64_t i = 0; i < count; i++)
        useful -= isnan(array_number(&expected->value, i));
    /* Empty values would soon be all there is. */
    if (count ? 2 * useful >= count || chance(g->dice, 5) : chance(g->dice, 40))
        (void)VEC_PUSH(test_arena(), g->pool, value);
}
