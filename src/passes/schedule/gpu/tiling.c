/* Chooses a dot's tile, slices, slabs and shares. */
#include "passes/schedule/gpu/tiling.h"

#include "ir/kernel/mixed_radix.h"

#include <stdlib.h>

enum { SIDE_THREADS = 16 }; /* the block's threads, as a square */

bool suits_tiles(const Kernel *kernel) {
    const int64_t *extents = kernel->extents + row_axis(kernel);
    return extents[2] >= LEAST_TILED_DEPTH && extents[0] * extents[1] > MOST_UNTILED_RESULTS;
}

static int register_bytes(const Tiling *t) {
    return (int)max64(sizeof(uint32_t), dtype_size(t->dtype));
}

static int vector_lanes(const Tiling *t) {
    return (int)min64(MOST_LANES, VECTOR_BYTES / dtype_size(t->dtype));
}

static void set_shares(Tiling *t, int rows, int columns) {
    t->rows.share = rows;
    t->columns.share = columns;
    t->rows.width = (int)min64(rows, vector_lanes(t));
    t->columns.width = (int)min64(columns, vector_lanes(t));
    if (slice_count(t) == 1) /* a vector of the product is all inside it or all outside */
        t->columns.width = (int)gcd64(t->columns.width, t->columns.extent);
}

void share_among_all(Tiling *t) {
    set_shares(t, t->rows.tile / SIDE_THREADS, t->columns.tile / SIDE_THREADS);
}

static Side new_side(const Kernel *kernel, int axis, const Inst *operand) {
    int64_t extent = kernel->extents[axis];
    int64_t share = min64(LARGEST_SHARE, ceil_power_of_two(ceil_div(extent, SIDE_THREADS)));
    return (Side){
        .axis = axis, .extent = extent, .operand = operand, .tile = SIDE_THREADS * (int)share};
}

/* The largest tile that fits the registers and still leaves the device enough blocks. A long sum
 * needs a second set of totals. */
static void choose_tile(Tiling *t, const GpuSchedule *schedule) {
    const GpuTarget *target = schedule->target;
    int most = TOTALS_BYTES / register_bytes(t) / (t->depth > DEPTH_IN_A_RUN ? 2 : 1);
    if (schedule->runner != RUNNER_HOST)
        most = FEW_TOTALS;
    int64_t splits = max64(1, t->depth / CHEAP_DOT_SHARE);
    for (;;) {
        int totals = t->rows.tile * t->columns.tile / BLOCK_THREADS;
        if (totals <= FEWEST_TOTALS ||
            (totals <= most &&
             ENOUGH_BLOCKS_DIVISOR * splits * tile_count(t) >= target->busy_blocks))
            break;
        (t->rows.tile > t->columns.tile ? &t->rows : &t->columns)->tile /= 2;
    }
    share_among_all(t);
}

/* Doubles each thread's share, and so the slices, while the depth has enough for them all. */
static void choose_slices(Tiling *t) {
    while (total_count(t) < FEW_TOTALS && t->depth >= 2 * SHORTEST_SLICE * slice_count(t)) {
        bool widens = t->columns.share <= t->rows.share;
        set_shares(t, t->rows.share << !widens, t->columns.share << widens);
    }
}

/* A thread waits for memory once a slab, so it loads as much at once as its registers allow. */
static void choose_slab(Tiling *t) {
    int64_t bytes = (t->rows.tile + t->columns.tile) * (int64_t)register_bytes(t);
    t->slab_depth = THINNEST_SLAB;
    while (t->slab_depth < t->depth && 2 * bytes * t->slab_depth <= SLAB_BYTES)
        t->slab_depth *= 2;
}

static void choose_splits(Tiling *t, const GpuTarget *target) {
    int64_t slabs = ceil_div(t->depth, t->slab_depth);
    int64_t affordable = target->busy_blocks / max64(1, tile_count(t));
    int64_t splits = 1;
    if (ENOUGH_BLOCKS_DIVISOR * tile_count(t) < target->busy_blocks &&
        t->depth >= 2 * (int64_t)SHORTEST_DOT_SHARE)
        splits = min64(ceil_div(t->depth, SHORTEST_DOT_SHARE), affordable);
    t->split_slabs = ceil_div(slabs, splits);
    t->splits = ceil_div(slabs, t->split_slabs);
}

/* How many of the operand's elements lie side by side in memory along the axis. */
static int64_t run_along(const Kernel *kernel, const Inst *operand, int axis) {
    operand = before_widening(operand);
    if (operand->kind != INST_LOAD)
        return 1;
    Digit run = kernel_lowest_digit(kernel, operand->operands[1], axis);
    return llabs(run.stride) == 1 ? run.size : 1;
}

/* Returns where the side's slab ends. */
static int64_t plan_side(const Tiling *t, const Kernel *kernel, Side *side, int64_t base) {
    int elements = side->tile * t->slab_depth / BLOCK_THREADS;
    int64_t across = run_along(kernel, side->operand, side->axis);
    int64_t down = run_along(kernel, side->operand, t->depth_axis);
    side->base = base;
    side->pitch = side->tile + SLAB_PADDING;
    side->runs_along_depth = down > across;
    int64_t whole = side->runs_along_depth ? gcd64(down, t->depth) : gcd64(across, side->extent);
    side->load_lanes = (int)clamp64(gcd64(vector_lanes(t), whole), 1, elements);
    side->loads = elements / side->load_lanes;
    return base + t->slab_depth * side->pitch;
}

Tiling choose_tiling(const GpuSchedule *schedule, const GpuStep *step) {
    const Kernel *kernel = step->kernel;
    const Reduction *dot = kernel->reductions.items;
    int batch_rank = row_axis(kernel);
    Tiling t = {.dtype = dot->result->dtype,
                .rows = new_side(kernel, batch_rank, dot->term),
                .columns = new_side(kernel, batch_rank + 1, dot->factor),
                .depth_axis = batch_rank + 2,
                .depth = kernel->extents[batch_rank + 2],
                .batch = walk_in_order(kernel, all_axes(batch_rank))};
    choose_tile(&t, schedule);
    choose_slices(&t);
    choose_slab(&t);
    choose_splits(&t, schedule->target);
    t.shared_elements = plan_side(&t, kernel, &t.columns, plan_side(&t, kernel, &t.rows, 0));
    if (slice_count(&t) > 1)
        t.shared_elements = max64(t.shared_elements, (int64_t)BLOCK_THREADS * total_count(&t));
    return t;
}
