/* What the files that plan a nest share. Functions named `can_` say what is legal. A cost counts
 * instructions, in the units of the op table. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_NEST_PLAN_H
#define FRIT_PASSES_SCHEDULE_CPU_NEST_PLAN_H

#include "passes/schedule/cpu/nest/nest.h"

/* The points on these axes, in all the steps that are assumed of a loop around the kernel. */
double points_in_call(const Lowering *l, AxisSet axes);

/* Of one vector along the axis. It is consecutive, shuffled from a few that are, or gathered. */
double access_cost(const Kernel *kernel, const Access *access, int axis, int64_t lanes);

/* Of one vector of a part, with its lanes along the loop, and the loop's own branch. */
double vector_cost(const Kernel *kernel, Part part, const Loop *loop, int64_t lanes);

/* Of a row's folds, and its outer part in scalars. */
double row_end_cost(const Kernel *kernel);

int64_t width_of_strips(const Loop *loop, int lanes);

/* The vectors for each position of the loop, counting its tail as a whole one. */
double vectors_per_position(const Loop *loop, int lanes);

bool has_light_terms(const Kernel *kernel);

/* Whether it would be too much code to repeat the outer part for each of several chains. */
bool has_dear_epilogue(const Kernel *kernel, int chains);

bool can_stage(const Kernel *kernel);

/* The cost that each row saves if the rows of a reduced vector loop are staged, so that they share
 * loads and folds and the outer part runs in vectors. It is 0 if that would not repay the code. */
double staging_gain(Nest *nest, const Loop *folded, int lanes);

StagedBlock choose_staging(Nest *nest);

/* Where the loop should be cut, so that tests of its position need not be made. */
Cuts find_cuts(const Lowering *l, const Loop *loop);

#endif
