/* The state of one compile, and the parts of it that compile.c calls. All of them run inside an
 * arena_run on the compilation's arena, which a failure to allocate from the program's ends too. */
#ifndef FRIT_JIT_COMPILATION_H
#define FRIT_JIT_COMPILATION_H

#include "codegen/cpu/cpu.h"
#include "ir/kernel/kernel.h"
#include "jit/cache/disk.h"
#include "jit/options.h"
#include "runtime/program.h"

#include <string.h>

struct Schedule;
struct GpuSchedule;

/* What FRIT_DEBUG and frit_explain can name. */
typedef enum CompileView {
    VIEW_GRAPH,
    VIEW_SIMPLIFIED,
    VIEW_KERNELS,
    VIEW_REPORT,
    VIEW_DOT,
    VIEW_LOOPS,
    VIEW_LLVM,
    VIEW_ASSEMBLY,
    VIEW_CUDA,
    VIEW_COUNT
} CompileView;

typedef struct Compilation {
    Arena arena;
    Options options;        /* with the number of threads settled */
    bool shows[VIEW_COUNT]; /* printed or wanted */
    bool prints[VIEW_COUNT];
    const char *wanted_name; /* for frit_explain: the name of a view, the view, and its text */
    CompileView wanted;
    char *wanted_text;
    DiskSettings disk;

    const Graph *graph;
    Graph *simple;
    const Graph *signature; /* the last in which arguments and results have the caller's types */
    VEC(Graph *) graphs;    /* all that passes have built */
    KernelList *kernels;
    KernelVec exchanges; /* by number, with those in loops */
    const Module *module;
    VEC(Blob) objects;
    Program *program;
    const char *latest_file; /* the program's copy of a source file's name */
} Compilation;

/* frit_compile, for a compilation that has only its graph and any name of a wanted view. */
Program *compile(Compilation *c, const Options *options);

/* A copy that the program owns. */
static inline void *keep(Compilation *c, const void *data, size_t size) {
    return arena_copy(&c->program->arena, data, size);
}

static inline const char *keep_string(Compilation *c, const char *string) {
    return keep(c, string, strlen(string) + 1);
}

/* Fills in the program's signature, constants and checks. */
void describe_program(Compilation *c);
/* Exchanges are numbered before scheduling, and described after it, which gives their offsets. */
void number_exchanges(Compilation *c, const KernelList *list);
void describe_exchanges(Compilation *c);
/* Fills in the size of the workspace, and with it the peak. */
void set_workspace(Compilation *c, int64_t bytes);
/* Lists the program's largest arrays. `schedule` is the CPU's, or NULL for a GPU. */
void describe_largest_arrays(Compilation *c, const struct Schedule *schedule);
/* Adds the next kernel to those that the program lists, and returns its line of the report. A
 * loop comes before the kernels of its body. */
const char *list_kernel(Compilation *c, const Kernel *kernel);
/* "model.py:3,4 loss.py:9" */
void print_source_lines(Text *text, const frit_kernel_info *info);
/* For Graphviz, once the kernels are listed. */
void draw_program(const Compilation *c, Text *text);
/* The report's line on memory. */
void report_memory(const Compilation *c, Text *text);

static inline const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

/* A back end takes the ordered kernels, and gives the program its code and its report. */
void compile_for_cpu(Compilation *c);
void compile_for_cuda(Compilation *c);
/* Translates the module, and loads it as the program's code if this processor can run it. */
void generate_cpu_code(Compilation *c, const Function *entry);
void write_cpu_report(Compilation *c, const struct Schedule *schedule);
void write_cuda_report(Compilation *c, const struct GpuSchedule *schedule, const char *ptxas_log);

/* What the code is called in the disk cache. */
Digest cpu_code_key(Compilation *c);
Digest cuda_code_key(Compilation *c, const char *source);

void read_debug_setting(Compilation *c);
/* Verifies what a pass has left, in builds that do, and shows it. */
void inspect(Compilation *c, CompileView view);
/* Prints a view that is text already if FRIT_DEBUG names it, and keeps it if it is wanted. */
void show(Compilation *c, CompileView view, const char *text);

#endif
