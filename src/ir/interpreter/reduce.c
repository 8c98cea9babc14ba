/* The interpreter's reductions and products. Floats are combined in float64, and sums are
 * compensated, so their error does not grow with their length. */
#include "base/integer.h"
#include "ir/graph/convolution.h"
#include "ir/interpreter/parts.h"

#include <math.h>
#include <string.h>

/* With fewer results than this, a chunk holds terms of one result, and not a term of each. */
enum { FEWEST_SIDE_BY_SIDE = 8 };

/* The accumulators of up to a chunk of results. */
typedef struct Accumulators {
    Op combine;
    frit_dtype dtype;
    int count;
    Chunk values;
    double lost[CHUNK_LENGTH]; /* what rounding has taken from a sum of floats */
} Accumulators;

static void totals_begin(Accumulators *totals, Op combine, frit_dtype dtype, int count) {
    totals->combine = combine;
    totals->dtype = dtype;
    totals->count = count;
    Scalar identity = op_identity(combine, dtype);
    chunk_load(&totals->values, dtype, (const char *)&identity, 1);
    for (int i = 0; i < count; i++) {
        totals->values.bits[i] = totals->values.bits[0];
        totals->lost[i] = 0;
    }
}

/* Runs a statement on each term `i` and its total `t`: the only one, or else its own. */
#define EACH_TERM(statement)                           \
    do {                                               \
        if (totals->count == 1)                        \
            for (int i = 0, t = 0; i < count; i++)     \
                (statement);                           \
        else                                           \
            for (int i = 0, t = 0; i < count; t = ++i) \
                (statement);                           \
    } while (0)

/* Knuth's two-sum finds the error of an addition exactly. */
static inline void add_compensated(double *sum, double *lost, double term) {
    double next = *sum + term;
    double taken = next - *sum;
    *lost += (*sum - (next - taken)) + (term - taken);
    *sum = next;
}

static void include_floats(Accumulators *restrict totals, const double *restrict terms, int count) {
    double *values = totals->values.reals;
    if (totals->combine == OP_ADD)
        EACH_TERM(add_compensated(&values[t], &totals->lost[t], terms[i]));
    else if (totals->combine == OP_MUL)
        EACH_TERM(values[t] *= terms[i]);
    else if (totals->combine == OP_MAX)
        EACH_TERM(values[t] = real_max(values[t], terms[i]));
    else
        EACH_TERM(values[t] = real_min(values[t], terms[i]));
}

static void include_integers(Accumulators *restrict totals, const uint64_t *restrict terms,
                             int count) {
    uint64_t *values = totals->values.bits;
    /* Flipping the top bit maps the signed order onto the unsigned one, and flipping all of them
     * reverses that. */
    uint64_t flip = dtype_is(totals->dtype, KIND_SIGNED) ? (uint64_t)1 << 63 : 0;
    flip = totals->combine == OP_MIN ? ~flip : flip;
    if (totals->combine == OP_ADD)
        EACH_TERM(values[t] += terms[i]);
    else if (totals->combine == OP_MUL)
        EACH_TERM(values[t] *= terms[i]);
    else
        EACH_TERM(values[t] = (terms[i] ^ flip) > (values[t] ^ flip) ? terms[i] : values[t]);
}

/* Each term is the product of an element of each chunk, of which there are one or two. */
static void totals_include(Accumulators *totals, Chunk *factors, int factor_count, int count) {
    if (dtype_is(totals->dtype, KIND_FLOAT)) {
        for (int i = 0; factor_count > 1 && i < count; i++)
            factors[0].reals[i] *= factors[1].reals[i];
        include_floats(totals, factors->reals, count);
    } else {
        for (int i = 0; factor_count > 1 && i < count; i++)
            factors[0].bits[i] *= factors[1].bits[i];
        include_integers(totals, factors->bits, count);
    }
}

static void totals_store(Accumulators *totals, char *result) {
    /* Once a sum is infinite or NaN, so is its error, and the plain sum is the answer. */
    for (int i = 0; i < totals->count; i++)
        if (totals->lost[i] != 0 && isfinite(totals->lost[i]))
            totals->values.reals[i] += totals->lost[i];
    chunk_store(&totals->values, totals->dtype, result, totals->count);
}

/* An operand. Its element for a term of a result is at the sum of the two cursors' offsets. */
typedef struct Factor {
    const char *data;
    Cursor results;
    Cursor terms;
} Factor;

/* Gives one total all the terms of the next result. */
static void include_along(Accumulators *total, Factor *factors, int factor_count, int64_t terms) {
    int size = dtype_size(total->dtype);
    Chunk chunks[2];
    for (int64_t start = 0; start < terms; start += CHUNK_LENGTH) {
        int count = (int)min64(CHUNK_LENGTH, terms - start);
        for (int i = 0; i < factor_count; i++)
            chunk_read(&chunks[i], total->dtype, factors[i].data + factors[i].results.offset * size,
                       &factors[i].terms, count);
        totals_include(total, chunks, factor_count, count);
    }
    for (int i = 0; i < factor_count; i++)
        cursor_advance(&factors[i].results, 1);
}

