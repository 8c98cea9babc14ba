/* The names of CUDA targets, and what is assumed of each. */
#ifndef FRIT_JIT_CUDA_TARGET_H
#define FRIT_JIT_CUDA_TARGET_H

#include "ir/target.h"

#include <frit/core.h>

#define ARCHITECTURE_PREFIX "cuda:sm_"

/* Describes an architecture, as in "cuda:sm_90", or that of a device, as in "cuda:1". */
frit_status cuda_target(const char *name, GpuTarget *target, int *ordinal);

#endif
