/* Lowers maps, reductions and finishing steps to a nest of loops, one of which is vectorised.
 *
 * Axes that the body cannot tell apart share a loop. Kept axes go outside reduced ones, so totals
 * stay in registers, and a long reduction is summed in blocks of blocks. A kernel of several sweeps
 * takes a few rows at a time through a nest for each of its legs. */
#include "base/integer.h"
#include "passes/cpu/legs.h"
#include "passes/cpu/lower.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    RUN_LENGTH = 128, /* terms added in a row, in each lane */
    LATENCY = 6,      /* of an addition, in the instructions that could have run meanwhile */
    CHAINS = 4,       /* independent sums that hide the latency of an addition */
};

typedef struct Loop {
    int axis; /* the last of the axes that it walks; it stands for them all, and the rest stay 0 */
    bool is_reduced;
    Span span;
    int widest; /* the most lanes that its span can be cut into */
    int lanes;
    /* The next loop, if it is so short that each vector holds all of it for several positions. */
    int short_axis;
    int short_extent; /* or 1 */
} Loop;

typedef struct Nest {
    Lowering *l;
    Loop loops[MAX_AXES];
    int count;
} Nest;

static void find_loops(Nest *nest, AxisSet axes) {
    Lowering *l = nest->l;
    const Kernel *kernel = l->kernel;
    for (int axis = 0; axis < kernel->rank; axis++) {
        if (!axis_in(axes, axis))
            continue;
        int last = axis;
        int64_t inner = 1;
        while (last + 1 < kernel->rank && last + 1 != l->step->axis &&
               kernel_axes_merge(kernel, step_parts(l->step), last))
            inner *= kernel->extents[++last];
        int64_t granule = axis_cut(l, axis, MAX_LANES);
        /* Merged, an odd number of elements in each row could not be cut into vectors. */
        int lanes = step_lanes(l->target, l->step);
        if (inner >= lanes && granule * inner % lanes) {
            last = axis;
            inner = 1;
        }
        Span span = span_times(l->f, axis_span(l, axis), inner);
        int widest = (int)gcd64(granule * inner, MAX_LANES);
        nest->loops[nest->count++] =
            (Loop){last, axis_in(kernel->reduced, axis), span, widest, 1, NO_AXIS, 1};
        axis = last;
    }
}

static bool is_nearby(const Kernel *kernel, const Access *access, int axis, int64_t *stride) {
    return kernel_stride(kernel, access->index, axis, stride) && llabs(*stride) <= NEARBY_STRIDE &&
           (access->is_store ? *stride == 1 : access->value->operand_count == 2);
}

static double access_cost(const Kernel *kernel, const Access *access, int axis, int64_t lanes) {
    int64_t stride = 0;
    if (kernel_stride(kernel, access->index, axis, &stride) && (stride == 0 || stride == 1))
        return 1;
    bool is_shuffled =
        is_nearby(kernel, access, axis, &stride) && llabs(stride) * lanes <= MAX_LANES;
    return (double)(is_shuffled ? 2 * llabs(stride) : 2 * lanes);
}

/* The instructions for one vector of a part, with its lanes along the loop. */
static double vector_cost(const Kernel *kernel, Part part, const Loop *loop, int64_t lanes) {
    double cost = kernel_cost(kernel, part) + 1;
    VEC_EACH (access, kernel->accesses)
        if (access->parts & part)
            cost += access_cost(kernel, access, loop->axis, lanes);
    return cost;
}

static double cost_of_vectorising(const Nest *nest, const Loop *loop, int lanes) {
    const Kernel *kernel = nest->l->kernel;
    int64_t extent = loop->span.extent;
    int64_t width = min64(min64(lanes, loop->widest), extent);
    double vectors = (double)ceil_div(extent, width) / (double)extent; /* for each element */
    double points = (double)kernel_points(kernel, step_axes(nest->l->step));
    double results = (double)kernel_points(kernel, ~kernel->reduced);
    double cost = 0;
    double least = kernel->reduced && extent <= lanes && !loop->is_reduced ? LATENCY : 0;
    if (nest->l->step->phase != PHASE_FINISH)
        cost += points * vectors * fmax(least, vector_cost(kernel, PART_INNER, loop, width));
    if (loop->is_reduced)
        return cost + points / (double)extent * FOLD_COST * kernel->reductions.count +
               results * kernel_cost(kernel, PART_OUTER);
    return cost + results * vectors * vector_cost(kernel, PART_OUTER, loop, width);
}

