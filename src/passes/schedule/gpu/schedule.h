/* Scheduling for a GPU: from ordered kernels to launches and a module of loops. The four passes run
 * in this order, inside an arena_run.
 *
 * A kernel becomes one step, or two if its sums are split among blocks. A step is a function
 * that every thread of some number of blocks calls. Steps that do not depend on each other share a
 * launch, each taking a range of its blocks.
 *
 * A loop is a step too, and its body has a schedule of its own. If the loop is resident, it stays
 * on the device, and the body's "launches" are only phases of its function, with barriers between.
 */
#ifndef FRIT_PASSES_SCHEDULE_GPU_SCHEDULE_H
#define FRIT_PASSES_SCHEDULE_GPU_SCHEDULE_H

#include "base/cuda_plan.h"
#include "ir/kernel/kernel.h"
#include "ir/target.h"
#include "passes/schedule/gpu/tuning.h"
#include "passes/schedule/slots.h"

typedef enum Method {
    METHOD_GRID,     /* each result has a thread, or a group of threads if it is a reduction */
    METHOD_TILES,    /* a dot, through shared memory */
    METHOD_SCATTER,  /* each warp owns some rows of the array that is changed */
    METHOD_LIBRARY,  /* a dot by cuBLASLt, which has no function and a launch to itself */
    METHOD_STATUS,   /* no kernel's: it sets the deferred error status from the checks' flags */
    METHOD_LOOP,     /* it has a launch to itself, and no function unless it is resident */
    METHOD_COUNT,    /* no kernel's: it starts a host's loop, or moves that on by a step */
    METHOD_EXCHANGE, /* the host's, with no function and a launch to itself */
    METHOD_COMMIT,   /* likewise, and no kernel's: the ranks agree that none has failed */
} Method;

/* What runs a schedule's launches one after another. A loop that one of these runs can hold
 * loops of the kinds after it. */
typedef enum Runner { RUNNER_HOST, RUNNER_GRID, RUNNER_BLOCK } Runner;

typedef struct Use {
    const Buffer *buffer;
    Mode mode;
} Use;

typedef struct GpuStep {
    Method method;
    const Kernel *kernel;
    const Kernel *finish; /* if the kernel accumulates: the next step's */
    int64_t shares;

    /* Its parameters are the block, the thread, the block's shared memory, and then the uses. It
     * ends with the shared memory free for the next call. */
    Function *function;
    VEC(Use) uses;
    int64_t blocks;
    int64_t shared_bytes;
    bool runs_alone;          /* its registers would leave room for few blocks of another step */
    CudaMatmul matmul;        /* the library's; its uses are the left, the right and the product */
    struct GpuSchedule *body; /* a loop's */
} GpuStep;

typedef VEC(GpuStep *) GpuStepVec;

typedef struct GpuLaunch {
    GpuStepVec steps;
    int64_t blocks;
    int use_count;
    CudaStep command; /* it points into the schedule's arena */
} GpuLaunch;

typedef VEC(GpuLaunch) GpuLaunchVec;

typedef struct GpuSchedule {
    Arena *arena;
    KernelList *list; /* which gains temporaries */
    const GpuTarget *target;
    GpuStepVec steps;
    GpuLaunchVec launches; /* in a host's loop, the first starts it and the rest are repeated */
    Slot *slots;           /* by buffer id, for temporaries and checks */
    int64_t workspace_bytes;
    Module *module;
    Runner runner;

    /* Of a loop's body. The buffers are the outer schedule's. */
    struct GpuSchedule *outer;
    const KernelLoop *loop;
    BufferVec sources; /* of the inputs, or NULL; a host's loop keeps its counter in the first */
    Buffer *area;      /* the body's workspace, unless that is in shared memory */
} GpuSchedule;

/* Chooses how each kernel runs, and gives each step its function. */
GpuSchedule *make_gpu_steps(KernelList *list, const GpuTarget *target);

/* Groups the steps into few launches. */
void group_launches(GpuSchedule *schedule);

/* Gives every temporary its offset, reusing memory from launch to launch. */
void plan_gpu_memory(GpuSchedule *schedule);

/* Gives each launch its command, and its entry point as base/cuda_plan.h describes it. The same
 * for the bodies of the host's loops. */
void build_launches(GpuSchedule *schedule);

static inline bool is_host_loop(const GpuStep *step) {
    return step->body && step->body->runner == RUNNER_HOST;
}

/* Whether all the blocks of a launch must call the step together, however many they are. */
static inline bool spans_grid(const GpuStep *step) {
    return step->body && step->body->runner == RUNNER_GRID;
}

/* Whether a buffer of a body is one entry of a history, and so moves with each step. */
static inline bool is_entry(const Buffer *buffer) {
    return buffer->kind == BUFFER_OUTPUT && !buffer->replaces;
}

/* The outer schedule's buffer that holds an input or output of a body. */
static inline Buffer *outer_buffer(const GpuSchedule *body, const Buffer *buffer) {
    if (is_entry(buffer))
        return body->loop->histories[buffer->index];
    return body->sources.items[(buffer->replaces ? buffer->replaces : buffer)->index];
}

/* Whether the step writes to the memory of an argument, or in a body, of a carry. */
bool changes_argument(const GpuStep *step);

#endif
