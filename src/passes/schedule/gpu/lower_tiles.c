/* Lowers a dot as tiling.h describes, with software pipelining: the next slab is on its way from
 * global memory to registers while this one is multiplied. */
#include "passes/schedule/gpu/tiling.h"

/* Where one of this thread's loads begins in a slab. */
typedef struct Cell {
    Inst *along, *depth;
} Cell;

/* If the operand is consecutive along the depth, neighbouring threads follow it for only
 * THINNEST_SLAB elements. Further, and their stores would crowd into a few banks. */
static Cell cell_of(const Tiling *t, const Side *side, int load) {
    Function *f = t->l.f;
    Inst *unit = index_plus(f, t->l.thread, (int64_t)load * BLOCK_THREADS);
    int64_t run = side->runs_along_depth ? THINNEST_SLAB : 1;
    Inst *place[3];
    index_unflatten(f, index_times(f, unit, side->load_lanes),
                    (int64_t[]){t->slab_depth / run, side->tile, run}, 3, place);
    return (Cell){place[1], index_scale_add(f, place[0], run, place[2])};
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
            within(f, along, side->load_lanes / depth_lanes, side->extent, side->tile);
        l->position[t->depth_axis] = within(f, depth, depth_lanes, t->depth, t->slab_depth);
        Point point = current_point(l);
        loop_set(f, side->loaded[load], point_value(&point, side->operand));
    }
}