static bool is_consecutive_along(const Kernel *kernel, int axis) {
    VEC_EACH (access, kernel->accesses)
        if (access_cost(kernel, access, axis, MAX_LANES) > 1)
            return false;
    return true;
}

/* Whether vectors can run across the rows of a short loop, given the loop outside it. */
static bool can_share_vectors(const Kernel *kernel, const Loop *outer, const Loop *inner) {
    if (outer->is_reduced || inner->is_reduced || axis_in(kernel->ordered, outer->axis) ||
        !index_is_known(inner->span.end))
        return false;
    VEC_EACH (access, kernel->accesses) {
        int64_t across = 0;
        int64_t along = 0;
        if (!kernel_stride(kernel, access->index, outer->axis, &across) ||
            !kernel_stride(kernel, access->index, inner->axis, &along))
            return false;
        bool is_dense = along == 1 && across == inner->span.extent;
        bool is_invariant = !along && !across;
        if (!is_dense && !is_invariant &&
            (access->is_store || access->value->operand_count > 2 || llabs(along) > 1 ||
             llabs(across) > inner->span.extent))
            return false;
    }
    return true;
}

/* Folds a vector loop that would fill half a vector or less into the loop outside it. */
static bool share_vectors(Nest *nest, Loop *inner, int lanes) {
    if (inner == nest->loops || 2 * inner->span.extent > lanes ||
        !can_share_vectors(nest->l->kernel, inner - 1, inner))
        return false;
    Loop *outer = inner - 1;
    outer->short_axis = inner->axis;
    outer->short_extent = (int)inner->span.extent;
    outer->lanes =
        (int)min64(ceil_power_of_two(lanes / outer->short_extent + 1) / 2, outer->widest);
    memmove(inner, inner + 1, (size_t)(nest->loops + --nest->count - inner) * sizeof *inner);
    return true;
}

static void choose_vector_loop(Nest *nest) {
    const Lowering *l = nest->l;
    int lanes = step_lanes(l->target, l->step);
    Loop *best = NULL;
    double least = 0;
    for (Loop *loop = nest->loops; loop < nest->loops + nest->count; loop++) {
        double cost = cost_of_vectorising(nest, loop, lanes);
        if (!axis_in(l->kernel->ordered, loop->axis) && (!best || cost <= least)) {
            best = loop;
            least = cost;
        }
    }
    if (!best || share_vectors(nest, best, lanes))
        return;
    /* A light reduction waits on its own additions, unless a wider vector keeps several going. */
    bool is_light = l->step->phase != PHASE_FINISH && l->kernel->reductions.count &&
                    kernel_cost(l->kernel, PART_BOTH) + l->kernel->reductions.count <= 64 &&
                    kernel_cost(l->kernel, PART_INNER) + l->kernel->reductions.count <= 8;
    if (is_light && is_consecutive_along(l->kernel, best->axis) &&
        (!best->is_reduced || best->span.longest >= (int64_t)4 * CHAINS * lanes))
        lanes *= CHAINS;
    best->lanes = (int)min64(lanes, best->widest);
}

/* Kept loops, then reduced ones; within each, the vector loop last and the others as they were. */
static void order_loops(Nest *nest) {
    Loop sorted[MAX_AXES];
    int count = 0;
    for (int rank = 0; rank < 4; rank++)
        for (int i = 0; i < nest->count; i++)
            if (2 * nest->loops[i].is_reduced +
                    (nest->loops[i].lanes * nest->loops[i].short_extent > 1) ==
                rank)
                sorted[count++] = nest->loops[i];
    for (int i = 0; i < count; i++)
        nest->loops[i] = sorted[i];
}

