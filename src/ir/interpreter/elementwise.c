/* The interpreter's elementwise ops: widen a chunk of each operand, run one loop, narrow.
 *
 * float64 has more than twice the precision of float32, so rounding a sum, product, quotient or
 * square root first to one and then to the other gives the correctly rounded float32. */
#include "base/integer.h"
#include "ir/interpreter/parts.h"

#include <math.h>

/* Sets each element of the chunk `x` to an expression in `i`. */
#define MAP(field, expression)      \
    for (int i = 0; i < count; i++) \
    x->field[i] = (expression)

static double sech2(double x) {
    double inverse = 1 / cosh(x);
    return inverse * inverse;
}

static double (*const unary_functions[OP_COUNT])(double) = {
    [OP_FLOOR] = floor, [OP_CEIL] = ceil,   [OP_TRUNC] = trunc, [OP_ROUND] = nearbyint,
    [OP_EXP] = exp,     [OP_EXPM1] = expm1, [OP_LOG] = log,     [OP_LOG1P] = log1p,
    [OP_LOG2] = log2,   [OP_LOG10] = log10, [OP_SIN] = sin,     [OP_COS] = cos,
    [OP_TAN] = tan,     [OP_ASIN] = asin,   [OP_ACOS] = acos,   [OP_ATAN] = atan,
    [OP_SINH] = sinh,   [OP_COSH] = cosh,   [OP_TANH] = tanh,   [OP_ASINH] = asinh,
    [OP_ACOSH] = acosh, [OP_ATANH] = atanh, [OP_ERF] = erf,     [OP_SECH2] = sech2,
};

static double (*const binary_functions[OP_COUNT])(double, double) = {
    [OP_REM] = fmod, [OP_POW] = pow, [OP_ATAN2] = atan2, [OP_HYPOT] = hypot};

/* clang-format off */
static void apply_to_floats(Op op, Chunk *x, const Chunk *y, int count) {
    const double *a = x->reals;
    const double *b = y->reals;
    switch (op) {
    case OP_SQRT: MAP(reals, sqrt(a[i])); break;
    case OP_ADD:  MAP(reals, a[i] + b[i]); break;
    case OP_SUB:  MAP(reals, a[i] - b[i]); break;
    case OP_MUL:  MAP(reals, a[i] * b[i]); break;
    case OP_DIV:  MAP(reals, a[i] / b[i]); break;
    case OP_MAX:  MAP(reals, real_max(a[i], b[i])); break;
    case OP_MIN:  MAP(reals, real_min(a[i], b[i])); break;
    case OP_EQ:   MAP(bits, x->reals[i] == b[i]); break;
    case OP_NE:   MAP(bits, x->reals[i] != b[i]); break;
    case OP_LT:   MAP(bits, x->reals[i] < b[i]); break;
    case OP_LE:   MAP(bits, x->reals[i] <= b[i]); break;
    default:
        if (unary_functions[op])
            MAP(reals, unary_functions[op](a[i]));
        else
            MAP(reals, binary_functions[op](a[i], b[i]));
    }
}

/* Floats are given as unsigned integers, and `sign` is their top bit. */
static void apply_to_signs(Op op, uint64_t sign, Chunk *x, const Chunk *y, int count) {
    const uint64_t *a = x->bits;
    const uint64_t *b = y->bits;
    switch (op) {
    case OP_NEG: MAP(bits, a[i] ^ sign); break;
    case OP_ABS: MAP(bits, a[i] & ~sign); break;
    default:     MAP(bits, (a[i] & ~sign) | (b[i] & sign)); break;
    }
}

