/* The state of one compile, and the parts of it that compile.c calls. All of them run inside an
 * arena_run on the compilation's arena. */
#ifndef FRIT_JIT_COMPILATION_H
#define FRIT_JIT_COMPILATION_H

#include "codegen/cpu/cpu.h"
#include "ir/kernel.h"
#include "jit/disk.h"
#include "jit/options.h"
#include "runtime/program.h"

struct Schedule;

/* What FRIT_DEBUG can name. */
typedef enum View {
    VIEW_GRAPH,
    VIEW_SIMPLIFIED,
    VIEW_KERNELS,
    VIEW_REPORT,
    VIEW_LOOPS,
    VIEW_LLVM,
    VIEW_ASSEMBLY,
    VIEW_CUDA,
    VIEW_COUNT
} View;

typedef struct Compilation {
    Arena arena;
    Options options; /* with the number of threads settled */
    bool shows[VIEW_COUNT];
    DiskSettings disk;

    const Graph *graph;
    Graph *simple;
    KernelList *kernels;
    const Module *module;
    VEC(Blob) objects;
    Program *program;
} Compilation;

/* Ends the compile unless the status is FRIT_OK. */
static inline void require_ok(Compilation *c, frit_status status) {
    if (status)
        arena_escape(&c->arena, status);
}

/* A copy that the program owns. */
void *keep(Compilation *c, const void *data, size_t size);
const char *keep_string(Compilation *c, const char *string);

/* Fills in the program's signature, constants and checks. */
void describe_program(Compilation *c);
/* Fills in the size of the workspace, and with it the peak. */
void set_workspace(Compilation *c, int64_t bytes);
/* Lists the program's largest arrays. `schedule` is the CPU's, or NULL for a GPU. */
void describe_largest_arrays(Compilation *c, const struct Schedule *schedule);
/* Adds the next kernel to those that the program lists, and returns its summary. */
const char *list_kernel(Compilation *c, const Kernel *kernel);
/* The report's line on memory. */
void report_memory(const Compilation *c, Text *text);

static inline const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

/* A back end takes the ordered kernels, and gives the program its code and its report. */
void compile_for_cpu(Compilation *c);
void compile_for_cuda(Compilation *c);

/* What the code is called in the disk cache. */
Digest cpu_code_key(Compilation *c);
Digest cuda_code_key(Compilation *c, const char *source);

void read_debug_setting(Compilation *c);
/* Verifies what a pass has left, in builds that do, and prints it if FRIT_DEBUG names it. */
void inspect(Compilation *c, View view);
/* Prints a view that is text already, if FRIT_DEBUG names it. */
void show(const Compilation *c, View view, const char *text);

#endif