static void move_to(Nest *nest, const Loop *loop, const Strips *strip) {
    Function *f = nest->l->f;
    Inst *lanes = index_lanes(f, strip->width * loop->short_extent);
    nest->l->position[loop->axis] =
        index_add(f, strip->at, index_quotient(f, lanes, loop->short_extent));
    if (loop->short_axis != NO_AXIS)
        nest->l->position[loop->short_axis] = index_remainder(f, lanes, loop->short_extent);
}

/* At the start of a piece of the loop at `depth`, which covers `length` of its positions. */
static void poll_in(Nest *nest, int depth, int64_t length) {
    int64_t points = length;
    for (int inner = depth + 1; inner < nest->count; inner++)
        points *= nest->loops[inner].span.longest;
    poll_here(nest->l, points);
}

static Inst **value_per_reduction(const Lowering *l) {
    return NEW_ARRAY(l->f->arena, Inst *, l->kernel->reductions.count);
}

/* A variable for each reduction, holding its identity. */
static Inst **begin_totals(Lowering *l, int lanes) {
    Inst **variables = value_per_reduction(l);
    for (int i = 0; i < l->kernel->reductions.count; i++) {
        const Reduction *reduction = &l->kernel->reductions.items[i];
        frit_dtype dtype = reduction->result->dtype;
        Inst *identity = loop_constant(l->f, dtype, op_identity(reduction->combine, dtype));
        variables[i] = loop_variable(l->f, identity, lanes);
    }
    return variables;
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): each strip that exists has its totals. */
static void add_to_totals(Lowering *l, Inst *const *variables, Inst *const *values) {
    for (int i = 0; i < l->kernel->reductions.count; i++) {
        Inst *total = loop_get(l->f, variables[i]);
        loop_set(l->f, variables[i],
                 loop_binary(l->f, l->kernel->reductions.items[i].combine, total, values[i]));
    }
}

