/* The parts of a node's line that refer to nothing else in the graph. */
#ifndef FRIT_FILES_ATTRIBUTE_PARSE_H
#define FRIT_FILES_ATTRIBUTE_PARSE_H

#include "files/scanner.h"
#include "ir/graph/graph.h"

/* A constant's data: one literal, or unless it is a scalar, a flat list of them. */
const void *scan_elements(Scanner *scanner, const Type *type);

/* Sets the attributes of a node that has its op and type, from fields in any order. */
void scan_fields(Scanner *scanner, Node *node);

#endif
