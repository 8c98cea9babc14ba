/* Which axis of a kernel to deal out to tasks, and in what portions. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_SPLIT_H
#define FRIT_PASSES_SCHEDULE_CPU_SPLIT_H

#include "passes/schedule/cpu/cost.h"

/* The step split along `axis`: a reduced or ordered axis leaves it only accumulating. */
Step split_along(const Target *target, Step step, int axis);

/* The fastest legal split of the step along one axis, if any is worth making, and its kind of band.
 */
Step choose_split(const Schedule *schedule, Step step, BandKind *kind);

/* The kind of band that a split step would begin, or BAND_SERIAL if it may not be split so. */
BandKind kind_of_band(const Schedule *schedule, const Step *step);

/* From large_team.c. As choose_split, but it may cut the step into pieces too. */
Step choose_tasks(const Schedule *schedule, Step whole, BandKind *kind);

/* Whether a step that could follow its band's tiles is faster on its own, after a barrier. */
bool is_faster_apart(const Schedule *schedule, Step whole, const Step *follower, const Band *band);

/* Whether a split step leaves threads idle for long enough that another should run beside it. */
bool leaves_room(const Schedule *schedule, const Step *step);

/* Whether a split step may be, and should be, one more step of a tiled band of `rows` rows. */
bool suits_band(const Schedule *schedule, const Step *step, const Band *band, int64_t rows);

/* Sets the granule, tile and tasks of a complete band. `seen` is scratch, by buffer id. */
void size_band(const Schedule *schedule, Band *band, const Band **seen);

#endif
