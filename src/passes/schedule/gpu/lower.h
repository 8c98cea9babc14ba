/* What the lowerings of a GPU step share. */
#ifndef FRIT_PASSES_SCHEDULE_GPU_LOWER_H
#define FRIT_PASSES_SCHEDULE_GPU_LOWER_H

#include "passes/schedule/gpu/schedule.h"
#include "passes/schedule/gpu/walk.h"
#include "passes/schedule/point.h"
#include "passes/schedule/split_reduction.h"
#include "passes/schedule/totals.h"

typedef struct GpuLowering {
    GpuSchedule *schedule;
    GpuStep *step;
    const Kernel *kernel;
    Function *f;
    Inst *block, *thread, *shared;
    Inst *share; /* this block's, if the kernel accumulates */
    Inst *position[MAX_AXES];
} GpuLowering;

enum { STEP_PARAMETERS = 3 }; /* before the uses */

GpuStep *add_step(GpuSchedule *schedule, GpuStep pattern);
/* A buffer that holds the value of no node. */
Buffer *add_temporary(GpuSchedule *schedule, Type type);

/* Starts the step's function, for this many blocks. */
GpuLowering begin_step(GpuSchedule *schedule, GpuStep *step, int64_t blocks);
void end_step(GpuLowering *l);

/* The function's parameter for a buffer, added on first use. */
Inst *use_buffer(GpuLowering *l, const Buffer *buffer, Mode mode);

/* The same for one of the kernel's, or for this block's share if it holds partial results. */
Inst *use_binding(GpuLowering *l, const Binding *binding);

Point current_point(GpuLowering *l);
/* The same, with the part's first loads made already. They then wait for memory together, whereas
 * ptxas moves no load up across the branches of a division or a math function. */
Point loaded_point(GpuLowering *l, Part part);

/* Splits the step's kernel, and leaves the step the phase that accumulates. Returns the first
 * buffer of partial results. */
Buffer *split_step(GpuSchedule *schedule, GpuStep *step, int64_t shares);
/* The outer part at the current position, given a total for each reduction. */
void finish_point(GpuLowering *l, Inst *const *totals);

/* One of the equal shares of a range. The last may be short. */
Span share_of(Function *f, int64_t extent, int64_t share, Inst *which);
Inst *is_below(Function *f, Inst *index, int64_t limit);
/* Opens a conditional for `count` blocks from `first` on, and returns the block's number among
 * them. */
Inst *begin_blocks(Function *f, Inst *block, int64_t first, int64_t count);
Inst *status_is_fine(Function *f, Inst *status);

/* Each gives the step its function, after splitting its kernel if that is worth while. */
void lower_grid(GpuSchedule *schedule, GpuStep *step);
void lower_tiles(GpuSchedule *schedule, GpuStep *step);
void lower_scatter(GpuSchedule *schedule, GpuStep *step);

bool suits_tiles(const Kernel *dot);

/* An empty schedule for the loop's body, with its runner chosen. */
GpuSchedule *new_body(GpuSchedule *outer, const KernelLoop *loop);
/* Whether the input at this position changes from step to step. */
bool is_carried(const GpuSchedule *body, int position);
/* A new input of a body, which is a buffer of the outer schedule. */
Buffer *import_buffer(GpuSchedule *body, Buffer *source);
/* Finishes the schedule of a body whose kernels have their steps, and adds the loop's own step. */
void add_loop_step(GpuSchedule *body, const Kernel *kernel);
void lower_resident_loop(GpuSchedule *schedule, GpuStep *step);

/* Whether the library should do this dot. If so, it sets the step's matmul but for where the
 * matrices are, and the buffers of the two operands. */
bool suits_library(const GpuTarget *target, GpuStep *step, Buffer *operands[2]);

#endif
