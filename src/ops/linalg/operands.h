/* The operands and results of the ops that factor matrices. Each gives NULL if the call has failed.
 */
#ifndef FRIT_OPS_LINALG_OPERANDS_H
#define FRIT_OPS_LINALG_OPERANDS_H

#include "ir/routine/matrix.h"
#include "ops/promote.h"

/* An operand of the call in the type that it computes in: the operands' common float, of at least
 * 32 bits. */
static inline Node *as_working(const OpCall *call, Node *x) {
    return call->graph
               ? convert(call, x, working_dtype(common_float_dtype(call->operands, call->count)))
               : NULL;
}

/* The same, for one that must be matrices. */
static inline Node *as_matrices(const OpCall *call, Node *x) {
    bool has_sides = frit_value_shape(x).rank >= 2;
    return call_require(call, has_sides, FRIT_ERROR_VALUE, "it takes matrices")
               ? as_working(call, x)
               : NULL;
}

/* The same, for square ones. */
static inline Node *as_square(const OpCall *call, Node *x) {
    bool is_square = call->graph && node_rank(x) >= 2 && rows_of(x) == columns_of(x);
    return call_require(call, is_square, FRIT_ERROR_VALUE, "the matrices must be square")
               ? as_working(call, x)
               : NULL;
}

/* What was computed from those, back in 16 bits if they were, and weak if they were. */
static inline Node *as_computed(const OpCall *call, Node *x) {
    if (!x)
        return NULL;
    frit_dtype common = common_float_dtype(call->operands, call->count);
    return as_result(call, dtype_is_half(common) ? build_cast(x, common) : x);
}

/* The same for matrices of one row, as vectors. */
static inline Node *as_computed_vectors(const OpCall *call, Node *rows) {
    return rows ? as_computed(call, build_reshape(rows, shape_without(&rows->type.shape,
                                                                      1U << (node_rank(rows) - 2))))
                : NULL;
}

static inline bool has_failed(const OpCall *call) {
    return !call->graph || call->graph->status;
}

/* solve.c. These take square matrices of a working type, and have derivatives of their own. */
Node *build_solve(Node *a, Node *b);
Node *build_inverse(Node *a);

#endif
