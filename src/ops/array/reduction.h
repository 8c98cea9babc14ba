/* The axes of a reduction, checked once for the primitives that make it up. */
#ifndef FRIT_OPS_ARRAY_REDUCTION_H
#define FRIT_OPS_ARRAY_REDUCTION_H

#include "ops/call.h"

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

#endif
