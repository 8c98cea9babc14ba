/* A program compiled for CUDA: the contract between the compiler and the runtime.
 *
 * A call runs the plan's steps one after another, as one CUDA graph, or if some are the host's, as
 * one for each stretch between those. Every kernel is declared as
 *
 *     struct Frame { unsigned *status; void *slots[1]; };  // as many slots as the program has
 *     extern "C" __global__ void name(const Frame *frame, char *workspace, ...);
 *
 * with a long long for each of the launch's `numbers`. All are fixed in the graph. The runtime's
 * own first kernel fills the frame anew for each call, so other arguments and results need no other
 * graph.
 *
 * `slots` is the table of runtime/cpu/entry.h: the arguments, then the outputs, then the constants,
 * each dense and in device memory. A host number is an argument like any other. An array of at
 * least CUDA_ARRAY_ALIGNMENT bytes is aligned to that, and a smaller one as its elements. An output
 * that replaces an argument has the argument's pointer; nothing else that is written overlaps.
 *
 * `workspace` has Executable.workspace_bytes, aligned to CUDA_BLOCK_ALIGNMENT. Its contents do not
 * last from one call to the next, so a kernel that needs zeros must follow one that writes them.
 *
 * `*status` starts as CUDA_STATUS_FINE, or as 0 if an argument came from a call that failed. The
 * failure of Executable.checks[i] lowers it to i + 1, and kernels must touch no
 * memory out of bounds even so. Every step runs whatever the status, perhaps on garbage. Hence, in
 * a program with no checks too, a kernel that writes to the memory of an argument comes after every
 * check, and leaves that memory alone unless *status is CUDA_STATUS_FINE. It comes after every loop
 * too, and a loop that garbage could prolong does not start unless the status is fine. */
#ifndef FRIT_BASE_CUDA_PLAN_H
#define FRIT_BASE_CUDA_PLAN_H

#include "base/arena.h"

#define CUDA_STATUS_FINE 0xffffffffU

enum { CUDA_ARRAY_ALIGNMENT = 16, CUDA_BLOCK_ALIGNMENT = 256, CUDA_IN_WORKSPACE = -1 };

enum { CUDA_MAX_NUMBERS = 500 }; /* parameters stop at 4096 bytes before CUDA 12.1 */

typedef struct CudaLaunch {
    const char *kernel; /* its name in the CUBIN; any number of launches may share one */
    unsigned grid[3];   /* each at least 1 */
    unsigned block[3];
    unsigned shared_bytes; /* dynamic shared memory, which may be over 48 KiB */
    /* The parameters after the first two, by which equal launches on other arrays share a kernel.
     */
    const int64_t *numbers;
    int number_count; /* at most CUDA_MAX_NUMBERS */
    /* Its blocks wait for each other, so all must run at once. Any number of them from 1 to grid[0]
     * gives the same result, and the runtime launches as many as the device holds. */
    bool is_cooperative;
    /* It waits by itself for the kernel before it, and so may be launched while that still runs. */
    bool may_start_early;
} CudaLaunch;

/* A row-major matrix, or a batch of them. Its address is fixed in the graph, which is captured
 * again whenever that address changes. So only what stays put may be named: the workspace, a
 * constant, or an argument that is updated or donated. A kernel must copy anything else. */
typedef struct CudaMatrix {
    int slot;             /* or CUDA_IN_WORKSPACE */
    int64_t offset;       /* in bytes */
    bool transposed;      /* what is stored is the transpose of the operand */
    int64_t row_stride;   /* in elements, between the rows that are stored; at least their length */
    int64_t batch_stride; /* in elements; 0 uses one operand for the whole batch */
} CudaMatrix;

/* product[rows, columns] = left[rows, depth] @ right[depth, columns], by cuBLASLt, without TF32.
 * No extent is 0 or over INT32_MAX. The product is in the workspace, and is not transposed. */
typedef struct CudaMatmul {
    frit_dtype dtype; /* of the operands; the product has its working_dtype */
    int64_t batch, rows, columns, depth;
    CudaMatrix left, right, product;
} CudaMatmul;

/* What the host must read to know how often a loop's body runs. */
typedef enum CudaTrips {
    CUDA_TRIPS_KNOWN,   /* nothing */
    CUDA_TRIPS_COUNTED, /* their number, before the first */
    CUDA_TRIPS_TESTED,  /* before each, a number that is positive if it is to happen */
} CudaTrips;

/* Repeats the steps that follow it. It is never the first of a plan. */
typedef struct CudaLoop {
    int length; /* of its body in steps, with those of inner loops */
    CudaTrips trips;
    int64_t most_trips;
    int64_t offset; /* in the workspace, of the int64 that the host reads */
} CudaLoop;

typedef enum CudaStepKind {
    CUDA_STEP_LAUNCH,
    CUDA_STEP_MATMUL,
    /* The host takes the rest, between graphs. */
    CUDA_STEP_LOOP,
    CUDA_STEP_EXCHANGE,
    CUDA_STEP_COMMIT, /* the ranks learn of each other's status, before any argument changes */
} CudaStepKind;

typedef struct CudaStep {
    CudaStepKind kind;
    union {
        CudaLaunch launch;
        CudaMatmul matmul;
        CudaLoop loop;
        int exchange; /* its number in the program */
    };
} CudaStep;

static inline bool is_in_graph(const CudaStep *step) {
    return step->kind < CUDA_STEP_LOOP;
}

/* Executable.cuda. It is loaded on a device by its first call. */
typedef struct CudaPlan {
    int architecture;  /* 90 for sm_90 */
    int ordinal;       /* the device for a call that has no array to go by */
    const void *cubin; /* may be NULL if no step is a launch */
    size_t cubin_size;
    const char *ptx;     /* if it may have to run on a later generation than the CUBIN's; or NULL */
    const char *missing; /* why there is no CUBIN, in a program that can only be inspected */
    VEC(CudaStep) steps;
} CudaPlan;

#endif
