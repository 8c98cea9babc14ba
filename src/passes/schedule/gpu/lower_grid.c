/* Lowers maps and reductions, by a tree reduction within each block.
 *
 * A block's threads form a grid. Along one of its axes they have different results. Along the other
 * they are a team, which takes the terms of one result in turns. Thread numbers run along whichever
 * axis is consecutive in memory. A team's totals are combined by shuffles and then through shared
 * memory, always in one order. Each of its threads ends with them, and so can go on to another pass
 * over the same terms. */
#include "base/integer.h"
#include "passes/schedule/gpu/lower.h"

/* The results or the terms. A unit is what a thread takes at once. */
typedef struct GridAxis {
    Walk walk;
    int lanes;
    int64_t units;
    int threads;
    int stride; /* between their numbers */
} GridAxis;

typedef struct Grid {
    GridAxis results, terms;
    bool terms_run_fastest;
    int64_t result_blocks;
    int64_t share; /* of the terms' units, for one block */
    GpuLowering l;
    Inst *member;  /* this thread's place in its team */
    Inst **totals; /* by reduction, of the passes so far */
} Grid;

static void choose_walks(Grid *grid, const GpuTarget *target, const GpuStep *step) {
    const Kernel *kernel = step->kernel;
    GridAxis *results = &grid->results;
    GridAxis *terms = &grid->terms;
    results->walk = walk_coalesced(kernel, ~kernel->reduced);
    terms->walk = walk_coalesced(kernel, kernel->reduced);
    grid->terms_run_fastest =
        walk_coalesced_bytes(kernel, &terms->walk) > walk_coalesced_bytes(kernel, &results->walk);

    /* A thread takes a vector only if there are points enough to keep the device busy even so. */
    results->lanes = terms->lanes = 1;
    GridAxis *fastest = grid->terms_run_fastest ? terms : results;
    double points = (double)results->walk.points * (double)terms->walk.points;
    if (points >= (double)target->busy_blocks * BLOCK_THREADS &&
        kernel_cost(kernel, PART_BOTH) < HEAVY_COST)
        fastest->lanes = walk_lanes(kernel, &fastest->walk);
    results->units = results->walk.points / results->lanes;
    terms->units = terms->walk.points / terms->lanes;
}

/* Teams are as large as coalescing needs, and then grow until the device is busy. */
static void choose_teams(Grid *grid, const GpuTarget *target, const Kernel *kernel) {
    GridAxis *results = &grid->results;
    GridAxis *terms = &grid->terms;
    int64_t team = 1;
    int64_t largest = BLOCK_THREADS;
    if (grid->terms_run_fastest)
        team = clamp64(ceil_power_of_two(terms->units) / TURNS_ALONG_A_ROW, 1, WARP_THREADS);
    else
        largest /= min64(ceil_power_of_two(results->units), WARP_THREADS / results->lanes);
    int turns = grid->terms_run_fastest ? 1 : TURNS_FOR_A_BARRIER;
    while (team < largest && team * turns < terms->units &&
           results->units * team < target->busy_blocks * BLOCK_THREADS)
        team *= 2;
    while (team < largest && kernel->kind == KERNEL_MULTIPASS && team * LONGEST_PASS < terms->units)
        team *= 2;
    terms->threads = (int)team;
    results->threads = BLOCK_THREADS / terms->threads;
    terms->stride = grid->terms_run_fastest ? 1 : results->threads;
    results->stride = grid->terms_run_fastest ? terms->threads : 1;
    grid->result_blocks = ceil_div(results->units, results->threads);
}

