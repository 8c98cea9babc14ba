/* Callbacks: functions of the host that compiled code calls, to look at values or to compute them.
 *
 * They run on the thread that made the call, in the order in which they were traced, and once for
 * each step of a loop that reaches them. Under vmap, one is called for each lane in turn, or once
 * if the lanes share all its arguments. None is called after a check has failed. A callback may use
 * the whole library. A graph that holds one cannot be saved or exported. */
#ifndef FRIT_CALLBACK_H
#define FRIT_CALLBACK_H

#include <frit/graph.h>

/* A dense, row-major array in host memory, which lasts until the callback returns. */
typedef struct frit_host_array {
    frit_dtype dtype;
    frit_shape shape;
    void *data;
} frit_host_array;

/* Reads its arguments, and fills in the data of its results. Returns NULL, or else a reason, which
 * is copied at once: the call then fails with FRIT_ERROR_CALLBACK, and changes no argument. `user`
 * must outlive the graph, and all that is compiled or copied from it. */
typedef const char *(*frit_callback)(const frit_host_array *arguments, int argument_count,
                                     const frit_host_array *results, int result_count, void *user);

/* Calls `function` on the values for its effect. Derivatives pass it by. */
FRIT_API void frit_debug_callback(frit_graph *graph, frit_callback function, void *user,
                                  frit_value *const *values, int count);

/* Writes `format` (copied) and a newline to standard output, with a value in place of each "{}". */
FRIT_API void frit_debug_print(frit_graph *graph, const char *format, frit_value *const *values,
                               int count);

/* Computes results with `function`, which may be called again for a derivative, and is not called
 * if nothing needs them. They have the types and shapes of `like`, whose data is not read. They
 * have no derivative: give them one with frit_custom_jvp_begin or frit_custom_vjp_begin. */
FRIT_API void frit_pure_callback(frit_graph *graph, frit_callback function, void *user,
                                 frit_value *const *arguments, int argument_count,
                                 const frit_host_array *like, frit_value **results,
                                 int result_count);

/* Makes frit_evaluate leave out the debug callbacks that the graph has so far. It is for a binding
 * that evaluates parts of a graph while it is still tracing. Compiled programs keep them all. */
FRIT_API void frit_graph_retire_callbacks(frit_graph *graph);

#endif
