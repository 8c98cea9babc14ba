/* Plans a loop nest: coalesces axes into loops, and vectorises the loop that takes the fewest
 * cycles, with in-register transposes if those pay. It then orders the loops, and chooses index-set
 * splitting, prefetching, staging and unrolling for them.
 *
 * It needs the kernel of a step in a sized band. It leaves a Nest, and emits no loops. */
#include "passes/schedule/cpu/nest/plan.h"
#include "base/integer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void find_loops(Nest *nest, AxisSet axes) {
    Lowering *l = nest->l;
    const Kernel *kernel = l->kernel;
    for (int axis = 0; axis < kernel->rank; axis++) {
        if (!axis_in(axes, axis))
            continue;
        int last = axis;
        int64_t inner = 1;
        while (last + 1 < kernel->rank && last + 1 != l->step->axis &&
               !is_cross_axis(l->step, last + 1) && kernel_axes_merge(kernel, last))
            inner *= kernel->extents[++last];
        int64_t granule = axis_cut(l, axis, MAX_LANES);
        /* Tiles of a coalesced loop must begin at whole vectors. Single rows of 131 x 137 do not,
         * and would leave it only one lane, so such rows keep a loop of their own. */
        int lanes = step_lanes(l->target, l->step);
        if (inner >= lanes && granule * inner % lanes) {
            last = axis;
            inner = 1;
        }
        Span span = span_times(l->f, axis_span(l, axis), inner);
        int widest = (int)gcd64(granule * inner, MAX_LANES);
        nest->loops[nest->count++] = (Loop){.axis = last,
                                            .is_reduced = axis_in(kernel->reduced, axis),
                                            .span = span,
                                            .widest = widest,
                                            .lanes = 1,
                                            .short_axis = NO_AXIS,
                                            .short_extent = 1};
        axis = last;
    }
}

/* Whether a vector can hold several rows of a short loop end to end, where `outer` gives the
 * rows. In 2^19 x 3 times a column, five lanes of eight would otherwise be idle. */
static bool can_share_vectors(const Kernel *kernel, const Loop *outer, const Loop *inner) {
    if (inner->is_reduced || axis_in(kernel->ordered, outer->axis) ||
        !index_is_known(inner->span.end))
        return false;
    VEC_EACH (access, kernel->accesses) {
        int64_t across = 0;
        int64_t along = 0;
        if (outer->is_reduced && access->parts == PART_OUTER)
            continue;
        if (!kernel_stride(kernel, access->index, outer->axis, &across) ||
            !kernel_stride(kernel, access->index, inner->axis, &along))
            return false;
        bool is_dense = along == 1 && across == inner->span.extent;
        bool is_invariant = !along && !across;
        if (!is_dense && !is_invariant &&
            (access->is_store || access_guard(access) || llabs(along) > 1 ||
             llabs(across) > MOST_ROW_SPREAD * inner->span.extent))
            return false;
    }
    return true;
}

/* The loop whose positions may be the rows of a short one: the innermost reduced loop, as in a sum
 * down 1000 x 3, or else the one outside it. NULL if there is none. */
static Loop *loop_of_rows(Nest *nest, Loop *inner) {
    const Kernel *kernel = nest->l->kernel;
    Loop *last = &nest->loops[nest->count - 1];
    if (last->is_reduced && last->span.longest >= LEAST_SHARING_TERMS &&
        can_share_vectors(kernel, last, inner))
        return last;
    return inner > nest->loops && can_share_vectors(kernel, inner - 1, inner) ? inner - 1 : NULL;
}

/* The vectors for each row of a short loop, if this many rows lie end to end in them. */
static double vectors_per_row(const Loop *inner, int64_t rows, int lanes) {
    return (double)ceil_div(rows * inner->span.extent, lanes) / (double)rows;
}

/* The rows of `inner` that should share vectors if it is the vector loop: a power of two, and no
 * more than one load of each array can reach. Rows that are summed fill enough vectors to hide the
 * latency of an addition. */
