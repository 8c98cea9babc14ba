/* The interpreter's reductions and dots. Floats are combined in float64, and sums are compensated,
 * so their error does not grow with their length. */
#include "base/integer.h"
#include "ir/interpret_parts.h"

#include <math.h>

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

void interpret_dot(const Node *node, const char *a, const char *b, char *result) {
    frit_dtype dtype = node->type.dtype;
    int size = dtype_size(dtype);
    int rank = node_rank(node);
    int64_t rows = node->type.shape.dims[rank - 2];
    int64_t columns = node->type.shape.dims[rank - 1];
    int64_t depth = node->operands[0]->type.shape.dims[rank - 1];
    int64_t elements = node_elements(node);
    Total zero = total_new(OP_ADD, dtype);
    Chunk x;
    Chunk y;
    for (int64_t i = 0; i < elements; i++) {
        int64_t row = i / columns * depth;
        int64_t column = i / (rows * columns) * depth * columns + i % columns;
        Total total = zero;
        for (int64_t k = 0; k < depth; k += CHUNK_LENGTH) {
            int count = (int)min64(CHUNK_LENGTH, depth - k);
            chunk_load(&x, dtype, a + (row + k) * size, 1, count);
            chunk_load(&y, dtype, b + (column + k * columns) * size, columns, count);
            multiply(dtype, &x, &y, count);
            total_include(&total, &x, count);
        }
        total_store(&total, result + i * size);
    }
}
