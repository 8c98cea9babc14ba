/* Graphs: the record of a computation, made by calling ops on values.
 *
 * Errors stick. An op that fails returns NULL and leaves its message on the graph, and an op that
 * is given NULL returns NULL, so ops nest as expressions with no checks between them. The first
 * error is reported by frit_graph_status and by frit_compile.
 *
 * A graph owns its values, which die with it. One thread at a time may use a graph. */
#ifndef FRIT_GRAPH_H
#define FRIT_GRAPH_H

#include <frit/core.h>

typedef struct frit_graph frit_graph;
typedef struct frit_value frit_value;

FRIT_API frit_graph *frit_graph_new(void);
FRIT_API void frit_graph_free(frit_graph *graph);

/* The graph's first error, which also becomes frit_last_error; FRIT_OK if it has none. */
FRIT_API frit_status frit_graph_status(const frit_graph *graph);

/* Fails the graph with an error of the caller's own, unless it has failed already. */
FRIT_API void frit_graph_fail(frit_graph *graph, frit_status status, const char *message);

/* Returns the graph's first error as frit_graph_status does, and forgets it, so that tracing can
 * go on. A binding calls this when it turns the error into an exception. */
FRIT_API frit_status frit_graph_take_error(frit_graph *graph);

/* Names the user's source line for the ops that follow. Errors cite it. `file` is copied. */
FRIT_API void frit_graph_set_location(frit_graph *graph, const char *file, int line);

/* A graph that does not keep subnormal floats is compiled and evaluated on a CPU as if
 * frit_options_set_keep_subnormals had said so. Graph files hold this; frit_graph_call ignores it.
 */
FRIT_API void frit_graph_set_keep_subnormals(frit_graph *graph, bool keep);

/* The graph as text, to be freed with frit_text_free. */
FRIT_API char *frit_graph_text(const frit_graph *graph);
FRIT_API void frit_text_free(char *text);

/* Adds the graph's next argument. Added inside a loop or a branch, it outlasts that too. */
FRIT_API frit_value *frit_input(frit_graph *graph, frit_dtype dtype, frit_shape shape);

/* Adds an argument that is a host number: a weakly typed scalar, which takes the type of the array
 * that it meets. `dtype` is FRIT_COMPLEX128, FRIT_FLOAT64, FRIT_INT64 or FRIT_BOOL. */
FRIT_API frit_value *frit_number_input(frit_graph *graph, frit_dtype dtype);

/* Adds the graph's next result. A weak float gives a buffer of float64, which is weak too. */
FRIT_API void frit_output(frit_graph *graph, frit_value *value);

/* Makes a call replace the contents of the argument `input` with `value`, in place. The two have
 * one shape and type. The caller's buffer stays valid; ops on `input` still see the old contents.
 */
FRIT_API void frit_update(frit_value *input, frit_value *value);

/* Lets a call take the memory of the argument `input` for a result of the same shape and type.
 * After a call that succeeds, the caller's buffer can only be freed. */
FRIT_API void frit_donate(frit_value *input);

/* Makes a call fail with `status` and `message` (copied) unless all of `condition` is true. */
FRIT_API void frit_check(frit_value *condition, frit_status status, const char *message);

/* The graph's arguments and results so far, or NULL with an error for an index out of range. */
FRIT_API int frit_graph_argument_count(const frit_graph *graph);
FRIT_API int frit_graph_result_count(const frit_graph *graph);
FRIT_API frit_value *frit_graph_argument(const frit_graph *graph, int index);
FRIT_API frit_value *frit_graph_result(const frit_graph *graph, int index);
/* What frit_update gave an argument, or NULL; and whether frit_donate was called on it. */
FRIT_API frit_value *frit_graph_argument_update(const frit_graph *graph, int index);
FRIT_API bool frit_graph_argument_is_donated(const frit_graph *graph, int index);

/* Names for the function, and for arguments and results that it has already. Graph files keep them,
 * and exported code and the `frit` command use them. A name is any text that is not empty, and is
 * copied. The getters give NULL for what has no name. */
FRIT_API void frit_graph_set_name(frit_graph *graph, const char *name);
FRIT_API void frit_graph_set_argument_name(frit_graph *graph, int index, const char *name);
FRIT_API void frit_graph_set_result_name(frit_graph *graph, int index, const char *name);
FRIT_API const char *frit_graph_name(const frit_graph *graph);
FRIT_API const char *frit_graph_argument_name(const frit_graph *graph, int index);
FRIT_API const char *frit_graph_result_name(const frit_graph *graph, int index);

/* For NULL, these give NULL, FRIT_BOOL, a scalar's shape and false. */
FRIT_API frit_graph *frit_value_graph(const frit_value *value);
FRIT_API frit_dtype frit_value_dtype(const frit_value *value);
FRIT_API frit_shape frit_value_shape(const frit_value *value);
FRIT_API bool frit_value_is_weak(const frit_value *value);

#endif
