/* Index arithmetic, done with plain integers. */
#ifndef FRIT_TESTS_SUPPORT_INDICES_H
#define FRIT_TESTS_SUPPORT_INDICES_H

#include "ir/loop/index.h"

/* Parameter i has the value at[i]. */
int64_t evaluate_index(const Inst *index, const int64_t *at);

#endif