/* Widening makes a shift by the width or more lose every bit; only 64 and up need a test. */
static void apply_to_unsigned(Op op, frit_dtype dtype, Chunk *x, const Chunk *y, int count) {
    const uint64_t *a = x->bits;
    const uint64_t *b = y->bits;
    switch (op) {
    case OP_NEG: MAP(bits, -a[i]); break;
    case OP_NOT: MAP(bits, dtype == FRIT_BOOL ? a[i] ^ 1 : ~a[i]); break;
    case OP_ADD: MAP(bits, a[i] + b[i]); break;
    case OP_SUB: MAP(bits, a[i] - b[i]); break;
    case OP_MUL: MAP(bits, a[i] * b[i]); break;
    case OP_DIV: MAP(bits, b[i] ? a[i] / b[i] : 0); break;
    case OP_REM: MAP(bits, b[i] ? a[i] % b[i] : 0); break;
    case OP_MAX: MAP(bits, a[i] > b[i] ? a[i] : b[i]); break;
    case OP_MIN: MAP(bits, a[i] < b[i] ? a[i] : b[i]); break;
    case OP_AND: MAP(bits, a[i] & b[i]); break;
    case OP_OR:  MAP(bits, a[i] | b[i]); break;
    case OP_XOR: MAP(bits, a[i] ^ b[i]); break;
    case OP_SHL: MAP(bits, b[i] < 64 ? a[i] << b[i] : 0); break;
    case OP_SHR: MAP(bits, b[i] < 64 ? a[i] >> b[i] : 0); break;
    case OP_EQ:  MAP(bits, a[i] == b[i]); break;
    case OP_NE:  MAP(bits, a[i] != b[i]); break;
    case OP_LT:  MAP(bits, a[i] < b[i]); break;
    case OP_LE:  MAP(bits, a[i] <= b[i]); break;
    default:     break; /* abs */
    }
}

/* Dividing by -1 is a case apart, since the lowest int64 would overflow. */
static void apply_to_signed(Op op, frit_dtype dtype, Chunk *x, const Chunk *y, int count) {
    const int64_t *a = x->integers;
    const int64_t *b = y->integers;
    switch (op) {
    case OP_ABS: MAP(bits, a[i] < 0 ? -x->bits[i] : x->bits[i]); break;
    case OP_DIV: MAP(bits, b[i] == -1 ? -x->bits[i] : (uint64_t)(b[i] ? a[i] / b[i] : 0)); break;
    case OP_REM: MAP(integers, b[i] == 0 || b[i] == -1 ? 0 : a[i] % b[i]); break;
    case OP_MAX: MAP(integers, max64(a[i], b[i])); break;
    case OP_MIN: MAP(integers, min64(a[i], b[i])); break;
    case OP_SHR: MAP(integers, a[i] >> (y->bits[i] < 64 ? b[i] : 63)); break;
    case OP_LT:  MAP(bits, a[i] < b[i]); break;
    case OP_LE:  MAP(bits, a[i] <= b[i]); break;
    default:     apply_to_unsigned(op, dtype, x, y, count);
    }
}
/* clang-format on */

/* An integer goes straight to float32: by way of float64 it would be rounded twice. */
static void integers_to_floats(frit_dtype from, frit_dtype to, Chunk *x, int count) {
    if (from == FRIT_UINT64)
        MAP(reals, to == FRIT_FLOAT64 ? (double)x->bits[i] : (float)x->bits[i]);
    else
        MAP(reals, to == FRIT_FLOAT64 ? (double)x->integers[i] : (float)x->integers[i]);
}

static void floats_to_integers(frit_dtype to, Chunk *x, int count) {
    Scalar lowest = scalar_lowest(to);
    Scalar highest = scalar_highest(to);
    double low = scalar_to_double(to, lowest);
    double high = scalar_to_double(to, highest);
    for (int i = 0; i < count; i++) {
        double real = x->reals[i];
        if (isnan(real))
            x->bits[i] = 0;
        else if (real <= low || real >= high)
            x->bits[i] = real <= low ? lowest : highest;
        else
            x->bits[i] = real < 0 ? (uint64_t)(int64_t)real : (uint64_t)real;
    }
}

static void cast(frit_dtype from, frit_dtype to, Chunk *x, int count) {
    bool from_float = dtype_is(from, KIND_FLOAT);
    if (to == FRIT_BOOL)
        MAP(bits, from_float ? x->reals[i] != 0 : x->bits[i] != 0);
    else if (from_float && dtype_is(to, KIND_INTEGER))
        floats_to_integers(to, x, count);
    else if (!from_float && dtype_is(to, KIND_FLOAT))
        integers_to_floats(from, to, x, count);
}

/* Among float32 and the floats of 16 bits. A bfloat16 that is widened keeps every bit. */
static Scalar converted_bits(frit_dtype from, frit_dtype to, Scalar x) {
    if (from == FRIT_BFLOAT16 && to == FRIT_FLOAT32)
        return x << 16;
    return scalar_from_double(to, scalar_to_double(from, x));
}

