/* Lowers a dot to tiles.
 *
 * A block is a square of threads, and computes one tile of the product with each thread's share in
 * registers. The operands pass through shared memory a slab of the depth at a time, and the next
 * slab is on its way from global memory while this one is multiplied. */
#include "base/integer.h"
#include "passes/gpu/lower.h"

#include <stdlib.h>

enum {
    SIDE_THREADS = 16,
    LARGEST_SHARE = 8,    /* of a side, for one thread */
    PADDING = 4,          /* elements after a row of a slab, which spread it over the banks */
    DEPTH_IN_A_RUN = 512, /* that is added in a row */
    SHORTEST_SPLIT = 128,
    FEW_TOTALS = 16, /* of a thread, which leave registers for other steps */
};

/* The rows with the left operand, or the columns with the right one. */
typedef struct Side {
    int axis;
    int64_t extent;
    const Inst *operand;
    int share; /* a thread's positions, in groups of `width` that are consecutive */
    int width;
    int64_t base;          /* of its slab in shared memory, which has a row for each depth */
    bool runs_along_depth; /* in global memory */
    int load_lanes;
    int loads; /* of a thread, for one slab */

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
    int64_t split_slabs;
    int vectors; /* a thread's share of the tile, a row at a time */
    GpuLowering l;
    Span slabs;
} Tiling;

bool suits_tiles(const Kernel *kernel) {
    const int64_t *extents = kernel->extents + kernel->rank - 3;
    return extents[2] >= 8 && extents[0] * extents[1] > 64;
}

static int tile_of(const Side *side) {
    return SIDE_THREADS * side->share;
}

static int64_t tiles_along(const Side *side) {
    return ceil_div(side->extent, tile_of(side));
}

static int64_t tile_count(const Tiling *t) {
    return t->batch.points * tiles_along(&t->rows) * tiles_along(&t->columns);
}

static Side new_side(const Kernel *kernel, int axis, const Inst *operand) {
    int64_t extent = kernel->extents[axis];
    int64_t share = min64(LARGEST_SHARE, ceil_power_of_two(ceil_div(extent, SIDE_THREADS)));
    return (Side){.axis = axis, .extent = extent, .operand = operand, .share = (int)share};
}

/* The largest tile that fits the registers and still leaves the device enough blocks. A long sum
 * needs a second set of totals. */
static void choose_tile(Tiling *t, const GpuSchedule *schedule) {
    const GpuTarget *target = schedule->target;
    int most = 256 / (int)max64(4, dtype_size(t->dtype)) / (t->depth > DEPTH_IN_A_RUN ? 2 : 1);
    if (schedule->runner != RUNNER_HOST)
        most = FEW_TOTALS;
    for (;;) {
        int totals = t->rows.share * t->columns.share;
        if (totals <= 4 || (totals <= most && 2 * tile_count(t) >= target->busy_blocks))
            break;
        (t->rows.share > t->columns.share ? &t->rows : &t->columns)->share /= 2;
    }
    bool is_small = t->rows.share <= 2 && t->columns.share <= 2;
    t->slab_depth = is_small && t->depth > 16 ? 32 : 16;
}

/* Sets each block's slabs, and returns the number of splits. */
static int64_t choose_splits(Tiling *t, const GpuTarget *target) {
    int64_t slabs = ceil_div(t->depth, t->slab_depth);
    int64_t splits = 1;
    if (4 * tile_count(t) <= target->busy_blocks && t->depth >= 2 * (int64_t)SHORTEST_SPLIT)
        splits = min64(ceil_div(t->depth, SHORTEST_SPLIT), 2 * target->busy_blocks / tile_count(t));
    t->split_slabs = ceil_div(slabs, splits);
    return ceil_div(slabs, t->split_slabs);
}

static bool is_consecutive(const Kernel *kernel, const Inst *operand, int axis) {
    int64_t stride = 0;
    return operand->kind == INST_LOAD &&
           kernel_stride(kernel, operand->operands[1], axis, &stride) && llabs(stride) == 1;
}

/* Returns where the side's slab ends. */
static int64_t plan_side(const Tiling *t, const Kernel *kernel, Side *side, int64_t base) {
    int lanes = (int)min64(MOST_LANES, VECTOR_BYTES / dtype_size(t->dtype));
    int elements = tile_of(side) * t->slab_depth / BLOCK_THREADS;
    side->width = (int)min64(side->share, lanes);
    side->base = base;
    side->runs_along_depth = is_consecutive(kernel, side->operand, t->depth_axis);
    int64_t extent = side->runs_along_depth ? t->depth : side->extent;
    side->load_lanes = (int)clamp64(gcd64(lanes, extent), 1, elements);
    side->loads = elements / side->load_lanes;
    return base + (int64_t)t->slab_depth * (tile_of(side) + PADDING);
}

/* Where one of this thread's loads begins in a slab. */
typedef struct Cell {
    Inst *along, *depth;
} Cell;

