/* A value that is computed by one formula and differentiated by another, its path. The two have one
 * type. Only what the derivatives read of a path is ever computed. */
#ifndef FRIT_IR_GRAPH_STAND_IN_H
#define FRIT_IR_GRAPH_STAND_IN_H

#include "ir/graph/graph.h"

/* `value`, with the derivatives of `path`, to every order. */
Node *differentiated_as(Node *value, Node *path);

/* The same in reverse mode alone. Forward mode follows `value`, whose derivatives are equal. */
Node *transposed_as(Node *value, Node *path);

bool is_stand_in(const Node *node);

#endif
