/* What the ops that index have in common: ranges, and checks on indices. */
#ifndef FRIT_OPS_ARRAY_INDEXING_H
#define FRIT_OPS_ARRAY_INDEXING_H

#include "ops/call.h"

#include <frit/ops.h>

/* The evenly spaced part of an array that some ranges pick. */
typedef struct Selection {
    Spacing spacing;
    Shape shape;
} Selection;

/* Narrows `part`, which holds the whole of `axis`, to the range. False if the call has failed. */
bool select_range(const OpCall *call, Selection *part, int axis, frit_range range);

/* A copy of `x` with `values`, which have its type and the part's shape, in the part's place. */
Node *replace_part(Node *x, const Selection *part, Node *values);

/* Whether each of these integers is in [0, extent). */
Node *is_in_range(Node *indices, int64_t extent);

/* Checked int64 indices, none negative, along an axis of the call's first operand. */
Node *resolve_indices(const OpCall *call, Node *indices, int axis);

/* build_scatter, which can also add bools. */
Node *scatter_into(Op combine, Node *x, Node *values, Node *const *indices, int count);

#endif
