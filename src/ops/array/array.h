/* What the ops on arrays are written with, and the parts of them that other ops reuse. */
#ifndef FRIT_OPS_ARRAY_H
#define FRIT_OPS_ARRAY_H

#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/graph/part.h"
#include "ops/promote.h"

#include <frit/ops.h>

/* ---- Elementwise functions: promotion and broadcasting around a primitive or a formula ---- */

enum { MAX_ARITY = 3 };

typedef struct Elementwise {
    const char *name;
    int arity;
    Promotion promotion;
    DtypeKind kinds;
    /* One of these, on operands that are promoted and broadcast. */
    Op op;
    Node *(*unary)(Node *x);
    Node *(*binary)(Node *a, Node *b);
    Node *(*ternary)(Node *a, Node *b, Node *c);
} Elementwise;

Node *elementwise_apply(const Elementwise *function, Node *const *operands);

/* The formulas that are too long to stand beside the table. */
Node *compose_floor_divide(Node *a, Node *b);
Node *compose_remainder(Node *a, Node *b);
Node *compose_pow(Node *a, Node *b);
Node *compose_nextafter(Node *a, Node *b);
Node *compose_logaddexp(Node *a, Node *b);
Node *sigmoid(Node *x);

/* ---- Ranges, and checks on indices ---- */

/* Narrows `part`, which holds the whole of `axis`, to the range. False if the call has failed. */
bool select_range(const OpCall *call, Selection *part, int axis, frit_range range);

/* A copy of `x` with `values`, which have its type and the part's shape, in the part's place. */
Node *replace_part(Node *x, const Selection *part, Node *values);

/* Whether each of these integers is in [0, extent). */
Node *is_in_range(Node *indices, int64_t extent);

/* Checked int64 indices, none negative, along an axis of the call's first operand. */
Node *resolve_indices(const OpCall *call, Node *indices, int axis);

/* build_scatter, which can also add and multiply bools. */
Node *scatter_into(Op combine, Node *x, Node *values, Node *const *indices, int count);

/* ---- The axes of a reduction, checked once for the primitives that make it up ---- */

typedef struct ReducedAxes {
    Shape shape; /* of the operand */
    AxisSet axes;
    int64_t count; /* of the elements that make one result */
    bool keepdims;
} ReducedAxes;

/* Describes a reduction of the call's first operand. False if the call has failed. */
bool reduction_begin(const OpCall *call, frit_axes axes, bool keepdims, ReducedAxes *reduction);

/* Gives a reduced value the shape that the caller asked for. */
Node *reduction_end(const ReducedAxes *reduction, Node *reduced);

/* Repeats a reduced value to the shape of the operand. */
Node *reduction_spread(const ReducedAxes *reduction, Node *reduced);

/* ---- Sums of squares that neither overflow nor underflow, for norms and variances ---- */

/* `total` is the sum of the squares of the elements, each multiplied by `unit` first. That is a
 * power of two, and is 1 wherever the plain sum is right. */
typedef struct SumOfSquares {
    Node *total;
    Node *unit;
} SumOfSquares;

/* Over the elements of `count` arrays of one float type. Each is summed along those of `axes` that
 * it has, which must leave them all one shape. A sum that is far below `negligible` may be
 * imprecise. */
SumOfSquares sum_of_squares(Node *const *arrays, int count, AxisSet axes, double negligible);

#endif
