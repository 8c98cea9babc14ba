/* The interpreter's reductions and products. Floats are combined in float64, and sums are
 * compensated, so their error does not grow with their length. */
#include "base/integer.h"
#include "ir/convolution.h"
#include "ir/interpret_parts.h"

#include <math.h>
#include <string.h>

/* One result in the making. */
typedef struct Total {
    Op combine;
    frit_dtype dtype;
    union {
        double real;
        int64_t integer;
        uint64_t bits;
    };
    double lost; /* what rounding has taken from a sum of floats */
} Total;

static Total total_new(Op combine, frit_dtype dtype) {
    Total total = {.combine = combine, .dtype = dtype};
    Scalar identity = op_identity(combine, dtype);
    if (dtype_is(dtype, KIND_FLOAT))
        total.real = scalar_to_double(dtype, identity);
    else
        total.integer = scalar_to_int(dtype, identity);
    return total;
}

/* Knuth's two-sum finds the error of each addition exactly. */
static void add_floats(Total *total, const double *terms, int count) {
    double sum = total->real;
    double lost = total->lost;
    for (int i = 0; i < count; i++) {
        double next = sum + terms[i];
        double taken = next - sum;
        lost += (sum - (next - taken)) + (terms[i] - taken);
        sum = next;
    }
    total->real = sum;
    total->lost = lost;
}

static void fold_floats(Total *total, const double *terms, int count) {
    double value = total->real;
    for (int i = 0; i < count && !isnan(value); i++) {
        if (total->combine == OP_MUL)
            value *= terms[i];
        else if (total->combine == OP_MAX)
            value = value > terms[i] ? value : terms[i];
        else
            value = value < terms[i] ? value : terms[i];
    }
    total->real = value;
}

static void fold_integers(Total *total, const uint64_t *terms, int count) {
    /* Flipping the top bit maps the signed order onto the unsigned one. */
    uint64_t flip = dtype_is(total->dtype, KIND_SIGNED) ? (uint64_t)1 << 63 : 0;
    uint64_t value = total->bits;
    for (int i = 0; i < count; i++) {
        if (total->combine == OP_ADD)
            value += terms[i];
        else if (total->combine == OP_MUL)
            value *= terms[i];
        else if (((terms[i] ^ flip) > (value ^ flip)) == (total->combine == OP_MAX))
            value = terms[i];
    }
    total->bits = value;
}

static void total_include(Total *total, const Chunk *terms, int count) {
    if (!dtype_is(total->dtype, KIND_FLOAT))
        fold_integers(total, terms->bits, count);
    else if (total->combine == OP_ADD)
        add_floats(total, terms->reals, count);
    else
        fold_floats(total, terms->reals, count);
}

static void total_store(const Total *total, char *element) {
    Chunk chunk;
    chunk.bits[0] = total->bits;
    /* Once a sum is infinite or NaN, so is its error, and the plain sum is the answer. */
    if (total->lost != 0 && isfinite(total->lost))
        chunk.reals[0] += total->lost;
    chunk_store(&chunk, total->dtype, element, 1);
}

/* Visits some axes of a dense array. */
static Cursor cursor_along(const Shape *shape, AxisSet axes) {
    int64_t strides[FRIT_MAX_RANK];
    shape_strides(shape, strides);
    Cursor cursor = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis_in(axes, axis)) {
            cursor.strides[cursor.shape.rank] = strides[axis];
            cursor.shape.dims[cursor.shape.rank++] = shape->dims[axis];
        }
    }
    return cursor;
}

static void include_row(Total *total, const char *row, int64_t stride, int64_t length) {
    Chunk terms;
    for (int64_t start = 0; start < length; start += CHUNK_LENGTH) {
        int count = (int)min64(CHUNK_LENGTH, length - start);
        const char *first = row + start * stride * dtype_size(total->dtype);
        chunk_load(&terms, total->dtype, first, stride, count);
        total_include(total, &terms, count);
    }
}

void interpret_reduce(const Node *node, const char *x, char *result) {
    const Shape *shape = &node->operands[0]->type.shape;
    int size = dtype_size(node->type.dtype);
    Cursor kept = cursor_along(shape, ~node->attributes.axes);
    Cursor reduced = cursor_along(shape, node->attributes.axes);
    int64_t stride = 0;
    int64_t length = cursor_take_row(&reduced, &stride);
    int64_t rows = length ? shape_elements(&reduced.shape) : 0;
    int64_t elements = node_elements(node);
    Total identity = total_new(node->attributes.combine, node->type.dtype);
    for (int64_t i = 0; i < elements; i++, cursor_advance(&kept)) {
        Total total = identity;
        for (int64_t row = 0; row < rows; row++, cursor_advance(&reduced))
            include_row(&total, x + (kept.offset + reduced.offset) * size, stride, length);
        total_store(&total, result + i * size);
    }
}

static void multiply(frit_dtype dtype, Chunk *x, const Chunk *y, int count) {
    if (dtype_is(dtype, KIND_FLOAT)) {
        for (int i = 0; i < count; i++)
            x->reals[i] *= y->reals[i];
    } else {
        for (int i = 0; i < count; i++)
            x->bits[i] *= y->bits[i];
    }
}

