/* Functions: a tracing callback, compiled once for each signature that it is called with.
 *
 * A signature is the types, shapes and device of the arguments, the bytes of the static arguments,
 * and the settings for threads and NaNs. Arrays on a GPU make it the target, unless the options
 * name a CUDA architecture. A function may be called from several threads at once. */
#ifndef FRIT_FUNCTION_H
#define FRIT_FUNCTION_H

#include <frit/program.h>

/* What a callback is given. It lives until the callback returns, and so does the graph. */
typedef struct frit_trace {
    frit_graph *graph;
    frit_value *const *arguments; /* the graph's inputs, one for each buffer of the call */
    int argument_count;
    const void *statics; /* as passed to frit_function_program, or NULL */
    size_t statics_size;
    void *user; /* as passed to frit_function_new */
} frit_trace;

/* Calls ops on the arguments, then frit_output or frit_update. It fails by failing the graph. */
typedef void (*frit_tracer)(const frit_trace *trace);

typedef struct frit_function frit_function;

FRIT_API frit_function *frit_function_new(frit_tracer tracer, void *user,
                                          const frit_options *options);
FRIT_API void frit_function_free(frit_function *function);

/* Finds or compiles the program for these arguments, and runs it as frit_program_run does. */
FRIT_API frit_status frit_function_call(frit_function *function, frit_buffer *const *arguments,
                                        int argument_count, frit_buffer **results,
                                        int result_count);

/* Finds or compiles the program for these arguments and static bytes, without running it. The
 * caller frees the reference with frit_program_free. */
FRIT_API frit_program *frit_function_program(frit_function *function, frit_buffer *const *arguments,
                                             int argument_count, const void *statics,
                                             size_t statics_size);

/* How many programs the function has compiled, how many of those had their code in the disk cache,
 * and how many times it was asked for one. */
FRIT_API int64_t frit_function_compiles(const frit_function *function);
FRIT_API int64_t frit_function_disk_hits(const frit_function *function);
FRIT_API int64_t frit_function_calls(const frit_function *function);

#endif
