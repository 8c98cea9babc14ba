#include "ir/routine/spectral.h"

#include "base/integer.h"

/* LAPACK's threads meet for every column. Two of them make a QR of side 256 twice as slow. */
enum { LEAST_THREAD_ELEMENTS = 100000 };

Node *build_spectral(Op op, SpectralMode mode, Node *a, frit_dtype dtype, int64_t length) {
    return a ? build_packed(op, (int)mode, transposed(a), node_rank(a) - 2, dtype, length) : NULL;
}

Node *unpack_transpose(Node *packed, int64_t *start, int64_t rows, int64_t columns) {
    return transposed(unpack(packed, start, FRIT_SHAPE(columns, rows)));
}

Node *ruled_by(const CompositeRule *rule, Node *x, Node *a) {
    return build_composite(rule, x, &a, 1);
}

static Node *is_diagonal(const Node *x) {
    return equal(row_numbers(x), column_numbers(x));
}

Node *gaps_between(Node *values) {
    Node *later =
        build_broadcast(values, with_sides(values, columns_of(values), columns_of(values)));
    return build_select(is_diagonal(later), ones_like(later), subtract(later, transposed(later)));
}

Node *without_diagonal(Node *x) {
    return masked(is_not(is_diagonal(x)), x);
}

Node *real_column_products(Node *a, Node *b) {
    Node *products = real_part(multiply(conjugate(a), b));
    return products ? build_reshape(build_reduce(OP_ADD, products, 1U << (node_rank(a) - 2)),
                                    with_sides(a, 1, columns_of(a)))
                    : NULL;
}

bool takes_square(const Node *composite) {
    const Node *a = composite->operands[1];
    return takes_matrices(composite) && rows_of(a) == columns_of(a);
}

const char *check_spectral(const Node *routine, frit_dtype dtype, int64_t length, int squares) {
    const Node *a = routine->operands[0];
    Type type = {dtype, with_sides(a, length, 1)};
    type.shape.rank--;
    if (!type_equal(&type, &routine->type))
        return "the result has the wrong type";
    return spectral_scratch(dtype, columns_of(a), rows_of(a), squares).work_length > INT32_MAX
               ? "the matrices are too large for LAPACK's integers"
               : NULL;
}

NativeCall spectral_call(const Node *routine, NativeCall call, int squares, double cost) {
    const Node *a = routine->operands[0];
    int64_t rows = call.job.width = columns_of(a);
    int64_t columns = rows_of(a);
    call.scratch_bytes = spectral_scratch(a->type.dtype, rows, columns, squares).bytes;
    call =
        matrix_call(routine, call, cost * (double)(rows * columns) * (double)min64(rows, columns));
    call.calls_lapack = true;
    return call;
}

/* LAPACK's threads take one matrix at a time, so a batch that fills the team is left to that. */
Node *with_lapack_threads(const Node *routine, int threads) {
    int64_t rows = routine_rows(routine);
    int64_t paying = node_elements(routine->operands[0]) / rows / LEAST_THREAD_ELEMENTS;
    return routine_in_parts(routine, 2 * rows <= threads ? min64(threads, paying) : 1);
}

bool expands(const Node *routine, int threads) {
    const Node *a = routine->operands[0];
    return !threads || max64(rows_of(a), columns_of(a)) <= SMALL_SIDE;
}

Node *columns_first(const Node *routine) {
    Node *a = routine->operands[0];
    Shape shape = FRIT_SHAPE(routine_rows(routine), rows_of(a), columns_of(a));
    return move_axis(build_reshape(a, shape), 0, BATCH_AXIS);
}

Node *pack_from_columns(const Node *routine, Node **results, int count) {
    for (int i = 0; i < count; i++) {
        Node *x = build_cast(results[i], routine->type.dtype);
        if (!x)
            return NULL;
        Shape shape = with_sides(routine->operands[0], node_elements(x) / routine_rows(routine), 1);
        results[i] = build_reshape(move_axis(x, node_rank(x) - 1, 0), shape);
    }
    return pack(routine, results, count);
}
