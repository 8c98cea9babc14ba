/* Type promotion, and what becomes of host numbers. Functions that take a value pass NULL along. */
#ifndef FRIT_OPS_PROMOTE_H
#define FRIT_OPS_PROMOTE_H

#include "ops/call.h"

/* How an elementwise function chooses the type that it computes in. */
typedef enum Promotion {
    PROMOTE_COMMON,     /* the operands' common type */
    PROMOTE_NUMBER,     /* the same, with int8 for bool */
    PROMOTE_FLOAT,      /* the same, with a float for integers and bool */
    PROMOTE_LOGICAL,    /* bool */
    PROMOTE_COMPARISON, /* a type in which integers compare exactly */
    PROMOTE_CHOICE,     /* bool for the first operand, and the common type of the others */
} Promotion;

bool all_weak(Node *const *values, int count);

/* The type of an array made from these values. */
frit_dtype common_dtype(Node *const *values, int count);
/* The same, with float32 for integers and bool. */
frit_dtype common_float_dtype(Node *const *values, int count);

/* The type that sums and products of this type are taken in. */
frit_dtype accumulator_dtype(frit_dtype dtype);

/* Stores the call's operands in `operands`, promoted and broadcast together. Host numbers alone
 * keep their 64 bits. */
bool promote_operands(const Call *call, Promotion promotion, Node **operands);

/* `value`, weak if `model` is. */
Node *as_weak_as(Node *value, const Node *model);

/* None of the next three gives a weak value. */

/* Casts `x`. A weak integer must fit, or else the graph fails, or for a run-time one, the call. */
Node *convert(const Call *call, Node *x, frit_dtype dtype);
/* `x`, with its default type if it is weak. */
Node *as_array(Node *x);
/* The same, with float32 for integers and bool. */
Node *as_float_array(Node *x);

/* The int64 nearest to the weak integer `number` that the integer type holds. */
Node *clamp_number(Node *number, frit_dtype dtype);

/* Whether every element is one constant that is not differentiated by; if so, this stores it. */
bool known_scalar(const Node *x, Scalar *value);

#endif