static int sharing_rows(Nest *nest, Loop *inner, int lanes) {
    const Kernel *kernel = nest->l->kernel;
    const Loop *outer = loop_of_rows(nest, inner);
    if (!outer)
        return 1;
    bool takes_several = (!kernel->reduced || outer->is_reduced) &&
                         points_in_call(nest->l, all_axes(kernel->rank)) >= LONG_SHARING_POINTS &&
                         kernel_cost(kernel, PART_INNER) <= MOST_COPIED_COST;
    int64_t most = min64((takes_several ? MAX_LANES : lanes) / inner->span.extent, outer->widest);
    VEC_EACH (access, kernel->accesses) {
        int64_t stride = llabs(index_coefficient(access->index, kernel->axes[outer->axis]));
        most = min64(most, MAX_LANES / max64(stride, 1));
    }
    int best = 1;
    for (int rows = 2; rows <= most; rows *= 2)
        if (vectors_per_row(inner, rows, lanes) < CLEAR_GAIN * vectors_per_row(inner, best, lanes))
            best = rows;
    while (outer->is_reduced && 2 * best <= most &&
           best * inner->span.extent <= (int64_t)(nest->l->target->add_cycles - 1) * lanes &&
           has_light_terms(kernel))
        best *= 2;
    return best;
}

/* Merges the loop into that of its rows. */
static void share_vectors(Nest *nest, Loop *inner, int rows) {
    Loop *outer = loop_of_rows(nest, inner);
    outer->short_axis = inner->axis;
    outer->short_extent = (int)inner->span.extent;
    outer->lanes = rows;
    memmove(inner, inner + 1, (size_t)(nest->loops + --nest->count - inner) * sizeof *inner);
}

/* The cycles of the whole nest if `loop` is vectorised, `rows` rows share vectors, and transposing
 * takes `gain` off the cost of each. */
static double nest_cycles(Nest *nest, const Loop *loop, int lanes, int rows, double gain) {
    const Kernel *kernel = nest->l->kernel;
    const Target *target = nest->l->target;
    double extent = (double)loop->span.extent;
    int64_t width = width_of_strips(loop, lanes);
    double vectors =
        rows > 1 ? vectors_per_row(loop, rows, lanes) / extent : vectors_per_position(loop, lanes);
    double points = (double)kernel_points(kernel, all_axes(kernel->rank));
    double results = (double)kernel_points(kernel, ~kernel->reduced);
    /* With one vector of totals, as in a sum down 2^20 x 3, each addition waits for the last. */
    bool waits = kernel->reduced && !loop->is_reduced && extent <= lanes && rows == 1;
    double inner = (vector_cost(kernel, PART_INNER, loop, width) - gain) / target->ops_per_cycle;
    double outer = loop->is_reduced
                       ? row_end_cost(kernel) - (gain > 0 ? 0 : staging_gain(nest, loop, lanes))
                       : vectors * vector_cost(kernel, PART_OUTER, loop, width);
    return points * vectors * fmax(inner, waits ? target->add_cycles : 0) +
           results * outer / target->ops_per_cycle;
}

/* Of one access, for each vector along the transpose. A narrow block takes a whole one's shuffles,
 * but pairs, such as the parts of complex numbers, take one. */
static double transposing_cost(const TransposeTile *transpose) {
    if (transpose->across->span.extent == 2)
        return TRANSPOSE_MOVE_COST + 1;
    return TRANSPOSE_MOVE_COST +
           LANE_COST * transpose->side * vectors_per_position(transpose->across, transpose->side);
}

bool is_transposed(const Kernel *kernel, const Access *access, const TransposeTile *transpose) {
    int64_t stride = 0;
    int64_t width = width_of_strips(transpose->along, transpose->side);
    return kernel_stride(kernel, access->index, transpose->across->axis, &stride) && stride == 1 &&
           access_cost(kernel, access, transpose->along->axis, width) > transposing_cost(transpose);
}

/* The cost that transposing saves for each vector, or 0 if too many accesses would need it. */
static double transposing_gain(const Kernel *kernel, const TransposeTile *transpose) {
    int64_t width = width_of_strips(transpose->along, transpose->side);
    double gain = 0;
    int count = 0;
    VEC_EACH (access, kernel->accesses) {
        if (is_transposed(kernel, access, transpose)) {
            gain += access_cost(kernel, access, transpose->along->axis, width) -
                    transposing_cost(transpose);
            count++;
        }
    }
    return count <= MOST_TRANSPOSED ? gain : 0;
}

/* A reduction adds up each block across, so that loop must be a reduced one. The loops keep their
 * order, so its vector loop must already be the last of the kept ones or of the reduced. */
