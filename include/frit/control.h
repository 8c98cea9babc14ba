/* Loops and conditionals that run inside the compiled program.
 *
 * Each is traced once, between a call that begins a region and one that ends it:
 *
 *     frit_region *loop = frit_scan_begin(graph, length, false, &state, 1);
 *     state = frit_tanh(frit_add(frit_matmul(state, weights), frit_scan_element(loop, inputs)));
 *     frit_value *states = state;
 *     frit_scan_end(loop, &state, &states, 1);
 *
 * Ops in a region may use any value from outside it. Values made in it cannot be used once it has
 * ended, except through the lists that the ending call replaces. Regions nest, up to 64 deep.
 *
 * A carry is a list of values that pass from each step to the next. Beginning a loop replaces them
 * with what the body sees; ending it takes their next values, of the same shapes and types, and
 * replaces them with the final ones. A weak float in a carry ends with the type that a step
 * gives it. Other host numbers there are int64 or bool.
 *
 * A region belongs to its graph. Errors are as in frit/ops.h: a failure gives a NULL region, sets
 * the lists to NULL, and still ends the region that it was asked to. */
#ifndef FRIT_CONTROL_H
#define FRIT_CONTROL_H

#include <frit/graph.h>

typedef struct frit_region frit_region;

/* `length` steps, over positions that count up from 0, or down to it if `reverse`. */
FRIT_API frit_region *frit_scan_begin(frit_graph *graph, int64_t length, bool reverse,
                                      frit_value **carry, int carry_count);
/* This step's entry of `xs`, whose first axis has the scan's length. */
FRIT_API frit_value *frit_scan_element(frit_region *scan, frit_value *xs);
/* Replaces each of `ys` with its values from all steps, stacked by position on a new first axis. */
FRIT_API void frit_scan_end(frit_region *scan, frit_value **carry, frit_value **ys, int y_count);

/* A step for each position from `lower` up to `upper`, which are integer scalars. A gradient needs
 * them to be constants. */
FRIT_API frit_region *frit_for_begin(frit_value *lower, frit_value *upper, frit_value **carry,
                                     int carry_count);
FRIT_API void frit_for_end(frit_region *loop, frit_value **carry);

#define FRIT_UNBOUNDED (-1)

/* Steps while a bool scalar is true: `condition` is that of the first carry, and `next_condition`
 * that of the next one. A call that needs more than `max_steps` fails with FRIT_ERROR_LIMIT. A
 * gradient needs a bound, and takes memory for that many steps, but time only for those taken. */
FRIT_API frit_region *frit_while_begin(frit_value *condition, int64_t max_steps, frit_value **carry,
                                       int carry_count);
FRIT_API void frit_while_end(frit_region *loop, frit_value *next_condition, frit_value **carry);

/* The int64 position of this step of a loop. A `while` counts from 0. */
FRIT_API frit_value *frit_loop_position(frit_region *loop);

/* Runs one of two branches, by a bool scalar. The other does no work and fails no check.
 * frit_cond_else takes the first branch's results. frit_cond_end takes the second's, of the same
 * shapes and types, and replaces them with those of the branch that ran. */
FRIT_API frit_region *frit_cond_begin(frit_value *condition);
FRIT_API void frit_cond_else(frit_region *cond, frit_value *const *results, int count);
FRIT_API void frit_cond_end(frit_region *cond, frit_value **results, int count);

/* The results are the same as without it, but a gradient keeps none of the values made in the
 * region: it works them out again when it needs them. */
FRIT_API frit_region *frit_checkpoint_begin(frit_graph *graph);
FRIT_API void frit_checkpoint_end(frit_region *checkpoint, frit_value **results, int count);

/* Ends a region, and any inside it, as if it had never begun. It does nothing to one that has
 * ended. A binding calls this when the body that it traces raises an exception. */
FRIT_API void frit_region_abandon(frit_region *region);

#endif