/* Sets each block's share, and returns the number of shares. */
static int64_t choose_splits(Grid *grid, const GpuTarget *target, const GpuStep *step) {
    int64_t turns = ceil_div(grid->terms.units, grid->terms.threads);
    int64_t splits = 1;
    if (step->kernel->phase == PHASE_WHOLE && step->kernel->kind != KERNEL_MULTIPASS &&
        turns > LONGEST_UNSPLIT && grid->result_blocks <= target->busy_blocks)
        splits = min64(turns / SHORTEST_SHARE,
                       BLOCKS_IN_FLIGHT * target->busy_blocks / grid->result_blocks);
    grid->share = ceil_div(turns, splits) * grid->terms.threads;
    return ceil_div(grid->terms.units, grid->share);
}

static Inst *thread_along(const Grid *grid, const GridAxis *dimension) {
    Function *f = grid->l.f;
    return index_remainder(f, index_quotient(f, grid->l.thread, dimension->stride),
                           dimension->threads);
}

static void add_unit(Grid *grid, Totals totals, Inst *unit) {
    GpuLowering *l = &grid->l;
    walk_to(l->f, &grid->terms.walk, unit, grid->terms.lanes, l->position);
    Point point = loaded_point(l, PART_INNER);
    point_learn(&point, grid->totals);
    Inst **terms = point_terms(&point, totals.pass);
    if (l->kernel->kind != KERNEL_DOT) {
        add_to_totals(totals, terms);
        return;
    }
    Inst *sum = totals.variables[0];
    Inst *factor = point_value(&point, l->kernel->reductions.items[0].factor);
    loop_set(l->f, sum, loop_fma(l->f, terms[0], factor, loop_get(l->f, sum)));
}

static int unrolling(const Kernel *kernel, int64_t turns) {
    int cost = kernel->reductions.count + kernel_cost(kernel, PART_INNER);
    return turns < SUM_UNROLLING || cost > MOST_UNROLLED_SUM_COST ? 1 : SUM_UNROLLING;
}

/* Adds this thread's units of the span to the totals. */
static void add_run(void *context, Totals totals, Span span) {
    Grid *grid = context;
    Function *f = grid->l.f;
    int team = grid->terms.threads;
    Inst *unit =
        loop_for(f, index_add(f, span.begin, grid->member), span.end, index_constant(f, team));
    loop_unroll(f, unrolling(grid->l.kernel, span.longest / team));
    add_unit(grid, totals, unit);
    loop_end(f);
}

/* `apart` is the distance between the numbers of the team's first threads in each warp. */
static Inst *combine_warps(Grid *grid, Op combine, Inst *total, int apart, int warps) {
    GpuLowering *l = &grid->l;
    Function *f = l->f;
    int lanes = total->lanes;
    l->step->shared_bytes =
        max64(l->step->shared_bytes, (int64_t)BLOCK_THREADS * lanes * dtype_size(total->dtype));
    loop_store(f, l->shared, index_scale_add(f, l->thread, lanes, index_lanes(f, lanes)), total);
    loop_barrier(f);
    Inst *leader = index_times(f, thread_along(grid, &grid->results), grid->results.stride);
    for (int warp = 0; warp < warps; warp++) {
        Inst *index = index_scale_add(f, index_plus(f, leader, (int64_t)warp * apart), lanes,
                                      index_lanes(f, lanes));
        Inst *other = loop_load(f, total->dtype, l->shared, index, NULL);
        total = warp ? loop_binary(f, combine, total, other) : other;
    }
    loop_barrier(f);
    return total;
}

/* Two threads combine their totals. Which of 0 and -0 is the greater depends on their order, so if
 * both threads go on to use the result, both put the lower thread's first. */
static Inst *combine_pair(Grid *grid, Op combine, Inst *own, int distance) {
    Function *f = grid->l.f;
    Inst *other = loop_shuffle(f, own, distance);
    if (grid->l.kernel->kind != KERNEL_MULTIPASS || op_has(combine, OP_COMMUTES))
        return loop_binary(f, combine, own, other);
    Inst *is_lower =
        is_below(f, index_remainder(f, grid->l.thread, (int64_t)2 * distance), distance);
    Inst *first = loop_select(f, is_lower, own, other);
    return loop_binary(f, combine, first, loop_select(f, is_lower, other, own));
}