static Cell cell_of(const Tiling *t, const Side *side, int load) {
    Function *f = t->l.f;
    Inst *unit = index_plus(f, t->l.thread, (int64_t)load * BLOCK_THREADS);
    int row_units = (side->runs_along_depth ? t->slab_depth : tile_of(side)) / side->load_lanes;
    Inst *fast = index_times(f, index_remainder(f, unit, row_units), side->load_lanes);
    Inst *slow = index_quotient(f, unit, row_units);
    return side->runs_along_depth ? (Cell){slow, fast} : (Cell){fast, slow};
}

/* The lanes from `at`, or the last whole ones of the axis if those are past it. */
static Inst *within(Function *f, Inst *at, int lanes, int64_t extent, int tile) {
    Inst *unit = index_quotient(f, at, lanes);
    if (extent % tile)
        unit = index_min(f, unit, index_constant(f, extent / lanes - 1));
    return index_scale_add(f, unit, lanes, index_lanes(f, lanes));
}

static void load_slab(Tiling *t, const Side *side, Inst *slab) {
    GpuLowering *l = &t->l;
    Function *f = l->f;
    int depth_lanes = side->runs_along_depth ? side->load_lanes : 1;
    for (int load = 0; load < side->loads; load++) {
        Cell cell = cell_of(t, side, load);
        Inst *along = index_add(f, side->origin, cell.along);
        Inst *depth = index_scale_add(f, slab, t->slab_depth, cell.depth);
        l->position[side->axis] =
            within(f, along, side->load_lanes / depth_lanes, side->extent, tile_of(side));
        l->position[t->depth_axis] = within(f, depth, depth_lanes, t->depth, t->slab_depth);
        Point point = current_point(l);
        loop_set(f, side->loaded[load], point_value(&point, side->operand));
    }
}

static Inst *shared_index(const Tiling *t, const Side *side, Cell cell) {
    return index_sum(t->l.f, (Inst *[]){cell.depth, cell.along},
                     (int64_t[]){tile_of(side) + PADDING, 1}, 2, side->base);
}

/* Zeros stand for what is past the depth. What is past the side goes to totals that are dropped. */
static void share_slab(Tiling *t, const Side *side, Inst *slab) {
    Function *f = t->l.f;
    for (int load = 0; load < side->loads; load++) {
        Cell cell = cell_of(t, side, load);
        Inst *value = loop_get(f, side->loaded[load]);
        Inst *is_real = is_below(f, index_scale_add(f, slab, t->slab_depth, cell.depth), t->depth);
        value = loop_select(f, is_real, value, loop_constant(f, t->dtype, 0));
        Inst **fast = side->runs_along_depth ? &cell.depth : &cell.along;
        *fast = index_add(f, *fast, index_lanes(f, side->load_lanes));
        loop_store(f, t->l.shared, shared_index(t, side, cell), value);
    }
}

/* Where this thread's group begins in the tile. */
static Inst *group_start(Function *f, const Side *side, Inst *group) {
    return index_times(f, index_scale_add(f, group, SIDE_THREADS, side->thread), side->width);
}

static void read_groups(Tiling *t, const Side *side, Inst *depth, Inst **groups) {
    Function *f = t->l.f;
    for (int group = 0; group < side->share / side->width; group++) {
        Inst *along = index_add(f, group_start(f, side, index_constant(f, group)),
                                index_lanes(f, side->width));
        groups[group] =
            loop_load(f, t->dtype, t->l.shared, shared_index(t, side, (Cell){along, depth}), NULL);
    }
}

static void multiply_slab(Tiling *t, Inst *const *totals) {
    Function *f = t->l.f;
    Inst *left[LARGEST_SHARE] = {0};
    Inst *right[LARGEST_SHARE] = {0};
    int row_vectors = t->vectors / t->rows.share;
    Inst *depth = loop_for(f, index_constant(f, 0),
                           index_constant(f, min64(t->slab_depth, t->depth)), index_constant(f, 1));
    loop_unroll(f, t->rows.share * t->columns.share > 16 ? 4 : 8);
    read_groups(t, &t->rows, depth, left);
    read_groups(t, &t->columns, depth, right);
    for (int i = 0; i < t->vectors; i++) {
        int row = i / row_vectors;
        Inst *element = loop_extract(f, left[row / t->rows.width], row % t->rows.width);
        loop_set(f, totals[i],
                 loop_fma(f, element, right[i % row_vectors], loop_get(f, totals[i])));
    }
    loop_end(f);
}

static void add_slabs(Tiling *t, Inst *const *totals, Span span) {
    Function *f = t->l.f;
    Inst *slab = loop_for(f, span.begin, span.end, index_constant(f, 1));
    share_slab(t, &t->rows, slab);
    share_slab(t, &t->columns, slab);
    loop_barrier(f);
    if (t->slabs.longest > 1) {
        Inst *next = index_plus(f, slab, 1);
        loop_if(f, loop_binary(f, OP_LT, next, t->slabs.end));
        load_slab(t, &t->rows, next);
        load_slab(t, &t->columns, next);
        loop_end(f);
    }
    multiply_slab(t, totals);
    loop_barrier(f);
    loop_end(f);
}

