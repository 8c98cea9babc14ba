/* Programs: graphs compiled to native code. A program is immutable, does not refer to its graph,
 * and may be run from several threads at once. */
#ifndef FRIT_PROGRAM_H
#define FRIT_PROGRAM_H

#include <frit/buffer.h>
#include <frit/graph.h>

/* Choices for a compile. Wherever options are taken, they are copied and NULL means the defaults.
 */
typedef struct frit_options frit_options;

FRIT_API frit_options *frit_options_new(void);
FRIT_API void frit_options_free(frit_options *options);

/* The threads to plan for. The default, 0, follows frit_get_threads. */
FRIT_API frit_status frit_options_set_threads(frit_options *options, int threads);

/* "cpu" (the default: this machine), "cpu:x86-64-v2", "cpu:x86-64-v3", "cpu:x86-64-v4" or
 * "cpu:aarch64"; a GPU, such as "cuda" or "cuda:1"; or a GPU architecture, such as "cuda:sm_90",
 * which needs no GPU. A program for a processor that this one cannot stand in for can be
 * inspected, but fails to run. */
FRIT_API frit_status frit_options_set_target(frit_options *options, const char *target);

/* Subnormal floats are kept by default, whatever the mode of the calling thread. A program that
 * does not keep them flushes them: arithmetic on a CPU, where they can be slow, takes them as zero.
 * A GPU always keeps them. */
FRIT_API frit_status frit_options_set_keep_subnormals(frit_options *options, bool keep);

/* Whether the program keeps its source, for frit_program_source. By default it does not. */
FRIT_API frit_status frit_options_set_keep_source(frit_options *options, bool keep);

/* As frit_constant, with what a buffer on any device holds now. A large one in the CPU's pool is
 * not copied: the graph and its programs share its memory, as frit_buffer_share would. */
FRIT_API frit_value *frit_constant_of(frit_graph *graph, const frit_buffer *buffer);

typedef struct frit_program frit_program;

FRIT_API frit_program *frit_compile(const frit_graph *graph, const frit_options *options);
FRIT_API void frit_program_free(frit_program *program);

FRIT_API int frit_program_argument_count(const frit_program *program);
FRIT_API int frit_program_result_count(const frit_program *program);
/* Where there is no such result, these give what they would for a scalar of bool. */
FRIT_API frit_dtype frit_program_result_dtype(const frit_program *program, int index);
FRIT_API frit_shape frit_program_result_shape(const frit_program *program, int index);

/* Runs the program and stores new buffers, which the caller frees, in `results`. A call that fails
 * sets the results to NULL and leaves every argument as it was. The two lists must not overlap. */
FRIT_API frit_status frit_program_run(const frit_program *program, frit_buffer *const *arguments,
                                      int argument_count, frit_buffer **results, int result_count);

/* The same, but quicker, for a caller that would only free the handles that it donates. A call on
 * the CPU that succeeds takes them, and sets their places in `arguments` to NULL. One on a GPU
 * leaves them, as it may yet fail. */
FRIT_API frit_status frit_program_run_moving(const frit_program *program, frit_buffer **arguments,
                                             int argument_count, frit_buffer **results,
                                             int result_count);

/* What a call does and needs. Text belongs to the program. */
FRIT_API int frit_program_kernel_count(const frit_program *program);
/* One line on the kernel at `index`, in order of execution. */
FRIT_API const char *frit_program_kernel(const frit_program *program, int index);
/* The bytes of all temporaries. */
FRIT_API size_t frit_program_workspace_bytes(const frit_program *program);
/* The bytes held during a call: arguments, constants, workspace, and results in new memory. */
FRIT_API size_t frit_program_peak_bytes(const frit_program *program);
/* Whether data decide how long a loop runs or which branch does, or it waits for other ranks, so
 * that the time of one call says nothing of the next. */
FRIT_API bool frit_program_has_dynamic_work(const frit_program *program);
/* All of the above, and how the kernels are shared among threads, as text for a person. */
FRIT_API const char *frit_program_report(const frit_program *program);
/* The generated code: LLVM IR for a CPU, CUDA C for a GPU. Fails unless the options said to keep
 * it. */
FRIT_API const char *frit_program_source(const frit_program *program);

#endif
