/* Which axis of a kernel to deal out to tasks, and in what portions. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_SPLIT_H
#define FRIT_PASSES_SCHEDULE_CPU_SPLIT_H

#include "passes/schedule/cpu/cost.h"

/* The step split along `axis`: a reduced or ordered axis leaves it only accumulating. */
Step split_along(const Target *target, Step step, int axis);

/* The fastest legal split of the step on its own, if any is worth making, and its kind of band. */
Step choose_split(const Schedule *schedule, Step step, BandKind *kind);

/* The step split along two axes, if a task of that beats these cycles; or else as it was. */
Step choose_crosscut(const Schedule *schedule, Step whole, double cycles_to_beat);

/* Whether a step that could follow its band's tiles is faster on its own, after a barrier. */
bool is_faster_apart(const Schedule *schedule, Step whole, const Step *follower, const Band *band);

/* Whether a split step leaves threads idle for long enough that another should run beside it. */
bool leaves_room(const Schedule *schedule, const Step *step);

/* Whether a split step may be, and should be, one more step of a tiled band of `rows` rows. */
bool suits_band(const Schedule *schedule, const Step *step, const Band *band, int64_t rows);

/* Sets the granule, tile and tasks of a complete band. `seen` is scratch, by buffer id. */
void size_band(const Schedule *schedule, Band *band, const Band **seen);

#endif
