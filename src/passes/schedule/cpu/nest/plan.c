/* Chooses the loops of a nest, by counting instructions. */
#include "base/integer.h"
#include "passes/schedule/cpu/nest/nest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LATENCY = 6, /* of an addition, in the instructions that could have run meanwhile */
    CHAINS = 4,  /* independent sums that hide the latency of an addition */
    /* Turning an access takes much code, which a small gain would not repay. */
    MOST_TRANSPOSED = 4,
    LEAST_TRANSPOSING_GAIN = 3000,
    MOST_COPIED_COST = 200,
};

void find_loops(Nest *nest, AxisSet axes) {
    Lowering *l = nest->l;
    const Kernel *kernel = l->kernel;
    for (int axis = 0; axis < kernel->rank; axis++) {
        if (!axis_in(axes, axis))
            continue;
        int last = axis;
        int64_t inner = 1;
        while (last + 1 < kernel->rank && last + 1 != l->step->axis &&
               kernel_axes_merge(kernel, PART_BOTH, last))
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

static bool is_nearby(const Kernel *kernel, const Access *access, int axis, int64_t *stride) {
    return kernel_stride(kernel, access->index, axis, stride) && llabs(*stride) <= NEARBY_STRIDE &&
           (access->is_store ? *stride == 1 : !access_guard(access));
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
        /* The lanes must lie close enough together for one load and a shuffle. */
        int64_t spread = dtype_size(access->value->dtype) < 4 ? 1 : 2;
        if (!is_dense && !is_invariant &&
            (access->is_store || access_guard(access) || llabs(along) > 1 ||
             llabs(across) > spread * inner->span.extent))
            return false;
    }
    return true;
}

/* The vectors for each row of a short loop, if this many rows lie end to end in them. */
static double vectors_per_row(const Loop *inner, int64_t rows, int lanes) {
    return (double)ceil_div(rows * inner->span.extent, lanes) / (double)rows;
}

/* The most rows whose elements one load of each array can hold. */
static int64_t rows_within_reach(const Kernel *kernel, const Loop *outer) {
    int64_t widest = 1;
    VEC_EACH (access, kernel->accesses)
        widest = max64(widest, llabs(index_coefficient(access->index, kernel->axes[outer->axis])));
    return MAX_LANES / widest;
}

/* The positions of the loop outside that would share vectors, if this one were the vector loop.
 * In a long kernel they may take a few vectors between them, which they fill better than one. */
static int sharing_rows(const Nest *nest, const Loop *inner, int lanes) {
    enum { LONG = 1 << 12 };
    const Kernel *kernel = nest->l->kernel;
    if (inner == nest->loops || !can_share_vectors(kernel, inner - 1, inner))
        return 1;
    const Loop *outer = inner - 1;
    int64_t most = lanes / inner->span.extent;
    if (!kernel->reduced && kernel_points(kernel, all_axes(kernel->rank)) >= LONG &&
        kernel_cost(kernel, PART_INNER) <= MOST_COPIED_COST)
        most = max64(most, min64(MAX_LANES / inner->span.extent, rows_within_reach(kernel, outer)));
    int best = 1;
    for (int rows = 2; rows <= min64(most, outer->widest); rows *= 2)
        if (vectors_per_row(inner, rows, lanes) < 0.9 * vectors_per_row(inner, best, lanes))
            best = rows;
    return best;
}

/* Folds the loop into the one outside it. */
static void share_vectors(Nest *nest, Loop *inner, int rows) {
    Loop *outer = inner - 1;
    outer->short_axis = inner->axis;
    outer->short_extent = (int)inner->span.extent;
    outer->lanes = rows;
    memmove(inner, inner + 1, (size_t)(nest->loops + --nest->count - inner) * sizeof *inner);
}

static int64_t width_of_strips(const Loop *loop, int lanes) {
    return min64(min64(lanes, loop->widest), loop->span.extent);
}

/* For each position of the loop. */
static double strips_needed(const Loop *loop, int lanes) {
    return (double)ceil_div(loop->span.extent, width_of_strips(loop, lanes)) /
           (double)loop->span.extent;
}

/* Of the whole nest, if `rows` rows share vectors, and each vector saves `gain` by turning. */
static double cost_of_vectorising(const Nest *nest, const Loop *loop, int lanes, int rows,
                                  double gain) {
    const Kernel *kernel = nest->l->kernel;
    int64_t extent = loop->span.extent;
    int64_t width = width_of_strips(loop, lanes);
    double vectors =
        rows > 1 ? vectors_per_row(loop, rows, lanes) / (double)extent : strips_needed(loop, lanes);
    double points = (double)kernel_points(kernel, all_axes(kernel->rank));
    double results = (double)kernel_points(kernel, ~kernel->reduced);
    double cost = 0;
    double least = kernel->reduced && extent <= lanes && !loop->is_reduced ? LATENCY : 0;
    cost += points * vectors * fmax(least, vector_cost(kernel, PART_INNER, loop, width) - gain);
    if (loop->is_reduced)
        return cost + points / (double)extent * FOLD_COST * kernel->reductions.count +
               results * kernel_cost(kernel, PART_OUTER);
    return cost + results * vectors * vector_cost(kernel, PART_OUTER, loop, width);
}

/* For each vector along the transpose. */
static double transposing_cost(const TransposeTile *transpose) {
    return 3 + 2 * transpose->side * strips_needed(transpose->across, transpose->side);
}

bool is_transposed(const Kernel *kernel, const Access *access, const TransposeTile *transpose) {
    int64_t stride = 0;
    int64_t width = width_of_strips(transpose->along, transpose->side);
    return kernel_stride(kernel, access->index, transpose->across->axis, &stride) && stride == 1 &&
           access_cost(kernel, access, transpose->along->axis, width) > transposing_cost(transpose);
}

/* The instructions that turning saves for each vector; 0 if there would be too much to turn. */
static double transposing_gain(const Kernel *kernel, const TransposeTile *transpose) {
    int64_t width = width_of_strips(transpose->along, transpose->side);
    double gain = 0;
    int turned = 0;
    VEC_EACH (access, kernel->accesses) {
        if (is_transposed(kernel, access, transpose)) {
            gain += access_cost(kernel, access, transpose->along->axis, width) -
                    transposing_cost(transpose);
            turned++;
        }
    }
    return turned <= MOST_TRANSPOSED ? gain : 0;
}

/* A reduction adds up each square's lines, and needs its vector loop last of those of its kind. */
static bool can_transpose(const Nest *nest, const Loop *along, const Loop *across) {
    const Loop *next = along + 1;
    if (along == across || nest->l->kernel->ordered)
        return false;
    return !nest->l->kernel->reduced ||
           (across->is_reduced &&
            (next == nest->loops + nest->count || next->is_reduced != along->is_reduced));
}

/* Takes the best transpose, if any cost clearly less than `least`. */
static bool choose_transpose(Nest *nest, int lanes, double least) {
    TransposeTile *best = &nest->transpose;
    int side = (int)min64(lanes, LARGEST_SIDE);
    least -= LEAST_TRANSPOSING_GAIN;
    for (int i = nest->count - 1; i >= 0; i--) {
        for (int j = 0; j < nest->count; j++) {
            TransposeTile transpose = {&nest->loops[i], &nest->loops[j], side};
            if (!can_transpose(nest, transpose.along, transpose.across))
                continue;
            double gain = transposing_gain(nest->l->kernel, &transpose);
            double cost = cost_of_vectorising(nest, transpose.along, side, 1, gain);
            if (gain > 0 && cost < least) {
                *best = transpose;
                least = cost;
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

static bool has_math(const Kernel *kernel) {
    VEC_EACH (inst, kernel->body->body.insts)
        if ((*inst)->kind == INST_APPLY && op_has((*inst)->op, OP_MATH) &&
            kernel->varies[(*inst)->id])
            return true;
    return false;
}

/* A light reduction waits on its own additions, and a math function on its own polynomial, unless a
 * wider vector keeps several going. For math that is much more code, so it takes a long map. */
static int chains_wanted(const Lowering *l) {
    enum { LONG_MAP = 1 << 17, REGISTERS_PER_CHAIN = 8 };
    const Kernel *kernel = l->kernel;
    int count = kernel->reductions.count;
    int cost = kernel_cost(kernel, PART_INNER) + count;
    if (count)
        return !kernel->ordered && cost <= 8 && kernel_cost(kernel, PART_BOTH) + count <= 64
                   ? CHAINS
                   : 1;
    bool repays =
        kernel_points(kernel, all_axes(kernel->rank)) >= LONG_MAP && cost <= MOST_COPIED_COST / 2;
    return repays && has_math(kernel) ? l->target->vector_registers / REGISTERS_PER_CHAIN : 1;
}

static void choose_vector_loop(Nest *nest) {
    const Lowering *l = nest->l;
    int lanes = step_lanes(l->target, l->step);
    Loop *best = NULL;
    double least = 0;
    for (Loop *loop = nest->loops; loop < nest->loops + nest->count; loop++) {
        double cost = cost_of_vectorising(nest, loop, lanes, sharing_rows(nest, loop, lanes), 0);
        if (!axis_in(l->kernel->ordered, loop->axis) && (!best || cost <= least)) {
            best = loop;
            least = cost;
        }
    }
    if (!best || choose_transpose(nest, lanes, least))
        return;
    int rows = sharing_rows(nest, best, lanes);
    if (rows > 1) {
        share_vectors(nest, best, rows);
        return;
    }
    bool is_long = best->span.longest >= (int64_t)4 * CHAINS * lanes;
    if (is_consecutive_along(l->kernel, best->axis) &&
        (is_long || (l->kernel->reduced && !best->is_reduced)))
        lanes *= chains_wanted(l);
    best->lanes = (int)min64(lanes, best->widest);
}

/* Whether the index is `start` plus a multiple of the position, and nothing else. */
static bool is_line(const Inst *index, const Inst *position, int64_t *start) {
    *start = index == position ? 0 : index->number;
    return index == position ||
           (index->kind == INST_CONSTANT && llabs(*start / 2) <= MAX_ELEMENTS) ||
           (index->kind == INST_AFFINE && index->operand_count == 1 &&
            index->operands[0] == position);
}

/* The first position at which a comparison has changed its answer, or 0 if that is not known. */
static int64_t change_point(const Inst *test, const Inst *position) {
    int64_t starts[2] = {0};
    if (test->kind != INST_APPLY || (test->op != OP_LT && test->op != OP_LE) ||
        test->operands[0]->dtype != FRIT_INT64 ||
        !is_line(test->operands[0], position, &starts[0]) ||
        !is_line(test->operands[1], position, &starts[1]))
        return 0;
    /* The test is slope * position < limit. */
    int64_t slope = index_coefficient(test->operands[0], position) -
                    index_coefficient(test->operands[1], position);
    int64_t limit = starts[1] - starts[0] + (test->op == OP_LE);
    if (!slope)
        return 0;
    return 1 + (slope > 0 ? floor_div(limit - 1, slope) : floor_div(-limit, -slope));
}

/* Returns false if there is no room. */
static bool add_cut(Cuts *cuts, int64_t at, int64_t extent) {
    int place = 0;
    while (place < cuts->count && cuts->at[place] < at)
        place++;
    if (at <= 0 || at >= extent || (place < cuts->count && cuts->at[place] == at))
        return true;
    if (cuts->count == MOST_CUTS)
        return false;
    memmove(cuts->at + place + 1, cuts->at + place, (size_t)(cuts->count++ - place) * sizeof at);
    cuts->at[place] = at;
    return true;
}

/* Pads and concatenations test the position. Between the vectors where an answer changes, ranges
 * settle the tests, and loads need no masks. Each stretch costs a copy of the body. */
static Cuts find_cuts(const Lowering *l, const Loop *loop) {
    const Kernel *kernel = l->kernel;
    int64_t extent = loop->span.extent;
    Cuts cuts = {0};
    if (loop->lanes == 1 || loop->short_axis != NO_AXIS || extent != kernel->extents[loop->axis])
        return cuts;
    VEC_EACH (inst, kernel->body->body.insts) {
        int64_t point = kernel->parts[(*inst)->id] & PART_BOTH
                            ? change_point(*inst, kernel->axes[loop->axis])
                            : 0;
        if (point > 0 && point < extent &&
            !(add_cut(&cuts, point - point % loop->lanes, extent) &&
              add_cut(&cuts, round_up(point, loop->lanes), extent)))
            return (Cuts){0};
    }
    bool pays = extent / loop->lanes > cuts.count + 1 &&
                kernel_cost(kernel, PART_BOTH) * cuts.count <= MOST_COPIED_COST;
    return pays ? cuts : (Cuts){0};
}

/* A reduction inside the vector loop takes a line or two from each of its rows in turn. A processor
 * foresees that for only a few rows, or if they are so short as to follow each other closely. It
 * matters once they are too many for the third-level cache. */
static bool outruns_prefetcher(const Lowering *l, const Loop *loop) {
    enum { MOST_STREAMS = 16, SHORT_ROW = 256, LEAST_CACHES = 8 };
    return loop->lanes > 1 && loop->short_axis == NO_AXIS && loop->span.extent > SHORT_ROW &&
           kernel_points(l->kernel, l->kernel->reduced) > MOST_STREAMS &&
           bytes_touched(l->step) > (double)(LEAST_CACHES * l->target->l2_bytes);
}

/* A loop of very few terms costs as much as they do. */
static bool is_worth_unrolling(const Kernel *kernel, const Loop *loop) {
    enum { MOST_TERMS = 4, MOST_COST = 64 };
    return loop->is_reduced && loop->lanes == 1 && index_is_known(loop->span.end) &&
           loop->span.extent <= MOST_TERMS &&
           loop->span.extent * (kernel_cost(kernel, PART_INNER) + kernel->accesses.count) <=
               MOST_COST;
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
    if (nest->count)
        nest->loops[nest->count - 1].is_unrolled =
            is_worth_unrolling(nest->l->kernel, &nest->loops[nest->count - 1]);
}
