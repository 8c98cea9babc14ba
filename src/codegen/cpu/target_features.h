/* Questions about a target that only the CPU back end asks. */
#ifndef FRIT_CODEGEN_CPU_TARGET_FEATURES_H
#define FRIT_CODEGEN_CPU_TARGET_FEATURES_H

#include "ir/target.h"

bool target_is_x86(const Target *target);

/* Whether it has every one of `features`, a list such as "+avx2,+fma". */
bool target_has(const Target *target, const char *features);

#endif
