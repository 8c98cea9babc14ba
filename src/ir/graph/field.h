/* The one description of each op's attributes. Hashing, comparing, copying, printing and parsing
 * all follow it. A graph's text spells a field as `name=value`, and files keep these names for
 * good.
 *
 * Three things have syntax of their own, and so no field: an input's position, a constant's
 * elements and a body. */
#ifndef FRIT_IR_GRAPH_FIELD_H
#define FRIT_IR_GRAPH_FIELD_H

#include "ir/graph/graph.h"

typedef enum FieldKind {
    FIELD_NUMBER,
    FIELD_FLAG,             /* only its name, or nothing */
    FIELD_CHOICE,           /* a word that stands for a number */
    FIELD_AXES,             /* an AxisSet, as a list */
    FIELD_PER_AXIS,         /* a list with a number for each axis of the result */
    FIELD_PER_SPATIAL_AXIS, /* the same member of each Sliding */
    FIELD_RULE,             /* a composite's, by name */
    FIELD_MESSAGE,
    FIELD_CALLBACK, /* which no text can hold */
} FieldKind;

typedef struct FieldChoice {
    const char *word; /* NULL after the last */
    int number;
} FieldChoice;

typedef struct Field {
    FieldKind kind;
    const char *name;    /* NULL after an op's last */
    size_t offset, size; /* of its first number, in a Node */
    const FieldChoice *choices;
    bool is_optional; /* it is left out if it is zero */
} Field;

const Field *fields_of(Op op);

/* How many numbers the field has in this node. */
int field_length(const Field *field, const Node *node);
int64_t field_get(const Field *field, const Node *node, int i);
void field_set(const Field *field, Node *node, int i, int64_t number);

/* The member itself, as for a field that is a pointer. */
static inline void *field_in(const Field *field, const Node *node) {
    return (char *)node + field->offset;
}

uint64_t attributes_hash(uint64_t hash, const Node *node);
/* For two nodes of one op and rank, and of one type if they are constants. */
bool attributes_equal(const Node *a, const Node *b);
/* Moves what the node's attributes point to into the arena. False if memory ran out. */
bool attributes_keep(Arena *arena, Node *node);

#endif
