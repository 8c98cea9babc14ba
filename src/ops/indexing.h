/* Range checks on indices, made when the program runs. */
#ifndef FRIT_OPS_INDEXING_H
#define FRIT_OPS_INDEXING_H

#include "ir/graph.h"

/* Makes the call fail with FRIT_ERROR_INDEX unless all these integers are in [0, extent). */
void check_in_range(Node *indices, int64_t extent, const char *message);

#endif