/* The same for several totals, side by side. Each takes its terms in the same order. */
static void include_across(Accumulators *totals, Factor *factors, int factor_count, int64_t terms) {
    int size = dtype_size(totals->dtype);
    int64_t offsets[2][CHUNK_LENGTH];
    Chunk chunks[2];
    for (int i = 0; i < factor_count; i++)
        cursor_list(&factors[i].results, offsets[i], totals->count);
    for (int64_t term = 0; term < terms; term++) {
        for (int i = 0; i < factor_count; i++) {
            chunk_pick(&chunks[i], totals->dtype, factors[i].data + factors[i].terms.offset * size,
                       offsets[i], totals->count);
            cursor_advance(&factors[i].terms, 1);
        }
        totals_include(totals, chunks, factor_count, totals->count);
    }
}

static void contract(const Node *node, Op combine, Factor *factors, int factor_count,
                     char *result) {
    frit_dtype dtype = node->type.dtype;
    int64_t terms = shape_elements(&factors->terms.shape);
    Accumulators totals;
    for (int64_t left = node_elements(node); left; left -= totals.count) {
        bool is_across = left >= FEWEST_SIDE_BY_SIDE;
        totals_begin(&totals, combine, dtype, is_across ? (int)min64(left, CHUNK_LENGTH) : 1);
        (is_across ? include_across : include_along)(&totals, factors, factor_count, terms);
        totals_store(&totals, result);
        result += (int64_t)totals.count * dtype_size(dtype);
    }
}

void interpret_reduce(const Node *node, const void *const *operands, char *result) {
    const Shape *shape = &node->operands[0]->type.shape;
    ArrayView view = view_dense(operands[0], shape);
    Factor factor = {view.data, cursor_along(shape, view.strides, ~node->reduce.axes),
                     cursor_along(shape, view.strides, node->reduce.axes)};
    contract(node, node->reduce.combine, &factor, 1, result);
}

/* The operand that is the same all along axis `spread` of the result, which is its depth. */
static Factor dot_factor(const Node *node, int operand, const char *data, int spread) {
    const Shape *shape = &node->operands[operand]->type.shape;
    ArrayView view = view_dense(data, shape);
    Cursor terms = cursor_along(shape, view.strides, 1U << spread);
    view.strides[spread] = 0;
    return (Factor){data, cursor_along(&node->type.shape, view.strides, all_axes(shape->rank)),
                    terms};
}

void interpret_dot(const Node *node, const void *const *operands, char *result) {
    int rank = node_rank(node);
    Factor factors[] = {dot_factor(node, 0, operands[0], rank - 1),
                        dot_factor(node, 1, operands[1], rank - 2)};
    contract(node, OP_ADD, factors, 2, result);
}

/* The position in each of a convolution's arrays, for one term of the sum. */
typedef struct TermPositions {
    int64_t at[ROLE_COUNT][CONVOLUTION_RANK];
} TermPositions;

/* Along one spatial axis, finds the operands' positions from the result's and from `choice`, which
 * is a tap, or a position of the response if the result is the filter. False if the stride skips
 * that element of the image. */
static bool locate_term(const Convolution *c, TermPositions *m, int axis, int64_t choice) {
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

/* Points a factor at an operand's elements along the summed batch or channel axis, or at a zero
 * where the position is in the padding. */
static void point_factor(Factor *factor, const Convolution *c, const TermPositions *m, int operand,
                         const char *data, int size) {
    static const Scalar zero = 0;
    Role role = operand_role(c->role, operand);
    int64_t strides[FRIT_MAX_RANK];
    shape_strides(&c->shapes[role], strides);
    factor->data = (const char *)&zero;
    factor->terms.strides[0] = 0;
    for (int axis = 0; axis < CONVOLUTION_RANK; axis++) {
        if (m->at[role][axis] < 0 || m->at[role][axis] >= c->shapes[role].dims[axis])
            return;
        data += m->at[role][axis] * strides[axis] * size;
    }
    factor->data = data;
    factor->terms.strides[0] = strides[summed_axis(c->role, role)];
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
    Factor factors[] = {{.terms.shape = FRIT_SHAPE(length)}, {.terms.shape = FRIT_SHAPE(length)}};
    Cursor cursor = {.shape = node->type.shape};
    for (int64_t i = 0, count = node_elements(node); i < count; i++, cursor_advance(&cursor, 1)) {
        TermPositions m = {0};
        memcpy(m.at[c.role], cursor.position, sizeof m.at[c.role]);
        for (int operand = 0; operand < 2; operand++) {
            Role role = operand_role(c.role, operand);
            Role other = operand_role(c.role, 1 - operand);
            m.at[role][AXIS_GROUP] = cursor.position[AXIS_GROUP];
            m.at[role][summed_axis(other, role)] = cursor.position[summed_axis(other, c.role)];
        }
        Accumulators total;
        totals_begin(&total, OP_ADD, node->type.dtype, 1);
        for (int64_t y = 0; length && y < choices[0]; y++)
            for (int64_t x = 0; x < choices[1]; x++) {
                if (!locate_term(&c, &m, 0, y) || !locate_term(&c, &m, 1, x))
                    continue;
                point_factor(&factors[0], &c, &m, 0, operands[0], size);
                point_factor(&factors[1], &c, &m, 1, operands[1], size);
                include_along(&total, factors, 2, length);
            }
        totals_store(&total, result + i * size);
    }
}