/* These ops do no arithmetic on floats, so they keep subnormals in any mode. */
static bool moves_bits(const Node *node) {
    Op op = node->op;
    if (op == OP_CAST)
        return working_dtype(node->type.dtype) == FRIT_FLOAT32 &&
               working_dtype(node->operands[0]->type.dtype) == FRIT_FLOAT32;
    return op == OP_NEG || op == OP_ABS || op == OP_COPYSIGN || op == OP_SELECT || op == OP_BITCAST;
}

static frit_dtype chunk_dtype(const Node *node, frit_dtype dtype) {
    bool as_bits = moves_bits(node) && dtype_is(dtype, KIND_FLOAT);
    return as_bits ? dtype_with(KIND_UNSIGNED, dtype_size(dtype)) : dtype;
}

/* Leaves the result in the first chunk. */
static void apply(const Node *node, Chunk *x, int count) {
    Op op = node->op;
    frit_dtype dtype = node->operands[0]->type.dtype;
    if (op == OP_BITCAST)
        return;
    if (op == OP_SELECT)
        MAP(bits, (x[1].bits[i] & -x->bits[i]) | (x[2].bits[i] & ~-x->bits[i]));
    else if (op == OP_FMA && dtype == FRIT_FLOAT64)
        MAP(reals, fma(x->reals[i], x[1].reals[i], x[2].reals[i]));
    else if (op == OP_FMA)
        MAP(reals, fmaf((float)x->reals[i], (float)x[1].reals[i], (float)x[2].reals[i]));
    else if (op == OP_CAST && moves_bits(node))
        MAP(bits, converted_bits(dtype, node->type.dtype, x->bits[i]));
    else if (op == OP_CAST)
        cast(dtype, node->type.dtype, x, count);
    else if (dtype_is(dtype, KIND_SIGNED))
        apply_to_signed(op, dtype, x, &x[1], count);
    else if (!dtype_is(dtype, KIND_FLOAT))
        apply_to_unsigned(op, dtype, x, &x[1], count);
    else if (moves_bits(node))
        apply_to_signs(op, (uint64_t)1 << (8 * dtype_size(dtype) - 1), x, &x[1], count);
    else
        apply_to_floats(op, x, &x[1], count);
}

void interpret_elementwise(const Node *node, const ArrayView *operands, char *result) {
    const Shape *shape = &node->type.shape;
    int64_t elements = node_elements(node);
    frit_dtype result_dtype = chunk_dtype(node, node->type.dtype);
    Cursor cursors[MOST_ELEMENTWISE_OPERANDS];
    Chunk chunks[MOST_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < node->operand_count; i++)
        cursors[i] = cursor_along(shape, operands[i].strides, all_axes(shape->rank));
    for (int64_t start = 0; start < elements; start += CHUNK_LENGTH) {
        int count = (int)min64(CHUNK_LENGTH, elements - start);
        for (int i = 0; i < node->operand_count; i++) {
            /* A broadcast scalar is still in its chunk, unless the result has replaced it. */
            if (start && i && cursors[i].shape.rank == 1 && !cursors[i].strides[0])
                continue;
            frit_dtype dtype = chunk_dtype(node, node->operands[i]->type.dtype);
            chunk_read(&chunks[i], dtype, operands[i].data, &cursors[i], count);
        }
        apply(node, chunks, count);
        chunk_store(chunks, result_dtype, result + start * dtype_size(result_dtype), count);
    }
}

void interpret_accumulate(Op combine, frit_dtype dtype, char *total, const char *terms,
                          int64_t count) {
    Node term = {.type = {dtype, FRIT_SHAPE(count)}};
    Node sum = {
        .op = combine, .type = term.type, .operand_count = 2, .operands = (Node *[]){&term, &term}};
    interpret_elementwise(&sum, (ArrayView[]){{total, {1}}, {terms, {1}}}, total);
}

/* The offsets of an array that moves only along the axis, and there by one. */
void interpret_iota(const Node *node, char *result) {
    frit_dtype dtype = node->type.dtype;
    int64_t elements = node_elements(node);
    Cursor cursor = {.shape = node->type.shape};
    cursor.strides[node->iota.axis] = 1;
    Chunk chunk;
    for (int64_t start = 0; start < elements; start += CHUNK_LENGTH) {
        int count = (int)min64(CHUNK_LENGTH, elements - start);
        cursor_list(&cursor, chunk.integers, count);
        cast(FRIT_INT64, dtype, &chunk, count);
        chunk_store(&chunk, dtype, result + start * dtype_size(dtype), count);
    }
}
