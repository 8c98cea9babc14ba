/* Elementwise functions: promotion and broadcasting around a primitive or a formula. */
#ifndef FRIT_OPS_ARRAY_ELEMENTWISE_H
#define FRIT_OPS_ARRAY_ELEMENTWISE_H

#include "ops/promote.h"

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
} Elementwise;

Node *elementwise_apply(const Elementwise *function, Node *const *operands);

/* The formulas that are too long to stand beside the table. */
Node *compose_floor_divide(Node *a, Node *b);
Node *compose_remainder(Node *a, Node *b);
Node *compose_pow(Node *a, Node *b);
Node *compose_nextafter(Node *a, Node *b);
Node *compose_logaddexp(Node *a, Node *b);
Node *sigmoid(Node *x);

#endif