static Inst **end_totals(Lowering *l, Inst *const *variables, bool across_lanes) {
    Inst **totals = value_per_reduction(l);
    for (int i = 0; i < l->kernel->reductions.count; i++) {
        totals[i] = loop_get(l->f, variables[i]);
        if (across_lanes)
            totals[i] = loop_fold(l->f, l->kernel->reductions.items[i].combine, totals[i]);
    }
    return totals;
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

/* The inner part at one point, which gives the reductions' terms. */
static Inst **emit_point(Lowering *l) {
    Point point = point_here(l);
    return point_terms(&point, 0);
}

static Inst **reduce_from(Nest *nest, int depth, int lanes);

/* A run along the vector loop. The full strips and the short one have totals of their own. */
static Inst **reduce_across_lanes(Nest *nest, const Loop *loop, Span span) {
    Lowering *l = nest->l;
    int rest = (int)(span.extent % loop->lanes);
    Inst **full = span.extent >= loop->lanes ? begin_totals(l, loop->lanes) : NULL;
    Inst **last = rest ? begin_totals(l, rest) : NULL;
    for (Strips strip = strips_of(l->f, span, loop->lanes); next_strip(&strip);) {
        move_to(nest, loop, &strip);
        add_to_totals(l, strip.width == loop->lanes ? full : last, emit_point(l));
    }
    if (!full || !last)
        return end_totals(l, full ? full : last, true);
    Inst **totals = begin_totals(l, 1);
    add_to_totals(l, totals, end_totals(l, full, true));
    add_to_totals(l, totals, end_totals(l, last, true));
    return end_totals(l, totals, false);
}

/* The totals over a span of one loop and all the loops inside it. They have `lanes` lanes. */
static Inst **reduce_span(Nest *nest, int depth, Span span, int lanes) {
    Lowering *l = nest->l;
    const Loop *loop = &nest->loops[depth];
    int64_t block = loop->lanes;
    while (block * RUN_LENGTH < span.longest)
        block *= RUN_LENGTH;
    if (block == loop->lanes && loop->lanes > 1)
        return reduce_across_lanes(nest, loop, span);

    Inst **totals = begin_totals(l, lanes);
    if (block > 1) {
        for (Blocks part = blocks_of(l->f, span, block); next_block(&part);) {
            poll_in(nest, depth, block);
            add_to_totals(l, totals, reduce_span(nest, depth, part.span, lanes));
        }
    } else {
        for (Strips strip = strips_of(l->f, span, 1); next_strip(&strip);) {
            poll_in(nest, depth, 1);
            move_to(nest, loop, &strip);
            add_to_totals(l, totals, reduce_from(nest, depth + 1, lanes));
        }
    }
    return end_totals(l, totals, false);
}

static Inst **reduce_from(Nest *nest, int depth, int lanes) {
    if (depth == nest->count)
        return emit_point(nest->l);
    return reduce_span(nest, depth, nest->loops[depth].span, lanes);
}

static void emit_from(Nest *nest, int depth, int lanes) {
    Lowering *l = nest->l;
    if (depth < nest->count && !nest->loops[depth].is_reduced) {
        const Loop *loop = &nest->loops[depth];
        for (Strips strip = strips_of(l->f, loop->span, loop->lanes); next_strip(&strip);) {
            poll_in(nest, depth, strip.width);
            move_to(nest, loop, &strip);
            emit_from(nest, depth + 1, strip.width * loop->short_extent);
        }
    } else if (l->step->phase == PHASE_FINISH) {
        Inst **totals = value_per_reduction(l);
        combine_partials(l, totals);
        deliver_totals(l, totals);
    } else {
        deliver_totals(l, reduce_from(nest, depth, lanes));
    }
}

/* Completes a nest with loops over these axes, and emits it. */
static void emit_nest(Nest nest, AxisSet axes) {
    find_loops(&nest, axes);
    choose_vector_loop(&nest);
    order_loops(&nest);
    emit_from(&nest, 0, 1);
}

/* Runs the legs on the rows of `block`, or if that is NULL, on the only row. */
static void emit_legs(Lowering *l, const Legs *legs, const Loop *block) {
    Function *f = l->f;
    Inst *scratch = supplied(l, SUPPLY_SCRATCH, NULL);
    Inst *first = result_offset(l);
    l->held = NEW_ARRAY(f->arena, Inst *, legs->held.count);
    for (int i = 0; i < legs->held.count; i++) {
        const Held *held = &legs->held.items[i];
        Inst *bytes = index_sum(f, &first, (int64_t[]){-held->row_bytes}, 1, held->offset);
        l->held[i] = loop_offset(f, scratch, bytes);
    }
    VEC_EACH (kernel, legs->kernels) {
        Lowering leg = *l;
        leg.kernel = *kernel;
        Nest nest = {.l = &leg};
        if (block)
            nest.loops[nest.count++] = *block;
        emit_nest(nest, l->kernel->reduced);
    }
}

/* The nest has only the kept loops, and its last is cut into blocks. */
static void sweep_from(Nest *nest, int depth, const Legs *legs) {
    Lowering *l = nest->l;
    const Loop *loop = &nest->loops[depth];
    if (depth + 1 < nest->count) {
        for (Strips strip = strips_of(l->f, loop->span, 1); next_strip(&strip);) {
            move_to(nest, loop, &strip);
            sweep_from(nest, depth + 1, legs);
        }
        return;
    }
    for (Blocks part = blocks_of(l->f, loop->span, legs->rows); next_block(&part);) {
        Loop block = *loop;
        block.span = part.span;
        if (loop->span.longest > legs->rows)
            block.widest = (int)gcd64(loop->widest, legs->rows);
        poll_here(l, part.span.longest * kernel_points(l->kernel, l->kernel->reduced));
        l->position[loop->axis] = part.span.begin;
        emit_legs(l, legs, &block);
    }
}

void lower_nest(Lowering *l) {
    Nest nest = {.l = l};
    if (l->kernel->sweeps == 1) {
        emit_nest(nest, step_axes(l->step));
        return;
    }
    find_loops(&nest, ~l->kernel->reduced);
    Legs legs = plan_legs(l, nest.count ? nest.loops[nest.count - 1].span.longest : 1);
    l->step->scratch.bytes = legs.bytes;
    if (nest.count)
        sweep_from(&nest, 0, &legs);
    else
        emit_legs(l, &legs, NULL);
}
