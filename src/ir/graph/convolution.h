/* The `convolve` primitive.
 *
 * Three arrays take part in a convolution, and the sum
 *
 *     image[n, y, x, g, c] * filter[i, j, c, g, f] * response[n, p, q, g, f]
 *
 * relates them, where tap i at position p is at y, and tap j at position q is at x. The image is
 * zero beyond its edges. The primitive takes two of the three, in that order, and gives the
 * derivative of the sum by the other. So its own gradients only exchange the roles. */
#ifndef FRIT_IR_GRAPH_CONVOLUTION_H
#define FRIT_IR_GRAPH_CONVOLUTION_H

#include "ir/graph/graph.h"

enum { CONVOLUTION_RANK = 5, SPATIAL_AXES = 2 };

/* The axes of an image or a response, and those of a filter that differ from them. */
enum { AXIS_BATCH, AXIS_SPATIAL, AXIS_GROUP = 3, AXIS_CHANNEL };
enum { AXIS_TAPS, AXIS_FILTER_INPUT = 2 };

typedef struct Convolution {
    Role role;
    Node *arrays[ROLE_COUNT]; /* that of `role` means nothing */
    Shape shapes[ROLE_COUNT];
    Sliding sliding[SPATIAL_AXES];
} Convolution;

static inline Role operand_role(Role result, int operand) {
    return (Role)(operand + (operand >= (int)result));
}

/* Each two of the arrays share one axis that the third lacks: the batch, or the channels of one
 * side. Computing the array of role `lacking` sums over that axis. This is its number in the array
 * of role `in`. */
static inline int summed_axis(Role lacking, Role in) {
    if (lacking == ROLE_FILTER)
        return AXIS_BATCH;
    return lacking == ROLE_RESPONSE && in == ROLE_FILTER ? AXIS_FILTER_INPUT : AXIS_CHANNEL;
}

static inline Convolution convolution_of(const Node *node) {
    Convolution c = {.role = node->convolve.role,
                     .sliding = {node->convolve.sliding[0], node->convolve.sliding[1]}};
    c.shapes[c.role] = node->type.shape;
    for (int i = 0; i < 2; i++) {
        c.arrays[operand_role(c.role, i)] = node->operands[i];
        c.shapes[operand_role(c.role, i)] = node->operands[i]->type.shape;
    }
    return c;
}

/* The products that it takes, counting those with padding. */
static inline double convolution_products(const Convolution *c) {
    Shape patch = shape_without(&c->shapes[ROLE_FILTER], ~all_axes(AXIS_GROUP));
    return (double)shape_elements(&patch) * (double)shape_elements(&c->shapes[ROLE_RESPONSE]);
}

/* Of the shapes, this reads only that of the result. */
Node *build_convolve(const Convolution *c);

#endif
