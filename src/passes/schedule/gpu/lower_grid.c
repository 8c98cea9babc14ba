/* Lowers maps, reductions and finishing steps.
 *
 * A block's threads form a grid: some `beside` each other on different results, and for each result
 * a team that takes its terms in turns. Whichever way memory runs, thread numbers run the same way.
 * A team's totals are combined by shuffles and then through shared memory, always in one order.
 * Each of its threads ends with them, and so can go on to another pass of the same terms. */
#include "base/integer.h"
#include "passes/schedule/gpu/lower.h"

enum {
    LONGEST_UNSPLIT = 16, /* turns of a thread; about what one more launch costs */
    SHORTEST_SPLIT = 4,
    TURNS_FOR_A_BARRIER = 8,
    LONGEST_PASS = 8,     /* turns of a thread, for the next pass to find its terms in cache */
    BLOCKS_IN_FLIGHT = 4, /* on each multiprocessor, to hide the latency of memory */
    HEAVY_COST = 400,     /* of a body that is not worth repeating for several lanes */
};

/* The results or the terms. A unit is what a thread takes at once. */
typedef struct Dimension {
    Walk walk;
    int lanes;
    int64_t units;
    int threads;
    int stride; /* between their numbers */
} Dimension;

typedef struct Grid {
    Dimension results, terms;
    bool terms_run_fastest;
    int64_t result_blocks;
    int64_t share; /* of the terms' units, for one block */
    GpuLowering l;
    Inst *member; /* this thread's place in its team */
    int pass;
    Inst **totals; /* by reduction, of the passes so far */
} Grid;

static void choose_walks(Grid *grid, const GpuTarget *target, const GpuStep *step) {
    const Kernel *kernel = step->kernel;
    Dimension *results = &grid->results;
    Dimension *terms = &grid->terms;
    results->walk = walk_coalesced(step, ~kernel->reduced);
    terms->walk =
        step->finishes ? (Walk){.points = step->splits} : walk_coalesced(step, kernel->reduced);
    grid->terms_run_fastest =
        walk_merit(step, &terms->walk, PART_INNER) > walk_merit(step, &results->walk, PART_INNER);

    /* While the device has threads to spare, they are better than lanes. */
    results->lanes = terms->lanes = 1;
    Dimension *fastest = grid->terms_run_fastest ? terms : results;
    double points = (double)results->walk.points * (double)terms->walk.points;
    if (points >= (double)target->busy_blocks * BLOCK_THREADS &&
        kernel_cost(kernel, gpu_step_parts(step)) < HEAVY_COST)
        fastest->lanes = walk_lanes(step, &fastest->walk);
    results->units = results->walk.points / results->lanes;
    terms->units = terms->walk.points / terms->lanes;
}

/* Teams are as large as coalescing needs, and then grow until the device is busy. */
static void choose_teams(Grid *grid, const GpuTarget *target, const Kernel *kernel) {
    Dimension *results = &grid->results;
    Dimension *terms = &grid->terms;
    int64_t team = 1;
    int64_t largest = BLOCK_THREADS;
    if (grid->terms_run_fastest)
        team = clamp64(ceil_power_of_two(terms->units) / 4, 1, WARP_THREADS);
    else
        largest /= min64(ceil_power_of_two(results->units), WARP_THREADS / results->lanes);
    /* A team across memory meets at barriers, which a few turns do not pay for. */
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
    if (!step->finishes && step->kernel->kind != KERNEL_MULTIPASS && turns > LONGEST_UNSPLIT &&
        grid->result_blocks <= target->busy_blocks)
        splits = min64(turns / SHORTEST_SPLIT,
                       BLOCKS_IN_FLIGHT * target->busy_blocks / grid->result_blocks);
    grid->share = ceil_div(turns, splits) * grid->terms.threads;
    return ceil_div(grid->terms.units, grid->share);
}

static Inst *thread_along(const Grid *grid, const Dimension *dimension) {
    Function *f = grid->l.f;
    return index_remainder(f, index_quotient(f, grid->l.thread, dimension->stride),
                           dimension->threads);
}

/* A variable for each reduction of this pass, and NULL for the others. */
static Inst **begin_totals(Grid *grid) {
    int lanes = grid->results.lanes * grid->terms.lanes;
    const Kernel *kernel = grid->l.kernel;
    Function *f = grid->l.f;
    Inst **variables = NEW_ARRAY(f->arena, Inst *, kernel->reductions.count);
    for (int i = 0; i < kernel->reductions.count; i++) {
        const Reduction *reduction = &kernel->reductions.items[i];
        if (kernel_pass_of(kernel, reduction) == grid->pass)
            variables[i] = new_total(f, reduction, lanes);
    }
    return variables;
}

