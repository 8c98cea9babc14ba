/* Changing a part of an array at the cost of that part.
 *
 * A scatter indexes the first axes of its array. It reaches any other part too, if the axes before
 * the last one that matters are indexed by ranges. A range is a slice of an iota, so it is never in
 * memory, and fusion sees that its positions are evenly spaced. */
#ifndef FRIT_IR_GRAPH_PART_H
#define FRIT_IR_GRAPH_PART_H

#include "ir/graph/graph.h"

/* An evenly spaced part of an array, in which arrays of indices may pick along some axes. */
typedef struct Selection {
    Spacing spacing;
    Shape shape;
    /* By axis, or NULL. They have one shape, and the spacing takes the whole of their axes. */
    Node *indices[FRIT_MAX_RANK];
} Selection;

/* Whether so many elements are few enough to be handled apart from the rest of `whole`. A larger
 * part, such as a gate of an LSTM, is better changed in a pass that fuses with its neighbours. */
bool is_small_part(int64_t elements, const Shape *whole);

/* Whether scatter_part can change the part, and touches much less memory than a pass would. */
bool suits_scatter(const Selection *part, const Shape *whole);

/* `x` with the part replaced or added to, as by build_scatter. The values are in row-major order
 * over the axes of the indices, and then the part's axes that have none. */
Node *scatter_part(Op combine, Node *x, const Selection *part, Node *values);

/* Whether a scatter's ranges show that no two updates go to one place. */
bool has_distinct_places(const Node *scatter);

#endif
