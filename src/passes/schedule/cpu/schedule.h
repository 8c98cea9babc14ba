/* Scheduling for a CPU: from ordered kernels to a module of loops. The passes that are declared
 * here run in order, inside an arena_run.
 *
 * A program is a sequence of stages with a barrier between each and the next. A stage holds bands,
 * which are independent of each other. A band is a range of rows and the steps that work on them:
 * the rows are dealt out to tasks, and a task takes its rows a tile at a time through every step,
 * while they are in cache. So a band is a group of kernels whose outer loops are fused and tiled.
 * A step is a kernel, or one phase of a kernel whose reduction is split. One row of a band may be
 * many positions of a step's axis, as an image is many pixels. For a large team, a band may also
 * be cut across into pieces, along a second axis of each step. A task then has rows of one piece.
 */
#ifndef FRIT_PASSES_SCHEDULE_CPU_SCHEDULE_H
#define FRIT_PASSES_SCHEDULE_CPU_SCHEDULE_H

#include "base/integer.h"
#include "ir/kernel/kernel.h"
#include "ir/target.h"
#include "passes/schedule/cpu/tuning.h"
#include "passes/schedule/dependence.h"
#include "passes/schedule/slots.h"
#include "passes/schedule/split_reduction.h"

/* What the driver passes to a step's function. */
typedef enum ArgKind {
    ARG_BUFFER,
    ARG_SCRATCH,
    ARG_BEGIN, /* the tile's rows */
    ARG_END,
    ARG_PIECE,    /* the number of the task's piece */
    ARG_IS_FIRST, /* whether this is the task's first tile */
    ARG_CONTEXT,  /* to a step so long that it asks whether the call is cancelled */
    ARG_THREAD,   /* these two are for a call that takes the team */
    ARG_THREADS,
    ARG_KIND_COUNT
} ArgKind;

typedef struct Arg {
    ArgKind kind;
    const Buffer *buffer;
} Arg;

typedef struct Step {
    const Kernel *kernel;
    Phase phase;    /* that it stands for, until split_steps gives it that phase's own kernel */
    int axis;       /* the kernel's axis that is the band's rows; NO_AXIS in a serial band */
    int cross_axis; /* a kept axis that is cut into pieces, if `piece` is not 0 */
    int64_t piece;  /* its positions in each but the last */
    struct Band *band;
    struct Step *accumulation; /* what a finishing step finishes */
    struct Schedule *body;     /* of a loop */
    int workers;               /* the threads that share a parallel loop's steps; otherwise 0 */
    bool takes_team;           /* it is a call that all the threads make together */
    double cycles;             /* an estimate for all its rows */

    Function *function;
    VEC(Arg) args;
    Slot body_workspace; /* with a copy for each worker */
    Slot scratch;
    bool keeps_scratch;  /* from one tile to the next */
    bool shares_scratch; /* one copy serves all threads, which keep to their own parts of it */
} Step;

typedef enum BandKind {
    BAND_SERIAL, /* steps too small to split, run whole by one task */
    BAND_TILED,
    BAND_ALONE, /* one large step that tiles would not help: a task's rows are one tile */
    BAND_TEAM,  /* one call or loop that all threads run: together, or different steps of it */
} BandKind;

typedef struct Band {
    BandKind kind;
    int stage;
    VEC(Step *) steps;
    const Step *longest; /* which decides the granule; all have the same pieces */
    int64_t rows;
    int64_t granule; /* a power of two; tasks and tiles begin at multiples of it */
    int64_t tile;
    int tasks;              /* in all the pieces */
    int first_thread;       /* that has task 0 */
    double cycles;          /* of all its steps */
    double widest_bytes;    /* the most that any one step streams through */
    int64_t resident_bytes; /* packed operands and partial results, which stay through all tiles */
} Band;

typedef struct Stage {
    VEC(Band *) bands;
} Stage;

typedef struct Schedule {
    Arena *arena;
    KernelList *list; /* which gains temporaries */
    const Target *target;
    int threads;
    const Step *whole_steps; /* one for each kernel, not yet split or placed */
    double least_split;      /* in cycles: a shorter step is not split for its own sake */
    VEC(Stage) stages;
    VEC(Step *) steps; /* of all the bands, in the order that they were placed */
    int last_check;    /* the last stage with a check, a loop or an exchange, or -1 */
    int first_change;  /* the first stage that overwrites an argument, or INT32_MAX */

    double cycles; /* an estimate of the time that it takes */

    /* Of a loop's body, from lower_steps on. Its workspace is the `body_workspace` of the loop's
     * step. */
    const struct Schedule *outer;
    const Step *loop;
    Slot counter; /* each thread's copy of the number of the step */

    Slot *slots; /* by buffer id, for temporaries and checks */
    int64_t shared_bytes;
    int64_t private_bytes; /* of each thread, after the shared area */
    Module *module;        /* shared with the bodies of its loops */
    const Function *entry;
    bool marks_steps; /* set on the outermost before build_driver, for a profile */
} Schedule;

/* Gives chains of large batched products an axis that a band can take a matrix at a time. */
void coalesce_batches(KernelList *list, const Target *target);

/* Makes the stages, for as many of `threads` threads as are fastest. */
Schedule *schedule_kernels(KernelList *list, const Target *target, int threads);

/* One of its attempts: places the steps into bands and stages, and those on threads. */
void place_steps(Schedule *schedule);
void assign_threads(Schedule *schedule);

/* Splits the kernels that have a step for each phase, with a share for each task. */
void split_steps(Schedule *schedule);

/* Gives each step its function, and the size of its scratch memory. */
void lower_steps(Schedule *schedule);

/* Gives every slot its offset, reusing memory by liveness. */
void plan_memory(Schedule *schedule);

/* Ends the module with the entry point that runtime/cpu/entry.h describes. */
void build_driver(Schedule *schedule);

static inline int64_t schedule_workspace_bytes(const Schedule *schedule) {
    return schedule->shared_bytes + schedule->threads * schedule->private_bytes;
}

/* Whether the call can still stop, in this stage or after it, with its arguments as they were.
 * Ranks commit to it after their last check. */
static inline bool may_cancel(const Schedule *schedule, int stage) {
    return schedule->outer || (schedule->list->communicates ? stage <= schedule->last_check
                                                            : stage < schedule->first_change);
}

/* Whether weights come from main memory on every call, and not from the last level of cache. */
static inline bool is_cold(const Schedule *schedule) {
    return schedule->list->given_bytes > COLD_L3_SHARES * (double)schedule->target->l3_bytes;
}

/* The positions of the step's axis that make one row of its band. */
static inline int64_t step_scale(const Step *step) {
    return step->axis == NO_AXIS ? 1 : step->kernel->extents[step->axis] / step->band->rows;
}

static inline int step_pieces(const Step *step) {
    return step->piece ? (int)ceil_div(step->kernel->extents[step->cross_axis], step->piece) : 1;
}

/* The tasks that share the rows of each piece. */
static inline int row_tasks(const Band *band) {
    return band->tasks / step_pieces(band->longest);
}

static inline bool is_cross_axis(const Step *step, int axis) {
    return step->piece && axis == step->cross_axis;
}

/* The most positions of an axis that one piece has. */
static inline int64_t piece_extent(const Step *step, int axis) {
    return is_cross_axis(step, axis) ? step->piece : step->kernel->extents[axis];
}

static inline Part step_parts(const Step *step) {
    return phase_parts(step->phase);
}

static inline bool step_makes(const Step *step, const Access *access) {
    return phase_makes(step->phase, step->kernel, access);
}

#endif