/* Elements that are evenly spaced. */
typedef struct Line {
    const char *first;
    int64_t stride;
} Line;

static void include_products(Total *total, Line a, Line b, int64_t length) {
    int size = dtype_size(total->dtype);
    Chunk x;
    Chunk y;
    for (int64_t k = 0; k < length; k += CHUNK_LENGTH) {
        int count = (int)min64(CHUNK_LENGTH, length - k);
        chunk_load(&x, total->dtype, a.first + k * a.stride * size, a.stride, count);
        chunk_load(&y, total->dtype, b.first + k * b.stride * size, b.stride, count);
        multiply(total->dtype, &x, &y, count);
        total_include(total, &x, count);
    }
}

void interpret_dot(const Node *node, const char *a, const char *b, char *result) {
    int size = dtype_size(node->type.dtype);
    int rank = node_rank(node);
    int64_t rows = node->type.shape.dims[rank - 2];
    int64_t columns = node->type.shape.dims[rank - 1];
    int64_t depth = node->operands[0]->type.shape.dims[rank - 1];
    int64_t elements = node_elements(node);
    Total zero = total_new(OP_ADD, node->type.dtype);
    for (int64_t i = 0; i < elements; i++) {
        int64_t row = i / columns * depth;
        int64_t column = i / (rows * columns) * depth * columns + i % columns;
        Total total = zero;
        if (depth)
            include_products(&total, (Line){a + row * size, 1}, (Line){b + column * size, columns},
                             depth);
        total_store(&total, result + i * size);
    }
}

/* Where each array of a convolution is being read. */
typedef struct Meeting {
    int64_t at[ROLE_COUNT][CONVOLUTION_RANK];
} Meeting;

/* Given the result's position along a spatial axis, finds the other two for a choice of a tap, or
 * for the filter, of a position. False if there are none. */
static bool meet(const Convolution *c, Meeting *m, int axis, int64_t choice) {
    Sliding sliding = c->sliding[axis];
    int64_t *element = &m->at[ROLE_IMAGE][AXIS_SPATIAL + axis];
    int64_t *tap = &m->at[ROLE_FILTER][AXIS_TAPS + axis];
    int64_t *position = &m->at[ROLE_RESPONSE][AXIS_SPATIAL + axis];
    *(c->role == ROLE_FILTER ? position : tap) = choice;
    int64_t offset = *tap * sliding.dilation - sliding.before;
    if (c->role == ROLE_IMAGE)
        *position = floor_div(*element - offset, sliding.stride);
    else
        *element = *position * sliding.stride + offset;
    return *element == *position * sliding.stride + offset;
}

/* The elements of an operand that a result sums over besides the spatial ones. */
static Line line_at(const Convolution *c, const Meeting *m, int operand, const char *data,
                    int size) {
    static const Scalar zero = 0;
    Role role = operand_role(c->role, operand);
    int64_t strides[FRIT_MAX_RANK];
    shape_strides(&c->shapes[role], strides);
    for (int axis = 0; axis < CONVOLUTION_RANK; axis++) {
        if (m->at[role][axis] < 0 || m->at[role][axis] >= c->shapes[role].dims[axis])
            return (Line){(const char *)&zero, 0};
        data += m->at[role][axis] * strides[axis] * size;
    }
    return (Line){data, strides[summed_axis(c->role, role)]};
}

void interpret_convolve(const Node *node, const void *const *operands, char *result) {
    Convolution c = convolution_of(node);
    int size = dtype_size(node->type.dtype);
    const int64_t *choices = c.role == ROLE_FILTER ? c.shapes[ROLE_RESPONSE].dims + AXIS_SPATIAL
                                                   : c.shapes[ROLE_FILTER].dims + AXIS_TAPS;
    Role first = operand_role(c.role, 0);
    int64_t length = c.shapes[first].dims[summed_axis(c.role, first)];
    if (!node_elements(node->operands[0]) || !node_elements(node->operands[1]))
        length = 0;
    Cursor cursor = {.shape = node->type.shape};
    for (int64_t i = 0, count = node_elements(node); i < count; i++, cursor_advance(&cursor)) {
        Meeting m = {0};
        memcpy(m.at[c.role], cursor.position, sizeof m.at[c.role]);
        for (int operand = 0; operand < 2; operand++) {
            Role role = operand_role(c.role, operand);
            Role other = operand_role(c.role, 1 - operand);
            m.at[role][AXIS_GROUP] = cursor.position[AXIS_GROUP];
            m.at[role][summed_axis(other, role)] = cursor.position[summed_axis(other, c.role)];
        }
        Total total = total_new(OP_ADD, node->type.dtype);
        for (int64_t y = 0; length && y < choices[0]; y++)
            for (int64_t x = 0; x < choices[1]; x++)
                if (meet(&c, &m, 0, y) && meet(&c, &m, 1, x))
                    include_products(&total, line_at(&c, &m, 0, operands[0], size),
                                     line_at(&c, &m, 1, operands[1], size), length);
        total_store(&total, result + i * size);
    }
}