/* The team's total. */
static Inst *combine_team(Grid *grid, Op combine, Inst *total) {
    Function *f = grid->l.f;
    int distance = grid->terms.stride;
    int end = distance * grid->terms.threads;
    if (grid->terms.lanes > 1)
        total = loop_fold(f, combine, total);
    for (; distance < end && distance < WARP_THREADS; distance *= 2)
        total = combine_pair(grid, combine, total, distance);
    return distance < end ? combine_warps(grid, combine, total, distance, end / distance) : total;
}

/* Whether the team's first thread stores over an input that the others read. In a multipass kernel
 * they all do the outer part's work between passes, and so make its loads too. */
static bool overwrites_what_team_reads(const Kernel *kernel) {
    Part read = kernel->kind == KERNEL_MULTIPASS ? PART_BOTH : PART_INNER;
    VEC_EACH (store, kernel->accesses)
        VEC_EACH (load, kernel->accesses)
            if (store->is_store && store->parts == PART_OUTER && (load->parts & read) &&
                store->buffer->replaces == load->buffer)
                return true;
    return false;
}

/* Threads with no result stay, since the others wait for them at shuffles and barriers. */
static Inst **reduce_terms(Grid *grid, Inst *has_result) {
    const Kernel *kernel = grid->l.kernel;
    Function *f = grid->l.f;
    grid->totals = NEW_ARRAY(f->arena, Inst *, kernel->reductions.count);
    BlockedSum sum = {(int64_t)grid->terms.threads * TERMS_IN_A_RUN, TERMS_IN_A_RUN, add_run,
                      .context = grid};
    for (int pass = 0; pass < kernel_passes(kernel); pass++) {
        Totals own = begin_totals((Totals){kernel, f, pass, grid->results.lanes * grid->terms.lanes,
                                           .count = kernel->reductions.count});
        loop_if(f, has_result);
        add_in_blocks(&sum, own, share_of(f, grid->terms.units, grid->share, grid->l.share));
        loop_end(f);
        for (int i = 0; i < own.count; i++)
            if (own.variables[i])
                grid->totals[i] = combine_team(grid, kernel->reductions.items[i].combine,
                                               loop_get(f, own.variables[i]));
    }
    /* A shuffle does not order the team's reads before its first thread's write. */
    if (grid->terms.threads > 1 && overwrites_what_team_reads(kernel))
        loop_barrier(f);
    return grid->totals;
}

static void build_function(Grid *grid) {
    GpuLowering *l = &grid->l;
    Function *f = l->f;
    const GridAxis *results = &grid->results;
    l->share = index_quotient(f, l->block, grid->result_blocks);
    Inst *unit = index_scale_add(f, index_remainder(f, l->block, grid->result_blocks),
                                 results->threads, thread_along(grid, results));
    Inst *has_result = is_below(f, unit, results->units);
    grid->member = thread_along(grid, &grid->terms);
    walk_to(l->f, &results->walk, unit, results->lanes, l->position);

    Inst **totals = grid->terms.walk.points > 1 ? reduce_terms(grid, has_result) : NULL;
    loop_if(f, loop_binary(f, OP_AND, has_result, is_below(f, grid->member, 1)));
    if (totals) {
        finish_point(l, totals);
    } else {
        Point point = loaded_point(l, PART_INNER);
        point_store(&point, PART_INNER);
    }
    loop_end(f);
}

void lower_grid(GpuSchedule *schedule, GpuStep *step) {
    Grid grid = {0};
    choose_walks(&grid, schedule->target, step);
    choose_teams(&grid, schedule->target, step->kernel);
    int64_t splits = choose_splits(&grid, schedule->target, step);
    if (splits > 1)
        split_step(schedule, step, splits);
    grid.l = begin_step(schedule, step, grid.result_blocks * splits);
    build_function(&grid);
    end_step(&grid.l);
}