static void add_to_total(Grid *grid, int reduction, Inst *variable, Inst *value) {
    Function *f = grid->l.f;
    Op combine = grid->l.kernel->reductions.items[reduction].combine;
    loop_set(f, variable, loop_binary(f, combine, loop_get(f, variable), value));
}

static void add_unit(Grid *grid, Inst *const *totals, Inst *unit) {
    GpuLowering *l = &grid->l;
    Inst **terms = NULL;
    if (l->step->finishes) {
        terms = load_partials(l, unit);
    } else {
        walk_to(l, &grid->terms.walk, unit, grid->terms.lanes);
        Point point = loaded_point(l, PART_INNER);
        point_learn(&point, grid->totals);
        terms = point_terms(&point, grid->pass);
        if (l->kernel->kind == KERNEL_DOT) {
            Inst *factor = point_value(&point, l->kernel->reductions.items[0].factor);
            loop_set(l->f, totals[0], loop_fma(l->f, terms[0], factor, loop_get(l->f, totals[0])));
            return;
        }
    }
    for (int i = 0; i < l->kernel->reductions.count; i++)
        if (totals[i])
            add_to_total(grid, i, totals[i], terms[i]);
}

/* Unrolling keeps several loads in flight. */
static int unrolling(const Grid *grid, int64_t turns) {
    const Kernel *kernel = grid->l.kernel;
    int cost =
        kernel->reductions.count + (grid->l.step->finishes ? 0 : kernel_cost(kernel, PART_INNER));
    return turns < 4 || cost > 32 ? 1 : 4;
}

/* Adds this thread's units of the span to the totals. */
static void add_span(Grid *grid, Inst *const *totals, Span span) {
    Function *f = grid->l.f;
    int team = grid->terms.threads;
    int64_t run = team;
    while (run * TERMS_IN_A_RUN < span.longest)
        run *= TERMS_IN_A_RUN;
    if (run == team) {
        Inst *unit =
            loop_for(f, index_add(f, span.begin, grid->member), span.end, index_constant(f, team));
        loop_unroll(f, unrolling(grid, span.longest / team));
        add_unit(grid, totals, unit);
        loop_end(f);
        return;
    }
    for (Blocks part = blocks_of(f, span, run); next_block(&part);) {
        Inst **subtotals = begin_totals(grid);
        add_span(grid, subtotals, part.span);
        for (int i = 0; i < grid->l.kernel->reductions.count; i++)
            if (totals[i])
                add_to_total(grid, i, totals[i], loop_get(f, subtotals[i]));
    }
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

/* Between passes, the whole team does the outer part's work. */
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
static Inst **reduce_terms(Grid *grid, Inst *split, Inst *has_result) {
    const Kernel *kernel = grid->l.kernel;
    Function *f = grid->l.f;
    grid->totals = NEW_ARRAY(f->arena, Inst *, kernel->reductions.count);
    for (grid->pass = 0; grid->pass < kernel_passes(kernel); grid->pass++) {
        Inst **variables = begin_totals(grid);
        loop_if(f, has_result);
        add_span(grid, variables, share_of(f, grid->terms.units, grid->share, split));
        loop_end(f);
        for (int i = 0; i < kernel->reductions.count; i++)
            if (variables[i])
                grid->totals[i] = combine_team(grid, kernel->reductions.items[i].combine,
                                               loop_get(f, variables[i]));
    }
    /* A shuffle does not order the team's reads before its first thread's write. */
    if (grid->terms.threads > 1 && !grid->l.step->partials.count &&
        overwrites_what_team_reads(kernel))
        loop_barrier(f);
    return grid->totals;
}

static void build_function(Grid *grid) {
    GpuLowering *l = &grid->l;
    Function *f = l->f;
    const Dimension *results = &grid->results;
    Inst *split = index_quotient(f, l->block, grid->result_blocks);
    Inst *unit = index_scale_add(f, index_remainder(f, l->block, grid->result_blocks),
                                 results->threads, thread_along(grid, results));
    Inst *has_result = is_below(f, unit, results->units);
    grid->member = thread_along(grid, &grid->terms);
    walk_to(l, &results->walk, unit, results->lanes);

    Inst **totals = grid->terms.walk.points > 1 ? reduce_terms(grid, split, has_result) : NULL;
    loop_if(f, loop_binary(f, OP_AND, has_result, is_below(f, grid->member, 1)));
    if (totals || l->step->finishes) {
        hand_on(l, split, totals ? totals : load_partials(l, split));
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
        add_partials(schedule, step, splits);
    grid.l = begin_step(schedule, step, grid.result_blocks * splits);
    build_function(&grid);
    end_step(&grid.l);
}
