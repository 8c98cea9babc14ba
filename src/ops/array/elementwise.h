/* Elementwise functions: promotion and broadcasting around a primitive or a formula. */
#ifndef FRIT_OPS_ARRAY_ELEMENTWISE_H
#define FRIT_OPS_ARRAY_ELEMENTWISE_H

#include "ops/promote.h"

enum { MAX_ARITY = 3 };

/* A formula on operands that are promoted and broadcast. */
typedef Node *(*Composition)(Node *const *x);

typedef struct Elementwise {
    const char *name;
    int arity;
    Promotion promotion;
    DtypeKind kinds;
    Op op; /* used if there is no composition */
    Composition compose;
} Elementwise;

Node *elementwise_apply(const Elementwise *function, Node *const *operands);

/* The compositions that are too long to stand beside the table. */
Node *compose_floor_divide(Node *const *x);
Node *compose_remainder(Node *const *x);
Node *compose_pow(Node *const *x);
Node *compose_nextafter(Node *const *x);
Node *compose_logaddexp(Node *const *x);
Node *compose_sigmoid(Node *const *x);

#endif
