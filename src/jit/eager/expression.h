/* Expressions: elementwise work, and perhaps a reduction of it, over a matrix of any size. An
 * expression names no extent, so one kernel serves it for the life of the process. */
#ifndef FRIT_JIT_EAGER_EXPRESSION_H
#define FRIT_JIT_EAGER_EXPRESSION_H

#include "ir/loop/loop.h"
#include "ir/target.h"

/* A stream is an array that a kernel goes through. The first is its result. */
enum { MOST_STREAMS = 12, MOST_EXPRESSION_TERMS = 768 };

/* How a stream's elements lie along a row. */
typedef enum Spread { SPREAD_SAME, SPREAD_ADJACENT, SPREAD_STRIDED } Spread;

/* OP_INPUT is a stream's element, and OP_IOTA its address, for a stream of positions. OP_CONSTANT
 * is a number that is compiled in. Any other op is elementwise, on earlier terms. */
typedef struct ExpressionTerm {
    uint8_t op, dtype;
    uint16_t operands[3];
    union {
        int64_t stream;
        Scalar number;
    };
} ExpressionTerm;

typedef enum Folding {
    FOLD_NOTHING,
    FOLD_EACH_ROW,    /* the result has an element for each row */
    FOLD_EACH_COLUMN, /* it is one row */
    FOLD_DEPTH,       /* it is the matrix product of two streams, and the terms are theirs */
} Folding;

/* Its value is the last term. What comes before `terms` is compared as bytes, and so are they. */
typedef struct Expression {
    uint8_t folding;
    uint8_t combine; /* an Op, if it folds */
    uint16_t term_count;
    uint8_t stream_count;
    uint8_t spreads[MOST_STREAMS];
    const ExpressionTerm *terms;
} Expression;

/* Only a product has a depth. */
enum { AXIS_ROWS, AXIS_COLUMNS, AXIS_DEPTH, KERNEL_AXES };

/* `addresses` are those of each stream's first element, and `strides` the bytes to its next along
 * each axis, as [axis * MOST_STREAMS + stream]. No extent is 0. */
typedef int64_t (*ExpressionKernel)(const int64_t *addresses, const int64_t *strides, int64_t rows,
                                    int64_t columns, int64_t depth);

/* lower.c: the loop IR of that function. */
Function *lower_expression(Arena *arena, const Expression *expression, const Target *target);

/* kernels.c, which is thread-safe. */

/* Finds the expression's kernel. If there is none, this notes that `work` more is done without it,
 * in the op table's units, and says whether enough has been to pay for a compile. */
ExpressionKernel find_kernel(const Expression *expression, int64_t work, bool *is_worth_compiling);
/* NULL with an error if it fails. */
ExpressionKernel compile_kernel(const Expression *expression);

#endif
