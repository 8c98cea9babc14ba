/* A program as it stands on one GPU: its module, its constants and its graphs. */
#ifndef FRIT_RUNTIME_CUDA_LOAD_H
#define FRIT_RUNTIME_CUDA_LOAD_H

#include "runtime/cuda/gpu.h"

typedef struct LoadedStep {
    CUfunction kernel;
    unsigned cooperating; /* the blocks of a cooperative launch */
    BlasCall blas;        /* with the addresses that are fixed in the graph */
    /* If a graph starts here: the graph, and the step that follows it. One starts at step 0 even in
     * a plan that has none. */
    CUgraphExec executable;
    int end;
} LoadedStep;

/* Guarded by its GPU's lock, but for `gpu` and `next`, which never change. */
typedef struct CudaLoad {
    Gpu *gpu;
    struct CudaLoad *next;
    LIST_ENTRY(CudaLoad) on_gpu;
    Arena arena;
    CUmodule module;
    LoadedStep *steps;
    int step_count;
    HeapRange **constants; /* all of them or none, and then NULL */
    int paused_calls;      /* those that have left the GPU for a callback */
    uint32_t check_base;

    /* The scratch memory holds the frame, the workspace and cuBLASLt's workspace. */
    size_t workspace_offset, blas_offset, scratch_bytes;
    uint64_t *frame; /* where the host writes the next call's */

    CUgraph graph; /* the first one, kept for as long as `root`, its first node, is used */
    CUgraphNode root;
    CUdeviceptr scratch; /* where it was at the capture */
    Prologue prologue;   /* the root's parameters, as they were last set */
} CudaLoad;

/* The step that follows the graph, the loop or the host's step that starts at `at`. */
static inline int step_after(const CudaLoad *load, const CudaPlan *plan, int at) {
    const CudaStep *step = &plan->steps.items[at];
    if (step->kind == CUDA_STEP_LOOP)
        return at + 1 + step->loop.length;
    return is_in_graph(step) ? load->steps[at].end : at + 1;
}

/* The call's executable on this GPU, where it is loaded on first need, or NULL with an error. */
CudaLoad *load_executable(Gpu *gpu, const Call *call);

/* Makes sure that the graphs are there, and suit this scratch memory and these slots. */
frit_status load_graphs(CudaLoad *load, const CudaPlan *plan, CUdeviceptr scratch,
                        const uint64_t *slots);

/* Queues KERNEL_PROLOGUE, which load_executable has loaded. */
CUresult queue_prologue(const Gpu *gpu, Prologue *prologue, CUstream stream);

/* Gives the first graph's root other parameters, for later launches. */
frit_status load_set_prologue(CudaLoad *load, Prologue *prologue);

#endif
