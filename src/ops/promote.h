/* Type promotion, and weak values. Functions that take a value pass NULL along.
 *
 * A weak value has yet to take a type. It is a host number, or a float or complex array that was
 * made from integers and other weak values alone, and it is held in 64 bits a part. The builders of
 * ir/graph/build.h drop the mark, so an op works on converted operands and ends with as_result.
 *
 * An op that is a formula works on floats of 16 bits in float32, and as_result rounds them back. */
#ifndef FRIT_OPS_PROMOTE_H
#define FRIT_OPS_PROMOTE_H

#include "ir/graph/widen.h"
#include "ir/interpreter/interpret.h"
#include "ops/call.h"

/* How an elementwise function chooses the type that it computes in. */
typedef enum Promotion {
    PROMOTE_COMMON,     /* the operands' common type */
    PROMOTE_NUMBER,     /* the same, with int8 for bool, and widened */
    PROMOTE_FLOAT,      /* the same, with a float for integers and bool, and widened */
    PROMOTE_STORED,     /* a float too, but not widened */
    PROMOTE_LOGICAL,    /* bool */
    PROMOTE_COMPARISON, /* a type in which integers compare exactly */
    PROMOTE_CHOICE,     /* bool for the first operand, and the common type of the others */
} Promotion;

bool all_weak(Node *const *values, int count);

/* The type that these values are combined in. */
frit_dtype common_dtype(Node *const *values, int count);
/* The same, with float64 for integers and bool, and widened. */
frit_dtype common_float_dtype(Node *const *values, int count);

/* The type that sums and products of this type are taken in. */
frit_dtype accumulator_dtype(frit_dtype dtype);

/* Stores the call's operands in `operands`, promoted and broadcast together. */
bool promote_operands(const OpCall *call, Promotion promotion, Node **operands);

/* `value`, weak if `model` is. */
Node *as_weak_as(Node *value, const Node *model);

/* What was made from `sources`: weak if it is a float and no source is a float with a type. A
 * float32 is rounded to their common type, if that has 16 bits. */
Node *as_made_from(Node *result, Node *const *sources, int count);
/* The same for the call's operands. */
Node *as_result(const OpCall *call, Node *result);

/* None of the next five gives a weak value. */

/* Casts `x`. A weak integer must fit, or else the graph fails, or for a run-time one, the call. */
Node *convert(const OpCall *call, Node *x, frit_dtype dtype);
/* The same, and then broadcast to exactly the shape. */
Node *convert_to(const OpCall *call, Node *x, Type type);
/* `x`, in the type that it is held in. */
Node *as_array(Node *x);
/* The same, with float64 for integers and bool, and widened. */
Node *as_float_array(Node *x);
/* The call's first operand, which the second is to be stored in. A weak float takes its type. */
Node *as_destination(const OpCall *call);

/* The int64 nearest to the weak integer `number` that the integer type holds. */
Node *clamp_number(Node *number, frit_dtype dtype);

#endif
