/* The parts of compile_for_cuda. */
#ifndef FRIT_JIT_CUDA_H
#define FRIT_JIT_CUDA_H

#include "jit/compilation.h"
#include "passes/schedule/gpu/schedule.h"

/* Fills in what the program reports of itself. `log` is ptxas's. */
void write_cuda_report(Compilation *c, const GpuSchedule *schedule, const char *log);

#endif
