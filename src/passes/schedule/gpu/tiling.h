/* How a dot is cut up for a GPU.
 *
 * A block computes one tile of the product, with each thread's share in registers. The operands
 * pass through shared memory a slab of the depth at a time.
 *
 * A thread with a small share would spend its time reading shared memory. So a small tile is
 * covered several times over, by slices of the block that take the depth in turns and meet at the
 * end. If there are few tiles, the depth is split among blocks too. */
#ifndef FRIT_PASSES_SCHEDULE_GPU_TILING_H
#define FRIT_PASSES_SCHEDULE_GPU_TILING_H

#include "base/integer.h"
#include "passes/schedule/gpu/lower.h"

/* The rows with the left operand, or the columns with the right one. */
typedef struct Side {
    int axis;
    int64_t extent;
    const Inst *operand;
    int tile;
    int share; /* a thread's positions, in groups of `width` that are consecutive */
    int width;
    int64_t base, pitch;   /* of its slab in shared memory, which has a row for each depth */
    bool runs_along_depth; /* in global memory */
    int load_lanes;
    int loads; /* of a thread, for one slab */

    /* The lowering's. */
    Inst *origin; /* of the block's tile */
    Inst *thread;
    Inst **loaded; /* variables */
} Side;

typedef struct Tiling {
    frit_dtype dtype;
    Side rows, columns;
    int depth_axis;
    int64_t depth;
    int slab_depth;
    Walk batch;
    int64_t splits, split_slabs;
    int64_t shared_elements;

    /* The lowering's. */
    GpuLowering l;
    Span slabs;
    Inst *slice;
} Tiling;

Tiling choose_tiling(const GpuSchedule *schedule, const GpuStep *step);

/* Shares the tile out among all of the block's threads, as one slice. */
void share_among_all(Tiling *t);

static inline int threads_along(const Side *side) {
    return side->tile / side->share;
}

static inline int64_t tiles_along(const Side *side) {
    return ceil_div(side->extent, side->tile);
}

static inline int64_t tile_count(const Tiling *t) {
    return t->batch.points * tiles_along(&t->rows) * tiles_along(&t->columns);
}

static inline int total_count(const Tiling *t) {
    return t->rows.share * t->columns.share;
}

/* The totals are held as vectors, a row at a time. */
static inline int vector_count(const Tiling *t) {
    return total_count(t) / t->columns.width;
}

static inline int slice_count(const Tiling *t) {
    return BLOCK_THREADS / (threads_along(&t->rows) * threads_along(&t->columns));
}

#endif