static bool can_transpose(const Nest *nest, const Loop *along, const Loop *across) {
    const Loop *next = along + 1;
    if (along == across || nest->l->kernel->ordered)
        return false;
    return !nest->l->kernel->reduced ||
           (across->is_reduced &&
            (next == nest->loops + nest->count || next->is_reduced != along->is_reduced));
}

/* Takes the best pair of loops to transpose, if any needs clearly fewer cycles than `least`. */
static bool choose_transpose(Nest *nest, int lanes, double least) {
    TransposeTile *best = &nest->transpose;
    int side = (int)min64(lanes, LARGEST_SIDE);
    least -= LEAST_TRANSPOSING_CYCLES;
    for (int i = nest->count - 1; i >= 0; i--) {
        for (int j = 0; j < nest->count; j++) {
            TransposeTile transpose = {&nest->loops[i], &nest->loops[j], side};
            if (!can_transpose(nest, transpose.along, transpose.across))
                continue;
            double gain = transposing_gain(nest->l->kernel, &transpose);
            double cycles = nest_cycles(nest, transpose.along, side, 1, gain);
            if (gain > 0 && cycles < least) {
                *best = transpose;
                least = cycles;
            }
        }
    }
    for (Loop *loop = nest->loops; loop < nest->loops + nest->count; loop++)
        if (loop == best->along || loop == best->across)
            loop->lanes = (int)min64(side, loop->widest);
    return best->along;
}

static bool is_consecutive_along(const Kernel *kernel, int axis) {
    VEC_EACH (access, kernel->accesses)
        if (access_cost(kernel, access, axis, MAX_LANES) > 1)
            return false;
    return true;
}

static bool belongs_inside(const Loop *a, const Loop *b) {
    return a->is_reduced != b->is_reduced ? a->is_reduced : a->lanes > 1 && b->lanes == 1;
}

/* An insertion sort: kept loops and then reduced ones, with the vector loop last of its kind. */
static void order_loops(Nest *nest) {
    for (int i = 1; i < nest->count; i++) {
        Loop loop = nest->loops[i];
        int place = i;
        for (; place > 0 && belongs_inside(&nest->loops[place - 1], &loop); place--)
            nest->loops[place] = nest->loops[place - 1];
        nest->loops[place] = loop;
    }
}

static bool has_math(const Kernel *kernel) {
    VEC_EACH (inst, kernel->body->body.insts)
        if ((*inst)->kind == INST_APPLY && op_has((*inst)->op, OP_MATH) &&
            kernel->varies[(*inst)->id])
            return true;
    return false;
}

/* Whether the body is a formula of at least this cost that runs very often, as a step of an ODE
 * solver or a force between pairs does. Each stage of it waits for the last, and a core cannot see
 * past it to the next vector's. */
static bool is_long_formula(const Lowering *l, const Loop *loop, int least_cost) {
    const Kernel *kernel = l->kernel;
    int cost = kernel_cost(kernel, PART_INNER);
    bool runs_often =
        kernel->outer ||
        (kernel->reduced && kernel_points(kernel, all_axes(kernel->rank)) >= LONG_FORMULA_POINTS);
    return runs_often && !kernel->ordered && cost >= least_cost && cost <= MOST_FORMULA_COST &&
           loop->span.longest >= (int64_t)LEAST_FORMULA_VECTORS * step_lanes(l->target, l->step) &&
           is_consecutive_along(kernel, loop->axis);
}

/* The chains of a reduction. Vectors across its results need no fold, so even a short loop gains,
 * as in a sum down 61 x 67. A short last strip would wait on its own additions, so strips pair up
 * if that joins it to a full one, as in 33 columns. */
static int reduction_chains(const Lowering *l, const Loop *loop, int lanes) {
    const Kernel *kernel = l->kernel;
    if (!has_light_terms(kernel) || kernel->ordered)
        return 1;
    if (loop->is_reduced)
        return CHAINS;
    if (has_dear_epilogue(kernel, CHAINS)) {
        bool repays = points_in_call(l, kernel->reduced) >= LEAST_STAGED_TERMS;
        return repays && can_stage(kernel) ? CHAINS : 1;
    }
    int64_t width = (int64_t)CHAINS * lanes;
    int64_t strips = ceil_div(loop->span.extent, width);
    bool pairs_up = loop->span.extent % width && strips % 2 == 0 && strips <= FEW_STRIPS &&
                    kernel->reductions.count == 1 && !has_dear_epilogue(kernel, 2 * CHAINS);
    return pairs_up ? 2 * CHAINS : CHAINS;
}

