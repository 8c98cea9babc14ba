/* Short ways to trace a graph whose compiled form, not whose values, is under test. */
#ifndef FRIT_TESTS_SUPPORT_TRACING_H
#define FRIT_TESTS_SUPPORT_TRACING_H

#include "passes/schedule/cpu/schedule.h"

#include <frit/frit.h>

/* The graph of the running test. */
frit_graph *traced(void);

#define FLOATS(...) frit_input(traced(), FRIT_FLOAT32, FRIT_SHAPE(__VA_ARGS__))

void returns(frit_value *value);

/* A training step of a ReLU network with mean squared error and Adam. */
void trace_training(int64_t batch, const int64_t *widths, int layers);

/* The traced graph after each pass. The schedule is planned for an AVX2 processor. */
Graph *traced_simplified(void);
KernelList *traced_kernels(void);
Schedule *traced_schedule(int threads);

#endif