static Inst **new_zeros(const Tiling *t, int count, int lanes) {
    Function *f = t->l.f;
    Inst **variables = NEW_ARRAY(f->arena, Inst *, count);
    for (int i = 0; i < count; i++)
        variables[i] = loop_variable(f, loop_constant(f, t->dtype, 0), lanes);
    return variables;
}

/* Variables that hold the sum over a span of slabs. */
static Inst **sum_slabs(Tiling *t, Span span) {
    Function *f = t->l.f;
    Inst **totals = new_zeros(t, t->vectors, t->columns.width);
    int64_t run = DEPTH_IN_A_RUN / t->slab_depth;
    if (span.longest <= run) {
        add_slabs(t, totals, span);
        return totals;
    }
    while (run * DEPTH_IN_A_RUN < span.longest)
        run *= DEPTH_IN_A_RUN;
    for (Blocks part = blocks_of(f, span, run); next_block(&part);) {
        Inst **subtotals = sum_slabs(t, part.span);
        for (int i = 0; i < t->vectors; i++) {
            Inst *total = loop_get(f, totals[i]);
            loop_set(f, totals[i], loop_binary(f, OP_ADD, total, loop_get(f, subtotals[i])));
        }
    }
    return totals;
}

/* The epilogue is one loop, however large the share. Registers cannot be indexed, so each turn
 * takes the first vector and moves the others up. */
static void finish_tile(Tiling *t, Inst *split, Inst *const *totals) {
    GpuLowering *l = &t->l;
    Function *f = l->f;
    const Side *rows = &t->rows;
    const Side *columns = &t->columns;
    Inst *vector =
        loop_for(f, index_constant(f, 0), index_constant(f, t->vectors), index_constant(f, 1));
    bool is_light = accumulates(l->step) || kernel_cost(l->kernel, PART_OUTER) <= 4;
    loop_unroll(f, is_light && t->vectors <= 16 ? t->vectors : 1);
    Inst *place[3];
    index_unflatten(
        f, vector,
        (int64_t[]){rows->share / rows->width, rows->width, columns->share / columns->width}, 3,
        place);
    Inst *row = index_add(f, rows->origin, index_add(f, group_start(f, rows, place[0]), place[1]));
    Inst *column = index_add(f, columns->origin, group_start(f, columns, place[2]));
    l->position[rows->axis] = row;
    l->position[columns->axis] = index_add(f, column, index_lanes(f, columns->width));

    Inst *has_row = is_below(f, row, rows->extent);
    loop_if(f, loop_binary(f, OP_AND, has_row, is_below(f, column, columns->extent)));
    hand_on(l, split, (Inst *[]){loop_get(f, totals[0])});
    loop_end(f);
    for (int i = 1; i < t->vectors; i++)
        loop_set(f, totals[i - 1], loop_get(f, totals[i]));
    loop_end(f);
}

static void begin_side(Tiling *t, Side *side, Inst *tile, Inst *thread) {
    side->origin = index_times(t->l.f, tile, tile_of(side));
    side->thread = thread;
    side->loaded = new_zeros(t, side->loads, side->load_lanes);
    load_slab(t, side, t->slabs.begin);
}

static void build_function(Tiling *t, int64_t splits) {
    GpuLowering *l = &t->l;
    Function *f = l->f;
    Inst *place[4];
    index_unflatten(
        f, l->block,
        (int64_t[]){splits, t->batch.points, tiles_along(&t->rows), tiles_along(&t->columns)}, 4,
        place);
    t->slabs = share_of(f, ceil_div(t->depth, t->slab_depth), t->split_slabs, place[0]);
    walk_to(l, &t->batch, place[1], 1);
    begin_side(t, &t->rows, place[2], index_quotient(f, l->thread, SIDE_THREADS));
    begin_side(t, &t->columns, place[3], index_remainder(f, l->thread, SIDE_THREADS));
    finish_tile(t, place[0], sum_slabs(t, t->slabs));
}

void lower_tiles(GpuSchedule *schedule, GpuStep *step) {
    const Kernel *kernel = step->kernel;
    const Reduction *dot = kernel->reductions.items;
    int batch_rank = kernel->rank - 3;
    Tiling t = {.dtype = dot->result->dtype,
                .rows = new_side(kernel, batch_rank, dot->term),
                .columns = new_side(kernel, batch_rank + 1, dot->factor),
                .depth_axis = batch_rank + 2,
                .depth = kernel->extents[batch_rank + 2],
                .batch = walk_in_order(step, all_axes(batch_rank))};
    choose_tile(&t, schedule);
    int64_t splits = choose_splits(&t, schedule->target);
    if (splits > 1)
        add_partials(schedule, step, splits);
    int64_t shared_elements = plan_side(&t, kernel, &t.columns, plan_side(&t, kernel, &t.rows, 0));
    /* A vector of the product is all inside it or all outside. */
    t.columns.width = (int)gcd64(t.columns.width, t.columns.extent);
    t.vectors = t.rows.share * t.columns.share / t.columns.width;

    step->shared_bytes = shared_elements * dtype_size(t.dtype);
    step->runs_alone = t.rows.share * t.columns.share > FEW_TOTALS;
    t.l = begin_step(schedule, step, splits * tile_count(&t));
    build_function(&t, splits);
    end_step(&t.l);
}
