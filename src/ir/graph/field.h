/* How each op's attributes are spelled in the text of a graph, as `name=value`. The printer and the
 * parser both follow this table. Files keep these names for good. */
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
} FieldKind;

typedef struct Choice {
    const char *word; /* NULL after the last */
    int number;
} Choice;

typedef struct Field {
    Op op;
    FieldKind kind;
    const char *name;
    size_t offset, size; /* of its first number, in Attributes */
    const Choice *choices;
    bool is_optional; /* it is left out if it is zero */
} Field;

/* The op's field after `field`, or its first if that is NULL. NULL after its last. */
const Field *next_field(Op op, const Field *field);

/* How many numbers the field has in this node. */
int field_length(const Field *field, const Node *node);
int64_t field_get(const Field *field, const Node *node, int i);
void field_set(const Field *field, Node *node, int i, int64_t number);

#endif