/* The vectors that the loop should take at a time, so that one's additions or polynomial need not
 * wait for another's. Gathers gain nothing. */
static int choose_chains(const Lowering *l, const Loop *loop, int lanes) {
    const Kernel *kernel = l->kernel;
    int count = kernel->reductions.count;
    bool is_long = loop->span.longest >= (int64_t)LEAST_CHAINED_VECTORS * lanes;
    if (!(is_long || (count && !loop->is_reduced)) || !is_consecutive_along(kernel, loop->axis))
        return 1;
    if (count)
        return reduction_chains(l, loop, lanes);
    bool repays =
        kernel_points(kernel, all_axes(kernel->rank)) >= LONG_MAP_POINTS && has_math(kernel);
    return repays ? l->target->vector_registers / REGISTERS_PER_CHAIN : 1;
}

/* A tie goes to the later loop. Positions on an ordered axis may not share a vector. */
static void choose_vector_loop(Nest *nest) {
    const Lowering *l = nest->l;
    int lanes = step_lanes(l->target, l->step);
    Loop *best = NULL;
    double least = 0;
    for (Loop *loop = nest->loops; loop < nest->loops + nest->count; loop++) {
        double cycles = nest_cycles(nest, loop, lanes, sharing_rows(nest, loop, lanes), 0);
        if (!axis_in(l->kernel->ordered, loop->axis) && (!best || cycles <= least)) {
            best = loop;
            least = cycles;
        }
    }
    if (!best || choose_transpose(nest, lanes, least))
        return;
    int rows = sharing_rows(nest, best, lanes);
    if (rows > 1) {
        share_vectors(nest, best, rows);
        return;
    }
    nest->is_breadth_first = is_long_formula(l, best, LEAST_FORMULA_COST);
    int chains = nest->is_breadth_first ? FORMULA_CHAINS : choose_chains(l, best, lanes);
    best->lanes = (int)min64((int64_t)lanes * chains, best->widest);
}

/* A sum down the columns of 2039 x 2048 takes a cache line or two from each row in turn. Those are
 * more streams than the hardware follows, which matters once the array is not in cache. */
static bool outruns_prefetcher(const Lowering *l, const Loop *loop) {
    return loop->lanes > 1 && loop->short_axis == NO_AXIS && loop->span.extent > 2 * loop->lanes &&
           kernel_points(l->kernel, l->kernel->reduced) > l->target->prefetch_streams &&
           bytes_touched(l->step) > (double)l->target->l2_bytes;
}

Loop *folded_loop(Nest *nest) {
    for (Loop *loop = nest->loops; loop < nest->loops + nest->count; loop++)
        if (loop->is_reduced && loop->lanes > 1 && loop != nest->transpose.across)
            return loop;
    return NULL;
}

/* A loop of very few terms, as in a sum down 3 x 2^20, costs as much as they do. */
static bool is_worth_unrolling(const Kernel *kernel, const Loop *loop) {
    return loop->is_reduced && loop->lanes == 1 && index_is_known(loop->span.end) &&
           loop->span.extent <= MOST_UNROLLED_TERMS &&
           loop->span.extent * (kernel_cost(kernel, PART_INNER) + kernel->accesses.count) <=
               MOST_UNROLLED_COST;
}

static bool is_worth_slicing(const Lowering *l, const Loop *loop) {
    return l->kernel->outer && loop->lanes > 1 && loop->short_axis == NO_AXIS &&
           !loop->cuts.count && is_long_formula(l, loop, LEAST_SLICED_COST);
}

void plan_loops(Nest *nest) {
    order_loops(nest);
    choose_vector_loop(nest);
    if (nest->transpose.along)
        return;
    order_loops(nest);
    for (Loop *loop = nest->loops; loop < nest->loops + nest->count && !loop->is_reduced; loop++) {
        loop->cuts = find_cuts(nest->l, loop);
        loop->prefetches = outruns_prefetcher(nest->l, loop);
    }
    if (!nest->count)
        return;
    Loop *last = &nest->loops[nest->count - 1];
    last->is_unrolled = is_worth_unrolling(nest->l->kernel, last);
    if (is_worth_slicing(nest->l, last))
        nest->formula = slice_formula(nest->l, last);
    if (!nest->formula)
        nest->staging = choose_staging(nest);
}
