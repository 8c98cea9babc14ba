/* Chooses whether a reduction takes a block of results at a time, as staged.c emits it. It needs
 * loops that have their lanes and their order. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/plan.h"

bool can_stage(const Kernel *kernel) {
    return kernel->reductions.count <= MOST_STAGED_TOTALS && !kernel->ordered;
}

/* The last of the kept loops, if there are reduced ones inside it; or NULL. */
static Loop *last_kept_loop(Nest *nest) {
    for (Loop *loop = nest->loops; loop + 1 < nest->loops + nest->count; loop++)
        if (!loop->is_reduced && loop[1].is_reduced)
            return loop;
    return NULL;
}

/* The loads of each term that all the rows have in common, as of the vector in x @ w. */
static int shared_loads(const Kernel *kernel, const Loop *rows) {
    int count = 0;
    VEC_EACH (access, kernel->accesses) {
        AxisSet varies = kernel->varies[access->index->id];
        count += (varies & kernel->reduced) && !axis_in(varies, rows->axis);
    }
    return count;
}

double staging_gain(Nest *nest, const Loop *folded, int lanes) {
    const Lowering *l = nest->l;
    const Kernel *kernel = l->kernel;
    const Loop *rows = last_kept_loop(nest);
    if (!rows || !can_stage(kernel) || lanes > LARGEST_SIDE ||
        min64(rows->widest, folded->widest) < lanes)
        return 0;
    double vectors =
        (double)kernel_points(kernel, kernel->reduced) * vectors_per_position(folded, lanes);
    double inner = vectors * vector_cost(kernel, PART_INNER, folded, lanes);
    double shared = has_light_terms(kernel) ? vectors * shared_loads(kernel, rows) : 0;
    double alone = inner + row_end_cost(kernel);
    double together =
        inner - shared * (CHAINS - 1) / CHAINS +
        vectors_per_position(rows, lanes) * (JOINT_FOLD_COST * kernel->reductions.count * lanes +
                                             vector_cost(kernel, PART_OUTER, rows, lanes));
    double cycles =
        (alone - together) * points_in_call(l, ~kernel->reduced) / l->target->ops_per_cycle;
    return together < CLEAR_GAIN * alone && cycles >= LEAST_TRANSPOSING_CYCLES ? alone - together
                                                                               : 0;
}

/* Rows that go side by side share their loads of a vector, and hide each other's latency. But short
 * ones that come from main memory, as in 40000 x 300, must be read in order. */
static int rows_side_by_side(const Lowering *l, const Loop *folded, int lanes) {
    bool is_one_stream =
        folded->span.longest * l->target->vector_bytes < (int64_t)PAGE_BYTES * lanes &&
        bytes_touched(l->step) > (double)l->target->l3_bytes;
    return has_light_terms(l->kernel) && !is_one_stream ? (int)min64(CHAINS, lanes) : 1;
}

StagedBlock choose_staging(Nest *nest) {
    const Lowering *l = nest->l;
    int lanes = step_lanes(l->target, l->step);
    Loop *kept = last_kept_loop(nest);
    const Loop *folded = folded_loop(nest);
    if (!kept || kept->cuts.count || !can_stage(l->kernel) ||
        (folded ? folded : kept)->short_axis != NO_AXIS)
        return (StagedBlock){0};
    int chains = kernel_cost(l->kernel, PART_OUTER) >= LONG_EPILOGUE ? LONG_EPILOGUE_CHAINS : 1;
    StagedBlock staging = {kept, .lanes = (int)min64((int64_t)lanes * chains, kept->widest)};
    int64_t terms = kept[1].span.longest;
    if (folded && staging_gain(nest, folded, lanes) > 0) {
        staging.block = STAGED_ROWS;
        staging.rows = rows_side_by_side(l, folded, lanes);
    } else if (kept->prefetches && terms > SWEPT_TERMS) {
        staging.block = SWEPT_RESULTS;
        staging.terms = max64(SWEPT_TERMS, ceil_div(terms, RUN_LENGTH));
    } else if (kept->lanes > lanes && has_dear_epilogue(l->kernel, CHAINS)) {
        staging.block = STAGED_ROWS;
        staging.terms = terms;
    }
    return staging.block ? staging : (StagedBlock){0};
}
