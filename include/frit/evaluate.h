/* Computing a graph's values once, for a binding that runs ops as they are called. */
#ifndef FRIT_EVALUATE_H
#define FRIT_EVALUATE_H

#include <frit/buffer.h>
#include <frit/graph.h>

/* Runs the graph's checks, and stores a new buffer for each of `values` in `results`, or NULL
 * throughout after a failure. The graph's own outputs, updates and donations play no part, no
 * argument changes, and tracing can go on afterwards. A weak float gives a weak buffer.
 *
 * `arguments` has an entry for each input of the graph, which is NULL if its contents are not
 * known. Checks that depend on such an input are left out; a value that does is
 * FRIT_ERROR_UNSUPPORTED. The carries and position of a loop that has not ended are not known,
 * and the checks of a loop or branch that has not ended are left out.
 *
 * The work is done on the device of the arguments, or else the CPU. Small work on the CPU is
 * interpreted. Other work is compiled, and the process keeps the latest programs for
 * graphs that differ in nothing but their constants. The choice depends only on the graph. Several
 * threads may evaluate at once, each a graph of its own. */
FRIT_API frit_status frit_evaluate(frit_graph *graph, frit_buffer *const *arguments,
                                   int argument_count, frit_value *const *values, int count,
                                   frit_buffer **results);

#endif
