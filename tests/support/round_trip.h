#ifndef FRIT_TESTS_SUPPORT_ROUND_TRIP_H
#define FRIT_TESTS_SUPPORT_ROUND_TRIP_H

#include "ir/graph/graph.h"

/* How the live parts of two graphs differ, or NULL. It uses neither the printer nor its table. */
const char *graph_difference(const Graph *a, const Graph *b);

/* How the graph differs from what is parsed from its text, or NULL. */
const char *round_trip_fault(const Graph *graph);

#endif