static Inst *shared_index(const Tiling *t, const Side *side, Cell cell) {
    return index_sum(t->l.f, (Inst *[]){cell.depth, cell.along}, (int64_t[]){side->pitch, 1}, 2,
                     side->base);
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
    return index_times(f, index_scale_add(f, group, threads_along(side), side->thread),
                       side->width);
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

static void multiply_at(Tiling *t, Inst *const *totals, Inst *depth) {
    Function *f = t->l.f;
    Inst *left[LARGEST_SHARE] = {0};
    Inst *right[LARGEST_SHARE] = {0};
    int row_vectors = t->columns.share / t->columns.width;
    read_groups(t, &t->rows, depth, left);
    read_groups(t, &t->columns, depth, right);
    for (int i = 0; i < vector_count(t); i++) {
        int row = i / row_vectors;
        Inst *element = loop_extract(f, left[row / t->rows.width], row % t->rows.width, 1);
        loop_set(f, totals[i],
                 loop_fma(f, element, right[i % row_vectors], loop_get(f, totals[i])));
    }
}

/* In unrolled rounds, of which the last slab may need fewer. */
static void multiply_slab(Tiling *t, Inst *const *totals, Inst *slab) {
    Function *f = t->l.f;
    int slices = slice_count(t);
    int64_t turns = ceil_div(min64(t->slab_depth, t->depth), slices);
    int64_t round = min64(turns, total_count(t) > FEW_TOTALS ? SHORT_UNROLLING : LONG_UNROLLING);
    Inst *end = index_constant(f, min64(t->slab_depth, t->depth));
    if (t->depth > t->slab_depth && t->depth % t->slab_depth)
        end = index_min(f, end,
                        index_scale_add(f, slab, -t->slab_depth, index_constant(f, t->depth)));
    Inst *first = loop_for(f, index_constant(f, 0), end, index_constant(f, round * slices));
    Inst *turn = loop_for(f, index_constant(f, 0), index_constant(f, round), index_constant(f, 1));
    loop_unroll(f, (int)round);
    multiply_at(t, totals, index_add(f, first, index_scale_add(f, turn, slices, t->slice)));
    loop_end(f);
    loop_end(f);
}

static void add_slabs(void *tiling, Totals totals, Span span) {
    Tiling *t = tiling;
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
    multiply_slab(t, totals.variables, slab);
    loop_barrier(f);
    loop_end(f);
}

/* Variables for this thread's totals, a vector of a row each. */
static Totals new_sums(const Tiling *t) {
    return begin_totals(
        (Totals){t->l.kernel, t->l.f, .lanes = t->columns.width, .count = vector_count(t)});
}

/* Gives each thread its place in the tile, and its slice. */
static void place_threads(Tiling *t) {
    Inst *place[3];
    index_unflatten(
        t->l.f, t->l.thread,
        (int64_t[]){slice_count(t), threads_along(&t->rows), threads_along(&t->columns)}, 3, place);
    t->slice = place[0];
    t->rows.thread = place[1];
    t->columns.thread = place[2];
}

/* Where one of this thread's vectors of totals begins in the tile. */
typedef struct Spot {
    Inst *row, *column;
} Spot;

static Spot spot_of(const Tiling *t, Inst *vector) {
    Function *f = t->l.f;
    const Side *rows = &t->rows;
    const Side *columns = &t->columns;
    Inst *place[3];
    index_unflatten(
        f, vector,
        (int64_t[]){rows->share / rows->width, rows->width, columns->share / columns->width}, 3,
        place);
    return (Spot){index_add(f, group_start(f, rows, place[0]), place[1]),
                  group_start(f, columns, place[2])};
}

/* In shared memory, which at the end holds a tile for each slice. */
static Inst *total_index(const Tiling *t, Inst *slice, int vector) {
    Function *f = t->l.f;
    Spot spot = spot_of(t, index_constant(f, vector));
    Inst *column = index_add(f, spot.column, index_lanes(f, t->columns.width));
    return index_flatten(f, (Inst *[]){slice, spot.row, column},
                         (int64_t[]){INT32_MAX, t->rows.tile, t->columns.tile}, 3);
}

/* Adds up the slices' totals, in order, and shares the sums out among all threads. */
static Inst **join_slices(Tiling *t, Inst *const *totals) {
    Function *f = t->l.f;
    int slices = slice_count(t);
    for (int i = 0; i < vector_count(t); i++)
        loop_store(f, t->l.shared, total_index(t, t->slice, i), loop_get(f, totals[i]));
    loop_barrier(f);
    share_among_all(t);
    place_threads(t);
    Inst **sums = new_sums(t).variables;
    Inst *slice =
        loop_for(f, index_constant(f, 0), index_constant(f, slices), index_constant(f, 1));
    loop_unroll(f, slices);
    for (int i = 0; i < vector_count(t); i++) {
        Inst *total = loop_load(f, t->dtype, t->l.shared, total_index(t, slice, i), NULL);
        loop_set(f, sums[i], loop_binary(f, OP_ADD, loop_get(f, sums[i]), total));
    }
    loop_end(f);
    loop_barrier(f);
    return sums;
}

/* The epilogue is one loop, however large the share. Registers cannot be indexed, so each turn
 * takes the first vector and moves the others up. */
static void finish_tile(Tiling *t, Inst *const *totals) {
    GpuLowering *l = &t->l;
    Function *f = l->f;
    int vectors = vector_count(t);
    Inst *vector =
        loop_for(f, index_constant(f, 0), index_constant(f, vectors), index_constant(f, 1));
    bool is_light = kernel_cost(l->kernel, PART_OUTER) <= MOST_UNROLLED_EPILOGUE_COST;
    loop_unroll(f, is_light && vectors <= MOST_UNROLLED_VECTORS ? vectors : 1);
    Spot spot = spot_of(t, vector);
    Inst *row = index_add(f, t->rows.origin, spot.row);
    Inst *column = index_add(f, t->columns.origin, spot.column);
    l->position[t->rows.axis] = row;
    l->position[t->columns.axis] = index_add(f, column, index_lanes(f, t->columns.width));

    Inst *has_row = is_below(f, row, t->rows.extent);
    loop_if(f, loop_binary(f, OP_AND, has_row, is_below(f, column, t->columns.extent)));
    finish_point(l, (Inst *[]){loop_get(f, totals[0])});
    loop_end(f);
    for (int i = 1; i < vectors; i++)
        loop_set(f, totals[i - 1], loop_get(f, totals[i]));
    loop_end(f);
}

static void begin_side(Tiling *t, Side *side, Inst *tile) {
    side->origin = index_times(t->l.f, tile, side->tile);
    side->loaded = NEW_ARRAY(t->l.f->arena, Inst *, side->loads);
    for (int i = 0; i < side->loads; i++)
        side->loaded[i] =
            loop_variable(t->l.f, loop_constant(t->l.f, t->dtype, 0), side->load_lanes);
    load_slab(t, side, t->slabs.begin);
}

static void build_function(Tiling *t) {
    GpuLowering *l = &t->l;
    Function *f = l->f;
    Inst *place[4];
    index_unflatten(
        f, l->block,
        (int64_t[]){t->splits, t->batch.points, tiles_along(&t->rows), tiles_along(&t->columns)}, 4,
        place);
    l->share = place[0];
    t->slabs = share_of(f, ceil_div(t->depth, t->slab_depth), t->split_slabs, l->share);
    walk_to(l->f, &t->batch, place[1], 1, l->position);
    place_threads(t);
    begin_side(t, &t->rows, place[2]);
    begin_side(t, &t->columns, place[3]);
    BlockedSum sum = {DEPTH_IN_A_RUN * slice_count(t) / t->slab_depth, DEPTH_IN_A_RUN, add_slabs,
                      .context = t};
    Totals totals = new_sums(t);
    add_in_blocks(&sum, totals, t->slabs);
    finish_tile(t, slice_count(t) > 1 ? join_slices(t, totals.variables) : totals.variables);
}

void lower_tiles(GpuSchedule *schedule, GpuStep *step) {
    Tiling t = choose_tiling(schedule, step);
    if (t.splits > 1)
        split_step(schedule, step, t.splits);
    t.rows.operand = step->kernel->reductions.items[0].term;
    t.columns.operand = step->kernel->reductions.items[0].factor;
    step->shared_bytes = t.shared_elements * dtype_size(t.dtype);
    step->runs_alone = total_count(&t) > FEW_TOTALS;
    t.l = begin_step(schedule, step, t.splits * tile_count(&t));
    build_function(&t);
    end_step(&t.l);
}
