/* Class labels. */
#ifndef FRIT_OPS_NN_EMBEDDING_H
#define FRIT_OPS_NN_EMBEDDING_H

#include "ops/call.h"

/* Bools with a new last axis, true at each label. The labels are checked. */
Node *match_labels(const OpCall *call, Node *labels, int64_t classes);

#endif
