/* Looking into a program: what its kernels do, where its time goes, and where a NaN comes from. */
#ifndef FRIT_DIAGNOSTICS_H
#define FRIT_DIAGNOSTICS_H

#include <frit/program.h>

/* ---- Explaining ---- */

typedef struct frit_source_line {
    const char *file;
    int line;
} frit_source_line;

/* Only frit makes these, and later versions may add fields at the end. */
typedef struct frit_kernel_info {
    const char *summary;    /* as frit_program_kernel gives it */
    const char *kind;       /* "map", "reduce", "dot", "scatter", "call", "loop" or "exchange" */
    const char *const *ops; /* what was fused into it, less views and constants */
    int op_count;
    const frit_source_line *lines; /* that those ops came from: sorted, and each once */
    int line_count;
    int loop; /* the index of the loop whose body it is in, or -1 */
    /* Of one run, so in a loop of one step. A loop has none of its own. */
    double flops; /* an arithmetic op or math function on floats counts 1 */
    double bytes; /* read and written, if a cache serves every repeat */
} frit_kernel_info;

/* The kernel at `index`, which belongs to the program. */
FRIT_API const frit_kernel_info *frit_program_kernel_info(const frit_program *program, int index);

/* Compiles the graph, and returns one view of that as text, to be freed with frit_text_free. The
 * views are "graph", "simplified", "kernels", "report", "dot" (for Graphviz) and "loops"; "llvm"
 * and "assembly" for a CPU; and "cuda" for a GPU. */
FRIT_API char *frit_explain(const frit_graph *graph, const frit_options *options, const char *view);

/* What frit finds on this machine, as text for a person, to be freed with frit_text_free: the
 * processor, the threads, LLVM, NVRTC and each GPU, or why one of them cannot be used. */
FRIT_API char *frit_system_report(void);

/* ---- Profiling ---- */

/* Immutable, so any number of threads may read one. All that it returns belongs to it. */
typedef struct frit_profile frit_profile;

/* Compiles a copy of the graph that times each kernel, runs it once to warm up, and then measures
 * `calls` calls. No argument changes, even one that the graph donates or updates. A GPU target
 * fails with FRIT_ERROR_UNSUPPORTED. */
FRIT_API frit_profile *frit_profile_new(const frit_graph *graph, const frit_options *options,
                                        frit_buffer *const *arguments, int argument_count,
                                        int calls);
FRIT_API void frit_profile_free(frit_profile *profile);

/* Means for one call. Only frit makes these, and later versions may add fields at the end. */
typedef struct frit_profile_row {
    const char *name;
    const frit_kernel_info *kernel; /* NULL in the row of a kind */
    double runs;
    double seconds; /* on the thread that spent longest in it */
    double share;   /* of the time in all kernels, from 0 to 1 */
    double flops;   /* of all its runs */
    double bytes;
} frit_profile_row;

/* A row for each kernel, by its index in the program. A loop's has only its runs. */
FRIT_API int frit_profile_kernel_count(const frit_profile *profile);
FRIT_API const frit_profile_row *frit_profile_kernel(const frit_profile *profile, int index);
/* A row for each kind of kernel that the program has, other than loops. */
FRIT_API int frit_profile_kind_count(const frit_profile *profile);
FRIT_API const frit_profile_row *frit_profile_kind(const frit_profile *profile, int index);

/* The mean time of a call, which includes waiting for other threads and reading the clock. */
FRIT_API double frit_profile_seconds(const frit_profile *profile);
/* The rows as tables, with the slowest first. */
FRIT_API const char *frit_profile_report(const frit_profile *profile);
/* The calls as JSON in Chrome's trace format, which Perfetto opens. Each thread has a track. The
 * trace stops after 50,000 events; the rows count everything. */
FRIT_API const char *frit_profile_trace(const frit_profile *profile);

/* ---- Hunting NaNs ---- */

/* A program that is compiled while this is on fails with FRIT_ERROR_NAN rather than give a NaN in a
 * result or an updated argument. The error names the op that made the NaN and its source line, or
 * the argument that brought it. A frit_function follows the setting from its next call.
 *
 * The setting is the process's, and thread-safe. It starts as FRIT_DEBUG_NANS, which is 0 or 1;
 * frit_get_debug_nans fails with -1 if that is anything else. */
FRIT_API void frit_set_debug_nans(bool on);
FRIT_API int frit_get_debug_nans(void);

/* Decides for these options, whatever the setting. */
FRIT_API frit_status frit_options_set_debug_nans(frit_options *options, bool on);

#endif
